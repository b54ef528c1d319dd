package config

import (
	"encoding/json"
	"strings"
)

// Route is a pool of connectors with its bundling and retry rules.
type Route struct {
	Rate            Rate    `json:"rate,omitzero" doc:"A limit on requests over all connectors together."`
	DestinationRate Rate    `json:"destination_rate,omitzero" doc:"A limit on requests for each 'to'."`
	Window          *Window `json:"window,omitzero" doc:"Send only in a calendar's open hours."`
	// Connectors is never empty, its names are unique, and not all are standbys.
	Connectors  []Connector `json:"connectors" rule:"required,min=1,max=1000" doc:"The channels that share the route's traffic."`
	Source      *Source     `json:"source,omitzero" rule:"operator" doc:"Also deliver what arrives on a JetStream stream."`
	Subscribe   *Subscribe  `json:"subscribe,omitzero" doc:"Also deliver a copy of each event that matches."`
	TTL         Duration    `json:"ttl,omitzero" rule:"positive" doc:"The default expiry of a message."`
	Bundle      *Bundle     `json:"bundle,omitzero" doc:"Send several messages in a request. Absent: one message a request."`
	Ordered     bool        `json:"ordered,omitzero" doc:"One request at a time for each destination; a retry holds the rest back."`
	Retry       *Retry      `json:"retry,omitzero" doc:"When to try a failed message again."`
	GiveUpAfter Duration    `json:"give_up_after,omitzero" rule:"positive" doc:"How long messages wait while the route delivers nothing. Default: 5d."`
	KeepDead    Duration    `json:"keep_dead,omitzero" rule:"positive" doc:"How long dead letters are kept. Default: for ever, or 30d with subscribe."`
	OnEnd       *OnEnd      `json:"on_end,omitzero" doc:"A route that gets a message for each message that ends here."`
	OnHealth    *OnHealth   `json:"on_health,omitzero" doc:"A route that is told when a connector goes down, comes back, is disabled or runs out of quota."`
	History     *History    `json:"history,omitzero" doc:"What history keeps of the route; false for nothing. Default: each request, without its payload."`

	ContentType    string   `json:"content_type,omitzero" doc:"What the bytes are, in a publish or a raw request that has no Content-Type. Absent: JSON, text or application/octet-stream, by their look."`
	ForwardHeaders []string `json:"forward_headers,omitzero" rule:"max=64" doc:"The headers of a message to keep and send on: names, or prefixes such as ce-*."`

	// Tenant is "" for a route of the operator's. Otherwise the route's name starts with its [wire.TenantPrefix].
	Tenant string `json:"tenant,omitzero" doc:"The customer whose route this is. The route's name starts with the tenant's and a hyphen."`

	// FromAPI marks a route made through the API. Its author is not the
	// operator, so its connectors must stay behind the address guard.
	FromAPI bool `json:"-"`
}

// Window holds a route's messages outside a calendar's open hours.
type Window struct {
	Calendar string `json:"calendar" rule:"required" doc:"The calendar's name."`
	// ExceptPriority is 0 when nothing is exempt.
	ExceptPriority int `json:"except_priority,omitzero" rule:"min=1,max=4" doc:"Messages this urgent, or more so, go at any hour."`
}

// Source is a user's stream whose messages a route delivers.
type Source struct {
	Stream  string `json:"stream" rule:"required,max=255" doc:"The stream's name."`
	Subject string `json:"subject,omitzero" rule:"max=255" doc:"Take only this subject; wildcards are allowed. Absent: the whole stream."`
	Start   Start  `json:"start,omitzero" rule:"enum=new|all" doc:"'all' also takes what the stream already holds. Default: new."`
	To      string `json:"to,omitzero" doc:"For a route: the recipient, as a template over .subject, .tokens, .headers and .payload."`
	ID      string `json:"id,omitzero" doc:"For a route: the message's id, as such a template."`
}

// Start says where a source begins to read. The zero value means StartNew.
type Start string

// The places where a source can begin.
const (
	StartNew Start = "new"
	StartAll Start = "all"
)

// Bundle bounds the messages that leave in one request. See [Route.BundleLimits].
type Bundle struct {
	MaxMessages int      `json:"max_messages,omitzero" rule:"min=1,max=10000" doc:"The most messages in a request. Default: 100."`
	MaxBytes    Size     `json:"max_bytes,omitzero" rule:"positive" doc:"The largest body of a request; a message that exceeds it alone is dead. Absent: 256KiB, and a larger message goes alone."`
	Wait        Duration `json:"wait,omitzero" doc:"Hold a destination's first message this long, to gather a digest. Default: 0s."`
	// Flips is 0 when it adapts to the traffic.
	Flips int `json:"flips,omitzero" rule:"min=1,max=64" doc:"How many messages for others close a destination's bundle. Absent: adapts to the traffic."`
}

// Retry is a route's retry schedule. See [Route.RetryDelays].
type Retry struct {
	Delays []Duration `json:"delays" rule:"required,max=100" doc:"The wait before each retry; [] means no retries. Default: from 5s, over about three days."`
}

