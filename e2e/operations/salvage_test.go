//go:build chaos

package operations

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// editStream changes the one file in which an embedded store keeps a small stream.
func editStream(t *testing.T, s *harness.Sluice, stream string, edit func([]byte) []byte) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(s.Data, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	if err != nil || len(files) != 1 {
		t.Fatalf("%s has the files %q, with the error %v", stream, files, err)
	}
	data, err := os.ReadFile(files[0])
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(files[0], edit(data), 0o600))
}

// flipIn flips one bit of the first place at which a file has that text.
func flipIn(text string) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(text))] ^= 1
		return data
	}
}

func TestSalvageKeepsAllThatCanBeRead(t *testing.T) {
	all := []string{"ingest", "bundler", "dispatcher"}
	for name, c := range map[string]struct {
		services []string
		stream   string
		edit     func([]byte) []byte
		saying   string
		lost     []string
	}{
		"unread input":         {all[:1], "SLUICE_MAIN_0", flipIn("id-3"), "SLUICE_MAIN_0: entry", []string{"id-3"}},
		"a bundled payload":    {all[:2], "SLUICE_MAIN_0", flipIn("id-3"), `the payload of the message "id-3" of the route hook is gone`, []string{"id-3"}},
		"a waiting payload":    {all, "SLUICE_MAIN_0", flipIn("id-3"), "the payloads of 1 of the messages of the route hook are gone", []string{"id-3"}},
		"the bundler's log":    {all[:2], "SLUICE_BUNDLES_0", flipIn("id-3"), "what became of 1 of its messages is unknown", nil},
		"a journal's commit":   {all, "SLUICE_PROGRESS_0", flipIn("to-3"), "what became of 1 of its messages is unknown", nil},
		"a journal's tail":     {all, "SLUICE_PROGRESS_0", func(data []byte) []byte { return data[:len(data)-20] }, "", nil},
		"the deployment's key": {all, "KV_SLUICE_STATE", flipIn(`"shards"`), "has lost the key that signs links", nil},
		"a pack of history":    {all, "SLUICE_HISTORY_0", flipIn("cancelled-id"), "SLUICE_HISTORY_0: entry", nil},
		"an entry of a config": {all, "KV_SLUICE_CONFIG", flipIn("/spare"), "KV_SLUICE_CONFIG", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := harness.Receive(t)
			s := harness.Serve(t, harness.Options{Config: routes(r, map[string]string{"hook": "", "spare": ""}), Args: []string{"--shards", "1"}})
			call(t, s, http.MethodPost, "/v1/routes/hook/pause", "")
			for _, id := range []string{"cancelled-id", "another"} {
				harness.Accept(t, s.API, harness.Message{Route: "spare", ID: id, SendAt: time.Now().Add(time.Hour).Format(time.RFC3339)})
				call(t, s, http.MethodDelete, "/v1/routes/spare/messages/"+id, "")
				awaitStored(t, s, protocol.LogHistory, id)
			}
			harness.Must(t, s.Stop())
			relaunch(t, s, s.Path, c.services...)
			harness.Must(t, s.WaitReady(t.Context()))
			var ids []string
			for n := range 8 { // each in a pack, and in commits, of its own
				ids = append(ids, harness.Accept(t, s.API, harness.Message{Route: "hook", To: fmt.Sprint("to-", n), ID: fmt.Sprint("id-", n)})...)
				if len(c.services) > 1 {
					awaitStored(t, s, protocol.LogBundles, ids[n])
				}
				if len(c.services) > 2 {
					awaitStored(t, s, protocol.LogProgress, fmt.Sprint("to-", n))
				}
			}
			harness.Must(t, s.Stop())
			editStream(t, s, c.stream, c.edit)

			file, to := filepath.Join(t.TempDir(), "store.sluice"), newFolder(t)
			if c.saying != "" {
				fails(t, command(t, "export", storeOf(s), file), "the store is damaged", "--salvage")
			}
			succeeds(t, command(t, "export", storeOf(s), "--salvage", file), c.saying)
			succeeds(t, command(t, "import", to, file), c.saying)
			repoint(t, s, to)
			harness.Must(t, s.Restart(t.Context()))
			call(t, s, http.MethodPost, "/v1/routes/hook/resume", "")
			harness.Drained(t, s.API, "hook", r, slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(c.lost, id) }))
			harness.CheckRepeats(t, r.Requests(), 0)
		})
	}
}

