package main

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/sluice/sluice/pkg/wire"
)

// A payload starts with a mark and its message's number, by which a sink checks it off without parsing JSON.
const (
	mark        = '~'
	digits      = 9
	maxMessages = 1_000_000_000
	emptySize   = len(`{"n":"~"}`) + digits
)

var padding = strings.Repeat("abcdefghijklmnopqrstuvwxyz012345", 256<<10/32)

// work describes numbered messages. Each is the same whoever gets it, and in every run.
type work struct {
	messages int
	size     int // of a payload, in bytes
	// bodies, if set, gives the payloads of varied JSON, which then have random ids. Otherwise a payload is one long string.
	bodies       func() [][]byte
	destinations int
	// subscribers is how many routes get a copy of each message, if these are events.
	subscribers int
	// byDestination has each destination's messages follow one another, where they would take turns.
	byDestination bool
	// routes shares the destinations among the routes prefix0, prefix1 and so on.
	routes int
	prefix string
	// headers go with each message whose payload is a body of its own.
	headers wire.Headers
}

// usual is the work that the targets speak of.
func usual(messages int) work {
	return work{messages: messages, size: 256, destinations: 100, routes: 1, prefix: "r"}
}

func (w work) withSize(bytes int) work           { w.size = bytes; return w }
func (w work) withDestinations(n int) work       { w.destinations = n; return w }
func (w work) withRoutes(n int) work             { w.routes, w.destinations = n, max(n, w.destinations); return w }
func (w work) withPrefix(route string) work      { w.prefix = route; return w }
func (w work) withHeaders(h ...wire.Header) work { w.headers = h; return w }
func (w work) withSubscribers(n int) work        { w.subscribers = n; return w }
func (w work) sorted() work                      { w.byDestination = true; return w }

// lines is how many messages a bulk request holds: 1,000, or what fits in about 4 MiB.
func (w work) lines() int { return min(1000, 4<<20/w.size) }

func (w work) destination(n int) int {
	if w.byDestination {
		return n * w.destinations / w.messages
	}
	return n % w.destinations
}

func (w work) recipient(n int) string { return "d" + strconv.Itoa(w.destination(n)) }

func (w work) route(i int) string { return w.prefix + strconv.Itoa(i) }

func (w work) appendPayload(b []byte, n int) []byte {
	var number [digits]byte
	for i, rest := digits-1, n; i >= 0; i, rest = i-1, rest/10 {
		number[i] = '0' + byte(rest%10)
	}
	b = append(append(append(b, `{"n":"`...), mark), number[:]...)
	if w.bodies != nil {
		bodies := w.bodies()
		return append(b, bodies[n%len(bodies)]...)
	}
	return append(append(b, padding[:w.size-emptySize]...), `"}`...)
}

// appendMessage writes message n as a JSON line.
func (w work) appendMessage(b []byte, n int) []byte {
	return append(w.appendPayload(append(w.appendNames(b, n), `","payload":`...), n), "}\n"...)
}

// appendNames starts message n's JSON line, up to the quote that ends its id.
func (w work) appendNames(b []byte, n int) []byte {
	to := w.destination(n)
	b = appendNumber(append(b, `{"route":"`...), w.prefix, to%w.routes)
	return w.appendID(append(appendNumber(b, `","to":"d`, to), `","id":"`...), n)
}

func (w work) appendID(b []byte, n int) []byte {
	if w.bodies != nil {
		return appendUUID(b, rand.NewPCG(uint64(n), seed))
	}
	return appendNumber(b, "m", n)
}

func appendNumber(b []byte, before string, n int) []byte {
	return strconv.AppendInt(append(b, before...), int64(n), 10)
}

// shape is the part of a route's config that varies between trials. Each field is YAML, in flow style.
type shape struct {
	route, connector, http string // more keys, each followed by a comma
	path                   string
	// top is whole lines that stand before `routes:`.
	top string
}

var (
	single  = shape{}
	bundled = shape{route: "bundle: {max_messages: 100},"}
)

func limited(perSecond int) shape {
	return shape{connector: "rate: " + strconv.Itoa(perSecond) + "/s,"}
}

// config lists the work's routes, to stand under `routes:`.
func (w work) config(s shape, url string) string {
	var text strings.Builder
	for i := range w.routes {
		text.WriteString("  " + w.route(i) + ": {" + s.route + " connectors: [{name: c, " + s.connector +
			" http: {" + s.http + ` url: "` + url + cmp.Or(s.path, "/") + "\"}}]}\n")
	}
	return text.String()
}
