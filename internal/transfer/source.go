package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
)

// maxDamage is how many findings of a salvage are listed. The rest are counted.
const maxDamage = 1000

// Source is a store that is being exported, and the file that it goes to. It belongs to one goroutine.
type Source struct {
	Broker *broker.Broker
	// Config is set by the first part.
	Config *config.Snapshot
	// Now is when the export began.
	Now    time.Time
	Clock  clock.Clock
	Logger *slog.Logger

	options     ExportOptions
	file        fileWriter
	logs        map[protocol.Log][]*Log
	covered     map[protocol.Log]bool // by some part
	summary     Summary
	unlisted    int
	done, total int64
}

func newSource(ctx context.Context, b *broker.Broker, out io.Writer, o ExportOptions) (*Source, error) {
	s := &Source{
		Broker: b, Now: o.Clock.Now(), Clock: o.Clock, Logger: o.Log, options: o, file: fileWriter{out: out},
		logs: map[protocol.Log][]*Log{}, covered: map[protocol.Log]bool{}, summary: Summary{Counts: map[string]int64{}},
	}
	s.total = int64(b.Due.CachedInfo().State.Bytes)
	for _, kind := range protocol.Logs() {
		for shard := range b.Shards {
			l := &Log{source: s, stream: b.Log(kind, shard), name: protocol.LogStream(b.Namespace, kind, shard)}
			var err error
			if l.extent, err = l.currentExtent(ctx); err != nil {
				return nil, err
			}
			l.uncounted = l.extent.Bytes
			if kind == protocol.LogProgress || kind == protocol.LogTickets {
				l.uncounted *= 2 // it is read to recover, and again to restate
			}
			s.logs[kind], s.total = append(s.logs[kind], l), s.total+l.uncounted
		}
	}
	return s, nil
}

// Log returns one shard's log.
func (s *Source) Log(kind protocol.Log, shard int) *Log {
	s.covered[kind] = true
	return s.logs[kind][shard]
}

// MainLogs returns each shard's main log, to which a part publishes what its outbox holds.
func (s *Source) MainLogs() (logs []journal.Log) {
	for _, log := range s.logs[protocol.LogMain] {
		logs = append(logs, log)
	}
	return logs
}

// Write adds whole records to a part. An error in writing ends the next read of a log, and the export.
func (s *Source) Write(part string, records []byte) { s.file.write(part, records) }

// WriteRun is Write for a part that has a TimeOf, and so a run for each shard.
func (s *Source) WriteRun(part string, shard int, records []byte) {
	s.file.write(runName(part, shard), records)
}

// Advance adds to the progress some bytes that have been read, other than from a [Log].
func (s *Source) Advance(bytes int64) {
	s.done += bytes
	s.options.Progress(s.done, s.total)
}

// Count adds to the summary's count of the things that a singular noun names.
func (s *Source) Count(noun string, n int) {
	if n > 0 {
		s.summary.Counts[noun] += int64(n)
	}
}

// Salvaging reports whether the export goes on past damage.
func (s *Source) Salvaging() bool { return s.options.Salvage }

// Damage reports something that cannot be read. It returns nil if the export is a salvage, and is to go on.
func (s *Source) Damage(format string, args ...any) error {
	switch finding := fmt.Sprintf(format, args...); {
	case !s.options.Salvage:
		return fmt.Errorf("%w: %s", ErrDamaged, finding)
	case len(s.summary.Damage) == maxDamage:
		s.unlisted++
	default:
		s.summary.Damage = append(s.summary.Damage, finding)
	}
	return nil
}

// checkMarks reports the damage that reading the logs would not show: a lost signing key, or a log that has lost its
// last entries.
func (s *Source) checkMarks(ctx context.Context) error {
	if s.Broker.Deployment.LostKey() {
		if err := s.Damage("%s has lost the key that signs links, so those given out so far will not work", s.Broker.State.Bucket()); err != nil {
			return err
		}
	}
	detector, err := broker.NewDamageDetector(ctx, s.Broker)
	if err != nil && !errors.Is(err, broker.ErrConfigDamaged) { // the config's part reports a key that cannot be read
		return err
	}
	for _, loss := range detector.Losses() {
		if err := s.Damage("%v", loss); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) finishSummary() Summary {
	if s.unlisted > 0 {
		s.summary.Damage = append(s.summary.Damage, fmt.Sprintf("and %d more", s.unlisted))
	}
	return s.summary
}

// checkAllLogsRead keeps a new kind of log from being left out unnoticed.
func (s *Source) checkAllLogsRead() error {
	for kind := range s.logs {
		if !s.covered[kind] {
			return fmt.Errorf("no part of the export reads the %s logs, which is a bug in Sluice", kind)
		}
	}
	return nil
}

// checkUnchanged fails if a service was started after all. One that takes a shard writes to its journal at once.
func (s *Source) checkUnchanged(ctx context.Context) error {
	for _, logs := range s.logs {
		for _, l := range logs {
			x, err := l.currentExtent(ctx)
			if err != nil {
				return err
			}
			if x.Last > l.extent.Last {
				return fmt.Errorf("%s was written during the export: stop every Sluice process on this store, and export again", l.name)
			}
		}
	}
	return nil
}
