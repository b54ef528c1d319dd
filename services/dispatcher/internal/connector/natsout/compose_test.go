package natsout

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestAMessagesFieldsAndHeadersArePassedOn(t *testing.T) {
	var got ct.Inbox[*nats.Msg]
	c := openNATS(t, config.Route{}, ct.StartNATS(t, func(m *nats.Msg) {
		got.Add(m)
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{micro.ErrorCodeHeader: {"ESME_RTHROTTLED"}, "retry-after": {"7"}}})
	}))
	out := ct.Expect(t, c, &connector.Request{WebhookID: "msg_1", To: "ann", Messages: []connector.Message{{
		ID: "a\r\nb", Tag: "spring", Priority: 1, Payload: []byte("\x08\xac\x02"), ContentType: "application/protobuf",
		Headers: wire.Headers{{Name: "ce-id", Value: "1"}, {Name: "ce-id", Value: "2"}},
	}}}, connector.Throttled)
	want := nats.Header{
		"Nats-Msg-Id": {"msg_1"}, "Sluice-To": {"ann"}, "Sluice-Id": {"a  b"}, "Sluice-Tag": {"spring"}, "Sluice-Priority": {"1"},
		"Content-Type": {"application/protobuf"}, "ce-id": {"1", "2"},
	}
	if diff := cmp.Diff(want, got.Last().Header); diff != "" || string(got.Last().Data) != "\x08\xac\x02" || out.Hold != 7*time.Second {
		t.Errorf("sent %q, and held for %s\n%s", got.Last().Data, out.Hold, diff)
	}
}

func TestAValueStaysOneTokenOfASubject(t *testing.T) {
	nc := ct.StartNATS(t, nil)
	var got ct.Inbox[string]
	ct.Must(nc.Subscribe("out.*", func(m *nats.Msg) { got.Add(m.Subject); _ = m.Respond(nil) }))
	open := func(subject string) connector.Connector {
		return ct.Open(t, on(nc), ct.Bundled(0), config.Connector{NATS: &config.NATS{Subject: subject}}, connector.Options{Namespace: "ours"})
	}
	for to, want := range map[string]string{"ann@a.b": "out.ann@a%2Eb", "> *\r\nPUB x": "out.%3E%20%2A%0D%0APUB%20x", "ü%2E": "out.ü%252E"} {
		ct.Expect(t, open("out.{{.to}}"), ct.Request(to, "1", "2"), connector.Delivered)
		if got.Last() != want {
			t.Errorf("%q went to %q", to, got.Last())
		}
	}
	c := open("{{.payload.a}}.{{.payload.b}}")
	for payload, says := range map[string]string{
		`{"a":"ours","b":"internal"}`: "Sluice itself", `{"a":"_INBOX","b":"x"}`: "NATS itself", `{"a":"out","b":""}`: "words joined by dots",
		`{"a":"out"}`: ".payload.b is missing", `{"a":"out","b":"` + strings.Repeat("x", 5000) + `"}`: "at most",
	} {
		ct.Contains(t, ct.Expect(t, c, ct.Request("", payload), connector.Dead).Detail, says)
	}
	ct.Expect(t, c, ct.Request("", `{"a":"out","b":"1"}`, `{"a":"out","b":"2"}`), connector.Oversize)
	// Nobody listens on %24JS.API. As the message chose that subject, the connector is not blamed.
	ct.Contains(t, ct.Expect(t, c, ct.Request("", `{"a":"$JS","b":"API"}`), connector.Retry).Detail, "no responders")
}
