package ingest_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

// Each token's secret is its name. "narrow" and "tenant" may do everything, to what they name.
const tokensConfig = baseConfig + `
tokens:
  send:      { secret: send, may: send }
  read:      { secret: [read, read-next], may: read }
  operate:   { secret: operate, may: operate }
  configure: { secret: configure, may: configure }
  all:       { secret: all, may: [send, read, operate, configure] }
  narrow:    { secret: narrow, may: [send, read, operate, configure], routes: [sms] }
  tenant:    { secret: tenant, may: [send, read, operate, configure], tenant: acme }
`

const (
	anyone = "anyone"
	// Besides these, --token and "all" may make every call. "issued" is a tenant's token that may do everything.
	senders     = "sender send narrow tenant issued"
	readers     = "read narrow tenant issued"
	operators   = "operate narrow tenant issued"
	configurers = "configure narrow tenant issued"
)

// admitted says which tokens each call lets in. It is written apart from the server's rules, so that each checks the other.
var admitted = map[string]string{
	"POST /v1/messages": senders, "POST /v1/messages/check": senders, "POST /v1/routes/{route}/messages": senders,
	"POST /v1/topics/{topic}/messages": senders, "POST /v1/tickets": senders + " operate",

	"GET /v1/routes": readers, "GET /v1/routes/{route}": readers, "GET /v1/routes/{route}/messages": readers,
	"GET /v1/routes/{route}/messages/{id}": readers, "GET /v1/routes/{route}/dead": readers, "GET /v1/history": readers,
	"GET /v1/tickets": readers, "GET /v1/tickets/{policy}/{key}": readers, "GET /v1/policies": readers, "GET /v1/reports/sla": readers,

	"POST /v1/routes/{route}/pause": operators, "POST /v1/routes/{route}/resume": operators, "POST /v1/routes/{route}/enable": operators,
	"POST /v1/routes/{route}/retry": operators, "DELETE /v1/routes/{route}/messages": operators, "DELETE /v1/routes/{route}/messages/{id}": operators,
	"POST /v1/routes/{route}/messages/{id}/resend": operators, "POST /v1/routes/{route}/dead/replay": operators,
	"POST /v1/routes/{route}/dead/drop": operators, "POST /v1/dead/replay": operators,

	"PUT /v1/routes/{route}": configurers, "PATCH /v1/routes/{route}": configurers, "DELETE /v1/routes/{route}": configurers,
	"POST /v1/routes/{route}/test": configurers, "POST /v1/routes/{route}/secret": configurers,

	"GET /v1/status": "read", "GET /v1/audit": "read", "GET /v1/people": "read", "GET /v1/schedules": "read", "GET /v1/schedules/{schedule}": "read",
	"GET /v1/schedules/{schedule}/shifts": "read", "GET /v1/schedules/{schedule}/overrides": "read",
	"POST /v1/schedules/{schedule}/overrides": "operate", "DELETE /v1/schedules/{schedule}/overrides/{id}": "operate",
	"POST /v1/tenants/{tenant}/tokens": "configure", "DELETE /v1/tenants/{tenant}/tokens": "configure",
	"PUT /v1/config": "",
	"GET /v1/token":  senders + " read operate configure",

	"GET /calendar/{person}/{file}": anyone, "POST /v2/enqueue": anyone, "POST /v2/change/enqueue": anyone, "GET /ack/{token}": anyone,
	"POST /ack/{token}": anyone, "GET /openapi.json": anyone, "GET /healthz": anyone, "GET /readyz": anyone, "GET /metrics": anyone,
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

func issue(r *replica, tenant, request string) string {
	return decode[wire.IssuedToken](r.do("POST /v1/tenants/"+tenant+"/tokens", request, bearer("operator")...).want(201)).Token
}

// documentedCalls returns every call of the OpenAPI document, as in "GET /v1/routes/{route}".
func documentedCalls(r *replica) (calls []string) {
	for path, methods := range gjson.Get(r.do("GET /openapi.json", "").want(200).body, "paths").Map() {
		for method := range methods.Map() {
			calls = append(calls, strings.ToUpper(method)+" "+path)
		}
	}
	return calls
}

var withoutBraces = strings.NewReplacer("{", "", "}", "")

func TestEveryCallWithEveryKindOfToken(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, tokensConfig), ingest.Options{Token: "operator", SendToken: "sender"})
	secrets := map[string]string{"issued": issue(r, "acme", `{"may": ["send", "read", "operate", "configure"]}`)}
	for name := range strings.FieldsSeq("operator sender send read operate configure all narrow tenant") {
		secrets[name] = name
	}
	calls := documentedCalls(r)
	for call := range maps.Keys(admitted) {
		if !slices.Contains(calls, call) {
			t.Errorf("%s is not in the OpenAPI document", call)
		}
	}
	for _, call := range calls {
		who, classified := admitted[call]
		if !classified {
			t.Errorf("nobody has said which tokens may call %s: add it to this test's table, and to docs/tenants.md", call)
		}
		if !classified || who == anyone {
			continue
		}
		// The unknown parameter is refused by a call that has let the caller in, before it does anything.
		request := withoutBraces.Replace(call) + "?bogus"
		for _, wrong := range []string{"", "Bearer", "Bearer  ", "Bearer operato", "Bearer operator2", "Basic operator", "Bearer slt_", "Bearer " + secrets["issued"] + "A"} {
			r.do(request, "", "Authorization", wrong).want(401)
		}
		for name, secret := range secrets {
			want := 403
			if slices.Contains(strings.Fields("operator all "+who), name) {
				want = 400
			}
			if got := r.do(request, "", "Authorization", "bearer "+secret, "Host", "any.test"); got.status != want {
				t.Errorf("%s with the token %s: got %d, want %d: %s", call, name, got.status, want, got.body)
			}
		}
	}
}

