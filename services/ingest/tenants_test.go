package ingest_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

// hook is a route with one connector, which nothing dials. Each of the settings ends in a comma.
func hook(settings string) string {
	return `{` + settings + ` "connectors": [{"name": "main", "http": {"url": "https://receiver.test/private-path"}}]}`
}

func startWithTokens(t *testing.T, yaml string) *replica {
	return startOn(t, newEnv(t, yaml), ingest.Options{Token: "operator", Guard: guard.New(nil)})
}

func TestWhatATenantMayMake(t *testing.T) {
	t.Parallel()
	r := startWithTokens(t, baseConfig+"limits: { shared: { rate: 1/s } }\n")
	acme := bearer(issue(r, "acme", `{"topics": ["invoice.*", "order.>"]}`))
	r.do("PUT /v1/routes/acme-a", hook(`"subscribe": {"topics": ["invoice.paid", "order.*.sent"]},`), acme...).
		want(201, `"tenant":"acme"`, `"rate":"1000/s"`, `"max_in_flight":8`)
	r.do("PUT /v1/routes/hooks", hook(""), acme...).want(403, "start with acme-")
	for patch, field := range map[string]string{
		`{"subscribe": {"topics": [">"]}}`:                                 "subscribe.topics",
		`{"subscribe": {"topics": ["invoice.>"]}}`:                         "subscribe.topics",
		`{"subscribe": {"topics": ["order"]}}`:                             "subscribe.topics",
		`{"forward_headers": ["X-Internal"]}`:                              "forward_headers",
		`{"window": {"calendar": "office"}}`:                               "window",
		`{"on_end": "sms"}`:                                                "on_end",
		`{"rate": "1001/s"}`:                                               "rate",
		`{"keep_dead": "31d"}`:                                             "keep_dead",
		`{"connectors": {"main": {"limit": "shared"}}}`:                    "connectors[0].limit",
		`{"connectors": {"main": {"max_in_flight": 17}}}`:                  "connectors[0].max_in_flight",
		`{"connectors": {"main": {"http": {"timeout": "2m"}}}}`:            "connectors[0].http.timeout",
		`{"connectors": {"print": {"stdout": {}}}}`:                        "connectors[1].stdout",
		`{"retry": {"delays": [` + strings.Repeat(`"1s",`, 20) + `"1s"]}}`: "retry.delays",
	} {
		if got := decode[wire.Problem](r.do("PATCH /v1/routes/acme-a", patch, acme...)); got.Field != field {
			t.Errorf("%s: got %+v, want a refusal of %s", patch, got, field)
		}
	}
	r.do("PATCH /v1/routes/acme-a", `{"connectors": {"main": {"http": {"url": "http://127.0.0.1:9/"}}}}`, acme...).want(400)

	// What the operator has granted is kept, and the tenant cannot shed its name.
	r.do("PATCH /v1/routes/acme-a", `{"on_end": "sms", "rate": "5000/s"}`, bearer("operator")...).want(200)
	r.do("PATCH /v1/routes/acme-a", `{"ttl": "1h", "tenant": null}`, acme...).want(200, `"rate":"5000/s"`, `"tenant":"acme"`, `"ttl":"1h"`)
	r.do("PATCH /v1/routes/acme-a", `{"on_end": {"to": "+15550100"}}`, acme...).want(400, "on_end")

	for i := range 99 {
		r.do(fmt.Sprint("PUT /v1/routes/acme-", i), hook(""), acme...).want(201)
	}
	r.do("PUT /v1/routes/acme-last", hook(""), acme...).want(409, "100 routes")
	r.do("PUT /v1/routes/acme-1", hook(""), acme...).want(200)
}

func TestATenantsEventsAreItsOwn(t *testing.T) {
	t.Parallel()
	r := startWithTokens(t, baseConfig)
	r.do("PUT /v1/routes/globex-a", hook(`"tenant": "globex", "subscribe": {"topics": [">"]},`), bearer("operator")...).want(201)
	acme := bearer(issue(r, "acme", `{"may": ["send"], "topics": ["invoice.*"]}`))
	for _, tenant := range []string{"globex", "*"} {
		r.do(send, `{"topic": "invoice.paid", "payload": 1, "tenant": "`+tenant+`"}`, acme...).want(202, `"copies":[0]`)
		r.do("POST /v1/topics/invoice.paid/messages", "1", append(acme, "Sluice-Tenant", tenant)...).want(202, `"copies":[0]`)
	}
	r.do("POST /v1/topics/order.sent/messages", "1", acme...).want(403)
	r.do("POST /v1/messages/check", `{"topic": "order.sent", "payload": 1}`, acme...).want(403)
}

