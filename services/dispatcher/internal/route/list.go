package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// List hands over the waiting or dead messages that match a request and follow its cursor, in order of arrival, until take
// declines one. It looks at a bounded number, and returns the cursor from which to go on, if any are left.
func (r *Route) List(req protocol.MessagesRequest, take func(*wire.MessageStatus, bodies.Ref) bool) (next *protocol.MessageCursor) {
	x, at, left := &r.index, req.After, stepList
	if req.To != "" && r.queue.Find(req.To) == 0 {
		return nil
	}
	look := func(id slab.ID) bool {
		m := x.at(id)
		wanted := m.Serial > at.Serial && (m.phase == dead) == req.Dead &&
			(req.Tag == "" || req.Tag == x.tag(id)) && (req.To == "" || r.state.isFor(id, req.To)) &&
			(req.ID == "" || m.key == event.KeyOf(r.state.name, r.state.to(id), req.ID))
		left--
		if left < 0 || wanted && !take(r.MessageStatus(m.key), m.body()) {
			next = &at
			return false
		}
		at.Serial, at.Entry = max(at.Serial, m.Serial), m.key
		return true
	}
	if req.Dead {
		x.deadAfter(at.Serial, look)
		return next
	}
	w := x.startWalk(req.Tag)
	defer x.endWalk(w)
	// If the message at the cursor is gone, so are most of those before it, and the walk starts over.
	if id := x.find(at.Entry); id != 0 && x.at(id).Serial <= at.Serial && (req.Tag == "" || req.Tag == x.tag(id)) {
		w.next = id
	}
	for w.next != 0 && look(x.step(w)) {
	}
	return next
}

// Body says where the body of a waiting or dead message lies; nowhere if the route has no such message.
func (r *Route) Body(key event.Key) []bodies.Ref {
	if id := r.index.find(key); id != 0 {
		return []bodies.Ref{r.index.at(id).body()}
	}
	return nil
}
