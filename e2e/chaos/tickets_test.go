//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestRepeatingTicketsGetNoRouteAndNoOtherPolicyRefused(t *testing.T) {
	const store, tickets = 64 << 20, 500
	hook := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Args: []string{"--max-store", fmt.Sprint(store)},
		Config: `
routes:
  hook: {connectors: [{name: c, http: {url: "` + hook.URL + `"}}]}
  stuck: {connectors: [{name: c, stdout: {}}]}
policies:
  noisy: {repeat: 100ms, levels: [{after: 0s, name: again, notify: [{route: stuck}]}]}
  page: {levels: [{after: 0s, name: page, priority: 1, notify: [{route: hook}]}]}
`})
	ctx := harness.Patience(t)
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/stuck/pause", nil, nil))
	var commands []wire.Command
	for i := range tickets {
		commands = append(commands, wire.Command{Action: wire.ActionOpen, Policy: "noisy", Key: fmt.Sprint(i), Data: fmt.Appendf(nil, `{"log":%q}`, strings.Repeat("x", 2000))})
	}
	harness.Must(t, s.Command(ctx, commands...))

	// Until the due events alone would have filled the store, others are taken throughout.
	js, sent := harness.Connect(t, s.NATSURL), 0
	harness.Must(t, harness.Poll(ctx, func() error {
		sent++
		harness.Accept(t, s.API, harness.Message{Route: "hook", ID: fmt.Sprint(sent)})
		harness.Must(t, s.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "page", Key: fmt.Sprint(sent)}))
		due, err := js.Stream(ctx, wire.DefaultNamespace.DueStream())
		harness.Must(t, err)
		state := due.CachedInfo().State
		if state.Bytes > store/8 {
			t.Fatalf("due events take %d bytes", state.Bytes)
		}
		if state.LastSeq < store/2000 {
			return fmt.Errorf("%d due events so far", state.LastSeq)
		}
		return nil
	}))
	_, err := hook.WaitRequests(ctx, 2*sent)
	harness.Must(t, err)
	status, err := s.Status(ctx)
	if harness.Must(t, err); !strings.Contains(fmt.Sprint(status.Problems), "the route stuck holds its share") || status.Store.Bytes > store {
		t.Errorf("the store holds %d bytes, and the problems are %q", status.Store.Bytes, status.Problems)
	}
}
