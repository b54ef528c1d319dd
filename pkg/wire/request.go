package wire

import "time"

// Masked stands wherever a secret would otherwise be shown.
const Masked = "[secret]"

// Request is what a connector would have sent, with every secret replaced by Masked.
//
// Method and URL say where it goes:
//
//	http, slack   the HTTP method   the URL
//	smtp          MAIL              smtp://host:port
//	nats          REQUEST           nats:subject
//	stdout        PRINT             stdout:
type Request struct {
	Route      string   `json:"route"`
	Connector  string   `json:"connector"`
	To         string   `json:"to,omitempty"`
	WebhookID  string   `json:"webhook_id"`
	MessageIDs []string `json:"message_ids"`
	Method     string   `json:"method"`
	URL        string   `json:"url"`
	// Header has its names in canonical form, so http.Header(r.Header).Get works.
	Header map[string][]string `json:"header,omitempty"`
	// Body is the body as sent. For mail it is the text, before its transfer encoding.
	Body string `json:"body"`
	// At is when it left, on the clock of package sluicetest. A preview has none.
	At time.Time `json:"at,omitzero"`
}
