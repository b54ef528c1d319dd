// Package dedupe remembers a shard's ended messages, to know a repeat and to tell how each ended. It does no I/O
// and reads no clock. Its bulk has no pointers, so the garbage collector does not look at it.
package dedupe

import (
	"math"
	"strings"
	"sync/atomic"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// BytesPerID is the most memory that an id takes, unless its message had failed.
const BytesPerID = 40

// Limits say when ids are forgotten. Past any but For, the route that holds the most forgets its oldest.
type Limits struct {
	For time.Duration
	// Count bounds the shard's ids.
	Count int
	// Bytes bounds the memory of all the shards of the process, which Used adds up. A shard may have Share whatever the others hold.
	Bytes, Share int64
	Used         *atomic.Int64
}

// Ending is how a message ended.
type Ending struct {
	State    event.State
	At       delayq.Instant // to the millisecond
	Attempts int
	Failure  *event.Failure
	// RecordSeq is the commit that has its latest record.
	RecordSeq uint64
}

// Is reports whether this is the ending that the event tells of, rather than another of the same id.
func (e Ending) Is(ended *event.Ended) bool {
	return e.State == ended.State && ended.At.Sub(e.At).Truncate(time.Millisecond) == 0
}

// Index holds the ids of all of a shard's routes. Those of the route "" may be any route's.
type Index struct {
	limits Limits
	// hold is told of the bytes that are needed of each commit, or with a negative number no longer are.
	hold    func(recordSeq uint64, bytes int)
	windows map[string]*window // none is empty
	oldest  delayq.Heap[*window]
	largest delayq.Heap[*window] // by minus the length
	newest  uint64               // the highest RecordSeq

	count          int
	bytes, counted int64 // counted is what Used has been told
}

// New returns an empty index.
func New(limits Limits, hold func(recordSeq uint64, bytes int)) *Index {
	return &Index{limits: limits, hold: hold, windows: map[string]*window{}}
}

// Window is the longest that an id is remembered.
func (x *Index) Window() time.Duration { return x.limits.For }

// Find returns how a message ended, if that is remembered at that instant.
func (x *Index) Find(now delayq.Instant, route string, key event.Key) (Ending, bool) {
	e, ok := x.Held(route, key)
	return e, ok && now.Sub(e.At) <= x.limits.For
}

// Prefetch makes the calls for these keys that follow quicker.
func (x *Index) Prefetch(route string, keys []event.Key) {
	if w := x.windows[route]; w != nil {
		slab.Prefetch(&w.index, keys)
	}
}

// Held is Find, but also finds an id that is too old and that Forget has yet to come to.
func (x *Index) Held(route string, key event.Key) (Ending, bool) {
	for _, name := range [...]string{route, ""} {
		if w := x.windows[name]; w != nil {
			if e := w.find(key); e != nil {
				return w.ending(e, x.newest), true
			}
		}
	}
	return Ending{}, false
}

// Remember adds the ids of messages that ended together, or notes that they have been written again.
func (x *Index) Remember(route string, keys []event.Key, ending Ending) {
	w := x.windows[route]
	if w == nil {
		w = &window{route: strings.Clone(route)}
		w.oldest, w.largest = x.oldest.Push(w, 0), x.largest.Push(w, 0)
		x.windows[w.route] = w
	}
	x.newest = max(x.newest, ending.RecordSeq)
	if f := ending.Failure; f != nil { // its strings must pin no pack, and a receiver in trouble gives one answer a million times
		f.Connector, f.Answer = unique.Make(f.Connector).Value(), unique.Make(f.Answer).Value()
	}
	slab.Prefetch(&w.index, keys)
	for _, key := range keys {
		w.put(key, ending, func(e *entry) { x.account(w, w.ending(e, x.newest), -1) })
	}
	x.account(w, ending, len(keys))
	x.rank(w)
}

// account counts n ids that ended alike, or with a negative n takes them out.
func (x *Index) account(w *window, e Ending, n int) {
	const storedSize = 40 // about, of an ending that stands alone in its event
	x.count += n
	x.bytes += int64(n * (BytesPerID + 4*e.Failure.Size()))
	x.hold(e.RecordSeq, n*(storedSize+len(w.route)+e.Failure.Size()))
}

func (x *Index) rank(w *window) {
	if w.len == 0 {
		x.oldest.Remove(w.oldest)
		x.largest.Remove(w.largest)
		delete(x.windows, w.route)
		return
	}
	x.oldest.Move(w.oldest, w.front().at())
	x.largest.Move(w.largest, delayq.Instant(-w.len))
}

// Shed bounds recovery, which also meets ids that had been forgotten, or were remembered with more memory. It lets
// the process go to twice its limit first, as it must put them in order.
func (x *Index) Shed(now delayq.Instant) {
	x.publish()
	if x.limits.Used.Load() > 2*x.limits.Bytes && x.bytes > x.limits.Share+x.limits.Share/2 {
		x.Start()
		x.Forget(now, math.MaxInt)
	}
}

// Start ends recovery. It puts the ids in order of time, which the cleaner disturbs.
func (x *Index) Start() {
	for _, w := range x.windows {
		w.sort()
		x.rank(w)
	}
}

// Forget lets go of up to most ids that are past the limits, and reports whether more are.
func (x *Index) Forget(now delayq.Instant, most int) (more bool) {
	defer x.publish()
	for ; ; most-- {
		w, at, ok := x.oldest.Peek()
		switch {
		case !ok:
			return false
		case now.Sub(at) > x.limits.For:
		case x.count > x.limits.Count || x.bytes > x.room():
			w, _, _ = x.largest.Peek()
		default:
			return false
		}
		if most == 0 {
			return true
		}
		x.account(w, w.ending(w.front(), x.newest), -1)
		w.dropFront()
		x.rank(w)
	}
}

// room is the memory that the shard may have.
func (x *Index) room() int64 {
	return max(x.limits.Share, x.limits.Bytes-(x.limits.Used.Load()-x.counted))
}

func (x *Index) publish() {
	if x.bytes != x.counted {
		x.limits.Used.Add(x.bytes - x.counted)
		x.counted = x.bytes
	}
}

// Close gives the shard's memory back to the process.
func (x *Index) Close() {
	x.bytes = 0
	x.publish()
}

// Reach says when the oldest id that a route remembers ended, or 0; and about how many it could remember.
func (x *Index) Reach(route string) (since delayq.Instant, most int64) {
	held := 0
	if w := x.windows[route]; w != nil {
		since, held = w.front().at(), w.len
	}
	all := min(int64(x.limits.Count), x.room()/BytesPerID)
	// It may fill what is free, and can take from others until it holds as many as any.
	return since, max(all-int64(x.count-held), all/int64(len(x.windows)+1))
}
