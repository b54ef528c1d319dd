package escalator

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const (
	// maxBurst is how many timers fire after one marker. The rest wait for the next marker, so that while many tickets
	// are due, a new ack still stops its ticket, an urgent ticket goes first, and queries are answered.
	maxBurst = 2048
	// Firing waits while maxUnsent bytes are on their way to the main logs, and at priority 1 while maxUnsentUrgent
	// are. So an urgent notice has little queued ahead of it. Commands never wait.
	maxUnsent       = 2 << 20
	maxUnsentUrgent = 16 << 20
	// A commit costs an fsync, so two things are left to share a later one: reading up to maxIdleInput entries that
	// hold only markers, and the outbox's progress if a timer is due within progressDelay. After a crash both are
	// done again, which is harmless.
	maxIdleInput  = 256
	progressDelay = 100 * time.Millisecond
)

// stageConfig is what a stage works with.
type stageConfig struct {
	tickets *ladder.Set
	shards  int
	shardOf func(route string) int
	// send starts a batch on its way, and must not block. Once all of it is stored, [stage.sent] is called.
	send func(*pendingBatch)
	// maxDueBacklog bounds the bytes of due events that wait for their stream. Past it the oldest are
	// dropped, as the stream itself would drop them: firing must never wait for that stream.
	maxDueBacklog int
	// maxDueDeferred bounds how much of that is put off while notices go first, for a process with little memory.
	maxDueDeferred int
	// awaitRoom follows each burst. It has resume called on the stage's goroutine once there is room for another, and must not block.
	awaitRoom   func(b burst, resume func())
	routeShares *routeShares
	problems    *problemLog
}

// burst is what the timers that fired after one marker have taken.
type burst struct {
	timers int
	bytes  int // of outbox entries
	// filled names the routes that it has filled, which ended it.
	filled []string
}

// stage is one shard's [journal.Stage]. It does no I/O and reads no clock.
//
// The order of durable effects for a due level is:
//
//  1. a marker, behind every accepted command;
//  2. one commit with the raised ticket and its outbox entry;
//  3. the due event and the notices, each lane on its own;
//  4. a commit that says how far each lane has got.
//
// After a crash before 2, nothing has been sent, and the level fires again. After a crash between 2 and 4 it does not:
// its outbox entry is sent again, and the destinations drop what they already have. See [outboxSender].
type stage struct {
	stageConfig
	changeWriter
	due duePosition

	read journal.Cursor // past all that has been applied
	// Once mark is reached, every command accepted before horizon has been applied. Both are 0 between bursts.
	mark     journal.Mark
	horizon  delayq.Instant
	behind   bool // the last burst left some of what was due by its horizon
	draining bool
	// After a burst, only priority 1 fires until there is room for another. After a burst of those, nothing does.
	awaitingRoom, urgentAwaitingRoom bool

	decoder record.Decoder
}

func newStage(j *journal.Journal, c stageConfig) *stage {
	s := &stage{stageConfig: c, read: j.Cursor()}
	s.changeWriter = changeWriter{journal: j, outbox: outbox.New(outbox.Config{
		Journal: j, Kind: ladder.KindOutgoing, Shards: c.shards, ShardOf: c.shardOf, SideLanes: sideLanes, AfterMain: []int{followUpLane},
		Send: func(b *outbox.Batch) { c.send(&pendingBatch{Batch: b, position: s.due}) },
	})}
	return s
}

func (s *stage) Restore(seq uint64, _ time.Time, records record.Records) error {
	for _, r := range records.From(0) {
		if r.Kind() == ladder.KindOutgoing {
			body, err := s.outbox.Restore(seq, r)
			if err != nil {
				return err
			}
			ladder.DecodeOutgoing(s.decoder.Reset(body))
			if s.decoder.Err() != nil {
				return s.decoder.Err()
			}
			continue
		}
		change, err := s.tickets.Restore(r)
		if err != nil {
			return err
		}
		for _, restored := range change.Written {
			s.move(restored, seq, len(r))
		}
		s.release(change.Released)
	}
	return nil
}

