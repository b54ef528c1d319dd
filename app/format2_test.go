package app_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

type historyList struct{ Entries []wire.HistoryEntry }

// readEvents hands over what the dispatchers' journals hold, and starts no service.
func readEvents(t *testing.T, dir string, take func(shard int, route string, e event.Event)) {
	s, log := caller{T: t}, brokertest.Logger(t)
	server, err := broker.EmbedWithoutFsync(broker.EmbedOptions{Dir: dir, Namespace: wire.DefaultNamespace, Log: log})
	s.must(err)
	defer server.Close()
	b, err := broker.OpenExisting(t.Context(), broker.Options{Target: server.Target(), Namespace: wire.DefaultNamespace, Log: log})
	s.must(err)
	defer b.Close()
	for shard := range b.Shards {
		s.must(b.Log(protocol.LogProgress, shard).Scan(t.Context(), 1, func(m broker.Scanned) error {
			p, err := record.DecodePack(m.Data)
			for _, rec := range p.Records.From(0) {
				route, e, err := event.Decode(rec, new(record.Decoder))
				s.must(err)
				take(shard, route, e)
			}
			return err
		}))
	}
}

// hasJobUnderWay reports whether the bulk cancel is stored, and has messages left to cancel.
func hasJobUnderWay(t *testing.T, dir string) bool {
	stored, cancelled := false, 0
	readEvents(t, dir, func(_ int, route string, e event.Event) {
		switch e := e.(type) {
		case *event.Job:
			stored = !e.Done
		case *event.Ended:
			if route == "bulk" {
				cancelled += len(e.Keys)
			}
		}
	})
	return stored && cancelled > 0 && cancelled < bulkMessages
}

// sharesABody reports whether the event's two copies point to one record.
func sharesABody(t *testing.T, dir string) bool {
	bodies := map[string]string{}
	readEvents(t, dir, func(shard int, route string, e event.Event) {
		if admitted, ok := e.(*event.Admitted); ok && len(admitted.Messages) > 0 {
			bodies[route] = fmt.Sprint(shard, admitted.Messages[0].Body)
		}
	})
	return bodies["billing"] != "" && bodies["billing"] == bodies["acme-hooks"]
}

// checkFormat2 finds all that storeEverything stored, and lets it run its course.
func checkFormat2(t *testing.T, dir, comment string) {
	began, err := time.Parse(time.RFC3339, comment)
	if err != nil || !hasJobUnderWay(t, dir) || !sharesABody(t, dir) {
		t.Fatal("the store lacks its time, its job or its shared body:", err)
	}
	const restart = 10 * time.Minute
	s := open(t, dir, began, restart, nil)
	route := func(name string) wire.RouteStatus { return get[wire.RouteStatus](s.caller, "/v1/routes/"+name) }
	message := func(path string) wire.MessageStatus { return get[wire.MessageStatus](s.caller, "/v1/routes/"+path) }
	ticket := func(key string) wire.Ticket { return get[wire.Ticket](s.caller, "/v1/tickets/support/"+key) }

	s.call(http.MethodPost, "/v1/messages", `{"route": "otp", "id": "code", "to": "ann", "payload": "a repeat"}`)
	s.expect("sent at once", s.at(restart), "")
	s.expect("problems", fmt.Sprint(get[wire.Status](s.caller, "/v1/status").Problems), "[]")
	bulk, otp := route("bulk"), route("otp")
	s.expect("the job's cancelled, and waiting", fmt.Sprint(bulk.Cancelled, bulk.Waiting), fmt.Sprint(bulkMessages, 1))
	s.expect("delivered, repeats, waiting", fmt.Sprint(otp.Delivered, otp.Repeats, otp.Waiting), "1 1 0")
	quota := otp.Connectors[0].Quotas[0]
	s.expect("shared quota", fmt.Sprintf("%s %d", quota.Shared, quota.Left), "vendor 0")
	s.expect("tenant", route("acme-hooks").Tenant, "acme")

	m := message("campaign/messages/waiting")
	s.expect("waiting", fmt.Sprintf("%s %s %d %s", m.State, m.Tag, m.Priority, m.Payload), "waiting spring 4 4")
	m = message("flaky/messages/retrying")
	s.expect("retrying", fmt.Sprintf("%s %d %d", m.State, m.Attempts, m.LastFailure.Status), "waiting 1 500")
	m = message("strict/messages/dead?to=x")
	s.expect("dead", fmt.Sprintf("%s %s %s", m.State, m.Payload, strings.TrimSpace(m.LastFailure.Answer)), `dead {"kept":true} not today`)
	m = message("raw/messages/bytes")
	s.expect("bytes", fmt.Sprintf("%x %s %v", m.PayloadBase64, m.ContentType, m.Headers), "08ac02 application/protobuf [{ce-type reading}]")
	m = message("otp/messages/code?to=ann")
	s.expect("a payload in history", fmt.Sprintf("%s %s", m.State, m.Payload), `delivered {"code":17}`)
	var history []string
	for _, e := range get[historyList](s.caller, "/v1/history").Entries {
		history = append(history, fmt.Sprintf("%s %s %s %.4s", e.Route, e.IDs, e.Outcome, e.WebhookID))
	}
	slices.Sort(history)
	s.expect("history", strings.Join(history, ", "),
		"campaign [first] delivered msg_, flaky [retrying] retry msg_, otp [code] delivered msg_, strict [dead] dead msg_")

	open := ticket("open")
	s.expect("open ticket", fmt.Sprintf("%s %s %s %s", open.State, open.Level, open.Summary, open.Data), `open low The printer {"floor":3}`)
	s.expect("other tickets", fmt.Sprintf("%s %s", ticket("acked").State, ticket("resolved").State), "acked resolved")

	// resumed returns the one request that the route then makes.
	resumed := func(name string) wire.Request {
		s.call(http.MethodPost, "/v1/routes/"+name+"/resume", "")
		sent := s.requestsAt(restart)
		if len(sent) != 1 || sent[0].Route != name {
			t.Fatalf("once %s is resumed: %+v", name, sent)
		}
		return sent[0]
	}
	s.expect("what the job spared", fmt.Sprint(resumed("bulk").MessageIDs), "[spared]")
	s.expect("bytes sent", fmt.Sprintf("%x", resumed("raw").Body), "08ac02")
	for _, name := range []string{"billing", "acme-hooks"} {
		r := resumed(name)
		s.expect(name+"'s copy", fmt.Sprint(r.Body, r.Header[wire.HeaderTopic]), `{"amount": 120}[invoice.paid]`)
	}
	if body := resumed("app").Body; !strings.Contains(body, `"id":"code"`) || !strings.Contains(body, `"state":"delivered"`) {
		t.Errorf("on_end is told %s", body)
	}
	s.call(http.MethodPost, "/v1/routes/strict/dead/replay", "")
	s.expect("once replayed", s.at(restart), "strict dead")

	s.expect("before the retry", s.at(59*time.Minute), "")
	s.expect("at the retry", s.at(80*time.Minute), "flaky retrying")
	s.expect("at its send_at", s.at(2*time.Hour), "later scheduled")
	if sent := s.requestsAt(3*time.Hour + restart); len(sent) != 1 || sent[0].To != "bo" {
		t.Errorf("the next level, under bo's override, sends %+v", sent)
	}
	s.expect("while the quota is spent", s.at(23*time.Hour), "")
	s.expect("once the quota has room", s.at(25*time.Hour), "campaign waiting")
}
