package bundler

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/bundleq"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// maxAge is the longest that a bundle stays open.
	maxAge = 10 * time.Millisecond
	// maxHeldInput is where a commit is sealed although it is small: the queue keeps its messages' packs in memory.
	maxHeldInput = 4 << 20
	// memberOverhead is the most that a bundle of one takes beyond its message's record less the payload.
	memberOverhead = 32
	// membersChunk is about how many bytes of members are allocated at a time.
	membersChunk = 16 << 10
)

// destination is a route and a `to`. Its strings are slices of a pack.
type destination struct{ route, to string }

// message is what the queue holds of one record of the main log.
type message struct {
	member []byte // encoded
	origin journal.Cursor
	copy   int // its index among the copies of an event
	// size bounds what it adds to a commit, however it is bundled, and input is its part of its record.
	size, input int
}

// stage is one shard's [journal.Stage]: it feeds the queue from `main`, and writes what has closed to `bundles`.
//
// Its one durable effect is the step that write makes: all closed bundles, the cursor and the list of
// open bundles, in the same commit.
type stage struct {
	journal *journal.Journal
	// route returns a route's config, or nil if there is no such route.
	route func(name string) *config.Route
	// count reports bundles that have closed.
	count func(why bundleq.Reason, bundles int)

	queue *bundleq.Queue[destination, message]
	// heldOutput and heldInput add up the queued messages' sizes, and those of their records.
	heldOutput, heldInput int
	read                  journal.Cursor // the next record to take
	replay                replay

	decoder record.Decoder
	state   record.Encoder
	members record.Encoder // the last members; see [stage.encode]
	event   record.TopicEvent
	open    []position
}

func newStage(j *journal.Journal, route func(string) *config.Route, count func(bundleq.Reason, int)) *stage {
	return &stage{journal: j, route: route, count: count, queue: bundleq.New[destination, message](maxAge)}
}

// errStateless is the answer to calls that the journal makes only on stages that keep records.
var errStateless = errors.New("the bundler keeps nothing but its last commit's head")

func (*stage) Restore(uint64, time.Time, record.Records) error { return errStateless }

func (*stage) Relocate(time.Time, journal.Side, uint64, iter.Seq2[int, record.Record]) error {
	return errStateless
}

func (s *stage) Start(time.Time) (err error) {
	s.read = s.journal.Cursor()
	s.replay, err = decodeState(s.journal.State())
	return err
}

func (s *stage) Consume(now time.Time, b *journal.Batch) {
	var last routeRule
	dry := b.Dry
	for offset, rec := range b.Records.From(b.From) {
		s.read = b.At(offset)
		var err error
		switch kind := rec.Kind(); {
		case len(rec) > record.MaxRecords:
			err = fmt.Errorf("it takes %d bytes, and no commit holds over %d", len(rec), record.MaxRecords)
		case format1.IsMessage(rec):
			err = s.takeMessage(now, rec, &last)
		case kind == record.KindTopicEvent:
			err = s.takeEvent(now, rec)
		case kind == record.KindControl:
			// No replay meets one, as the commit that holds it has its cursor past it.
			s.queue.CloseAll(bundleq.Dry)
			s.write(nil)
			s.read = b.At(offset + len(rec))
			s.write(rec)
		case kind == record.KindMarker:
			// Whoever waits for it waits for the cursor to pass its whole pack.
			dry = true
		default:
			err = fmt.Errorf("kind %d does not belong in the main log", kind)
		}
		if err != nil && !s.replay.covers(s.read) {
			b.Reject(fmt.Errorf("the record at offset %d: %w", offset, err))
		}
	}
	s.read = b.End()
	if !s.replay.covers(s.read) {
		s.replay = replay{}
	}
	if dry {
		s.queue.CloseAll(bundleq.Dry)
	}
	if (s.heldOutput >= record.PackTarget || s.heldInput >= maxHeldInput) && s.queue.Closed() > 0 {
		s.write(nil)
		s.journal.Seal()
	}
}

// routeRule is the rule of a pack's previous message, which serves again if the route is the same.
type routeRule struct {
	known bool
	route string
	rule  bundleq.Rule
}