// Start reads the journal's state, which is
//
//	due floor | the outbox's progress
func (s *stage) Start(time.Time) error {
	s.release(s.tickets.Resume().Released)
	state := s.decoder.Reset(s.journal.State())
	if len(state.Rest()) > 0 {
		s.due.floor = state.Uint()
	}
	err := s.outbox.Resume(state)
	s.due.inDoubt = s.outbox.SideBytes(dueLane) > 0
	return err
}

func (s *stage) saveProgress() {
	e := &s.scratch
	e.Reset(e.Encoded())
	e.Uint(s.due.floor)
	s.outbox.SaveProgress(e)
	s.journal.SetState(e.Encoded())
}

func (s *stage) Consume(now time.Time, b *journal.Batch) {
	var c wire.Command
	for offset, r := range b.Records.From(b.From) {
		if r.Kind() == record.KindMarker {
			continue
		}
		if err := decodeCommand(r, &s.decoder, &c); err != nil {
			b.Reject(err)
		} else if change := s.tickets.Apply(&c); change.Dropped {
			s.problems.droppedCommand(&c)
		} else {
			s.commit(now, change)
		}
		s.journal.Advance(b.At(offset + len(r)))
	}
	s.read = b.End()
	if len(b.Records) == 0 { // so that recovery does not read an undecodable entry again
		s.journal.Advance(s.read)
	}
}

// decodeCommand reads a record of the commands log that is not a marker.
func decodeCommand(r record.Record, d *record.Decoder, c *wire.Command) error {
	if r.Kind() != record.KindCommand {
		return fmt.Errorf("a record of kind %d among the commands", r.Kind())
	}
	return record.DecodeCommand(d.Reset(r.Body()), c)
}

// commit writes a change atomically, leaving out the messages whose routes have no room. It returns the routes that are
// now full, and must be waited for.
func (s *stage) commit(now time.Time, c ladder.Change) (filled []string) {
	if c.Uncovered != "" {
		s.problems.nobodyOnCall(now, c.Uncovered)
	}
	for _, out := range c.Outgoing {
		kind := ofCommand
		if out.Repeat {
			kind = ofRepeat
		} else if out.IsDue() {
			kind = ofLevel
		}
		out.Admit(func(route string, bytes int) bool {
			admitted, full := s.routeShares.admit(route, bytes, kind)
			if !admitted {
				s.problems.skippedMessage(now, route)
			} else if full && !slices.Contains(filled, route) {
				filled = append(filled, route)
			}
			return admitted
		})
	}
	s.write(c)
	return filled
}

// sent is called once all of a batch is stored, or for follow-ups, once their recipients are known.
func (s *stage) sent(now time.Time, d *pendingBatch) {
	if d.isDueEvents() {
		s.due = d.position
	}
	if d.Side && d.Target == followUpLane {
		// Each item is marked as sent in the commit that holds its notices, so that a crash neither loses nor repeats them.
		for i, out := range d.followUps {
			s.commit(now, ladder.Change{Outgoing: []*ladder.Outgoing{out}})
			s.outbox.Sent(&outbox.Batch{Side: true, Target: followUpLane, First: d.First + uint64(i), Items: d.Items[i : i+1]})
			s.saveProgress()
		}
	}
	s.outbox.Sent(d.Batch)
}

func (s *stage) Step(now time.Time) (time.Time, error) {
	at := record.Instant(now)
	if !s.draining {
		s.fire(now)
		s.problems.droppedDueEvents(now, s.outbox.DropOldest(dueLane, s.maxDueBacklog))
		if s.isBehind(at) && s.outbox.SideBytes(dueLane) < min(s.maxDueBacklog/4*3, s.maxDueDeferred) {
			s.outbox.Dispatch(dueLane) // the notices get the CPU and the disk first
		} else {
			s.outbox.Dispatch()
		}
	}
	next := s.tickets.Next(false)
	writing := s.journal.Written() == s.journal.Seq()
	if s.outbox.Progressed() && (writing || s.draining || next > at.Add(progressDelay)) {
		s.saveProgress()
	}
	if writing || s.read.Seq > s.journal.Cursor().Seq+maxIdleInput {
		s.journal.Advance(s.read)
	}
	// A timer that is already due needs no wake-up: it waits for a marker or for room, and either causes a
	// Step. Priority 1 has more room, so its next timer still needs one.
	for _, wake := range [...]delayq.Instant{next, s.tickets.Next(true)} {
		if wake > at {
			return record.TimeOf(wake), nil
		}
	}
	return time.Time{}, nil
}

