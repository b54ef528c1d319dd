package ingest_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const send = "POST /v1/messages"

func line(route string, payload int) string {
	return fmt.Sprintf(`{"route":%q,"payload":%d}`+"\n", route, payload)
}

// bulk is n messages whose payloads are strings of that size.
func bulk(route string, n, size int) string {
	return strings.Repeat(fmt.Sprintf(`{"route":%q,"payload":%q}`+"\n", route, strings.Repeat("x", size)), n)
}

func TestAcceptedMeansStoredAsSent(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.do(send, `{"route": "sms", "to": "+1555", "id": "otp \"17\"", "priority": 1, "tag": "logins", "cost": 2,
		"send_at": "2027-03-01T10:00:00+01:00", "expires_at": "2027-03-01T09:05:00Z", "payload": { "text" : "<4711>" }}`,
		"Content-Type", "application/x-www-form-urlencoded").want(202, `{"ids":["otp \"17\""]}`)
	want := []wire.Message{{
		Route: "sms", To: "+1555", ID: `otp "17"`, Priority: 1, Tag: "logins", Cost: 2, Payload: []byte(`{ "text" : "<4711>" }`),
		SendAt: servicetest.Start, ExpiresAt: servicetest.Start.Add(5 * time.Minute), AcceptedAt: servicetest.Start,
	}}
	if diff := cmp.Diff(want, r.messages()); diff != "" {
		t.Error(diff)
	}
	if n := r.metric("sluice_accepted_total", "message", "http"); n != 1 {
		t.Errorf("counted %v", n)
	}
}

func TestConcurrentBodiesKeepTheirOrderAndGetDistinctIDs(t *testing.T) {
	t.Parallel()
	const senders, each = 8, 3000
	r, answered := start(t), make([][]string, senders)
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			var body strings.Builder
			for i := range each {
				body.WriteString(line([]string{"sms", "mail"}[sender%2], sender*each+i))
			}
			// Without a length, the body is sent in chunks.
			answered[sender] = decode[wire.Accepted](r.stream(send, io.MultiReader(strings.NewReader(body.String()))).want(202)).IDs
		})
	}
	sending.Wait()
	ids, next, seen := slices.Concat(answered...), make([]int, senders), map[string]bool{}
	for _, m := range r.messages() {
		var n int
		_, _ = fmt.Sscan(string(m.Payload), &n)
		if m.ID != ids[n] || seen[m.ID] || n%each != next[n/each] {
			t.Fatalf("message %d is out of place, or has the id %s where %s was answered", n, m.ID, ids[n])
		}
		next[n/each]++
		seen[m.ID] = true
	}
	if len(seen) != senders*each {
		t.Errorf("stored %d", len(seen))
	}
}

func TestOneBadItemTakesNone(t *testing.T) {
	t.Parallel()
	r, good := start(t), line("sms", 1)
	for _, c := range []struct {
		body        string
		line, item  int
		field, says string
	}{
		{good + "\r\n" + `{"route":"sms","payload":1,"prio":1}`, 3, 2, "prio", "unknown field"},
		{good + line("smss", 2), 2, 2, "route", `did you mean "sms"`},
		{"[" + good + ",\n{\"route\":\"sms\"}]", 3, 2, "payload", "is required"},
		{good + `{"route":"sms","payload":`, 2, 2, "", "not valid JSON"},
		{good + bulk("sms", 1, wire.MaxPayload), 2, 2, "payload", "the limit is"},
		{`{"route":"sms","payload":` + strings.Repeat("[", 1<<20), 1, 1, "", "nested"},
		{"\xff\xfe{\x00}\x00", 1, 1, "", "UTF-8"},
		{"[" + good, 2, 0, "", "not closed"},
		{" \n", 0, 0, "", "empty"},
	} {
		p := decode[wire.Problem](r.do(send, c.body).want(400))
		if p.Line != c.line || p.Item != c.item || p.Field != c.field || !strings.Contains(p.Detail, c.says) {
			t.Errorf("%.80q: %+v", c.body, p)
		}
	}
	r.do(send, good, "Content-Encoding", "gzip").want(415)
	r.do(send+"?partial=perhaps", good).want(400, "true or false")
	r.do("GET /v1/messages", "").want(405, "takes POST")
	r.do("GET /v1/nothing", "").want(404)
	if got := r.messages(); len(got) != 0 {
		t.Errorf("stored %d", len(got))
	}
	if n := r.metric("sluice_refused_total", "unknown_route"); n != 1 {
		t.Errorf("counted %v", n)
	}
}

