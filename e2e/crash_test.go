package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	harness.CrashRounds(t, 4, func(s *harness.Sluice) { s.Kill() }, 1)
}

func TestStopUnderLoadRepeatsNothing(t *testing.T) {
	t.Parallel()
	harness.CrashRounds(t, 2, func(s *harness.Sluice) { harness.Must(t, s.Stop()) }, 0)
}

func TestOrderHoldsThroughRetriesConnectorsAndAKill(t *testing.T) {
	t.Parallel()
	const recipients = 5
	r := harness.Receive(t)
	r.Script(func(request harness.Request) harness.Answer {
		if request.N%7 == 3 {
			return harness.Answer{Status: http.StatusInternalServerError}
		}
		return harness.Answer{Delay: time.Duration(request.N%3) * time.Millisecond}
	})
	s := harness.Serve(t, harness.Options{Config: fmt.Sprintf(`
routes:
  chat:
    ordered: true
    retry: { delays: [10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms, 10ms] }
    connectors:
      - { name: a, rate: 150/s, http: { url: "%[1]s/a" } }
      - { name: b, rate: 100/s, http: { url: "%[1]s/b" } }
      - { name: c, rate: 50/s, http: { url: "%[1]s/c" } }
`, r.URL)})
	messages := harness.Numbered("chat", "", 400)
	for i := range messages {
		messages[i].To, messages[i].Priority = fmt.Sprint(i%recipients), 1+i%4
	}
	ids := harness.Accept(t, s.API, messages...)
	harness.More(t, r, 100)
	restart(t, s)
	harness.Drained(t, s.API, "chat", r, ids)

	// Each request is for its recipient's oldest undelivered message, or repeats the one before it.
	var done [recipients]int
	paths := map[string]bool{}
	for _, request := range r.Requests() {
		n := slices.Index(ids, request.IDs[0])
		to, place := n%recipients, n/recipients
		if paths[request.Path] = true; place != done[to] && place != done[to]-1 {
			t.Fatalf("request %d has message %d of recipient %d, who has had %d", request.N, place, to, done[to])
		}
		if request.OK() {
			done[to] = place + 1
		}
	}
	if harness.CheckRepeats(t, r.Requests(), recipients); len(paths) != 3 {
		t.Errorf("only these connectors were used: %v", paths)
	}
}

func TestNextOwnerKeepsToAShortWindow(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: "routes:\n" + route("slow", "", "rate: 1/s,", r), Services: []string{"ingest", "bundler"}})
	dispatcher := join(t, s, "dispatcher")
	harness.Accept(t, s.API, harness.Numbered("slow", "m", 100)...)
	for range 2 {
		harness.More(t, r, 1)
		harness.Must(t, dispatcher.Stop())
		restart(t, dispatcher)
	}
	harness.More(t, r, 1)
	harness.CheckRate(t, r.Requests(), 1, time.Second)
}

// While the store is frozen nothing can be committed, though the dispatcher's lease runs on for a while and
// its bodies are at hand. Whatever it sends then, its successor knows nothing of.
func TestCrashWhileTheStoreIsStalled(t *testing.T) {
	t.Parallel()
	const inFlight = 4
	busy, digest, rare := harness.Receive(t), harness.Receive(t), harness.Receive(t)
	store := harness.Serve(t, harness.Options{Services: []string{"ingest", "bundler"}, Args: []string{"--shards", "1"}, Config: "routes:\n" +
		route("busy", "", fmt.Sprintf("rate: 100/s, max_in_flight: %d,", inFlight), busy) +
		route("digest", "bundle: { max_messages: 10, wait: 1s },", "", digest) +
		route("rare", "", "rate: 1/m,", rare)})
	dispatcher := join(t, store, "dispatcher")

	busyIDs := harness.Accept(t, store.API, harness.Numbered("busy", "m", 150)...)
	digestIDs := harness.Accept(t, store.API, harness.Numbered("digest", "early", 3)...)
	soon := harness.Numbered("rare", "m", 2)
	for i := range soon {
		soon[i].SendAt = time.Now().Add(time.Second).Format(time.RFC3339Nano)
	}
	harness.Accept(t, store.API, soon...)
	waitRoute(t, store, "rare", func(status wire.RouteStatus) bool { return status.Waiting > 0 })
	harness.Must(t, store.Freeze())
	harness.Unready(t, dispatcher, "leases")
	dispatcher.Kill()
	restart(t, store)
	digestIDs = append(digestIDs, harness.Accept(t, store.API, harness.Numbered("digest", "late", 3)...)...)
	restart(t, dispatcher)

	harness.Drained(t, store.API, "busy", busy, busyIDs)
	harness.CheckRepeats(t, busy.Requests(), inFlight)
	harness.Drained(t, store.API, "digest", digest, digestIDs)
	harness.CheckRepeats(t, digest.Requests(), 1)
	harness.CheckRate(t, rare.Requests(), 1, time.Minute)
}

