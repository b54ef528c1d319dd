//go:build chaos || docker

// Package limits fills real processes to the limits of their store and their memory. Only the route or policy that
// fills them may be refused, and all that was accepted must still be sent.
package limits

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

// slow is how long a large backlog may take to be sent. It is no claim about speed.
const slow = 10 * time.Minute

func route(name, settings string, r *harness.Receiver) string {
	return fmt.Sprintf("  %s: { %s connectors: [{ name: hook, http: { url: %q } }] }\n", name, settings, r.URL)
}

// lasting says how the server refused for want of room, or returns nil if err is nil or worth another try at once.
func lasting(t *testing.T, err error) *wire.Problem {
	t.Helper()
	p, _ := errors.AsType[*wire.Problem](err)
	switch {
	case err == nil:
	case p == nil || p.Status != http.StatusServiceUnavailable:
		t.Fatal(err)
	case p.Code == wire.CodeRouteFull || p.Code == wire.CodeStoreFull || p.Code == wire.CodeMemoryFull:
		return p
	}
	return nil
}

// fill posts batches of lines until they are refused for want of room three times running, or most have been taken.
func fill(t *testing.T, api harness.API, path string, batch, most int, line func(n int) string) (taken int, refusal *wire.Problem) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), slow)
	defer cancel()
	for refusals := 0; refusals < 3 && taken < most; {
		var body strings.Builder
		for n := range batch {
			body.WriteString(line(taken + n))
			body.WriteByte('\n')
		}
		err := api.Call(ctx, http.MethodPost, path, []byte(body.String()), nil)
		if refusal = lasting(t, err); err == nil {
			taken, refusals = taken+batch, 0
		} else if refusal != nil {
			refusals++
			time.Sleep(time.Second) // as Retry-After asks, more or less
		}
	}
	return taken, refusal
}

// messages makes lines for a route, with payloads of about that size, to so many recipients in turn.
func messages(route string, recipients, size int) func(int) string {
	padding := strings.Repeat("x", size)
	return func(n int) string {
		return fmt.Sprintf(`{"route":%q,"to":"+1555%07d","id":"m%d","payload":{"id":"m%[3]d","text":%q}}`, route, n%recipients, n, padding)
	}
}

func tickets(policy string, size int) func(int) string {
	padding := strings.Repeat("x", size)
	return func(n int) string {
		return fmt.Sprintf(`{"action":"open","policy":%q,"key":"T-%d","data":{"text":%q}}`, policy, n, padding)
	}
}

func wantRefusal(t *testing.T, p *wire.Problem, code wire.ProblemCode, says string) {
	t.Helper()
	if p == nil || p.Code != code || !strings.Contains(p.Detail, says) {
		t.Fatalf("the refusal is %+v; want %s, with %q", p, code, says)
	}
}

// othersPass checks that the route "other" takes and delivers a hundred messages, and the policy "other" a ticket.
func othersPass(t *testing.T, api harness.API, r *harness.Receiver) {
	t.Helper()
	ctx, prefix := harness.Patience(t), fmt.Sprint(time.Now().UnixNano(), "-")
	var ids []string
	for _, try := range []func() error{
		func() (err error) { ids, err = api.Send(ctx, harness.Numbered("other", prefix, 100)...); return err },
		func() error {
			return api.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "other", Key: prefix})
		},
	} {
		harness.Must(t, harness.Poll(ctx, func() error {
			err := try()
			if p := lasting(t, err); p != nil {
				t.Fatalf("another was refused: %v", p)
			}
			return err
		}))
	}
	harness.Must(t, r.WaitDelivered(ctx, ids...))
}

const quietPolicies = `policies:
  desk:  { levels: [{ after: 24h, name: late }] }
  other: { levels: [{ after: 24h, name: late }] }
`

func operate(t *testing.T, api harness.API, route, action string) {
	t.Helper()
	ctx := harness.Patience(t)
	harness.Must(t, harness.Poll(ctx, func() error { return api.Call(ctx, http.MethodPost, "/v1/routes/"+route+"/"+action, nil, nil) }))
}

func awaitRoute(t *testing.T, api harness.API, route string, ok func(wire.RouteStatus) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), slow)
	defer cancel()
	harness.Must(t, harness.Poll(ctx, func() error {
		status, err := api.Route(ctx, route)
		if errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatal("the process has died")
		} else if err == nil && !ok(status) {
			time.Sleep(200 * time.Millisecond)
			err = fmt.Errorf("the route is at %+v", status)
		}
		return err
	}))
}

// refuseMost has a receiver fail with 600-byte answers, no two alike. One request in eight succeeds, which keeps the
// circuit breaker closed.
func refuseMost(r *harness.Receiver, status int) {
	r.Script(func(request harness.Request) harness.Answer {
		if request.N%8 == 0 {
			return harness.Answer{}
		}
		return harness.Answer{Status: status, Body: strings.Repeat(fmt.Sprintf("no %08d ", request.N), 50)}
	})
}
