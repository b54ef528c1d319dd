package natsout

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

func openNATS(t *testing.T, r config.Route, nc *nats.Conn) connector.Connector {
	return ct.Open(t, on(nc), r, config.Connector{NATS: &config.NATS{Subject: "out"}}, connector.Options{})
}

func TestNATSServiceErrorsAreNotSuccess(t *testing.T) {
	var got ct.Inbox[*nats.Msg]
	c := openNATS(t, config.Route{}, ct.StartNATS(t, func(m *nats.Msg) {
		got.Add(m)
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{micro.ErrorCodeHeader: {string(m.Data)}, micro.ErrorHeader: {"why"}}})
	}))
	for code, want := range map[string]connector.Kind{"400": connector.Dead, "401": connector.Fault, "410": connector.Dead, "429": connector.Throttled, "500": connector.Retry, "200": connector.Retry, "true": connector.Retry} {
		ct.Contains(t, ct.Expect(t, c, ct.Request("a\r\nNats-Rollup: all", code), want).Detail, "why")
	}
	if h := got.Last().Header; len(h) != 4 || h.Get("Sluice-To") != "a  Nats-Rollup: all" {
		t.Errorf("header: %v", h)
	}
}

func TestNATSWithNoOneThere(t *testing.T) {
	nc := ct.StartNATS(t, nil)
	c := openNATS(t, config.Route{}, nc)
	before := nc.NumSubscriptions()
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Fault).Detail, "no responders")
	if nc.NumSubscriptions() != before {
		t.Error("the inbox was left subscribed")
	}
	nc.Close()
	ct.Expect(t, c, ct.Hello(), connector.Fault)
}

func TestNATSIntoAStream(t *testing.T) {
	nc := ct.StartNATS(t, nil)
	stream := ct.Must(ct.Must(jetstream.New(nc)).CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out"}, MaxMsgs: 2, MaxMsgSize: 50 << 10, Discard: jetstream.DiscardNew, Storage: jetstream.MemoryStorage,
	}))
	c := openNATS(t, ct.Bundled(0), nc)
	first := ct.Hello()
	repeat := *first
	ct.Expect(t, c, first, connector.Delivered)
	ct.Expect(t, c, &repeat, connector.Delivered)
	if n := ct.Must(stream.Info(t.Context())).State.Msgs; n != 1 {
		t.Errorf("a repeat left %d messages", n)
	}
	large := `"` + strings.Repeat("x", 40<<10) + `"`
	ct.Expect(t, c, ct.Request("", large, large), connector.Oversize)
	ct.Expect(t, c, ct.Request("", ct.Text(strings.Repeat("x", 55<<10))), connector.Dead)
	ct.Expect(t, c, ct.Request("", large), connector.Delivered)
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Fault).Detail, "maximum messages")
}

func TestASubjectThatTheAccountMayNotUseIsAFault(t *testing.T) {
	nc := ct.StartNATS(t, func(*nats.Msg) {})
	open := func(subject string) connector.Connector {
		return ct.Open(t, on(nc), config.Route{}, config.Connector{NATS: &config.NATS{Subject: subject, Timeout: config.Duration(50 * time.Millisecond)}}, connector.Options{})
	}
	if out := open("denied").Send(t.Context(), ct.Hello(), flushingGate{nc}); out.Kind != connector.Fault {
		t.Error(out)
	}
	ct.Expect(t, open("out"), ct.Hello(), connector.Retry)
}

// flushingGate waits for the server to have seen the request before its time-out starts.
type flushingGate struct{ *nats.Conn }

func (flushingGate) Pass(context.Context) error { return nil }
func (g flushingGate) Wrote()                   { _ = g.Flush() }

func on(nc *nats.Conn) func(*connector.Spec) connector.Connector {
	return func(s *connector.Spec) connector.Connector { return New(s, nc) }
}
