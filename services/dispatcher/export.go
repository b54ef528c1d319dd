package dispatcher

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
)

// The dispatcher's part of an export is, for each shard, a [shardStart], a record of kindRoute for each of its
// routes, and then events that each state something whole, with wall-clock times in place of steady ones. A
// message is its own record, followed by an [event.Updated]. A [record.TopicEvent] is followed by one for each of its copies.
const (
	partName = "routes"

	kindShard record.Kind = 120
	kindRoute record.Kind = 121
)

// Part is the routes' messages, remembered ids and facts. It must be exported before the input, to which it adds.
func Part() transfer.Part { return transfer.Part{Name: partName, Export: export, Import: load} }

type shardStart struct{ bundleCeiling uint64 }

func (s *shardStart) fields(c record.Codec) { record.Number(c, &s.bundleCeiling) }

func export(ctx context.Context, src *transfer.Source) error {
	for index := range src.Broker.Shards {
		e := &exporter{src: src, index: index, bodiless: map[string]int{}}
		if err := e.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// exporter exports one shard. It holds the shard's index, as an owner does, and reads each log in order.
type exporter struct {
	src   *transfer.Source
	index int
	shard *shard

	toWall time.Duration // from the shard's steady time
	// bodiless counts, by route, the messages whose bodies were not found.
	bodiless map[string]int
	// shared is where the last event's record was restated. Its copies may follow in a later commit.
	shared  record.Location
	encoder record.Encoder
	decoder record.Decoder
}

func (e *exporter) run(ctx context.Context) error {
	// Every id in the journal is exported, as only the next owner knows its limits.
	const room = 1 << 50
	s := &shard{index: e.index, remember: dedupe.Limits{For: math.MaxInt64, Count: math.MaxInt, Bytes: room, Share: room, Used: new(atomic.Int64)}}
	s.timeline.injected = true // an export stores no claim, so it cannot read the store's clock
	x, err := e.src.Recover(ctx, role, e.index, func(j *journal.Journal) journal.Stage { return s.open(j, e.src.Now) })
	if err != nil {
		return err
	}
	e.shard, e.toWall = s, record.Instant(e.src.Now).Sub(s.at(e.src.Now))
	if err := e.passReports(ctx, x.Tail); err != nil {
		return err
	}

	e.src.Write(partName, transfer.Encode(kindShard, (&shardStart{s.env.Tx.BundleCeiling()}).fields))
	for _, r := range s.routes.sorted() {
		if name := r.Name(); name != "" {
			e.src.Write(partName, transfer.Encode(kindRoute, func(c record.Codec) { c.Text(&name) }))
		}
	}
	// The cleaner states a message anew when it meets its body, which never lies after its latest full record. So one that is
	// stated anew only when that record is met has lost its body.
	for _, side := range []journal.Side{journal.Upstream, journal.Input, journal.Own} {
		if err := x.Restate(ctx, side, e.take); err != nil {
			return err
		}
	}
	if err := e.reportBodiless(); err != nil {
		return err
	}
	return e.exportUnread(ctx, x)
}

// take writes out a commit in which the shard has stated things anew.
func (e *exporter) take(commit uint64, records record.Records) error {
	var body record.Record
	for offset, rec := range records.From(0) {
		if rec.Kind() == record.KindTopicEvent {
			e.shared = record.Location{Seq: commit, Offset: offset, Size: len(rec)}
			e.src.Write(partName, rec)
			continue
		}
		if format1.IsMessage(rec) {
			body = rec
			continue
		}
		name, stated, err := event.Decode(rec, &e.decoder)
		if err != nil {
			return err
		}
		switch stated := stated.(type) {
		case *event.Clock:
			continue
		case *event.Ended:
			e.src.Count("remembered id", len(stated.Keys))
		case *event.Updated:
			if body != nil {
				e.src.Write(partName, body)
			} else if journal.Side(stated.Side) != journal.Own || stated.Body != e.shared {
				e.bodiless[strings.Clone(name)]++
				continue
			}
			body, stated.Side, stated.Body = nil, 0, record.Location{}
			if stated.DiedAt != 0 {
				e.src.Count("dead letter", 1)
			} else {
				e.src.Count("waiting message", 1)
			}
		}
		event.Shift(stated, e.toWall)
		e.encoder.Reset(e.encoder.Encoded())
		event.Encode(&e.encoder, name, stated)
		e.src.Write(partName, e.encoder.Encoded())
	}
	return nil
}

func (e *exporter) reportBodiless() error {
	for _, name := range slices.Sorted(maps.Keys(e.bodiless)) {
		if err := e.src.Damage("shard %d: the payloads of %d of the messages of the route %s are gone, so those are lost", e.index, e.bodiless[name], name); err != nil {
			return err
		}
	}
	return nil
}
