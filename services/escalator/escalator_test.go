package escalator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
)

// deployment is the escalator on an embedded NATS, with the test in the place of ingest.
type deployment struct {
	*testing.T
	*service.Env
	clock    *clock.Manual
	stop     func()
	registry atomic.Pointer[prometheus.Registry]
}

func deploy(t *testing.T) *deployment {
	t.Parallel()
	d := &deployment{T: t}
	d.Env, d.clock = servicetest.Env(t, 2)
	d.apply(twoRoutes)
	d.start()
	return d
}

func (d *deployment) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *deployment) same(what string, got, want any) {
	d.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		d.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (d *deployment) apply(text string) {
	_, err := d.Config.Apply(d.Context(), parseConfig(d.T, text), nil)
	d.must(err)
	d.must(d.Config.Sync(d.Context()))
}

func (d *deployment) start() {
	d.stop = servicetest.Run(d.T, d.Env, func(ctx context.Context, env *service.Env) error {
		d.registry.Store(env.Metrics.(*prometheus.Registry))
		return Run(ctx, env)
	})
}

func (d *deployment) command(action wire.Action, keys ...string) {
	d.Helper()
	records := make([]record.Encoder, d.Broker.Shards)
	for _, key := range keys {
		c := wire.Command{Action: action, Policy: "p", Key: key}
		d.must(c.Accept(d.clock.Now()))
		record.EncodeCommand(&records[protocol.Shard(key, len(records))], &c)
	}
	for shard := range records {
		_, err := journal.Publish(d.Context(), d.Broker.Log(protocol.LogCommands, shard), record.Pack{Records: records[shard].Encoded()}.Encode())
		d.must(err)
	}
}

// moveTo sets the clock to a time after the start, and waits until the escalator has nothing left to do.
func (d *deployment) moveTo(offset time.Duration) {
	d.Helper()
	d.clock.Set(servicetest.Start.Add(offset))
	ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
	defer cancel()
	for {
		_, err := query.AskAll(ctx, d.Broker, protocol.QueryEscalatorSettled, func(int) protocol.None { return protocol.None{} })
		if err == nil || ctx.Err() != nil {
			d.must(err)
			return
		}
	}
}

func (d *deployment) ticket(key string) *wire.Ticket {
	d.Helper()
	ticket, err := query.Ask(d.Context(), d.Broker, protocol.QueryTicket, protocol.Shard(key, d.Broker.Shards), protocol.TicketRequest{Policy: "p", Key: key})
	d.must(err)
	return ticket
}

func (d *deployment) due() (events []wire.DueEvent) {
	d.Helper()
	for seq := uint64(1); ; seq++ {
		msg, err := d.Broker.Due.GetMsg(d.Context(), seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return events
		}
		d.must(err)
		var e wire.DueEvent
		d.must(json.Unmarshal(msg.Data, &e))
		d.same("an event's subject and id", msg.Subject+" "+msg.Header.Get(jetstream.MsgIDHeader), "sluice.due.p "+e.ID)
		events = append(events, e)
	}
}

func (d *deployment) fired(want ...string) {
	d.Helper()
	var got []string
	for _, e := range d.due() {
		got = append(got, strings.Join(append([]string{e.Key, e.Level}, e.Skipped...), " "))
	}
	d.same("due events", got, want)
}

// mail lists what the main log has for that route: each notice's recipient, or "withdrawn".
func (d *deployment) mail() (got []string) {
	d.Helper()
	log := d.Broker.Log(protocol.LogMain, protocol.Shard("mail", d.Broker.Shards))
	for seq := uint64(1); ; seq++ {
		entry, err := log.Get(d.Context(), seq)
		if errors.Is(err, journal.ErrNotFound) {
			return got
		}
		d.must(err)
		pack, err := record.DecodePack(entry.Data)
		d.must(err)
		for _, r := range pack.Records.From(0) {
			var m wire.Message
			var c record.Control
			if r.Kind() == record.KindControl && c.Decode(record.NewDecoder(r.Body())) == nil && c.Route == "mail" {
				got = append(got, "withdrawn")
			} else if r.Kind() == record.KindMessage && record.DecodeMessage(record.NewDecoder(r.Body()), &m) == nil && m.Route == "mail" {
				got = append(got, m.To)
			}
		}
	}
}

func TestTheLadderFiresEachLevelOnceAndNeverEarly(t *testing.T) {
	d := deploy(t)
	d.command(wire.ActionOpen, "k")
	for i := range levelNames {
		due := time.Duration(8+4*i) * time.Hour
		d.moveTo(due - 1)
		d.same("events just before", len(d.due()), i)
		d.moveTo(due)
	}
	d.fired("k low", "k medium", "k high", "k urgent")
	if at, set := d.clock.Next(); set {
		t.Errorf("with nothing to do, it wakes at %v", at)
	}

	claim, _ := acklink.Verify(d.Broker.Key, strings.TrimPrefix(d.due()[0].AckURL, d.PublicURL()+acklink.Path))
	name := protocol.TicketRequest{Link: claim.Ticket}
	linked, err := query.Ask(d.Context(), d.Broker, protocol.QueryTicket, name.Shard(d.Broker.Shards), name)
	d.must(err)
	d.same("the link's ticket", linked, d.ticket("k"))
	d.command(wire.ActionAck, "k")
	d.same("the state, read at once", d.ticket("k").State, wire.TicketAcked)
	d.moveTo(21 * time.Hour)
	d.same("mail", d.mail(), []string{"k", "k", "k", "k", "withdrawn"})

	families, err := d.registry.Load().Gather()
	d.must(err)
	got := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			got[family.GetName()] += m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	d.same("metrics", []float64{got["sluice_tickets"], got["sluice_due_events_total"], got["sluice_due_lateness_seconds"]}, []float64{1, 4, 4})
}

// No query is made while the event is awaited, as that would wake the escalator too.
func TestANewTicketWakesASleepingEscalator(t *testing.T) {
	d := deploy(t)
	d.command(wire.ActionOpen, "a", "b", "c", "d")
	d.moveTo(7 * time.Hour)
	events, err := d.Broker.Conn.SubscribeSync(d.Broker.Namespace.Due("p"))
	d.must(err)
	var e record.Encoder
	record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "p", Key: "old", At: servicetest.Start.Add(-50 * time.Minute), AcceptedAt: d.clock.Now()})
	_, err = journal.Publish(d.Context(), d.Broker.Log(protocol.LogCommands, protocol.Shard("old", 2)), record.Pack{Records: e.Encoded()}.Encode())
	d.must(err)
	d.clock.Set(servicetest.Start.Add(7*time.Hour + 10*time.Minute))
	msg, err := events.NextMsg(time.Minute)
	d.must(err)
	if !strings.Contains(string(msg.Data), `"key":"old"`) {
		t.Errorf("got %s", msg.Data)
	}
}