// The first dispatcher is held up between choosing a request and writing it, by a token that is slow to come.
// It is cut off from NATS meanwhile, so nothing but its own clock can tell it that the shard has moved.
func TestOwnerThatLostItsLeaseStopsAtTheGate(t *testing.T) {
	t.Parallel()
	r, tokens, release := harness.Receive(t), harness.Receive(t), make(chan struct{})
	tokens.Script(func(request harness.Request) harness.Answer {
		answer := harness.Answer{Header: http.Header{"Content-Type": {"application/json"}}, Body: `{"access_token":"t","token_type":"Bearer"}`}
		if request.N == 0 {
			answer.Hold = release
		}
		return answer
	})
	s := harness.Serve(t, harness.Options{Services: []string{"ingest", "bundler"}, Args: []string{"--shards", "1"}, Config: fmt.Sprintf(`
routes:
  crm:
    connectors:
      - name: api
        rate: 10/s
        http: { url: %q, timeout: 2m, oauth2: { token_url: %q, client_id: app, client_secret: hush-hush } }
`, r.URL, tokens.URL)})
	cable := harness.Lay(t, s.NATSURL[len("nats://"):])
	harness.Serve(t, harness.Options{NATS: "nats://" + cable.Address, Services: []string{"dispatcher"}})
	ids := harness.Accept(t, s.API, harness.Numbered("crm", "m", 10)...)
	_, err := tokens.WaitRequests(harness.Patience(t), 1)
	harness.Must(t, err)

	cable.Cut()
	join(t, s, "dispatcher")
	harness.Must(t, r.WaitDelivered(harness.Patience(t), ids[0]))
	close(release)
	harness.Drained(t, s.API, "crm", r, ids)
	harness.CheckRepeats(t, r.Requests(), 0)
}

// The first bundler's renewals are lost, but it still reaches the logs: only the journal can stop it.
func TestOwnerThatLostItsLeaseIsFenced(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{
		Services: []string{"ingest", "dispatcher"}, Args: []string{"--shards", "1"}, Config: "routes:\n" + route("hook", "", "", r),
	})
	cable := harness.Lay(t, s.NATSURL[len("nats://"):])
	stale := harness.Serve(t, harness.Options{NATS: "nats://" + cable.Address, Services: []string{"bundler"}})
	stop := harness.Load{Route: "hook", Batch: 2, Recipients: 2, Every: 20 * time.Millisecond}.Start(t, s.API)
	harness.More(t, r, 1)
	owner := func() string {
		status, err := s.Status(t.Context())
		harness.Must(t, err)
		return status.Owners[wire.Bundler][0]
	}
	first := owner()
	cable.Lose("$KV.SLUICE_STATE.bundler")
	join(t, s, "bundler")
	harness.Must(t, stale.Await(harness.Patience(t), func() error {
		if owner() == first {
			return errors.New("the shard has not moved")
		}
		return nil
	}))
	harness.More(t, r, 100)
	if status := harness.Drained(t, s.API, "hook", r, stop()); status.Repeats != 0 {
		t.Errorf("%d messages were bundled twice", status.Repeats)
	}
}

func TestServicesRideOutACrashOfNATS(t *testing.T) {
	t.Parallel()
	r, other, notices, server := harness.Receive(t), harness.Receive(t), harness.Receive(t), harness.ServeNATS(t, "", "")
	s := harness.Serve(t, harness.Options{
		NATS: server.URL(), Config: "routes:\n" + route("hook", "", "", r) + route("other", "", "", other) + route("notices", "", "", notices) + harness.Ladder,
	})
	stop := harness.Load{Route: "hook", Batch: 5, Recipients: 3, Every: 10 * time.Millisecond}.Start(t, s.API)
	stopTickets := harness.OpenTickets(t, s.API, 1, 20*time.Millisecond)
	for round := range 2 {
		harness.More(t, r, 100)
		server.Kill()
		harness.Unready(t, s, "leases")
		harness.Must(t, server.Launch())
		deliver(t, s, other, "other", fmt.Sprint("after crash ", round))
	}
	ids, tickets := stop(), stopTickets()
	harness.Drained(t, s.API, "hook", r, ids)
	harness.CheckLadder(t, s.API, harness.Connect(t, server.URL()), notices, tickets)
	harness.CheckRepeats(t, r.Requests(), 0)
}

// The escalator stores due events and notices, and is killed before it has heard that it did. By the time
// that another takes over, the stream has forgotten the events' ids.
func TestLevelsAreStoredOnceAfterALongOutage(t *testing.T) {
	t.Parallel()
	const tickets = 50
	notices := harness.Receive(t)
	s := harness.Serve(t, harness.Options{
		Services: []string{"ingest", "bundler", "dispatcher"}, Args: []string{"--shards", "1"},
		Config: "routes:\n" + route("notices", "", "", notices) + harness.Ladder,
	})
	js, ctx := harness.Connect(t, s.NATSURL), harness.Patience(t)
	due, err := js.Stream(ctx, namespace.DueStream())
	harness.Must(t, err)
	forgetful := due.CachedInfo().Config
	forgetful.Duplicates = 100 * time.Millisecond
	_, err = js.UpdateStream(ctx, forgetful)
	harness.Must(t, err)
	events, err := js.Conn().SubscribeSync(namespace.Due(">"))
	harness.Must(t, err)
	handedOn, err := js.Conn().SubscribeSync(protocol.LogSubject(namespace, protocol.LogMain, 0))
	harness.Must(t, err)
	harness.Must(t, js.Conn().Flush())

	cable := harness.Lay(t, s.NATSURL[len("nats://"):])
	cable.Lose(fmt.Sprintf(`{"stream":%q`, namespace.DueStream()), fmt.Sprintf(`{"stream":%q`, protocol.LogStream(namespace, protocol.LogMain, 0)))
	escalator := harness.Serve(t, harness.Options{NATS: "nats://" + cable.Address, Services: []string{"escalator"}})
	harness.OpenTickets(t, s.API, tickets, time.Hour)()
	_, err = events.NextMsgWithContext(ctx)
	harness.Must(t, err)
	_, err = handedOn.NextMsgWithContext(ctx)
	harness.Must(t, err)
	escalator.Kill()
	join(t, s, "escalator")
	harness.CheckLadder(t, s.API, js, notices, tickets)
}
