package protocol

import (
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// What the dispatcher answers. A route's shard is [Shard] of its name.
var (
	// QueryRoutes lists, by name, the shard's routes: those in the config, and removed ones that still hold messages.
	QueryRoutes = Query[RoutesRequest, RoutesPage]{Service: wire.Dispatcher, Op: "routes"}
	// QueryMessage tells one message's story; nil if it is unknown or forgotten.
	QueryMessage = Query[MessageRequest, *wire.MessageStatus]{Service: wire.Dispatcher, Op: "message", Consistent: true}
	// QueryBody gives a waiting or dead message whole, or else the latest copy that history has kept; nil if there is none.
	QueryBody = Query[MessageRequest, []byte]{Service: wire.Dispatcher, Op: "body"}
	// QueryHistory searches the shard's history, once that has all that has happened.
	QueryHistory = Query[HistoryRequest, HistoryPage]{Service: wire.Dispatcher, Op: "history"}
	// QueryMessages lists a route's waiting messages or dead letters, in the order in which they were accepted.
	QueryMessages = Query[MessagesRequest, MessagesPage]{Service: wire.Dispatcher, Op: "messages"}
	// QueryControl takes the token of a pause, a cancel or the like, and says what it did once it is done.
	QueryControl = Query[string, ControlResult]{Service: wire.Dispatcher, Op: "control", Consistent: true}
	// QueryUsage says how much of the store and of memory the shard's messages hold.
	QueryUsage = Query[None, Usage]{Service: wire.Dispatcher, Op: "usage"}
	// QueryDispatcherSettled answers once all that was accepted is read, and nothing can happen before the clock moves. Only a simulated dispatcher does.
	QueryDispatcherSettled = Query[None, None]{Service: wire.Dispatcher, Op: "settled", Consistent: true}
)

// RoutesRequest asks for one route, or for a page of those whose names come after After.
type RoutesRequest struct {
	Route string `json:"route,omitempty"`
	After string `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
	// Name keeps the routes whose name contains it, in any case, and Trouble those that are [wire.RouteStatus.InTrouble].
	Name    string     `json:"name,omitempty"`
	Trouble bool       `json:"trouble,omitempty"`
	Scope   RouteScope `json:"scope,omitzero"`
	// LastHour asks for [wire.RouteStatus.LastHour].
	LastHour bool `json:"last_hour,omitempty"`
}

// RouteScope is a set of routes: those that match all that is set. The zero value has every route.
type RouteScope struct {
	Tenant string        `json:"tenant,omitempty"`
	Routes wire.Patterns `json:"routes,omitempty"`
	None   bool          `json:"none,omitempty"`
}

// Has reports whether the scope has the route of that name, which is that tenant's.
func (s RouteScope) Has(route, tenant string) bool {
	return !s.None && (s.Tenant == "" || s.Tenant == tenant) && (len(s.Routes) == 0 || s.Routes.Match(route))
}

// RoutesPage may be shorter than was asked for, to fit a reply; More says whether routes follow.
type RoutesPage struct {
	Routes []wire.RouteStatus `json:"routes"`
	More   bool               `json:"more,omitempty"`
}

// MessageRequest names a message.
type MessageRequest struct {
	Route string `json:"route"`
	wire.Ref
}

// MessagesRequest asks for the waiting or dead messages that follow the cursor After, and have any To and Tag that is set.
type MessagesRequest struct {
	ID    string        `json:"id,omitempty"`
	Route string        `json:"route"`
	Dead  bool          `json:"dead,omitempty"`
	To    string        `json:"to,omitempty"`
	Tag   string        `json:"tag,omitempty"`
	After MessageCursor `json:"after"`
	Limit int           `json:"limit,omitempty"`
}

// MessageCursor is a place in a route's order of arrival. The zero value is the start.
type MessageCursor struct {
	Serial uint64 `json:"serial"`
	// Entry is the key of a message at or before that place, from which it is quickly found.
	Entry [16]byte `json:"entry"`
}

// MessagesPage may be shorter than was asked for. Next is nil on the last page.
type MessagesPage struct {
	Messages []wire.MessageStatus `json:"messages"`
	Next     *MessageCursor       `json:"next,omitempty"`
}

// HistoryRequest asks for up to Limit entries whose places in the shard's history are From or more, and less than Before.
type HistoryRequest struct {
	wire.HistoryFilter
	// NoTo keeps the entries that have no recipient.
	NoTo   bool       `json:"no_to,omitempty"`
	Scope  RouteScope `json:"scope,omitzero"`
	From   uint64     `json:"from,omitempty"`
	Before uint64     `json:"before"`
	Limit  int        `json:"limit"`
}

// HistoryPage has one shard's entries, newest first. It may be short, or empty, though more follow.
type HistoryPage struct {
	Entries []PlacedEntry `json:"entries"`
	// Rest is the Before with which to go on, or 0 if nothing is left. Nothing that is left is later than Reached.
	Rest    uint64    `json:"rest,omitempty"`
	Reached time.Time `json:"reached,omitzero"`
	// End is the least place that a later entry can have.
	End uint64 `json:"end"`
	// Oldest is the time of the shard's first entry, and Trimmed says that there were earlier ones.
	Oldest  time.Time `json:"oldest,omitzero"`
	Trimmed bool      `json:"trimmed,omitempty"`
}

// PlacedEntry is an entry with its place in its shard's history.
type PlacedEntry struct {
	Place uint64 `json:"place"`
	wire.HistoryEntry
}

// ControlResult says what a control did. Known is false if another owner applied it.
type ControlResult struct {
	Known bool `json:"known"`
	// Affected counts the messages that it cancelled, replayed or dropped.
	Affected int `json:"affected"`
	// Underway counts those that it could not cancel at once, as a request with them may have arrived.
	Underway int `json:"underway,omitempty"`
}

// Usage is the bytes that a shard's waiting and dead messages hold: in all, and for its largest routes.
type Usage struct {
	Bytes  int64            `json:"bytes"`
	Routes map[string]int64 `json:"routes"`
	Memory MemoryUsage      `json:"memory"`
}

// MemoryUsage is what a shard's backlog counts for in its owner's memory: in all, and for its largest routes or policies.
type MemoryUsage struct {
	Bytes   int64            `json:"bytes"`
	Holders map[string]int64 `json:"holders"`
	// Limit is what the process has for the backlog of all its shards. Shared says that it is for messages and tickets both.
	Limit  int64 `json:"limit"`
	Shared bool  `json:"shared"`
}

// TenantHolder is the name under which a [Usage] has what all of a tenant's routes hold. It can be no route's.
func TenantHolder(tenant string) string { return wire.TenantPrefix(tenant) + "*" }
