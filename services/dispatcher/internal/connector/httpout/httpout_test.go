package httpout

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

func openHTTP(t testing.TB, h config.HTTP) connector.Connector {
	return ct.Open(t, New, config.Route{}, config.Connector{HTTP: &h}, connector.Options{})
}

func TestHTTPRequests(t *testing.T) {
	t.Setenv("TEST_BRACES", "{{.to}}")
	const spaced = `{ "n": 1.50, "text": "a&b" }`
	large := `"` + strings.Repeat("x", 300<<10) + `"`
	for name, tc := range map[string]struct {
		route    config.Route
		http     config.HTTP
		target   string
		payloads []string
		line     string
		header   map[string]string
		body     string
	}{
		"payload as it is": {payloads: []string{spaced}, line: "POST /", body: spaced, header: map[string]string{"Content-Type": "application/json"}},
		"bundle of one": {
			route: ct.Bundled(0), payloads: []string{`1`}, line: "POST /",
			body: `{"route":"r","to":"+1 2","messages":[{"id":"m0","payload":1}]}`,
		},
		"larger than a default bundle": {
			route: ct.Bundled(0), payloads: []string{large}, line: "POST /",
			body: `{"route":"r","to":"+1 2","messages":[{"id":"m0","payload":` + large + `}]}`,
		},
		"json": {
			route: ct.Bundled(0), http: config.HTTP{Method: "PATCH", JSON: []byte(`{"all":"{{.messages}}","records":"{{.payloads}}"}`)},
			target: "/ü/{{.to}}", payloads: []string{`1`, `"b"`}, line: "PATCH /%C3%BC/+1%202",
			body: `{"all":[{"id":"m0","payload":1},{"id":"m1","payload":"b"}],"records":[1,"b"]}`,
		},
		"form": {
			http: config.HTTP{
				Form:      map[string]config.Secret{"Body": config.Plain("{{.payload.text}}"), "Key": config.FromEnv("TEST_BRACES")},
				BasicAuth: &config.BasicAuth{User: config.Plain("u"), Password: config.Plain("p")},
			},
			payloads: []string{spaced}, line: "POST /", body: "Body=a%26b&Key=%7B%7B.to%7D%7D",
			header: map[string]string{"Content-Type": "application/x-www-form-urlencoded", "Authorization": "Basic dTpw"},
		},
		"get": {
			http: config.HTTP{Method: "GET", Headers: map[string]config.Secret{
				"user-agent": config.Plain("mine/{{.id}}"), "host": config.Plain("virtual.test"), "X-Key": config.FromEnv("TEST_BRACES"),
			}},
			target: "?n={{.payload.n}}&to={{.to}}", payloads: []string{spaced}, line: "GET /?n=1.50&to=%2B1+2",
			header: map[string]string{"User-Agent": "mine/m0", "Host": "virtual.test", "X-Key": "{{.to}}", "Content-Type": "", "Content-Length": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := ct.Receive(t, nil)
			tc.http.URL = config.Plain(r.URL + tc.target)
			ct.Expect(t, ct.Open(t, New, tc.route, config.Connector{HTTP: &tc.http}, connector.Options{}), ct.Request("+1 2", tc.payloads...), connector.Delivered)
			got := r.Last()
			got.Header.Set("Host", got.Host)
			if line := got.Method + " " + got.RequestURI; line != tc.line || got.Text != tc.body {
				t.Errorf("got %s\n%.200s", line, got.Text)
			}
			for name, want := range tc.header {
				if value := strings.Join(got.Header.Values(name), ","); value != want {
					t.Errorf("%s: %q, want %q", name, value, want)
				}
			}
		})
	}
}

func TestCredentialsInTheURLBecomeBasicAuth(t *testing.T) {
	r := ct.Receive(t, nil)
	ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(strings.Replace(r.URL, "//", "//u:p%40@", 1))}), ct.Hello(), connector.Delivered)
	if user, password, _ := r.Last().BasicAuth(); user != "u" || password != "p@" {
		t.Errorf("%q, %q", user, password)
	}
}

