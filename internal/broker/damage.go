package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
)

const (
	// marksKey, in the state bucket, holds the mark of each stream.
	marksKey = "marks"
	// markEvery is how far the marks may lag. Each write costs an fsync, and none is made while no log grows.
	markEvery = 250 * time.Millisecond
	// rereadEvery is how soon a process learns of a loss that another has found.
	rereadEvery = 2 * time.Second

	damageCure = "Restore a backup, or keep what is left with `sluice export --salvage` and `sluice import`"
)

// ExplainDamage adds, to what was found wrong with a log, what may be lost and what to do.
func ExplainDamage(log protocol.Log, found error) error {
	atRisk := "Some of the shard's messages may be lost"
	if log == protocol.LogCommands || log == protocol.LogTickets {
		atRisk = "Some of the shard's tickets, or commands for them, may be lost"
	}
	return fmt.Errorf("%w. %s. %s", found, atRisk, damageCure)
}

func explainConfigDamage(found error) error {
	return fmt.Errorf("%w: %w. Routes, policies and edits of them may be lost. %s", ErrConfigDamaged, found, damageCure)
}

// mark is what is stored of a [tail].
type mark struct {
	Reached uint64 `json:"reached"`
	Loss    loss   `json:"loss,omitzero"`
}

// DamageDetector keeps, outside each log, a mark of how far it has reached, so that one which has lost its tail is noticed.
// Such a log takes no more writes, and is read only up to the loss.
type DamageDetector struct {
	broker  *Broker
	streams []*guarded
	stored  map[string]mark
}

type guarded struct {
	*Stream
	kind protocol.Log // "" for the config
	work *health.Work
	// hole is what [Stream.checkWhole] last found. It ends when the log is cut past it.
	hole      error
	holeSince time.Time
}

// damage returns what is known to be wrong with the stream, for a person, or nil.
func (s *guarded) damage() error {
	found := s.tail.check(journal.Anywhere)
	// A cut that a crash interrupted may leave a hole, until the shard's next owner makes that cut again.
	if found == nil && time.Since(s.holeSince) > health.StuckAfter {
		found = s.hole
	}
	switch {
	case found == nil:
		return nil
	case s.kind == "":
		return explainConfigDamage(found)
	default:
		return ExplainDamage(s.kind, found)
	}
}

func (s *guarded) measure(ctx context.Context) error {
	if _, err := s.Extent(ctx); err != nil || s.kind == "" {
		return err
	}
	hole := s.checkWhole()
	switch {
	case s.tail.expendable && hole != nil:
		s.log.Error("a part of the history is lost", "error", hole)
	case s.hole == nil:
		s.hole, s.holeSince = hole, time.Now()
	default:
		s.hole = hole
	}
	return nil
}

// ErrConfigDamaged is wrapped by the error of [NewDamageDetector].
var ErrConfigDamaged = errors.New("the config is damaged")

// NewDamageDetector compares the logs with their marks. Call it before anything is written to them. It returns [ErrConfigDamaged],
// beside a usable guard, if the config is: nothing can safely be sent by a part of that.
func NewDamageDetector(ctx context.Context, b *Broker) (*DamageDetector, error) {
	g := &DamageDetector{broker: b}
	add := func(s *Stream, log protocol.Log, name string) {
		g.streams = append(g.streams, &guarded{Stream: s, kind: log, work: b.Health.WatchOutside(storePart, name)})
	}
	add(b.config.stream, "", "the config")
	for _, log := range protocol.Logs() {
		for shard, s := range b.logs[log] {
			add(s, log, fmt.Sprintf("the %s log of shard %d", log, shard))
		}
	}
	return g, b.Await(ctx, func() error {
		if _, err := g.load(ctx); err != nil {
			return err
		}
		g.learnFromReaders(ctx)
		for _, s := range g.streams {
			if err := s.measure(ctx); err != nil {
				return err
			}
		}
		err := b.config.verify(ctx)
		if errors.Is(err, journal.ErrGap) {
			return refusal{explainConfigDamage(err)}
		}
		return err
	})
}

