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

	damageAdvice = "Restore a backup, or keep what is left with `sluice export --salvage` and `sluice import`"
)

// ExplainDamage adds, to what was found wrong with a log, what may be lost and what to do.
func ExplainDamage(log protocol.Log, found error) error {
	atRisk := "Some of the shard's messages may be lost"
	if log == protocol.LogCommands || log == protocol.LogTickets {
		atRisk = "Some of the shard's tickets, or commands for them, may be lost"
	}
	return fmt.Errorf("%w. %s. %s", found, atRisk, damageAdvice)
}

func explainConfigDamage(found error) error {
	return fmt.Errorf("%w: %w. Routes, policies and edits of them may be lost. %s", ErrConfigDamaged, found, damageAdvice)
}

// mark is what is stored of a [highWaterMark].
type mark struct {
	Reached uint64 `json:"reached"`
	Loss    loss   `json:"loss,omitzero"`
}

// DamageDetector keeps, outside each log, a mark of how far it has reached, so that one which has lost its tail is noticed.
// Such a log takes no more writes, and is read only up to the loss.
type DamageDetector struct {
	broker  *Broker
	streams []*checkedStream
	stored  map[string]mark
}

type checkedStream struct {
	*Stream
	kind protocol.Log // "" for the config
	work *health.Work
	// hole is what [Stream.checkWhole] last found. It ends when the log is cut past it.
	hole      error
	holeSince time.Time
}

// damage returns what is known to be wrong with the stream, for a person, or nil.
func (s *checkedStream) damage() error {
	found := s.highWater.check(journal.Anywhere)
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

func (s *checkedStream) measure(ctx context.Context) error {
	if _, err := s.Extent(ctx); err != nil || s.kind == "" {
		return err
	}
	hole := s.checkWhole()
	switch {
	case s.highWater.expendable && hole != nil:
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
// beside a usable detector, if the config is: it is not safe to send with only a part of the config.
func NewDamageDetector(ctx context.Context, b *Broker) (*DamageDetector, error) {
	d := &DamageDetector{broker: b}
	add := func(s *Stream, log protocol.Log, name string) {
		d.streams = append(d.streams, &checkedStream{Stream: s, kind: log, work: b.Health.WatchOutside(storePart, name)})
	}
	add(b.config.stream, "", "the config")
	for _, log := range protocol.Logs() {
		for shard, s := range b.logs[log] {
			add(s, log, fmt.Sprintf("the %s log of shard %d", log, shard))
		}
	}
	return d, b.Await(ctx, func() error {
		if _, err := d.load(ctx); err != nil {
			return err
		}
		d.learnFromReaders(ctx)
		for _, s := range d.streams {
			if err := s.measure(ctx); err != nil {
				return err
			}
		}
		err := b.config.verify(ctx)
		if errors.Is(err, journal.ErrGap) {
			return permanentError{explainConfigDamage(err)}
		}
		return err
	})
}

// Losses returns what has been found wrong with the logs' tails, which no reader of them could notice.
func (d *DamageDetector) Losses() (losses []error) {
	for _, s := range d.streams {
		if err := s.highWater.check(journal.Anywhere); err != nil {
			losses = append(losses, err)
		}
	}
	return losses
}

// learnFromReaders raises each input log's mark to its stage's cursor. A stored mark may lag behind what the stage has
// acted on, and the cursor never does.
func (d *DamageDetector) learnFromReaders(ctx context.Context) {
	for input, own := range map[protocol.Log]protocol.Log{protocol.LogMain: protocol.LogBundles, protocol.LogBundles: protocol.LogProgress, protocol.LogCommands: protocol.LogTickets} {
		for shard, s := range d.broker.logs[own] {
			// A journal that cannot be read is for its owner to report.
			if last, err := s.Last(ctx); err == nil && last.Seq > 0 {
				if progress, err := journal.ProgressOf(last); err == nil {
					d.broker.Log(input, shard).highWater.raise(progress.Input - 1)
				}
			}
		}
	}
}

// Run reports damage and keeps the marks up to date until ctx ends, and stores them once more then.
func (d *DamageDetector) Run(ctx context.Context) {
	work := d.broker.Health.Watch(storePart, "marking how far the logs reach")
	defer work.Moved()
	var read time.Time
	for measured, ended := d.reconnects(), false; !ended; {
		d.report()
		ended = clock.Pause(ctx, markEvery) != nil
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		reread := time.Since(read) > rereadEvery
		if reread && !ended {
			// A server finds damage as it starts.
			read = time.Now()
			if d.remeasure(bounded, d.reconnects() != measured) == nil {
				measured = d.reconnects()
			}
		}
		if reread || !maps.Equal(d.marks(), d.stored) {
			work.Tried(explain(d.store(bounded)))
		}
		cancel()
	}
}

func (d *DamageDetector) reconnects() uint64 { return d.broker.Conn.Stats().Reconnects }

// remeasure measures all logs, or those with a hole.
func (d *DamageDetector) remeasure(ctx context.Context, all bool) error {
	for _, s := range d.streams {
		if all || s.hole != nil {
			if err := s.measure(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *DamageDetector) report() {
	for _, s := range d.streams {
		if err := s.damage(); err != nil {
			s.work.Stopped(health.Damaged, err)
		} else {
			s.work.Moved()
		}
	}
}

// marks is the stored marks, with what this process knows.
func (d *DamageDetector) marks() map[string]mark {
	marks := map[string]mark{}
	maps.Copy(marks, d.stored)
	for _, s := range d.streams {
		m := mark{Reached: s.highWater.reached.Load()}
		if l := s.highWater.loss.Load(); l != nil {
			m.Loss = *l
		}
		if m != (mark{}) && !s.highWater.expendable {
			marks[s.name] = m
		}
	}
	return marks
}

// load adds the stored marks to what this process knows.
func (d *DamageDetector) load(ctx context.Context) (revision uint64, err error) {
	stored := map[string]mark{}
	switch entry, err := d.broker.State.Get(ctx, marksKey); {
	case errors.Is(err, jetstream.ErrKeyNotFound):
	case err != nil:
		return 0, err
	default:
		revision = entry.Revision()
		if json.Unmarshal(entry.Value(), &stored) != nil {
			return 0, permanentError{foreignKey(d.broker.State, marksKey)}
		}
	}
	d.stored = stored
	for _, s := range d.streams {
		m := stored[s.name]
		s.highWater.raise(m.Reached)
		if m.Loss != (loss{}) {
			s.highWater.loss.Store(&m.Loss)
		}
	}
	return revision, nil
}

func (d *DamageDetector) store(ctx context.Context) error {
	for {
		revision, err := d.load(ctx)
		marks := d.marks()
		if err != nil || maps.Equal(marks, d.stored) {
			return err
		}
		data, _ := json.Marshal(marks) // it has only text and numbers
		if _, err = d.broker.State.Update(ctx, marksKey, data, revision); err == nil {
			d.stored = marks
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) || clock.Pause(ctx, retryPause) != nil {
			return err
		}
	}
}
