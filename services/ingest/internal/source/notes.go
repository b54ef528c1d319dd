package source

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/wire"
)

// A note is an entry of the state bucket, source.NAME.STREAM with the stream's name in hex. It is written
// before the consumer is made and deleted after the consumer is, so none is ever orphaned. The time at
// which it was written is where "start: new" starts, however much later the stream or its consumer is made.
const (
	notePrefix  = "source."
	noteTimeout = 10 * time.Second
)

func noteKey(route, stream string) string {
	return notePrefix + route + "." + hex.EncodeToString([]byte(stream))
}

// consumerName keeps the name's case, as names that differ only in that are different routes.
func consumerName(ns wire.Namespace, name string) string {
	if policy, ok := strings.CutPrefix(name, policyPrefix); ok {
		return ns.Name("commands") + "_" + policy
	}
	return ns.Name("source") + "_" + name
}

// Note makes sure that whatever arrives on a configured source from now on will be delivered, and removes
// the consumers of sources that are gone. If it cannot, it logs why, and Run tries again.
func (s *Sources) Note(ctx context.Context) { s.note(ctx) }

func (s *Sources) note(ctx context.Context) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.env.Config.Current()
	changed := changedSources(s.noted, current)
	bounded, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	var err error
	for route, source := range changed {
		if source != nil && err == nil {
			err = s.write(bounded, noteKey(route, source.Stream))
		}
	}
	if err == nil && (s.noted == nil || len(changed) > 0) {
		err = s.sweep(bounded)
	}
	if err == nil {
		s.noted = current
	} else if ctx.Err() == nil {
		s.env.Log.Warn("cannot bring the sources' consumers in line with the config; trying again", "error", err)
	}
	return err == nil
}

func (s *Sources) write(ctx context.Context, key string) error {
	if _, err := s.env.Broker.State.Create(ctx, key, []byte("1")); !errors.Is(err, jetstream.ErrKeyExists) {
		return err
	}
	return nil
}

// sweep removes the consumers, and then the notes, that no route needs.
func (s *Sources) sweep(ctx context.Context) error {
	b := s.env.Broker
	notes, err := s.notes(ctx)
	if err != nil || len(notes) == 0 {
		return err
	}
	// Another replica may have noted a source that this one has not heard of yet.
	if err := s.env.Config.Sync(ctx); err != nil {
		return err
	}
	var failed []error
	for _, note := range notes {
		route, encoded, _ := strings.Cut(strings.TrimPrefix(note.Key(), notePrefix), ".")
		stream, _ := hex.DecodeString(encoded)
		if s.wanted(route, string(stream)) {
			continue
		}
		err := b.JS.DeleteConsumer(ctx, string(stream), consumerName(b.Namespace, route))
		if err == nil || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			err = b.State.Delete(ctx, note.Key(), jetstream.LastRevision(note.Revision()))
		}
		if err != nil && !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			failed = append(failed, fmt.Errorf("removing the consumer of %s from %s: %w", route, stream, err))
		}
	}
	return errors.Join(failed...)
}

func (s *Sources) wanted(route, stream string) bool {
	source := sourceOf(s.env.Config.Current(), route)
	return source != nil && source.Stream == stream
}

func (s *Sources) notes(ctx context.Context) (notes []jetstream.KeyValueEntry, err error) {
	watcher, err := s.env.Broker.State.Watch(ctx, notePrefix+">")
	if err != nil {
		return nil, err
	}
	complete := false
	for entry := range watcher.Updates() { // closed by Stop, or when ctx ends
		if entry == nil {
			complete = true
			_ = watcher.Stop() // it fails only if the watch has ended already
		} else if !complete && entry.Operation() == jetstream.KeyValuePut {
			notes = append(notes, entry)
		}
	}
	if !complete {
		return nil, errors.New("listing the sources did not finish")
	}
	return notes, nil
}
