package dedupe

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// window is one route's ids, oldest first.
type window struct {
	route    string
	entries  slab.Deque[entry] // the front one is never superseded
	first    uint32            // the position of the front; positions wrap
	index    slab.Index        // of positions
	len      int               // not counting the superseded
	failures map[shortKey]*event.Failure
	unsorted bool

	oldest, largest delayq.Handle
}

// shortKey is enough of a key that no two of 100 million are alike, but once in 10^13 such sets.
type shortKey [12]byte

func (k shortKey) hash() uint32 { return slab.HashOfDigest(k[:]) }

// entry takes 24 bytes.
type entry struct {
	key       shortKey
	recordSeq uint32 // the low half
	// packed is, from the top, 48 bits of Unix milliseconds, 8 of attempts and 8 of state. It is 0 once superseded.
	packed uint64
}

func (e *entry) at() delayq.Instant {
	return delayq.Instant(e.packed>>16) * delayq.Instant(time.Millisecond)
}

func (w *window) ending(e *entry, newestSeq uint64) Ending {
	return Ending{
		State: event.State(e.packed), Attempts: int(uint8(e.packed >> 8)), At: e.at(), Failure: w.failures[e.key],
		RecordSeq: newestSeq - uint64(uint32(newestSeq)-e.recordSeq),
	}
}

func (w *window) front() *entry { return w.entries.At(0) }

func (w *window) locate(key shortKey) (position uint32, e *entry) {
	position, ok := w.index.Find(key.hash(), func(position uint32) bool { return w.entries.At(int(position-w.first)).key == key })
	if !ok {
		return 0, nil
	}
	return position, w.entries.At(int(position - w.first))
}

func (w *window) find(key event.Key) *entry {
	_, e := w.locate(shortKey(key[:]))
	return e
}

// put remembers an ending, and first hands over the entry of any that it replaces.
func (w *window) put(key event.Key, ending Ending, replaced func(*entry)) {
	millis := uint64(max(ending.At, 0)) / uint64(time.Millisecond)
	next := entry{shortKey(key[:]), uint32(ending.RecordSeq), millis<<16 | uint64(min(ending.Attempts, math.MaxUint8))<<8 | uint64(ending.State)}
	switch position, e := w.locate(next.key); {
	case e == nil:
		w.push(next)
	case e.at() == next.at():
		replaced(e)
		*e = next
	default: // it was forgotten, and has been sent and ended again
		replaced(e)
		w.remove(position, e)
		w.push(next)
	}
	switch {
	case ending.Failure == nil:
		delete(w.failures, next.key)
	case w.failures == nil:
		w.failures = map[shortKey]*event.Failure{next.key: ending.Failure}
	default:
		w.failures[next.key] = ending.Failure
	}
}

func (w *window) push(e entry) {
	n := w.entries.Len()
	w.unsorted = w.unsorted || n > 0 && e.at() < w.entries.At(n-1).at()
	w.index.Add(e.key.hash(), w.first+uint32(n))
	w.entries.Push(e)
	w.len++
}

func (w *window) dropFront() { w.remove(w.first, w.front()) }

func (w *window) remove(position uint32, e *entry) {
	w.index.Remove(e.key.hash(), position)
	delete(w.failures, e.key)
	if len(w.failures) == 0 {
		w.failures = nil // a map never shrinks
	}
	e.packed = 0
	for w.len--; w.entries.Len() > 0 && w.front().packed == 0; w.first++ {
		w.entries.Pop()
	}
}

func (w *window) sort() {
	if !w.unsorted {
		return
	}
	all := make([]entry, 0, w.len)
	for w.entries.Len() > 0 {
		if e := w.entries.Pop(); e.packed != 0 {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, func(a, b entry) int { return cmp.Compare(a.packed, b.packed) })
	w.index, w.len, w.unsorted = slab.Index{}, 0, false
	for _, e := range all {
		w.push(e)
	}
}
