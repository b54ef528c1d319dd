package operations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// follow runs the commands that stand under a heading of the operations page.
func follow(t *testing.T, heading string, variables ...string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/operations.md")
	harness.Must(t, err)
	found := regexp.MustCompile("(?s)### " + heading + "\n[^#]*?```sh\n(.*?)```").FindSubmatch(page)
	if found == nil {
		t.Fatalf("the page has no commands under %q", heading)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-euc", string(found[1]))
	cmd.Env = append(os.Environ(), variables...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", heading, err, out)
	}
}

// copyStore backs a folder up, and returns the function that replaces it with the copy.
func copyStore(t *testing.T, store string) (restore func()) {
	variables := []string{"STORE=" + store, "BACKUP=" + filepath.Join(t.TempDir(), "backup.tar.gz")}
	follow(t, "Copying the store", variables...)
	return func() {
		harness.Must(t, os.RemoveAll(store))
		follow(t, "Restoring the store", variables...)
	}
}

func TestRestoringAnEmbeddedStore(t *testing.T) {
	t.Parallel()
	w := newWork(t)
	s := harness.Serve(t, harness.Options{Config: w.config})
	w.fill(s)
	harness.Must(t, s.Stop())
	copyStore(t, s.Data)()
	w.check(s)
}

// A process that was killed leaves its folder as a snapshot would have found it.
func TestRestoringASnapshot(t *testing.T) {
	t.Parallel()
	w := newWork(t)
	s := harness.Serve(t, harness.Options{Config: w.config})
	w.fill(s)
	s.Kill()
	restore := copyStore(t, s.Data)

	harness.Must(t, s.Restart(w.ctx))
	harness.Must(t, s.Command(w.ctx, wire.Command{Action: "resolve", Policy: "support", Key: "T-1"})) // which the restore undoes
	harness.Must(t, s.Stop())
	restore()
	w.check(s)
}

func TestRestoringAJoinedStore(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string]int{"one server": 1, "a cluster": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, j := newWork(t), startNATS(t, nodes)
			s := j.serve(w.config)
			w.fill(s)
			harness.Must(t, s.Stop())
			j.stop()
			for _, n := range j.nodes {
				copyStore(t, n.store)()
			}
			j.start()
			w.check(s)
		})
	}
}

func TestRestoringTheStreams(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("the nats command is not installed: go install github.com/nats-io/natscli/nats@v0.5.0")
	}
	t.Parallel()
	w, j := newWork(t), startNATS(t, 1)
	s := j.serve(w.config)
	w.fill(s)
	harness.Must(t, s.Stop())
	// The empty config folder keeps the command from using a context of whoever runs the test.
	variables := []string{"BACKUP=" + filepath.Join(t.TempDir(), "backup"), "NATS_URL=" + j.url("operator"), "XDG_CONFIG_HOME=" + t.TempDir()}
	follow(t, "Copying the streams", variables...)

	j.stop()
	harness.Must(t, os.RemoveAll(j.nodes[0].store))
	j.start()
	follow(t, "Restoring the streams", variables...)
	w.check(s)
}

// work is one of everything that a backup has to hold.
type work struct {
	t        *testing.T
	ctx      context.Context
	receiver *harness.Receiver
	config   string
	sendAt   time.Time
	waiting  []string
	ticket   wire.Ticket
	ackURL   string
}

func newWork(t *testing.T) *work {
	w := &work{t: t, ctx: patient(t), receiver: harness.Receive(t), sendAt: time.Now().Add(24 * time.Hour).Truncate(time.Second)}
	w.config = fmt.Sprintf(`
routes:
  hook: { connectors: [{ name: a, http: { url: "%[1]s/hook" } }] }
  pager: { connectors: [{ name: a, http: { url: "%[1]s/pager" } }] }
policies:
  support:
    levels:
      - { after: 0s, name: new, notify: [{ route: pager }] }
      - { after: 8h, name: late }`, w.receiver.URL)
	return w
}

