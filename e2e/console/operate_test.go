//go:build browser

package console

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// serve runs a Sluice with the route sms, which sends to the receiver, and the policy support.
func serve(t *testing.T, token string) (*harness.Sluice, *harness.Receiver) {
	t.Helper()
	receiver := harness.Receive(t)
	return harness.Serve(t, harness.Options{Token: token, Config: fmt.Sprintf(`
routes:
  sms:
    connectors: [{ name: carrier, rate: 20/s, http: { url: %q } }]
policies:
  support:
    levels:
      - { after: 1h, name: low, priority: 4 }
      - { after: 3h, name: urgent, priority: 1 }
`, receiver.URL)}), receiver
}

func numbered(n int) (messages []harness.Message) {
	for i := range n {
		messages = append(messages, harness.Message{Route: "sms", To: "+15550100", ID: fmt.Sprint("m", i)})
	}
	return messages
}

func TestPauseCancelAndResume(t *testing.T) {
	s, receiver := serve(t, "")
	b := browse(t, s.URL)
	b.visit("routes")
	b.click("sms")
	b.see(".connector", "limit 20/s")
	b.click("Pause")
	b.wait(`document.querySelector("dialog[open]")`)
	b.click("Pause")
	b.see("main .notice", "Not sending. The route is paused")

	send(t, s, numbered(2000)...)
	b.see(".figure", "2,000")
	b.see(".figure", "Not moving")

	b.search("m1999" + kb.Enter)
	b.see(".titled", "Waiting by id")
	b.visit("route", "route", "sms")
	b.click("m0")
	b.see(".timeline", "Accepted")
	b.see("main .notice", "The route is paused")
	b.click("Cancel message")
	b.wait(`document.querySelector("dialog[open]")`)
	b.click("Cancel message")
	b.see(".title .badge", "Cancelled")

	b.click("sms")
	b.click("Resume")
	b.see(".title .badge", "Sending")
	b.see(".figures", "if nothing more arrives")
	// The rate's line has left the floor, and the limit's is drawn.
	b.wait(`document.querySelector(".connector .line").getBBox().height > 0 && document.querySelector(".connector .limit")`)
	must(t, receiver.WaitDelivered(b.ctx, "m1"))
	if receiver.Delivered()["m0"] > 0 {
		t.Error("the cancelled message was delivered")
	}
}

func TestWhyARouteIsNotSending(t *testing.T) {
	s, receiver := serve(t, "")
	receiver.Script(func(harness.Request) harness.Answer {
		return harness.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"600"}}, Body: "slow down"}
	})
	send(t, s, numbered(3)...)
	b := browse(t, s.URL)
	b.visit("routes")
	b.see("tbody", "Every connector is throttled")
	b.click("sms")
	b.see(".connector .badge", "Throttled")
	b.see(".connector .facts", "Sends againin ")
	b.see(".connector details[open]", "Status 429slow down")
}

func TestDeadLetters(t *testing.T) {
	s, receiver := serve(t, "")
	receiver.Script(func(harness.Request) harness.Answer {
		return harness.Answer{Status: http.StatusBadRequest, Body: "no such number"}
	})
	send(t, s, numbered(30)...)
	_, err := s.WaitRoute(t.Context(), "sms", func(r wire.RouteStatus) bool { return r.Dead == 30 })
	must(t, err)
	receiver.Script(nil)

	b := browse(t, s.URL)
	b.visit("routes")
	b.click("30 dead letters of sms")
	b.rows(25)
	b.click("Next")
	b.rows(5)
	b.click("Previous")

	b.click("Select m3")
	b.click("Replay selected")
	b.see("#toast", "Replayed 1 dead letter.")
	must(t, receiver.WaitDelivered(b.ctx, "m3"))
	b.see(".title .badge", "29")

	b.click("Drop all")
	b.click("Go back")
	b.click("Select m4")
	b.click("Select m5")
	b.click("Drop selected")
	b.click("Drop")
	b.see("#toast", "Dropped 2 dead letters.")

	b.click("Replay all")
	b.click("Replay")
	b.see("#toast", "Replayed 27 dead letters.")
	b.see(".empty", "No dead letters")
	route, err := s.WaitRoute(b.ctx, "sms", func(r wire.RouteStatus) bool { return r.Waiting == 0 })
	if err != nil || route.Delivered != 28 || route.Dropped != 2 {
		t.Errorf("got %+v, %v; want 28 delivered and 2 dropped", route, err)
	}
}

func TestEnableAndRetryNow(t *testing.T) {
	receiver := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: fmt.Sprintf(
		"routes: { sms: { retry: { delays: [1h] }, connectors: [{ name: carrier, http: { url: %q } }] } }", receiver.URL)})
	answer := func(status int) {
		receiver.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: status} })
	}
	answer(http.StatusGone)
	send(t, s, numbered(1)...)
	b := browse(t, s.URL)
	b.visit("route", "route", "sms")
	b.see(".title .badge", "Disabled")
	answer(http.StatusOK)
	b.click("Enable")
	b.see("#toast", "Enabled 1 connector.")
	must(t, receiver.WaitDelivered(b.ctx, "m0"))
	b.see(".facts", "Remembers ids since")

	answer(http.StatusInternalServerError)
	send(t, s, numbered(3)[1:]...)
	b.see(".figures", "2 scheduled or to be retried")
	answer(http.StatusOK)
	b.visit("message", "route", "sms", "id", "m1", "to", "+15550100")
	b.click("Retry now")
	must(t, receiver.WaitDelivered(b.ctx, "m1"))
	b.visit("route", "route", "sms")
	b.click("Retry now")
	b.click("Retry")
	b.see("#toast", "Retrying 1 message now.")
	must(t, receiver.WaitDelivered(b.ctx, "m2"))
}

