// Package pacer decides through which connector a request may leave, and when: it holds a route's pool of
// connectors, their rates and quotas, their holds and their in-flight slots. It does no I/O and reads no clock.
package pacer

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
)

const (
	// A new owner waits out a window of up to shortWindow, so its spending is not stored.
	shortWindow = time.Second
	// historySteps is how finely a window's spending is stored. It is rounded to the safe side.
	historySteps = 1000
)

// Spending is where the history of long limits is kept, so that it outlives an owner.
type Spending interface {
	// History returns what a limit has spent, or nil.
	History(event.Limit) *event.Spending
	// Histories returns those of a connector's limits, present or past.
	Histories(connector string) []*event.Spending
	// Spend changes a history, or starts one.
	Spend(event.Spend)
}

// Limit is a rate or a quota that holds across owners. Of a long window, each request's share is committed before
// it leaves, as a grant that counts as spent at its deadline until the time at which it really left is committed in turn.
type Limit struct {
	*delayq.Limit
	key event.Limit
	set *Limits
	// dropped means that a successor has its grants, which stand as they are.
	dropped bool
	// counted has, for each limit that it has inherited from, the time of the last send that it took over.
	counted map[*Limit]delayq.Instant
}

func (l *Limit) long() bool { return l.Rate().Per > shortWindow }

// spentBy is the change that stores an amount as spent at or before at.
func (l *Limit) spentBy(at delayq.Instant, amount int64) event.Spend {
	rate := l.Rate()
	step := delayq.Instant(max(rate.Per/historySteps, 1))
	// An amount above the rate is paid off over several windows.
	keep := min(float64(rate.Window())*max(float64(amount)/float64(rate.N), 1), float64(100*365*24*time.Hour))
	return event.Spend{Limit: l.key, To: (at + step - 1) / step * step, Amount: amount, Keep: time.Duration(keep)}
}

// Limits holds limits by name, present or past, so that what they have spent survives edits.
type Limits struct {
	spending Spending
	// inheritedAt is when the shard was taken from an earlier owner, or 0.
	inheritedAt  delayq.Instant
	limits       map[event.Limit]*Limit
	destinations delayq.Heap[*Limit] // by when each may be idle
}

// NewLimits returns an empty set.
func NewLimits(spending Spending, inheritedAt delayq.Instant) *Limits {
	return &Limits{spending: spending, inheritedAt: inheritedAt}
}

// Get returns a limit at that rate, or nil for the zero rate. A destination's is valid until the next Forget.
func (ls *Limits) Get(now delayq.Instant, key event.Limit, rate delayq.Rate) *Limit {
	l := ls.limits[key]
	switch {
	case rate.N == 0:
		return nil
	case l != nil:
		ls.setRate(l, rate)
		return l
	case ls.limits == nil:
		ls.limits = map[event.Limit]*Limit{}
	}
	l = ls.restore(now, key, rate)
	ls.limits[key] = l
	if key.Scope == event.DestinationRate {
		ls.destinations.Push(l, now.Add(rate.Window()))
	}
	return l
}

func (ls *Limits) restore(now delayq.Instant, key event.Limit, rate delayq.Rate) *Limit {
	l := &Limit{Limit: delayq.NewRate(rate), key: key, set: ls}
	if key.Scope == event.ConnectorQuota {
		l.Limit = delayq.NewQuota(rate)
		if h := ls.spending.History(key); h == nil || len(h.Spent) == 0 {
			ls.inheritQuota(l)
		}
	}
	if h := ls.prolong(l); h != nil {
		for _, spent := range h.Spent {
			l.Restore(min(spent.At, now), spent.Amount) // whoever held a grant can no longer use it
		}
	}
	if !l.long() && ls.inheritedAt != 0 && now < ls.inheritedAt.Add(rate.Window()) {
		l.Restore(ls.inheritedAt, rate.N)
	}
	return l
}

// inheritQuota starts a quota with the history of its connector's longest, as its period may have been edited.
func (ls *Limits) inheritQuota(l *Limit) {
	for _, spent := range ls.longestQuota(l.key.Name).Spent {
		ls.spending.Spend(l.spentBy(spent.At, spent.Amount))
	}
}

func (ls *Limits) longestQuota(connector string) (longest event.Spending) {
	for _, h := range ls.spending.Histories(connector) {
		if h.Limit.Per > longest.Limit.Per && len(h.Spent) > 0 {
			longest = *h
		}
	}
	return longest
}

// MoveQuota adds what a connector has spent, of quotas that it no longer has, to the shared ones that replace them.
func (ls *Limits) MoveQuota(now delayq.Instant, connector string, to []Quota) {
	for _, spent := range ls.longestQuota(connector).Spent {
		for _, q := range to {
			q.set.spending.Spend(q.spentBy(spent.At, spent.Amount))
			q.Restore(min(spent.At, now), spent.Amount)
		}
	}
	ls.DropQuotas(connector, nil)
}