func TestPayloadCannotReshapeARequest(t *testing.T) {
	r := ct.Receive(t, nil)
	c := openHTTP(t, config.HTTP{
		URL:     config.Plain(r.URL + "/in/{{.payload}}/end?q={{.payload}}"),
		Headers: map[string]config.Secret{"X-Note": config.Plain("{{.payload}}")},
		JSON:    []byte(`{"a":"<{{.payload}}>"}`),
	})
	for _, value := range []string{"../../admin", "@other.test/", "a?b=c&d#e", "%2e%2e", "x HTTP/1.1\r\nX-Added: 1\r\n\r\nGET /", `","b":"`, "é\x00"} {
		ct.Expect(t, c, ct.Request("", string(gjson.AppendJSONString(nil, value))), connector.Delivered)
		got := r.Last()
		if got.URL.EscapedPath() != "/in/"+url.PathEscape(value)+"/end" || len(got.URL.Query()) != 1 || got.URL.Query().Get("q") != value ||
			len(got.Header) != 6 || gjson.Get(got.Text, "a").Str != "<"+value+">" {
			t.Errorf("%q made %s %v %s", value, got.RequestURI, got.Header, got.Text)
		}
	}
	for _, payload := range []string{`".."`, `""`} {
		ct.Expect(t, c, ct.Request("", payload), connector.Dead)
	}
}

func TestMissingFieldIsDeadBeforeTheGate(t *testing.T) {
	r := ct.Receive(t, nil)
	for field, h := range map[string]config.HTTP{
		".to":        {URL: config.Plain(r.URL + "?to={{.to}}")},
		".payload.a": {URL: config.Plain(r.URL), Headers: map[string]config.Secret{"X": config.Plain("{{.payload.a}}")}},
		".payload.b": {URL: config.Plain(r.URL), JSON: []byte(`["{{.payload.b}}"]`)},
		".payload.c": {URL: config.Plain(r.URL), Form: map[string]config.Secret{"c": config.Plain("{{.payload.c}}")}},
	} {
		ct.Contains(t, ct.Expect(t, openHTTP(t, h), ct.Request("", `{}`), connector.Dead).Detail, field+" is missing")
	}
	if r.Conns.Load() != 0 {
		t.Error("it connected")
	}
}

func TestATemplateOfOnePayloadNeverSwallowsABundle(t *testing.T) {
	r := ct.Receive(t, nil)
	for _, h := range []config.HTTP{{JSON: []byte(`"{{.payload}}"`)}, {Method: "GET"}} {
		h.URL = config.Plain(r.URL)
		before := len(r.All())
		ct.Drain(t, ct.Open(t, New, ct.Bundled(0), config.Connector{HTTP: &h}, connector.Options{}), []string{"1", "2", "3"})
		if n := len(r.All()) - before; n != 3 {
			t.Errorf("%d requests for three messages", n)
		}
	}
}

func TestSignaturesVerifyThroughARotation(t *testing.T) {
	secret := func(s string) string {
		return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(s, 32)))
	}
	r := ct.Receive(t, nil)
	c := ct.Open(t, New, ct.Bundled(0), config.Connector{HTTP: &config.HTTP{URL: config.Plain(r.URL), Secret: []config.Secret{config.Plain(secret("a")), config.Plain(secret("b"))}}}, connector.Options{})
	sent := ct.Request("", `{"a": "é"}`, `2`)
	ct.Expect(t, c, sent, connector.Delivered)
	got := r.Last()
	for key, valid := range map[string]bool{"a": true, "b": true, "c": false} {
		if err := ct.Must(standardwebhooks.NewWebhook(secret(key))).Verify([]byte(got.Text), got.Header); (err == nil) != valid {
			t.Errorf("key %s: %v", key, err)
		}
	}
	if got.Header.Get("Webhook-Id") != sent.WebhookID {
		t.Errorf("header: %v", got.Header)
	}
}

