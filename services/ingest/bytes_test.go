package ingest_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const bytesConfig = `
routes:
  plain: { connectors: [{ name: a, stdout: {} }] }
  typed: { content_type: application/protobuf, connectors: [{ name: a, stdout: {} }] }
  some: { forward_headers: [ce-*, X-Request-ID], connectors: [{ name: a, stdout: {} }] }
  all: { forward_headers: "*", connectors: [{ name: a, stdout: {} }] }
policies:
  support: { levels: [{ after: 8h, name: low }] }
`

// request publishes to a subject, and returns the reply.
func (r *replica) request(subject, data string, h nats.Header) gjson.Result {
	r.t.Helper()
	reply, err := r.env.Broker.Conn.RequestMsg(&nats.Msg{Subject: subject, Data: []byte(data), Header: h}, patience)
	must(r.t, err)
	return gjson.ParseBytes(reply.Data)
}

// message returns what was stored under an id.
func (r *replica) message(id string) wire.Message {
	r.t.Helper()
	all := r.messages()
	i := slices.IndexFunc(all, func(m wire.Message) bool { return m.ID == id })
	if i < 0 {
		r.t.Fatalf("%q was not stored", id)
	}
	return all[i]
}

func TestBytesAreTakenAlikeOverNATSAndHTTP(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, bytesConfig), ingest.Options{})
	for i, tc := range []struct{ route, givenType, data, payload, contentType, refusal string }{
		{route: "plain", data: "\x08\x11", payload: "\x08\x11", contentType: wire.BytesType},
		{route: "plain", data: "\x08\xac\x02", payload: "\x08\xac\x02", contentType: wire.BytesType},
		{route: "plain", data: "\uFEFF\x00" + strings.Repeat("[", 600), payload: "\uFEFF\x00" + strings.Repeat("[", 600), contentType: wire.BytesType},
		{route: "plain", data: "Grüße\r\n\t<you>", payload: `"Grüße\r\n\t<you>"`},
		{route: "plain", data: "\uFEFF{ \"a\": 1 }\n", payload: "{ \"a\": 1 }\n"},
		{route: "plain", givenType: "text/csv; header=present", data: "1", payload: "1", contentType: "text/csv; header=present"},
		{route: "plain", givenType: "application/cloudevents+json", data: " {}", payload: " {}", contentType: "application/cloudevents+json"},
		{route: "plain", givenType: "application/json", contentType: "application/json"},
		{route: "typed", data: "1", payload: "1", contentType: "application/protobuf"},
		{route: "typed", contentType: "application/protobuf"},
		{route: "typed", givenType: "text/plain", data: "a", payload: "a", contentType: "text/plain"},
		{route: "plain", refusal: "payload: is required"},
		{route: "plain", givenType: "Application/JSON; charset=utf-8", data: "{", refusal: "payload: not valid JSON"},
		{route: "plain", givenType: "protobuf", data: "1", refusal: "Content-Type: must be a media type"},
	} {
		id, h := fmt.Sprint("m", i), []string{"Sluice-Id", fmt.Sprint("m", i, "-http"), "Sluice-To", "ann"}
		header := nats.Header{"sluice-id": {id + "-nats"}, "Sluice-To": {"ann"}}
		if tc.givenType != "" {
			h, header["content-type"] = append(h, "Content-Type", tc.givenType), []string{tc.givenType}
		}
		answer, reply := r.do("POST /v1/routes/"+tc.route+"/messages", tc.data, h...), r.request("sluice.send."+tc.route, tc.data, header)
		if tc.refusal != "" {
			if answer.want(400, tc.refusal); !strings.Contains(reply.Get("error.description").Str, tc.refusal) {
				t.Errorf("%q: the reply is %s", tc.data, reply)
			}
			continue
		}
		answer.want(202, id+"-http")
		for _, via := range []string{"-http", "-nats"} {
			if m := r.message(id + via); string(m.Payload) != tc.payload || m.ContentType != tc.contentType || m.To != "ann" || m.Headers != nil {
				t.Errorf("%q over%s was stored as %+v", tc.data, via, m)
			}
		}
	}
	r.do("POST /v1/routes/plian/messages", "1").want(404, `did you mean \"plain\"`)
	r.do("POST /v1/routes/typed/messages", strings.Repeat("x", wire.MaxPayload)).want(202)
	r.do("POST /v1/routes/typed/messages", strings.Repeat("x", wire.MaxPayload+1)).want(413)
}

