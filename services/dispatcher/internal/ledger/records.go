package ledger

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// The kinds of record in the dispatcher's journal, which also holds the bodies that the cleaner has
// moved, as records of record.KindMessage.
const (
	kindState   = record.KindPrivate + iota // a waiting or dead message, whole: its home
	kindBound                               // messages were bound into a bundle, or set loose
	kindEnded                               // messages ended: the home of their memory
	kindRoute                               // a route, whole: its home
	kindHistory                             // what a limit has spent, whole: its home
	kindSpend                               // a change to that
)

// stateRecord is
//
//	key | route | to | serial | accepted | priority | state | bundle | side | seq | offset | size [| details]
type stateRecord struct {
	key       Key
	route, to string
	serial    uint64
	accepted  delayq.Instant
	priority  uint8
	state     State
	bundle    uint64
	body      Body
	details   Details
}

func (m *Message) record() stateRecord {
	r := stateRecord{
		key: m.Key, route: m.Route.Name, to: m.To, serial: m.Serial, accepted: m.Accepted,
		priority: m.Priority, state: m.State, body: m.Body(), details: *m.Details(),
	}
	if m.Bundle != nil {
		r.bundle = m.Bundle.Number
	}
	return r
}

func (r *stateRecord) encode(e *record.Encoder) {
	start := e.Begin(kindState)
	e.Bytes(r.key[:])
	e.Text(r.route)
	e.Text(r.to)
	e.Uint(r.serial)
	e.Int(int64(r.accepted))
	e.Uint(uint64(r.priority))
	e.Uint(uint64(r.state))
	e.Uint(r.bundle)
	e.Uint(uint64(r.body.Side))
	e.Uint(r.body.Seq)
	e.Uint(uint64(r.body.Offset))
	e.Uint(uint64(r.body.Size))
	if d := &r.details; *d != noDetails {
		e.Text(d.Tag)
		e.Int(d.Cost)
		e.Int(int64(d.SendAt))
		e.Int(int64(d.ExpiresAt))
		e.Bool(d.Joined)
		e.Uint(uint64(d.Attempts))
		e.Int(int64(d.RetryAt))
		d.Failure.encode(e)
		e.Bool(d.Unwanted)
		e.Text(d.Reason)
		e.Int(int64(d.DiedAt))
	}
	e.End(start)
}

func decodeState(d *record.Decoder) stateRecord {
	r := stateRecord{
		key: decodeKey(d), route: d.Text(), to: d.Text(), serial: d.Uint(), accepted: decodeInstant(d),
		priority: uint8(within(d, wire.PriorityUrgent, wire.PriorityLow)), state: State(within(d, uint64(Waiting), uint64(Dead))), bundle: d.Uint(),
		body: Body{
			Side: journal.Side(within(d, uint64(journal.Input), uint64(journal.Upstream))), Seq: d.Uint(),
			Offset: int(within(d, 0, 1<<30)), Size: int(within(d, 0, 1<<30)),
		},
	}
	if len(d.Rest()) > 0 {
		r.details = Details{
			Tag: d.Text(), Cost: d.Int(), SendAt: decodeInstant(d), ExpiresAt: decodeInstant(d), Joined: d.Bool(), Attempts: int(d.Uint()),
			RetryAt: decodeInstant(d), Failure: decodeFailure(d), Unwanted: d.Bool(), Reason: d.Text(), DiedAt: decodeInstant(d),
		}
	}
	return r
}

// boundRecord is one record, so that a bundle is never bound or loosed by halves.
//
//	bundle (0 to set loose) | count | key...
type boundRecord struct {
	bundle  uint64
	members []*Message
}

func (r boundRecord) encode(e *record.Encoder) {
	start := e.Begin(kindBound)
	e.Uint(r.bundle)
	e.Count(len(r.members))
	for _, m := range r.members {
		e.Bytes(m.Key[:])
	}
	e.End(start)
}

// decodeBound leaves out members that are not in the index: their homes have moved on.
func decodeBound(d *record.Decoder, index map[Key]*Message) boundRecord {
	r := boundRecord{bundle: d.Uint()}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		if m := index[decodeKey(d)]; m != nil {
			r.members = append(r.members, m)
		}
	}
	return r
}

// endedRecord ends the members of a request together, or, with no route, is only the memory of that.
//
//	route | state | at | attempts | failure | count | key...
type endedRecord struct {
	route    string
	state    State
	at       delayq.Instant
	attempts int
	failure  *Failure
	keys     []Key
}

