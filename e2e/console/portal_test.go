//go:build browser

package console

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// fill types into the field of that name, in place of what it holds.
func (b *tab) fill(name, value string) {
	b.t.Helper()
	b.wait(`(e => e && (e.focus(), e.select(), true))(document.getElementsByName(%s)[0])`, name)
	b.press(value)
}

func portalURL(t *testing.T, s *harness.Sluice) string {
	var issued wire.IssuedToken
	must(t, s.Call(t.Context(), http.MethodPost, "/v1/tenants/acme/tokens", []byte(`{"topics": ["invoice.*"]}`), &issued))
	return issued.PortalURL
}

func TestACustomerAddsTestsAndMendsAnEndpoint(t *testing.T) {
	r := harness.Receive(t)
	r.Script(func(request harness.Request) harness.Answer {
		if request.Path == "/old" && !strings.Contains(string(request.Body), "test") {
			return harness.Answer{Status: http.StatusBadRequest, Body: "no such <b>invoice</b>"}
		}
		return harness.Answer{Body: "thanks"}
	})
	s := harness.Serve(t, harness.Options{Token: "operator", Args: []string{"--allow-network", "127.0.0.0/8"}})
	b := browse(t, s.URL)
	b.do(chromedp.Navigate(portalURL(t, s)))
	b.see(".empty", "No endpoints yet")
	b.wait(`!location.href.includes("slt_") && !document.body.innerText.match(/hello|Tickets|System/)`)
	b.fill("name", "billing")
	b.fill("url", r.URL+"/old")
	b.capture("portal-add")
	b.click("Add endpoint")
	b.see(".secret", "whsec_")
	b.click("Send a test")
	b.see(".tested", "thanks")
	b.capture("portal-endpoint")

	send(t, s, harness.Message{Route: "acme-billing", ID: "invoice-7"})
	b.see(".figures .alarm", "1")
	b.fill("url", r.URL+"/new")
	b.click("Save")
	b.see("#toast", "Saved")
	b.click("History")
	b.see("tbody", "no such <b>invoice</b>")
	b.capture("portal-history")
	b.click("invoice-7")
	b.click("Resend")
	b.wait(`document.querySelector("dialog[open]")`)
	b.click("Resend")
	must(t, r.WaitDelivered(harness.Patience(t), "invoice-7"))
	b.see(".title .badge", "Delivered")

	b.phone()
	b.visit("route", "route", "acme-billing")
	b.see(".card", "Settings")
	b.fits(360)
	b.capture("portal-phone")
	must(t, s.Call(t.Context(), http.MethodDelete, "/v1/tenants/acme/tokens", nil, nil))
	b.see("main", "This link no longer works")
}

func TestThePortalWorksInAFrameOfANamedOrigin(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s" width="1000" height="600"></iframe>`, html.EscapeString(r.URL.Query().Get("portal")))
	}))
	defer app.Close()
	s := harness.Serve(t, harness.Options{Token: "operator", Args: []string{"--portal-origin", app.URL, "--allow-network", "127.0.0.0/8"}})
	b := browse(t, s.URL)
	b.do(chromedp.Navigate(app.URL + "/?portal=" + strings.Replace(portalURL(t, s), "#", "%23", 1)))
	// The page that frames it cannot read it. That the token has left its address shows that its script has run.
	must(t, harness.Poll(harness.Patience(t), func() error {
		tree, err := chromedp.Call(b.ctx, page.GetFrameTree, cdp.Empty{})
		if err == nil && (len(tree.FrameTree.ChildFrames) == 0 || tree.FrameTree.ChildFrames[0].Frame.URLFragment != "#routes") {
			err = errors.New("the portal's script has not run")
		}
		return err
	}))
}
