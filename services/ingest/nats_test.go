package ingest_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

func numbers(from, to int) (all []string) {
	for i := from; i < to; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func TestAJetStreamPublishIsAcknowledged(t *testing.T) {
	t.Parallel()
	r := start(t)
	ack, err := r.env.Broker.JS.PublishMsg(t.Context(), &nats.Msg{Subject: "sluice.send.sms", Data: []byte("Hi <you>"), Header: nats.Header{
		"Sluice-To": {"+1555"}, "sluice-tag": {"logins"}, "Sluice-Priority": {"1"}, "Sluice-Cost": {"2"}, "X-Other": {"ignored"},
		"Sluice-Send-At": {"2027-03-01T09:00:00Z"}, "Sluice-Expires-At": {"2027-03-01T09:05:00Z"},
	}}, jetstream.WithMsgID("otp-17"))
	must(t, err)
	if want := fmt.Sprint("SLUICE_MAIN_", protocol.Shard("sms", shards)); ack.Stream != want || ack.Sequence != 1 {
		t.Errorf("acknowledged with %+v", ack)
	}
	want := []wire.Message{{
		Route: "sms", To: "+1555", ID: "otp-17", Priority: 1, Tag: "logins", Cost: 2, Payload: []byte(`"Hi <you>"`),
		SendAt: servicetest.Start, ExpiresAt: servicetest.Start.Add(5 * time.Minute), AcceptedAt: servicetest.Start,
	}}
	if diff := cmp.Diff(want, r.messages()); diff != "" {
		t.Error(diff)
	}

	reply, err := r.env.Broker.Conn.Request("sluice.ticket.support", []byte(`{"action":"open","key":"T-1"}`), patience)
	must(t, err)
	if got := r.commands(); !strings.HasSuffix(string(reply.Data), `"seq":1,"id":"T-1"}`) || len(got) != 1 || got[0].Policy != "support" {
		t.Errorf("answered %s, and stored %+v", reply.Data, got)
	}
}

func TestAReplyCannotBeAimedAtTheStore(t *testing.T) {
	t.Parallel()
	r := start(t)
	conn := r.env.Broker.Conn
	var watched []*nats.Subscription
	for _, reply := range []string{"$KV.SLUICE_STATE.deployment", "sluice.internal.progress.0", "sluice.due.support"} {
		sub, err := conn.SubscribeSync(reply)
		must(t, err)
		watched = append(watched, sub)
		must(t, conn.PublishRequest("sluice.send.sms", reply, []byte("1")))
	}
	_, err := conn.Request("sluice.send.sms", []byte("2"), patience) // one shard's replies leave in order
	must(t, err)
	for _, sub := range watched {
		if n, _, _ := sub.Pending(); n != 0 {
			t.Errorf("a reply went to %s", sub.Subject)
		}
	}
}

func TestABadPublishIsRefusedAsJetStreamWould(t *testing.T) {
	t.Parallel()
	r := start(t)
	for says, msg := range map[string]*nats.Msg{
		`did you mean "sms"`:        {Subject: "sluice.send.smss", Data: []byte("1")},
		"route: must be":            {Subject: "sluice.send.a.b", Data: []byte("1")},
		"payload: is required":      {Subject: "sluice.send.sms"},
		"payload: not valid UTF-8":  {Subject: "sluice.send.sms", Data: []byte{0xff}, Header: nats.Header{"Content-Type": {"application/json"}}},
		"payload: nested":           {Subject: "sluice.send.sms", Data: []byte(strings.Repeat("[", 501) + strings.Repeat("]", 501))},
		"the limit is":              {Subject: "sluice.send.sms", Data: []byte(strings.Repeat("\n.", wire.MaxPayload/2))},
		"Sluice-Too: unknown":       {Subject: "sluice.send.sms", Data: []byte("1"), Header: nats.Header{"Sluice-Too": {"x"}}},
		"Sluice-To: is given twice": {Subject: "sluice.send.sms", Data: []byte("1"), Header: nats.Header{"Sluice-To": {"x"}, "sluice-to": {"y"}}},
		"Sluice-Priority: must be":  {Subject: "sluice.send.sms", Data: []byte("1"), Header: nats.Header{"Sluice-Priority": {"0"}}},
		"Nats-Msg-Id: is longer":    {Subject: "sluice.send.sms", Data: []byte("1"), Header: nats.Header{"Nats-Msg-Id": {strings.Repeat("x", 256)}}},
		"there is no policy":        {Subject: "sluice.ticket.sales", Data: []byte(`{"action":"open","key":"k"}`)},
		"Sluice-Key: unknown":       {Subject: "sluice.ticket.support", Data: []byte(`{"action":"open","key":"k"}`), Header: nats.Header{"Sluice-Key": {"k"}}},
	} {
		_, err := r.env.Broker.JS.PublishMsg(t.Context(), msg)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.Code != 400 || !strings.Contains(refusal.Description, says) {
			t.Errorf("want %s, got %v", says, err)
		}
	}
	if n := len(r.messages()) + len(r.commands()); n != 0 {
		t.Errorf("stored %d", n)
	}
}

func TestAPublishWithBrokenHeadersIsNotTakenWithoutThem(t *testing.T) {
	t.Parallel()
	r := start(t)
	conn := r.env.Broker.Conn
	replies, err := conn.SubscribeSync("replies")
	must(t, err)
	must(t, conn.Flush())
	// The Go client writes no such headers.
	raw, err := conn.Opts.InProcessServer.InProcessConn()
	must(t, err)
	defer raw.Close()
	go func() { _, _ = io.Copy(io.Discard, raw) }()
	const header = "Sluice-Send-At: 2099-01-01T00:00:00Z\r\n\r\n"
	fmt.Fprintf(raw, "CONNECT {\"headers\":true}\r\nHPUB sluice.send.sms replies %d %d\r\n%s1\r\n", len(header), len(header)+1, header)
	reply, err := replies.NextMsg(patience)
	must(t, err)
	if !strings.Contains(string(reply.Data), "headers cannot be read") || len(r.messages()) != 0 {
		t.Errorf("answered %s", reply.Data)
	}
}

func TestAsyncPublishesKeepTheirOrderAroundBadOnes(t *testing.T) {
	t.Parallel()
	r, want := start(t), numbers(0, 1000)
	var good, bad []jetstream.PubAckFuture
	for i, payload := range want {
		future, err := r.env.Broker.JS.PublishAsync("sluice.send.sms", []byte(payload))
		must(t, err)
		if good = append(good, future); i%100 == 0 {
			future, err = r.env.Broker.JS.PublishAsync("sluice.send.fax", []byte(payload))
			must(t, err)
			bad = append(bad, future)
		}
	}
	select {
	case <-r.env.Broker.JS.PublishAsyncComplete():
	case <-time.After(patience):
		t.Fatal("some publishes were not answered")
	}
	for _, future := range good {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			t.Fatal(err)
		}
	}
	for _, future := range bad {
		select {
		case <-future.Ok():
			t.Fatal("a publish for no route was acknowledged")
		case err := <-future.Err():
			if !strings.Contains(err.Error(), "no route") {
				t.Fatal(err)
			}
		}
	}
	if got := payloads(r.messages()); !slices.Equal(got, want) {
		t.Errorf("stored %d, or out of order", len(got))
	}
}

func TestPublishesWithoutAReplyAreTakenOnceAndBeforeAStop(t *testing.T) {
	t.Parallel()
	r := start(t)
	other := startOn(t, r.env, ingest.Options{})
	for _, payload := range numbers(0, 500) {
		must(t, r.env.Broker.Conn.Publish("sluice.send.sms", []byte(payload)))
	}
	must(t, r.env.Broker.Conn.Publish("sluice.send.sms", nil))
	r.stop()
	other.stop()
	if n := len(r.messages()); n != 500 {
		t.Errorf("stored %d", n)
	}
	if n := r.metric("sluice_refused_total", "invalid") + other.metric("sluice_refused_total", "invalid"); n != 1 {
		t.Errorf("counted %v", n)
	}
}
