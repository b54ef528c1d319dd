//go:build unix

package deploy

import (
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// Go ends a process that gets SIGQUIT as it does one that panics or runs out of memory.
func TestTheUnitRestartsAfterACrash(t *testing.T) {
	s := harness.Serve(t, harness.Options{Args: []string{"--shards", "1"}})
	harness.Must(t, s.Signal(syscall.SIGQUIT))
	exit, ok := errors.AsType[*exec.ExitError](s.Wait())
	if !ok {
		t.Fatal("a crash ended with the status of success")
	}
	unit := read(t, "deploy/systemd/sluice.service")
	spared := strings.Fields(strings.Join(all(`(?m)^(?:RestartPrevent|Success)ExitStatus=(.*)`, unit), " "))
	if when := all(`(?m)^Restart=(.*)`, unit); !slices.Equal(when, []string{"on-failure"}) || slices.Contains(spared, strconv.Itoa(exit.ExitCode())) {
		t.Errorf("the unit restarts %v, but not after %v; a crash ends with %d", when, spared, exit.ExitCode())
	}
}
