package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
)

// WriteTimeout is how long an import tries to store one pack. It outlasts an election.
const WriteTimeout = time.Minute

// Target is an empty store that a file is being imported into. It belongs to one goroutine.
type Target struct {
	Broker *broker.Broker
	Clock  clock.Clock
	Log    *slog.Logger
	// Apply, if set, is a config to apply over the file's.
	Apply *config.Config

	// Config is the store's, and Changes what Apply changed. The first part sets them.
	Config  *config.Snapshot
	Changes configdiff.Changes
	// Notes are for the operator.
	Notes []string
}

// Note adds a sentence to the notes.
func (t *Target) Note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

func storeCommit(ctx context.Context, log journal.Log, c journal.Commit) error {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	err := journal.Store(ctx, log, c)
	if errors.Is(err, journal.ErrFenced) {
		return errors.New("something else has written to the store's logs")
	}
	return err
}

// Inputs writes records to a log that has many writers, on every shard, for its reader to take in order.
type Inputs struct {
	target *Target
	log    protocol.Log
	shards []inputShard
}

type inputShard struct {
	records record.Records
	stored  uint64
}

// Inputs returns the writer of a kind of log. Call its Finish at the end.
func (t *Target) Inputs(log protocol.Log) *Inputs {
	return &Inputs{t, log, make([]inputShard, t.Broker.Shards)}
}

// Add appends a record to a shard's log.
func (in *Inputs) Add(ctx context.Context, shard int, rec record.Record) error {
	s := &in.shards[shard]
	if len(s.records)+len(rec) > record.PackTarget {
		if err := in.flush(ctx, shard); err != nil {
			return err
		}
	}
	s.records = append(s.records, rec...)
	return nil
}

func (in *Inputs) flush(ctx context.Context, shard int) error {
	s := &in.shards[shard]
	if len(s.records) == 0 {
		return nil
	}
	c := journal.Commit{Seq: s.stored + 1, Data: record.Pack{Records: s.records}.Encode()}
	s.records, s.stored = s.records[:0], c.Seq
	return storeCommit(ctx, in.target.Broker.Log(in.log, shard), c)
}

// Finish stores what is left.
func (in *Inputs) Finish(ctx context.Context) error {
	for shard := range in.shards {
		if err := in.flush(ctx, shard); err != nil {
			return err
		}
	}
	return nil
}

// Journal is a shard's new journal, to which a part writes what its stage is to recover from.
type Journal struct {
	*journal.Journal
	log     journal.Log
	machine *journal.Machine
}

// importStage is the stage of a journal that is being imported, on which only these methods are called.
type importStage struct{ journal.Stage }

func (importStage) Restore(uint64, time.Time, record.Records) error { return nil }
func (importStage) Start(time.Time) error                           { return nil }
func (importStage) Flush(time.Time)                                 {}

// Journals claims a service's journal on every shard. Call [Journal.StoreFull] after each write, and
// [Journals.Finish] at the end.
func (t *Target) Journals(ctx context.Context, role service.Role) (Journals, error) {
	all := make(Journals, t.Broker.Shards)
	for shard := range all {
		log := t.Broker.Log(role.Journal, shard)
		logs := journal.Shard{Input: t.Broker.Log(role.Input, shard), Journal: log, Owner: rand.Text()[:13], Leased: func() bool { return true }}
		claiming, cancel := context.WithTimeout(ctx, WriteTimeout)
		m, err := journal.Recover(claiming, logs, t.Clock.Now, func(*journal.Journal) journal.Stage { return importStage{} })
		cancel()
		if err != nil {
			return nil, err
		}
		if m.Journal().Inherited() {
			return nil, fmt.Errorf("the stream %s is not empty", protocol.LogStream(t.Broker.Namespace, role.Journal, shard))
		}
		m.Journal().Own.Hold(1, 1) // so that no commit says that those before it may be cut
		all[shard] = &Journal{m.Journal(), log, m}
	}
	return all, nil
}

// StoreFull stores the commits that are full.
func (j *Journal) StoreFull(ctx context.Context) error {
	for j.Seq() > j.Committed()+1 {
		c, _ := j.machine.TakeCommit(time.Time{})
		if err := storeCommit(ctx, j.log, c); err != nil {
			return err
		}
		j.machine.Stored()
	}
	return nil
}

// Journals has a service's journals, by shard.
type Journals []*Journal

// Finish stores what is left.
func (js Journals) Finish(ctx context.Context) error {
	for _, j := range js {
		j.Seal()
		if err := j.StoreFull(ctx); err != nil {
			return err
		}
	}
	return nil
}
