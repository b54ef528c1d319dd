package sluicetest_test

import (
	"net/http"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

func TestBytesAndHeadersPassFromAStreamToASubject(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  orders:
    source: { stream: ORDERS, to: "{{index .tokens 1}}" }
    content_type: application/protobuf
    forward_headers: ce-*
    connectors: [{ name: a, nats: { subject: 'paced.{{.to}}.{{index .headers "ce-type"}}' } }]
`)
	js, err := jetstream.New(p.Conn())
	if err == nil {
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: jetstream.WorkQueuePolicy})
	}
	for _, data := range [][]byte{make([]byte, wire.MaxPayload+1), []byte("\x08\xac\x02")} { // the first is left in the stream
		if err == nil {
			_, err = js.PublishMsg(t.Context(), &nats.Msg{Subject: "orders.ann", Data: data, Header: nats.Header{"ce-type": {"order.paid"}}})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	got := p.Requests("orders")
	if len(got) != 1 || got[0].URL != "nats:paced.ann.order%2Epaid" || got[0].Body != "\x08\xac\x02" ||
		http.Header(got[0].Header).Get("Content-Type") != "application/protobuf" || http.Header(got[0].Header).Get("ce-type") != "order.paid" {
		t.Errorf("sent %+v", got)
	}
}
