package bundler

import (
	"context"
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/pkg/wire"
)

// Part is the input that no dispatcher has taken: what the bundler has yet to pass on, after what the dispatcher
// has added. An import puts it all back in the main logs.
func Part() transfer.Part { return transfer.Part{Name: transfer.Input, Export: export, Import: load} }

func export(ctx context.Context, src *transfer.Source) error {
	for shard := range src.Broker.Shards {
		if err := exportShard(ctx, src, shard); err != nil {
			return err
		}
	}
	return nil
}

func exportShard(ctx context.Context, src *transfer.Source, shard int) error {
	var s *stage
	x, err := src.Recover(ctx, role, shard, func(j *journal.Journal) journal.Stage {
		s = newStage(j, nil, nil)
		return s
	})
	if err != nil {
		return err
	}
	if err := s.Start(src.Now); err != nil {
		if err := src.Damage("the bundler of shard %d: %v", shard, err); err != nil {
			return err
		}
	}
	// The dispatcher is ahead only if the bundler's last commits are lost. An old control must not act again then.
	taken, err := src.Log(wire.LogProgress, shard).Progress(ctx)
	if err != nil {
		return err
	}
	var m wire.Message
	main := src.Log(wire.LogMain, shard)
	return x.Unread(ctx, func(b *journal.Batch) error {
		for offset, rec := range b.Records.From(b.From) {
			at := b.At(offset)
			isMessage, err := format1.Message(rec, &s.decoder, &m)
			// Past damage it is not known which bundles were open. The dispatcher drops a message that it has had.
			bundled := !main.Damaged() && s.replay.covers(at) && (!isMessage || !s.replay.uncommitted(destination{m.Route, m.To}, at))
			if bundled || b.Seq < taken.Upstream || rec.Kind() == record.KindMarker {
				continue
			}
			if !isMessage {
				_, err = routeOf(rec, &s.decoder)
			}
			if err != nil {
				b.Reject(fmt.Errorf("the record at offset %d: %w", offset, err))
				continue
			}
			if src.Write(transfer.Input, rec); isMessage {
				src.Count("waiting message", 1)
			}
		}
		return nil
	})
}

func load(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) error {
	main := t.Inputs(wire.LogMain)
	var d record.Decoder
	for rec := range records {
		route, err := routeOf(rec, &d)
		if err == nil {
			err = main.Add(ctx, t.Config.Shard(route, t.Broker.Shards), rec)
		}
		if err != nil {
			return err
		}
	}
	return main.Finish(ctx)
}

// routeOf returns the route of a message or a control.
func routeOf(rec record.Record, d *record.Decoder) (string, error) {
	var m wire.Message
	if isMessage, err := format1.Message(rec, d, &m); isMessage {
		return m.Route, err
	}
	if rec.Kind() != record.KindControl {
		return "", fmt.Errorf("kind %d does not belong in the main log", rec.Kind())
	}
	var c record.Control
	err := c.Decode(d.Reset(rec.Body()))
	return c.Route, err
}
