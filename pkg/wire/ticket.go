package wire

import (
	"encoding/json"
	"time"
)

// TicketState is where a ticket stands.
type TicketState string

// The states of a ticket. Its clock runs while it is open, and while it is acked under a policy with "ack: mute".
const (
	TicketOpen     TicketState = "open"
	TicketAcked    TicketState = "acked"
	TicketPaused   TicketState = "paused"
	TicketResolved TicketState = "resolved"
)

// TicketStates lists every state, in the order of a ticket's life.
var TicketStates = [...]TicketState{TicketOpen, TicketAcked, TicketPaused, TicketResolved}

// Ticket is a ticket as the API shows it.
type Ticket struct {
	Policy string      `json:"policy"`
	Key    string      `json:"key"`
	State  TicketState `json:"state"`
	// Level and Priority are those of the highest level reached in this opening; absent before the first.
	Level    string `json:"level,omitempty"`
	Priority int    `json:"priority,omitempty"`
	// Seq is that of the ticket's latest due event.
	Seq      uint64    `json:"seq"`
	OpenedAt time.Time `json:"opened_at"`
	// Opening tells this opening from the ticket's others; see Command.Opening.
	Opening uint64 `json:"opening"`
	// NextLevel falls due at NextDueAt if no command comes first. Both are absent
	// while the clock is stopped, and at the top of a ladder that does not repeat.
	NextLevel string    `json:"next_level,omitempty"`
	NextDueAt time.Time `json:"next_due_at,omitzero"`
	// ElapsedSeconds is the time used on the ticket's own clock. RemainingSeconds is what is left of that clock
	// until the breach, and is absent if the policy has no breach level. BreachAt is when that will be, while the clock runs.
	ElapsedSeconds   float64   `json:"elapsed_seconds"`
	RemainingSeconds *float64  `json:"remaining_seconds,omitempty"`
	BreachAt         time.Time `json:"breach_at,omitzero"`
	// Breached says that the time used has reached a breach level's, whether or not that level fired.
	Breached bool `json:"breached"`
	// Until is when an ack or pause ends by itself.
	Until      time.Time `json:"until,omitzero"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Summary    string    `json:"summary,omitempty"`
	// Data and History are left out of lists. History has the latest entries, oldest first.
	Data    json.RawMessage `json:"data,omitempty"`
	History []TicketEvent   `json:"history,omitempty"`
}

// TicketEvent is one entry of a ticket's history.
type TicketEvent struct {
	At time.Time `json:"at"`
	// Event is the action of a command that took effect, or "update" (an open that
	// changed the summary or data), "level" (a due event), "timeout" (an until ran
	// out) or "ignored" (a command that changed nothing).
	Event string `json:"event"`
	// Level is the level reached, for "level".
	Level string `json:"level,omitempty"`
	// ToPolicy is where the ticket went, for "move".
	ToPolicy string `json:"to_policy,omitempty"`
	// By is who gave the command, if it said.
	By string `json:"by,omitempty"`
	// Note says which command changed nothing and why, for "ignored".
	Note string `json:"note,omitempty"`
	// Count is set when the entry stands for several like it in a row, of which At is the last.
	Count int `json:"count,omitempty"`
}

// DueEvent is the record that a ticket reached a level. It is published to
// sluice.due.<policy>, and is the payload of the level's notices.
type DueEvent struct {
	// ID is the same wherever and however often this event is seen.
	ID string `json:"id"`
	// Seq rises with each event of a ticket, across its openings.
	Seq      uint64 `json:"seq"`
	Policy   string `json:"policy"`
	Key      string `json:"key"`
	Level    string `json:"level"`
	Priority int    `json:"priority"`
	// Breach is set if the level, or one that it skipped, is the policy's breach level.
	Breach bool `json:"breach,omitempty"`
	// Skipped names the lower levels that were overdue too, and got no event of their own.
	Skipped  []string  `json:"skipped"`
	OpenedAt time.Time `json:"opened_at"`
	// DueAt is when the level fell due, and At when it fired, which is never earlier.
	DueAt   time.Time       `json:"due_at"`
	At      time.Time       `json:"at"`
	Summary string          `json:"summary"`
	Data    json.RawMessage `json:"data"`
	// Text is one line for a person, ending in AckURL.
	Text   string `json:"text"`
	AckURL string `json:"ack_url"`
	// FollowUp is set only in the payload of a follow-up notice, which has no
	// AckURL, and tells whether the ticket was acked or resolved.
	FollowUp TicketState `json:"follow_up,omitempty"`
	// By is who acked or resolved, in a follow-up notice.
	By string `json:"by,omitempty"`
	// Person is set in the payload of a notice for a person or a schedule. AckURL is then their own.
	Person string `json:"person,omitempty"`
}

// ChangeEvent tells a policy's on_change route of a command that took effect.
type ChangeEvent struct {
	ID string `json:"id"`
	// Seq rises with each change event of a ticket.
	Seq uint64 `json:"seq"`
	// Action is open, reopen, ack, pause, resume, move or resolve. At and By are the command's.
	Action Action    `json:"action"`
	At     time.Time `json:"at"`
	By     string    `json:"by,omitempty"`
	// FromPolicy is the policy that a move left.
	FromPolicy string `json:"from_policy,omitempty"`

	// The rest is the ticket as it stands once the command has arrived, which may be after later ones.
	Policy         string          `json:"policy"`
	Key            string          `json:"key"`
	State          TicketState     `json:"state"`
	OpenedAt       time.Time       `json:"opened_at"`
	Until          time.Time       `json:"until,omitzero"`
	ElapsedSeconds float64         `json:"elapsed_seconds"`
	Breached       bool            `json:"breached"`
	Summary        string          `json:"summary"`
	Data           json.RawMessage `json:"data"`
}

// TicketCounts counts tickets by state.
type TicketCounts struct {
	Open     int `json:"open"`
	Acked    int `json:"acked"`
	Paused   int `json:"paused"`
	Resolved int `json:"resolved"`
}

// Plus returns the sum of two counts.
func (c TicketCounts) Plus(other TicketCounts) TicketCounts {
	return TicketCounts{c.Open + other.Open, c.Acked + other.Acked, c.Paused + other.Paused, c.Resolved + other.Resolved}
}

// Unresolved is the number of tickets that still need their policy.
func (c TicketCounts) Unresolved() int { return c.Open + c.Acked + c.Paused }

// DueStatus says how far the stream of due events is behind the levels that have fired.
type DueStatus struct {
	// Waiting counts the events that are committed, and not yet in the stream.
	Waiting int `json:"waiting"`
	// LagSeconds is how long ago the oldest of them fired.
	LagSeconds float64 `json:"lag_seconds"`
}
