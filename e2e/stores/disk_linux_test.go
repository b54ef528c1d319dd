//go:build chaos

package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// serveOnSmallDisk runs a Sluice whose data folder is a file system of its own, in a mount namespace that ends
// with the process. It returns the path by which this process reaches that folder.
func serveOnSmallDisk(t *testing.T, o harness.Options) (s *harness.Sluice, disk string) {
	if out, err := exec.Command("unshare", "-rm", "true").CombinedOutput(); err != nil {
		t.Skipf("cannot make a mount namespace: %v: %s", err, out)
	}
	s, err := harness.New(o)
	harness.Must(t, err)
	t.Cleanup(func() {
		if s.Close(); t.Failed() {
			t.Log(s.Log())
		}
	})
	s.Args = slices.Concat([]string{"-rm", "sh", "-c", `mkdir "$0" && mount -t tmpfs -o size=128m small "$0" && exec "$@"`, s.Data, s.Path}, s.Args)
	s.Path = "unshare"
	harness.Must(t, s.Restart(t.Context()))
	return s, fmt.Sprintf("/proc/%d/root%s", s.PID(), s.Data)
}

// hog keeps a disk full until ctx ends, taking whatever room is freed meanwhile.
func hog(ctx context.Context, disk string) error {
	file, err := os.Create(disk + "/hog")
	if err != nil {
		return err
	}
	for block := make([]byte, 1<<20); ctx.Err() == nil; {
		if _, err := file.Write(block); errors.Is(err, syscall.ENOSPC) {
			time.Sleep(time.Millisecond)
		} else if err != nil {
			return err
		}
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	r, notices := harness.Receive(t), harness.Receive(t)
	s, disk := serveOnSmallDisk(t, harness.Options{
		Config: config(r) + fmt.Sprintf("  notices: { connectors: [{ name: a, http: { url: %q } }] }\n", notices.URL) + harness.Ladder,
	})
	stop := harness.Load{Route: "hook", Batch: 20, Recipients: 3, Every: 10 * time.Millisecond}.Start(t, s.API)
	stopTickets := harness.OpenTickets(t, s.API, 1, 50*time.Millisecond)
	for range 3 {
		harness.More(t, r, 500)
		freed := make(chan error, 1)
		hogging, free := context.WithCancel(t.Context())
		go func() { freed <- hog(hogging, disk) }()
		// New work is refused before a write can fail, and an idle process writes nothing. An order is never refused.
		go func() {
			_ = harness.Poll(hogging, func() error {
				return cmp.Or(s.Call(hogging, http.MethodPost, "/v1/routes/notices/resume", nil, nil), errors.New("the disk is still held"))
			})
		}()
		long := time.After(8 * time.Second)
		reported(t, everywhere(s, "ERROR", "no space left")...)
		if code := refused(t, s, "refused"); code != wire.CodeDiskLow {
			t.Errorf("refused with %s", code)
		}
		<-long
		free()
		harness.Must(t, <-freed)
		began := time.Now()
		harness.More(t, r, 500)
		t.Logf("sending again after %v", time.Since(began).Round(100*time.Millisecond))
		recovered(t, s)
	}
	ids, tickets := stop(), stopTickets()
	harness.Drained(t, s.API, "hook", r, ids)
	// If NATS locks up, the whole process restarts, and repeats what was in flight.
	restarts := strings.Count(s.Log(), "msg=restarting ")
	t.Logf("%d restarts of the process, and %d repeats", restarts, harness.CheckRepeats(t, r.Requests(), restarts*64))
	harness.CheckLadder(t, s.API, harness.Connect(t, s.NATSURL), notices, tickets)
	if strings.Contains(s.Log(), "work is damaged") {
		t.Error("a full disk was taken for damage")
	}
}