// Inherit counts as its own what another limit has spent, which it replaces. It counts each send once, though several
// connectors or routes make the same move, or an edit moves the rate back.
func (l *Limit) Inherit(from *Limit) {
	upTo := max(l.counted[from], from.counted[l])
	for at, amount := range from.Spent() {
		if at <= upTo {
			continue
		}
		upTo = at
		l.Restore(at, amount)
		if l.long() {
			l.set.spending.Spend(l.spentBy(at, amount))
		}
	}
	if l.counted == nil {
		l.counted = map[*Limit]delayq.Instant{}
	}
	l.counted[from] = upTo
}

// DropQuotas forgets a connector's quotas but those kept, which have inherited what they spent. One that came back would lack what was spent meanwhile.
func (ls *Limits) DropQuotas(connector string, kept []Quota) {
	dropped := func(key event.Limit) bool {
		return key.Scope == event.ConnectorQuota && key.Name == connector && !slices.ContainsFunc(kept, func(q Quota) bool { return q.key == key })
	}
	for _, h := range ls.spending.Histories(connector) {
		if dropped(h.Limit) {
			ls.refund(h)
		}
	}
	for key, l := range ls.limits {
		if dropped(key) {
			l.dropped = true
			delete(ls.limits, key)
		}
	}
}

func (ls *Limits) refund(h *event.Spending) {
	for _, spent := range slices.Clone(h.Spent) {
		ls.spending.Spend(event.Spend{Limit: h.Limit, From: spent.At, Amount: spent.Amount})
	}
}

// prolong has a limit's history kept for its window, which may have been edited. It returns nil if there is none.
func (ls *Limits) prolong(l *Limit) *event.Spending {
	h := ls.spending.History(l.key)
	if h == nil || len(h.Spent) == 0 {
		return nil
	}
	if last, keep := h.Spent[len(h.Spent)-1].At, l.Rate().Window(); last.Add(keep) > h.Until {
		ls.spending.Spend(event.Spend{Limit: l.key, To: last, Keep: keep})
	}
	return h
}

// setRate keeps what a limit remembers, and sees that it is stored for as long as the new window needs.
func (ls *Limits) setRate(l *Limit, rate delayq.Rate) {
	before, wasLong := l.Rate(), l.long()
	l.SetRate(rate)
	if !l.long() || rate.Per <= before.Per || wasLong && ls.prolong(l) != nil {
		return
	}
	for at, amount := range l.Spent() {
		ls.spending.Spend(l.spentBy(at, amount))
	}
}

// Rename gives a connector's limits, and what they have spent, to its new name.
func (ls *Limits) Rename(from, to string) {
	for _, h := range ls.spending.Histories(from) {
		renamed := event.Limit{Scope: h.Limit.Scope, Name: to, Per: h.Limit.Per}
		for _, spent := range h.Spent {
			ls.spending.Spend(event.Spend{Limit: renamed, To: spent.At, Amount: spent.Amount, Keep: h.Until.Sub(spent.At)})
		}
		ls.refund(h)
	}
	for key, l := range ls.limits {
		if key.Scope >= event.ConnectorRate && key.Name == from {
			delete(ls.limits, key)
			l.key.Name = to
			ls.limits[l.key] = l
		}
	}
}

// Forget drops up to most destinations' limits that are idle, even at the rate now in force. It returns when more may be.
func (ls *Limits) Forget(now delayq.Instant, rate delayq.Rate, most int) delayq.Instant {
	for range most {
		l, ok := ls.destinations.Pop(now)
		if !ok {
			break
		}
		if rate.N > 0 {
			ls.setRate(l, rate)
		}
		if idle := l.IdleAt(); idle > now {
			ls.destinations.Push(l, min(idle, now.Add(l.Rate().Window())))
			continue
		}
		delete(ls.limits, l.key)
		if len(ls.limits) == 0 {
			ls.limits = nil // a map never shrinks
		}
	}
	return ls.destinations.Next()
}

// Charge is what one request has reserved of one limit.
type Charge struct {
	limit  *Limit
	amount int64
	grant  delayq.Instant // where the history has it; 0 if it has not
}

// Granted reports whether the request must wait for the commit of its grant.
func (c Charge) Granted() bool { return c.grant != 0 }

// Charge notes a reservation that has been made, and stores a grant if the next owner would need to know.
func (l *Limit) Charge(amount int64, deadline delayq.Instant) Charge {
	c := Charge{limit: l, amount: amount}
	if l.long() || amount > l.Rate().N {
		grant := l.spentBy(deadline, amount)
		l.set.spending.Spend(grant)
		c.grant = grant.To
	}
	return c
}

// Settle closes a reservation: as written at that instant, or with 0 as never written.
func (c Charge) Settle(wrote delayq.Instant) {
	change := event.Spend{Limit: c.limit.key, Amount: c.amount}
	if wrote == 0 {
		c.limit.Refund(c.amount)
	} else {
		c.limit.Stamp(wrote, c.amount)
		change = c.limit.spentBy(wrote, c.amount)
	}
	// With no grant, the window was made a long one while the reservation was open.
	change.From = c.grant
	if !c.limit.dropped && (c.Granted() || wrote != 0 && c.limit.long()) {
		c.limit.set.spending.Spend(change)
	}
}
