package credentials

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

const (
	// TokenPause is how long a failure to get a token stands for every request, to spare the token endpoint.
	TokenPause = time.Second
	// maxResent bounds the requests remembered as having had their second chance. Past it all are forgotten.
	maxResent = 4096
)

// Token is an OAuth2 access token.
type Token struct {
	Value   string
	Secrets redact.Redactor // the connector's, and this token
	renewAt time.Time       // zero if the endpoint gave no lifetime: it is then used until it is refused
	// unproven means that it replaced a refused token and has not been accepted yet. Guarded by Tokens.mu.
	unproven bool
}

// Tokens runs the client credentials flow, one fetch at a time.
type Tokens struct {
	flow     *clientcredentials.Config
	client   *http.Client
	secrets  redact.Redactor
	now      func() time.Time
	fetching singleflight.Group

	mu       sync.Mutex
	current  *Token
	refused  bool // the last token was dropped for a 401
	err      error
	failedAt time.Time
	resent   map[string]bool // by webhook id
}

// NewTokens returns the source of a connector's tokens. It fetches none yet.
func NewTokens(s *connector.Spec, c *config.OAuth2, values Values, settings *tls.Config, secrets redact.Redactor) (*Tokens, error) {
	endpoint, err := url.Parse(c.TokenURL)
	if err != nil {
		return nil, errors.New("oauth2.token_url is not a URL")
	}
	dialer, err := transport.NewDialer(endpoint, s.AddressGuard())
	if err != nil {
		return nil, err
	}
	via := &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: settings, DisableKeepAlives: true}
	if dialer.Forwards(endpoint) {
		via.Proxy, via.DialContext = http.ProxyURL(dialer.Proxy), transport.Dialer{}.DialContext
	}
	flow := &clientcredentials.Config{
		TokenURL: c.TokenURL, ClientID: values[c.ClientID], ClientSecret: values[c.ClientSecret],
		Scopes: c.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range c.Params {
		flow.EndpointParams.Set(name, value)
	}
	client := &http.Client{
		Transport:     via,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Tokens{
		flow: flow, client: client, secrets: secrets, now: s.Now,
		resent: map[string]bool{},
	}, nil
}

// OAuth2Secrets returns what a token endpoint must not be able to echo into an outcome.
func OAuth2Secrets(c *config.OAuth2, values Values) []string {
	secrets := append(BasicSecrets(url.QueryEscape(values[c.ClientID]), url.QueryEscape(values[c.ClientSecret])), values[c.ClientSecret])
	for name, value := range c.Params {
		_, found := redact.Mask(name, value)
		secrets = append(secrets, found...)
	}
	return secrets
}

// BasicSecrets returns the forms in which HTTP basic credentials can be echoed.
func BasicSecrets(user, password string) []string {
	return []string{user, password, strings.TrimPrefix(transport.BasicAuth(user, password), "Basic ")}
}

// Get returns a token, fetching one if need be.
func (ts *Tokens) Get(ctx context.Context, deadline time.Time) (*Token, error) {
	if t, err := ts.known(); t != nil || err != nil {
		return t, err
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		select {
		case r := <-ts.fetching.DoChan("token", func() (any, error) { return ts.renew(limited) }):
			// If the caller who began the fetch has gone, one who is still waiting begins another.
			if !errors.Is(r.Err, context.Canceled) || ctx.Err() != nil {
				return r.Val.(*Token), r.Err
			}
		case <-limited.Done():
			return nil, fmt.Errorf("no OAuth2 token: %w", limited.Err())
		}
	}
}

// renew fetches a token, unless another fetch has just ended, and remembers the result.
func (ts *Tokens) renew(ctx context.Context) (*Token, error) {
	if t, err := ts.known(); t != nil || err != nil {
		return t, err
	}
	t, err := ts.fetch(ctx)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, fmt.Errorf("no OAuth2 token: %w", ctx.Err())
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if err != nil {
		ts.err, ts.failedAt = fmt.Errorf("no OAuth2 token: %w", err), ts.now()
		return nil, ts.err
	}
	t.unproven = ts.refused
	ts.current, ts.refused, ts.err = t, false, nil
	return t, nil
}

// known returns the current token or a recent failure, and neither if it is time to fetch.
func (ts *Tokens) known() (*Token, error) {
	now := ts.now()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.current; t != nil && (t.renewAt.IsZero() || now.Before(t.renewAt)) {
		return t, nil
	}
	if now.Sub(ts.failedAt).Abs() < TokenPause {
		return nil, ts.err
	}
	return nil, nil
}

func (ts *Tokens) fetch(ctx context.Context) (*Token, error) {
	asked := ts.now()
	got, err := ts.flow.Token(context.WithValue(ctx, oauth2.HTTPClient, ts.client))
	if err != nil {
		if inRequest, ok := errors.AsType[*url.Error](err); ok {
			err = inRequest.Err // without the URL
		}
		return nil, err
	}
	t := &Token{Value: got.AccessToken, Secrets: ts.secrets.With(got.AccessToken)}
	if !httpguts.ValidHeaderFieldValue(t.Value) {
		return nil, errors.New("the token holds a control character")
	}
	if !got.Expiry.IsZero() {
		life := time.Until(got.Expiry)
		t.renewAt = asked.Add(life - min(life/10, time.Minute))
	}
	return t, nil
}

// Drop makes the next Get fetch a new token, unless t has been replaced already.
func (ts *Tokens) Drop(t *Token) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.current == t {
		ts.current = nil
	}
}

// Answered takes note of the status that a request got with t, and reports whether it is to be sent again.
//
// A 401 earns a second chance, unless the token is itself an unproven replacement, or this request has had
// its chance: one that is always refused while others succeed would otherwise go round for ever.
func (ts *Tokens) Answered(t *Token, webhookID string, status int) (again bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	resent := ts.resent[webhookID]
	delete(ts.resent, webhookID)
	if status != http.StatusUnauthorized {
		t.unproven = false
		return false
	}
	if ts.current == t && (t.unproven || !resent) {
		ts.current, ts.refused = nil, true
	}
	if t.unproven || resent {
		return false
	}
	if len(ts.resent) >= maxResent {
		clear(ts.resent)
	}
	ts.resent[webhookID] = true
	return true
}