// Two routes get each event, and share its body. A third has had its copies, and must not get them again.
func TestSalvageKeepsEachCopyOfTheEventsThatCanBeRead(t *testing.T) {
	all := []string{"ingest", "bundler", "dispatcher"}
	for name, c := range map[string]struct {
		services []string
		stream   string
		saying   string
		lost     bool
	}{
		"unread input":       {all[:1], "SLUICE_MAIN_0", "SLUICE_MAIN_0: entry", true},
		"a bundled body":     {all[:2], "SLUICE_MAIN_0", `the payload of the message "id-3" of the route second is gone`, true},
		"a waiting body":     {all, "SLUICE_MAIN_0", "the payloads of 1 of the messages of the route second are gone", true},
		"the bundler's log":  {all[:2], "SLUICE_BUNDLES_0", "of its messages is unknown", false},
		"a journal's commit": {all, "SLUICE_PROGRESS_0", "of its messages is unknown", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			receivers, config := map[string]*harness.Receiver{}, "routes:\n"
			for _, route := range []string{"first", "second", "prompt"} {
				receivers[route] = harness.Receive(t)
				config += fmt.Sprintf("  %s: { subscribe: { topics: [news.*] }, connectors: [{ name: a, http: { url: %q } }] }\n", route, receivers[route].URL)
			}
			s := harness.Serve(t, harness.Options{Config: config, Args: []string{"--shards", "1"}})
			order := func(action string) {
				call(t, s, http.MethodPost, "/v1/routes/first/"+action, "")
				call(t, s, http.MethodPost, "/v1/routes/second/"+action, "")
			}
			order("pause")
			harness.Must(t, s.Stop())
			relaunch(t, s, s.Path, c.services...)
			harness.Must(t, s.WaitReady(t.Context()))
			var ids []string
			for n := range 6 { // each in a pack, and in commits, of its own
				id := fmt.Sprint("id-", n)
				call(t, s, http.MethodPost, "/v1/messages", fmt.Sprintf(`{"topic": "news.today", "to": "to-%d", "id": %q, "payload": {"id": %[2]q}}`, n, id))
				if ids = append(ids, id); len(c.services) > 2 {
					harness.Drained(t, s.API, "prompt", receivers["prompt"], ids)
				} else if len(c.services) > 1 {
					awaitStored(t, s, protocol.LogBundles, id)
				}
			}
			harness.Must(t, s.Stop())
			editStream(t, s, c.stream, flipIn("to-3"))

			file, to := filepath.Join(t.TempDir(), "store.sluice"), newFolder(t)
			fails(t, command(t, "export", storeOf(s), file), "the store is damaged", "--salvage")
			succeeds(t, command(t, "export", storeOf(s), "--salvage", file), c.saying)
			succeeds(t, command(t, "import", to, "--shards", "3", file), c.saying)
			repoint(t, s, to)
			harness.Must(t, s.Restart(t.Context()))
			order("resume")
			for route, r := range receivers {
				sentBefore := route == "prompt" && len(c.services) > 2
				harness.Drained(t, s.API, route, r, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "id-3" && c.lost && !sentBefore }))
				harness.CheckRepeats(t, r.Requests(), 0)
				for _, request := range r.Requests() {
					if topic := request.Header.Get("Sluice-Topic"); topic != "news.today" {
						t.Errorf("%s got %v with the topic %q", route, request.IDs, topic)
					}
				}
			}
		})
	}
}

// awaitStored waits until the last entry of shard 0's log has that text.
func awaitStored(t *testing.T, s *harness.Sluice, log protocol.Log, text string) {
	t.Helper()
	ctx := harness.Patience(t)
	stream, err := harness.Connect(t, s.NATSURL).Stream(ctx, protocol.LogStream(wire.DefaultNamespace, log, 0))
	harness.Must(t, err)
	harness.Must(t, s.Await(ctx, func() error {
		last, err := stream.GetLastMsgForSubject(ctx, ">")
		if err == nil && !bytes.Contains(last.Data, []byte(text)) {
			err = fmt.Errorf("the last entry of the %s log lacks %q", log, text)
		}
		return err
	}))
}

func TestSalvageRescuesAHaltedShard(t *testing.T) {
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: routes(r, map[string]string{"hook": ""}), Args: []string{"--shards", "1"}})
	ids := harness.Accept(t, s.API, harness.Numbered("hook", "sent-", 10)...)
	harness.Drained(t, s.API, "hook", r, ids)
	call(t, s, http.MethodPost, "/v1/routes/hook/pause", "")
	_, err := harness.Connect(t, s.NATSURL).Publish(t.Context(), protocol.LogSubject(wire.DefaultNamespace, protocol.LogProgress, 0), []byte("not a commit"))
	harness.Must(t, err)
	ids = append(ids, harness.Accept(t, s.API, harness.Numbered("hook", "stuck-", 10)...)...)
	harness.Unready(t, s, "halted")
	harness.Must(t, s.Stop())

	file, to := filepath.Join(t.TempDir(), "store.sluice"), newFolder(t)
	fails(t, command(t, "export", storeOf(s), file), "SLUICE_PROGRESS_0", "--salvage")
	succeeds(t, command(t, "export", storeOf(s), "--salvage", file), "SLUICE_PROGRESS_0: commit")
	succeeds(t, command(t, "import", to, file))
	repoint(t, s, to)
	harness.Must(t, s.Restart(t.Context()))
	call(t, s, http.MethodPost, "/v1/routes/hook/resume", "")
	harness.Drained(t, s.API, "hook", r, ids)
	harness.CheckRepeats(t, r.Requests(), 0)
}

func TestSalvageKeepsTheTicketsOfOtherCommits(t *testing.T) {
	s := harness.Serve(t, harness.Options{Config: "policies: { support: { levels: [{ after: 8h, name: late }] } }", Args: []string{"--shards", "1"}})
	ctx, keys := harness.Patience(t), []string{"ticket-0", "ticket-1", "ticket-2"}
	for _, key := range keys {
		harness.Must(t, s.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "support", Key: key}))
		awaitStored(t, s, protocol.LogTickets, key)
	}
	harness.Must(t, s.Stop())
	editStream(t, s, "SLUICE_TICKETS_0", flipIn(keys[1]))

	file, to := filepath.Join(t.TempDir(), "store.sluice"), newFolder(t)
	succeeds(t, command(t, "export", storeOf(s), "--salvage", file), "SLUICE_TICKETS_0: entry", "2 tickets")
	succeeds(t, command(t, "import", to, file))
	repoint(t, s, to)
	harness.Must(t, s.Restart(ctx))
	for _, key := range []string{keys[0], keys[2]} {
		if ticket, err := s.Ticket(ctx, "support", key); err != nil || ticket.State != wire.TicketOpen {
			t.Errorf("%s is %+v, with the error %v", key, ticket, err)
		}
	}
}
