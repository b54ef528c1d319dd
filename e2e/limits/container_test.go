//go:build docker

package limits

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

func command(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func uniqueName() string { return "sluice-limits-" + strings.ToLower(rand.Text()[:8]) }

// image holds the binary and nothing else, until the test ends.
func image(t *testing.T) string {
	dir, name := t.TempDir(), uniqueName()
	command(t, "go", "build", "-o", filepath.Join(dir, "sluice"), "github.com/sluice/sluice/cmd/sluice")
	command(t, "tar", "-cf", filepath.Join(dir, "image.tar"), "-C", dir, "sluice")
	command(t, "docker", "import", "--change", `ENTRYPOINT ["/sluice"]`, filepath.Join(dir, "image.tar"), name)
	t.Cleanup(func() { command(t, "docker", "rmi", name) })
	return name
}

// container is a Sluice under a memory limit, with no swap. It listens on this machine's loopback, and its Process is the
// docker client that follows its log.
type container struct {
	*harness.Sluice
	name string
}

func serveContainer(t *testing.T, image string, megabytes int, o harness.Options) *container {
	o.Binary = "docker"
	s, err := harness.New(o)
	harness.Must(t, err)
	c, limit := &container{s, uniqueName()}, fmt.Sprint(megabytes, "m")
	command(t, slices.Concat([]string{
		"docker", "create", "--name", c.name, "--memory", limit, "--memory-swap", limit, "--network", "host", "--env", "SLUICE_LOG_LEVEL=warn",
		"--user", strconv.Itoa(os.Getuid()), "--volume", s.Dir + ":" + s.Dir, image,
	}, s.Args)...)
	s.Args = []string{"start", "--attach", c.name}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v: %s\n%s", o.Services, c.inspect(t, "{{json .State}}"), s.Log())
		}
		command(t, "docker", "rm", "--force", c.name)
		s.Close()
	})
	harness.Must(t, s.Restart(t.Context()))
	return c
}

func (c *container) inspect(t *testing.T, format string) string {
	return command(t, "docker", "inspect", "--format", format, c.name)
}

// crash kills it, and starts it again.
func (c *container) crash(t *testing.T) {
	t.Helper()
	c.report(t, "before a crash")
	command(t, "docker", "kill", c.name)
	<-c.Done()
	harness.Must(t, c.Restart(t.Context()))
}

var peakRSS = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// report logs the most memory that it has had since it started, and fails if it has died.
func (c *container) report(t *testing.T, when string) {
	t.Helper()
	status, err := os.ReadFile("/proc/" + c.inspect(t, "{{.State.Pid}}") + "/status")
	harness.Must(t, err)
	kB, _ := strconv.Atoi(string(peakRSS.FindSubmatch(status)[1]))
	t.Logf("%s: a peak of %d MiB", when, kB>>10)
}