func TestAnAckStoredWhileTheEscalatorIsDownWins(t *testing.T) {
	d := deploy(t)
	d.command(wire.ActionOpen, "acked", "left")
	d.moveTo(7 * time.Hour)
	d.stop()
	d.clock.Set(servicetest.Start.Add(30 * time.Hour))
	for i := range 50 { // so that the ack is far from the first thing read
		d.command(wire.ActionOpen, fmt.Sprint(i))
	}
	d.command(wire.ActionAck, "acked")
	d.start()
	d.moveTo(30 * time.Hour)
	d.fired("left urgent low medium high")
}

func TestApplyingAgainAndRestartingRepeatNothing(t *testing.T) {
	d := deploy(t)
	d.command(wire.ActionOpen, "k")
	d.moveTo(9 * time.Hour)
	before := d.ticket("k")
	d.apply(twoRoutes)
	d.stop()
	d.start()
	d.moveTo(10 * time.Hour)
	before.ElapsedSeconds += 3600
	d.same("the ticket", d.ticket("k"), before)
	d.same("mail", d.mail(), []string{"k"})

	d.apply(strings.Replace(twoRoutes, "12h", "10h", 1))
	d.moveTo(10 * time.Hour)
	d.fired("k low", "k medium")
}

func TestThousandsDueAtOnceEachFireOnceAcrossAHandOver(t *testing.T) {
	d := deploy(t)
	keys := make([]string, 3000)
	for i := range keys {
		keys[i] = fmt.Sprint(i)
	}
	d.command(wire.ActionOpen, keys...)
	d.moveTo(0)
	first := d.stop
	d.start()
	d.clock.Set(servicetest.Start.Add(8 * time.Hour))
	first()
	d.moveTo(8 * time.Hour)
	info, err := d.Broker.Due.Info(d.Context())
	d.must(err)
	d.same("due events and notices", []int{int(info.State.Msgs), len(d.mail())}, []int{len(keys), len(keys)})

	counts, err := query.AskAll(d.Context(), d.Broker, protocol.QueryTicketCounts, func(int) protocol.None { return protocol.None{} })
	d.must(err)
	d.same("counts", counts[0]["p"].Plus(counts[1]["p"]), wire.TicketCounts{Open: len(keys)})
	page, err := query.Ask(d.Context(), d.Broker, protocol.QueryTickets, 0, protocol.TicketsRequest{Level: "low", Limit: 10})
	d.must(err)
	d.same("a page", []any{len(page.Tickets), page.More}, []any{10, true})
}

