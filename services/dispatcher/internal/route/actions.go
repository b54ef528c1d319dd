package route

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// covers reports whether a job has something to do to a message as it now stands.
func (r *Route) covers(j *job, id slab.ID) bool {
	m, p := r.index.at(id), r.index.progress(id)
	switch j.Action {
	case event.Cancel:
		return m.place != dead && !p.Cancelling && r.selects(j, id, m.accepted)
	case event.Replay, event.Drop:
		return m.place == dead && p.DiedAt <= j.At && r.selects(j, id, p.DiedAt)
	case event.Retry:
		return m.place != sending && p.RetryAt > r.tx.Wall && p.Failure != nil && p.Failure.At <= j.At && p.Failure.At >= j.FailedSince &&
			(j.Connector == "" || j.Connector == p.Failure.Connector) && r.selects(j, id, m.accepted)
	case event.GiveUp:
		youngest := id
		if b := r.index.bundle(id); b != nil && !b.neverReceived { // which is repeated whole
			youngest = b.members[len(b.members)-1]
		}
		return m.place != dead && m.place != sending && r.selects(j, id, r.index.arrived(youngest))
	}
	return false
}

// selects reports whether a message, whose time for the purpose is at, matches a job's selection.
func (r *Route) selects(j *job, id slab.ID, at delayq.Instant) bool {
	return r.index.at(id).Serial <= j.Through && at >= j.Since && (j.Until == 0 || at < j.Until) &&
		(j.Tag == "" || j.Tag == r.index.extra(id).Tag) && (j.To == "" || j.To == r.recipientOf(id).Name)
}

// carryOut does a job's work on a message that it covers, and on those that it also chooses of the message's bundle.
func (r *Route) carryOut(j *job, id slab.ID, chosen func(slab.ID) bool) {
	members, p := r.index.travelsWith(id), r.index.progress(id)
	switch j.Action {
	case event.Cancel:
		r.cancel(j, members, chosen)
		return
	case event.Replay:
		r.replay(j, id)
	case event.Drop:
		r.end(members, event.Dropped, j.Reason)
	case event.Retry:
		r.emit(&event.Attempted{Keys: r.keysOf(members), Attempts: p.Attempts, FailedBy: p.FailedBy, Failure: p.Failure})
		r.place(members, queue.Front)
	case event.GiveUp:
		r.giveUpOn(j, members)
	}
	j.result.Affected += len(members)
}

// cancel ends messages at once where it can. Those that may have arrived are marked, and end when their request does.
func (r *Route) cancel(j *job, members []slab.ID, chosen func(slab.ID) bool) {
	first := members[0]
	if r.index.bundle(first) == nil && r.index.at(first).place != sending {
		r.end(members, event.Cancelled, "")
		j.result.Affected++
		return
	}
	marked := 0
	for _, id := range members {
		if chosen(id) && !r.index.progress(id).Cancelling {
			r.update(id, func(state *event.Message) { state.Cancelling = true })
			marked++
		}
	}
	if r.endUnwanted(members) {
		j.result.Affected += marked
	} else {
		j.result.Underway += marked
	}
}

// replay has a dead letter wait again as if it were sent now: last in line, with every attempt, and with
// its route's ttl counted afresh. An expires_at that the caller gave still stands, as does a send_at to come.
func (r *Route) replay(j *job, id slab.ID) {
	// Its new serial would take it past a cancel that was ordered since.
	if i := slices.IndexFunc(r.jobs.pending, func(later *job) bool {
		return later.Number > j.Number && later.Action == event.Cancel && r.selects(later, id, r.index.at(id).accepted)
	}); i >= 0 {
		r.cancel(r.jobs.pending[i], []slab.ID{id}, nil)
		return
	}
	r.update(id, func(state *event.Message) {
		state.Progress = event.Progress{Joined: state.SendAt <= r.tx.Wall, Failure: state.Failure}
		state.Serial, state.SendAt = r.index.serial+1, max(r.tx.Wall, state.SendAt)
	})
	p := r.index.editProgress(id)
	*p = progress{Progress: p.Progress}
	r.newMessageFor(r.index.at(id).Recipient)
	r.place([]slab.ID{id}, queue.Back)
}

// giveUpOn makes dead letters of members, as of when the job began, so that a replay or drop that was ordered since finds them.
func (r *Route) giveUpOn(j *job, members []slab.ID) {
	whole := r.index.bundle(members[0]) == nil || !r.index.bundle(members[0]).neverReceived
	r.bind(members, 0)
	for _, id := range slices.Backward(members) {
		if p := r.index.progress(id); p.Cancelling || !whole && !r.covers(j, id) {
			r.place([]slab.ID{id}, queue.Front)
		} else {
			failure := cmp.Or(r.keptFailure(j.Failure, 1), p.Failure)
			r.endAs([]slab.ID{id}, &event.Ended{State: event.Dead, At: j.At, Attempts: p.Attempts, Failure: failure, Reason: j.Reason}, nil)
		}
	}
}
