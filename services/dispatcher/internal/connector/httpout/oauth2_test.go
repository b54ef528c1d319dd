package httpout

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// authority issues numbered tokens, and runs an API that takes those above revoked.
type authority struct {
	issued, revoked atomic.Int32
	down            atomic.Bool
	clock           ct.Clock
	login           *ct.Receiver
}

func (a *authority) open(t *testing.T, lifetime string) connector.Connector {
	a.login = ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); a.down.Load() || id != "app" || secret != "client-secret" ||
			r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "a b" || r.FormValue("audience") != "api" {
			ct.Reply(w, http.StatusBadRequest, `{"error":"invalid_client"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"BearerToken"%s}`, a.issued.Add(1), lifetime)
	})
	api := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		var n int32
		_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer token-%d", &n)
		if n <= a.revoked.Load() || strings.Contains(r.URL.Path, "forbidden") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	return ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: config.Plain(api.URL + "/{{.to}}"), OAuth2: &config.OAuth2{
		TokenURL: a.login.URL, ClientID: config.Plain("app"), ClientSecret: config.Plain("client-secret"),
		Scopes: []string{"a", "b"}, Params: map[string]string{"audience": "api"},
	}}}, connector.Options{Now: a.clock.Now})
}

func (a *authority) expectIssued(t *testing.T, want int32) {
	t.Helper()
	if n := a.issued.Load(); n != want {
		t.Fatalf("%d tokens issued, want %d", n, want)
	}
}

func TestOneTokenServesUntilItNearlyExpires(t *testing.T) {
	var a authority
	c := a.open(t, `,"expires_in":3600`)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if out := c.Send(t.Context(), ct.Hello(), &ct.Gate{}); out.Kind != connector.Delivered {
				t.Error(out)
			}
		})
	}
	wg.Wait()
	a.clock.Advance(58 * time.Minute)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	a.expectIssued(t, 1)
	a.clock.Advance(90 * time.Second)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	a.expectIssued(t, 2)
}

func TestATokenWithNoLifetimeServesUntilItIsRefused(t *testing.T) {
	var a authority
	c := a.open(t, "")
	for n := range int32(3) {
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		a.clock.Advance(1000 * time.Hour)
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		a.expectIssued(t, n+1)
		a.revoked.Store(n + 1)
		ct.Expect(t, c, ct.Hello(), connector.Again)
	}
}

func TestARefusedReplacementIsAFault(t *testing.T) {
	var a authority
	c := a.open(t, "")
	a.revoked.Store(3)
	for _, want := range []connector.Kind{connector.Again, connector.Fault, connector.Fault, connector.Delivered} {
		ct.Expect(t, c, ct.Hello(), want)
	}
}

func TestARequestGetsOneSecondChanceThoughOthersSucceed(t *testing.T) {
	var a authority
	c := a.open(t, "")
	first := ct.Request("forbidden", `1`)
	second := *first
	ct.Expect(t, c, first, connector.Again)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	ct.Expect(t, c, &second, connector.Fault)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	a.expectIssued(t, 2)
}

func TestNoTokenIsAFaultAndSparesTheEndpoint(t *testing.T) {
	var a authority
	c := a.open(t, "")
	a.down.Store(true)
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Fault).Detail, "invalid_client")
	asked := len(a.login.All())
	a.down.Store(false)
	ct.Expect(t, c, ct.Hello(), connector.Fault)
	if len(a.login.All()) != asked {
		t.Error("it asked again at once")
	}
	a.clock.Advance(credentials.TokenPause)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
}

func TestASendThatIsCancelledDuringAFetchFailsNoOther(t *testing.T) {
	var fetches atomic.Int32
	began := make(chan struct{})
	login := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		if fetches.Add(1) == 1 {
			close(began)
			<-r.Context().Done()
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"token"}`)
	})
	c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{
		URL:    config.Plain(ct.Receive(t, func(http.ResponseWriter, *http.Request) {}).URL),
		OAuth2: &config.OAuth2{TokenURL: login.URL, ClientID: config.Plain("app"), ClientSecret: config.Plain("client-secret")},
	}}, connector.Options{})
	first, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	send := func(ctx context.Context, want connector.Kind) {
		wg.Go(func() {
			if out := c.Send(ctx, ct.Hello(), &ct.Gate{}); out.Kind != want {
				t.Errorf("got %+v, want %v", out, want)
			}
		})
	}
	send(first, connector.NotSent)
	<-began
	for range 10 {
		send(t.Context(), connector.Delivered)
	}
	cancel()
	wg.Wait()
}
