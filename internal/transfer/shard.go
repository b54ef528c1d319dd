package transfer

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
)

// Shard is a stage that has been recovered for an export. It has not been started.
type Shard struct {
	Journal *journal.Journal
	// Tail is set if the role has TailKinds.
	Tail *journal.Tail

	source  *Source
	logs    [3]*Log // by side
	stage   *exportStage
	machine *journal.Machine
}

// exportStage is a stage that does no work of its own: it only recovers, and cleans.
type exportStage struct {
	journal.Stage
	own     *Log
	consume func(*journal.Batch)
}

func (e *exportStage) Restore(seq uint64, stored time.Time, records record.Records) error {
	if err := e.Stage.Restore(seq, stored, records); err != nil {
		return e.own.damage("commit %d: %v", seq, err)
	}
	return nil
}

func (*exportStage) Start(time.Time) error                   { return nil }
func (*exportStage) Flush(time.Time)                         {}
func (e *exportStage) Consume(_ time.Time, b *journal.Batch) { e.consume(b) }

// readOnlyJournal is a journal whose last commit has been looked up. It accepts the commit with which recovery claims a
// journal, and stores nothing.
type readOnlyJournal struct {
	*Log
	last journal.Entry
}

func (c readOnlyJournal) Last(context.Context) (journal.Entry, error) { return c.last, nil }

func (c readOnlyJournal) Append(_ context.Context, _ []byte, after uint64) (uint64, error) {
	return after + 1, nil
}

// Read reports as damage the commits that are missing or cannot be decoded.
func (c readOnlyJournal) Read(ctx context.Context, from uint64, yield func(journal.Entry) bool) error {
	if c.last.Seq == 0 {
		return nil
	}
	more := true
	return c.scanContiguous(ctx, from, func(e journal.Entry) error {
		if _, err := journal.ProgressOf(e); err != nil {
			return c.damage("%v", err)
		}
		more = more && yield(e)
		return nil
	})
}

// Get passes over a commit that cannot be decoded, as Read does.
func (c readOnlyJournal) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	e, err := c.Log.Get(ctx, seq)
	if _, undecodable := journal.ProgressOf(e); err == nil && undecodable != nil {
		err = journal.ErrNotFound
	}
	return e, err
}

// Recover rebuilds one shard's stage from its journal, as an owner would.
func (s *Source) Recover(ctx context.Context, role service.Role, shard int, newStage func(*journal.Journal) journal.Stage) (*Shard, error) {
	own := s.Log(role.Journal, shard)
	last, err := own.Last(ctx)
	// A journal that is replayed has this reported then.
	if err == nil && last.Seq < own.extent.Last && (role.Stateless || last.Seq == 0) {
		err = own.damage("no commit after %d can be read, of %d", last.Seq, own.extent.Last)
	}
	if err != nil {
		return nil, err
	}
	x := &Shard{source: s, logs: [...]*Log{journal.Input: s.Log(role.Input, shard), journal.Own: own, journal.Upstream: nil}}
	logs := journal.Shard{
		Input: x.logs[journal.Input], Journal: readOnlyJournal{own, last}, Stateless: role.Stateless, Owner: "export", Leased: func() bool { return true },
	}
	if role.TailKinds != nil {
		x.Tail = journal.NewTail(logs.Journal, role.TailKinds)
		logs.Tail = x.Tail
	}
	if role.Upstream != "" {
		x.logs[journal.Upstream] = s.Log(role.Upstream, shard)
		logs.Upstream = x.logs[journal.Upstream]
	}
	x.machine, err = journal.Recover(ctx, logs, func() time.Time { return s.Now }, func(j *journal.Journal) journal.Stage {
		x.Journal, x.stage = j, &exportStage{Stage: newStage(j), own: own}
		return x.stage
	})
	return x, err
}

// Restate has the stage clean every entry of one of its logs, and hands over the commits that this makes.
// They hold all that the stage still needed there. take must keep no part of them.
func (x *Shard) Restate(ctx context.Context, side journal.Side, take func(seq uint64, records record.Records) error) error {
	log, now := x.logs[side], x.source.Now
	return log.Packs(ctx, func(seq uint64, records record.Records) error {
		// A stage can only have trouble with a record that it had trouble with as it recovered, which was reported.
		if err := x.stage.Relocate(now, side, seq, records.From(0)); err != nil && !log.damaged {
			if err := log.damage("entry %d: %v", seq, err); err != nil {
				return err
			}
		}
		for c, ok := x.machine.TakeCommit(now); ok; c, ok = x.machine.TakeCommit(now) {
			p, err := record.DecodePack(c.Data)
			if err == nil {
				err = take(c.Seq, p.Records)
			}
			if err != nil {
				return err
			}
			x.machine.Stored()
		}
		return nil
	})
}

// Unread hands over the input that the stage has yet to take, less what its writers stored twice. An entry that
// cannot be decoded, or that take rejects, is damage, and a salvage keeps it with the packs that were set aside.
func (x *Shard) Unread(ctx context.Context, take func(*journal.Batch) error) error {
	input, nothing := x.logs[journal.Input], record.Pack{}.Encode()
	var failed error
	x.stage.consume = func(b *journal.Batch) { failed = cmp.Or(failed, take(b)) }
	return input.scanContiguous(ctx, x.machine.NextInput(), func(e journal.Entry) error {
		// Empty packs stand in for those that a salvage has passed over.
		for x.machine.NextInput() < e.Seq {
			if _, err := x.machine.Consume(x.source.Now, journal.Entry{Seq: x.machine.NextInput(), Data: nothing}); err != nil {
				return err
			}
		}
		rejected, err := x.machine.Consume(x.source.Now, e)
		err = cmp.Or(err, rejected)
		if err != nil && failed == nil {
			x.source.quarantine(e.Data)
			return input.damage("entry %d: %v", e.Seq, err)
		}
		return failed
	})
}
