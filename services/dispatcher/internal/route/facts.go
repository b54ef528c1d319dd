package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
)

// facts holds a route's current facts, and keeps the latest record of each from being cut until it is replaced or expires.
type facts struct {
	space  *journal.Space
	byName map[event.Name]*storedFact
	expiry delayq.Heap[*storedFact]
}

type storedFact struct {
	// fact is kept up to date by the events that change it, so the cleaner writes it again as it is.
	fact      event.Fact
	recordSeq uint64
	size      int
	timer     delayq.Handle
}

// factOf returns the current fact of that name, or nil.
func factOf[F event.Fact](fs *facts, name event.Name) (fact F) {
	if stored := fs.byName[name]; stored != nil {
		fact, _ = stored.fact.(F)
	}
	return fact
}

// factsOf returns all of one type, in no order.
func factsOf[F event.Fact](fs *facts) (all []F) {
	for _, stored := range fs.byName {
		if fact, ok := stored.fact.(F); ok {
			all = append(all, fact)
		}
	}
	return all
}

func (fs *facts) put(f event.Fact, recordSeq uint64, size int) {
	if old := fs.byName[f.Name()]; old != nil {
		fs.expiry.Remove(old.timer)
		fs.drop(old)
	}
	if f.Expires() == 0 {
		return
	}
	if fs.byName == nil {
		fs.byName = map[event.Name]*storedFact{}
	}
	stored := &storedFact{fact: f, recordSeq: recordSeq, size: size}
	stored.timer = fs.expiry.Push(stored, f.Expires())
	fs.byName[f.Name()] = stored
	fs.space.Hold(recordSeq, size)
}

func (fs *facts) drop(stored *storedFact) {
	fs.space.Release(stored.recordSeq, stored.size)
	delete(fs.byName, stored.fact.Name())
	if len(fs.byName) == 0 {
		fs.byName = nil
	}
}

// expire drops up to most facts whose time is over, and returns when it may next have any to.
func (fs *facts) expire(now delayq.Instant, most int) delayq.Instant {
	for range most {
		stored, ok := fs.expiry.Pop(now)
		if !ok {
			break
		}
		if until := stored.fact.Expires(); until > now { // a change has prolonged it
			stored.timer = fs.expiry.Push(stored, until)
		} else {
			fs.drop(stored)
		}
	}
	return fs.expiry.Next()
}

// spending makes a route's state the [pacer.Spending] of its limits.
type spending struct{ state *state }

func (s spending) History(l event.Limit) *event.Spending {
	return factOf[*event.Spending](&s.state.facts, l.SpendingName())
}

func (s spending) Histories(connector string) (found []*event.Spending) {
	for _, h := range factsOf[*event.Spending](&s.state.facts) {
		if h.Limit.Scope >= event.ConnectorRate && h.Limit.Name == connector {
			found = append(found, h)
		}
	}
	return found
}

func (s spending) Spend(change event.Spend) {
	if s.History(change.Limit) != nil {
		s.state.emit(&change)
	} else if change.To != 0 {
		h := &event.Spending{Limit: change.Limit}
		h.Apply(&change)
		s.state.emit(h)
	}
}
