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

// A registration is a key of the state bucket, source.NAME.STREAM with the stream's name in hex. It is written before
// the consumer is made, and deleted after the consumer is, so no consumer is ever orphaned. "start: new" starts at
// the time when it was written, however much later the stream or the consumer is made.
const (
	registrationPrefix = "source."
	requestTimeout     = 10 * time.Second
)

func registrationKey(name, stream string) string {
	return registrationPrefix + name + "." + hex.EncodeToString([]byte(stream))
}

// consumerName keeps the name's case, as names that differ only in that are different routes.
func consumerName(ns wire.Namespace, name string) string {
	if policy, ok := strings.CutPrefix(name, policyPrefix); ok {
		return ns.Name("commands") + "_" + policy
	}
	return ns.Name("source") + "_" + name
}

// Register makes sure that whatever arrives on a configured source from now on will be delivered, and removes
// the consumers of sources that are gone. If it cannot, it logs why, and Run tries again.
func (s *Sources) Register(ctx context.Context) { s.register(ctx) }

func (s *Sources) register(ctx context.Context) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.env.Config.Current()
	changed := changedSources(s.registered, current)
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	for name, source := range changed {
		if source != nil && err == nil {
			err = s.createRegistration(bounded, registrationKey(name, source.Stream))
		}
	}
	if err == nil && (s.registered == nil || len(changed) > 0) {
		err = s.removeUnused(bounded)
	}
	if err == nil {
		s.registered = current
	} else if ctx.Err() == nil {
		s.env.Log.Warn("cannot bring the sources' consumers in line with the config; trying again", "error", err)
	}
	return err == nil
}

func (s *Sources) createRegistration(ctx context.Context, key string) error {
	if _, err := s.env.Broker.State.Create(ctx, key, []byte("1")); !errors.Is(err, jetstream.ErrKeyExists) {
		return err
	}
	return nil
}

// removeUnused removes the consumers, and then the registrations, of sources that the config no longer has.
func (s *Sources) removeUnused(ctx context.Context) error {
	b := s.env.Broker
	registrations, err := s.registrations(ctx)
	if err != nil || len(registrations) == 0 {
		return err
	}
	// Another replica may have registered a source that this one has not heard of yet.
	if err := s.env.Config.Sync(ctx); err != nil {
		return err
	}
	var failed []error
	for _, registration := range registrations {
		name, encoded, _ := strings.Cut(strings.TrimPrefix(registration.Key(), registrationPrefix), ".")
		stream, _ := hex.DecodeString(encoded)
		if s.isConfigured(name, string(stream)) {
			continue
		}
		err := b.JS.DeleteConsumer(ctx, string(stream), consumerName(b.Namespace, name))
		if err == nil || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			err = b.State.Delete(ctx, registration.Key(), jetstream.LastRevision(registration.Revision()))
		}
		if err != nil && !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			failed = append(failed, fmt.Errorf("removing the consumer of %s from %s: %w", name, stream, err))
		}
	}
	return errors.Join(failed...)
}

func (s *Sources) isConfigured(name, stream string) bool {
	source := sourceOf(s.env.Config.Current(), name)
	return source != nil && source.Stream == stream
}

func (s *Sources) registrations(ctx context.Context) (registrations []jetstream.KeyValueEntry, err error) {
	watcher, err := s.env.Broker.State.Watch(ctx, registrationPrefix+">")
	if err != nil {
		return nil, err
	}
	complete := false
	for entry := range watcher.Updates() { // closed by Stop, or when ctx ends
		if entry == nil {
			complete = true
			_ = watcher.Stop() // it fails only if the watch has ended already
		} else if !complete && entry.Operation() == jetstream.KeyValuePut {
			registrations = append(registrations, entry)
		}
	}
	if !complete {
		return nil, errors.New("listing the sources did not finish")
	}
	return registrations, nil
}
