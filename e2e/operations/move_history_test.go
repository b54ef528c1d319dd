//go:build chaos

package operations

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// history returns all the entries that a query finds, newest first.
func history(t *testing.T, s *harness.Sluice, query string) (all []wire.HistoryEntry) {
	t.Helper()
	for after := ""; ; {
		var page struct {
			Entries []wire.HistoryEntry
			Next    string
		}
		ctx := harness.Patience(t)
		harness.Must(t, harness.Poll(ctx, func() error { return s.Call(ctx, http.MethodGet, "/v1/history?limit=1000"+query+after, nil, &page) }))
		if all, after = append(all, page.Entries...), "&after="+page.Next; page.Next == "" {
			return all
		}
	}
}

func TestMoveKeepsHistoryBytesAndHeaders(t *testing.T) {
	r, names := harness.Receive(t), []string{"otp", "alerts", "a", "b", "c"}
	config := "routes:\n"
	for _, name := range names {
		config += fmt.Sprintf("  %s: { history: { payloads: true }, forward_headers: [X-Ref], connectors: [{ name: a, http: { url: %q } }] }\n", name, r.URL)
	}
	s := harness.Serve(t, harness.Options{Config: config})
	for round := range 6 {
		for _, name := range names {
			ids := harness.Accept(t, s.API, harness.Numbered(name, fmt.Sprint(name, round, "-"), 10)...)
			harness.Must(t, r.WaitDelivered(harness.Patience(t), ids...))
		}
	}
	for _, name := range names {
		await(t, s, name, func(r wire.RouteStatus) bool { return r.Delivered == 60 })
	}
	call(t, s, http.MethodPost, "/v1/routes/a/pause", "")
	call(t, s, http.MethodPost, "/v1/messages", `{"route": "a", "payload_base64": "CKwC", "content_type": "application/protobuf", "headers": {"X-Ref": "7"}}`)
	want := history(t, s, "")
	if len(want) != 300 {
		t.Fatalf("history has %d entries", len(want))
	}

	for _, shards := range []string{"1", "7"} {
		s.Kill()
		move(t, s, newFolder(t), "--shards", shards)
		harness.Must(t, s.Restart(t.Context()))
		got := history(t, s, "")
		if !slices.IsSortedFunc(got, func(a, b wire.HistoryEntry) int { return b.At.Compare(a.At) }) {
			t.Errorf("on %s shards history is out of order", shards)
		}
		for _, name := range names {
			want := slices.DeleteFunc(slices.Clone(want), func(e wire.HistoryEntry) bool { return e.Route != name })
			if of := history(t, s, "&route="+name); len(got) != 300 || !reflect.DeepEqual(of, want) {
				t.Errorf("on %s shards history has %d entries, and those of %s are %+v; want %+v", shards, len(got), name, of, want)
			}
		}
		if found := history(t, s, "&id=otp3-4"); len(found) != 1 {
			t.Errorf("on %s shards a search by id finds %+v", shards, found)
		}
	}

	call(t, s, http.MethodPost, "/v1/routes/otp/messages/otp0-0/resend", "")
	await(t, s, "otp", func(r wire.RouteStatus) bool { return r.Delivered == 61 })
	call(t, s, http.MethodPost, "/v1/routes/a/resume", "")
	requests, err := r.WaitRequests(harness.Patience(t), 302)
	harness.Must(t, err)
	if last := requests[301]; !slices.Equal(requests[300].IDs, []string{"otp0-0"}) || !bytes.Equal(last.Body, []byte{8, 0xac, 2}) ||
		last.Header.Get("Content-Type") != "application/protobuf" || last.Header.Get("X-Ref") != "7" {
		t.Errorf("after the move came %+v", requests[300:])
	}
}

// A kill under load leaves endings that are committed, but not yet in history or queued for on_end.
func TestMoveTellsOfEachEndingOnce(t *testing.T) {
	r, app := harness.Receive(t), harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: fmt.Sprintf(`
routes:
  otp: { on_end: alerts, connectors: [{ name: a, max_in_flight: 8, http: { url: %q } }] }
  alerts: { connectors: [{ name: a, max_in_flight: 8, http: { url: %q } }] }`, r.URL, app.URL)})
	load := harness.Load{Route: "otp", Batch: 10, Recipients: 7, Every: 10 * time.Millisecond}.Start(t, s.API)
	for round := range 6 {
		harness.More(t, r, 150+30*round)
		s.Kill()
		move(t, s, newFolder(t), "--shards", fmt.Sprint(1+round*2%5))
		harness.Must(t, s.Restart(t.Context()))
	}
	ids := load()
	harness.Drained(t, s.API, "otp", r, ids)
	status := await(t, s, "alerts", func(r wire.RouteStatus) bool { return r.Delivered >= int64(len(ids)) && r.Waiting == 0 })

	told, kept := map[string]bool{}, map[string]bool{}
	for _, request := range app.Requests() {
		var ending wire.Ending
		harness.Must(t, json.Unmarshal(request.Body, &ending))
		told[ending.ID] = true
	}
	entries := history(t, s, "&route=otp")
	for _, e := range entries {
		kept[e.IDs[0]] = true
	}
	if n := len(ids); len(told) != n || status.Delivered != int64(n) || status.Repeats != 0 || len(kept) != n || len(entries) != n {
		t.Errorf("of %d messages, %d were told of in %d notices and %d repeats; history has %d in %d entries",
			n, len(told), status.Delivered, status.Repeats, len(kept), len(entries))
	}
}