// Connector is one channel of a route. Exactly one of HTTP, Slack, SMTP, NATS
// and Stdout is set.
type Connector struct {
	Name        string  `json:"name" rule:"required,name" doc:"Unique in the route. Limits are remembered under it."`
	Rate        Rate    `json:"rate,omitzero" doc:"The pace. Absent: no limit, or 1/s for slack."`
	Quota       []Rate  `json:"quota,omitzero" rule:"max=8" doc:"Caps that are not paced, such as 20000/d."`
	Reserve     Reserve `json:"reserve,omitzero" doc:"This much of each quota, a number or a percentage, is for priority 1 alone."`
	Limit       string  `json:"limit,omitzero" doc:"Also obey this named limit, which other routes share."`
	Counts      Counts  `json:"counts,omitzero" rule:"enum=requests|cost" doc:"What rate and quota count. Default: requests."`
	MaxInFlight int     `json:"max_in_flight,omitzero" rule:"min=1,max=65536" doc:"The most requests at once. Default: it starts at one second of rate, within 8..1024, and rises if replies are slow; 256 without a rate."`
	Standby     bool    `json:"standby,omitzero" doc:"Use only while the others are down or out of quota, and for what they have failed."`
	// Throttles is "" if the URL decides, which only the connector that resolves it can see.
	Throttles Throttles `json:"throttles,omitzero" rule:"enum=connector|recipient" doc:"Whose limit a throttled answer reports. Default: recipient if the URL names .to, else connector."`

	HTTP   *HTTP   `json:"http,omitzero" rule:"kind" doc:"Send HTTP requests."`
	Slack  *Slack  `json:"slack,omitzero" rule:"kind" doc:"Post to a Slack incoming webhook."`
	SMTP   *SMTP   `json:"smtp,omitzero" rule:"kind" doc:"Send mail."`
	NATS   *NATS   `json:"nats,omitzero" rule:"kind,operator" doc:"Send NATS requests; a reply is the success."`
	Stdout *Stdout `json:"stdout,omitzero" rule:"kind" doc:"Print to the dispatcher's standard output."`
}

// Counts says what a connector's limits count. The zero value means CountRequests.
type Counts string

// The things that a limit can count.
const (
	CountRequests Counts = "requests"
	CountCost     Counts = "cost"
)

// Throttles says whose limit a throttled answer reports.
type Throttles string

// The owners of a provider's limit.
const (
	ThrottlesConnector Throttles = "connector"
	ThrottlesRecipient Throttles = "recipient"
)

// HTTP is a connector that sends HTTP requests. At most one of JSON and Form is
// set, and at most one of BasicAuth and OAuth2.
//
// The resolved URL is a template. A header or form value is a template if it is
// [Secret.IsPlain], and otherwise is sent as it resolves.
type HTTP struct {
	URL        Secret            `json:"url" rule:"required,url" doc:"Where to send. The path and query are templates."`
	Method     string            `json:"method,omitzero" rule:"enum=POST|PUT|PATCH|GET|DELETE,template" doc:"A method, or a template that prints one. Default: POST."`
	Headers    map[string]Secret `json:"headers,omitzero" rule:"max=64" doc:"Headers: each a template or a secret."`
	JSON       json.RawMessage   `json:"json,omitzero" doc:"A JSON body whose strings are templates."`
	Form       map[string]Secret `json:"form,omitzero" rule:"max=256" doc:"A form body: each value a template or a secret."`
	Secret     []Secret          `json:"secret,omitzero" rule:"min=1,max=8" doc:"Standard Webhooks signing keys (whsec_...); several during a rotation."`
	OldSecrets []OldSecret       `json:"old_secrets,omitzero" rule:"max=8" doc:"Signing keys that have been replaced, each used until its time."`
	BasicAuth  *BasicAuth        `json:"basic_auth,omitzero" doc:"HTTP basic authentication."`
	OAuth2     *OAuth2           `json:"oauth2,omitzero" doc:"The OAuth2 client credentials flow."`
	TLS        *TLS              `json:"tls,omitzero" rule:"operator" doc:"A private authority, or a client certificate."`
	HTTP2      bool              `json:"http2,omitzero" doc:"Speak HTTP/2, and not HTTP/1.1."`
	Timeout    Duration          `json:"timeout,omitzero" rule:"positive" doc:"The longest that a request may take. Default: 15s."`
	Outcomes   []Outcome         `json:"outcomes,omitzero" rule:"max=64" doc:"Rules that override how an answer is judged. The first match wins."`
	Capture    map[string]string `json:"capture,omitzero" rule:"max=16,names" doc:"Values to keep of each answer, such as the provider's id: templates over .answer, .headers and .status."`
}

// BasicAuth holds HTTP basic credentials. Some providers put the API key in
// the user name, so that is a secret too, and the password may be absent.
type BasicAuth struct {
	User     Secret `json:"user" rule:"required" doc:"The user name."`
	Password Secret `json:"password,omitzero" rule:"blank" doc:"The password."`
}