// takeMessage queues the record at s.read.
func (s *stage) takeMessage(now time.Time, rec record.Record, last *routeRule) error {
	var m wire.Message
	_, err := format1.Message(rec, &s.decoder, &m)
	to := destination{m.Route, m.To}
	// Even a corrupt message is shown to the replay: in format 1 it could be the first of an open bundle.
	if s.replay.committed(to, s.read, 0) || err != nil {
		return err
	}
	if !last.known || last.route != m.Route {
		*last = routeRule{true, m.Route, ruleFor(s.route(m.Route))}
	}
	size := len(rec) - len(m.Payload) + memberOverhead
	s.makeRoom(size)
	body := record.Location{Seq: s.read.Seq, Offset: s.read.Offset, Size: len(rec)}
	s.add(now, to, message{member: s.encode(record.MemberOf(&m, body)), origin: s.read, size: size, input: len(rec)}, len(rec), last.rule)
	return nil
}

// encode returns a member's bytes. Many share one allocation, which is freed when the last of them has been written.
func (s *stage) encode(m record.Member) []byte {
	if s.members.Len() >= membersChunk {
		s.members.Reset(make([]byte, 0, membersChunk+membersChunk/8))
	}
	start := s.members.Len()
	m.Encode(&s.members)
	return s.members.Encoded()[start:]
}

// makeRoom sees that all that is held, and size more, fits one commit, since it can all close at once.
func (s *stage) makeRoom(size int) {
	if s.heldOutput+size > record.MaxRecords {
		s.queue.CloseAll(bundleq.Full)
		s.write(nil)
	}
}

// add queues a message, of which bytes count against its bundle's limit.
func (s *stage) add(now time.Time, to destination, m message, bytes int, rule bundleq.Rule) {
	s.queue.Add(now, to, m, bytes, rule)
	s.heldOutput += m.size
	s.heldInput += m.input
}

// ruleFor passes an unknown route's messages on one by one: they were accepted, and the dispatcher keeps them.
// The limit on bytes is applied to records. The dispatcher, which knows the body as sent, applies it again.
func ruleFor(route *config.Route) bundleq.Rule {
	if route == nil {
		return bundleq.Rule{MaxValues: 1}
	}
	messages, bytes := route.BundleLimits()
	return bundleq.Rule{MaxValues: messages, MaxBytes: bytes, Flips: route.Flips()}
}

func (s *stage) Step(now time.Time) (time.Time, error) { return s.queue.CloseOld(now), nil }

func (s *stage) Flush(time.Time) { s.write(nil) }

func (s *stage) Drain(time.Time) bool {
	s.queue.CloseAll(bundleq.Dry)
	return true
}

// write puts the closed bundles in the open commit, then control if there is one, and with them
// where a successor resumes.
func (s *stage) write(control record.Record) {
	// Until the replay ends, the last owner's commit is the only true account of what is open.
	// What it left open fitted one commit, so waiting cannot overfill this one.
	if s.replay.covers(s.read) {
		return
	}
	s.open = s.open[:0]
	resume := s.read
	for _, first := range s.queue.Open() {
		if len(s.open) == 0 {
			resume = first.origin
		}
		s.open = append(s.open, position{first.origin.Seq, first.origin.Offset, first.copy})
	}
	if s.queue.Closed() == 0 && positionOf(resume) == positionOf(s.journal.Cursor()) {
		return
	}
	e := s.journal.Write(s.heldOutput + len(control))
	s.writeClosed(e)
	e.Raw(control)
	s.journal.Advance(resume)
	s.journal.SetState(encodeState(&s.state, s.read, s.open))
}

func (s *stage) writeClosed(e *record.Encoder) {
	var counts [len(reasons)]int
	for b := range s.queue.Take() {
		start := record.BeginBundle(e, b.Key.route, b.Key.to, len(b.Values))
		for i := range b.Values {
			m := &b.Values[i]
			e.Raw(m.member)
			s.heldOutput -= m.size
			s.heldInput -= m.input
		}
		e.End(start)
		counts[b.Reason]++
	}
	for _, why := range reasons {
		if counts[why] > 0 {
			s.count(why, counts[why])
		}
	}
}
