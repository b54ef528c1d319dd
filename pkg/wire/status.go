package wire

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
)

// MessageState is where a message stands.
type MessageState string

// A message is waiting until it ends in one of the other states.
const (
	MessageWaiting   MessageState = "waiting"
	MessageDelivered MessageState = "delivered"
	MessageDead      MessageState = "dead"
	MessageExpired   MessageState = "expired"
	MessageCancelled MessageState = "cancelled"
)

// MessageStatus is one message's story. Of a delivered, expired or cancelled message only the state,
// the attempts, the last failure and the end are remembered.
type MessageStatus struct {
	Route         string       `json:"route"`
	To            string       `json:"to,omitempty"`
	ID            string       `json:"id"`
	State         MessageState `json:"state"`
	Attempts      int          `json:"attempts"`
	InFlight      bool         `json:"in_flight,omitempty"`
	Priority      int          `json:"priority,omitempty"`
	Tag           string       `json:"tag,omitempty"`
	AcceptedAt    time.Time    `json:"accepted_at,omitzero"`
	NextAttemptAt time.Time    `json:"next_attempt_at,omitzero"`
	ExpiresAt     time.Time    `json:"expires_at,omitzero"`
	EndedAt       time.Time    `json:"ended_at,omitzero"`
	// Reason says why a dead letter died.
	Reason      string   `json:"reason,omitempty"`
	LastFailure *Failure `json:"last_failure,omitempty"`
	// History has its latest entries, newest first. It is given for one message, and not in a list.
	History []HistoryEntry `json:"history,omitempty"`
	// Content is given while the message waits or is dead, and afterwards if history has kept it.
	Content
}

// DroppedReason is the Reason of a dead letter that has been dropped.
const DroppedReason = "dropped from the dead letters"

// MaxShownJSON is the largest payload that [Content] holds as JSON, which escaping can make six times as long.
const MaxShownJSON = 64 << 10

// Content is what a message carries, as an answer shows it. One of Payload and PayloadBase64 is set.
type Content struct {
	Payload json.RawMessage `json:"payload,omitempty"`
	// PayloadBase64 holds bytes that are not JSON, or JSON past MaxShownJSON.
	PayloadBase64 []byte  `json:"payload_base64,omitzero"`
	ContentType   string  `json:"content_type,omitempty"`
	Headers       Headers `json:"headers,omitempty"`
}

// Content returns a copy of what the message carries.
func (m *Message) Content() Content {
	c := Content{ContentType: strings.Clone(m.ContentType)}
	for _, h := range m.Headers {
		c.Headers = append(c.Headers, Header{strings.Clone(h.Name), strings.Clone(h.Value)})
	}
	if payload := append([]byte{}, m.Payload...); m.IsJSON() && len(payload) <= MaxShownJSON && CheckJSON(payload) == nil {
		c.Payload = payload
	} else {
		c.PayloadBase64, c.ContentType = payload, cmp.Or(c.ContentType, JSONType)
	}
	return c
}

// Failure is a request that did not succeed.
type Failure struct {
	At        time.Time `json:"at"`
	Connector string    `json:"connector,omitempty"`
	Status    int       `json:"status,omitempty"`
	// Answer is the start of the answer, or the error where there was none.
	Answer string `json:"answer,omitempty"`
}

// RouteStatus is a route's counts and health. Each message accepted, repeats aside, is in exactly one
// of Waiting, Delivered, Dead, Expired, Cancelled and Dropped.
type RouteStatus struct {
	Name      string `json:"name"`
	Tenant    string `json:"tenant,omitempty"`
	Shard     int    `json:"shard"`
	Paused    bool   `json:"paused"`
	Removed   bool   `json:"removed,omitempty"` // no longer in the config; it keeps its backlog
	Waiting   int64  `json:"waiting"`
	Delivered int64  `json:"delivered"`
	Dead      int64  `json:"dead"`
	Expired   int64  `json:"expired"`
	Cancelled int64  `json:"cancelled"`
	Dropped   int64  `json:"dropped"` // dead letters that an operator dropped
	Repeats   int64  `json:"repeats"`
	// Delayed is how many of Waiting wait for their send_at or a retry.
	Delayed int64 `json:"delayed"`
	Bytes   int64 `json:"bytes"`
	// Rate is the messages delivered a second, over the last few seconds.
	Rate float64 `json:"rate"`
	// Limit is the route's own rate as configured, over all its connectors, and LimitPerSecond the same as a number. Both are absent without one.
	Limit          string  `json:"limit,omitempty"`
	LimitPerSecond float64 `json:"limit_per_second,omitempty"`
	// DrainSeconds estimates how long the backlog will take; absent if there is none, or it is not moving.
	DrainSeconds float64 `json:"drain_seconds,omitempty"`
	// RemembersSince is how far back the route remembers ended messages, and so knows a repeat.
	RemembersSince time.Time `json:"remembers_since,omitzero"`
	// RememberLimit is about how many ended messages it can remember, given what other routes hold.
	RememberLimit int64 `json:"remember_limit,omitempty"`
	// Blocked says, for a person, why messages that wait, here or in the route's source, are not being sent.
	Blocked    string            `json:"blocked,omitempty"`
	Connectors []ConnectorStatus `json:"connectors"`
	// LastHour is given with ?last_hour=true.
	LastHour *LastHour `json:"last_hour,omitempty"`
}

