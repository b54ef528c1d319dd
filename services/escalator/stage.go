package escalator

import (
	"fmt"
	"iter"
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
	// maxBurst is how many timers one marker lets fire. The rest wait for the next, so that in a long run of due
	// tickets an ack still wins, a page that opens meanwhile goes first, and queries are still answered.
	maxBurst = 2048
	// Firing waits while maxUnsent bytes are on their way to the main logs, and at priority 1 while maxUnsentUrgent
	// are. So a page finds little ahead of it. Commands never wait.
	maxUnsent       = 2 << 20
	maxUnsentUrgent = 16 << 20
	// A commit costs an fsync, and delays the next. So the cursor passes up to maxIdleInput bare
	// markers without one, and the outbox's progress waits for a timer that is due within progressDelay.
	// Recovery repeats either harmlessly.
	maxIdleInput  = 256
	progressDelay = 100 * time.Millisecond
)

// stageConfig is what a stage works with.
type stageConfig struct {
	tickets *ladder.Set
	shards  int
	shardOf func(route string) int
	// send starts a batch on its way, and must not block. Once all of it is stored, [stage.sent] is called.
	send func(*delivery)
	// maxDueBacklog bounds the bytes of due events that wait for their stream. Past it the oldest go, as they
	// would in the stream, since firing never waits for them.
	maxDueBacklog int
	routeShares   *routeShares
	incidents     *incidents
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
// After a crash before 2 the level fires again, and nobody has seen it. After 2 it never does, and
// its entry is sent until 4, in ways that store it once: see [sender].
type stage struct {
	stageConfig
	store
	due duePosition

	read journal.Cursor // past all that has been applied
	// Once mark is reached, every command accepted before horizon has been applied. Both are 0 between bursts.
	mark     journal.Mark
	horizon  delayq.Instant
	behind   bool // the last burst left some of what was due by its horizon
	draining bool

	decoder record.Decoder
}

func newStage(j *journal.Journal, c stageConfig) *stage {
	s := &stage{stageConfig: c, read: j.Cursor()}
	s.store = store{journal: j, outbox: outbox.New(outbox.Config{
		Journal: j, Kind: ladder.KindOutgoing, Shards: c.shards, ShardOf: c.shardOf, SideLanes: sideLanes, AfterMain: []int{followUpLane},
		Send: func(b *outbox.Batch) { c.send(&delivery{Batch: b, position: s.due}) },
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
			if ladder.DecodeOutgoing(s.decoder.Reset(body)); s.decoder.Err() != nil {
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
			s.incidents.droppedCommand(&c)
		} else {
			s.commit(now, change)
		}
		s.journal.Advance(b.At(offset + len(r)))
	}
	s.read = b.End()
	if len(b.Records) == 0 { // an entry that was set aside should not be met again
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

// commit writes a change as one step, less the messages for which their routes have no room.
func (s *stage) commit(now time.Time, c ladder.Change) {
	if c.Uncovered != "" {
		s.incidents.nobodyOnCall(now, c.Uncovered)
	}
	for _, out := range c.Outgoing {
		out.Admit(func(route string, bytes int) bool {
			fits := s.routeShares.admit(route, bytes, out.Repeat)
			if !fits {
				s.incidents.skippedMessage(now, route)
			}
			return fits
		})
	}
	s.write(c)
}

// sent reports that all of a batch is stored, or for follow-ups, that it is known who gets them.
func (s *stage) sent(now time.Time, d *delivery) {
	if d.Side && d.Target == dueLane {
		s.due = d.position
	}
	if d.Side && d.Target == followUpLane {
		// Each is passed in the commit that holds its notices, so that a crash neither loses nor repeats them.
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
		s.incidents.droppedDueEvents(now, s.outbox.DropOldest(dueLane, s.maxDueBacklog))
		if s.inWave(at) && s.outbox.SideBytes(dueLane) < s.maxDueBacklog/4*3 {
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
	// What is due waits for a marker or for room, and either brings a Step. A page need not wait for the same room.
	for _, wake := range [...]delayq.Instant{next, s.tickets.Next(true)} {
		if wake > at {
			return record.TimeOf(wake), nil
		}
	}
	return time.Time{}, nil
}

// fire serves the timers that the last marker cleared, and asks for another if more are due.
func (s *stage) fire(now time.Time) {
	at := record.Instant(now)
	if s.mark != 0 {
		if !s.journal.Reached(s.mark) || s.journal.Backlogged() {
			return
		}
		horizon := min(s.horizon, at) // the clock may have been set back
		for n := 0; n < maxBurst && s.hasRoom(); n++ {
			change, served := s.tickets.Step(horizon, at, s.urgentOnly())
			if !served {
				break
			}
			s.commit(now, change)
			s.journal.Advance(s.read) // forgetting may write nothing, yet only a commit cuts the log
		}
		s.mark, s.horizon, s.behind = 0, 0, s.tickets.Next(false) <= horizon
	}
	if s.tickets.Next(s.urgentOnly()) <= at && s.outbox.MainBytes() < maxUnsentUrgent {
		s.mark, s.horizon = s.journal.Mark(), at
	}
}

// inWave reports whether more was due than the last burst could serve, and still is.
func (s *stage) inWave(now delayq.Instant) bool { return s.behind && s.tickets.Next(false) <= now }

func (s *stage) hasRoom() bool {
	return !s.journal.Backlogged() && s.outbox.MainBytes() < maxUnsentUrgent
}

func (s *stage) urgentOnly() bool { return s.outbox.MainBytes() >= maxUnsent }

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

// settled reports whether nothing is left to do at now.
func (s *stage) settled(now time.Time) bool {
	return s.tickets.Next(false) > record.Instant(now) && s.outbox.Empty() && s.journal.Written() == s.journal.Committed()
}

func (s *stage) status(now time.Time) protocol.EscalatorStatus {
	status := protocol.EscalatorStatus{Problems: s.incidents.recent(now), DueBytes: int64(s.outbox.SideBytes(dueLane))}
	status.TicketBytes = s.journal.Own.Live() - status.DueBytes
	if waiting, oldest := s.outbox.SideBacklog(dueLane); waiting > 0 {
		status.Due = wire.DueStatus{Waiting: waiting, LagSeconds: max(now.Sub(outgoingOf(oldest).Event.At), 0).Seconds()}
	}
	return status
}
