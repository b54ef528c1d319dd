package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
)

// This file is what the journal's cleaner needs of a route.

// Restate is for the cleaner. If this event, of that old commit, is still the latest full record of something, that is
// written again as it now stands.
func (r *Route) Restate(commit uint64, e event.Event) {
	restate := func(key event.Key) {
		if id := r.index.find(key); id != 0 && r.index.at(id).recordSeq == commit {
			r.state.update(id, func(*event.Message) {})
		}
	}
	switch e := e.(type) {
	case *event.Admitted:
		for i := range e.Messages {
			restate(e.Messages[i].Key)
		}
	case *event.Updated:
		restate(e.Key)
	case *event.Ended:
		moved := *e
		moved.Keys, moved.Restated = nil, true
		for _, key := range e.Keys {
			if ending, ok := r.state.env.IDs.Held(r.state.name, key); ok && ending.RecordSeq == commit && ending.Is(e) {
				moved.Keys = append(moved.Keys, key)
			}
		}
		if len(moved.Keys) > 0 {
			r.state.emit(&moved)
		}
	case event.Fact:
		if stored := r.state.facts.byName[e.Name()]; stored != nil && stored.recordSeq == commit {
			r.state.emit(stored.fact)
		}
	}
}

// MoveBody is for the cleaner. If this record is where a message's body lies, it is copied into the journal.
func (r *Route) MoveBody(key event.Key, at bodies.Ref, body record.Record) {
	if r.HasBodyAt(key, at) {
		id := r.index.find(key)
		e := &event.Updated{To: r.state.to(id), Message: r.index.state(id)}
		r.Apply(r.tx.writeBody(r.state.name, body, e, r.state.storedSize(id)), e, 0)
	}
}

// HasBodyAt reports whether the route holds that message, with its body there.
func (r *Route) HasBodyAt(key event.Key, at bodies.Ref) bool {
	id := r.index.find(key)
	return id != 0 && r.index.at(id).body() == at
}

// MoveCopy is for the cleaner. It gives a copy that the route holds a new body, whose list of copies has that size.
func (r *Route) MoveCopy(key event.Key, body *SharedBody, listSize int) {
	id := r.index.find(key)
	e := &event.Updated{To: r.state.to(id), Message: r.index.state(id)}
	e.ListSize = int32(listSize)
	r.Apply(r.tx.WriteCopy(r.state.name, e, r.state.storedSize(id), body), e, 0)
}
