package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
)

// A source's stream and consumer are not Sluice's to move. So an export holds the time of the first message that had
// not been acknowledged, and an import puts that in the registration. A time serves for the same stream, for a copy or
// mirror of it, and for a new one, whose sequences all differ.
const (
	partName     = "sources"
	kindPosition = record.KindPrivate
)

// Part is how far each source had been read.
func Part() transfer.Part {
	return transfer.Part{Name: partName, Export: exportPart, Import: importPart}
}

type position struct {
	name, stream string
	// start is where to read on from; the zero time for the stream's beginning.
	start  time.Time
	unread uint64
}

func (p *position) fields(c record.Codec) {
	c.Text(&p.name)
	c.Text(&p.stream)
	c.Time(&p.start)
	record.Number(c, &p.unread)
}

// startOf is where a new consumer starts, or the zero time for the stream's beginning.
func startOf(registration jetstream.KeyValueEntry, source *config.Source) time.Time {
	if imported, err := time.Parse(time.RFC3339Nano, string(registration.Value())); err == nil {
		return imported
	}
	if source.Start == config.StartAll {
		return time.Time{}
	}
	return registration.Created()
}

func exportPart(ctx context.Context, src *transfer.Source) error {
	sources := changedSources(nil, src.Config)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		p := position{name: name, stream: sources[name].Stream}
		registration, err := src.Broker.State.Get(ctx, registrationKey(name, p.stream))
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			continue // no ingest has seen it yet
		}
		if err == nil {
			p.start = startOf(registration, sources[name])
			err = p.advance(ctx, src.Broker)
		}
		if err != nil {
			return fmt.Errorf("finding how far %s has read the stream %s: %w", describe(name), p.stream, err)
		}
		src.Write(partName, transfer.Encode(kindPosition, p.fields))
	}
	return nil
}

// findConsumer returns nil for the stream or the consumer if it does not exist.
func findConsumer(ctx context.Context, b *broker.Broker, name, streamName string) (jetstream.Stream, *jetstream.ConsumerInfo, error) {
	stream, err := b.JS.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	consumer, err := stream.Consumer(ctx, consumerName(b.Namespace, name))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return stream, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	return stream, consumer.CachedInfo(), nil
}

// advance moves the position past what the source's consumer has had acknowledged, if there is one.
func (p *position) advance(ctx context.Context, b *broker.Broker) error {
	stream, consumer, err := findConsumer(ctx, b, p.name, p.stream)
	if consumer == nil {
		return err
	}
	p.unread = consumer.NumPending + uint64(consumer.NumAckPending)
	if consumer.AckFloor.Consumer == 0 {
		return nil
	}
	switch next, err := stream.GetMsg(ctx, consumer.AckFloor.Stream+1, jetstream.WithGetMsgSubject(">")); {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		p.start = stream.CachedInfo().State.LastTime.Add(time.Nanosecond)
	case err != nil:
		return err
	default:
		p.start = next.Time
	}
	return nil
}

func importPart(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) error {
	positions := map[string]position{}
	for rec := range records {
		var p position
		if err := transfer.Decode(rec, kindPosition, p.fields); err != nil {
			return err
		}
		positions[registrationKey(p.name, p.stream)] = p
	}
	sources := changedSources(nil, t.Config)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		key := registrationKey(name, sources[name].Stream)
		p, known := positions[key]
		stream, consumer, err := findConsumer(ctx, t.Broker, name, sources[name].Stream)
		if err == nil && known {
			_, err = t.Broker.State.PutString(ctx, key, p.start.Format(time.RFC3339Nano))
		}
		if err != nil {
			return err
		}
		note := fmt.Sprintf("The stream %s, which %s reads, ", sources[name].Stream, describe(name))
		if stream == nil {
			note += "is not in this NATS, and an export does not hold it. Once it is made or copied here, reading "
		} else {
			note += "is here. Reading "
		}
		switch {
		case consumer != nil:
			note += "goes on where its consumer " + consumer.Name + " stands."
		case !known:
			note += "starts as its `start` says."
		case p.start.IsZero():
			note += "starts at its first message."
		default:
			note += "goes on from what it stored at " + p.start.Format(time.RFC3339Nano) + "."
		}
		if stream == nil && p.unread > 0 {
			note += fmt.Sprintf(" The old stream had %d unread.", p.unread)
		}
		t.Note("%s", note)
	}
	return nil
}

func describe(name string) string {
	if policy, ok := strings.CutPrefix(name, policyPrefix); ok {
		return "the policy " + policy
	}
	return "the route " + name
}
