//go:build chaos

package operations

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func TestExportRefusesWhileAnyProcessRuns(t *testing.T) {
	old, current := binaries(t)
	for name, run := range map[string]struct{ binary, service string }{
		"a dispatcher": {current, "dispatcher"}, "ingest": {current, "ingest"}, "ingest of format 1": {old, "ingest"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := launch(t, run.binary, startNATS(t, 1), harness.Options{Services: []string{run.service}})
			harness.Must(t, s.WaitReady(t.Context()))
			file := filepath.Join(t.TempDir(), "store.sluice")
			fails(t, command(t, "export", storeOf(s), file), "stop every Sluice process")
			if left, err := os.ReadDir(filepath.Dir(file)); err != nil || len(left) > 0 {
				t.Errorf("it left %v, with the error %v", left, err)
			}
			s.Kill()
			export(t, s)

			// The store is as it was, so its own release goes on with it.
			harness.Must(t, s.Restart(t.Context()))
		})
	}
}

func TestImportThatIsKilledLeavesAStoreThatNothingOpens(t *testing.T) {
	r, j := harness.Receive(t), startNATS(t, 1)
	s := harness.Serve(t, harness.Options{Config: routes(r, map[string]string{"hook": ""})})
	call(t, s, http.MethodPost, "/v1/routes/hook/pause", "")
	var ids []string
	for batch := range slices.Chunk(harness.Numbered("hook", "m", 1000), 50) {
		for i := range batch {
			batch[i].Payload = map[string]string{"id": batch[i].ID, "padding": strings.Repeat("x", 64<<10)}
		}
		ids = append(ids, harness.Accept(t, s.API, batch...)...)
	}
	await(t, s, "hook", func(r wire.RouteStatus) bool { return r.Waiting == 1000 })
	harness.Must(t, s.Stop())
	file, to, operator := export(t, s), j.store("sluice"), j.connect("operator")

	writes, err := operator.Conn().SubscribeSync(protocol.LogSubject(wire.DefaultNamespace, protocol.LogProgress, protocol.Shard("hook", 4)))
	harness.Must(t, err)
	harness.Must(t, operator.Conn().Flush())
	importing := command(t, "import", to, file)
	for range 5 {
		_, err := writes.NextMsgWithContext(harness.Patience(t))
		harness.Must(t, err)
	}
	harness.Must(t, importing.Freeze())
	harness.Must(t, writes.Unsubscribe())
	fails(t, command(t, "import", j.store("operator"), file), "another import into this store is running")
	importing.Kill()

	repoint(t, s, to)
	harness.Must(t, s.Launch())
	fails(t, &s.Process, "an import into this store has not finished")
	fails(t, command(t, "import", to, file), "$JS.API.STREAM.DELETE")
	succeeds(t, command(t, "import", j.store("operator"), "--shards", "2", file))
	harness.Must(t, s.Restart(t.Context()))
	call(t, s, http.MethodPost, "/v1/routes/hook/resume", "")
	if status := harness.Drained(t, s.API, "hook", r, ids); status.Repeats != 0 || len(r.Requests()) != len(ids) {
		t.Errorf("%d requests were made, and %d repeats dropped", len(r.Requests()), status.Repeats)
	}
}

func TestImportDiscardsNoWorkThatLacksItsDeployment(t *testing.T) {
	j := startNATS(t, 1)
	s := j.serve(routes(harness.Receive(t), map[string]string{"hook": ""}))
	harness.Must(t, s.Stop())
	file := export(t, s)
	harness.Must(t, j.connect("operator").DeleteKeyValue(t.Context(), wire.DefaultNamespace.Name("state")))
	fails(t, command(t, "import", j.store("operator"), file), "needs an empty one")
}

func TestMoveReadsOnInASource(t *testing.T) {
	ctx, r, j := patient(t), harness.Receive(t), startNATS(t, 1)
	operator := j.connect("operator")
	_, err := operator.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.paid"}})
	harness.Must(t, err)
	var ids []string
	publish := func(prefix string) (published []string) {
		for _, m := range harness.Numbered("", prefix, 10) {
			_, err := operator.Publish(ctx, "orders.paid", fmt.Appendf(nil, `{"id": %q}`, m.ID))
			harness.Must(t, err)
			published = append(published, m.ID)
		}
		return published
	}
	publish("before the route-")
	s := j.serve(fmt.Sprintf("routes: { hook: { source: { stream: ORDERS }, connectors: [{ name: a, http: { url: %q } }] } }", r.URL))
	ids = append(ids, publish("read-")...)
	harness.Drained(t, s.API, "hook", r, ids)
	harness.Must(t, s.Stop())
	ids = append(ids, publish("while stopped-")...)

	file := export(t, s)
	succeeds(t, command(t, "import", newFolder(t), file), "The stream ORDERS, which the route hook reads, is not in this NATS", "had 10 unread")
	to := append(j.store("operator"), "--namespace", "moved")
	succeeds(t, command(t, "import", to, file), "The stream ORDERS, which the route hook reads, is here. Reading goes on from")
	repoint(t, s, to)
	harness.Must(t, s.Restart(ctx))
	ids = append(ids, publish("after-")...)
	if status := harness.Drained(t, s.API, "hook", r, ids); status.Repeats != 0 || len(r.Requests()) != len(ids) {
		t.Errorf("%d requests were made, and %d repeats dropped", len(r.Requests()), status.Repeats)
	}
}

func TestImportRefusesAFileThatWouldFillTheServer(t *testing.T) {
	s := harness.Serve(t, harness.Options{Config: routes(harness.Receive(t), map[string]string{"hook": ""})})
	call(t, s, http.MethodPost, "/v1/routes/hook/pause", "")
	for batch := range slices.Chunk(harness.Numbered("hook", "m", 300), 20) {
		for i := range batch {
			batch[i].Payload = strings.Repeat("x", 250<<10)
		}
		harness.Accept(t, s.API, batch...)
	}
	harness.Must(t, s.Stop())
	small := harness.ServeNATS(t, "max_file_store: 80MB", "")
	fails(t, command(t, "import", store{"--nats", small.URL(), "--nats-monitor", small.Monitor}, export(t, s)), "but the store has room for")
}
