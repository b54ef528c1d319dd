package dispatcher

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// routeSet holds a shard's routes, and steps each when it has been touched, or when it asked to be.
type routeSet struct {
	byName  map[string]*tracked
	touched slab.Deque[*tracked]
	// active has every route that may hold messages, so that idle ones cost nothing to measure.
	active map[*tracked]struct{}
	// These hold every route, by [route.Wake].
	byTime, byCommit delayq.Heap[*tracked]
}

type tracked struct {
	*route.Route
	touched, active bool
	time, commit    delayq.Handle
	// slow means that a hand-over has stopped the route for good.
	slow bool
}

func (rs *routeSet) add(r *route.Route) *tracked {
	t := &tracked{Route: r}
	t.time, t.commit = rs.byTime.Push(t, delayq.Never), rs.byCommit.Push(t, delayq.Never)
	rs.byName[r.Name()] = t
	return t
}

func (rs *routeSet) touch(t *tracked) *tracked {
	if !t.touched {
		t.touched = true
		rs.touched.Push(t)
	}
	if !t.active {
		t.active, rs.active[t] = true, struct{}{}
	}
	return t
}

// holding yields each route that holds messages, and takes those that do not off the active ones.
func (rs *routeSet) holding(yield func(string, *tracked) bool) {
	for t := range rs.active {
		if t.Usage().Stored == 0 {
			t.active = false
			delete(rs.active, t)
		} else if !yield(t.Name(), t) {
			return
		}
	}
}

// sorted returns every route, by name.
func (rs *routeSet) sorted() (all []*tracked) {
	for _, name := range slices.Sorted(maps.Keys(rs.byName)) {
		all = append(all, rs.byName[name])
	}
	return all
}

// step gives one Step to each route that needs it, and returns when any next will.
func (rs *routeSet) step(now delayq.Instant, committed uint64, send bool) delayq.Instant {
	rs.touchDue(&rs.byTime, now, func(t *tracked) delayq.Handle { return t.time })
	rs.touchDue(&rs.byCommit, delayq.Instant(committed), func(t *tracked) delayq.Handle { return t.commit })
	for rs.touched.Len() > 0 {
		t := rs.touched.Pop()
		t.touched = false
		wake := t.Step(send && !t.slow)
		rs.byTime.Move(t.time, wake.At)
		rs.byCommit.Move(t.commit, wake.Commit)
		if t.Gone() {
			rs.byTime.Remove(t.time)
			rs.byCommit.Remove(t.commit)
			delete(rs.byName, t.Name())
			delete(rs.active, t)
		}
	}
	return rs.next(now, committed)
}

func (rs *routeSet) touchDue(heap *delayq.Heap[*tracked], upTo delayq.Instant, handle func(*tracked) delayq.Handle) {
	for t, at, _ := heap.Peek(); at <= upTo; t, at, _ = heap.Peek() {
		heap.Move(handle(rs.touch(t)), delayq.Never)
	}
}

func (rs *routeSet) next(now delayq.Instant, committed uint64) delayq.Instant {
	if rs.touched.Len() > 0 || rs.byCommit.Next() <= delayq.Instant(committed) {
		return now
	}
	return rs.byTime.Next()
}

// settled reports whether no request is under way but for that many which hang, and none can start before the clock moves.
func (rs *routeSet) settled(now delayq.Instant, committed uint64, hanging int) bool {
	launched := 0
	for _, t := range rs.byName {
		launched += t.Launched()
	}
	return launched == hanging && rs.next(now, committed) > now && rs.byCommit.Next() == delayq.Never
}