// fire runs the timers that were due when the last marker was sent, once that marker has been read, and sends another
// if more are due.
func (s *stage) fire(now time.Time) {
	at := record.Instant(now)
	if s.mark != 0 {
		if !s.journal.Reached(s.mark) || s.journal.Backlogged() {
			return
		}
		horizon := min(s.horizon, at) // the clock may have been set back
		unsent, fired := s.unsentBytes(), burst{}
		for ; fired.timers < maxBurst && s.hasRoom() && fired.filled == nil; fired.timers++ {
			change, served := s.tickets.Step(horizon, at, s.urgentOnly())
			if !served {
				break
			}
			fired.filled = s.commit(now, change)
			s.journal.Advance(s.read) // removing a ticket may write no record, but only a commit lets the log be cut
		}
		s.mark, s.horizon, s.behind = 0, 0, s.tickets.Next(false) <= horizon
		fired.bytes = s.unsentBytes() - unsent
		s.endBurst(fired)
	}
	if s.tickets.Next(s.urgentOnly()) <= at && s.outbox.MainBytes() < maxUnsentUrgent && !s.urgentAwaitingRoom {
		s.mark, s.horizon = s.journal.Mark(), at
	}
}

func (s *stage) unsentBytes() int { return s.outbox.MainBytes() + s.outbox.SideBytes(dueLane) }

func (s *stage) endBurst(b burst) {
	awaiting := &s.awaitingRoom
	if *awaiting {
		awaiting = &s.urgentAwaitingRoom
	}
	*awaiting = true
	s.awaitRoom(b, func() { *awaiting = false })
}

// isBehind reports whether more was due than the last burst could serve, and still is.
func (s *stage) isBehind(now delayq.Instant) bool { return s.behind && s.tickets.Next(false) <= now }

func (s *stage) hasRoom() bool {
	return !s.journal.Backlogged() && s.outbox.MainBytes() < maxUnsentUrgent
}

func (s *stage) urgentOnly() bool { return s.awaitingRoom || s.outbox.MainBytes() >= maxUnsent }

func (s *stage) Relocate(_ time.Time, _ journal.Side, seq uint64, records iter.Seq2[int, record.Record]) error {
	for _, r := range records {
		if r.Kind() == ladder.KindOutgoing {
			if err := s.outbox.Relocate(seq, r); err != nil {
				return err
			}
		} else if live := s.tickets.Lookup(r); live != nil && live.Seq == seq {
			s.write(ladder.Change{Written: []*ladder.Record{live}})
		}
	}
	return nil
}

// Flush has nothing to add: Step writes all that there is.
func (s *stage) Flush(time.Time) {}

func (s *stage) Drain(now time.Time) bool {
	s.draining = true
	_, _ = s.Step(now) // never fails
	return !s.outbox.Busy()
}

// isIdle reports whether nothing is left to do at now.
func (s *stage) isIdle(now time.Time) bool {
	return s.tickets.Next(false) > record.Instant(now) && s.outbox.Empty() && s.journal.Written() == s.journal.Committed()
}

func (s *stage) status(now time.Time) protocol.EscalatorStatus {
	status := protocol.EscalatorStatus{Problems: s.problems.recent(now), DueBytes: int64(s.outbox.SideBytes(dueLane))}
	status.TicketBytes = s.journal.Own.Live() - status.DueBytes
	if waiting, oldest := s.outbox.SideBacklog(dueLane); waiting > 0 {
		status.Due = wire.DueStatus{Waiting: waiting, LagSeconds: max(now.Sub(outgoingOf(oldest).Event.At), 0).Seconds()}
	}
	return status
}
