//go:build chaos

package operations

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func kill(s *harness.Sluice) error { s.Kill(); return nil }

func TestMoveCarriesAWholeStore(t *testing.T) {
	old, current := binaries(t)
	stop := (*harness.Sluice).Stop
	for _, run := range []struct {
		name, binary string
		end          func(*harness.Sluice) error
		from, to     int // nodes; 0 for embedded
		shards       string
	}{
		{"format 1, stopped, embedded to a cluster", old, stop, 0, 3, "5"},
		{"format 1, killed, a cluster to embedded", old, kill, 3, 0, "1"},
		{"format 2, killed, embedded to embedded", current, kill, 0, 0, "16"},
		{"format 2, stopped, a cluster to one server", current, stop, 3, 1, "3"},
	} {
		t.Run(run.name, func(t *testing.T) {
			var from *joined
			if run.from > 0 {
				from = startNATS(t, run.from)
			}
			c := newContents(t)
			s := launch(t, run.binary, from, harness.Options{Config: c.config()})
			replace := func(services ...string) {
				harness.Must(t, run.end(s))
				relaunch(t, s, run.binary, services...)
				harness.Must(t, s.WaitReady(t.Context()))
			}
			harness.Must(t, s.WaitReady(t.Context()))
			c.fill(s)
			load := harness.Load{Route: "busy", Batch: 200, Recipients: 30, Every: 20 * time.Millisecond}.Start(t, s.API)
			harness.More(t, c.receivers["busy"], 100)
			replace("ingest", "bundler")
			c.wait(s, "bundled")
			c.awaitBundler(s)
			replace("ingest")
			c.wait(s, "unread")
			busy := load()
			harness.Must(t, run.end(s))

			to := newFolder(t)
			if run.to > 0 {
				to = startNATS(t, run.to).store("sluice")
			}
			move(t, s, to, "--shards", run.shards)
			harness.Must(t, s.Restart(t.Context()))
			c.checkAtOnce(s)
			harness.Drained(t, s.API, "busy", c.receivers["busy"], busy)
			harness.CheckRepeats(t, c.receivers["busy"].Requests(), busyInFlight)

			// What was imported can be exported in turn.
			harness.Must(t, run.end(s))
			move(t, s, newFolder(t))
			harness.Must(t, s.Restart(t.Context()))
			c.checkTheRest(s)
		})
	}
}

// Each kill leaves other things in flight: open bundles, requests, notices and due events in the outbox.
func TestMoveAfterEachOfManyCrashes(t *testing.T) {
	round := 0
	harness.CrashRounds(t, 12, func(s *harness.Sluice) {
		s.Kill()
		round++
		move(t, s, newFolder(t), "--shards", fmt.Sprint(1+round*3%5))
	}, 1)
}

func call(t *testing.T, s *harness.Sluice, method, path, body string) {
	t.Helper()
	(&contents{t: t}).call(s, method, path, body)
}

func await(t *testing.T, s *harness.Sluice, route string, ok func(wire.RouteStatus) bool) wire.RouteStatus {
	t.Helper()
	return (&contents{t: t}).await(s, route, ok)
}

// routes is a config in which each route has one connector to r, with those keys.
func routes(r *harness.Receiver, connectorKeys map[string]string) string {
	config := "routes:\n"
	for name, keys := range connectorKeys {
		config += fmt.Sprintf("  %s: { connectors: [{ name: a, %s http: { url: \"%s/%[1]s\" } }] }\n", name, keys, r.URL)
	}
	return config
}

