//go:build chaos

package limits

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func storeWithin(t *testing.T, s *harness.Sluice, limit int64) int64 {
	t.Helper()
	status, err := s.Status(harness.Patience(t))
	if harness.Must(t, err); status.Store.Bytes > limit {
		t.Fatalf("the store is at %+v", status.Store)
	}
	return status.Store.Bytes
}

func TestRepeatingTicketsKeepToTheirShares(t *testing.T) {
	const limit, open = 64 << 20, 1000
	stuck, other := harness.Receive(t), harness.Receive(t)
	s := harness.Serve(t, harness.Options{
		Args: []string{"--max-store", fmt.Sprint(limit)},
		Config: "routes:\n" + route("pager", "", stuck) + route("other", "", other) + quietPolicies +
			"  noisy: { repeat: 1s, levels: [{ after: 0s, name: page, notify: [{ route: pager }] }] }\n",
	})
	operate(t, s.API, "pager", "pause")
	if taken, refusal := fill(t, s.API, "/v1/tickets", 100, open, tickets("noisy", 2000)); taken != open {
		t.Fatalf("after %d tickets: %v", taken, refusal)
	}
	due, err := harness.Connect(t, s.NATSURL).Stream(t.Context(), wire.DefaultNamespace.DueStream())
	harness.Must(t, err)
	var fullest int64
	for deadline := time.Now().Add(slow); ; time.Sleep(time.Second) {
		othersPass(t, s.API, other)
		fullest = max(fullest, storeWithin(t, s, limit))
		info, err := due.Info(t.Context())
		harness.Must(t, err)
		if info.State.Bytes > limit/12 || time.Now().After(deadline) {
			t.Fatalf("the due events are at %+v", info.State)
		}
		if info.State.LastSeq > 64*open { // twice the store
			t.Logf("the newest %d of %d due events are kept; the store held %d MiB at most", info.State.Msgs, info.State.LastSeq, fullest>>20)
			return
		}
	}
}

func TestAFullPolicyStopsNoOther(t *testing.T) {
	const limit = 64 << 20
	other := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Args: []string{"--max-store", fmt.Sprint(limit)}, Config: "routes:\n" + route("other", "", other) + quietPolicies})
	_, refusal := fill(t, s.API, "/v1/tickets", 100, limit/2000, tickets("desk", 2000))
	wantRefusal(t, refusal, wire.CodeStoreFull, "the policy desk")
	othersPass(t, s.API, other)
	harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionResolve, Policy: "desk", Key: "T-1"}))
	storeWithin(t, s, limit)
}

// Two routes are filled with small messages, which then die with answers several times their size.
func TestLongAnswersGetNoOtherRouteRefused(t *testing.T) {
	const limit = 512 << 20
	refusing, other := harness.Receive(t), harness.Receive(t)
	refuseMost(refusing, http.StatusBadRequest)
	s := harness.Serve(t, harness.Options{
		Args:   []string{"--max-store", fmt.Sprint(limit)},
		Config: "routes:\n" + route("a", "", refusing) + route("b", "", refusing) + route("other", "", other) + quietPolicies,
	})
	taken := map[string]int{}
	for _, name := range []string{"a", "b"} {
		operate(t, s.API, name, "pause")
		var refusal *wire.Problem
		taken[name], refusal = fill(t, s.API, "/v1/messages", 1000, limit/100, messages(name, 1000, 0))
		wantRefusal(t, refusal, wire.CodeRouteFull, "the route "+name)
	}
	var dead int64
	for name, n := range taken {
		operate(t, s.API, name, "resume")
		awaitRoute(t, s.API, name, func(r wire.RouteStatus) bool {
			othersPass(t, s.API, other)
			storeWithin(t, s, limit)
			if time.Sleep(time.Second); r.Dead+r.Delivered < int64(n) {
				return false
			}
			dead += r.Dead
			return true
		})
	}
	t.Logf("%d of %v died; the store holds %d MiB", dead, taken, storeWithin(t, s, limit)>>20)
	if dead < 222_000 {
		t.Errorf("only %d died", dead)
	}
	_, refusal := fill(t, s.API, "/v1/messages", 1000, limit/100, messages("a", 1, 1))
	wantRefusal(t, refusal, wire.CodeRouteFull, "the route a")
	othersPass(t, s.API, other)

	var page wire.DeadList
	harness.Must(t, s.Call(t.Context(), http.MethodGet, "/v1/routes/a/dead?limit=1", nil, &page))
	if f := page.Dead[0].LastFailure; f.Status != http.StatusBadRequest || len(f.Answer) < 500 {
		t.Errorf("the first dead letter has lost its answer: %+v", f)
	}
}
