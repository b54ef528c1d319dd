//go:build browser

package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of each view")

// capture saves the whole page, if pictures were asked for.
func (b *tab) capture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		b.save(name, chromedp.FullScreenshot(100))
	}
}

func (b *tab) save(name string, picture chromedp.Action[[]byte]) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, picture)
	must(b.t, err)
	must(b.t, os.MkdirAll(*screenshots, 0o750))
	must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
}

const busyConfig = `
routes:
  sms:
    connectors:
      - { name: carrier-a, rate: 50/s, http: { url: "RECEIVER/a" } }
      - { name: carrier-b, rate: 20/s, quota: [200000/d], http: { url: "RECEIVER/b" } }
      - { name: carrier-c, rate: 30/s, http: { url: "RECEIVER/c" } }
  orders: { connectors: [{ name: hook, rate: 40/s, http: { url: "RECEIVER/orders" } }] }
  crm: { connectors: [{ name: api, rate: 100/10s, http: { url: "RECEIVER/crm" } }] }
  mail: { connectors: [{ name: relay, rate: 14/s, http: { url: "RECEIVER/mail" } }] }
  ops-chat: { connectors: [{ name: hook, rate: 1/s, http: { url: "RECEIVER/chat" } }] }
policies:
  support:
    ack_timeout: 2h
    levels:
      - { after: 8h, name: low, priority: 4 }
      - { after: 12h, name: medium, priority: 3 }
      - { after: 16h, name: high, priority: 2 }
      - { after: 20h, name: urgent, priority: 1 }
`

// busy runs a Sluice with a campaign under way, a carrier that throttles, a receiver that is down, and tickets.
func busy(t *testing.T) *harness.Sluice {
	t.Helper()
	receiver, toCarrier := harness.Receive(t), 0
	receiver.Script(func(r harness.Request) harness.Answer {
		switch {
		case r.Path == "/crm":
			return harness.Answer{Status: http.StatusBadGateway, Body: "upstream connect error"}
		case strings.HasSuffix(r.IDs[0], "-404"), strings.HasSuffix(r.IDs[0], "-40"):
			return harness.Answer{Status: http.StatusBadRequest, Body: `{"error": "the recipient is not valid"}`}
		case r.Path == "/c":
			if toCarrier++; toCarrier%600 == 0 {
				return harness.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"9"}}, Body: "Too many requests"}
			}
		}
		return harness.Answer{Delay: 120 * time.Millisecond}
	})
	s := harness.Serve(t, harness.Options{Config: strings.ReplaceAll(busyConfig, "RECEIVER", receiver.URL)})

	sent := map[string]int{}
	batch := func(route string, n int) (messages []harness.Message) {
		for range n {
			sent[route]++
			messages = append(messages, harness.Message{Route: route, ID: fmt.Sprint(route, "-", sent[route]), To: fmt.Sprintf("+155501%02d", sent[route]%100)})
		}
		return messages
	}
	send(t, s, append(batch("sms", 9000), batch("crm", 340)...)...)
	ctx, stopped := t.Context(), make(chan struct{})
	go func() {
		defer close(stopped)
		traffic(ctx, s, batch)
	}()
	t.Cleanup(func() { <-stopped })

	for i, summary := range []string{"Checkout fails for cards issued in Brazil", "Cannot log in after a password reset", "Invoice shows the wrong VAT rate", "Export stops at 10,000 rows", "Add a second billing contact"} {
		must(t, s.Command(ctx, wire.Command{
			Action: wire.ActionOpen, Policy: "support", Key: fmt.Sprint("T-", 4711+i), Summary: summary,
			At: time.Now().Add(-time.Duration(1290-i*i*20-i*160) * time.Minute), Data: json.RawMessage(`{"assignee": "billing", "plan": "team"}`),
		}))
	}
	must(t, s.Command(ctx, wire.Command{Action: wire.ActionAck, Policy: "support", Key: "T-4713"}))
	return s
}

// traffic sends in waves until ctx ends.
func traffic(ctx context.Context, s *harness.Sluice, batch func(route string, n int) []harness.Message) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for second := 0.0; ctx.Err() == nil; second++ {
		wave := 1 + math.Sin(second/6)
		messages := append(batch("orders", 8+int(12*wave)), batch("mail", 11-int(4*wave))...)
		if int(second)%45 == 35 {
			messages = append(messages, batch("sms", 2500)...)
		}
		_, _ = s.Send(ctx, messages...) // it only gives the charts something to show
		<-ticker.C
	}
}

func TestEveryViewFitsInBothSchemes(t *testing.T) {
	s := busy(t)
	b := browse(t, s.URL)
	b.visit("route", "route", "sms")
	b.see(".figures .alarm", "2")
	if *screenshots != "" {
		for _, charted := range []string{`^(3[1-9]s|[45]\ds|\d+m )`, `^\d+m `} {
			b.wait(`document.querySelector(".axis").textContent.match(%s)`, charted)
		}
		b.scheme("dark")
		b.do(chromedp.EmulateViewport(1200, 840, chromedp.EmulateScale(1.5)))
		b.see(".connector .badge", "Throttled")
		b.save("console", chromedp.CaptureScreenshot())
	}
	for _, view := range [][]string{
		{"route", "route", "sms"}, {"routes"}, {"route", "route", "crm"}, {"dead", "route", "sms"},
		{"message", "route", "sms", "id", "sms-40", "to", "+15550140"},
		{"tickets"}, {"ticket", "policy", "support", "key", "T-4712"}, {"system"},
	} {
		name := view[0]
		if name == "route" {
			name += "-" + view[2]
		}
		b.checkLooks(name, view)
	}
}

// checkLooks visits a view, and checks it in both schemes and at three widths.
func (b *tab) checkLooks(name string, view []string) {
	t := b.t
	t.Helper()
	b.visit(view[0], view[1:]...)
	if problem := eval[string](b, `document.querySelector("[role=alert]").textContent`); problem != "" {
		t.Errorf("%v: %s", view, problem)
	}
	for _, scheme := range []string{"dark", "light"} {
		b.scheme(scheme)
		if dark := eval[bool](b, `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`); dark != (scheme == "dark") {
			t.Errorf("%s does not follow the %s scheme", name, scheme)
		}
		b.desktop()
		b.fits(1280)
		b.capture(name + "-desktop-" + scheme)
		b.do(chromedp.EmulateViewport(780, 1000))
		b.fits(780)
		b.phone()
		b.fits(360)
		b.capture(name + "-phone-" + scheme)
	}
}
