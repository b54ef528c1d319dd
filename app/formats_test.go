package app_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

const storedConfig = `
routes:
  slow: { connectors: [{ name: a, rate: 1/h, quota: [10/d], stdout: {} }] }
  digest: { bundle: {}, connectors: [{ name: a, stdout: {} }] }
  strict: { connectors: [{ name: a, http: { url: "https://example.com/", json: { v: "{{.payload.missing}}" } } }] }
policies:
  support:
    levels:
      - { after: 0s, name: low }
      - { after: 3h, name: high, notify: [{ route: digest, to: lead }] }
`

var storedAt = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)

// caller makes requests of a process's API, and fails the test if one is refused.
type caller struct {
	*testing.T
	url string
}

// site is a process on a manual clock, which keeps its requests in place of sending them.
type site struct {
	caller
	storedAt time.Time
	app      app.Simulated
	clock    *clock.Manual
	stop     func()
	mu       sync.Mutex
	sent     []wire.Request
}

func open(t *testing.T, dir string, storedAt time.Time, since time.Duration, cfg *config.Config, services ...wire.Service) *site {
	s, o := &site{caller: caller{T: t}, storedAt: storedAt, clock: clock.NewManual(storedAt.Add(since))}, app.Defaults()
	o.HTTP, o.NATSListen, o.Data, o.Config, o.Services = "127.0.0.1:0", "", dir, cfg, services
	o.Log = brokertest.Logger(t)
	keep := func(r wire.Request) *dispatcher.StandInAnswer {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sent = append(s.sent, r)
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	var err error
	s.app, err = app.Simulation{Clock: s.clock, StandIn: keep}.Start(ctx, o)
	s.must(err)
	s.url = s.app.URL()
	s.stop = func() {
		cancel()
		s.must(s.app.Wait())
	}
	t.Cleanup(s.stop)
	return s
}

func (s caller) must(err error) {
	if err != nil {
		s.Helper()
		s.Fatal(err)
	}
}

func (s caller) call(method, path, body string) []byte {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.must(err)
	resp, err := http.DefaultClient.Do(req)
	s.must(err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if s.must(err); resp.StatusCode >= 300 {
		s.Fatalf("%s %s: %s", method, path, answer)
	}
	return answer
}

func get[T any](s caller, path string) (v T) {
	s.Helper()
	s.must(json.Unmarshal(s.call(http.MethodGet, path, ""), &v))
	return v
}

// requestsAt moves the clock, waits for all that follows, and returns the requests since the last call.
func (s *site) requestsAt(sinceStored time.Duration) []wire.Request {
	s.clock.Set(s.storedAt.Add(sinceStored))
	s.must(s.app.Settle(s.Context()))
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := s.sent
	s.sent = nil
	return sent
}

// at is requestsAt, with each request as "route ids".
func (s *site) at(sinceStored time.Duration) string {
	var lines []string
	for _, r := range s.requestsAt(sinceStored) {
		if r.To == "lead" {
			r.MessageIDs = []string{fmt.Sprint(len(r.MessageIDs), " notice")}
		}
		lines = append(lines, r.Route+" "+strings.Join(r.MessageIDs, " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func (s *site) expect(what string, got, want string) {
	if got != want {
		s.Helper()
		s.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// fill stores one of everything, in every log.
func fill(t *testing.T, dir string) {
	cfg, err := configfile.Parse("stored", []byte(storedConfig))
	if err != nil {
		t.Fatal(err)
	}
	s := open(t, dir, storedAt, 0, cfg)
	s.call(http.MethodPut, "/v1/routes/customer", `{"connectors": [{"name": "a", "stdout": {}}]}`)
	s.call(http.MethodPost, "/v1/routes/customer/pause", "")
	s.call(http.MethodPost, "/v1/messages", `
		{"route": "slow", "id": "delivered", "payload": 1}
		{"route": "slow", "id": "waiting", "payload": 2, "tag": "t", "cost": 2}
		{"route": "digest", "id": "scheduled", "payload": 3, "send_at": "2027-03-01T11:00:00Z"}
		{"route": "strict", "id": "dead", "to": "x", "payload": {"kept": true}}
		{"route": "customer", "id": "paused", "payload": 4}`)
	s.call(http.MethodPost, "/v1/tickets", `
		{"action": "open", "policy": "support", "key": "open", "summary": "The printer", "data": {"floor": 3}}
		{"action": "open", "policy": "support", "key": "acked"}`)
	s.at(0)
	s.call(http.MethodPost, "/v1/tickets", `{"action": "ack", "policy": "support", "key": "acked"}`)
	s.at(time.Second)
	s.stop()

	s = open(t, dir, storedAt, time.Minute, nil, wire.Ingest)
	s.call(http.MethodPost, "/v1/messages", `{"route": "digest", "id": "unread", "payload": 5}`)
	s.call(http.MethodPost, "/v1/tickets", `{"action": "resolve", "policy": "support", "key": "acked"}`)
	s.stop()
}

// check finds all that fill stored, and lets it run its course.
func check(t *testing.T, dir string) {
	s := open(t, dir, storedAt, 30*time.Minute, nil)
	s.call(http.MethodPost, "/v1/messages", `{"route": "slow", "id": "delivered", "payload": "a repeat"}`)
	s.expect("sent at once", s.at(30*time.Minute), "digest unread")
	slow := get[wire.RouteStatus](s.caller, "/v1/routes/slow")
	s.expect("waiting, delivered, repeats, quota left", fmt.Sprint(slow.Waiting, slow.Delivered, slow.Repeats, slow.Connectors[0].Quotas[0].Left), "1 1 1 9")
	s.expect("tag", get[wire.MessageStatus](s.caller, "/v1/routes/slow/messages/waiting").Tag, "t")
	dead := get[wire.DeadList](s.caller, "/v1/routes/strict/dead?limit=1").Dead
	s.expect("dead letter", fmt.Sprint(dead[0].To, dead[0].ID, string(dead[0].Payload), strings.Contains(dead[0].Reason, "missing")), `xdead{"kept":true}true`)
	ticket := get[wire.Ticket](s.caller, "/v1/tickets/support/open")
	s.expect("open ticket", fmt.Sprintf("%s %s %s %s", ticket.State, ticket.Level, ticket.Summary, ticket.Data), `open low The printer {"floor":3}`)
	s.expect("other ticket", string(get[wire.Ticket](s.caller, "/v1/tickets/support/acked").State), "resolved")

	s.expect("once the rate allows", s.at(61*time.Minute), "slow waiting")
	s.expect("at its send_at", s.at(2*time.Hour), "digest scheduled")
	s.expect("at the next level", s.at(3*time.Hour), "digest 1 notice")
	s.call(http.MethodPost, "/v1/routes/customer/resume", "")
	s.expect("once resumed", s.at(3*time.Hour), "customer paused")
}

func storeFile(version int) string { return fmt.Sprintf("testdata/store-v%d.zip", version) }

// unpack copies the saved store of a format version to a new folder, and returns that and the archive's comment.
func unpack(t *testing.T, version int) (dir, comment string) {
	archive, err := zip.OpenReader(storeFile(version))
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	if err := errors.Join(os.CopyFS(dir, archive), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return dir, archive.Comment
}

func TestAStoreOpensWhole(t *testing.T) {
	dir := t.TempDir()
	fill(t, dir)
	check(t, dir)
}

func TestTheSavedStoreOfEachFormatOpensWhole(t *testing.T) {
	checks := map[int]func(t *testing.T, dir, comment string){
		1: func(t *testing.T, dir, _ string) { check(t, dir) },
		2: checkFormat2,
	}
	for version := 1; version <= record.FormatVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			if checks[version] == nil {
				t.Fatal("this format has no saved store: see docs/contributing.md")
			}
			dir, comment := unpack(t, version)
			checks[version](t, dir, comment)
		})
	}
}
