package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// ask makes a call such as "GET /v1/routes", which must succeed.
func ask[T any](t *testing.T, api harness.API, call, body string) (answer T) {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	harness.Must(t, api.Call(t.Context(), method, path, []byte(body), &answer))
	return answer
}

func serveTenants(t *testing.T, args ...string) *harness.Sluice {
	return harness.Serve(t, harness.Options{Token: "operator", Args: append(args, "--allow-network", "127.0.0.0/8")})
}

func asTenant(t *testing.T, s *harness.Sluice, tenant string) harness.API {
	const request = `{"may": ["send", "read", "operate", "configure"], "topics": ["invoice.*"]}`
	return harness.API{URL: s.URL, Token: ask[wire.IssuedToken](t, s.API, "POST /v1/tenants/"+tenant+"/tokens", request).Token}
}

func addEndpoint(t *testing.T, api harness.API, name, settings string, r *harness.Receiver) {
	t.Helper()
	ask[wire.RouteStored](t, api, "PUT /v1/routes/"+name, fmt.Sprintf(`{%s "connectors": [{"name": "main", "http": {"url": %q}}]}`, settings, r.URL))
}

func TestATenantSeesOnlyItsOwnAlsoAfterAMove(t *testing.T) {
	t.Parallel()
	s, r := serveTenants(t), harness.Receive(t)
	acme, globex := asTenant(t, s, "acme"), asTenant(t, s, "globex")
	for name, api := range map[string]harness.API{"acme-hooks": acme, "acme-gone": acme, "globex-hooks": globex, "acme-watch": s.API} {
		addEndpoint(t, api, name, "", r)
		harness.Accept(t, api, harness.Message{Route: name, ID: name})
		waitRoute(t, s, name, func(status wire.RouteStatus) bool { return status.Delivered == 1 })
	}
	ask[wire.Done](t, acme, "DELETE /v1/routes/acme-gone", "")
	ask[wire.Revoked](t, s.API, "DELETE /v1/tenants/globex/tokens", "")

	check := func() {
		t.Helper()
		for api, filter := range map[harness.API]string{acme: "", s.API: "?tenant=acme"} {
			if routes := ask[wire.RouteList](t, api, "GET /v1/routes"+filter, "").Routes; len(routes) != 1 || routes[0].Name != "acme-hooks" || routes[0].Tenant != "acme" {
				t.Errorf("routes%s: %+v", filter, routes)
			}
			if entries := ask[wire.History](t, api, "GET /v1/history"+filter, "").Entries; len(entries) != 2 || entries[0].Tenant != "acme" || entries[1].Tenant != "acme" {
				t.Errorf("history%s: %+v", filter, entries)
			}
		}
		if n := len(ask[wire.RouteList](t, acme, "GET /v1/routes?tenant=globex", "").Routes) + len(ask[wire.History](t, acme, "GET /v1/history?tenant=globex", "").Entries); n > 0 {
			t.Errorf("a filter showed %d of another's", n)
		}
		if err := globex.Call(t.Context(), http.MethodGet, "/v1/routes", nil, nil); err == nil {
			t.Error("a revoked token works")
		}
		if entries := ask[wire.Audit](t, s.API, "GET /v1/audit?route=acme-gone", "").Entries; len(entries) != 2 || !strings.HasPrefix(entries[0].Token, "acme/") {
			t.Errorf("audit: %+v", entries)
		}
	}
	check()

	s.Kill()
	file := filepath.Join(t.TempDir(), "export")
	run(t, s, "export", "--data", s.Data, file)
	harness.Must(t, os.RemoveAll(s.Data))
	run(t, s, "import", "--data", s.Data, "--shards", "2", file)
	restart(t, s)
	check()
}

