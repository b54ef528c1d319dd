package escalator

import (
	"context"
	"encoding/json"
	"math"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// The escalator's part of an export holds tickets and outcomes as the tickets log does, the commands that no
// escalator has taken, and these.
const (
	partName = "tickets"

	// kindFollowUp is a [ladder.Outgoing] of which only the follow-ups are left to do.
	kindFollowUp record.Kind = 120
	// kindDueEvent is a due event's JSON.
	kindDueEvent record.Kind = 121
)

// Part is the tickets, their outcomes and their due events. It must be exported before the input, to which it
// adds the notices that had yet to be published.
func Part() transfer.Part {
	return transfer.Part{Name: partName, Export: exportPart, Import: importPart}
}

// exporter exports the shards one by one, and then the due events.
type exporter struct {
	src *transfer.Source
	// unsent has the due events that may not be in their stream, in order, and missing the ids of those not found there.
	unsent  []*wire.DueEvent
	missing map[string]bool
}

func exportPart(ctx context.Context, src *transfer.Source) error {
	e := &exporter{src: src, missing: map[string]bool{}}
	for shard := range src.Broker.Shards {
		if err := e.shard(ctx, shard); err != nil {
			return err
		}
	}
	lost, err := src.Broker.ScanDue(ctx, func(m broker.Scanned) error {
		src.Advance(int64(len(m.Data)))
		var event wire.DueEvent
		if json.Unmarshal(m.Data, &event) != nil {
			return src.Damage("%s: message %d is not a due event", src.Broker.Namespace.DueStream(), m.Seq)
		}
		delete(e.missing, event.ID)
		e.writeDue(m.Data)
		return nil
	})
	if err == nil && lost > 0 {
		err = src.Damage("%s: %d of the due events cannot be read", src.Broker.Namespace.DueStream(), lost)
	}
	for _, event := range e.unsent {
		if e.missing[event.ID] {
			e.writeDue(ladder.AppendEvent(nil, event))
		}
	}
	return err
}

func (e *exporter) writeDue(event []byte) {
	e.writeBytes(kindDueEvent, event)
	e.src.Count("due event", 1)
}

func (e *exporter) writeBytes(kind record.Kind, body []byte) {
	e.src.Write(partName, transfer.Encode(kind, func(c record.Codec) { c.Bytes(&body) }))
}

func (e *exporter) shard(ctx context.Context, index int) error {
	src := e.src
	// Whatever the new store has no room for, it drops by its own rules.
	tickets := ladder.New(ladder.Options{MaxUnopenedBytes: math.MaxInt, MaxArchiveBytes: math.MaxInt})
	_ = tickets.Configure(src.Config, record.Instant(src.Now)) // tickets are kept even if their policy cannot be used
	var s *stage
	x, err := src.Recover(ctx, role, index, func(j *journal.Journal) journal.Stage {
		s = newStage(j, stageConfig{tickets: tickets, shards: src.Broker.Shards})
		return s
	})
	if err != nil {
		return err
	}
	if err := s.Start(src.Now); err != nil {
		if err := src.Damage("the escalator of shard %d: %v", index, err); err != nil {
			return err
		}
	}
	if err := e.outbox(ctx, index, s.outbox); err != nil {
		return err
	}
	err = x.Restate(ctx, journal.Own, func(_ uint64, records record.Records) error {
		for _, rec := range records.From(0) {
			if rec.Kind() == ladder.KindOutgoing {
				continue
			}
			src.Write(partName, rec)
			if ladder.IsTicket(rec) {
				src.Count("ticket", 1)
			} else {
				src.Count("SLA record", 1)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return x.Unread(ctx, func(b *journal.Batch) error {
		for _, rec := range b.Records.From(b.From) {
			if rec.Kind() == record.KindMarker {
				continue
			}
			if err := decodeCommand(rec, &s.decoder, new(wire.Command)); err != nil {
				b.Reject(err)
				continue
			}
			src.Write(partName, rec)
			src.Count("unread ticket command", 1)
		}
		return nil
	})
}

// outbox sends what is unsent as an owner would, but to the export's main logs. Their reader then drops what had
// been published already.
func (e *exporter) outbox(ctx context.Context, index int, o *outbox.Outbox) error {
	sender := mainSender(index, e.src.MainLogs())
	for b := range o.Unsent {
		if !b.Side {
			if err := sender.Publish(ctx, b); err != nil {
				return err
			}
			continue
		}
		for _, item := range b.Items {
			if b.Target == followUpLane {
				e.writeBytes(kindFollowUp, item.Body)
			} else {
				event := &outgoingOf(item.Body).Event
				e.unsent, e.missing[event.ID] = append(e.unsent, event), true
			}
		}
	}
	return nil
}
