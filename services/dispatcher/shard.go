package dispatcher

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
	"github.com/sluice/sluice/services/dispatcher/internal/schedule"
)

const (
	// lapsePause is how often a shard looks whether its lapsed lease has been renewed.
	lapsePause = 50 * time.Millisecond
	// maxResults bounds the results of controls that are kept for their senders to ask about.
	maxResults = 4096
)

// shard is the dispatcher's [journal.Stage], and the one owner of a shard's state. It feeds the ledger
// and the schedule, and like them does no I/O.
type shard struct {
	index, shards int
	sockets       int
	retention     Retention
	config        func() *config.Snapshot
	leased        func() bool
	effects       schedule.Effects

	journal  *journal.Journal
	ledger   *ledger.Ledger
	schedule *schedule.Schedule
	opened   time.Time
	applied  *config.Snapshot
	results  [2]map[string]wire.ControlResult // by token: the newer half, and the older
	failed   error
	decoder  record.Decoder
}

func (s *shard) open(j *journal.Journal, now time.Time) journal.Stage {
	s.journal, s.opened, s.ledger = j, now, ledger.New(j, s.retention)
	s.schedule = schedule.New(s.ledger, j, s.instant(now), s.sockets, s.effects)
	return s
}

func (s *shard) close() {
	if s.schedule != nil {
		s.schedule.Close()
	}
}

// instant places a time on the shard's timeline: Unix time, but moving with the monotonic clock, so that
// no step of the wall clock can open a window early. Any goroutine may call it.
func (s *shard) instant(t time.Time) delayq.Instant {
	return ledger.Instant(s.opened).Add(t.Sub(s.opened))
}

// time is the inverse of instant.
func (s *shard) time(at delayq.Instant) time.Time {
	return s.opened.Add(at.Sub(ledger.Instant(s.opened)))
}

func (s *shard) Restore(seq uint64, _ time.Time, records record.Records) error {
	return s.ledger.Restore(seq, records)
}

func (s *shard) Start(now time.Time) error {
	at := s.instant(now)
	waiting := s.ledger.Start(at)
	s.configure(at)
	s.schedule.Recover(at, waiting)
	return nil
}

func (s *shard) configure(now delayq.Instant) {
	current, before := s.config(), s.applied
	if current == before {
		return
	}
	s.applied = current
	s.schedule.Configure(now, func(yield func(string, *config.Route) bool) {
		for name, route := range current.ChangedRoutes(before) {
			if wire.Shard(name, s.shards) == s.index && !yield(name, route) {
				return
			}
		}
	}, current)
}

func (s *shard) Consume(now time.Time, b *journal.Batch) {
	at := s.instant(now)
	s.configure(at)
	s.ledger.Forget(at) // an idle shard has had no Step in which to
	var msg wire.Message
	var control record.Control
	var bundle record.Bundle
	for offset, rec := range b.Records.From(b.From) {
		d, next := s.decoder.Reset(rec.Body()), b.At(offset+len(rec))
		switch rec.Kind() {
		case record.KindMessage, format1.KindMessage:
			if _, err := format1.Message(rec, d, &msg); err == nil {
				m := s.ledger.Admit(at, &msg, ledger.Body{Side: journal.Input, Seq: b.Seq, Offset: offset, Size: len(rec)})
				if s.journal.Advance(next); m != nil {
					s.schedule.Add(at, m)
				}
			}
		case record.KindBundle:
			if bundle.Decode(d) != nil {
				break
			}
			for i, member := range bundle.Members {
				msg = wire.Message{
					Route: bundle.Route, To: bundle.To, ID: member.ID, AcceptedAt: member.AcceptedAt, Priority: member.Priority,
					Tag: member.Tag, Cost: member.Cost, SendAt: member.SendAt, ExpiresAt: member.ExpiresAt, Fault: member.Fault,
				}
				m := s.ledger.Admit(at, &msg, ledger.Body{Side: journal.Upstream, Seq: member.Body.Seq, Offset: member.Body.Offset, Size: member.Body.Size})
				if i == len(bundle.Members)-1 {
					s.journal.Advance(next)
				}
				if m != nil {
					s.schedule.Add(at, m)
				}
			}
		case record.KindControl:
			// A control may take several commits. If it is cut short it is read again, and does what is left.
			if control.Decode(d) == nil {
				s.keep(control.Token, s.schedule.Control(at, &control))
				s.journal.Advance(next)
			}
		case record.KindMarker:
		default:
			if !format1.IsBundleHead(rec) {
				d.Fail(fmt.Errorf("unknown kind %d", rec.Kind()))
			}
		}
		if d.Err() != nil {
			b.Reject(fmt.Errorf("record at %d: %w", offset, d.Err()))
		}
	}
	s.journal.Advance(b.End())
}

func (s *shard) keep(token string, result wire.ControlResult) {
	if token == "" {
		return
	}
	if s.results[0] == nil || len(s.results[0]) >= maxResults/2 {
		s.results = [2]map[string]wire.ControlResult{{}, s.results[0]}
	}
	s.results[0][strings.Clone(token)] = result
}

func (s *shard) Step(now time.Time) (time.Time, error) {
	if clock.Stepped(s.opened, now) {
		// Scheduled messages go by the wall clock and limits must not, so start a new timeline.
		return time.Time{}, fmt.Errorf("%w: the wall clock has jumped", service.ErrRestart)
	}
	at, leased := s.instant(now), s.leased()
	s.configure(at)
	s.ledger.Forget(at)
	// What was cancelled while the shard had no owner is read before anything is sent.
	wake := s.schedule.Step(at, leased && s.journal.CaughtUp())
	if !leased {
		wake = min(wake, at.Add(lapsePause))
	}
	if wake == delayq.Never {
		return time.Time{}, s.failed
	}
	return s.time(wake), s.failed
}

// Flush has nothing to add, as each change is written when it is made.
func (s *shard) Flush(time.Time) {}

func (s *shard) Relocate(_ time.Time, from journal.Side, seq uint64, records record.Records) error {
	return s.ledger.Relocate(from, seq, records)
}

func (s *shard) Drain(now time.Time) bool {
	s.schedule.Stop(s.instant(now))
	return s.schedule.Stopped()
}

// Lingering makes the shard a [journal.Lingerer].
func (s *shard) Lingering() bool { return !s.schedule.Halted() }