func TestANameKeepsItsTenant(t *testing.T) {
	t.Parallel()
	r := startWithTokens(t, baseConfig)
	acme, operator := bearer(issue(r, "acme", "")), bearer("operator")
	r.do("PUT /v1/routes/acme-ours", hook(""), operator...).want(201)
	r.do("PUT /v1/routes/acme-ours", hook(""), acme...).want(409, "not free")
	r.do("PUT /v1/routes/acme-ours", hook(`"tenant": "acme",`), operator...).want(409)
	r.do("DELETE /v1/routes/acme-ours", "", operator...).want(200)
	r.do("PUT /v1/routes/acme-ours", hook(""), acme...).want(409, "not free")
	r.do("GET /v1/history?route=acme-ours", "", acme...).want(404)

	r.do("PUT /v1/routes/acme-theirs", hook(""), acme...).want(201)
	r.do("DELETE /v1/routes/acme-theirs", "", acme...).want(200)
	r.do("PUT /v1/routes/acme-theirs", hook(""), operator...).want(409, "the tenant acme's")
	r.do("PUT /v1/config", "routes: { acme-theirs: "+hook("")+" }", operator...).want(409, "the tenant acme's")
	r.do("PUT /v1/routes/acme-theirs", hook(""), acme...).want(201)
}

func TestIssuedTokensExpireAndAreRevoked(t *testing.T) {
	t.Parallel()
	r := startWithTokens(t, tokensConfig)
	acme, globex, brief := issue(r, "acme", ""), issue(r, "globex", ""), issue(r, "globex", `{"expires_in": "1s"}`)
	r.do("GET /v1/token", "", bearer(acme)...).want(200, `"tenant":"acme"`, `"may":["read","operate","configure"]`)
	r.env.Clock.(*clock.Manual).Set(r.env.Clock.Now().Add(time.Second))
	r.do("GET /v1/token", "", bearer(brief)...).want(401, "has expired")

	claims, _, _ := strings.Cut(globex, ".")
	_, signature, _ := strings.Cut(acme, ".")
	r.do("GET /v1/token", "", bearer(claims+"."+signature)...).want(401)

	r.do("DELETE /v1/tenants/acme/tokens", "", bearer("operator")...).want(200)
	apply(t, r.env.Config, tokensConfig+"  more: { secret: more, may: read }\n")
	r.do("GET /v1/token", "", bearer(acme)...).want(401, "revoked")
	r.do("GET /v1/token", "", bearer(globex)...).want(200)
	r.do("GET /v1/token", "", bearer(issue(r, "acme", ""))...).want(200)

	r.do("POST /v1/tenants/acme/tokens", `{"may": ["send"]}`, bearer("configure")...).want(403, "more than itself")
	for _, wrong := range []string{`{"may": []}`, `{"expires_in": "2y"}`, `{"expires_in": "400d"}`, `{"topics": ["a..b"]}`, `{"routes": ["x"]}`} {
		r.do("POST /v1/tenants/acme/tokens", wrong, bearer("operator")...).want(400)
	}
	r.do("POST /v1/tenants/acme-eu/tokens", "", bearer("operator")...).want(400, "no -")
}

func TestTheConfigsTokens(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(file, []byte("twin\n"), 0o600))
	r := startWithTokens(t, tokensConfig+fmt.Sprintf(`
  desk:  { secret: desk, may: [send, read], policies: ["sup*"] }
  one:   { secret: twin, may: read }
  other: { secret: { file: %q }, may: configure }
  unset: { secret: { env: SLUICE_TEST_UNSET }, may: read }
`, file))
	r.do("GET /v1/token", "", bearer("read-next")...).want(200, `"name":"read"`)
	r.do("GET /v1/token", "", bearer("twin")...).want(401)
	r.do("GET /v1/status", "", bearer("operator")...).want(200, "the token unset cannot be used: the environment variable SLUICE_TEST_UNSET", "the token other")
	r.do("GET /v1/token", "", bearer("")...).want(401)

	const open, ack = `{"action": "open", "policy": "support", "key": "k"}`, `{"action": "ack", "policy": "support", "key": "k"}`
	r.do("POST /v1/tickets", open, bearer("desk")...).want(202)
	r.do("POST /v1/tickets", open, bearer("operate")...).want(403)
	r.do("POST /v1/tickets", ack, bearer("operate")...).want(202)
	r.do("GET /v1/audit", "", bearer("read")...).want(200, `"token":"operate"`, "ack k")
	r.do(send, line("sms", 1), bearer("desk")...).want(400, "unknown_route")
	r.do(send, line("sms", 1), bearer("narrow")...).want(202)
	r.do(send, `{"topic": "invoice.paid", "payload": 1}`, bearer("narrow")...).want(403, "names no topics")
	for _, call := range []string{"POST /v1/tickets", "GET /v1/tickets?policy=support", "GET /v1/tickets/support/k", "GET /v1/reports/sla?policy=support"} {
		if got := decode[wire.Problem](r.do(call, ack, bearer("narrow")...)); !strings.HasSuffix(got.Detail, `no policy "support"`) || got.Code != wire.CodeUnknownPolicy {
			t.Errorf("%s: %+v", call, got)
		}
	}
	r.do("GET /v1/tickets", "", bearer("narrow")...).want(200, `"tickets":[]`)

	apply(t, r.env.Config, baseConfig)
	r.do("GET /v1/token", "", bearer("read")...).want(401)

	for _, list := range []string{"routes: []", "routes: ", "topics: ", "tenant: ''", "tenant: ", "routes: [a.b]"} {
		if _, err := configfile.Parse("test.yaml", []byte("tokens:\n  t:\n    secret: s\n    may: read\n    "+list)); err == nil {
			t.Errorf("a token with %s was taken", list)
		}
	}
}

