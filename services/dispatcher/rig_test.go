package dispatcher

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// rig runs a real shard over simulated logs, on a virtual clock, and plays its senders and receivers.
type rig struct {
	testing.TB
	sim      *journaltest.Sim
	shard    *shard
	config   *config.Snapshot
	remember dedupe.Limits
	start    time.Time
	bodies   *bodies.Shard
	flights  []*simFlight
	// answer is the receiver. It is asked as a request sets out, and by default delivers at once.
	answer func(*request) reply
	// seen is what reached a receiver, in order.
	seen []*request
	// reports stands in for all that lies beyond the shard's reporter.
	reports         *reports
	nextID, sockets int
	// overshoot is how late timers ring.
	overshoot time.Duration
	// strict has each Step checked: see [strictShard].
	strict bool
}

type request struct {
	route, to, connector, webhookID string
	ids                             []string
	cost                            int64
	at, answered                    time.Duration // since the start
	outcome                         connector.Kind
}

type reply struct {
	connector.Outcome
	dial, after time.Duration
	// unsent means that the outcome is known before the gate.
	unsent bool
}

func outcome(k connector.Kind, status int) reply {
	return reply{Outcome: connector.Outcome{Kind: k, Status: status}}
}

var (
	delivered = outcome(connector.Delivered, 200)
	failing   = outcome(connector.Retry, 500)
	refused   = outcome(connector.Dead, 400)
	// unreachable is a refused connection.
	unreachable = reply{Outcome: connector.Outcome{Kind: connector.Retry}, unsent: true}
	hanging     = failing.taking(15 * time.Second)
)

func (r reply) taking(d time.Duration) reply {
	r.after = d
	return r
}

type simFlight struct {
	attempt *route.Attempt
	request *request
	reply   reply
	result  route.Result
	next    time.Time
}

// idleConnector is never asked to send, as the rig stands in for the senders.
type idleConnector struct{ connector.Connector }

func (idleConnector) Close() {}

// answerRoom is the shard's share for long answers.
const answerRoom = 1 << 20

func newRig(t testing.TB, yaml string) *rig { return newSeededRig(t, 1, yaml) }

func newSeededRig(t testing.TB, seed uint64, yaml string) *rig {
	r := &rig{TB: t, remember: Options{RememberFor: DefaultRememberFor}.rememberLimits(1, 160_000_000), sockets: 8192, answer: func(*request) reply { return delivered }}
	r.configure(yaml)
	r.sim = journaltest.NewDownstream(t, seed, r.newOwner)
	r.sim.Shard.GarbageAllowance = 1 << 20
	r.start, r.sim.TailKinds, r.reports = r.sim.Now, event.IsReport, newReports(r)
	return r
}

func (r *rig) configure(yaml string) {
	cfg, err := configfile.Parse("test", []byte(yaml))
	if err == nil {
		r.config, err = config.NewSnapshot(cfg)
	}
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) newOwner(j *journal.Journal) journal.Stage {
	if r.shard != nil {
		r.shard.close()
	}
	r.flights, r.bodies = nil, bodies.New(packcache.New(1<<20), r.sim.Input, r.sim.Journal, r.sim.Upstream)
	r.shard = &shard{
		shards: 1, remember: r.remember, config: func() *config.Snapshot { return r.config }, leased: func() bool { return true },
		env: route.Env{
			AnswerRoom: answerRoom,
			Budget:     route.NewBudget(256<<20, r.sockets), Random: r.sim.Rand,
			Connect: func(string, *config.Route, *config.Connector) connector.Connector { return idleConnector{} },
			Launch:  func(a *route.Attempt) { r.flights = append(r.flights, &simFlight{attempt: a, next: r.sim.Now}) },
		},
	}
	r.shard.handOver.interrupt = r.interrupt
	r.shard.open(j, r.sim.Now)
	r.reports.reader = nil
	return strictShard{r.shard, r}
}

// strictShard checks that a Step which asks for no other has left nothing for one to do. The simulation
// steps more often than the real loop, and would hide that.
type strictShard struct {
	*shard
	rig *rig
}

func (s strictShard) Step(now time.Time) (time.Time, error) {
	wake, err := s.shard.Step(now)
	if !s.rig.strict || err != nil || !wake.IsZero() && !wake.After(now) {
		return wake, err
	}
	flights, written := len(s.rig.flights), s.journal.Written()
	wake, err = s.shard.Step(now)
	if len(s.rig.flights) != flights || s.journal.Written() != written {
		s.rig.Fatalf("at %v, a Step that nobody asked for had work to do", s.rig.elapsed())
	}
	return wake, err
}

