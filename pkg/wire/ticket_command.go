package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Limits on a ticket command. They leave room for one commit to hold a ticket together with a due
// event and its notices, and for each notice to stay within [MaxPayload].
const (
	MaxSummary = 4096      // characters
	MaxData    = 128 << 10 // bytes of JSON

	// A date further ahead than these is a mistake, which would have the commands that follow it
	// ignored as stale. Only an opening is ever planned; the rest allow for a wrong clock or zone.
	MaxOpenAhead    = 366 * 24 * time.Hour
	MaxCommandAhead = 24 * time.Hour
)

// Action says what a [Command] does.
type Action string

// The actions.
const (
	ActionOpen    Action = "open"
	ActionAck     Action = "ack"
	ActionPause   Action = "pause"
	ActionResume  Action = "resume"
	ActionResolve Action = "resolve"
)

var actions = []Action{ActionOpen, ActionAck, ActionPause, ActionResume, ActionResolve}

// Command is an order about one ticket, whose shard is [Shard] of Key. It marshals to what POST /v1/tickets takes.
type Command struct {
	Action Action `json:"action"`
	Policy string `json:"policy"`
	Key    string `json:"key"`
	// At is when it happened, if the sender said so. Without it the command takes effect at
	// AcceptedAt and is never stale: its place in the log orders it, whatever the replicas' clocks say.
	At time.Time `json:"at,omitzero"`
	// Until is when an ack or pause ends by itself.
	Until time.Time `json:"until,omitzero"`
	// Summary, Data and Quiet matter only to an open. An empty Summary or Data leaves the ticket's as it is.
	Summary string          `json:"summary,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
	Quiet   bool            `json:"quiet,omitempty"`

	// Opening, if set, confines the command to that opening of the ticket. An ack link carries one.
	Opening uint64 `json:"-"`
	// AcceptedAt is set by [Command.Accept].
	AcceptedAt time.Time `json:"-"`
}

// ParseCommand reads and validates one JSON object. Its strings and Data are slices of data,
// which must never change. An error is a [*FieldError].
func ParseCommand(data []byte) (Command, error) { return ParseCommandFor("", data) }

// ParseCommandFor is [ParseCommand] where the policy is known already, as from a subject:
// the object may leave it out, and may not name another.
func ParseCommandFor(policy string, data []byte) (Command, error) {
	var c Command
	err := eachField(data, func(name string, v gjson.Result) (err error) {
		switch name {
		case "action":
			var action string
			action, err = textField(v)
			c.Action = Action(action)
		case "policy":
			c.Policy, err = textField(v)
		case "key":
			c.Key, err = textField(v)
		case "at":
			c.At, err = timeField(v)
		case "until":
			c.Until, err = timeField(v)
		case "summary":
			c.Summary, err = textField(v)
		case "data":
			c.Data = rawField(v)
		case "quiet":
			if c.Quiet = v.Type == gjson.True; !v.IsBool() && v.Type != gjson.Null {
				err = errors.New("must be true or false")
			}
		default:
			err = unknownField("action, policy, key, at, until, summary, data and quiet")
		}
		return err
	})
	switch {
	case err != nil:
		return c, err
	case c.Policy == "":
		c.Policy = policy
	case policy != "" && c.Policy != policy:
		return c, &FieldError{"policy", fmt.Sprintf("is %q, but the command was sent to %q", Clip(c.Policy, 64), policy)}
	}
	return c, c.Validate()
}

// Validate checks the fields against their limits, but not that Data is well-formed:
// [CheckJSON] does that. An error is a [*FieldError].
func (c *Command) Validate() error {
	switch {
	case !slices.Contains(actions, c.Action):
		return &FieldError{"action", "must be open, ack, pause, resume or resolve"}
	case c.Policy == "":
		return &FieldError{"policy", "is required"}
	case !ValidName(c.Policy):
		return &FieldError{"policy", "must be 1 to 64 letters, digits, - or _"}
	case c.Key == "":
		return &FieldError{"key", "is required"}
	case len(c.Summary) > MaxSummary && utf8.RuneCountInString(c.Summary) > MaxSummary:
		return &FieldError{"summary", fmt.Sprintf("is longer than %d characters", MaxSummary)}
	case len(c.Data) > MaxData:
		return &FieldError{"data", fmt.Sprintf("is %d bytes as JSON; the limit is %d", len(c.Data), MaxData)}
	case len(c.Data) > 0 && !gjson.Parse(bytesText(c.Data)).IsObject():
		return &FieldError{"data", "must be a JSON object"}
	case !c.Until.IsZero() && c.Action != ActionAck && c.Action != ActionPause:
		return &FieldError{"until", "goes only with ack or pause"}
	case !c.Until.IsZero() && !c.Until.After(c.At):
		return &FieldError{"until", "must be after at"}
	}
	return firstError(CheckText("key", c.Key), checkTime("at", c.At), checkTime("until", c.Until))
}

// Accept stamps a valid command with the time at which it is taken, and checks its dates against that.
// Whoever writes a command to the log calls it first, and leaves At alone. An error is a [*FieldError].
func (c *Command) Accept(now time.Time) error {
	c.AcceptedAt = now
	switch ahead := c.At.Sub(now); {
	case c.Action == ActionOpen && ahead > MaxOpenAhead:
		return &FieldError{"at", "is more than a year from now"}
	case c.Action != ActionOpen && ahead > MaxCommandAhead:
		return &FieldError{"at", "is more than a day from now; to have an ack or pause end later, use until"}
	case c.At.IsZero() && !c.Until.IsZero() && !c.Until.After(now):
		return &FieldError{"until", "has already passed"}
	}
	return nil
}
