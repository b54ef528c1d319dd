// Package connectortest has what the tests of connectors share: real servers on loopback, and ways to send to them.
package connectortest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Main runs a package's tests, and fails them if they leave a goroutine behind.
func Main(m *testing.M) {
	// No test can look up a name, or be sent through a proxy that it did not set up.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the tests use no DNS")
	}}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		os.Unsetenv(name)
		os.Unsetenv(strings.ToLower(name))
	}
	goleak.VerifyTestMain(m)
}

func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Gate counts its calls, and answers with Decide if that is set.
type Gate struct {
	Decide         func() error
	Passes, Writes atomic.Int32
}

func (g *Gate) Pass(context.Context) error {
	g.Passes.Add(1)
	if g.Decide != nil {
		return g.Decide()
	}
	return nil
}

func (g *Gate) Wrote() { g.Writes.Add(1) }

// Clock moves only when told to.
type Clock struct{ offset atomic.Int64 }

func (c *Clock) Now() time.Time          { return time.Unix(1_800_000_000, c.offset.Load()) }
func (c *Clock) Advance(d time.Duration) { c.offset.Add(int64(d)) }

// Open returns the connector "c" of the route "r", which is closed with the test.
func Open(t testing.TB, kind func(*connector.Spec) connector.Connector, r config.Route, c config.Connector, o connector.Options) connector.Connector {
	c.Name = "c"
	conn := kind(connector.NewSpec("r", &r, &c, o))
	t.Cleanup(conn.Close)
	return conn
}

func Bundled(maxBytes config.Size) config.Route {
	return config.Route{Bundle: &config.Bundle{MaxBytes: maxBytes}}
}

const Recipient = "ann@example.org"

var requestCount atomic.Int64

func Request(to string, payloads ...string) *connector.Request {
	r := &connector.Request{WebhookID: fmt.Sprint("msg_", requestCount.Add(1)), Route: "r", To: to}
	for i, p := range payloads {
		r.Messages = append(r.Messages, connector.Message{ID: fmt.Sprint("m", i), Payload: []byte(p)})
	}
	return r
}

// Expect sends r, and fails the test unless the outcome is of this kind.
func Expect(t testing.TB, c connector.Connector, r *connector.Request, want connector.Kind) connector.Outcome {
	t.Helper()
	g := &Gate{}
	out := c.Send(t.Context(), r, g)
	if out.Kind != want {
		t.Fatalf("got %+v, want %s", out, want)
	}
	if g.Passes.Load() > 1 || g.Writes.Load() != g.Passes.Load() || r.Messages != nil {
		t.Fatalf("%d passes, %d writes, %d messages kept", g.Passes.Load(), g.Writes.Load(), len(r.Messages))
	}
	return out
}

// Text returns a payload with this text.
func Text(s string) string { return string(gjson.AppendJSONString([]byte(`{"text":`), s)) + "}" }

func Hello() *connector.Request { return Request(Recipient, `{"text":"hello"}`) }

// Drain sends the payloads as a dispatcher would, cutting each request to what fits.
func Drain(t testing.TB, c connector.Connector, payloads []string) {
	t.Helper()
	for len(payloads) > 0 {
		n := len(payloads)
		if out := c.Send(t.Context(), Request(Recipient, payloads...), &Gate{}); out.Kind != connector.Delivered {
			if out.Kind != connector.Oversize || out.Fits < 1 || out.Fits >= n {
				t.Fatalf("%d messages: %+v", n, out)
			}
			n = out.Fits
			Expect(t, c, Request(Recipient, payloads[:n]...), connector.Delivered)
		}
		payloads = payloads[n:]
	}
}

func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.300q lacks %q", text, part)
		}
	}
}

// Inbox is a list that a server adds to while a test reads it.
type Inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

func (b *Inbox[T]) Add(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items = append(b.items, item)
}

func (b *Inbox[T]) All() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.items
}

func (b *Inbox[T]) Last() T {
	all := b.All()
	return all[len(all)-1]
}
