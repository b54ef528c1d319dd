package connector_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// withSecrets returns connectors for address in which every secret, and nothing else, holds "ZQ".
func withSecrets(t *testing.T, address string) map[string]config.Connector {
	t.Setenv("TEST_URL", address+"/hooks/ZQ1")
	t.Setenv("TEST_VALUE", "ZQ/+ é\"2")
	env := config.FromEnv("TEST_VALUE")
	return map[string]config.Connector{
		"slack":      {Slack: &config.Slack{URL: config.Plain(address + "/services/T0/B0/ZQ3")}},
		"secret URL": {HTTP: &config.HTTP{URL: config.FromEnv("TEST_URL")}},
		"plain URL":  {HTTP: &config.HTTP{URL: config.Plain(strings.Replace(address, "//", "//ZQ4:ZQ5@", 1) + "/bot1:ZQ6aaaaaaaaaaaaaaaaaaaaaaa/{{.id}}?api_key=ZQ7")}},
		"headers": {HTTP: &config.HTTP{URL: config.Plain(address), Headers: map[string]config.Secret{
			"X-Other": env, "Authorization": config.Plain("Token ZQ8"), "X-Api-Key": config.Plain("ZQ9-{{.id}}"),
		}}},
		"form":  {HTTP: &config.HTTP{URL: config.Plain(address), Form: map[string]config.Secret{"a": env, "password": config.Plain("ZQ10")}}},
		"json":  {HTTP: &config.HTTP{URL: config.Plain(address), JSON: []byte(`{"api_key":"ZQ15","text":"{{.payload.text}}"}`)}},
		"basic": {HTTP: &config.HTTP{URL: config.Plain(address), BasicAuth: &config.BasicAuth{User: config.Plain("ZQ11"), Password: env}}},
		"oauth2": {HTTP: &config.HTTP{URL: config.Plain(address), Secret: []config.Secret{config.Plain("whsec_ZQ12")}, OAuth2: &config.OAuth2{
			TokenURL: address + "/token", ClientID: config.Plain("app"), ClientSecret: config.Plain("ZQ13"),
		}}},
		"no token": {HTTP: &config.HTTP{URL: config.Plain(address), OAuth2: &config.OAuth2{TokenURL: address, ClientID: config.Plain("app"), ClientSecret: env}}},
	}
}

func TestNoSecretReachesADetail(t *testing.T) {
	r := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/token" {
			fmt.Fprint(w, `{"access_token":"ZQ14"}`)
			return
		}
		user, password, _ := r.BasicAuth()
		other := r.Header.Get("X-Other")
		ct.Reply(w, http.StatusInternalServerError, fmt.Sprintln("echo", r.RequestURI, r.Header["Authorization"], r.Header["X-Api-Key"],
			user, password, other, string(ct.Must(json.Marshal(other))), string(ct.Must(io.ReadAll(r.Body)))))
	})
	for name, c := range withSecrets(t, r.URL) {
		out := open(t, config.Route{}, c, connector.Options{}).Send(t.Context(), ct.Hello(), &ct.Gate{})
		_, credential, _ := strings.Cut(r.Last().Header.Get("Authorization"), " ")
		if strings.Contains(out.Detail, "ZQ") || (credential != "" && strings.Contains(out.Detail, credential)) {
			t.Errorf("%s: %s", name, out.Detail)
		}
		ct.Contains(t, out.Detail, "echo", wire.Masked)
	}
}

func TestNoSecretInABodyReachesADetail(t *testing.T) {
	r := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		ct.Reply(w, http.StatusInternalServerError, "echo "+string(ct.Must(io.ReadAll(r.Body))))
	})
	for kind, h := range map[connector.Kind]config.HTTP{
		connector.Retry: {JSON: []byte(`{"api_key":"ZQ1","list":[{"auth":{"user":"ZQ2"}}],"note":"shown"}`)},
		connector.Fault: {OAuth2: &config.OAuth2{TokenURL: r.URL, Params: map[string]string{"client_assertion": "ZQ3", "audience": "shown"}}},
	} {
		h.URL = config.Plain(r.URL)
		if detail := ct.Expect(t, open(t, config.Route{}, config.Connector{HTTP: &h}, connector.Options{}), ct.Hello(), kind).Detail; strings.Contains(detail, "ZQ") || !strings.Contains(detail, "shown") {
			t.Error(detail)
		}
	}
}

func TestADryRunShowsNoSecret(t *testing.T) {
	r := ct.Receive(t, nil)
	connectors := withSecrets(t, r.URL)
	connectors["unset"] = config.Connector{HTTP: &config.HTTP{URL: config.FromEnv("TEST_UNSET"), TLS: &config.TLS{CA: "absent"}}}
	for name, c := range connectors {
		var got ct.Inbox[wire.Request]
		ct.Expect(t, open(t, config.Route{}, c, connector.Options{DryRun: connector.Observe(got.Add)}), ct.Hello(), connector.Delivered)
		if shown := fmt.Sprint(got.Last()); strings.Contains(shown, "ZQ") || strings.Contains(shown, "Basic ") || !strings.Contains(shown, "secret") {
			t.Errorf("%s: %s", name, shown)
		}
	}
	if r.Conns.Load() != 0 {
		t.Error("it connected")
	}
}
