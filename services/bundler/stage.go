package bundler

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// stage is one shard's [journal.Stage]: it feeds the runner from `main`, and writes what is ready to
// `bundles`.
//
// Its one durable effect is the step that write makes: all ready bundles, the cursor and the list of
// open bundles, in the same commit.
type stage struct {
	journal *journal.Journal
	// route returns a route's config, or nil if there is no such route.
	route func(name string) *config.Route
	// count reports bundles that have closed.
	count func(why reason, bundles int)

	runner *runner
	read   journal.Cursor // the next record to take
	replay replay

	decoder record.Decoder
	state   record.Encoder
}

func newStage(j *journal.Journal, route func(string) *config.Route, count func(reason, int)) *stage {
	return &stage{journal: j, route: route, count: count, runner: newRunner()}
}

// errStateless is the answer to calls that the journal makes only on stages that keep records.
var errStateless = errors.New("the bundler keeps nothing but its last commit's head")

func (*stage) Restore(uint64, time.Time, record.Records) error { return errStateless }

func (*stage) Relocate(time.Time, journal.Side, uint64, record.Records) error { return errStateless }

func (s *stage) Start(time.Time) (err error) {
	s.read = s.journal.Cursor()
	s.replay, err = decodeState(s.journal.State())
	return err
}

func (s *stage) Consume(now time.Time, b *journal.Batch) {
	var m message
	dry := b.Dry
	for offset, rec := range b.Records.From(b.From) {
		s.read = b.At(offset)
		var err error
		switch kind := rec.Kind(); {
		case len(rec) > record.MaxRecords:
			err = fmt.Errorf("it takes %d bytes, and no commit holds over %d", len(rec), record.MaxRecords)
		case format1.IsMessage(rec):
			err = s.takeMessage(now, rec, &m)
		case kind == record.KindControl:
			// No replay meets one, as the commit that holds it has its cursor past it.
			s.runner.closeAll(closedDry)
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
		s.runner.closeAll(closedDry)
	}
	if s.runner.held >= record.PackTarget && len(s.runner.ready) > 0 {
		s.write(nil)
		s.journal.Seal()
	}
}

// takeMessage hands the record at s.read to the runner. On entry m is the pack's previous message,
// whose rule serves again if the route is the same.
func (s *stage) takeMessage(now time.Time, rec record.Record, m *message) error {
	route, to, err := record.DecodeDestination(s.decoder.Reset(rec.Body()))
	if err != nil {
		return err
	}
	if m.rec == nil || route != m.destination.route {
		m.rule = ruleFor(s.route(route))
	}
	m.destination, m.rec, m.origin = destination{route, to}, rec, s.read
	if s.replay.covers(s.read) && !s.replay.uncommitted(m) {
		return nil
	}
	// All that is held must fit one commit, since it can all become ready at once.
	if s.runner.held+len(rec)+headerSize > record.MaxRecords {
		s.runner.closeAll(closedFull)
		s.write(nil)
	}
	s.runner.add(now, m)
	return nil
}

// ruleFor passes an unknown route's messages on one by one: they were accepted, and the dispatcher keeps them.
func ruleFor(route *config.Route) rule {
	if route == nil {
		return rule{maxMessages: 1}
	}
	messages, bytes := route.BundleLimits()
	return rule{maxMessages: messages, maxBytes: bytes, flips: min(route.Flips(), maxFlips)}
}

func (s *stage) Step(now time.Time) (time.Time, error) { return s.runner.closeOld(now), nil }

func (s *stage) Flush(time.Time) { s.write(nil) }

func (s *stage) Drain(time.Time) bool {
	s.runner.closeAll(closedDry)
	return true
}

// write puts the ready bundles in the open commit, then control if there is one, and with them
// where a successor resumes.
func (s *stage) write(control record.Record) {
	// Until the replay ends, the last owner's commit is the only true account of what is open.
	// What it left open fitted one commit, so waiting cannot overfill this one.
	if s.replay.covers(s.read) {
		return
	}
	r, resume := s.runner, s.read
	if len(r.open) > 0 {
		resume = r.open[0].origin
	}
	if len(r.ready) == 0 && placeOf(resume) == placeOf(s.journal.Cursor()) {
		return
	}
	e := s.journal.Write(r.held + len(control))
	r.writeReady(e)
	e.Raw(control)
	s.journal.Advance(resume)
	s.journal.SetState(encodeState(&s.state, s.read, r.open))

	for why, bundles := range r.closed {
		if bundles > 0 {
			s.count(reason(why), bundles)
		}
	}
	clear(r.closed[:])
}
