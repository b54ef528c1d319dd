package route

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// job is an operation on many messages. It walks them in order of arrival, a few at a time. A job that outlasts its first
// step is stored, and a new owner walks it again from the start, which finds only what is left.
type job struct {
	event.Job
	walk   *walk // nil until its turn
	token  string
	result protocol.ControlResult
}

// jobs are those under way, oldest first. A message is put through all of them in turn before it is sent, completed or
// given a new serial, and when any of them comes to it. So each acts as if it had been done at once.
type jobs struct {
	tx       *Tx
	settings *settings
	index    *index
	state    *state
	backlog  *backlog
	flights  *flights
	pool     *pool

	pending       []*job
	number        uint64         // the highest given out
	droppedDeadAt delayq.Instant // when keep_dead was last applied, by the wall clock
}

func (js *jobs) requeueing() bool {
	return slices.ContainsFunc(js.pending, func(j *job) bool { return j.Action == event.Requeue })
}

func (js *jobs) newJob(e event.Job, token string) *job {
	js.number++
	e.Number, e.Through, e.At = js.number, js.index.serial, js.tx.Wall
	if e.Action == event.Retry {
		for _, c := range js.pool.unhealthy {
			c.Value.breaker.ProbeNow()
		}
	}
	return &job{Job: e, token: token, result: protocol.ControlResult{Known: true}}
}

// applyTo carries out an order on a few named messages, at once.
func (js *jobs) applyTo(refs []wire.Ref, action event.Action) protocol.ControlResult {
	j, named := js.newJob(event.Job{Action: action}, ""), map[event.Key]bool{}
	var keys []event.Key
	for _, ref := range refs {
		if key := event.KeyOf(js.state.name, ref.To, ref.ID); !named[key] {
			keys, named[key] = append(keys, key), true
		}
	}
	js.state.each(keys, func(id slab.ID) { js.apply(id) })
	j.Through = js.index.serial // an earlier replay may have moved some
	js.state.each(keys, func(id slab.ID) {
		if action == event.Cancel && js.index.progress(id).Cancelling {
			j.result.Underway++
		}
	})
	js.state.each(keys, func(id slab.ID) {
		if js.covers(j, id) {
			js.carryOut(j, id, func(other slab.ID) bool { return named[js.index.at(other).key] })
		}
	})
	return j.result
}

// begin takes a job's first step, and stores it if that does not finish it.
func (js *jobs) begin(e event.Job, token string) {
	j := js.newJob(e, token)
	js.pending = append(js.pending, j)
	js.runJob(j, stepJob)
	if j.Done {
		return
	}
	if j != js.pending[0] {
		js.index.endWalk(j.walk)
		j.walk = nil
	}
	stored := j.Job
	js.state.emit(&stored)
	if j.Action != event.Retry {
		js.flights.revokeAll()
	}
}

func (js *jobs) resume() {
	for _, e := range factsOf[*event.Job](&js.state.facts) {
		js.pending, js.number = append(js.pending, &job{Job: *e}), max(js.number, e.Number)
		js.index.serial = max(js.index.serial, e.Through) // the messages that had those serials may be gone
	}
	slices.SortFunc(js.pending, func(a, b *job) int { return cmp.Compare(a.Number, b.Number) })
}

// run has the oldest jobs look at up to most messages.
func (js *jobs) run(most int) {
	for most > 0 && len(js.pending) > 0 {
		most = js.runJob(js.pending[0], most) - 1
	}
}

func (js *jobs) runJob(j *job, most int) (left int) {
	x := js.index
	if j.walk == nil {
		j.walk = x.startWalk(j.Tag)
		if j.To != "" && js.state.queue.Find(j.To) == 0 {
			j.walk.next = 0
		}
	}
	// Under order a requeue must go on to what has come since, which would otherwise be ahead of what it has moved.
	for ; j.walk.next != 0 && (x.at(j.walk.next).Serial <= j.Through || j.Action == event.Requeue); most-- {
		if most <= 0 {
			return 0
		}
		switch id := x.step(j.walk); {
		case j.Action == event.Requeue:
			if members, phase := x.travelsWith(id), x.at(id).phase; id == members[0] && phase != sending && phase != dead {
				js.backlog.place(members, queue.Back)
			}
		case j.To == "" || js.state.isFor(id, j.To): // an earlier job may yet bring it under this one
			if members := len(x.travelsWith(id)); js.apply(id) {
				most -= members - 1
			}
		}
	}
	x.endWalk(j.walk)
	js.pending = slices.DeleteFunc(js.pending, func(other *job) bool { return other == j })
	j.Done = true
	if factOf[*event.Job](&js.state.facts, j.Name()) != nil {
		js.state.emit(&j.Job)
	}
	js.state.env.Done(j.token, j.result)
	return most
}

// cover reports whether a job under way has yet to act on a message.
func (js *jobs) cover(id slab.ID) bool {
	return slices.ContainsFunc(js.pending, func(j *job) bool { return js.covers(j, id) })
}

// apply puts a message through the jobs under way, and reports whether any acted on it. It may then be gone.
func (js *jobs) apply(id slab.ID) (acted bool) {
	key := js.index.at(id).key
	for _, j := range js.pending {
		if id != 0 && js.covers(j, id) {
			js.carryOut(j, id, func(other slab.ID) bool { return js.covers(j, other) })
			id, acted = js.index.find(key), true
		}
	}
	return acted
}
