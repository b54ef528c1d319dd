package broker_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
)

func TestASenderNeitherReadsNorWritesThroughReplies(t *testing.T) {
	t.Parallel()
	server, err := embed(t, broker.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "all", SendToken: "send"})
	must(t, err)
	sender, err := nats.Connect(server.URL(), nats.Token("send"), nats.Timeout(patience))
	must(t, err)
	defer sender.Close()
	if _, err := sender.Request("sluice.send.sms", nil, patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("with no ingest: %v", err)
	}

	operator := brokertest.Join(t, server, 1).Conn
	_, err = operator.Subscribe("sluice.send.>", func(m *nats.Msg) { _ = m.Respond([]byte(m.Subject)) })
	must(t, err)
	orders, err := operator.SubscribeSync("orders.paid")
	must(t, err)
	overheard, err := sender.SubscribeSync("_INBOX.operator.>")
	must(t, err)
	must(t, sender.Flush())
	must(t, operator.Publish("_INBOX.operator.1", []byte("private")))
	must(t, operator.Flush())

	must(t, sender.PublishRequest("sluice.send.sms", "orders.paid", nil))
	reply, err := sender.Request("sluice.send.sms", nil, patience) // replies leave in order
	if err != nil || string(reply.Data) != "sluice.send.sms" {
		t.Fatalf("got %v, %v", reply, err)
	}
	must(t, operator.Flush())
	if n, _, _ := orders.Pending(); n != 0 {
		t.Error("a sender had a reply written to a subject of its choice")
	}
	if n, _, _ := overheard.Pending(); n != 0 {
		t.Error("a sender read the operator's inbox")
	}
}
