// Package brokertest gives a test a deployment of its own on an embedded NATS.
package brokertest

import (
	"log/slog"
	"testing"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/pkg/wire"
)

// Logger writes warnings and errors to the test's output.
func Logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Server starts an embedded NATS on a free loopback port. It stops with the test.
func Server(t testing.TB) *broker.Embedded {
	t.Helper()
	server, err := broker.EmbedWithoutFsync(broker.EmbedOptions{
		Dir: t.TempDir(), Listen: "127.0.0.1:0", Namespace: wire.DefaultNamespace, Log: Logger(t),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// Join opens the default namespace on server, as one more process would.
func Join(t testing.TB, server *broker.Embedded, shards int) *broker.Broker {
	t.Helper()
	b, err := broker.Open(t.Context(), broker.Options{
		Target: server.Target(), Namespace: wire.DefaultNamespace, Shards: shards, Log: Logger(t),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// Start is Join on a new Server.
func Start(t testing.TB, shards int) *broker.Broker {
	t.Helper()
	return Join(t, Server(t), shards)
}
