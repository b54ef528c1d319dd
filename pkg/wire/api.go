package wire

import (
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

// This file holds the bodies of the HTTP API, each with the calls that take or give it.
//
// A token goes in "Authorization: Bearer". Every error is a [Problem]. An unknown query parameter is an
// error. A list takes ?limit= (default [DefaultPage], at most [MaxPage]) and ?after=, which is the Next
// of the page before; a page may be short, and only an empty Next ends the list.

// Limits of the HTTP API.
const (
	MaxRequest  = 16 << 20  // bytes in a request's body
	MaxBatch    = 1_000_000 // messages or commands in a request
	DefaultPage = 100
	MaxPage     = 1000
)

// TooDeep reports whether data nests past [MaxNesting]: such a payload is refused, where other text that
// [CheckJSON] refuses may be taken as a string.
func TooDeep(data []byte) bool { return tooDeep(data) }

// PathSegment escapes a message's id or a ticket's key for its place in a URL's path.
func PathSegment(s string) string {
	if s == "." || s == ".." {
		return strings.Repeat("%2E", len(s))
	}
	return url.PathEscape(s)
}

// ProblemType is the content type of a [Problem].
const ProblemType = "application/problem+json"

// Problem is the body of every 4xx and 5xx (RFC 9457). A 503 comes with Retry-After.
type Problem struct {
	Title  string `json:"title"` // the status's text
	Status int    `json:"status"`
	// Code names the cause, for programs.
	Code ProblemCode `json:"code"`
	// Detail says all of it for a person, the line and field included.
	Detail string `json:"detail"`
	// Line is where in the body the faulty message, command or setting starts, and Item which message
	// or command it is. Both count from 1.
	Line  int    `json:"line,omitempty"`
	Item  int    `json:"item,omitempty"`
	Field string `json:"field,omitempty"`
	// Problems lists all that is wrong with a config or a route.
	Problems []ConfigProblem `json:"problems,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// ProblemCode is the cause of a [Problem].
type ProblemCode string

// The causes. Those with status 503 pass, and the request may be sent again.
const (
	CodeInvalid       ProblemCode = "invalid"        // 400, 405, 415
	CodeUnauthorized  ProblemCode = "unauthorized"   // 401
	CodeForbidden     ProblemCode = "forbidden"      // 403
	CodeNotFound      ProblemCode = "not_found"      // 404
	CodeUnknownRoute  ProblemCode = "unknown_route"  // 404 in a path, 400 in a message
	CodeUnknownPolicy ProblemCode = "unknown_policy" // 404 in a path, 400 in a command
	CodeTooSlow       ProblemCode = "too_slow"       // 408: the body did not arrive in time
	CodeConflict      ProblemCode = "conflict"       // 409
	CodeTooLarge      ProblemCode = "too_large"      // 413
	CodeRouteFull     ProblemCode = "route_full"     // 503: the route holds its share of the store or of memory
	CodeStoreFull     ProblemCode = "store_full"     // 503
	CodeMemoryFull    ProblemCode = "memory_full"    // 503
	CodeDiskLow       ProblemCode = "disk_low"       // 503
	CodeLagging       ProblemCode = "lagging"        // 503: too much is waiting to be read by the next stage
	CodeBusy          ProblemCode = "busy"           // 503
	CodeUnconfirmed   ProblemCode = "unconfirmed"    // 503: it may have been stored, in whole or in part
	CodeUnavailable   ProblemCode = "unavailable"    // 503: NATS or a shard's owner did not answer
)

// ConfigProblem is one rule that a config breaks.
type ConfigProblem struct {
	Line   int    `json:"line,omitempty"`
	Field  string `json:"field,omitempty"`
	Value  string `json:"value,omitempty"`
	Reason string `json:"reason"`
}

// Accepted says, with 202, that all is on disk. The calls take one object, an array or JSON lines.
//
//	POST /v1/messages    each a [Message]; IDs has their ids, in order
//	POST /v1/tickets     each a [Command]; IDs has their keys
//
// It also answers POST /v1/routes/{route}/messages and POST /v1/topics/{topic}/messages, whose body is one payload of any content type.
type Accepted struct {
	IDs []string `json:"ids"`
	// These are given if any item is an event. Copies has, for each id, the number of routes that it was accepted for.
	Copies  []int     `json:"copies,omitzero"`
	Skipped []Skipped `json:"skipped,omitzero"`
}

// Checked says, with 200, that none of the messages would become a dead letter without being sent. The call takes
// what POST /v1/messages takes, and stores nothing.
//
//	POST /v1/messages/check
type Checked struct {
	Checked int `json:"checked"`
}

// Results answers the calls of [Accepted] under ?partial=true: 202, with a result for each item, in order.
type Results struct {
	Results []Result `json:"results"`
}

// Result has ID if the item is on disk, and otherwise the rest, which are those of a [Problem].
type Result struct {
	ID     string      `json:"id,omitempty"`
	Error  string      `json:"error,omitempty"`
	Status int         `json:"status,omitempty"`
	Code   ProblemCode `json:"code,omitempty"`
	Line   int         `json:"line,omitempty"`
	Field  string      `json:"field,omitempty"`
	// Copies and Skipped are those of [Accepted], for an event that is on disk.
	Copies  *int      `json:"copies,omitempty"`
	Skipped []Skipped `json:"skipped,omitempty"`
}

// Status describes the deployment. It is given even while other services are down.
//
//	GET /v1/status
type Status struct {
	Version   string    `json:"version"`
	Namespace Namespace `json:"namespace"`
	Shards    int       `json:"shards"`
	// Owners names, for each service but ingest, the replica that owns each shard; "" where none does.
	Owners map[Service][]string `json:"owners"`
	Store  StoreStatus          `json:"store"`
	// Fsync is "confirmed", "unconfirmed" or "off".
	Fsync    string `json:"fsync"`
	Routes   int    `json:"routes"`
	Policies int    `json:"policies"`
	// Tickets is absent if an escalator did not answer.
	Tickets *TicketCounts `json:"tickets,omitempty"`
	// Due is absent if an escalator did not answer.
	Due *DueStatus `json:"due,omitempty"`
	// Problems says, for a person, what is wrong and what could not be found out.
	Problems []string `json:"problems,omitempty"`
}

// StoreStatus is how full the store is.
type StoreStatus struct {
	Bytes      int64 `json:"bytes"`
	LimitBytes int64 `json:"limit_bytes"`
	// MainLagBytes is what has been accepted, and not yet read by the bundler.
	MainLagBytes int64 `json:"main_lag_bytes"`
	// BacklogBytes is what waiting messages, dead letters and tickets count for in the store, and CapacityBytes its room for them.
	BacklogBytes  int64 `json:"backlog_bytes"`
	CapacityBytes int64 `json:"capacity_bytes"`
	// MemoryBytes and MemoryLimitBytes are the same for the memory of the dispatchers, or of the escalators if that is fuller.
	// They are 0 until one has answered.
	MemoryBytes      int64 `json:"memory_bytes"`
	MemoryLimitBytes int64 `json:"memory_limit_bytes"`
}

// RouteList is a page of routes, by name. ?name= keeps those whose name contains that, in any case,
// and ?trouble=true those that are [RouteStatus.InTrouble].
//
//	GET /v1/routes?name=&trouble=&limit=&after=
type RouteList struct {
	Routes []RouteStatus `json:"routes"`
	Next   string        `json:"next,omitempty"`
}

// RouteDetail is one route.
//
//	GET /v1/routes/{route}
type RouteDetail struct {
	RouteStatus
	// Config has the config's shape, with secrets hidden. A removed route has none.
	Config  json.RawMessage `json:"config,omitempty"`
	FromAPI bool            `json:"from_api,omitempty"`
	// PayloadFields are the top-level fields of a payload that its connectors read, sorted.
	// RequiredFields are those of them without which some connector cannot send it.
	PayloadFields  []string `json:"payload_fields,omitempty"`
	RequiredFields []string `json:"required_fields,omitempty"`
	// TakesAnyJSON says that it can send any valid message with a JSON payload, so POST /v1/messages/check would find nothing.
	TakesAnyJSON bool `json:"takes_any_json,omitempty"`
}

// RouteStored answers with 201 for a new route, and otherwise 200. The request has the config's shape, as JSON.
//
//	PUT /v1/routes/{route}
type RouteStored struct {
	Name   string          `json:"name"`
	Config json.RawMessage `json:"config"`
	// Notes are as in a [ConfigChange].
	Notes []string `json:"notes,omitempty"`
}

// Done answers an order about a route, which is on disk: with 200 once it is carried out, or with 202
// and Confirmed false if the dispatcher did not say so in time. The counts are then unknown.
//
//	POST   /v1/routes/{route}/pause
//	POST   /v1/routes/{route}/resume
//	POST   /v1/routes/{route}/enable                   puts its disabled connectors back in use
//	POST   /v1/routes/{route}/retry                    takes a [Selection]; no body means all
//	DELETE /v1/routes/{route}?backlog=keep|cancel      cancel ends its waiting messages
//	DELETE /v1/routes/{route}/messages?tag=&to=...     cancels; the query is a [Selection], without messages
//	POST   /v1/routes/{route}/dead/replay              takes a [Selection]; no body means all
//	POST   /v1/routes/{route}/dead/drop                takes a [Selection]; no body is an error
type Done struct {
	Confirmed bool `json:"confirmed"`
	// Affected counts the messages cancelled, retried, replayed or dropped, or the connectors enabled.
	Affected int `json:"affected"`
	// Underway counts those that could not be cancelled at once, as a request with them may have arrived.
	Underway int `json:"underway,omitempty"`
}

// Cancelled answers the cancelling of one message, as [Done] does. One that had ended already is left
// as it is: Affected is 0, and State says how it ended. An unknown one is 404.
//
//	DELETE /v1/routes/{route}/messages/{id}?to=
//	GET    /v1/routes/{route}/messages/{id}?to=        gives a [MessageStatus]; with ?brief=true, less its history and payload
//	POST   /v1/routes/{route}/messages/{id}/resend?to= sends its kept payload again, and gives an [Accepted]
type Cancelled struct {
	Done
	// State is absent unless Confirmed.
	State MessageState `json:"state,omitempty"`
}

// Selection picks a route's messages in exactly one of three ways: All; those in Messages; or those
// that match each of Tag, To, Since and Until that is set. Anything else, such as {}, is an error.
type Selection struct {
	All      bool   `json:"all,omitempty"`
	Messages []Ref  `json:"messages,omitempty"` // at most MaxPage
	Tag      string `json:"tag,omitempty"`
	To       string `json:"to,omitempty"`
	// Since and Until bound when a dead letter died, or when a waiting message was accepted.
	// Since is included, and Until is not.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// CheckFilter returns a [*FieldError] if Tag, To, Since or Until is past its limits, or the two times leave nothing between them.
func (s Selection) CheckFilter() error {
	if !s.Until.IsZero() && !s.Since.IsZero() && !s.Since.Before(s.Until) {
		return &FieldError{"until", "must be later than since"}
	}
	return firstError(CheckText("tag", s.Tag), CheckText("to", s.To), CheckTime("since", s.Since), CheckTime("until", s.Until))
}

// RoutesSelection picks dead letters of several routes. Its Selection has no Messages, and if empty means all.
//
//	POST /v1/dead/replay    gives a [Replayed]
type RoutesSelection struct {
	// Routes is a pattern for the names of routes in the config, in which * stands for any characters.
	Routes string `json:"routes,omitempty"`
	// Tenant keeps that tenant's routes. One of the two must be given.
	Tenant string `json:"tenant,omitempty"`
	Selection
}

// Replayed answers a [RoutesSelection], as [Done] does.
type Replayed struct {
	Done
	// Routes counts those that the pattern matched.
	Routes int `json:"routes"`
}

// DeadList is a page of a route's dead letters, oldest first.
//
//	GET /v1/routes/{route}/dead?limit=&after=
type DeadList struct {
	Dead []MessageStatus `json:"dead"`
	Next string          `json:"next,omitempty"`
}

// TicketList is a page of tickets, most urgent first.
//
//	GET /v1/tickets?policy=&state=&level=&limit=&after=
//	GET /v1/tickets/{policy}/{key}                     gives a [Ticket]
type TicketList struct {
	Tickets []Ticket `json:"tickets"`
	Next    string   `json:"next,omitempty"`
}

// PolicyList has every policy, by name.
//
//	GET /v1/policies
type PolicyList struct {
	Policies []PolicyStatus `json:"policies"`
}

// PolicyStatus is a policy's ladder, and how many tickets are on it.
type PolicyStatus struct {
	Name     string        `json:"name"`
	Calendar string        `json:"calendar,omitempty"`
	Repeat   string        `json:"repeat,omitempty"`
	Levels   []PolicyLevel `json:"levels"`
	// Tickets is absent if an escalator did not answer.
	Tickets *TicketCounts `json:"tickets,omitempty"`
}

// PolicyLevel is one step of a ladder. After is written as in the config.
type PolicyLevel struct {
	Name     string `json:"name"`
	After    string `json:"after"`
	Priority int    `json:"priority"`
	Breach   bool   `json:"breach,omitempty"`
}

// Applied lists what a config changed, or under ?dry_run=true would change. The request is the text of
// a config file, which ?file= names in errors. A wrong config is 400; one that clashes with what is
// stored, as by removing a policy that has open tickets, is 409.
//
//	PUT /v1/config?dry_run=&file=
type Applied struct {
	DryRun  bool           `json:"dry_run"`
	Changes []ConfigChange `json:"changes"`
	// Text shows the changes to a person, a line for each.
	Text string `json:"text"`
}

// ConfigChange is the difference in one entry of the config. It holds no secret.
type ConfigChange struct {
	Action string        `json:"action"` // added, changed or removed
	Kind   string        `json:"kind"`   // route, policy, calendar, person or schedule
	Name   string        `json:"name"`
	Fields []FieldChange `json:"fields,omitempty"`
	// Notes tell a person of effects that the fields do not show, such as a quota that starts afresh.
	Notes []string `json:"notes,omitempty"`
}

// FieldChange is the difference in one setting. Old and New are equal if only a hidden part changed.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
}