func TestOnlyTheHeadersThatARouteForwardsAreKept(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, bytesConfig), ingest.Options{})
	given := map[string]string{
		"ce-id": "1", "x-request-id": "2", "Traceparent": "3", "X-Other": "4", "X-Hop": "5",
		"Authorization": "no", "Cookie": "no", "X-Api-Key": "no", "X-Gitlab-Token": "no", "Content-Language": "no", "X-Forwarded-For": "no",
		"Nats-Stream": "no", "Webhook-Signature": "no", "Keep-Alive": "no", "Proxy-Authorization": "no",
	}
	for _, route := range []string{"plain", "some", "all"} {
		header, pairs := nats.Header{"Nats-Msg-Id": {"nats-" + route}, "Sluice-Id": {"loses"}}, []string{"Sluice-Id", "http-" + route, "Connection", "X-Hop", "User-Agent", ""}
		for name, value := range given {
			header[name], pairs = []string{value}, append(pairs, name, value)
		}
		header.Add("ce-id", "again")
		object, _ := json.Marshal(given)
		r.request("sluice.send."+route, "1", header)
		r.do("POST /v1/routes/"+route+"/messages", "1", pairs...).want(202)
		r.do("POST /v1/messages", fmt.Sprintf(`{"route":%q,"id":"json-%[1]s","payload":1,"headers":%s}`, route, object), "Traceparent", "loses").want(202)
	}
	r.do("POST /v1/messages", `{"route":"plain","id":"traced","payload":1}`, "Traceparent", "00-1", "Tracestate", "a=b", "X-Other", "no").want(202)
	for id, want := range map[string]string{
		"nats-plain": `{"Traceparent":"3"}`, "http-plain": `{"traceparent":"3"}`, "json-plain": `{"Traceparent":"3"}`,
		"nats-some": `{"Traceparent":"3","ce-id":"1, again","x-request-id":"2"}`,
		"http-some": `{"X-Request-ID":"2","ce-id":"1","traceparent":"3"}`,
		"json-all":  `{"Traceparent":"3","X-Hop":"5","X-Other":"4","ce-id":"1","x-request-id":"2"}`,
		"http-all":  `{"Ce-Id":"1","X-Other":"4","X-Request-Id":"2","traceparent":"3"}`,
		"traced":    `{"traceparent":"00-1","tracestate":"a=b"}`,
	} {
		if got := string(r.message(id).Headers.AppendJSON(nil)); got != want {
			t.Errorf("%s has %s, want %s", id, got, want)
		}
	}

	many := nats.Header{}
	for i := range wire.MaxHeaders + 1 {
		many.Set(fmt.Sprint("ce-", i), "1")
	}
	if kept, dropped := r.request("sluice.send.some", "1", many), r.request("sluice.send.plain", "1", many); kept.Get("field").Str != "headers" || dropped.Get("error").Exists() {
		t.Errorf("too many headers: %s and %s", kept, dropped)
	}
	r.do("POST /v1/messages", `{"route":"some","payload":1,"headers":{"ce-a":"`+strings.Repeat("x", wire.MaxHeaderBytes)+`"}}`).want(400, "the limits are")
}

func TestJetStreamsHeadersAreHonouredOrRefused(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, bytesConfig), ingest.Options{})
	const open = `{"action":"open","key":"k"}`
	for _, tc := range []struct{ subject, name, value string }{
		{"send.plain", "Nats-Schedule", "@every 1m"}, {"send.plain", "nats-expected-last-sequence", "0"},
		{"send.plain", "Nats-Expected-Last-Subject-Sequence", "3"}, {"send.plain", "Nats-Expected-Stream", "ORDERS"},
		{"send.plain", "Nats-Rollup", "sub"}, {"send.plain", "Nats-Batch-Id", "b"},
		{"send.plain", "Nats-TTL", "soon"}, {"send.plain", "Nats-TTL", "-5"}, {"send.plain", "Nats-TTL", "9999999999999"},
		{"ticket.support", "Nats-Schedule", "@every 1m"}, {"ticket.support", "Nats-TTL", "5"},
	} {
		if reply := r.request("sluice."+tc.subject, open, nats.Header{tc.name: {tc.value}}); reply.Get("field").Str != tc.name || reply.Get("reason").Str != "invalid" {
			t.Errorf("%+v: %s", tc, reply)
		}
	}
	in := func(d time.Duration) time.Time { return servicetest.Start.Add(d) }
	for i, tc := range []struct {
		header nats.Header
		want   time.Time
	}{
		{nats.Header{"Nats-TTL": {"90"}}, in(90 * time.Second)},
		{nats.Header{"Nats-TTL": {"1h"}, "Sluice-Expires-At": {in(time.Minute).Format(time.RFC3339)}}, in(time.Minute)},
		{nats.Header{"Nats-TTL": {"never"}, "Nats-Expected-Stream": {"SLUICE_MAIN_0"}, "Nats-Last-Sequence": {"4"}}, time.Time{}},
	} {
		tc.header.Set("Nats-Msg-Id", fmt.Sprint(i))
		r.request("sluice.send.plain", "1", tc.header)
		if got := r.message(fmt.Sprint(i)).ExpiresAt; !got.Equal(tc.want) {
			t.Errorf("%v: expires at %v", tc.header, got)
		}
	}
}

// nats.py passes each key of the error to a constructor, which takes only JetStream's own.
func TestARefusalsErrorHasOnlyJetStreamsKeys(t *testing.T) {
	t.Parallel()
	reply := start(t).request("sluice.send.fax", "1", nil)
	if diff := cmp.Diff([]string{"code", "description", "err_code"}, slices.Sorted(maps.Keys(reply.Get("error").Map()))); diff != "" || reply.Get("reason").Str != "unknown_route" {
		t.Errorf("%s\n%s", reply, diff)
	}
}
