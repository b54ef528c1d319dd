// Package breaker is a connector's circuit breaker. It does no I/O and reads no clock.
//
//	         a first attempt fails          the run is long enough,           15 s
//	Closed ─────────────────────────▶ Failing ──────────────────────▶ Open ──────────▶ Down
//	   ▲                                 │    or the connector's fault   │                │
//	   └─────────────────────────────────┴───────── any success ─────────┴────────────────┘
//
// While it is Open or Down, only probes are sent.
package breaker

import (
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

const (
	// It opens after longRun failures with no success between, or after shortRun with no success for shortRunAge.
	longRun     = 10
	shortRun    = 3
	shortRunAge = 30 * time.Second
	// downAfter is how long it is open before that is announced. Most false alarms are over long before.
	downAfter = 15 * time.Second

	// The pause between probes is 1/pauseShare of the time for which it has been open, within these bounds.
	pauseShare    = 10
	shortestPause = 10 * time.Millisecond
	longestPause  = 15 * time.Second
	// briefPause bounds the pause after NoteNewMessage, and is the least with another connector at hand.
	briefPause = time.Second
)

// State is how the connector is doing.
type State uint8

// The states, from best to worst.
const (
	Closed State = iota
	Failing
	Open
	Down
)

// Breaker follows one connector's answers.
type Breaker struct {
	lastSuccess delayq.Instant // or the last Reset
	run         run
	openedAt    delayq.Instant // 0 while it is not open
	probes      probes
}

// run is the failures since the last success.
type run struct {
	since          delayq.Instant
	failures       int
	refusals       int // how many of the failures were refusals
	long           bool
	firstRecipient string
	twoRecipients  bool
	// conclusive means that the run cannot be put down to one recipient among several.
	conclusive bool
}

type probes struct {
	count, inFlight int
	lastAt          delayq.Instant // when the last one started, or ended if none is in flight
	toFailing       bool           // the last one went to a recipient that had failed before
	hasNewMessage   bool           // since the last probe of the newest, a message has come for a recipient that has not failed
}

// Reset closes the breaker, and has it forget all but the probes in flight. It comes before any other call.
func (b *Breaker) Reset(now delayq.Instant) {
	*b = Breaker{lastSuccess: now, probes: probes{inFlight: b.probes.inFlight}}
}

// State is the state at that instant, provided that Advance has been called for it.
func (b *Breaker) State(now delayq.Instant) State {
	switch {
	case b.openedAt != 0 && now >= b.openedAt.Add(downAfter):
		return Down
	case b.openedAt != 0:
		return Open
	case b.run.failures > b.run.refusals, b.run.failures >= shortRun:
		return Failing
	}
	return Closed
}

// IsOpen reports whether only probes may be sent.
func (b *Breaker) IsOpen() bool { return b.openedAt != 0 }

// FailingSince is when the first failure since the last success was, or 0.
func (b *Breaker) FailingSince() delayq.Instant { return b.run.since }

// Succeeded closes the breaker. If it was open, it returns how long the connector had been failing.
func (b *Breaker) Succeeded(now delayq.Instant) (outage time.Duration) {
	if b.IsOpen() {
		outage = now.Sub(b.run.since)
	}
	b.Reset(now)
	return outage
}

// Failed records a first attempt that failed. Retries are no evidence, as their messages may be the cause.
//
// perReply is how many requests the connector's rate lets out during one usual reply, or 0 if that is not known. A false alarm
// wastes up to that many, as only an answer can end it, so the run must be at least as long.
func (b *Breaker) Failed(now delayq.Instant, recipient string, othersWait bool, perReply int) {
	r := &b.run
	if r.since == 0 {
		r.since, r.firstRecipient = now, recipient
	}
	r.failures++
	r.long = r.failures >= max(longRun, perReply)
	r.twoRecipients = r.twoRecipients || recipient != r.firstRecipient
	r.conclusive = r.twoRecipients || !othersWait
	b.Advance(now)
}

// Refused is Failed for a request that the receiver refused for good. That is most likely the message's fault, so it
// takes shortRun of them to make the state Failing.
func (b *Breaker) Refused(now delayq.Instant, recipient string, othersWait bool, perReply int) {
	b.run.refusals++
	b.Failed(now, recipient, othersWait, perReply)
}

// Trip opens the breaker as of that instant, if it is not open.
func (b *Breaker) Trip(at delayq.Instant) {
	if b.run.since == 0 {
		b.run.since = at
	}
	if b.openedAt == 0 {
		b.openedAt = at
	}
}

// Advance opens the breaker if its run of failures is now long or old enough.
func (b *Breaker) Advance(now delayq.Instant) {
	if now >= b.opensAt() {
		b.Trip(now)
	}
}

func (b *Breaker) opensAt() delayq.Instant {
	switch {
	case !b.run.conclusive || b.run.failures < shortRun:
		return delayq.Never
	case !b.run.long:
		return b.lastSuccess.Add(shortRunAge)
	}
	return 0
}

// NextChange returns when time alone will change the state.
func (b *Breaker) NextChange(now delayq.Instant) delayq.Instant {
	switch b.State(now) {
	case Failing:
		return b.opensAt()
	case Open:
		return b.openedAt.Add(downAfter)
	}
	return delayq.Never
}

// NoteNewMessage notes a new message for a recipient that has not failed. It would make a good probe, so it need not wait long.
func (b *Breaker) NoteNewMessage() { b.probes.hasNewMessage = b.IsOpen() }

// ProbeAt returns when an open breaker allows the next probe. With an alternative, another connector has the traffic meanwhile.
func (b *Breaker) ProbeAt(alternative bool) delayq.Instant {
	p := &b.probes
	pause := min(max(p.lastAt.Sub(b.openedAt)/pauseShare, shortestPause), longestPause)
	switch {
	case p.count == 0:
		return b.openedAt
	case p.inFlight > 0 && (!p.hasNewMessage || alternative):
		return delayq.Never
	case p.inFlight > 0 && !p.toFailing:
		pause = briefPause // by when it may be taken to hang
	case alternative:
		pause = max(pause, briefPause)
	case p.hasNewMessage:
		pause = min(pause, briefPause)
	}
	return p.lastAt.Add(pause)
}

// ProbesNewest reports whether the next probe is the newest message. By turns it is one drawn at random,
// so that bad rows at either end of the queue cannot hold the breaker open.
func (b *Breaker) ProbesNewest() bool { return b.probes.count%2 == 0 }

// ProbeStarted records a probe, which ProbeEnded must follow.
func (b *Breaker) ProbeStarted(now delayq.Instant, toFailing bool) {
	p := &b.probes
	*p = probes{count: p.count + 1, inFlight: p.inFlight + 1, lastAt: now, toFailing: toFailing, hasNewMessage: p.hasNewMessage && !b.ProbesNewest()}
}

// ProbeEnded records that a probe is over, however it went.
func (b *Breaker) ProbeEnded(now delayq.Instant) {
	b.probes.inFlight--
	if b.probes.inFlight == 0 {
		b.probes.lastAt = now
	}
}

// ProbeNow lets the next probe go at once.
func (b *Breaker) ProbeNow() { b.probes.count = 0 }