func (w *work) fill(s *harness.Sluice) {
	t, ctx := w.t, w.ctx
	w.receiver.Script(func(r harness.Request) harness.Answer {
		if slices.Contains(r.IDs, "dead") {
			return harness.Answer{Status: http.StatusBadRequest}
		}
		return harness.Answer{}
	})
	_, err := s.Send(ctx, harness.Message{Route: "hook", ID: "delivered"}, harness.Message{Route: "hook", ID: "dead"},
		harness.Message{Route: "hook", ID: "scheduled", SendAt: w.sendAt.Format(time.RFC3339)})
	harness.Must(t, err)
	harness.Must(t, s.Command(ctx, wire.Command{Action: "open", Policy: "support", Key: "T-1", Summary: "Cannot log in"}))
	_, err = s.WaitRoute(ctx, "hook", func(r wire.RouteStatus) bool { return r.Delivered == 1 && r.Dead == 1 })
	harness.Must(t, err)
	_, err = s.WaitRoute(ctx, "pager", func(r wire.RouteStatus) bool { return r.Delivered == 1 })
	harness.Must(t, err)
	w.receiver.Script(nil)

	requests := w.receiver.Requests()
	var notice wire.DueEvent
	harness.Must(t, json.Unmarshal(requests[slices.IndexFunc(requests, func(r harness.Request) bool { return r.Path == "/pager" })].Body, &notice))
	w.ackURL = notice.AckURL
	w.ticket, err = s.Ticket(ctx, "support", "T-1")
	harness.Must(t, err)

	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/hook/pause", nil, nil))
	var messages []harness.Message
	for i := range 50 {
		messages = append(messages, harness.Message{Route: "hook", ID: fmt.Sprint("waiting-", i)})
	}
	w.waiting, err = s.Send(ctx, messages...)
	harness.Must(t, err)
}

// check starts Sluice without its config file, finds everything as fill left it, and lets it finish.
func (w *work) check(s *harness.Sluice) {
	t, ctx := w.t, w.ctx
	if flag := slices.Index(s.Args, "--config"); flag >= 0 {
		s.Args = slices.Delete(s.Args, flag, flag+2)
	}
	harness.Must(t, s.Restart(ctx))

	route, err := s.WaitRoute(ctx, "hook", func(r wire.RouteStatus) bool { return r.Waiting == int64(len(w.waiting))+1 })
	harness.Must(t, err)
	if !route.Paused || route.Delivered != 1 || route.Dead != 1 {
		t.Errorf("the route is %+v, want it paused, with one delivered and one dead", route)
	}
	if m, err := s.Message(ctx, "hook", "", "scheduled"); err != nil || !m.NextAttemptAt.Equal(w.sendAt) {
		t.Errorf("the scheduled message is %+v, with the error %v; want it due at %v", m, err, w.sendAt)
	}
	var ticket wire.Ticket
	harness.Must(t, s.Await(ctx, func() (err error) { ticket, err = s.Ticket(ctx, "support", "T-1"); return err }))
	if ticket.State != wire.TicketOpen || ticket.Seq != 1 || ticket.Summary != w.ticket.Summary || !ticket.NextDueAt.Equal(w.ticket.NextDueAt) {
		t.Errorf("the ticket is %+v, and was %+v", ticket, w.ticket)
	}
	harness.Must(t, harness.API{URL: w.ackURL}.Call(ctx, http.MethodPost, "", nil, nil))
	if ticket, err = s.Ticket(ctx, "support", "T-1"); err != nil || ticket.State != wire.TicketAcked {
		t.Errorf("after its old ack link the ticket is %s, with the error %v", ticket.State, err)
	}

	_, err = s.Send(ctx, harness.Message{Route: "hook", ID: "delivered"}) // a repeat
	harness.Must(t, errors.Join(err,
		s.Call(ctx, http.MethodPost, "/v1/routes/hook/dead/replay", nil, nil),
		s.Call(ctx, http.MethodPost, "/v1/routes/hook/resume", nil, nil)))
	_, err = s.WaitRoute(ctx, "hook", func(r wire.RouteStatus) bool { return r.Waiting == 1 && r.Dead == 0 })
	harness.Must(t, err)
	delivered := w.receiver.Delivered()
	for _, id := range append(w.waiting, "delivered", "dead") {
		if delivered[id] != 1 {
			t.Errorf("%s was delivered %d times", id, delivered[id])
		}
	}
	if notices := len(harness.Arrivals(w.receiver.Requests(), "/pager")); notices != 1 || delivered["scheduled"] > 0 {
		t.Errorf("%d notices and %d scheduled messages were sent, want 1 and 0", notices, delivered["scheduled"])
	}
}
