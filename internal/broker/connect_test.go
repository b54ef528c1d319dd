package broker_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/pkg/wire"
)

// logLines hands over each line that is logged, for as long as there is room.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAReconnectDoesNotLogTheToken(t *testing.T) {
	t.Parallel()
	const token = "the-operators-token"
	server, err := broker.EmbedWithoutFsync(broker.EmbedOptions{
		Dir: t.TempDir(), Listen: "127.0.0.1:0", Namespace: wire.DefaultNamespace, Token: token, Log: brokertest.Logger(t),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	address, lines := strings.TrimPrefix(server.URL(), "nats://"), make(logLines, 100)
	b, err := broker.Open(t.Context(), broker.Options{
		Target: broker.Target{URL: "nats://" + token + "@" + address}, Namespace: wire.DefaultNamespace, Shards: 1, Log: slog.New(slog.NewTextHandler(lines, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()

	if err := b.Conn.ForceReconnect(); err != nil {
		t.Fatal(err)
	}
	for line := ""; !strings.Contains(line, address); {
		select {
		case line = <-lines:
		case <-time.After(30 * time.Second):
			t.Fatal("the log does not say which server was reached")
		}
		if strings.Contains(line, token) {
			t.Errorf("the log has the token: %s", line)
		}
	}
}