func TestPartialAnswersEachItem(t *testing.T) {
	t.Parallel()
	r := start(t)
	body := line("sms", 1) + "{\"route\":\"sms\",\"payload\":{\n" + line("fax", 3) + "\n" + line("sms", 4)
	var got []string
	for _, result := range decode[wire.Results](r.do(send+"?partial=true", body).want(202)).Results {
		got = append(got, fmt.Sprint(result.ID != "", result.Line, " ", result.Code))
	}
	if diff := cmp.Diff([]string{"true 0 ", "false 2 invalid", "false 3 unknown_route", "true 0 "}, got); diff != "" {
		t.Error(diff)
	}
	r.do(send+"?partial", line("sms", 5)+strings.Repeat("1\n", 20_000)).want(400, "none was taken")
	if got := payloads(r.messages()); !slices.Equal(got, []string{"1", "4"}) {
		t.Errorf("stored %v", got)
	}
}

func TestTheSizeLimitIsExact(t *testing.T) {
	t.Parallel()
	r := start(t)
	full := line("sms", 1) + strings.Repeat(" ", wire.MaxRequest-len(line("sms", 1)))
	r.do(send, full).want(202)
	r.stream(send, io.MultiReader(strings.NewReader(full))).want(202)
	r.stream(send, io.MultiReader(strings.NewReader(full+" "))).want(413, "16 MiB")
	r.do(send, full+" ", "Expect", "100-continue").want(413, "16 MiB")
}

func TestStalledClientsCannotHoldTheMemory(t *testing.T) {
	t.Parallel()
	r := start(t)
	for range 4 { // all that the large bodies have
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", wire.MaxRequest)
		_, err = conn.Read(make([]byte, 100)) // the server asks for the body once it has made room
		must(t, err)
	}
	r.do(send, line("sms", 1)).want(202)
	r.do(send, bulk("sms", 4, 300<<10)+strings.Repeat(" ", 14<<20)).want(202)
}

func TestARouteMadeElsewhereIsKnownAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	elsewhere, err := configstore.Open(t.Context(), r.env.Broker.Config, r.env.Broker.Shards, r.env.Log)
	must(t, err)
	defer elsewhere.Close()
	for i := range 10 {
		name := fmt.Sprint("new-", i)
		route, err := configfile.ParseRoute(name, []byte(`{"connectors": [{"name": "a", "stdout": {}}]}`))
		must(t, err)
		_, err = elsewhere.PutRoute(t.Context(), name, route)
		must(t, err)
		r.do(send, line(name, i)).want(202)
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.do("POST /v1/tickets", `[{"action":"open","policy":"support","key":"T-1","data":{"a":1}}, {"action":"ack","policy":"support","key":"T-1"}]`).
		want(202, `["T-1","T-1"]`)
	r.do("POST /v1/tickets", `{"action":"open","policy":"supportt","key":"T-2"}`).want(400, `did you mean \"support\"`)
	r.do("POST /v1/tickets", `{"action":"ack","policy":"support","key":"T-1","at":"2030-01-01T00:00:00Z"}`).want(400, `"field":"at"`)
	want := []wire.Command{
		{Action: wire.ActionOpen, Policy: "support", Key: "T-1", Data: []byte(`{"a":1}`), AcceptedAt: servicetest.Start},
		{Action: wire.ActionAck, Policy: "support", Key: "T-1", AcceptedAt: servicetest.Start},
	}
	if diff := cmp.Diff(want, r.commands()); diff != "" {
		t.Error(diff)
	}
}

func TestStoppingAnswersWhatIsInFlight(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(t, err)
	defer conn.Close()
	body, answer := line("sms", 1), make([]byte, 1000)
	fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	_, err = conn.Read(answer)
	must(t, err)

	var stopping sync.WaitGroup
	stopping.Go(r.stop)
	eventually(t, "new requests are refused", func() bool { return r.do(send, "[]").status == 503 })
	fmt.Fprint(conn, body)
	n, err := conn.Read(answer)
	must(t, err)
	stopping.Wait()
	if !strings.HasPrefix(string(answer[:n]), "HTTP/1.1 202") || len(r.messages()) != 1 {
		t.Errorf("answered %q, and stored %d", answer[:n], len(r.messages()))
	}
}