func TestSecretFilesAreFollowed(t *testing.T) {
	var clock ct.Clock
	first, second := ct.Receive(t, nil), ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "new" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	address, key := filepath.Join(t.TempDir(), "url"), ct.WriteFile(t, filepath.Join(t.TempDir(), "key"), "old\n")
	c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{
		URL: config.FromFile(address), Headers: map[string]config.Secret{"X-Key": config.FromFile(key)},
	}}, connector.Options{Now: clock.Now})
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Fault).Detail, address)

	ct.WriteFile(t, address, first.URL)
	for range 2 {
		clock.Advance(credentials.ReloadEvery)
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
	}
	if first.Conns.Load() != 1 {
		t.Error("reading the same secrets again cost the connection")
	}

	ct.WriteFile(t, address, second.URL)
	clock.Advance(credentials.ReloadEvery)
	ct.Expect(t, c, ct.Hello(), connector.Fault)
	ct.WriteFile(t, key, "new")
	ct.Expect(t, c, ct.Hello(), connector.Delivered) // the refusal made it look at once

	ct.WriteFile(t, key, "a\r\nX-Added: 1")
	clock.Advance(credentials.ReloadEvery)
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Fault).Detail, "headers.X-Key")
}

func TestTLS(t *testing.T) {
	files, settings := ct.Certify(t)
	settings.ClientAuth = tls.RequireAndVerifyClientCert
	r := ct.NewReceiver(t, nil)
	r.TLS, r.Config.ErrorLog = settings, log.New(io.Discard, "", 0)
	r.StartTLS()
	ct.Contains(t, ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(r.URL)}), ct.Hello(), connector.Retry).Detail, "certificate")
	ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(r.URL), TLS: &config.TLS{CA: files.CA}}), ct.Hello(), connector.Retry)
	ct.Contains(t, ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(r.URL), TLS: &config.TLS{CA: files.Key}}), ct.Hello(), connector.Fault).Detail, "tls.ca")
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL), TLS: files})
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	if all := r.All(); len(all) != 2 || all[0].RemoteAddr != all[1].RemoteAddr {
		t.Errorf("%d requests, or not on one connection", len(all))
	}
}

func TestEveryConnectionInFlightIsKept(t *testing.T) {
	const inFlight = 40
	var together [2]sync.WaitGroup
	together[0].Add(inFlight)
	together[1].Add(inFlight)
	r := ct.Receive(t, func(_ http.ResponseWriter, r *http.Request) {
		round := &together[len(r.URL.RawQuery)-1]
		round.Done()
		round.Wait()
	})
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL + "?{{.to}}")})
	for _, round := range []string{"i", "ii"} {
		var wg sync.WaitGroup
		for range inFlight {
			wg.Go(func() { c.Send(t.Context(), ct.Request(round, `1`), &ct.Gate{}) })
		}
		wg.Wait()
	}
	if len(r.All()) != 2*inFlight || r.Conns.Load() != inFlight {
		t.Errorf("%d requests on %d connections", len(r.All()), r.Conns.Load())
	}
}

func TestProxyFromTheEnvironment(t *testing.T) {
	proxy := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			w.WriteHeader(http.StatusForbidden)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"t"}`)
	})
	t.Setenv("HTTP_PROXY", strings.Replace(proxy.URL, "//", "//u:p@", 1))
	t.Setenv("HTTPS_PROXY", proxy.URL)
	ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain("http://receiver.test/in?a"), OAuth2: &config.OAuth2{TokenURL: "http://login.test/token"}}), ct.Hello(), connector.Delivered)
	for i, want := range []string{"http://login.test/token", "http://receiver.test/in?a"} {
		if got := proxy.All()[i]; got.RequestURI != want || got.Header.Get("Proxy-Authorization") != "Basic dTpw" {
			t.Errorf("%s %v", got.RequestURI, got.Header)
		}
	}
	ct.Contains(t, ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain("https://receiver.test/in")}), ct.Hello(), connector.Retry).Detail, "proxy", "403")
	if got := proxy.Last(); got.RequestURI != "receiver.test:443" {
		t.Error(got.RequestURI)
	}
}
