package broker_test

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
)

// guarded joins as a new process would. leave stores its marks.
func guarded(t *testing.T, server *broker.Embedded) (b *broker.Broker, guard *broker.DamageDetector, leave func()) {
	b = brokertest.Join(t, server, 1)
	guard, err := broker.NewDamageDetector(t.Context(), b)
	must(t, err)
	return b, guard, func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		guard.Run(ended)
	}
}

// setBack makes a log end at that entry, as if the rest had never been.
func setBack(t *testing.T, b *broker.Broker, log protocol.Log, entries int) {
	stream, err := b.JS.Stream(t.Context(), protocol.LogStream(b.Namespace, log, 0))
	must(t, err)
	must(t, b.JS.DeleteStream(t.Context(), stream.CachedInfo().Config.Name))
	_, err = b.JS.CreateStream(t.Context(), stream.CachedInfo().Config)
	must(t, err)
	for range entries {
		_, err := b.JS.Publish(t.Context(), protocol.LogSubject(b.Namespace, log, 0), nil)
		must(t, err)
	}
}

func appendSome(t *testing.T, log journal.Log, n int) {
	for range n {
		_, err := log.Append(t.Context(), nil, journal.Anywhere)
		must(t, err)
	}
}

func TestALostTailIsRememberedAfterTheLogHasGrownBack(t *testing.T) {
	t.Parallel()
	server, ctx := brokertest.Server(t), t.Context()
	b, _, leave := guarded(t, server)
	appendSome(t, b.Log(protocol.LogMain, 0), 5)
	setBack(t, b, protocol.LogMain, 2)
	_, err := b.Log(protocol.LogMain, 0).Append(ctx, nil, journal.Anywhere)
	wantError(t, err, "has lost its entries 3 to 5")
	leave()

	setBack(t, b, protocol.LogMain, 9)
	b, guard, _ := guarded(t, server)
	log, read := b.Log(protocol.LogMain, 0), 0
	if err := log.Read(ctx, 1, func(journal.Entry) bool { read++; return true }); read != 2 || !errors.Is(err, journal.ErrGap) {
		t.Errorf("read %d entries, and then: %v", read, err)
	}
	if _, err := log.Get(ctx, 3); !errors.Is(err, journal.ErrNotFound) || len(guard.Losses()) != 1 {
		t.Errorf("fetching a lost entry: %v; the losses are %v", err, guard.Losses())
	}
}

func TestHistoryCarriesOnAfterALostTail(t *testing.T) {
	t.Parallel()
	b, guard, _ := guarded(t, brokertest.Server(t))
	log := b.Log(protocol.LogHistory, 0)
	appendSome(t, log, 5)
	setBack(t, b, protocol.LogHistory, 2)
	if _, err := log.Append(t.Context(), nil, 5); !errors.Is(err, journal.ErrGap) {
		t.Errorf("its writer is told: %v", err)
	}
	if _, err := log.Append(t.Context(), nil, 2); err != nil || len(guard.Losses()) != 0 {
		t.Errorf("going on from where it ends: %v, %v", err, guard.Losses())
	}
}