// What the stream holds is not sent again, so the server need not remember its id.
func TestAnEventInDoubtIsLookedForInTheStream(t *testing.T) {
	t.Parallel()
	env, _ := servicetest.Env(t, 1)
	d := &deployment{T: t, Env: env}
	due, err := newNATSDueStream(d.Broker, 1<<20, func() bool { return true }, env.Log)
	d.must(err)
	defer due.close()
	events := []*wire.DueEvent{{ID: "a", Policy: "p", Key: "a", Level: "low"}, {ID: "b", Policy: "p", Key: "b", Level: "low"}}
	_, err = due.publish(t.Context(), events[:1])
	d.must(err)
	published, err := d.Broker.Conn.SubscribeSync(d.Broker.Namespace.Due("p"))
	d.must(err)

	position, err := storeEvents(t.Context(), due, events, duePosition{inDoubt: true})
	d.must(err)
	msg, err := published.NextMsg(time.Minute)
	d.must(err)
	d.same("the first event sent again", msg.Header.Get(jetstream.MsgIDHeader), "b")
	d.same("doubt about the next batch", position.inDoubt, true)
	d.fired("a low", "b low")
}

func TestTheOldestDueEventsMakeRoom(t *testing.T) {
	t.Parallel()
	for _, atomic := range []bool{true, false} {
		const share, n = 4 << 20, 5000
		env, _ := servicetest.Env(t, 1)
		d := &deployment{T: t, Env: env}
		due, err := newNATSDueStream(d.Broker, share, func() bool { return true }, env.Log)
		d.must(err)
		defer due.close()
		due.atomic = due.atomic && atomic
		events := make([]*wire.DueEvent, n)
		for i := range events {
			events[i] = &wire.DueEvent{ID: fmt.Sprint(i), Policy: "p", Summary: strings.Repeat("x", 2000)}
		}
		last, err := due.publish(t.Context(), events)
		d.must(err)
		info, err := d.Broker.Due.Info(t.Context())
		d.must(err)
		if s := info.State; last != n || s.LastSeq != n || s.Bytes > share*5/4 || s.Bytes < share*3/4 || due.atomic != atomic {
			t.Errorf("atomic %v and then %v: the last is %d, and the stream has %+v", atomic, due.atomic, last, s)
		}
	}
}
