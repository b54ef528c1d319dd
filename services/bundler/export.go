package bundler

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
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
	taken, err := src.Log(protocol.LogProgress, shard).Progress(ctx)
	if err != nil {
		return err
	}
	var m wire.Message
	main := src.Log(protocol.LogMain, shard)
	return x.Unread(ctx, func(b *journal.Batch) error {
		for offset, rec := range b.Records.From(b.From) {
			at := b.At(offset)
			// Past damage it is not known which bundles were open. The dispatcher drops a message that it has had.
			passedOn := func(to destination, nth int) bool {
				return !main.Damaged() && s.replay.committed(to, at, nth) || b.Seq < taken.Upstream
			}
			if rec.Kind() == record.KindTopicEvent && s.event.Decode(rec, &s.decoder) == nil {
				exportEvent(src, &s.event, passedOn)
				continue
			}
			isMessage, err := format1.Message(rec, &s.decoder, &m)
			if isMessage && passedOn(destination{m.Route, m.To}, 0) || !isMessage && (!main.Damaged() && s.replay.covers(at) || b.Seq < taken.Upstream) || rec.Kind() == record.KindMarker {
				continue
			}
			if !isMessage {
				_, err = routeOf(rec, &s.decoder)
			}
			if err != nil {
				b.Reject(fmt.Errorf("the record at offset %d: %w", offset, err))
				continue
			}
			src.Write(transfer.Input, rec)
			if isMessage {
				src.Count("waiting message", 1)
			}
		}
		return nil
	})
}

// exportEvent writes an event with the copies that have not been passed on, if it has any.
func exportEvent(src *transfer.Source, ev *record.TopicEvent, passedOn func(to destination, nth int) bool) {
	var left []record.Copy
	for i, c := range ev.Copies {
		if !passedOn(destination{c.Route, ev.To}, i) {
			left = append(left, c)
			if !c.Skipped {
				src.Count("waiting message", 1)
			}
		}
	}
	if len(left) > 0 {
		src.Write(transfer.Input, ev.With(left...))
	}
}

// splitEvent returns, by shard, a record of the event for each that now has any of its routes.
func splitEvent(t *transfer.Target, rec record.Record, d *record.Decoder) (map[int]record.Record, error) {
	var ev record.TopicEvent
	if err := ev.Decode(rec, d); err != nil {
		return nil, err
	}
	copies, split := map[int][]record.Copy{}, map[int]record.Record{}
	for _, c := range ev.Copies {
		shard := t.Config.Shard(c.Route, t.Broker.Shards)
		copies[shard] = append(copies[shard], c)
	}
	for shard := range copies {
		split[shard] = ev.With(copies[shard]...)
	}
	return split, nil
}

func load(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) error {
	main := t.Inputs(protocol.LogMain)
	var d record.Decoder
	for rec := range records {
		if rec.Kind() == record.KindTopicEvent {
			split, err := splitEvent(t, rec, &d)
			for shard, rec := range split {
				err = errors.Join(err, main.Add(ctx, shard, rec))
			}
			if err != nil {
				return err
			}
			continue
		}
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
