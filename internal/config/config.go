// Package config defines Sluice's settings and their defaults, and the [Snapshot] from which services read them.
// It does not import NATS, so pure cores may use it. The packages below it do the rest:
//
//   - document: YAML and JSON as a tree, and the struct tags that describe one
//   - configfile: text to settings
//   - configcheck: the rules between settings, and the errors that name them
//   - configdiff: what differs between two configs
//   - configstore: the bucket that every service watches, and all changes to it
//
// Values are immutable once loaded and may be shared between goroutines. A
// zero field means "not set": read a setting that has a default through its
// method, such as [Route.RetryDelays] or [Connector.InFlight].
//
// The struct tags are the one description of the file format: `json` names a
// key, `doc` explains it, and `rule` bounds it. The decoder, the encoder and
// the JSON Schema all follow them.
package config

import (
	_ "embed" // for the starter
	"iter"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config/document"
)

// Config is the content of one config file.
type Config struct {
	Routes    map[string]*Route    `json:"routes,omitzero" rule:"names" doc:"The ways out, by name."`
	Limits    map[string]*Limit    `json:"limits,omitzero" rule:"names" doc:"Rates and quotas that routes share, by name."`
	Policies  map[string]*Policy   `json:"policies,omitzero" rule:"names" doc:"The ladders that unattended tickets climb, by name."`
	Calendars map[string]*Calendar `json:"calendars,omitzero" rule:"names" doc:"Opening hours, by name."`
	People    map[string]*Person   `json:"people,omitzero" rule:"names" doc:"Those who can be notified, by name, each with the steps that reach them."`
	Schedules map[string]*Schedule `json:"schedules,omitzero" rule:"names" doc:"On-call rotations, by name."`
	Tokens    map[string]*Token    `json:"tokens,omitzero" rule:"names" doc:"Tokens that may make some of the API's calls, by name."`
}

// Policy is the ladder of levels that an unattended ticket climbs.
type Policy struct {
	Calendar     string   `json:"calendar,omitzero" doc:"The calendar whose open hours count. Absent: round the clock."`
	Repeat       Duration `json:"repeat,omitzero" rule:"positive" doc:"Fire the last level again this often."`
	AckTimeout   Duration `json:"ack_timeout,omitzero" rule:"positive" doc:"How long an ack without 'until' lasts. Absent: until resumed."`
	Ack          AckMode  `json:"ack,omitzero" rule:"enum=stop|mute" doc:"Whether an ack stops the clock, or only mutes notices. Default: mute if a level has 'breach', else stop."`
	ReopenWithin Duration `json:"reopen_within,omitzero" rule:"positive" doc:"An open this soon after a resolve carries on with the ticket's time and level."`
	FollowUp     bool     `json:"follow_up,omitzero" doc:"Tell those who were notified of the ack or resolve."`
	OnDue        string   `json:"on_due,omitzero" doc:"A route that gets every due event, with the ticket's key as 'to'."`
	OnChange     string   `json:"on_change,omitzero" doc:"A route that gets every open, reopen, ack, pause, resume, move and resolve, with the ticket's key as 'to'."`
	Source       *Source  `json:"source,omitzero" doc:"Also take commands from a JetStream stream, in its order."`
	RoutingKey   Secret   `json:"routing_key,omitzero" doc:"The key that selects this policy at /v2/enqueue."`
	// Levels is never empty, and After rises strictly along it.
	Levels []Level `json:"levels" rule:"required,min=1,max=64" doc:"The levels, earliest first."`
}

// AckMode says what an ack does. See [Policy.Mutes].
type AckMode string

// The modes.
const (
	AckStop AckMode = "stop"
	AckMute AckMode = "mute"
)

// Level is one step of a policy.
type Level struct {
	After Duration `json:"after" rule:"required" doc:"Time on the policy's clock since the ticket opened."`
	// Name is unique in its policy.
	Name string `json:"name" rule:"required,max=64" doc:"The level's name in due events."`
	// Priority is always 1 to 4 once loaded: DefaultPriority if the file has none.
	Priority int      `json:"priority,omitzero" rule:"min=1,max=4" doc:"1 (urgent) to 4 (low). Default: 3."`
	Breach   bool     `json:"breach,omitzero" doc:"A ticket that uses this much time has breached its SLA. One level at most."`
	Notify   []Notify `json:"notify,omitzero" rule:"max=100" doc:"The notices to send."`
}

// Notify is one recipient of a level. Exactly one of Route, Person and Schedule is set.
// To, Text and When are templates over the due event.
type Notify struct {
	Route    string `json:"route,omitzero" rule:"kind" doc:"The route that carries the notice."`
	Person   string `json:"person,omitzero" rule:"kind" doc:"Notify this person, by each of their steps."`
	Schedule string `json:"schedule,omitzero" rule:"kind" doc:"Notify whoever is on call in this schedule."`
	When     string `json:"when,omitzero" doc:"Notify only if this template over the due event prints true."`
	To       string `json:"to,omitzero" doc:"With 'route', the recipient: a template over the due event."`
	Text     string `json:"text,omitzero" doc:"Replaces the due event's text: a template over the due event."`
}

// Calendar is a week of opening hours in a time zone, less holidays.
type Calendar struct {
	Zone           string              `json:"zone" rule:"required" doc:"An IANA time zone, such as Europe/Berlin or UTC."`
	Hours          map[string][]string `json:"hours" rule:"required" doc:"Open periods such as 09:00-17:00, by day (mon) or range of days (mon-fri)."`
	Holidays       []string            `json:"holidays,omitzero" doc:"Closed days, as YYYY-MM-DD, or ranges of them, as in 2027-08-02..2027-08-13."`
	PublicHolidays []string            `json:"public_holidays,omitzero" rule:"max=8" doc:"Also close on the public holidays of this country or state, such as FR or DE-BY."`
	Exceptions     map[string][]string `json:"exceptions,omitzero" doc:"Periods by date or range of dates, in place of the usual hours and of any holiday."`
}

// NamedRoutes yields each route that the policy names, after the field that names it.
func (p *Policy) NamedRoutes() iter.Seq2[string, string] {
	return func(yield func(field, route string) bool) {
		if p.OnDue != "" && !yield("on_due", p.OnDue) || p.OnChange != "" && !yield("on_change", p.OnChange) {
			return
		}
		for i, level := range p.Levels {
			for j, n := range level.Notify {
				if n.Route != "" && !yield(document.Item(document.Item("levels", i)+".notify", j)+".route", n.Route) {
					return
				}
			}
		}
	}
}

// Compile returns the calendar that c describes. A nil c gives nil: round the clock.
func (c *Calendar) Compile() (*calendar.Calendar, error) {
	if c == nil {
		return nil, nil
	}
	return calendar.New(calendar.Spec(*c))
}

// Limits on input. MaxEntryBytes binds each route, policy and calendar, as JSON.
const (
	MaxFileBytes  = 4 << 20
	MaxEntryBytes = 256 << 10
)

// Kind is a kind of entry in a config.
type Kind string

// The kinds of entry.
const (
	KindCalendar Kind = "calendar"
	KindLimit    Kind = "limit"
	KindRoute    Kind = "route"
	KindPolicy   Kind = "policy"
	KindPerson   Kind = "person"
	KindSchedule Kind = "schedule"
	KindToken    Kind = "token"
)
