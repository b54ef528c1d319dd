package app_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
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

var saveStore = flag.Bool("save-store", false, "save a store of the current format version in testdata, unless one is there")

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

// site is a process on a manual clock, which keeps its requests in place of sending them.
type site struct {
	*testing.T
	app   app.Simulated
	clock *clock.Manual
	stop  func()
	mu    sync.Mutex
	sent  []wire.Request
}

func open(t *testing.T, dir string, at time.Time, cfg *config.Config, services ...wire.Service) *site {
	s, o := &site{T: t, clock: clock.NewManual(at)}, app.Defaults()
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
	s.stop = func() {
		cancel()
		s.must(s.app.Wait())
	}
	t.Cleanup(s.stop)
	return s
}

func (s *site) must(err error) {
	if err != nil {
		s.Helper()
		s.Fatal(err)
	}
}

func (s *site) call(method, path, body string) []byte {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), method, s.app.URL()+path, strings.NewReader(body))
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

func get[T any](s *site, path string) (v T) {
	s.Helper()
	s.must(json.Unmarshal(s.call(http.MethodGet, path, ""), &v))
	return v
}

// at moves the clock, waits for all that follows, and returns each request since the last call as "route ids".
func (s *site) at(sinceStored time.Duration) string {
	s.clock.Set(storedAt.Add(sinceStored))
	s.must(s.app.Settle(s.Context()))
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, r := range s.sent {
		if r.To == "lead" {
			r.MessageIDs = []string{fmt.Sprint(len(r.MessageIDs), " notice")}
		}
		lines = append(lines, r.Route+" "+strings.Join(r.MessageIDs, " "))
	}
	s.sent = nil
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
	s := open(t, dir, storedAt, cfg)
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

	s = open(t, dir, storedAt.Add(time.Minute), nil, wire.Ingest)
	s.call(http.MethodPost, "/v1/messages", `{"route": "digest", "id": "unread", "payload": 5}`)
	s.call(http.MethodPost, "/v1/tickets", `{"action": "resolve", "policy": "support", "key": "acked"}`)
	s.stop()
}

// check finds all that fill stored, and lets it run its course.
func check(t *testing.T, dir string) {
	s := open(t, dir, storedAt.Add(30*time.Minute), nil)
	s.call(http.MethodPost, "/v1/messages", `{"route": "slow", "id": "delivered", "payload": "a repeat"}`)
	s.expect("sent at once", s.at(30*time.Minute), "digest unread")
	slow := get[wire.RouteStatus](s, "/v1/routes/slow")
	s.expect("waiting, delivered, repeats, quota left", fmt.Sprint(slow.Waiting, slow.Delivered, slow.Repeats, slow.Connectors[0].Quotas[0].Left), "1 1 1 9")
	s.expect("tag", get[wire.MessageStatus](s, "/v1/routes/slow/messages/waiting").Tag, "t")
	dead := get[wire.DeadList](s, "/v1/routes/strict/dead?limit=1").Dead
	s.expect("dead letter", fmt.Sprint(dead[0].To, dead[0].ID, string(dead[0].Payload), strings.Contains(dead[0].Reason, "missing")), `xdead{"kept":true}true`)
	ticket := get[wire.Ticket](s, "/v1/tickets/support/open")
	s.expect("open ticket", fmt.Sprintf("%s %s %s %s", ticket.State, ticket.Level, ticket.Summary, ticket.Data), `open low The printer {"floor":3}`)
	s.expect("other ticket", string(get[wire.Ticket](s, "/v1/tickets/support/acked").State), "resolved")

	s.expect("once the rate allows", s.at(61*time.Minute), "slow waiting")
	s.expect("at its send_at", s.at(2*time.Hour), "digest scheduled")
	s.expect("at the next level", s.at(3*time.Hour), "digest 1 notice")
	s.call(http.MethodPost, "/v1/routes/customer/resume", "")
	s.expect("once resumed", s.at(3*time.Hour), "customer paused")
}

func storeFile(version int) string { return fmt.Sprintf("testdata/store-v%d.zip", version) }

func TestAStoreOpensWhole(t *testing.T) {
	dir := t.TempDir()
	fill(t, dir)
	if _, err := os.Stat(storeFile(record.FormatVersion)); *saveStore && err != nil {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		if err := errors.Join(w.AddFS(os.DirFS(dir)), w.Close()); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(storeFile(record.FormatVersion), archive.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	check(t, dir)
}

func TestTheStoreOfEachFormatVersionOpensWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/store-v*.zip")
	if len(files) < record.FormatVersion-1 { // the current version gets its file when it is released
		t.Fatalf("found only the stores %q: %v", files, err)
	}
	for _, file := range files {
		archive, err := zip.OpenReader(file)
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, archive), archive.Close()); err != nil {
			t.Fatal(err)
		}
		check(t, dir)
	}
}