func TestPatchKeepsWhatItDoesNotName(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{Guard: guard.New(nil)})
	r.do("PUT /v1/routes/hook", hook(`"ttl": "1h", "rate": "5/s",`)).want(201)
	secret := decode[wire.NewSecret](r.do("POST /v1/routes/hook/secret", "").want(200)).Secret
	r.do("PATCH /v1/routes/hook", `{"ttl": null, "connectors": {"main": {"rate": "2/s", "http": {"json": {"a": 1}}}, "spare": {"stdout": {}}}}`).want(200)
	route := r.env.Config.Current().Route("hook")
	if h := route.Connectors[0].HTTP; route.TTL != 0 || route.Rate.N != 5 || len(route.Connectors) != 2 || route.Connectors[1].Name != "spare" ||
		h.URL.Literal() != "https://receiver.test/private-path" || h.Secret[0].Literal() != secret {
		t.Errorf("got %s", route.Redacted())
	}
	r.do("PATCH /v1/routes/hook", `{"connectors": {"spare": null}}`).want(200)
	r.do("PATCH /v1/routes/hook", `{"rate": "fast"}`).want(400, "rate")
	r.do("PATCH /v1/routes/hook", `[]`).want(400)
	r.do("PATCH /v1/routes/hooks", `{}`).want(404, "did you mean")
	r.do("PATCH /v1/routes/sms", `{}`).want(409, "config file")
	r.do("POST /v1/routes/sms/secret", "").want(409, "config file")

	var pages []wire.AuditEntry
	for next := "0"; next != ""; {
		page := decode[wire.Audit](r.do("GET /v1/audit?limit=3&route=hook&after="+next, "").want(200))
		pages, next = append(pages, page.Entries...), page.Next
	}
	if all := fmt.Sprint(pages); len(pages) != 4 || pages[3].Method != http.MethodPut || strings.Contains(all, "whsec_") || strings.Contains(all, "private-path") {
		t.Errorf("the audit log has %s", all)
	}
}

func TestOnlyNamedOriginsMayFrameThePortal(t *testing.T) {
	t.Parallel()
	plain, framed := start(t), startOn(t, newEnv(t, baseConfig), ingest.Options{PortalOrigins: []string{"https://app.test"}})
	for got, want := range map[*response]string{
		new(plain.do("GET /portal", "")): "'none'", new(framed.do("GET /portal", "")): "https://app.test", new(framed.do("GET /", "")): "'none'",
	} {
		if policy := got.want(200).header.Get("Content-Security-Policy"); !strings.HasSuffix(policy, "frame-ancestors "+want) {
			t.Errorf("got %q, want the ancestors %s", policy, want)
		}
	}
}

func TestAResentNoticeCountsAgainstItsOwnRoute(t *testing.T) {
	t.Parallel()
	r := start(t)
	owner(t, r.env, protocol.QueryMessage, func(int, protocol.MessageRequest) *wire.MessageStatus {
		return &wire.MessageStatus{State: wire.MessageDead}
	})
	owner(t, r.env, protocol.QueryBody, func(int, protocol.MessageRequest) []byte {
		var e record.Encoder
		record.EncodeMessage(&e, &wire.Message{Route: "mail", ID: "n", Payload: []byte("1"), Origin: "sms"})
		return e.Encoded()
	})
	r.do("POST /v1/routes/mail/messages/n/resend", "").want(202)
	if got := r.messages(); len(got) != 1 || got[0].Origin != "" {
		t.Errorf("stored %+v", got)
	}
}