func signedWith(secret string, r harness.Request) bool {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", r.WebhookID, r.Header.Get("Webhook-Timestamp"), r.Body)
	return strings.Contains(r.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}

func TestAnEndpointIsTestedAndItsSecretRotated(t *testing.T) {
	t.Parallel()
	s, r := serveTenants(t), harness.Receive(t)
	acme := asTenant(t, s, "acme")
	addEndpoint(t, acme, "acme-hooks", `"history": false,`, r)
	test := func() wire.TestResult { return ask[wire.TestResult](t, acme, "POST /v1/routes/acme-hooks/test", "") }
	rotate := func(overlap string) string {
		return ask[wire.NewSecret](t, acme, "POST /v1/routes/acme-hooks/secret", fmt.Sprintf(`{"overlap": %q}`, overlap)).Secret
	}
	// awaitSigned tests until a request has the signatures of all that are in use, and no other.
	awaitSigned := func(inUse ...string) {
		t.Helper()
		harness.Must(t, harness.Poll(harness.Patience(t), func() error {
			test()
			last := r.Requests()[len(r.Requests())-1]
			for _, secret := range inUse {
				if header := last.Header.Get("Webhook-Signature"); !signedWith(secret, last) || len(strings.Fields(header)) != len(inUse) {
					return fmt.Errorf("signed %q", header)
				}
			}
			return nil
		}))
	}
	first, second := rotate("1h"), rotate("1h")
	awaitSigned(first, second)
	third := rotate("300ms")
	awaitSigned(third)

	r.Script(func(harness.Request) harness.Answer { return harness.Answer{Body: "thanks, " + third} })
	if got := test(); got.Outcome != wire.OutcomeDelivered || got.Status != 200 || !strings.HasPrefix(got.Answer, "thanks") || strings.Contains(got.Answer, third) {
		t.Errorf("got %+v", got)
	}
	r.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: 500, Body: "oops"} })
	if got := test(); got.Outcome != wire.OutcomeRetry || got.Status != 500 || got.Answer != "oops" {
		t.Errorf("got %+v", got)
	}
	waitRoute(t, s, "acme-hooks", func(status wire.RouteStatus) bool { return status.Waiting == 0 && status.Dead == 0 })
}

func TestATestObeysTheQuota(t *testing.T) {
	t.Parallel()
	s, r := serveTenants(t), harness.Receive(t)
	ask[wire.RouteStored](t, s.API, "PUT /v1/routes/hook", fmt.Sprintf(`{"connectors": [{"name": "main", "quota": ["1/d"], "http": {"url": %q}}]}`, r.URL))
	for _, want := range []wire.Outcome{wire.OutcomeDelivered, wire.OutcomeNotSent} {
		if got := ask[wire.TestResult](t, s.API, "POST /v1/routes/hook/test", ""); got.Outcome != want || len(r.Requests()) != 1 {
			t.Errorf("got %+v after %d requests, want %s", got, len(r.Requests()), want)
		}
	}
}

func TestTheAPIAndNATSAreServedOverTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	harness.Must(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	harness.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	harness.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	s := harness.Launch(t, harness.Options{Token: "operator", Args: []string{"--tls-cert", certFile, "--tls-key", keyFile}})

	secure := strings.Replace(s.URL, "http:", "https:", 1)
	harness.Must(t, harness.Poll(harness.Patience(t), func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, secure+"/readyz", nil)
		response, err := lender.Client().Do(request)
		if err != nil {
			return err
		}
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			return fmt.Errorf("status %d", response.StatusCode)
		}
		return nil
	}))
	if _, err := s.Status(t.Context()); err == nil {
		t.Error("the API answers without TLS")
	}
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	conn, err := nats.Connect(s.NATSURL, nats.Token("operator"), nats.Secure(&tls.Config{RootCAs: roots}))
	harness.Must(t, err)
	defer conn.Close()
	if _, err := conn.RequestWithContext(harness.Patience(t), "sluice.send.hello", []byte("hi")); err != nil || !conn.TLSRequired() {
		t.Errorf("NATS requires TLS: %t; a publish: %v", conn.TLSRequired(), err)
	}
}
