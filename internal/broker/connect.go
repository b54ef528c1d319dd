package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// Target says how to reach a NATS server.
type Target struct {
	// URL may list several servers, with commas between.
	URL string
	// Options add credentials and TLS.
	Options []nats.Option
	// Domain is the JetStream domain, if any.
	Domain string

	embedded *Embedded // nil for a server in another process
}

// errBadURL stands in for the parser's error, which quotes the URL, password and all.
var errBadURL = errors.New("that is not a URL such as nats://host:4222; percent-encode any punctuation in its password")

func (t Target) dial(options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(t.URL, slices.Concat(options, t.Options, []nats.Option{closeFailedPipes})...)
	if errors.As(err, new(*url.Error)) {
		return nil, errBadURL
	}
	return conn, err
}

// closeFailedPipes has a connection inside the process closed when a write fails. The client does that itself only
// after a large write of which a part has left, and a pipe has no buffer to take that part.
func closeFailedPipes(o *nats.Options) error {
	if o.InProcessServer != nil {
		o.InProcessServer = closingPipes{o.InProcessServer}
	}
	return nil
}

type closingPipes struct{ server nats.InProcessConnProvider }

func (p closingPipes) InProcessConn() (net.Conn, error) {
	conn, err := p.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	return closingPipe{conn}, nil
}

type closingPipe struct{ net.Conn }

func (p closingPipe) Write(data []byte) (int, error) {
	n, err := p.Conn.Write(data)
	if err != nil {
		_ = p.Close() // the client's reader then fails, and reconnects
	}
	return n, err
}

func (t Target) jetStream(conn *nats.Conn) (jetstream.JetStream, error) {
	if t.Domain != "" {
		return jetstream.NewWithDomain(conn, t.Domain)
	}
	return jetstream.New(conn)
}

// api is the prefix of JetStream's API subjects.
func (t Target) api() string {
	if t.Domain != "" {
		return "$JS." + t.Domain + ".API."
	}
	return jetstream.DefaultAPIPrefix
}

// Connection is a NATS connection with its JetStream context.
type Connection struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
}

// connect tries again while the server cannot be reached, but fails at once if it refuses the credentials or TLS.
func connect(ctx context.Context, o Options, role string) (Connection, error) {
	log := o.Log.With("connection", role)
	options := []nats.Option{
		nats.Name(fmt.Sprintf("%s %s", o.Namespace, role)),
		nats.CustomInboxPrefix(protocol.InboxPrefix(o.Namespace)),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.Timeout(time.Second),
		// A silent server is left within about six seconds.
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(2),
		// The client holds its lock while it writes, so every call waits for a server that reads nothing, whatever its
		// context says. Leaving at the first write that times out keeps those waits from adding up.
		nats.FlusherTimeout(5 * time.Second),
		nats.ReconnectOnFlusherError(),
		// A publish that waited out a reconnect could outlive the lease under which it was made.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost NATS", "error", err) }),
		nats.ReconnectHandler(func(c *nats.Conn) { log.Info("reached NATS again", "server", serverOf(c)) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logServerError(log, o.Namespace, err) }),
	}

	var link Connection
	err := await(ctx, log, "NATS", func() (err error) {
		link.Conn, err = o.Target.dial(options...)
		if err != nil && !unreachable(err) {
			return permanentError{fmt.Errorf("connecting to NATS: %w", err)}
		}
		return err
	})
	if err != nil {
		return link, err
	}
	link.JS, err = o.Target.jetStream(link.Conn)
	return link, err
}

// serverOf is the host and port that conn has reached, for the log. The client's redacted URL hides a password, but not a token.
func serverOf(conn *nats.Conn) string {
	u, err := url.Parse(conn.ConnectedUrl())
	if err != nil {
		return ""
	}
	return u.Host
}

// logServerError logs what a server says unasked. Accounts that were set up without topics serve for all else.
func logServerError(log *slog.Logger, ns wire.Namespace, err error) {
	if topics := ns.Topic(">"); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(topics)) {
		log.Warn("events cannot be published over NATS until Sluice's user is given the right to subscribe to their subjects", "subject", topics)
		return
	}
	log.Error("NATS reports an error", "error", err)
}

// unreachable tells a server that is not there from one that turns us away, and from a file that cannot be read.
func unreachable(err error) bool {
	var op *net.OpError
	if errors.As(err, &op) {
		return op.Op != "remote error" // which is how crypto/tls reports the other side's alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.As(err, new(*net.DNSError))
}

// permanentError is an error that trying again will not fix.
type permanentError struct{ error }

func (r permanentError) Unwrap() error { return r.error }

// await calls try until it succeeds or returns a [permanentError], saying now and then what it waits for.
func await(ctx context.Context, log *slog.Logger, what string, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		if err == nil || errors.As(err, new(permanentError)) {
			return err
		}
		if attempt%20 == 0 && ctx.Err() == nil {
			log.Warn("waiting for "+what, "error", err)
		}
		if stop := clock.Pause(ctx, 250*time.Millisecond); stop != nil {
			return fmt.Errorf("waiting for %s: %w", what, errors.Join(stop, err))
		}
	}
}
