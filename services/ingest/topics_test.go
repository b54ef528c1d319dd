package ingest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const topicsConfig = `
routes:
  sms: { connectors: &out [{ name: a, stdout: {} }] }
  audit: { subscribe: { topics: [invoice.*, "*.paid"] }, forward_headers: [x-audit], connectors: *out }
  acme-all: { tenant: acme, subscribe: { topics: [">"] }, connectors: *out }
  acme-large: { tenant: acme, subscribe: { topics: [invoice.>], when: '{{gt .payload.amount 100}}' }, connectors: *out }
  bolt-all: { tenant: bolt, subscribe: { topics: [">"] }, connectors: *out }
`

func (r *replica) events() []record.TopicEvent {
	return stored(r.t, r.env, protocol.LogMain, record.KindTopicEvent, func(d *record.Decoder, ev *record.TopicEvent) error {
		return ev.Decode(append([]byte{record.RecordOverhead - 1: byte(record.KindTopicEvent)}, d.Rest()...), d)
	})
}

// copies describes those that are stored of an event, by route.
func (r *replica) copies(id string) (all []string) {
	for _, ev := range r.events() {
		for _, c := range ev.Copies {
			text := c.Route
			for _, h := range ev.MessageOf(c).Headers {
				text += " " + h.Name
			}
			if c.Skipped {
				text += " skipped"
			}
			if ev.ID == id {
				all = append(all, strings.TrimSpace(text+" "+c.Fault))
			}
		}
	}
	slices.Sort(all)
	return all
}

func (r *replica) wantCopies(id string, want ...string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.copies(id)); diff != "" {
		r.t.Errorf("the copies of %s: %s", id, diff)
	}
}

func TestAnEventGoesToItsTenantsSubscribersAndThoseOfNone(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, topicsConfig), ingest.Options{})
	r.do(send, `
		{"id": "large", "topic": "invoice.paid", "tenant": "acme", "payload": {"amount": 250}}
		{"id": "small", "topic": "invoice.paid", "tenant": "acme", "payload": {"amount": 5}}
		{"id": "odd", "topic": "invoice.paid", "tenant": "acme", "payload": {}}
		{"id": "plain", "route": "sms", "payload": 1}
		{"id": "own", "topic": "invoice.paid", "payload": 1}
		{"id": "all", "topic": "news", "tenant": "*", "payload": 1}
		{"id": "unheard", "topic": "news", "payload": 1}`).want(202, `"copies":[3,2,3,1,1,2,0],"skipped":[]`)
	r.wantCopies("large", "acme-all", "acme-large", "audit")
	r.wantCopies("small", "acme-all", "audit")
	r.wantCopies("own", "audit")
	r.wantCopies("all", "acme-all", "bolt-all")
	r.wantCopies("unheard")
	if odd := r.copies("odd"); len(odd) != 3 || !strings.HasPrefix(odd[1], "acme-large subscribe.when: ") || !strings.Contains(odd[1], "amount") {
		t.Errorf("an error in when made %q", odd)
	}

	apply(t, r.env.Config, strings.Replace(topicsConfig, `[invoice.*, "*.paid"]`, "[news]", 1))
	r.do(send+"?partial=true", `{"id": "later", "topic": "news", "payload": 1}`).want(202, `{"id":"later","copies":1,"skipped":[]}`)
}

func TestAnEventComesAsBytesOverHTTPAndNATS(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, topicsConfig), ingest.Options{})
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	r.do("POST /v1/topics/order.paid/messages", "\x00\x01", "Content-Type", "application/protobuf", "Sluice-Id", "raw", "Sluice-Tenant", "bolt",
		"traceparent", trace, "X-Audit", "1", "X-Other", "2").want(202, `"copies":[2]`)
	r.wantCopies("raw", "audit traceparent x-audit", "bolt-all")
	if ev := r.events()[0]; string(ev.Payload) != "\x00\x01" || ev.ContentType != "application/protobuf" || ev.Topic != "order.paid" {
		t.Errorf("stored %+v", ev)
	}
	reply, err := r.env.Broker.Conn.RequestMsg(&nats.Msg{Subject: "sluice.topic.a.b.c", Data: []byte("1"), Header: nats.Header{"Sluice-Tenant": {"acme"}, "Nats-Msg-Id": {"n"}}}, patience)
	must(t, err)
	if r.wantCopies("n", "acme-all"); !strings.HasSuffix(string(reply.Data), `"id":"n","copies":1,"skipped":[]}`) {
		t.Errorf("answered %s", reply.Data)
	}
}

func TestABadEventIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, topicsConfig), ingest.Options{})
	for fields, cause := range map[string]string{
		`"topic": "a", "route": "sms"`:     "keep one",
		`"route": "sms", "tenant": "acme"`: "goes only with topic",
		`"tenant": "acme"`:                 "or topic in its place",
		`"topic": "invoice.*"`:             "for a route's subscribe",
		`"topic": "a..b"`:                  "joined by dots",
		`"topic": "a\r\nb"`:                "no spaces",
		`"topic": "a", "tenant": "a b"`:    "a tenant's name",
	} {
		r.do(send, `{"payload": 1, `+fields+`}`).want(400, cause)
	}
	r.do("POST /v1/routes/sms/messages", "1", "Sluice-Tenant", "acme").want(400, "Sluice-Tenant")
	r.do("POST /v1/topics/a/messages", "1", "Sluice-Topic", "b").want(400, "Sluice-Topic")
}

func TestAFullSubscriberIsSkippedAndStopsNoOther(t *testing.T) {
	t.Parallel()
	env := newEnv(t, topicsConfig)
	holdMost(t, env, "acme-all", func() int64 { return 2 << 20 })
	r := startOn(t, env, ingest.Options{})
	r.do(send, line("sms", 1)+`{"id": "e", "topic": "order.paid", "tenant": "*", "payload": 2}`+line("sms", 3)).
		want(202, `"copies":[1,2,1],"skipped":[{"id":"e","route":"acme-all"}]`)
	r.wantCopies("e", "acme-all skipped", "audit", "bolt-all")
	r.do(send, `{"id": "alone", "topic": "news", "tenant": "acme", "payload": "unwanted"}`).want(202, `"copies":[0]`)
	if slices.ContainsFunc(r.events(), func(ev record.TopicEvent) bool { return ev.ID == "alone" && len(ev.Payload) > 0 }) {
		t.Error("a payload is stored for nobody")
	}

	// A message for the full route is still refused, and takes the others of its request with it.
	mixed := `{"id": "mixed", "topic": "order.paid", "tenant": "acme", "payload": 4}` + line("acme-all", 5)
	r.do(send, mixed).want(503, "route_full")
	r.wantCopies("mixed")
	r.do(send+"?partial=true", mixed).want(202, `"copies":1`, "route_full")
	r.wantCopies("mixed", "acme-all skipped", "audit")
	if got, skipped := payloads(r.messages()), r.metric("sluice_skipped_copies_total"); !slices.Equal(got, []string{"1", "3"}) || skipped != 3 {
		t.Errorf("stored %v, and counted %v skipped", got, skipped)
	}
}

func TestManySubscribersOnAShardTakeSeveralRecords(t *testing.T) {
	t.Parallel()
	yaml := "routes:\n"
	for i := range 300 {
		yaml += fmt.Sprintf("  r%d: { subscribe: { topics: [a] }, connectors: [{ name: a, stdout: {} }] }\n", i)
	}
	r, long := startOn(t, newEnv(t, yaml), ingest.Options{}), strings.Repeat("😀", wire.MaxText)
	r.do(send, fmt.Sprintf(`{"topic": "a", "id": %[1]q, "to": %[1]q, "tag": %[1]q, "payload": 1}`, long)).want(202, `"copies":[300]`)
	if records, copies := len(r.events()), len(slices.Compact(r.copies(long))); records <= shards || records > 3*shards || copies != 300 {
		t.Errorf("%d copies in %d records", copies, records)
	}
}
