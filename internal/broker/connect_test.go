package broker_test

import (
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/protocol"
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

// freezingServer makes a client's connections. Once it is frozen, nothing reads what is written to the first of them.
type freezingServer struct {
	server         *broker.Embedded
	dialed, frozen atomic.Bool
}

func (s *freezingServer) InProcessConn() (net.Conn, error) { return s.wrap(s.server.InProcessConn()) }

func (s *freezingServer) Dial(network, address string) (net.Conn, error) {
	return s.wrap(net.Dial(network, address)) //nolint:noctx // the client's interface has no context
}

func (s *freezingServer) wrap(conn net.Conn, err error) (net.Conn, error) {
	if err != nil || s.dialed.Swap(true) {
		return conn, err
	}
	unread, _ := net.Pipe()
	return freezingConn{conn, unread, &s.frozen}, nil
}

type freezingConn struct {
	net.Conn
	unread net.Conn
	frozen *atomic.Bool
}

func (c freezingConn) SetWriteDeadline(at time.Time) error {
	_ = c.unread.SetWriteDeadline(at)
	return c.Conn.SetWriteDeadline(at)
}

func (c freezingConn) Write(p []byte) (int, error) {
	if c.frozen.Load() {
		return c.unread.Write(p)
	}
	return c.Conn.Write(p)
}

// The client holds its lock while it writes. If it kept such a connection, each call would wait for the writes before it to time out.
func TestAConnectionIsLeftOnceAWriteTimesOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		inProcess bool
		bytes     int
	}{
		"a request over TCP":       {false, 10},
		"a request in the process": {true, 10},
		"a pack in the process":    {true, 256 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := &freezingServer{server: brokertest.Server(t)}
			reach := nats.SetCustomDialer(server)
			if c.inProcess {
				reach = nats.InProcessServer(server)
			}
			b, err := broker.Open(t.Context(), broker.Options{
				// Unanswered pings would also end the connection, after several more writes.
				Target:    broker.Target{URL: server.server.URL(), Options: []nats.Option{reach, nats.PingInterval(time.Hour)}},
				Namespace: wire.DefaultNamespace, Shards: 1, Log: brokertest.Logger(t),
			})
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()

			reconnected := b.Conn.StatusChanged(nats.CONNECTED)
			server.frozen.Store(true)
			_ = b.Conn.Publish("anywhere", make([]byte, c.bytes)) // a large one is written at once, and fails
			select {
			case <-reconnected:
			case <-time.After(30 * time.Second):
				t.Fatal("the connection is kept")
			}
			if _, err := b.Log(protocol.LogMain, 0).Extent(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAMalformedMonitorURLDoesNotShowItsPassword(t *testing.T) {
	t.Parallel()
	monitoring := broker.Monitoring{Monitors: []string{"http://monitor:secret%word@127.0.0.1"}}
	_, why, err := broker.NewServers(brokertest.Start(t, 1), monitoring).CheckFsync(t.Context())
	if err != nil || strings.Contains(why, "secret") || !strings.Contains(why, "--nats-monitor") {
		t.Errorf("the reason is %q, and the error %v", why, err)
	}
}