// OAuth2 holds the settings of the client credentials flow.
type OAuth2 struct {
	TokenURL     string            `json:"token_url" rule:"required,url" doc:"The token endpoint."`
	ClientID     Secret            `json:"client_id" rule:"required" doc:"The client's id."`
	ClientSecret Secret            `json:"client_secret" rule:"required" doc:"The client's secret."`
	Scopes       []string          `json:"scopes,omitzero" rule:"max=64" doc:"The scopes to ask for."`
	Params       map[string]string `json:"params,omitzero" rule:"max=64,hide" doc:"More fields for the token request, such as audience."`
}

// TLS names PEM files on the dispatcher's machine. Cert and Key come together.
type TLS struct {
	CA   string `json:"ca,omitzero" doc:"The path of the authority to trust."`
	Cert string `json:"cert,omitzero" doc:"The path of the client certificate."`
	Key  string `json:"key,omitzero" doc:"The path of the client certificate's key."`
}

// Outcome overrides how an answer is judged. It has Timeout alone, or any of
// Status, Header and BodyMatches, and matches when all that it has do.
type Outcome struct {
	Status      int               `json:"status,omitzero" rule:"min=100,max=599" doc:"The HTTP status or SMTP reply code to match. Absent: any."`
	Header      map[string]string `json:"header,omitzero" rule:"max=8" doc:"For each header named, an RE2 pattern to find in its value; '' matches any value."`
	BodyMatches string            `json:"body_matches,omitzero" rule:"max=1024" doc:"An RE2 pattern to find in the answer's body, or the text of an SMTP reply."`
	Timeout     bool              `json:"timeout,omitzero" doc:"Match a request that was sent whole, and not answered in time."`
	Then        Then              `json:"then" rule:"required,enum=delivered|throttled|retry|dead|connector|disable" doc:"The outcome. 'connector' blames the connector and no message; 'disable' stops using it."`
	Hold        Duration          `json:"hold,omitzero" rule:"positive" doc:"With 'throttled': how long to hold off."`
}

// Then is the verdict of an [Outcome].
type Then string

// The verdicts.
const (
	ThenDelivered Then = "delivered"
	ThenThrottled Then = "throttled"
	ThenRetry     Then = "retry"
	ThenDead      Then = "dead"
	ThenConnector Then = "connector"
	ThenDisable   Then = "disable"
)

// Slack is a connector that posts to an incoming webhook.
type Slack struct {
	URL     Secret   `json:"url" rule:"required,url" doc:"The webhook's URL."`
	Timeout Duration `json:"timeout,omitzero" rule:"positive" doc:"The longest that a request may take. Default: 15s."`
}

// SMTP is a connector that mails each message's `to`.
type SMTP struct {
	Address  string    `json:"address" rule:"required" doc:"The relay, as host:port."`
	User     Secret    `json:"user,omitzero" doc:"The login name."`
	Password Secret    `json:"password,omitzero" doc:"The login password."`
	From     string    `json:"from" rule:"required" doc:"The sender: an address, or Name <address>."`
	TLSMode  TLSMode   `json:"tls_mode,omitzero" rule:"enum=starttls|implicit|none" doc:"Default: implicit on port 465, none on a loopback address, else starttls."`
	TLS      *TLS      `json:"tls,omitzero" rule:"operator" doc:"A private authority, or a client certificate."`
	Timeout  Duration  `json:"timeout,omitzero" rule:"positive" doc:"The longest that one mail may take. Default: 60s."`
	Helo     string    `json:"helo,omitzero" rule:"max=255" doc:"The name to give in EHLO. Default: this machine's name if it has a dot, else its address."`
	OAuth2   *OAuth2   `json:"oauth2,omitzero" doc:"Log in as user with a token (XOAUTH2), in place of a password."`
	Subject  string    `json:"subject,omitzero" doc:"A template, in place of the payload's subject."`
	Text     string    `json:"text,omitzero" doc:"A template, in place of the payload's text."`
	HTML     string    `json:"html,omitzero" doc:"A template, in place of the payload's html. Its values are escaped."`
	Outcomes []Outcome `json:"outcomes,omitzero" rule:"max=64" doc:"Rules that override how a reply is judged. The first match wins."`
}

// TLSMode says how a connection to a mail relay is encrypted. See [SMTP.Mode].
type TLSMode string

// The modes. TLSStartTLS refuses a relay that does not offer STARTTLS.
const (
	TLSStartTLS TLSMode = "starttls"
	TLSImplicit TLSMode = "implicit"
	TLSNone     TLSMode = "none"
)

// NATS is a connector that sends a request on Sluice's own NATS connection.
type NATS struct {
	Subject string            `json:"subject" rule:"required,max=255" doc:"The subject, without wildcards. It is a template, in which a value stays one token."`
	Timeout Duration          `json:"timeout,omitzero" rule:"positive" doc:"How long to wait for the reply. Default: 15s."`
	Capture map[string]string `json:"capture,omitzero" rule:"max=16,names" doc:"Values to keep of each answer, such as the provider's id: templates over .answer, .headers and .status."`
}

// Stdout is a connector that prints each request. It has no settings.
type Stdout struct{}

// IsTemplate reports whether a setting's text has an action.
func IsTemplate(text string) bool { return strings.Contains(text, "{{") }
