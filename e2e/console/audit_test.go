//go:build browser

package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	const operator, key = "correct-horse-battery", "key-that-must-stay-private"
	s := harness.Serve(t, harness.Options{Token: operator, Args: []string{"--allow-network", "127.0.0.0/8"}})
	b := browse(t, s.URL)
	b.visit("system")
	b.see("h1", "Sign in")
	b.press(operator, kb.Enter)
	b.click("Audit log")
	b.see(".empty", "No entries")

	var issued wire.IssuedToken
	must(t, s.Call(t.Context(), http.MethodPost, "/v1/tenants/acme/tokens", []byte(`{}`), &issued))
	tenant := harness.API{URL: s.URL, Token: issued.Token}
	route := fmt.Appendf(nil, `{"connectors": [{"name": "a", "http": {"url": %q, "headers": {"X-Api-Key": %q}}}]}`, harness.Receive(t).URL, key)
	must(t, tenant.Call(t.Context(), http.MethodPut, "/v1/routes/acme-hook", route, nil))
	for range 24 {
		must(t, s.Call(t.Context(), http.MethodPost, "/v1/routes/hello/pause", nil, nil))
	}
	if tenant.Call(t.Context(), http.MethodPost, "/v1/routes/hello/resume", nil, nil) == nil {
		t.Fatal("a tenant resumed the operator's route")
	}
	tag := "<b>" + strings.Repeat("spring", 15) + "</b>"
	must(t, s.Call(t.Context(), http.MethodDelete, "/v1/routes/hello/messages?tag="+tag, nil, nil))

	b.do(chromedp.Reload())
	b.rows(25)
	b.see("tbody tr:first-child", "DELETE /v1/routes/hello/messages")
	b.see("tbody tr:first-child .prose", tag)
	b.wait(`!document.querySelector("tbody b") && !document.body.innerText.includes("/resume")`)
	b.checkLooks("audit", []string{"audit"})

	b.desktop()
	b.click("Next")
	b.rows(2)
	b.see("tbody tr:first-child", "PUT /v1/routes/acme-hook")
	b.see("tbody tr:first-child", issued.Name)
	b.see("tbody tr:last-child", "POST /v1/tenants/acme/tokens")
	for _, secret := range []string{operator, key, issued.Token} {
		if eval[bool](b, `document.body.outerHTML.includes(%s)`, secret) {
			t.Errorf("the page shows the secret %s", secret)
		}
	}
	b.click("Previous")
	b.rows(25)
}