// No dispatcher runs here, so a call that got as far as asking one would be 503.
func TestEveryCallAnswersForAnothersRouteAsForNone(t *testing.T) {
	t.Parallel()
	r := startWithTokens(t, tokensConfig)
	answers := func() map[string]string {
		all := map[string]string{}
		for _, call := range append(documentedCalls(r), "GET /v1/history?route={route}") {
			if !strings.Contains(call, "{route}") {
				continue
			}
			for _, token := range []string{"narrow", "tenant"} {
				got := r.do(withoutBraces.Replace(strings.Replace(call, "{route}", "globex-hook", 1)), "{}", bearer(token)...)
				if all[token+" "+call] = got.body; got.status != 404 && (got.status != 403 || !strings.HasPrefix(call, "PUT")) {
					t.Errorf("%s with the token %s: %d %s", call, token, got.status, got.body)
				}
			}
		}
		for _, call := range []string{send, "POST /v1/messages/check"} {
			all[call] = r.do(call, line("globex-hook", 1), bearer("tenant")...).want(400).body
		}
		all["on_end"] = r.do("PUT /v1/routes/acme-x", hook(`"on_end": "globex-hook",`), bearer("tenant")...).want(400).body
		all["on_health"] = r.do("PUT /v1/routes/acme-x", hook(`"on_health": "globex-hook",`), bearer("tenant")...).want(400).body
		all["replay"] = r.do("POST /v1/dead/replay", `{"tenant": "globex"}`, bearer("tenant")...).want(400).body
		return all
	}
	before := answers()
	for _, name := range []string{"globex-hook", "globex-hooks"} {
		r.do("PUT /v1/routes/"+name, hook(`"tenant": "globex",`), bearer("operator")...).want(201)
	}
	for call, after := range answers() {
		if after != before[call] || strings.Contains(after, "mail") {
			t.Errorf("%s tells of another's route:\n%s%s", call, before[call], after)
		}
	}
	if n := len(r.messages()) + len(r.controls()); n != 0 {
		t.Errorf("stored %d records", n)
	}
}