func TestOrdersByRecipientAndTime(t *testing.T) {
	s, receiver := serve(t, "")
	receiver.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: http.StatusBadRequest} })
	send(t, s, append(numbered(2), harness.Message{Route: "sms", To: "+15550101", ID: "other"})...)
	_, err := s.WaitRoute(t.Context(), "sms", func(r wire.RouteStatus) bool { return r.Dead == 3 })
	must(t, err)
	must(t, s.Call(t.Context(), http.MethodPost, "/v1/routes/sms/pause", nil, nil))
	b := browse(t, s.URL)
	fill := func(name, value string) {
		eval[string](b, `document.querySelector(%s).value = %s`, ".selection [name="+name+"]", value)
	}

	b.visit("dead", "route", "sms")
	b.click("Replay or drop by recipient, tag or time")
	fill("until", "2020-01-01T09:00")
	b.click("Drop matching")
	b.see("dialog", "Those that died before")
	b.click("Drop")
	b.see("#toast", "Dropped 0 dead letters.")
	fill("until", "")
	fill("to", "+15550101")
	b.click("Replay matching")
	b.click("Replay")
	b.see("#toast", "Replayed 1 dead letter.")

	b.visit("routes")
	b.click("Replay the dead letters of several routes")
	fill("routes", "s*")
	b.click("Replay matching")
	b.click("Replay")
	b.see("#toast", "Replayed 2 dead letters of 1 route.")

	b.visit("route", "route", "sms")
	b.click("Retry or cancel by recipient, tag or time")
	fill("to", "+15550100")
	b.click("Cancel matching")
	b.see("dialog", "Those for +15550100.")
	b.click("Cancel messages")
	b.see("#toast", "Cancelled 2 messages.")
	b.phone()
	b.fits(360)
}

func TestTicketsByKeyboard(t *testing.T) {
	s, _ := serve(t, "")
	must(t, s.Command(t.Context(),
		wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-1", Summary: "Old", At: time.Now().Add(-150 * time.Minute)},
		wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-2", Summary: "New"}))
	b := browse(t, s.URL)
	tabTo := func(name string) {
		t.Helper()
		b.wait(named, name)
		for range 40 {
			if eval[bool](b, `document.activeElement === `+named, name) {
				return
			}
			b.press(kb.Tab)
		}
		t.Fatalf("Tab does not reach %q", name)
	}

	b.visit("tickets")
	b.see("tbody tr:first-child", "P4 low")
	const countdown = `document.querySelector("tbody time").textContent`
	b.wait(countdown + `.match(/^in [23]\dm \d\ds$/)`)

	// The focus stays where it is while the page changes under it.
	tabTo("Ack T-1")
	b.wait(countdown+` !== %s`, eval[string](b, countdown))
	b.press(kb.Enter)
	b.see("tbody tr:first-child", "Acked")

	tabTo("Resolve T-2")
	b.press(kb.Enter)
	b.wait(`document.activeElement.textContent === "Go back"`)
	b.press(kb.Tab, kb.Enter)
	b.see("tbody tr:last-child", "Resolved")
	for key, want := range map[string]wire.TicketState{"T-1": wire.TicketAcked, "T-2": wire.TicketResolved} {
		if ticket, err := s.Ticket(b.ctx, "support", key); err != nil || ticket.State != want {
			t.Errorf("%s is %s, %v; want %s", key, ticket.State, err, want)
		}
	}

	b.do(chromedp.Focus(chromedp.CSS("[name=state]")))
	b.press("a")
	b.rows(1)
	tabTo("Find")
	b.search("T-1" + kb.Enter)
	b.see(".timeline", "Reached low")
	b.see(".timeline", "Acknowledged")
	tabTo("Resume T-1")
	b.press(kb.Enter)
	b.see(".title .badge", "Open")
}

func TestToken(t *testing.T) {
	const token = "correct-horse-battery"
	s, _ := serve(t, token)
	b := browse(t, s.URL)
	b.visit("system")
	b.see("h1", "Sign in")
	b.press("wrong", kb.Enter)
	b.see("[role=alert]", "The token is wrong")
	b.press(token, kb.Enter)
	b.see(".card", "FsyncConfirmed")
	b.rows(4)
	status, err := s.Status(b.ctx)
	must(t, err)
	b.see("tbody", status.Owners[wire.Dispatcher][0])

	b.do(chromedp.Reload())
	b.see("h1", "System")
	if b.calls(token) > 0 || eval[bool](b, `(location.href + document.cookie + JSON.stringify(localStorage) + document.body.outerHTML).includes(%s)`, token) {
		t.Error("the token is in an address, the page or lasting storage")
	}
	b.click("Sign out")
	b.do(chromedp.Reload())
	b.see("h1", "Sign in")
}

func TestWrongTurnsAndAnOutage(t *testing.T) {
	s, _ := serve(t, "")
	b := browse(t, s.URL)
	b.visit("route", "route", "smss")
	b.see("[role=alert]", `did you mean "sms"`)
	b.visit("route", "route", "sms")
	b.click("Pause")
	b.wait(`document.querySelector("dialog[open]")`)
	b.do(chromedp.Evaluate[chromedp.Void](`history.back()`))
	b.wait(`!document.querySelector("dialog[open]")`)

	b.visit("routes")
	s.Kill()
	b.see("[role=alert]", "Sluice does not answer. What is shown is")
	b.see(".stale", "sms")
	must(t, s.Restart(b.ctx))
	b.see(".pulse", "Live")
	b.wait(`!document.querySelector(".stale")`)
}
