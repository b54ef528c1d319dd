package app_test

import (
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

var saveStore = flag.Bool("save-store", false, "replace the saved store of the current format in testdata")

// bulkMessages is enough for a cancel to take several commits, as each has a long recipient of its own.
const bulkMessages = 1600

// savedConfig takes the URL of a receiver that answers with the status in its path.
const savedConfig = `
limits:
  vendor: { quota: [2/d] }
routes:
  otp: { history: { payloads: true }, on_end: app, connectors: [{ name: a, limit: vendor, stdout: {} }] }
  campaign: { connectors: [{ name: a, limit: vendor, stdout: {} }] }
  app: { connectors: [{ name: a, stdout: {} }] }
  later: { connectors: [{ name: a, stdout: {} }] }
  flaky: { retry: { delays: [1h] }, connectors: [{ name: a, http: { url: "%[1]s/500" } }] }
  strict: { connectors: [{ name: a, http: { url: "%[1]s/400" } }] }
  raw: { forward_headers: [ce-*], connectors: [{ name: a, http: { url: "%[1]s/200" } }] }
  billing: { subscribe: { topics: [invoice.*] }, connectors: [{ name: a, http: { url: "%[1]s/200" } }] }
  bulk: { history: false, connectors: [{ name: a, stdout: {} }] }
  pager: { connectors: [{ name: a, stdout: {} }] }
people:
  ann: [{ route: pager, to: ann }]
  bo: [{ route: pager, to: bo }]
schedules:
  primary: { zone: UTC, layers: [{ people: [ann], from: "2020-01-06 09:00" }] }
policies:
  support:
    levels:
      - { after: 0s, name: low }
      - { after: 3h, name: high, notify: [{ schedule: primary }] }
`

// TestSaveStore has the real binary write the store that checkFormat2 reads. The archive's comment is when it began.
func TestSaveStore(t *testing.T) {
	if !*saveStore {
		t.Skip("it runs only with -save-store")
	}
	binary := filepath.Join(t.TempDir(), "sluice")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "not today", map[string]int{"/200": 200, "/400": 400, "/500": 500}[r.URL.Path])
	}))
	defer receiver.Close()

	for range 20 { // the kill may come before the job is stored, or after it has finished
		home, began := t.TempDir(), time.Now().UTC().Truncate(time.Second)
		s, kill := serve(t, binary, home, fmt.Sprintf(savedConfig, receiver.URL))
		storeEverything(s, began, receiver.URL)
		killDuringCancel(s, kill)

		data := os.DirFS(filepath.Join(home, "data"))
		copied := t.TempDir()
		if s.must(os.CopyFS(copied, data)); !hasJobUnderWay(t, copied) {
			continue
		}
		checkFormat2(t, copied, began.Format(time.RFC3339))
		s.must(checkNamesNoMachine(data, filepath.Dir(home)))
		if t.Failed() {
			return
		}
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		s.must(errors.Join(w.SetComment(began.Format(time.RFC3339)), w.AddFS(data), w.Close()))
		s.must(os.WriteFile(storeFile(record.FormatVersion), archive.Bytes(), 0o644))
		return
	}
	t.Fatal("no kill came during the job")
}

// serve runs the binary in a folder. It gives only relative paths, so that none of this machine's is stored.
func serve(t *testing.T, binary, dir, config string) (s caller, kill func()) {
	s.T = t
	s.must(os.WriteFile(filepath.Join(dir, "sluice.yaml"), []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), binary, "serve", "--config", "sluice.yaml", "--data", "data", "--shards", "2",
		"--http", "127.0.0.1:0", "--nats-listen", "", "--public-url", "https://sluice.example", "--allow-network", "127.0.0.1/32")
	cmd.Dir = dir
	log, err := cmd.StderrPipe()
	s.must(err)
	s.must(cmd.Start())
	var lines []string
	for scanner := bufio.NewScanner(log); scanner.Scan(); {
		lines = append(lines, scanner.Text())
		if found := regexp.MustCompile(`ready.* url=(\S+)`).FindStringSubmatch(scanner.Text()); found != nil {
			s.url = found[1]
			return s, func() {
				s.must(cmd.Process.Kill())
				_ = cmd.Wait() // it reports the kill
			}
		}
	}
	t.Fatalf("it did not start: %v: %q", cmd.Wait(), lines)
	return s, nil
}

