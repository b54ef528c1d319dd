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
	// A route is awake, in byName, or else in sleeping.
	byName   map[string]*tracked
	sleeping map[string]route.Sleeping
	touched  slab.Deque[*tracked]
	// active has every route that may hold messages, so that idle ones cost nothing to measure.
	active map[*tracked]struct{}
	// These hold every route, by [route.Due].
	byTime, byCommit delayq.Heap[*tracked]
}

type tracked struct {
	*route.Route    // nil once it is gone or asleep
	touched, active bool
	time, commit    delayq.Handle
	// slow means that a hand-over has stopped the route for good.
	slow bool
}

func newRouteSet() routeSet {
	return routeSet{byName: map[string]*tracked{}, sleeping: map[string]route.Sleeping{}, active: map[*tracked]struct{}{}}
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

// usages yields that of each route that holds messages, and takes those that do not off the active ones.
func (rs *routeSet) usages(yield func(string, route.Usage) bool) {
	for t := range rs.active {
		if u := t.Usage(); u.Stored == 0 {
			t.active = false
			delete(rs.active, t)
		} else if !yield(t.Name(), u) {
			return
		}
	}
}

// sorted returns every route that is awake, by name.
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
		if t.Route == nil {
			continue
		}
		due := t.Step(send && !t.slow)
		rs.byTime.Move(t.time, due.At)
		rs.byCommit.Move(t.commit, due.Commit)
		rs.prune(t)
	}
	return rs.next(now, committed)
}

// prune lets go of a route that is gone, or can sleep.
func (rs *routeSet) prune(t *tracked) {
	if sleeping, ok := t.Sleep(); ok {
		rs.sleeping[t.Name()] = sleeping
	} else if !t.Gone() {
		return
	}
	rs.byTime.Remove(t.time)
	rs.byCommit.Remove(t.commit)
	delete(rs.byName, t.Name())
	delete(rs.active, t)
	t.Route = nil
}

// names returns, in no order, those of the routes that are awake, and perhaps also of those that are asleep.
func (rs *routeSet) names(alsoAsleep bool) []string {
	names := slices.AppendSeq(make([]string, 0, len(rs.byName)+len(rs.sleeping)), maps.Keys(rs.byName))
	if alsoAsleep {
		names = slices.AppendSeq(names, maps.Keys(rs.sleeping))
	}
	return names
}

// has reports whether there is such a route, awake or asleep.
func (rs *routeSet) has(name string) bool {
	_, sleeps := rs.sleeping[name]
	return sleeps || rs.byName[name] != nil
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

// quiescent reports whether no request is under way but for that many which hang, and none can start before the clock moves.
func (rs *routeSet) quiescent(now delayq.Instant, committed uint64, hanging int) bool {
	launched := 0
	for _, t := range rs.byName {
		launched += t.Launched()
	}
	return launched == hanging && rs.next(now, committed) > now && rs.byCommit.Next() == delayq.Never
}