// send accepts n messages like m, and returns their ids.
func (r *rig) send(n int, m wire.Message) (ids []string) {
	messages := slices.Repeat([]wire.Message{m}, n)
	for i := range messages {
		r.nextID++
		messages[i].ID = cmp.Or(m.ID, fmt.Sprint("m", r.nextID))
		ids = append(ids, messages[i].ID)
	}
	for chunk := range slices.Chunk(messages, max(1, (64<<10)/(64+len(m.Payload)))) {
		r.accept(chunk...)
	}
	return ids
}

// accept plays ingest and the bundler, for one pack. Each run of messages for one destination is a bundle.
func (r *rig) accept(messages ...wire.Message) {
	var main, forwarded record.Encoder
	var bundles []*record.Bundle
	for i, m := range messages {
		if m.ID == "" {
			r.nextID++
			m.ID = fmt.Sprint("m", r.nextID)
		}
		m.AcceptedAt = r.sim.Now
		if m.Payload == nil {
			m.Payload = []byte(`"hello"`)
		}
		offset := main.Len()
		record.EncodeMessage(&main, &m)
		if i == 0 || m.Route != messages[i-1].Route || m.To != messages[i-1].To {
			bundles = append(bundles, &record.Bundle{Route: m.Route, To: m.To})
		}
		b := bundles[len(bundles)-1]
		b.Members = append(b.Members, record.MemberOf(&m, record.Location{Seq: r.sim.Upstream.Len() + 1, Offset: offset, Size: main.Len() - offset}))
	}
	for _, b := range bundles {
		b.Encode(&forwarded)
	}
	r.sim.Forward(r.sim.AcceptUpstream(main.Encoded()), forwarded.Encoded())
}

func (r *rig) order(controls ...record.Control) {
	var e record.Encoder
	for _, c := range controls {
		c.Encode(&e)
	}
	r.sim.Forward(r.sim.AcceptUpstream(e.Encoded()), e.Encoded())
}

// control has an order carried out, and returns what it did.
func (r *rig) control(c record.Control) protocol.ControlResult {
	r.nextID++
	c.Token = fmt.Sprint("token", r.nextID)
	r.order(c)
	r.sim.Settle()
	result, _ := r.shard.results.get(c.Token)
	return result
}

// elapsed is the true time since the start, whatever the owner's clock says.
func (r *rig) elapsed() time.Duration { return r.sim.Now.Add(-r.sim.Skew).Sub(r.start) }

// run lets d pass.
func (r *rig) run(d time.Duration) {
	for end := r.sim.Now.Add(d); ; {
		for r.sim.Settle(); r.fly() || !r.sim.Wake.IsZero() && !r.sim.Wake.After(r.sim.Now); {
			r.sim.Settle()
		}
		if !r.sim.Now.Before(end) {
			r.reports.catchUp()
			r.sim.Settle()
			return
		}
		next := end
		if wake := r.sim.Wake.Add(r.overshoot); !r.sim.Wake.IsZero() && wake.Before(next) {
			next = wake
		}
		for _, f := range r.flights {
			if f.next.Before(next) {
				next = f.next
			}
		}
		r.sim.Now = next
	}
}

// handOver has the owner stop cleanly, in the time that a real one has, and starts the next. It reports whether that was enough.
func (r *rig) handOver() (drained bool) {
	r.sim.Yield()
	r.run(0)
	for end := r.sim.Now.Add(journal.DrainTimeout); !r.sim.Drained() && r.sim.Now.Before(end); {
		r.run(10 * time.Millisecond)
	}
	drained = r.sim.Drained()
	r.sim.Crash()
	return drained
}

// interrupt has the requests that are out time out now.
func (r *rig) interrupt() {
	for _, f := range r.flights {
		if f.result.Wrote != 0 && f.next.After(r.sim.Now) {
			f.reply.Outcome, f.next = connector.Outcome{Kind: connector.Retry}, r.sim.Now
			f.request.answered, f.request.outcome = r.elapsed(), connector.Retry
		}
	}
}