func TestMoveKeepsSharedQuotasHoldsAndDisabledConnectors(t *testing.T) {
	r := harness.Receive(t)
	r.Script(func(request harness.Request) harness.Answer {
		if request.Path == "/gone" {
			return harness.Answer{Status: http.StatusGone}
		}
		if slices.Contains(request.IDs, "throttled") {
			return harness.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3000"}}}
		}
		return harness.Answer{}
	})
	s := harness.Serve(t, harness.Options{Config: "limits: { vendor: { quota: [5/d] }, account: { rate: 100/s } }\n" + routes(r, map[string]string{
		"otp": "limit: vendor,", "campaign": "limit: vendor,", "first": "limit: account,", "second": "limit: account,",
		"held": "", "chat": "throttles: recipient,", "gone": "",
	})})
	harness.Accept(t, s.API, harness.Numbered("otp", "before-", 3)...)
	for _, route := range []string{"first", "held", "chat", "gone"} {
		harness.Accept(t, s.API, harness.Message{Route: route, To: "ann", ID: "throttled"})
	}
	await(t, s, "otp", func(r wire.RouteStatus) bool { return r.Delivered == 3 })
	connector := func(route string, state wire.ConnectorState) wire.ConnectorStatus {
		return await(t, s, route, func(r wire.RouteStatus) bool { return r.Connectors[0].State == state }).Connectors[0]
	}
	until := connector("held", wire.ConnectorThrottled).Until
	connector("first", wire.ConnectorThrottled)
	connector("gone", wire.ConnectorDisabled)
	harness.Must(t, s.Stop())
	before := len(r.Requests())

	move(t, s, newFolder(t), "--shards", "7")
	harness.Must(t, s.Restart(t.Context()))
	harness.Accept(t, s.API, harness.Message{Route: "second", ID: "behind the limit's hold"}, harness.Message{Route: "chat", To: "ann", ID: "behind ann's hold"})
	harness.Accept(t, s.API, harness.Numbered("campaign", "after-", 4)...)
	harness.Accept(t, s.API, harness.Message{Route: "chat", To: "bo", ID: "free"})
	await(t, s, "campaign", func(r wire.RouteStatus) bool { return r.Delivered == 2 && r.Connectors[0].Quotas[0].Left == 0 })
	await(t, s, "chat", func(r wire.RouteStatus) bool { return r.Delivered == 1 && r.Waiting == 2 })
	connector("second", wire.ConnectorThrottled)
	connector("gone", wire.ConnectorDisabled)
	if now := connector("held", wire.ConnectorThrottled).Until; now.Before(until.Add(-time.Second)) || now.After(until.Add(30*time.Second)) {
		t.Errorf("the hold was until %v, and is until %v", until, now)
	}
	harness.Must(t, s.Stop())
	if sent := len(r.Requests()) - before; before != 7 || sent != 3 {
		t.Errorf("%d requests were made before the move and %d after, want 7 and 3", before, sent)
	}
}

func TestImportPlacesRoutesByTheConfigsLimits(t *testing.T) {
	r, apart := harness.Receive(t), map[string]string{"otp": "", "alerts": "", "campaign": ""}
	const policy = "policies: { support: { levels: [{ after: 8h, name: late }] } }\n"
	s := harness.Serve(t, harness.Options{Config: policy + routes(r, apart)})
	sharing := "limits: { vendor: { quota: [12/d] } }\n" + routes(r, map[string]string{"otp": "limit: vendor,", "alerts": "limit: vendor,", "campaign": "limit: vendor,"})
	if err := s.Call(t.Context(), http.MethodPut, "/v1/config", []byte(policy+sharing), nil); err == nil || !strings.Contains(err.Error(), "import it with --config") {
		t.Fatalf("routes on different shards were given one limit: %v", err)
	}
	for route := range apart {
		call(t, s, http.MethodPost, "/v1/routes/"+route+"/pause", "")
		harness.Accept(t, s.API, harness.Numbered(route, route, 5)...)
	}
	harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-1"}))
	_, err := s.Ticket(t.Context(), "support", "T-1")
	harness.Must(t, err)
	harness.Must(t, s.Stop())

	// An import that fails part way leaves a store that nothing else opens.
	file, to := export(t, s), newFolder(t)
	harness.Must(t, os.WriteFile(s.ConfigFile, []byte(sharing), 0o600))
	fails(t, command(t, "import", to, "--config", s.ConfigFile, file), "the policy support has open tickets")
	fails(t, command(t, "export", to, file), "has not finished")

	harness.Must(t, os.WriteFile(s.ConfigFile, []byte(policy+sharing), 0o600))
	succeeds(t, command(t, "import", to, "--config", s.ConfigFile, file), "Applied 4 changes")
	repoint(t, s, to)
	s.Args = append(s.Args, "--config", s.ConfigFile)
	harness.Must(t, s.Restart(t.Context()))
	for route := range apart {
		call(t, s, http.MethodPost, "/v1/routes/"+route+"/resume", "")
	}
	_, err = r.WaitRequests(harness.Patience(t), 12)
	harness.Must(t, err)
	await(t, s, "otp", func(r wire.RouteStatus) bool { return r.Connectors[0].Quotas[0].Left == 0 })
	harness.Must(t, s.Stop())
	if sent := len(r.Requests()); sent != 12 {
		t.Errorf("%d requests were made under a shared quota of 12", sent)
	}
}

