package ingest_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

func publishAll(t *testing.T, env *service.Env, msgs ...*nats.Msg) {
	for _, msg := range msgs {
		if msg.Subject == "" {
			msg.Subject = "orders.paid"
		}
		_, err := env.Broker.JS.PublishMsg(t.Context(), msg)
		must(t, err)
	}
}

func wantFaults(t *testing.T, got []wire.Message, faults ...string) {
	t.Helper()
	for i, says := range faults {
		if !strings.Contains(got[i].Fault, says) || says == "" && got[i].Fault != "" {
			t.Errorf("the fault of message %d is %q, want %q", i+1, got[i].Fault, says)
		}
	}
}

func TestAWorkQueueLosesNoByte(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS }"))
	stream := orderStream(t, env, jetstream.WorkQueuePolicy)
	const binary = "\x08\xac\x02"
	lines := strings.Repeat(".\n", wire.MaxPayload/2) // within the limit, but not as a JSON string
	publishAll(t, env,
		&nats.Msg{Data: []byte(binary)},
		&nats.Msg{Data: []byte(binary), Header: nats.Header{"Sluice-Priority": {"high"}, "Sluice-To": {"ann"}, "Nats-Msg-Id": {"o-1"}, "traceparent": {"00-1"}}},
		&nats.Msg{Data: []byte(binary), Header: nats.Header{"Content-Type": {"application/json"}}},
		&nats.Msg{Data: []byte(lines)},
		&nats.Msg{Data: make([]byte, wire.MaxPayload+1)},
		&nats.Msg{Header: nats.Header{"Status": {"404"}, "Content-Type": {"text/plain"}}}, // which looks like the server's own status
		&nats.Msg{Data: []byte("7"), Header: nats.Header{"Nats-Expected-Stream": {"ORDERS"}}},
	)
	got := startOn(t, env, ingest.Options{}).awaitFirsts(binary, binary, binary, lines, `{"stream":"ORDERS","sequence":5,"bytes":524289}`, "", "7")
	wantFaults(t, got, "", "message 2 of the stream ORDERS: Sluice-Priority", "UTF-8", "the limit is", "the limit is", "", "")
	if m := got[1]; m.To != "ann" || m.ID != "o-1" || m.ContentType != wire.BytesType || !m.Headers.Has("traceparent") || got[2].ContentType != wire.BytesType {
		t.Errorf("stored %+v and %+v", m, got[2])
	}
	eventually(t, "only the message that is too large is left in the stream", func() bool {
		info, err := stream.Info(t.Context())
		return err == nil && info.State.Msgs == 1 && info.State.FirstSeq == 5
	})
}

func TestASourcesMessageWithBrokenHeadersIsADeadLetter(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS, start: all }"))
	orderStream(t, env, jetstream.LimitsPolicy)
	// The Go client writes no such headers.
	raw, err := env.Broker.Conn.Opts.InProcessServer.InProcessConn()
	must(t, err)
	defer raw.Close()
	go func() { _, _ = io.Copy(io.Discard, raw) }()
	const header = "NATS/1.0\r\nSluice-Send-At: 2099-01-01T00:00:00Z\r\nno colon\r\n\r\n"
	fmt.Fprintf(raw, "CONNECT {\"headers\":true}\r\nHPUB orders.paid %d %d\r\n%s1\r\nPUB orders.paid 1\r\n2\r\n", len(header), len(header)+1, header)
	wantFaults(t, startOn(t, env, ingest.Options{}).awaitFirsts("1", "2"), "headers cannot be read", "")
}

func TestASourceNamesItsMessagesByTemplates(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced(`{ stream: ORDERS, start: all, to: "{{index .tokens 2}}", id: '{{or (index .headers "CE-ID") (print .subject "-" .payload.n)}}' }`))
	orderStream(t, env, jetstream.LimitsPolicy)
	publishAll(t, env,
		&nats.Msg{Subject: "orders.paid.ann", Data: []byte(`{"n":1}`), Header: nats.Header{"Sluice-To": {"bo"}}},
		&nats.Msg{Subject: "orders.paid.bo", Data: []byte(`2`), Header: nats.Header{"ce-id": {"e-2"}}},
		&nats.Msg{Subject: "orders.paid", Data: []byte(`{"n":3}`)},
		&nats.Msg{Subject: "orders.paid.cy", Data: []byte("\x08\x04")},
		&nats.Msg{Subject: "orders.paid." + strings.Repeat("x", 256), Data: []byte(`5`), Header: nats.Header{"ce-id": {"e-5"}}},
	)
	got := startOn(t, env, ingest.Options{}).awaitFirsts(`{"n":1}`, "2", `{"n":3}`, "\x08\x04", "5")
	wantFaults(t, got, "", "", "source.to: template field", "source.id: the payload is 2 bytes", "source.to: is longer")
	if names := []string{got[0].To, got[0].ID, got[1].To, got[1].ID, got[3].To}; !slices.Equal(names, []string{"ann", "orders.paid.ann-1", "bo", "e-2", "cy"}) {
		t.Errorf("named %q", names)
	}
}

func TestASourceKeepsToItsStreamsLimitsAndSaysWhenItIsStuck(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS }"))
	owner(t, env, protocol.QueryRoutes, func(int, protocol.RoutesRequest) (page protocol.RoutesPage) { return page })
	r, other := startOn(t, env, ingest.Options{}), startOn(t, env, ingest.Options{})
	blocked := func(by string) {
		t.Helper()
		for _, each := range []*replica{r, other} {
			eventually(t, "the route is blocked by "+by, func() bool {
				got := decode[wire.RouteDetail](each.do("GET /v1/routes/orders", "")).Blocked
				return strings.Contains(got, by) && (got == "") == (by == "")
			})
		}
	}
	blocked("the stream ORDERS, is not being read: NATS has no stream of that name")
	r.do("GET /v1/routes?trouble=true", "").want(200, `"name":"orders"`, "no stream of that name")
	if status := r.do("GET /v1/status", "").want(200); strings.Contains(status.body, "is not being read") {
		t.Errorf("the status repeats what it lists as stuck work: %s", status.body)
	}

	stream, err := env.Broker.JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: jetstream.WorkQueuePolicy, ConsumerLimits: jetstream.StreamConsumerLimits{MaxAckPending: 1},
	})
	must(t, err)
	publish(t, env, "orders.paid", "1", "2", strings.Repeat("3", wire.MaxPayload+1), "4")
	const third = `{"stream":"ORDERS","sequence":3,"bytes":524289}`
	r.awaitFirsts("1", "2", third)
	blocked("max_ack_pending")
	must(t, stream.DeleteMsg(t.Context(), 3))
	r.awaitFirsts("1", "2", third, "4")
	blocked("")
}
