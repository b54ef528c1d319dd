package route

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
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

// jobs are those under way, oldest first. A message is put through all of them in turn before it is sent, settled or
// given a new serial, and when any of them comes to it. So each acts as if it had been done at once.
type jobs struct {
	pending []*job
	number  uint64 // the highest given out
}

func (js *jobs) requeueing() bool {
	return slices.ContainsFunc(js.pending, func(j *job) bool { return j.Action == event.Requeue })
}

var jobActions = map[record.ControlAction]event.Action{
	record.ControlCancel: event.Cancel, record.ControlReplay: event.Replay, record.ControlDrop: event.Drop, record.ControlRetry: event.Retry,
}

// Control carries out an operator's order, or a withdrawal. Its result goes to [Env.Done], now or later.
func (r *Route) Control(c *record.Control) {
	result, token := protocol.ControlResult{Known: true}, strings.Clone(c.Token)
	switch action, isJob := jobActions[c.Action]; {
	case c.Action == record.ControlPause, c.Action == record.ControlResume:
		r.updateTotals(func(t *event.Totals) { t.Paused = c.Action == record.ControlPause })
		if r.totals.Paused {
			r.Revoke()
		}
	case c.Action == record.ControlEnable:
		result.Affected = r.enable()
	case isJob && len(c.Refs) > 0:
		result = r.applyTo(c.Refs, action)
	case isJob && (c.All || c.Tag != "" || c.To != "" || !c.Since.IsZero() || !c.Until.IsZero()):
		r.beginJob(event.Job{Action: action, Tag: strings.Clone(c.Tag), To: strings.Clone(c.To), Since: event.Wall(c.Since), Until: event.Wall(c.Until)}, token)
		return
	}
	r.env.Done(token, result)
}

func (r *Route) newJob(e event.Job, token string) *job {
	r.jobs.number++
	e.Number, e.Through, e.At = r.jobs.number, r.index.serial, r.tx.Wall
	if e.Action == event.Retry {
		for _, c := range r.pool.unwell {
			c.Value.breaker.ProbeNow()
		}
	}
	return &job{Job: e, token: token, result: protocol.ControlResult{Known: true}}
}

// applyTo carries out an order on a few named messages, at once.
func (r *Route) applyTo(refs []wire.Ref, action event.Action) protocol.ControlResult {
	j, named := r.newJob(event.Job{Action: action}, ""), map[event.Key]bool{}
	var keys []event.Key
	for _, ref := range refs {
		if key := event.KeyOf(r.name, ref.To, ref.ID); !named[key] {
			keys, named[key] = append(keys, key), true
		}
	}
	r.each(keys, func(id slab.ID) { r.applyJobs(id) })
	j.Through = r.index.serial // an earlier replay may have moved some
	r.each(keys, func(id slab.ID) {
		if action == event.Cancel && r.index.progress(id).Cancelling {
			j.result.Underway++
		}
	})
	r.each(keys, func(id slab.ID) {
		if r.covers(j, id) {
			r.carryOut(j, id, func(other slab.ID) bool { return named[r.index.at(other).key] })
		}
	})
	return j.result
}

// beginJob takes a job's first step, and stores it if that does not finish it.
func (r *Route) beginJob(e event.Job, token string) {
	j := r.newJob(e, token)
	r.jobs.pending = append(r.jobs.pending, j)
	if r.runJob(j, stepJob); j.Done {
		return
	}
	if j != r.jobs.pending[0] {
		r.index.endWalk(j.walk)
		j.walk = nil
	}
	stored := j.Job
	r.emit(&stored)
	if j.Action != event.Retry {
		r.Revoke()
	}
}

func (r *Route) resumeJobs() {
	for _, e := range factsOf[*event.Job](&r.facts) {
		r.jobs.pending, r.jobs.number = append(r.jobs.pending, &job{Job: *e}), max(r.jobs.number, e.Number)
		r.index.serial = max(r.index.serial, e.Through) // the messages that had those serials may be gone
	}
	slices.SortFunc(r.jobs.pending, func(a, b *job) int { return cmp.Compare(a.Number, b.Number) })
}

// runJobs has the oldest jobs look at up to most messages.
func (r *Route) runJobs(most int) {
	for most > 0 && len(r.jobs.pending) > 0 {
		most = r.runJob(r.jobs.pending[0], most) - 1
	}
}

func (r *Route) runJob(j *job, most int) (left int) {
	x := &r.index
	if j.walk == nil {
		if j.walk = x.startWalk(j.Tag); j.To != "" && r.queue.Find(j.To) == 0 {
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
			if members, place := x.travelsWith(id), x.at(id).place; id == members[0] && place != sending && place != dead {
				r.place(members, queue.Back)
			}
		case j.To == "" || j.To == r.recipientOf(id).Name: // an earlier job may yet bring it under this one
			if members := len(x.travelsWith(id)); r.applyJobs(id) {
				most -= members - 1
			}
		}
	}
	x.endWalk(j.walk)
	r.jobs.pending = slices.DeleteFunc(r.jobs.pending, func(other *job) bool { return other == j })
	if j.Done = true; factOf[*event.Job](&r.facts, j.Name()) != nil {
		r.emit(&j.Job)
	}
	r.env.Done(j.token, j.result)
	return most
}

// coveredByJob reports whether a job under way has yet to act on a message.
func (r *Route) coveredByJob(id slab.ID) bool {
	return slices.ContainsFunc(r.jobs.pending, func(j *job) bool { return r.covers(j, id) })
}

// applyJobs puts a message through the jobs under way, and reports whether any acted on it. It may then be gone.
func (r *Route) applyJobs(id slab.ID) (acted bool) {
	key := r.index.at(id).key
	for _, j := range r.jobs.pending {
		if id != 0 && r.covers(j, id) {
			r.carryOut(j, id, func(other slab.ID) bool { return r.covers(j, other) })
			id, acted = r.index.find(key), true
		}
	}
	return acted
}
