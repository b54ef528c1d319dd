package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// A tenant's token is not stored. It holds its own claims, signed with the deployment's key, so any number may be issued:
//
//	slt_ base64url(claims as JSON) . base64url(HMAC-SHA256)
const (
	issuedPrefix = "slt_"
	// issuedPurpose keeps these signatures apart from any other made with the key.
	issuedPurpose = "sluice tenant token\x00"

	defaultLifetime = time.Hour
	maxLifetime     = 366 * 24 * time.Hour
	// maxIssuedBytes lets a token fit in a URL, and in a header at any proxy.
	maxIssuedBytes = 6 << 10
)

type claims struct {
	wire.Token
	// Revocations is the tenant's count when the token was issued. It is valid until that rises.
	Revocations int `json:"revocations,omitempty"`
}

var base64URL = base64.RawURLEncoding

func (t *Tokens) sign(body string) string {
	mac := hmac.New(sha256.New, t.Key)
	mac.Write([]byte(issuedPurpose + body))
	return body + "." + base64URL.EncodeToString(mac.Sum(nil))
}

// Issue makes a token for a valid tenant, which may do no more than its issuer.
func (t *Tokens) Issue(ctx context.Context, issuer *Caller, tenant string, req wire.TokenRequest) (secret string, _ wire.Token, err error) {
	if req.May == nil {
		req.May = []wire.Permission{wire.MayRead, wire.MayOperate, wire.MayConfigure}
	}
	lifetime, err := config.ParseDuration(cmp.Or(req.ExpiresIn, config.Duration(defaultLifetime).String()))
	switch {
	case err != nil:
		err = problem.Field(wire.CodeInvalid, "expires_in", "%s", err)
	case lifetime <= 0 || lifetime.Std() > maxLifetime:
		err = problem.Field(wire.CodeInvalid, "expires_in", "must be above 0, and at most %s", config.Duration(maxLifetime))
	case len(req.May) == 0 || slices.ContainsFunc(req.May, func(p wire.Permission) bool { return !slices.Contains(wire.Permissions(), p) }):
		err = problem.Field(wire.CodeInvalid, "may", "must have some of %s", join(wire.Permissions(), ", "))
	case !issuer.hasAll(req.May):
		err = problem.Field(wire.CodeForbidden, "may", "a token cannot issue one that may do more than itself, and this one may %s", join(issuer.May, " and "))
	case len(req.Topics) > maxTopics:
		err = problem.Field(wire.CodeInvalid, "topics", "may name %d at most", maxTopics)
	case slices.ContainsFunc(req.Topics, func(topic string) bool { return !config.ValidTopicPattern(topic) }):
		err = problem.Field(wire.CodeInvalid, "topics", config.TopicPatternRule)
	default: // one that is issued after a revocation at another replica must be valid
		err = t.Config.Sync(ctx)
	}
	if err != nil {
		return "", wire.Token{}, err
	}
	c := claims{Revocations: t.Config.Current().Revocations(tenant), Token: wire.Token{
		Name: tenant + "/" + strings.ToLower(rand.Text()[:8]), Tenant: tenant, Topics: req.Topics,
		May:       slices.DeleteFunc(wire.Permissions(), func(p wire.Permission) bool { return !slices.Contains(req.May, p) }),
		ExpiresAt: t.Clock.Now().Add(lifetime.Std()).UTC().Truncate(time.Millisecond),
	}}
	data, err := json.Marshal(c)
	if secret = t.sign(issuedPrefix + base64URL.EncodeToString(data)); len(secret) > maxIssuedBytes {
		return "", wire.Token{}, problem.Field(wire.CodeInvalid, "topics", "make the token longer than %s: use wildcards", config.Size(maxIssuedBytes))
	}
	return secret, c.Token, err
}

func (t *Tokens) verify(secret string) (*Caller, error) {
	body, _, _ := strings.Cut(secret, ".")
	if len(secret) > maxIssuedBytes || !hmac.Equal([]byte(t.sign(body)), []byte(secret)) {
		return nil, errWrongToken
	}
	var c claims
	data, err := base64URL.DecodeString(strings.TrimPrefix(body, issuedPrefix))
	if err != nil || json.Unmarshal(data, &c) != nil || c.Tenant == "" {
		return nil, errWrongToken
	}
	if !t.Clock.Now().Before(c.ExpiresAt) {
		return nil, problem.New(wire.CodeUnauthorized, "the token has expired")
	}
	if c.Revocations < t.Config.Current().Revocations(c.Tenant) {
		return nil, problem.New(wire.CodeUnauthorized, "the token has been revoked")
	}
	return &Caller{c.Token}, nil
}
