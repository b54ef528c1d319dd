//go:build browser

package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const supportConfig = `
routes:
  alerts: { connectors: [{ name: out, stdout: {} }] }
  sms:
    history: { payloads: true }
    retry: { delays: [10ms, 1h] }
    connectors: [{ name: carrier, http: { url: "RECEIVER/sms", capture: { sid: "{{.answer.sid}}" } } }]
  shop: { connectors: [{ name: hook, http: { url: "RECEIVER/shop" } }] }
`

// support runs a Sluice on which otp-17 was delivered at its second attempt, otp-18 waits for its third, promo-1 waits for its
// time, and the route shop is disabled.
func support(t *testing.T) (*harness.Sluice, *harness.Receiver) {
	t.Helper()
	receiver, attempts := harness.Receive(t), map[string]int{}
	receiver.Script(func(r harness.Request) harness.Answer {
		id := r.IDs[0]
		switch attempts[id]++; {
		case r.Path == "/shop":
			return harness.Answer{Status: http.StatusGone, Body: "This endpoint was deleted"}
		case id == "otp-17" && attempts[id] == 1, id == "otp-18" && attempts[id] <= 2:
			return harness.Answer{Status: http.StatusInternalServerError, Body: `{"code": 20500, "message": "<b>Internal</b> error"}`}
		}
		return harness.Answer{Status: http.StatusCreated, Body: fmt.Sprintf(`{"sid": "SM%s"}`, id)}
	})
	s := harness.Serve(t, harness.Options{Config: strings.ReplaceAll(supportConfig, "RECEIVER", receiver.URL)})
	send(t, s,
		harness.Message{Route: "sms", ID: "otp-17", To: "+15550100", Payload: map[string]string{"id": "otp-17", "text": "Your code is 4711"}},
		harness.Message{Route: "sms", ID: "otp-18", To: "+15550101"},
		harness.Message{Route: "sms", ID: "promo-1", To: "+15550100", SendAt: time.Now().Add(2 * time.Hour).Format(time.RFC3339)},
		harness.Message{Route: "shop", ID: "order-1"})
	_, err := receiver.WaitRequests(harness.Patience(t), 5)
	must(t, err)
	_, err = s.WaitRoute(harness.Patience(t), "sms", func(r wire.RouteStatus) bool { return r.Delivered == 1 && r.Delayed == 2 })
	must(t, err)
	return s, receiver
}

// webhookIDs lists those under which a message has arrived.
func webhookIDs(receiver *harness.Receiver, id string) (ids []string) {
	for _, r := range receiver.Requests() {
		if r.IDs[0] == id {
			ids = append(ids, r.WebhookID)
		}
	}
	return ids
}

func TestSupportFindsAMessageAndSendsItAgain(t *testing.T) {
	s, receiver := support(t)
	b := browse(t, s.URL)
	quoted := webhookIDs(receiver, "otp-17")[0]
	for _, search := range []struct{ text, title string }{{"otp-17", "by id"}, {" +15550100 ", "by recipient"}, {quoted, "by webhook-id"}} {
		b.visit("history")
		b.rows(5)
		b.search(search.text + kb.Enter)
		b.see(".titled h2", search.title)
		b.rows(2)
	}
	b.click("otp-17")
	b.see(".timeline li:nth-child(2)", "Status 500 from carrier")
	b.see(".timeline li:nth-child(2) pre", "<b>Internal</b> error")
	b.see(".timeline li:nth-child(3):last-child", "sidSMotp-17")
	b.see(".card pre", "Your code is 4711")
	b.click("Resend")
	b.wait(`document.querySelector("dialog[open]")`)
	b.click("Resend")
	b.wait(`document.querySelectorAll(".attempt").length === 3`)
	if ids := webhookIDs(receiver, "otp-17"); len(ids) != 3 || ids[2] == quoted {
		t.Errorf("the message came under %v", ids)
	}

	b.visit("route", "route", "sms")
	b.see(".entries tbody tr:first-child", "otp-17")
	b.see(".waiting", "promo-1")
	b.search("promo-1" + kb.Enter)
	b.see(".titled h2", "Waiting by id")
	b.rows(1)
	b.visit("waiting", "route", "sms", "to", "+15550101")
	b.rows(1)
	b.click("otp-18")
	b.click("Retry now")
	b.see(".timeline li:last-child", "Status 201")

	b.visit("history", "route", "sms", "outcome", "retry")
	b.rows(3)
	b.visit("search", "q", "otp")
	b.see(".empty", "Nothing found")
}

func TestRoutesInTroubleComeFirst(t *testing.T) {
	s, _ := support(t)
	b := browse(t, s.URL)
	b.visit("routes")
	b.see("tbody tr:first-child", "Status 410 from hook, since ")
	b.see("tbody tr:last-child", "alerts")
	b.rows(3)
	b.click("shop")
	b.see(".connector .facts", "Failing since")
}

// anHourOld stands in front of a Sluice, and makes the route sms an hour old. Its busiest minute was the 20th.
func anHourOld(t *testing.T, s *harness.Sluice) string {
	t.Helper()
	target, err := url.Parse(s.URL)
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("GET /v1/routes/sms", func(w http.ResponseWriter, r *http.Request) {
		var route wire.RouteDetail
		if err := s.Call(r.Context(), http.MethodGet, r.URL.RequestURI(), nil, &route); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		if hour := route.LastHour; hour != nil {
			var sent, waiting []int64
			for minute := range int64(59) {
				sent, waiting = append(sent, 60*max(40-3*max(minute-20, 20-minute), 4+minute%3)), append(waiting, max(900-90*max(minute-18, 18-minute), 2))
			}
			hour.From = hour.From.Add(-59 * time.Minute)
			hour.Delivered, hour.Waiting, hour.Sent["carrier"] = append(sent, hour.Delivered...), append(waiting, hour.Waiting...), sent
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(route)
	})
	proxy := httptest.NewServer(mux)
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestSupportsViewsFitAndChartsOpenOnTheLastHour(t *testing.T) {
	s, _ := support(t)
	b := browse(t, anHourOld(t, s))
	b.visit("route", "route", "sms")
	if axes := eval[string](b, `[...document.querySelectorAll(".axis span")].map(e => e.textContent).join()`); strings.Count(axes, "peak 40/s") != 2 ||
		!strings.Contains(axes, "peak 900") || strings.Count(axes, "59m ")+strings.Count(axes, "1h ") != 3 {
		t.Errorf("the charts open on: %s", axes)
	}
	for _, view := range [][]string{
		{"route", "route", "sms"}, {"routes"}, {"history"}, {"search", "q", "+15550100", "route", "sms"}, {"waiting", "route", "sms"},
		{"message", "route", "sms", "id", "otp-17", "to", "+15550100"},
	} {
		b.checkLooks("support-"+view[0], view)
	}
}
