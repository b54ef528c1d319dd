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
func (js *jobs) covers(j *job, id slab.ID) bool {
	m, p := js.index.at(id), js.index.progress(id)
	switch j.Action {
	case event.Cancel:
		return m.phase != dead && !p.Cancelling && js.selects(j, id, m.accepted)
	case event.Replay, event.Drop:
		return m.phase == dead && p.DiedAt <= j.At && js.selects(j, id, p.DiedAt)
	case event.Retry:
		return m.phase != sending && p.RetryAt > js.tx.Wall && p.failed && p.failedAt <= j.At && p.failedAt >= j.FailedSince &&
			(j.Connector == "" || j.Connector == js.index.text(p.connector)) && js.selects(j, id, m.accepted)
	case event.GiveUp:
		youngest := id
		if b := js.index.bundle(id); b != nil && !b.neverReceived { // which is repeated whole
			youngest = b.members[len(b.members)-1]
		}
		return m.phase != dead && m.phase != sending && js.selects(j, id, js.index.arrived(youngest))
	}
	return false
}

// selects reports whether a message, whose time for the purpose is at, matches a job's selection.
func (js *jobs) selects(j *job, id slab.ID, at delayq.Instant) bool {
	return js.index.at(id).Serial <= j.Through && at >= j.Since && (j.Until == 0 || at < j.Until) &&
		(j.Tag == "" || j.Tag == js.index.tag(id)) && (j.To == "" || js.state.isFor(id, j.To))
}

// carryOut does a job's work on a message that it covers, and on those that it also chooses of the message's bundle.
func (js *jobs) carryOut(j *job, id slab.ID, chosen func(slab.ID) bool) {
	members, p := js.index.travelsWith(id), js.index.progress(id)
	switch j.Action {
	case event.Cancel:
		js.cancel(j, members, chosen)
		return
	case event.Replay:
		js.replay(j, id)
	case event.Drop:
		js.backlog.end(members, event.Dropped, j.Reason)
	case event.Retry:
		js.state.emit(&event.Attempted{Keys: js.index.keysOf(members), Attempts: p.Attempts, FailedBy: js.index.text(p.failedBy), Failure: js.index.failure(id)})
		js.backlog.place(members, queue.Front)
	case event.GiveUp:
		js.giveUpOn(j, members)
	}
	j.result.Affected += len(members)
}

// cancel ends messages at once where it can. Those that may have arrived are marked, and end when their request does.
func (js *jobs) cancel(j *job, members []slab.ID, chosen func(slab.ID) bool) {
	first := members[0]
	if js.index.bundle(first) == nil && js.index.at(first).phase != sending {
		js.backlog.end(members, event.Cancelled, "")
		j.result.Affected++
		return
	}
	marked := 0
	for _, id := range members {
		if chosen(id) && !js.index.progress(id).Cancelling {
			js.state.update(id, func(state *event.Message) { state.Cancelling = true })
			marked++
		}
	}
	if js.flights.endUnwanted(members) {
		j.result.Affected += marked
	} else {
		j.result.Underway += marked
	}
}

// replay has a dead letter wait again as if it were sent now: last in line, with every attempt, and with
// its route's ttl counted afresh. An expires_at that the caller gave still stands, as does a send_at to come.
func (js *jobs) replay(j *job, id slab.ID) {
	// Its new serial would take it past a cancel that was ordered since.
	if i := slices.IndexFunc(js.pending, func(later *job) bool {
		return later.Number > j.Number && later.Action == event.Cancel && js.selects(later, id, js.index.at(id).accepted)
	}); i >= 0 {
		js.cancel(js.pending[i], []slab.ID{id}, nil)
		return
	}
	js.state.update(id, func(state *event.Message) {
		state.Progress = event.Progress{Joined: state.SendAt <= js.tx.Wall, Failure: state.Failure}
		state.Serial, state.SendAt = js.index.serial+1, max(js.tx.Wall, state.SendAt)
	})
	p := js.index.editProgress(id)
	p.lastConnectorFault, p.throttled = 0, recipientThrottling{}
	js.pool.newMessageFor(js.state.recipientOf(id))
	js.backlog.place([]slab.ID{id}, queue.Back)
}

// giveUpOn makes dead letters of members, as of when the job began, so that a replay or drop that was ordered since finds them.
func (js *jobs) giveUpOn(j *job, members []slab.ID) {
	whole := js.index.bundle(members[0]) == nil || !js.index.bundle(members[0]).neverReceived
	js.state.bind(members, 0)
	for _, id := range slices.Backward(members) {
		if p := js.index.progress(id); p.Cancelling || !whole && !js.covers(j, id) {
			js.backlog.place([]slab.ID{id}, queue.Front)
		} else {
			failure := cmp.Or(js.state.keptFailure(j.Failure, 1), js.index.failure(id))
			js.backlog.endAs([]slab.ID{id}, &event.Ended{State: event.Dead, At: j.At, Attempts: p.Attempts, Failure: failure, Reason: j.Reason}, nil)
		}
	}
}