func TestMoveFinishesAJobThatWasUnderWay(t *testing.T) {
	const backlog = 200_000
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: routes(r, map[string]string{"hook": ""})})
	call(t, s, http.MethodPost, "/v1/routes/hook/pause", "")
	for batch := range slices.Chunk(harness.Numbered("hook", "unwanted-", backlog), 5000) {
		harness.Accept(t, s.API, batch...)
	}
	await(t, s, "hook", func(r wire.RouteStatus) bool { return r.Waiting == backlog })
	cancel := s.CLI("cancel", "hook", "--all")
	harness.Must(t, cancel.Launch())
	defer cancel.Kill()
	// With no pause between looks, as the job is soon over.
	for ctx, cancelled := harness.Patience(t), int64(0); cancelled < backlog/10; {
		status, err := s.Route(ctx, "hook")
		harness.Must(t, err)
		cancelled = status.Cancelled
	}
	s.Kill()
	cancel.Kill()

	t.Log(move(t, s, newFolder(t), "--shards", "2"))
	harness.Must(t, s.Restart(t.Context()))
	harness.Accept(t, s.API, harness.Message{Route: "hook", ID: "later"})
	call(t, s, http.MethodPost, "/v1/routes/hook/resume", "")
	await(t, s, "hook", func(r wire.RouteStatus) bool { return r.Cancelled == backlog && r.Delivered == 1 && r.Waiting == 0 })
	if sent := len(r.Requests()); sent != 1 {
		t.Errorf("%d requests were made, want only that of the later message", sent)
	}
}

func TestMoveKeepsOverridesFollowUpsAndUnreadCommands(t *testing.T) {
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: routes(r, map[string]string{"pager": ""}) + `
people: { ann: [{ route: pager, to: ann }], bo: [{ route: pager, to: bo }] }
schedules: { primary: { zone: UTC, layers: [{ people: [ann], from: "2020-01-06 09:00", every: 7d }] } }
policies:
  oncall: { follow_up: true, levels: [{ after: 0s, name: page, notify: [{ schedule: primary }] }] }`})
	ctx := harness.Patience(t)
	order := func(action wire.Action, key string) {
		harness.Must(t, s.Command(ctx, wire.Command{Action: action, Policy: "oncall", Key: key}))
	}
	only := func(services ...string) {
		harness.Must(t, s.Stop())
		relaunch(t, s, s.Path, services...)
		harness.Must(t, s.WaitReady(ctx))
	}
	call(t, s, http.MethodPost, "/v1/schedules/primary/overrides", fmt.Sprintf(`{"person": "bo", "until": %q}`, time.Now().Add(time.Hour).Format(time.RFC3339)))
	order(wire.ActionOpen, "told")
	await(t, s, "pager", func(r wire.RouteStatus) bool { return r.Delivered == 1 })
	// With no dispatcher to say who was told, the follow-up stays in the escalator's outbox.
	only("ingest", "escalator")
	order(wire.ActionResolve, "told")
	_, err := s.Ticket(ctx, "oncall", "told")
	harness.Must(t, err)
	s.Kill()
	relaunch(t, s, s.Path, "ingest")
	harness.Must(t, s.WaitReady(ctx))
	order(wire.ActionOpen, "unread")
	harness.Must(t, s.Stop())

	move(t, s, newFolder(t), "--shards", "3")
	harness.Must(t, s.Restart(ctx))
	await(t, s, "pager", func(r wire.RouteStatus) bool { return r.Delivered == 3 && r.Waiting == 0 })
	var got []string
	for _, request := range r.Requests() {
		got = append(got, gjson.GetBytes(request.Body, "[key,follow_up]").String())
	}
	if slices.Sort(got); !slices.Equal(got, []string{`["told","resolved"]`, `["told"]`, `["unread"]`}) {
		t.Errorf("the pager got %q", got)
	}
	var onCall wire.OnCall
	if err := s.Call(ctx, http.MethodGet, "/v1/schedules/primary", nil, &onCall); err != nil || onCall.Person != "bo" {
		t.Errorf("%q is on call, with the error %v; want bo, by the override", onCall.Person, err)
	}
}
