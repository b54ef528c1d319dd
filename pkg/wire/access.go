package wire

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"
)

// Permission is a kind of call that a token may make.
type Permission string

// The permissions.
const (
	MaySend      Permission = "send"
	MayRead      Permission = "read"
	MayOperate   Permission = "operate"
	MayConfigure Permission = "configure"
)

// Permissions lists every permission.
func Permissions() []Permission { return []Permission{MaySend, MayRead, MayOperate, MayConfigure} }

// Patterns are names of routes or policies, in which * stands for any characters.
type Patterns []string

// ValidPattern reports whether text can be one of [Patterns].
func ValidPattern(text string) bool { return ValidName(strings.ReplaceAll(text, "*", "-")) }

// Match reports whether any of the patterns matches name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // a pattern whose only wildcard is * is well formed
		return matches
	})
}

// Token says what the caller's token may do.
//
//	GET /v1/token
type Token struct {
	// Name is the token's name in the config and in the audit log.
	Name      string       `json:"name"`
	May       []Permission `json:"may"`
	Tenant    string       `json:"tenant,omitempty"`
	Routes    Patterns     `json:"routes,omitempty"`
	Topics    []string     `json:"topics,omitempty"`
	Policies  Patterns     `json:"policies,omitempty"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
}

// Narrowed reports whether the token reaches only what it names.
func (t *Token) Narrowed() bool {
	return t.Tenant != "" || len(t.Routes)+len(t.Topics)+len(t.Policies) > 0
}

// TokenRequest asks for a token of a tenant's.
//
//	POST /v1/tenants/{tenant}/tokens
type TokenRequest struct {
	// May is read, operate and configure if it is absent, which is what the portal needs.
	May    []Permission `json:"may,omitempty"`
	Topics []string     `json:"topics,omitempty"`
	// ExpiresIn is a duration as the config writes it. The default is an hour.
	ExpiresIn string `json:"expires_in,omitempty"`
}

// IssuedToken answers a [TokenRequest]. It is not stored, so it cannot be shown again.
type IssuedToken struct {
	Token     string    `json:"token"`
	Name      string    `json:"name"`
	PortalURL string    `json:"portal_url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Revoked says that every token issued to the tenant so far is refused from now on.
//
//	DELETE /v1/tenants/{tenant}/tokens
type Revoked struct {
	Tenant string `json:"tenant"`
}

// SecretRequest asks for a new signing secret.
//
//	POST /v1/routes/{route}/secret
type SecretRequest struct {
	// Overlap is how long requests are also signed with the secrets that it replaces. The default is 24h.
	Overlap string `json:"overlap,omitempty"`
}

// NewSecret answers a [SecretRequest]. No call shows the secret again.
type NewSecret struct {
	Secret string `json:"secret"`
	// OldValidUntil is absent if no old secret stays in use.
	OldValidUntil time.Time `json:"old_valid_until,omitzero"`
}

// TestTag is the tag of the message that a [TestRequest] sends.
const TestTag = "sluice-test"

// TestRequest is a sample to send now. Without a payload it is {"test": true, "text": ...}.
//
//	POST /v1/routes/{route}/test
type TestRequest struct {
	To      string          `json:"to,omitempty"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// OutcomeNotSent is the outcome of a test whose turn did not come in time.
const OutcomeNotSent Outcome = "not_sent"

// TestResult answers a [TestRequest] with what came of its one attempt.
type TestResult struct {
	ID      string  `json:"id"`
	Outcome Outcome `json:"outcome"`
	// Reason says why it was not sent, or could not be.
	Reason     string   `json:"reason,omitempty"`
	Connector  string   `json:"connector,omitempty"`
	Status     int      `json:"status,omitempty"`
	DurationMS *float64 `json:"duration_ms,omitempty"`
	Answer     string   `json:"answer,omitempty"`
}

// AuditEntry is one call that changed or operated something.
type AuditEntry struct {
	At time.Time `json:"at"`
	// Token is the [Token.Name] of the caller, and Tenant is the tenant whose route or token the call was about.
	Token  string `json:"token"`
	Tenant string `json:"tenant,omitempty"`
	Method string `json:"method"`
	// Path includes the query.
	Path  string `json:"path"`
	Route string `json:"route,omitempty"`
	// Detail says what was done, where the path does not. It holds no secret.
	Detail string `json:"detail,omitempty"`
}

// Audit is a page of the audit log, newest first. A page may be short or empty and still have a Next.
//
//	GET /v1/audit?token=&tenant=&route=&limit=&after=
type Audit struct {
	Entries []AuditEntry `json:"entries"`
	Next    string       `json:"next,omitempty"`
}
