//go:build browser

package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestTenThousandRoutes(t *testing.T) {
	var config strings.Builder
	config.WriteString("routes:\n")
	for i := range 10_000 {
		fmt.Fprintf(&config, "  customer-%04d: { connectors: [{ name: out, rate: 5/s, stdout: {} }] }\n", i)
	}
	s := harness.Serve(t, harness.Options{Config: config.String()})
	b := browse(t, s.URL)
	b.visit("routes")
	b.rows(25)
	b.click("Next")
	b.see("tbody tr:first-child", "customer-0025")
	if n := eval[int](b, `document.querySelectorAll("*").length`); n > 1000 {
		t.Errorf("the page has %d elements", n)
	}
	if n := b.calls("/v1/routes/"); n > 0 {
		t.Errorf("the list made %d calls about single routes", n)
	}

	b.click("customer-0030")
	b.see("h1", "customer-0030")
	b.do(chromedp.Evaluate[chromedp.Void](`history.back()`))
	b.see("tbody tr:first-child", "customer-0025")

	b.search("R-999")
	b.rows(10)
	b.see("tbody tr:last-child", "customer-9999")
	b.press("x")
	b.see(".empty", "No route matches")

	b.visit("routes", "trouble", "true")
	b.see(".empty", "No route is in trouble")
	send(t, s, harness.Message{Route: "customer-7000", Payload: "later", SendAt: time.Now().Add(time.Hour).Format(time.RFC3339)})
	b.rows(1)
	b.see("tbody tr", "customer-7000")
	b.do(chromedp.Click(chromedp.CSS("[name=trouble]")))
	b.rows(26) // the one in trouble, and then the first page
	b.see("tbody tr:first-child", "customer-7000")
}

func TestAHiddenTabAsksNothing(t *testing.T) {
	s, _ := serve(t, "")
	b := browse(t, s.URL)
	b.visit("route", "route", "sms")
	window, err := chromedp.Call(b.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
	must(t, err)
	setWindow := func(state browser.WindowState) {
		_, err := chromedp.Call(b.ctx, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}})
		must(t, err)
	}

	setWindow(browser.WindowStateMinimized)
	b.wait(`document.hidden`)
	// Timers fire in order, so any that the page has set for a poll comes before this one.
	asked := eval[int](b, `new Promise(done => {
		const real = fetch;
		window.asked = 0;
		window.fetch = (...args) => (asked++, real(...args));
		setTimeout(() => done(asked), 4000);
	})`)
	if asked > 0 {
		t.Errorf("a hidden tab made %d calls", asked)
	}
	setWindow(browser.WindowStateNormal)
	b.wait(`asked > 0`)
}

func TestCountdownsFollowTheServersClock(t *testing.T) {
	s, _ := serve(t, "")
	must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-1"}))
	b := browse(t, s.URL)
	b.visit("routes")
	b.do(chromedp.Evaluate[chromedp.Void](`{ const real = Date.now; Date.now = () => real() - 5 * 3600e3 }`))
	b.visit("tickets")
	b.wait(`document.querySelector("tbody time").textContent.match(/^in 5\dm/)`)
}

func TestBehindAPathPrefix(t *testing.T) {
	s, _ := serve(t, "")
	target, err := url.Parse(s.URL)
	must(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/ops/sluice", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	b := browse(t, proxy.URL+"/ops/sluice")
	b.visit("routes")
	b.see("tbody", "sms")
}
