package wire

import (
	"encoding/json"
	"time"
)

// Outcome is what became of a request, or of messages that ended without one.
type Outcome string

// The outcomes.
const (
	OutcomeDelivered Outcome = "delivered"
	OutcomeThrottled Outcome = "throttled"
	OutcomeRetry     Outcome = "retry"
	OutcomeDead      Outcome = "dead"
	OutcomeCancelled Outcome = "cancelled"
	OutcomeExpired   Outcome = "expired"
	OutcomeDropped   Outcome = "dropped" // dead letters, by an operator or keep_dead
	OutcomeSkipped   Outcome = "skipped" // a copy of an event that was not accepted
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{OutcomeDelivered, OutcomeThrottled, OutcomeRetry, OutcomeDead, OutcomeCancelled, OutcomeExpired, OutcomeDropped, OutcomeSkipped}
}

// Ending returns the state in which messages with this outcome have just ended, if they have.
func (o Outcome) Ending() (state MessageState, ended bool) {
	return MessageState(o), o == OutcomeDelivered || o == OutcomeDead || o == OutcomeCancelled || o == OutcomeExpired
}

// HistoryEntry is one request, or an ending without one.
type HistoryEntry struct {
	At      time.Time `json:"at"`
	Route   string    `json:"route"`
	Tenant  string    `json:"tenant,omitempty"`
	To      string    `json:"to,omitempty"`
	IDs     []string  `json:"ids"`
	Tags    []string  `json:"tags,omitempty"` // of any of its messages
	Outcome Outcome   `json:"outcome"`
	// Attempts counts those that the messages had spent after it, and Reason says why they died.
	Attempts int    `json:"attempts"`
	Reason   string `json:"reason,omitempty"`

	// The rest is set only for a request.
	WebhookID string `json:"webhook_id,omitempty"`
	Connector string `json:"connector,omitempty"`
	Status    int    `json:"status,omitempty"`
	// DurationMS is from writing the request to its answer. It is absent if the request never reached the wire.
	DurationMS *float64 `json:"duration_ms,omitempty"`
	// Captured is what the connector's capture took from the answer.
	Captured json.RawMessage `json:"captured,omitempty"`
	// Answer is the start of a failure's answer, or the error where there was none.
	Answer string `json:"answer,omitempty"`
}

// HistoryFilter keeps the entries that match all that is set. Since is included, and Until is not.
type HistoryFilter struct {
	Route     string    `json:"route,omitempty"`
	Tenant    string    `json:"-"`
	To        string    `json:"to,omitempty"`
	ID        string    `json:"id,omitempty"`
	WebhookID string    `json:"webhook_id,omitempty"`
	Tag       string    `json:"tag,omitempty"`
	Outcome   Outcome   `json:"outcome,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
}

// History is a page of entries, newest first. The query is a [HistoryFilter]. A search does a bounded amount of work,
// so a page may be short or empty and still have a Next.
//
//	GET /v1/history?route=&tenant=&to=&id=&webhook_id=&tag=&outcome=&since=&until=&limit=&after=&newer_than=
type History struct {
	Entries []HistoryEntry `json:"entries"`
	Next    string         `json:"next,omitempty"`
	// Latest is given with a first page. As ?newer_than= it leaves only the entries that have been added since.
	Latest string `json:"latest,omitempty"`
	// Oldest is how far back history reaches. It is absent while there is none.
	Oldest time.Time `json:"oldest,omitzero"`
}

// MessageList is a page of a route's waiting messages, or with ?state=dead its dead letters, oldest first.
//
//	GET /v1/routes/{route}/messages?state=&to=&tag=&id=&limit=&after=
type MessageList struct {
	Messages []MessageStatus `json:"messages"`
	Next     string          `json:"next,omitempty"`
}

// Ending is the payload that a route's on_end gets for each message that ends.
type Ending struct {
	Route    string       `json:"route"`
	To       string       `json:"to"`
	ID       string       `json:"id"`
	Tag      string       `json:"tag"`
	State    MessageState `json:"state"`
	Reason   string       `json:"reason"`
	Attempts int          `json:"attempts"`
	// Connector and WebhookID are those of the request that ended it, or empty.
	Connector string          `json:"connector"`
	WebhookID string          `json:"webhook_id"`
	Captured  json.RawMessage `json:"captured"` // an object
	At        time.Time       `json:"at"`
}

// HealthChange is the payload that a route's on_health gets.
type HealthChange struct {
	Route     string `json:"route"`
	Connector string `json:"connector"`
	// State is down, up, disabled or out_of_quota.
	State ConnectorState `json:"state"`
	At    time.Time      `json:"at"`
	// Text says it all for a person.
	Text string `json:"text"`
}