// fly moves on the flights whose time has come, and reports whether any had.
func (r *rig) fly() (moved bool) {
	flights := r.flights
	r.flights = nil
	flights = slices.DeleteFunc(flights, func(f *simFlight) bool {
		due := !f.next.After(r.sim.Now)
		moved = moved || due
		return due && r.advance(f)
	})
	r.flights = append(flights, r.flights...)
	return moved
}

// advance takes a flight one step, as a sender would, and reports whether that was its last.
func (r *rig) advance(f *simFlight) bool {
	a, now := f.attempt, r.shard.at(r.sim.Now)
	switch {
	case f.request == nil:
		f.request = &request{route: a.Route, to: a.To, connector: a.ConnectorName, webhookID: a.WebhookID, at: r.elapsed()}
		err := r.bodies.Load(r.Context(), a.Route, a.Bodies, new(record.Decoder), func(m *wire.Message) {
			if m.Route != a.Route || m.To != a.To {
				r.Fatalf("a request for %s/%s holds a message for %s/%s", a.Route, a.To, m.Route, m.To)
			}
			f.request.ids, f.request.cost = append(f.request.ids, m.ID), f.request.cost+max(m.Cost, 1)
		})
		if err == nil {
			f.reply = r.answer(f.request)
			f.next = r.sim.Now.Add(f.reply.dial)
			return false
		}
		if !a.Moved() {
			r.Fatalf("a body is lost: %v", err)
		}
		f.result.Kind = connector.NotSent
	case f.reply.unsent || f.result.Wrote != 0:
		f.result.Outcome = f.reply.Outcome
	case now < a.At:
		f.result.Ready, f.next = now, r.shard.timeline.time(a.At)
		return false
	case a.Pass(now):
		f.result.Ready, f.result.Wrote, f.next = cmp.Or(f.result.Ready, now), now, r.sim.Now.Add(f.reply.after)
		f.request.at, f.request.answered, f.request.outcome = r.elapsed(), r.elapsed()+f.reply.after, f.reply.Kind
		r.seen = append(r.seen, f.request)
		if a.Limited {
			r.shard.routeOf(r.sim.Now, a).Wrote(a, now)
		}
		return false
	default:
		f.result.Kind = connector.NotSent
	}
	f.result.IDs = f.request.ids
	r.shard.routeOf(r.sim.Now, a).Finish(a, f.result)
	return true
}

func (r *rig) route(name string) wire.RouteStatus {
	for _, status := range r.routesPage(protocol.RoutesRequest{Route: name}).Routes {
		return status
	}
	return wire.RouteStatus{}
}

func (r *rig) message(route, to, id string) wire.MessageStatus {
	status := r.shard.message(r.sim.Now, route, event.KeyOf(route, to, id))
	if status == nil {
		r.Helper()
		r.Fatalf("%s is unknown", id)
	}
	return *status
}

// requests are some of those that were seen.
type requests []*request

func (r *rig) where(keep func(*request) bool) requests {
	return slices.DeleteFunc(slices.Clone(r.seen), func(q *request) bool { return !keep(q) })
}

func (r *rig) via(name string) requests {
	return r.where(func(q *request) bool { return q.connector == name })
}

func (r *rig) sentTo(to string) requests { return r.where(func(q *request) bool { return q.to == to }) }

func (r *rig) holding(id string) requests {
	return r.where(func(q *request) bool { return slices.Contains(q.ids, id) })
}

func (qs requests) between(from, to time.Duration) requests {
	return slices.DeleteFunc(slices.Clone(qs), func(q *request) bool { return q.at < from || q.at >= to })
}

func (qs requests) ids() (ids []string) {
	for _, q := range qs {
		ids = append(ids, q.ids...)
	}
	return ids
}

// wavesOf returns how many requests left at each of the first n instants at which any did.
func (qs requests) wavesOf(n int) (sizes []int) {
	for i, q := range qs {
		if i == 0 || q.at != qs[i-1].at {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1]++
	}
	return sizes[:min(n, len(sizes))]
}

func count(*request) int64  { return 1 }
func cost(q *request) int64 { return q.cost }

// fullest is the most that any sliding window holds.
func (qs requests) fullest(window time.Duration, weigh func(*request) int64) (most int64) {
	sum, first := int64(0), 0
	for _, q := range qs {
		for sum += weigh(q); q.at-qs[first].at >= window; first++ {
			sum -= weigh(qs[first])
		}
		most = max(most, sum)
	}
	return most
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func within[T cmp.Ordered](t testing.TB, what string, got, least, most T) {
	if got < least || got > most {
		t.Helper()
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}