// Losses returns what has been found wrong with the logs' tails, which no reader of them could notice.
func (g *DamageDetector) Losses() (losses []error) {
	for _, s := range g.streams {
		if err := s.tail.check(journal.Anywhere); err != nil {
			losses = append(losses, err)
		}
	}
	return losses
}

// learnFromReaders takes the stages' cursors for marks too. They never lag behind what the stages have acted on.
func (g *DamageDetector) learnFromReaders(ctx context.Context) {
	for input, own := range map[protocol.Log]protocol.Log{protocol.LogMain: protocol.LogBundles, protocol.LogBundles: protocol.LogProgress, protocol.LogCommands: protocol.LogTickets} {
		for shard, s := range g.broker.logs[own] {
			// A journal that cannot be read is for its owner to report.
			if last, err := s.Last(ctx); err == nil && last.Seq > 0 {
				if progress, err := journal.ProgressOf(last); err == nil {
					g.broker.Log(input, shard).tail.raise(progress.Input - 1)
				}
			}
		}
	}
}

// Run reports damage and keeps the marks up to date until ctx ends, and stores them once more then.
func (g *DamageDetector) Run(ctx context.Context) {
	work := g.broker.Health.Watch(storePart, "marking how far the logs reach")
	defer work.Moved()
	var read time.Time
	for measured, ended := g.reconnects(), false; !ended; {
		g.report()
		ended = clock.Pause(ctx, markEvery) != nil
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		reread := time.Since(read) > rereadEvery
		if reread && !ended {
			// A server finds damage as it starts.
			if read = time.Now(); g.remeasure(bounded, g.reconnects() != measured) == nil {
				measured = g.reconnects()
			}
		}
		if reread || !maps.Equal(g.marks(), g.stored) {
			work.Tried(explain(g.store(bounded)))
		}
		cancel()
	}
}

func (g *DamageDetector) reconnects() uint64 { return g.broker.Conn.Stats().Reconnects }

// remeasure measures all logs, or those with a hole.
func (g *DamageDetector) remeasure(ctx context.Context, all bool) error {
	for _, s := range g.streams {
		if all || s.hole != nil {
			if err := s.measure(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *DamageDetector) report() {
	for _, s := range g.streams {
		if err := s.damage(); err != nil {
			s.work.Stopped(health.Damaged, err)
		} else {
			s.work.Moved()
		}
	}
}

// marks is the stored marks, with what this process knows.
func (g *DamageDetector) marks() map[string]mark {
	marks := map[string]mark{}
	maps.Copy(marks, g.stored)
	for _, s := range g.streams {
		m := mark{Reached: s.tail.reached.Load()}
		if l := s.tail.loss.Load(); l != nil {
			m.Loss = *l
		}
		if m != (mark{}) && !s.tail.expendable {
			marks[s.name] = m
		}
	}
	return marks
}

// load adds the stored marks to what this process knows.
func (g *DamageDetector) load(ctx context.Context) (revision uint64, err error) {
	stored := map[string]mark{}
	switch entry, err := g.broker.State.Get(ctx, marksKey); {
	case errors.Is(err, jetstream.ErrKeyNotFound):
	case err != nil:
		return 0, err
	default:
		if revision = entry.Revision(); json.Unmarshal(entry.Value(), &stored) != nil {
			return 0, refusal{g.broker.foreignKey(marksKey)}
		}
	}
	g.stored = stored
	for _, s := range g.streams {
		m := stored[s.name]
		if s.tail.raise(m.Reached); m.Loss != (loss{}) {
			s.tail.loss.Store(&m.Loss)
		}
	}
	return revision, nil
}

func (g *DamageDetector) store(ctx context.Context) error {
	for {
		revision, err := g.load(ctx)
		marks := g.marks()
		if err != nil || maps.Equal(marks, g.stored) {
			return err
		}
		data, _ := json.Marshal(marks) // it has only text and numbers
		if _, err = g.broker.State.Update(ctx, marksKey, data, revision); err == nil {
			g.stored = marks
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) || clock.Pause(ctx, retryPause) != nil {
			return err
		}
	}
}