func storeEverything(s caller, began time.Time, receiver string) {
	in := func(d time.Duration) string { return began.Add(d).Format(time.RFC3339) }
	s.call(http.MethodPut, "/v1/routes/acme-hooks",
		fmt.Sprintf(`{"tenant": "acme", "subscribe": {"topics": ["invoice.>"]}, "connectors": [{"name": "a", "http": {"url": "%s/200"}}]}`, receiver))
	for _, route := range []string{"app", "raw", "billing", "acme-hooks", "bulk"} {
		s.call(http.MethodPost, "/v1/routes/"+route+"/pause", "")
	}
	s.call(http.MethodPost, "/v1/schedules/primary/overrides", fmt.Sprintf(`{"person": "bo", "until": %q}`, in(12*time.Hour)))
	s.call(http.MethodPost, "/v1/tickets", `
		{"action": "open", "policy": "support", "key": "open", "summary": "The printer", "data": {"floor": 3}}
		{"action": "open", "policy": "support", "key": "acked"}
		{"action": "ack", "policy": "support", "key": "acked", "by": "ann"}
		{"action": "open", "policy": "support", "key": "resolved"}
		{"action": "resolve", "policy": "support", "key": "resolved"}`)
	s.call(http.MethodPost, "/v1/messages", fmt.Sprintf(`
		{"route": "otp", "id": "code", "to": "ann", "payload": {"code": 17}}
		{"route": "campaign", "id": "first", "payload": 1}
		{"route": "later", "id": "scheduled", "payload": 2, "send_at": %q}
		{"route": "flaky", "id": "retrying", "payload": 3}
		{"route": "strict", "id": "dead", "to": "x", "payload": {"kept": true}}
		{"route": "raw", "id": "bytes", "payload_base64": "CKwC", "content_type": "application/protobuf", "headers": {"ce-type": "reading"}}
		{"topic": "invoice.paid", "tenant": "acme", "id": "event", "payload": {"amount": 120}}`, in(2*time.Hour)))
	until(s, "each first request is in history", func() bool { return len(get[historyList](s, "/v1/history").Entries) == 4 })
	until(s, "on_end is told", func() bool { return get[wire.RouteStatus](s, "/v1/routes/app").Waiting == 1 })
	s.call(http.MethodPost, "/v1/messages", `{"route": "campaign", "id": "waiting", "payload": 4, "tag": "spring", "priority": 4}`)

	var bulk strings.Builder
	for i := range bulkMessages {
		fmt.Fprintf(&bulk, `{"route": "bulk", "id": "a", "to": "%0250d", "tag": "old", "payload": 0}`+"\n", i)
	}
	s.call(http.MethodPost, "/v1/messages", bulk.String()+`{"route": "bulk", "id": "spared", "payload": 5}`)
	until(s, "the backlog is admitted", func() bool { return get[wire.RouteStatus](s, "/v1/routes/bulk").Waiting == bulkMessages+1 })
}

func killDuringCancel(s caller, kill func()) {
	req, err := http.NewRequestWithContext(s.Context(), http.MethodDelete, s.url+"/v1/routes/bulk/messages?tag=old", nil)
	s.must(err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if resp, err := http.DefaultClient.Do(req); err == nil { // the kill should cut it short
			resp.Body.Close()
		}
	}()
	until(s, "the cancel is under way", func() bool { return get[wire.RouteStatus](s, "/v1/routes/bulk").Cancelled > bulkMessages/3 })
	kill()
	<-ended
}

func until(s caller, what string, holds func() bool) {
	for deadline := time.Now().Add(10 * time.Second); !holds(); {
		if time.Now().After(deadline) {
			s.Fatal("still waiting until", what)
		}
	}
}

// checkNamesNoMachine fails if any file has the host's name, or the path of the store or of the source.
func checkNamesNoMachine(data fs.FS, tempDir string) error {
	host, hostErr := os.Hostname()
	source, sourceErr := filepath.Abs("..")
	return errors.Join(hostErr, sourceErr, fs.WalkDir(data, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(data, path)
		for _, name := range []string{host, tempDir, source} {
			if bytes.Contains(content, []byte(name)) {
				return fmt.Errorf("%s holds %q", path, name)
			}
		}
		return err
	}))
}
