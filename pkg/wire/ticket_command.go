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
	MaxSummary  = 4096      // characters
	MaxData     = 128 << 10 // bytes of JSON
	MaxBy       = 64        // characters
	MaxPolicies = 8         // that one command may name

	// A date further ahead than these is a mistake, which would hide the commands that come
	// before that date. Only an opening is ever planned; the rest allow for a wrong clock or zone.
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
	ActionReopen  Action = "reopen"
	ActionTouch   Action = "touch"
	ActionMove    Action = "move"
)

// Actions lists every action, in the order in which commands of one date take effect.
var Actions = [...]Action{ActionOpen, ActionReopen, ActionTouch, ActionMove, ActionAck, ActionPause, ActionResume, ActionResolve}

// Opens reports whether the action makes a ticket if there is none.
func (a Action) Opens() bool { return a == ActionOpen || a == ActionTouch }

// Command is an order about one ticket. It marshals to what POST /v1/tickets takes.
type Command struct {
	Action Action `json:"action"`
	Policy string `json:"policy,omitempty"`
	// Policies, in place of Policy, gives the same command to the key's ticket under each. See [Command.Each].
	Policies []string `json:"policies,omitempty"`
	Key      string   `json:"key"`
	// At is when it happened, if the sender said so. Without it the command takes effect at
	// AcceptedAt and is never stale: its place in the log orders it, whatever the replicas' clocks say.
	At time.Time `json:"at,omitzero"`
	// Until is when an ack or pause ends by itself.
	Until time.Time `json:"until,omitzero"`
	// Summary, Data and Quiet matter only to an open or touch. An empty Summary or Data leaves the ticket's as it is.
	Summary string          `json:"summary,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
	Quiet   bool            `json:"quiet,omitempty"`
	// ToPolicy is where a move takes the ticket.
	ToPolicy string `json:"to_policy,omitempty"`
	// By says who gave the command, for the ticket's history.
	By string `json:"by,omitempty"`

	// The rest is Sluice's own. It is never sent, and a sender leaves it alone.

	// Link names one opening of a ticket, in place of Policy and Key. An ack link carries one.
	Link TicketLink `json:"-"`
	// Opening, if set, confines the command to that opening of the ticket. The long ack links of format 1 carry one.
	Opening uint64 `json:"-"`
	// Source is where a policy's source held the command, by which a second delivery is known.
	Source SourcePosition `json:"-"`
	// AcceptedAt is set by [Command.Accept].
	AcceptedAt time.Time `json:"-"`
}

// TicketLink names one opening of a ticket in 64 bits, of which half say where it is, whatever the number of shards.
type TicketLink uint64

// SourcePosition is a message's place in a stream. The zero value is none.
type SourcePosition struct {
	// Stream is a digest of the stream's name and of the policy that reads it.
	Stream uint32
	Seq    uint64
	// Stored, in Unix nanoseconds, tells apart the messages of a stream that was deleted and made again.
	Stored int64
}

// Covers reports whether a reader that has got to p has had the message at other.
func (p SourcePosition) Covers(other SourcePosition) bool {
	return other.Seq != 0 && other.Stream == p.Stream && other.Seq <= p.Seq && other.Stored <= p.Stored
}

// Each yields the command once for each policy that it names, with only Policy set.
func (c *Command) Each(yield func(*Command) bool) {
	if len(c.Policies) == 0 {
		yield(c)
		return
	}
	for _, policy := range c.Policies {
		one := *c
		if one.Policy, one.Policies = policy, nil; !yield(&one) {
			return
		}
	}
}

// PolicyNames yields each policy that the command names, after the field that names it.
func (c *Command) PolicyNames(yield func(field, name string) bool) {
	if c.Policy != "" && !yield("policy", c.Policy) || c.ToPolicy != "" && !yield("to_policy", c.ToPolicy) {
		return
	}
	for _, name := range c.Policies {
		if !yield("policies", name) {
			return
		}
	}
}

// ParseCommand reads and validates one JSON object. Its strings and Data are slices of data,
// which must never change. An error is a [*FieldError].
func ParseCommand(data []byte) (Command, error) { return ParseCommandFor("", data) }

// ParseCommandFor is [ParseCommand] where the policy is known already, as from a subject:
// the object may leave it out, and may not name another in its place.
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
		case "policies":
			c.Policies, err = policiesField(v)
		case "to_policy":
			c.ToPolicy, err = textField(v)
		case "by":
			c.By, err = textField(v)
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
			err = unknownField("action, policy, policies, key, at, until, by, summary, data, quiet and to_policy")
		}
		return err
	})
	switch {
	case err != nil:
		return c, err
	case c.Policies != nil:
		if policy != "" && !slices.Contains(c.Policies, policy) {
			return c, &FieldError{"policies", fmt.Sprintf("must include %q, to which the command was sent", policy)}
		}
	case c.Policy == "":
		c.Policy = policy
	case policy != "" && c.Policy != policy:
		return c, &FieldError{"policy", fmt.Sprintf("is %q, but the command was sent to %q", Clip(c.Policy, 64), policy)}
	}
	return c, c.Validate()
}

func policiesField(v gjson.Result) (names []string, err error) {
	if v.Type == gjson.Null {
		return nil, nil
	}
	if v.IsArray() {
		v.ForEach(func(_, name gjson.Result) bool {
			names = append(names, name.String())
			return len(names) <= MaxPolicies
		})
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("must be a list of 1 to %d names", MaxPolicies)
	}
	return names, nil
}

// checkNames checks the fields that say which tickets the command is for.
func (c *Command) checkNames() error {
	switch {
	case c.Link != 0 && c.Action == ActionAck:
		return nil
	case c.Policy == "" && c.Policies == nil:
		return &FieldError{"policy", "is required"}
	case c.Policy != "" && c.Policies != nil:
		return &FieldError{"policies", "goes in place of policy, not beside it"}
	case c.Policy != "" && !ValidName(c.Policy):
		return CheckName("policy", c.Policy)
	case len(c.Policies) > MaxPolicies:
		return &FieldError{"policies", fmt.Sprintf("must be a list of 1 to %d names", MaxPolicies)}
	case c.Key == "":
		return &FieldError{"key", "is required"}
	case c.Action == ActionMove && c.Policies != nil:
		return &FieldError{"policies", "does not go with move, which takes one ticket to one policy"}
	case c.Action == ActionMove && c.ToPolicy == "":
		return &FieldError{"to_policy", "is required for a move"}
	case c.Action != ActionMove && c.ToPolicy != "":
		return &FieldError{"to_policy", "goes only with move"}
	case c.ToPolicy != "" && !ValidName(c.ToPolicy):
		return CheckName("to_policy", c.ToPolicy)
	}
	for i, name := range c.Policies {
		if err := CheckName("policies", name); err != nil {
			return err
		} else if slices.Contains(c.Policies[:i], name) {
			return &FieldError{"policies", fmt.Sprintf("names %s twice", name)}
		}
	}
	return nil
}

// Validate checks the fields against their limits, but not that Data is well-formed:
// [CheckJSON] does that. An error is a [*FieldError].
func (c *Command) Validate() error {
	if !slices.Contains(Actions[:], c.Action) {
		return &FieldError{"action", "must be open, ack, pause, resume, resolve, reopen, touch or move"}
	}
	if err := c.checkNames(); err != nil {
		return err
	}
	switch {
	case utf8.RuneCountInString(c.By) > MaxBy:
		return &FieldError{"by", fmt.Sprintf("is longer than %d characters", MaxBy)}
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
	return firstError(CheckText("key", c.Key), CheckText("by", c.By), CheckTime("at", c.At), CheckTime("until", c.Until))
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
