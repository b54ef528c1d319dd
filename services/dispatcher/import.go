package dispatcher

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// loader writes the dispatcher's part of a file to the journals of the shards on which its routes now are.
// It keeps nothing of the messages.
type loader struct {
	target   *transfer.Target
	journals transfer.Journals
	txs      []*route.Tx

	// successors are the shards that have the routes of the old shard which is being read.
	successors map[int]bool
	body       record.Record // of the message whose event is next
	// shared has the last event's record for each shard, which takes it with the first of its copies.
	shared  []route.SharedBody
	decoder record.Decoder
}

func load(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) (err error) {
	l := &loader{target: t, successors: map[int]bool{}}
	l.journals, err = t.Journals(ctx, role)
	if err != nil {
		return err
	}
	for _, j := range l.journals {
		l.txs = append(l.txs, route.NewTx(j.Journal))
	}
	for rec := range records {
		if err := l.take(ctx, rec); err != nil {
			return err
		}
	}
	return l.journals.Finish(ctx)
}

func (l *loader) shardOf(name string) int { return route.Shard(l.target.Config, name, len(l.txs)) }

func (l *loader) take(ctx context.Context, rec record.Record) error {
	switch {
	case rec.Kind() == kindShard:
		var start shardStart
		err := transfer.Decode(rec, kindShard, start.fields)
		for shard, tx := range l.txs {
			// The next commit says so before it holds any of this old shard's bundles.
			l.journals[shard].Seal()
			tx.BundleBase = max(tx.BundleBase, start.bundleCeiling)
		}
		clear(l.successors)
		return err
	case rec.Kind() == kindRoute:
		var name string
		err := transfer.Decode(rec, kindRoute, func(c record.Codec) { c.Text(&name) })
		l.successors[l.shardOf(name)] = true
		return err
	case rec.Kind() == record.KindTopicEvent:
		l.shared = slices.Repeat([]route.SharedBody{{Record: rec}}, len(l.txs))
		return nil
	case format1.IsMessage(rec):
		l.body = rec
		return nil
	}
	name, e, err := event.Decode(rec, &l.decoder)
	if err != nil {
		return err
	}
	if name != "" {
		return l.write(ctx, l.shardOf(name), name, e, len(rec))
	}
	// Format 1 did not always store whose a remembered id was, so it may be that of any route of the old shard.
	for shard := range l.successors {
		if err := l.write(ctx, shard, name, e, len(rec)); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) write(ctx context.Context, shard int, name string, e event.Event, size int) error {
	// The file's steady times are wall-clock times, so that is where the new timeline stands.
	tx, now := l.txs[shard], record.Instant(l.target.Clock.Now())
	tx.Now, tx.Wall = now, now
	switch m, isMessage := e.(*event.Updated); {
	case isMessage && m.ListSize != 0 && l.body == nil && l.shared != nil:
		tx.WriteCopy(name, m, size, &l.shared[shard])
	case isMessage != (l.body != nil):
		return fmt.Errorf("%w: a message of the route %s is parted from its payload", record.ErrCorrupt, name)
	case isMessage:
		tx.LoadMessage(name, m, size, l.body)
		l.body = nil
	default:
		tx.Load(name, e)
	}
	return l.journals[shard].StoreFull(ctx)
}
