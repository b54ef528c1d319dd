// Package config defines Sluice's settings, reads and checks them, and keeps
// them in the bucket that every service watches.
//
// Values are immutable once loaded and may be shared between goroutines. A
// zero field means "not set": read a setting that has a default through its
// method, such as [Route.RetryDelays] or [Connector.InFlight].
//
// The struct tags are the one description of the file format: `json` names a
// key, `doc` explains it, and `rule` bounds it. The decoder, the encoder and
// the JSON Schema all follow them.
package config

// Config is the content of one config file.
type Config struct {
	Routes    map[string]*Route    `json:"routes,omitzero" rule:"names" doc:"The ways out, by name."`
	Policies  map[string]*Policy   `json:"policies,omitzero" rule:"names" doc:"The ladders that unattended tickets climb, by name."`
	Calendars map[string]*Calendar `json:"calendars,omitzero" rule:"names" doc:"Opening hours, by name."`
}

// Policy is the ladder of levels that an unattended ticket climbs.
type Policy struct {
	Calendar   string   `json:"calendar,omitzero" doc:"The calendar whose open hours count. Absent: round the clock."`
	Repeat     Duration `json:"repeat,omitzero" rule:"positive" doc:"Fire the last level again this often."`
	AckTimeout Duration `json:"ack_timeout,omitzero" rule:"positive" doc:"How long an ack without 'until' stops the clock. Absent: until resumed."`
	FollowUp   bool     `json:"follow_up,omitzero" doc:"Tell those who were notified of the ack or resolve."`
	OnDue      string   `json:"on_due,omitzero" doc:"A route that gets every due event, with the ticket's key as 'to'."`
	RoutingKey Secret   `json:"routing_key,omitzero" doc:"The key that selects this policy at /v2/enqueue."`
	// Levels is never empty, and After rises strictly along it.
	Levels []Level `json:"levels" rule:"required,min=1,max=64" doc:"The levels, earliest first."`
}

// Level is one step of a policy.
type Level struct {
	After Duration `json:"after" rule:"required" doc:"Time on the policy's clock since the ticket opened."`
	// Name is unique in its policy.
	Name string `json:"name" rule:"required,max=64" doc:"The level's name in due events."`
	// Priority is always 1 to 4 once loaded: DefaultPriority if the file has none.
	Priority int      `json:"priority,omitzero" rule:"min=1,max=4" doc:"1 (urgent) to 4 (low). Default: 3."`
	Notify   []Notify `json:"notify,omitzero" rule:"max=100" doc:"The notices to send."`
}

// Notify is one notice of a level. To and Text are templates over the due event.
type Notify struct {
	Route string `json:"route" rule:"required" doc:"The route that carries the notice."`
	To    string `json:"to,omitzero" doc:"The recipient: a template over the due event."`
	Text  string `json:"text,omitzero" doc:"Replaces the due event's text: a template over the due event."`
}

// Calendar is a week of opening hours in a time zone, less holidays.
type Calendar struct {
	Zone           string              `json:"zone" rule:"required" doc:"An IANA time zone, such as Europe/Berlin or UTC."`
	Hours          map[string][]string `json:"hours" rule:"required" doc:"Open periods such as 09:00-17:00, by day (mon) or range of days (mon-fri)."`
	Holidays       []string            `json:"holidays,omitzero" doc:"Closed days, as YYYY-MM-DD, or ranges of them, as in 2027-08-02..2027-08-13."`
	PublicHolidays []string            `json:"public_holidays,omitzero" rule:"max=8" doc:"Also close on the public holidays of this country or state, such as FR or DE-BY."`
	Exceptions     map[string][]string `json:"exceptions,omitzero" doc:"Periods by date or range of dates, in place of the usual hours and of any holiday."`
}