// LastHour is a route's figures, step by step and oldest first. It reaches back no further than to when the shard's owner took the route.
// The last step is still under way. Earlier values may be up to 0.1% low.
type LastHour struct {
	From        time.Time `json:"from"`
	Until       time.Time `json:"until"`
	StepSeconds int       `json:"step_seconds"`
	// Delivered counts messages, and Waiting is the most that waited at once.
	Delivered []int64 `json:"delivered"`
	Waiting   []int64 `json:"waiting"`
	// Sent is what each connector sent, in the unit that its limit counts.
	Sent map[string][]int64 `json:"sent"`
}

// InTrouble reports whether the route is blocked, has dead letters, or has a connector that is not well.
func (r RouteStatus) InTrouble() bool {
	for _, c := range r.Connectors {
		if !c.State.Well() {
			return true
		}
	}
	return r.Blocked != "" || r.Dead > 0
}

// ConnectorState is a connector's health.
type ConnectorState string

// The states of a connector.
const (
	ConnectorUp         ConnectorState = "up"
	ConnectorFailing    ConnectorState = "failing"  // its last requests failed, but too few to judge
	ConnectorDown       ConnectorState = "down"     // it sends only probes
	ConnectorDisabled   ConnectorState = "disabled" // it sends nothing until it is enabled or edited
	ConnectorThrottled  ConnectorState = "throttled"
	ConnectorOutOfQuota ConnectorState = "out_of_quota"
	ConnectorStandby    ConnectorState = "standby" // idle, as it is not needed
)

// Well reports whether a connector in this state is up, or on standby.
func (s ConnectorState) Well() bool { return s == ConnectorUp || s == ConnectorStandby }

// ConnectorStatus is one connector's state, limit and current rate.
type ConnectorStatus struct {
	Name  string         `json:"name"`
	State ConnectorState `json:"state"`
	// Limit is the rate as configured, such as "50/s", and LimitPerSecond the same as a number. Both are absent without one.
	Limit          string  `json:"limit,omitempty"`
	LimitPerSecond float64 `json:"limit_per_second,omitempty"`
	// CountsCost says that Limit counts the messages' cost, and not requests.
	CountsCost bool `json:"counts_cost,omitempty"`
	// Shared names the limit that it shares with other routes. Limit is that one's rate, if it is the lower.
	Shared string `json:"shared,omitempty"`
	// Rate is what it sent a second, over the last few seconds, in the unit that its limit counts.
	Rate        float64       `json:"rate"`
	InFlight    int           `json:"in_flight"`
	MaxInFlight int           `json:"max_in_flight"`
	Quotas      []QuotaStatus `json:"quotas,omitempty"`
	// Until is when a hold ends, or the next probe may go.
	Until       time.Time `json:"until,omitzero"`
	LastFailure *Failure  `json:"last_failure,omitempty"`
	// FailingSince is when the run of failures began that has left it failing, down, disabled or throttled.
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// QuotaStatus is what is left of a quota.
type QuotaStatus struct {
	Limit string `json:"limit"`
	Left  int64  `json:"left"`
	// CountsCost says that it counts the messages' cost, and not requests.
	CountsCost bool `json:"counts_cost,omitempty"`
	// Reserved is how much of the quota is for priority 1 alone. Shared names the limit that it belongs to, if any.
	Reserved int64  `json:"reserved,omitempty"`
	Shared   string `json:"shared,omitempty"`
}

// OutcomeEvent announces, on [Namespace.Events], how one request ended, or that messages ended without one.
type OutcomeEvent struct {
	// Outcome is an [Outcome]. Connector and WebhookID are empty if there was no request.
	Outcome   string   `json:"outcome"`
	Route     string   `json:"route"`
	To        string   `json:"to,omitempty"`
	Connector string   `json:"connector"`
	WebhookID string   `json:"webhook_id"`
	IDs       []string `json:"ids"`
	Status    int      `json:"status,omitempty"`
	Answer    string   `json:"answer,omitempty"`
	// Reason says why the messages died, and Captured is what the connector's capture took from the answer.
	Reason   string          `json:"reason,omitempty"`
	Captured json.RawMessage `json:"captured,omitempty"`
	At       time.Time       `json:"at"`
}
