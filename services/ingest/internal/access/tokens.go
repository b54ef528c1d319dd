package access

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// secretsTTL is how long the secrets of the config's tokens are used before their files are read again.
const secretsTTL = 5 * time.Second

// Options are what [Tokens] goes by.
type Options struct {
	// Token may do anything, and SendToken only submit. With neither, this machine needs no token.
	Token, SendToken string
	PublicURL        string
	// Key is the deployment's, which signs tenants' tokens.
	Key    []byte
	Config *configstore.Store
	Clock  clock.Clock
	Log    *slog.Logger
}

// Tokens tells who a caller is. It is safe for concurrent use.
type Tokens struct {
	Options
	fixed      map[digest]*Caller
	cached     atomic.Pointer[configTokens]
	resolving  singleflight.Group // by snapshot, so that no caller is given the tokens of an older config
	anonymous  *Caller            // nil if every caller needs a token
	publicHost string
	origins    *http.CrossOriginProtection
}

// digest stands for a secret, so that how long a look-up takes says nothing about it.
type digest [sha256.Size]byte

// configTokens is the config's tokens, by their secrets.
type configTokens struct {
	from    *config.Snapshot
	at      time.Time
	callers map[digest]*Caller
	// errors has, by token, why a secret cannot be used, so that each is logged once.
	errors map[string]string
}

// NewTokens returns the tokens of one replica.
func NewTokens(o Options) *Tokens {
	t := &Tokens{Options: o, fixed: map[digest]*Caller{}, origins: http.NewCrossOriginProtection()}
	if o.SendToken != "" {
		t.fixed[sha256.Sum256([]byte(o.SendToken))] = &Caller{wire.Token{Name: SendName, May: []wire.Permission{wire.MaySend}}}
	}
	if o.Token != "" {
		t.fixed[sha256.Sum256([]byte(o.Token))] = &Caller{wire.Token{Name: OperatorName, May: wire.Permissions()}}
	}
	if len(t.fixed) == 0 {
		t.anonymous = &Caller{wire.Token{Name: AnonymousName, May: wire.Permissions()}}
	}
	if u, err := url.Parse(o.PublicURL); err == nil && u.Host != "" {
		t.publicHost = hostname(u.Host)
		_ = t.origins.AddTrustedOrigin(u.Scheme + "://" + u.Host) // without it, such requests are refused
	}
	return t
}

// Identify returns the caller of a request. Even where no token is needed, one that is known binds its holder.
func (t *Tokens) Identify(r *http.Request) (*Caller, error) {
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isBearer := strings.EqualFold(scheme, "Bearer")
	if value = strings.TrimSpace(value); isBearer && value != "" {
		given := digest(sha256.Sum256([]byte(value)))
		if c := t.fixed[given]; c != nil {
			return c, nil
		}
		if c := t.ofConfig().callers[given]; c != nil {
			return c, nil
		}
		if strings.HasPrefix(value, issuedPrefix) {
			return t.verify(value)
		}
	}
	switch {
	case t.anonymous != nil && len(t.Config.Current().Tokens()) > 0 && isBearer:
		return nil, errWrongToken
	case t.anonymous != nil:
		return t.anonymous, t.checkLocal(r)
	case !isBearer:
		return nil, problem.New(wire.CodeUnauthorized, `this Sluice needs a token: send "Authorization: Bearer TOKEN", or give the CLI --token`)
	}
	return nil, errWrongToken
}

var errWrongToken = problem.New(wire.CodeUnauthorized, "the token is wrong")

// Problems describes the config's tokens whose secrets this replica cannot use.
func (t *Tokens) Problems() (lines []string) {
	for name, reason := range t.ofConfig().errors {
		lines = append(lines, fmt.Sprintf("a secret of the token %s cannot be used: %s", name, reason))
	}
	slices.Sort(lines)
	return lines
}

func (t *Tokens) ofConfig() *configTokens {
	cfg, last := t.Config.Current(), t.cached.Load()
	if last != nil && time.Since(last.at) < secretsTTL && cfg.SameTokens(last.from) {
		return last
	}
	tokens, _, _ := t.resolving.Do(fmt.Sprintf("%p", cfg), func() (any, error) { return t.resolve(cfg), nil })
	return tokens.(*configTokens)
}

// resolve reads the secrets of the config's tokens, and logs each that has just become unusable.
func (t *Tokens) resolve(cfg *config.Snapshot) *configTokens {
	next := &configTokens{from: cfg, at: time.Now(), callers: map[digest]*Caller{}, errors: map[string]string{}}
	var shared []digest
	for name, token := range cfg.Tokens() {
		c := &Caller{wire.Token{Name: name, May: token.May, Tenant: token.Tenant, Routes: token.Routes, Topics: token.Topics, Policies: token.Policies}}
		for _, secret := range token.Secret {
			value, err := secret.Resolve()
			if err != nil {
				next.errors[name] = err.Error()
				continue
			}
			d := digest(sha256.Sum256([]byte(strings.TrimSpace(value))))
			if other := next.callers[d]; other != nil && other != c {
				const reason = "another token has the same secret"
				shared, next.errors[name], next.errors[other.Name] = append(shared, d), reason, reason
			}
			next.callers[d] = c
		}
	}
	for _, d := range shared {
		delete(next.callers, d)
	}
	last := t.cached.Swap(next)
	for name, reason := range next.errors {
		if last == nil || last.errors[name] != reason {
			t.Log.Error("a token's secret cannot be used", "name", name, "error", reason)
		}
	}
	return next
}

// checkLocal keeps web pages out of a Sluice that has no token. A page on another origin cannot write, and
// as no answer has CORS headers it cannot read. One that has pointed its own name at this machine (DNS rebinding) is the
// same origin to the browser, and is recognised by that name in the Host header.
func (t *Tokens) checkLocal(r *http.Request) error {
	host := hostname(r.Host)
	if host != "" && host != t.publicHost && !broker.Loopback(host) && !strings.HasSuffix(host, ".localhost") {
		return problem.New(wire.CodeForbidden, "a Sluice with no --token answers only as localhost or its --public-url, not as %q", wire.Clip(host, 100))
	}
	if t.origins.Check(r) != nil {
		return problem.New(wire.CodeForbidden, "a Sluice with no --token takes no orders from a web page of another origin")
	}
	return nil
}

func hostname(hostport string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostport}).Hostname()), ".")
}
