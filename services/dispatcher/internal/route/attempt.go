package route

import (
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Attempt is one request, from when its connector, messages and time are chosen until its outcome is committed.
// Its exported fields never change, and with Pass and Revoked are all that its sender may use.
//
// It is staged, waits for its time and its commit, is launched, passes its gate, is written, and finishes. It is
// completed, which decides what becomes of its messages, when it finishes or is revoked. Its slot is freed once that is
// committed too, which bounds what a crash can repeat.
type Attempt struct {
	Route, To, WebhookID, ConnectorName string
	Connector                           connector.Connector
	Bodies                              []bodies.Ref
	// At is the earliest that it may be written.
	At delayq.Instant
	// Limited asks for [Route.Wrote] as soon as it has been.
	Limited bool

	gate     atomic.Uint32
	deadline delayq.Instant

	index     *index
	number    uint64 // among the route's, from 1
	recipient slab.ID
	pooled    *pooled
	shared    *sharedLimit // or nil
	settings  uint64       // the connector's, when it was staged
	members   []slab.ID
	charges   []pacer.Charge
	amount    int64 // in the connector's limits; 0 once it is stamped or refunded
	weight    int64 // in the budget

	// commit is what it waits for: to be launched, and later for its slot to be freed.
	commit uint64
	staged delayq.Instant
	timer  delayq.Handle // for its launch, and then for being overdue

	probe, overdue                bool
	launched, completed, released bool
	oneBody                       [1]bodies.Ref
}

// limiters yields its connector's, and that of any limit that it shares.
func (a *Attempt) limiters(yield func(*pacer.Limiter) bool) {
	if yield(&a.pooled.Limiter) && a.shared != nil {
		yield(&a.shared.Limiter)
	}
}

// inSlowStart reports whether the attempt may be all that its connector, or a limit that it shares, allows.
func (a *Attempt) inSlowStart() bool {
	return a.pooled.Slots.Ramping() || a.shared != nil && a.shared.Slots.Ramping()
}

// The states of an attempt's gate. It leaves the first once, so a request is either written or revoked.
const (
	gateOpen = iota
	gatePassed
	gateRevoked
)

// Pass is the last step before the request is written, and reports whether it may be. Any goroutine may call it.
func (a *Attempt) Pass(now delayq.Instant) bool {
	return now < a.deadline && a.gate.CompareAndSwap(gateOpen, gatePassed)
}

// Revoked reports whether the attempt has been revoked. Any goroutine may call it.
func (a *Attempt) Revoked() bool { return a.gate.Load() == gateRevoked }

// Moved reports whether Bodies is out of date.
func (a *Attempt) Moved() bool {
	return a.completed || !slices.EqualFunc(a.members, a.Bodies, func(id slab.ID, body bodies.Ref) bool { return a.index.at(id).body() == body })
}