func (r *endedRecord) encode(e *record.Encoder) {
	start := e.Begin(kindEnded)
	e.Text(r.route)
	e.Uint(uint64(r.state))
	e.Int(int64(r.at))
	e.Uint(uint64(r.attempts))
	r.failure.encode(e)
	e.Count(len(r.keys))
	for i := range r.keys {
		e.Bytes(r.keys[i][:])
	}
	e.End(start)
}

func decodeEnded(d *record.Decoder) endedRecord {
	r := endedRecord{
		route: d.Text(), state: State(within(d, uint64(Delivered), uint64(Dropped))), at: decodeInstant(d),
		attempts: int(d.Uint()), failure: decodeFailure(d),
	}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		r.keys = append(r.keys, decodeKey(d))
	}
	return r
}

// routeRecord holds the totals as of its place in the journal. Later endedRecords add to them.
//
//	name | forgotten | delivered | expired | cancelled | dropped | repeats | paused | down since
type routeRecord struct {
	name      string
	forgotten bool
	totals    [states - Delivered]int64
	repeats   int64
	paused    bool
	downSince delayq.Instant
}

func (r routeRecord) encode(e *record.Encoder) {
	start := e.Begin(kindRoute)
	e.Text(r.name)
	e.Bool(r.forgotten)
	for _, n := range r.totals {
		e.Int(n)
	}
	e.Int(r.repeats)
	e.Bool(r.paused)
	e.Int(int64(r.downSince))
	e.End(start)
}

func decodeRoute(d *record.Decoder) routeRecord {
	return routeRecord{
		name: d.Text(), forgotten: d.Bool(), totals: [...]int64{d.Int(), d.Int(), d.Int(), d.Int()},
		repeats: d.Int(), paused: d.Bool(), downSince: decodeInstant(d),
	}
}

// historyRecord is
//
//	meter | until | count | (at | amount)...
type historyRecord struct {
	meter Meter
	until delayq.Instant
	spent []Spent
}

func (r historyRecord) encode(e *record.Encoder) {
	start := e.Begin(kindHistory)
	r.meter.encode(e)
	e.Int(int64(r.until))
	e.Count(len(r.spent))
	for _, s := range r.spent {
		e.Int(int64(s.At))
		e.Int(s.Amount)
	}
	e.End(start)
}

func decodeHistory(d *record.Decoder) historyRecord {
	r := historyRecord{meter: decodeMeter(d), until: decodeInstant(d)}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		r.spent = append(r.spent, Spent{decodeInstant(d), d.Int()})
	}
	return r
}

// spendRecord is
//
//	meter | from | to | amount | keep
type spendRecord struct {
	meter Meter
	Spend
}

func (r spendRecord) encode(e *record.Encoder) {
	start := e.Begin(kindSpend)
	r.meter.encode(e)
	e.Int(int64(r.From))
	e.Int(int64(r.To))
	e.Int(r.Amount)
	e.Int(int64(r.Keep))
	e.End(start)
}

func decodeSpend(d *record.Decoder) spendRecord {
	return spendRecord{decodeMeter(d), Spend{From: decodeInstant(d), To: decodeInstant(d), Amount: d.Int(), Keep: time.Duration(d.Int())}}
}

func (m Meter) encode(e *record.Encoder) {
	e.Text(m.Route)
	e.Uint(uint64(m.Scope))
	e.Text(m.Name)
	e.Int(int64(m.Per))
}

func decodeMeter(d *record.Decoder) Meter {
	return Meter{Route: d.Text(), Scope: Scope(d.Uint()), Name: d.Text(), Per: time.Duration(d.Int())}
}

func (f *Failure) encode(e *record.Encoder) {
	e.Bool(f != nil)
	if f != nil {
		e.Int(int64(f.At))
		e.Text(f.Connector)
		e.Int(int64(f.Status))
		e.Text(f.answer.Value())
	}
}

func decodeFailure(d *record.Decoder) *Failure {
	if !d.Bool() {
		return nil
	}
	return NewFailure(decodeInstant(d), strings.Clone(d.Text()), int(d.Int()), d.Text())
}

func decodeInstant(d *record.Decoder) delayq.Instant { return delayq.Instant(d.Int()) }

func decodeKey(d *record.Decoder) (k Key) {
	if b := d.Bytes(); copy(k[:], b) != len(k) {
		d.Fail(fmt.Errorf("a key of %d bytes", len(b)))
	}
	return k
}

func within(d *record.Decoder, least, most uint64) uint64 {
	v := d.Uint()
	if v < least || v > most {
		d.Fail(fmt.Errorf("%d where %d to %d belong", v, least, most))
		return least
	}
	return v
}
