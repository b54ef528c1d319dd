package route

import (
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

type recipient = queue.Recipient[recipientState]

// recipientState is what the route keeps for each recipient.
type recipientState struct {
	// bytes is the size of its queued messages, as bundled. It may wrap round, but only once they are far more than fill a bundle.
	bytes   uint32
	backoff slab.ID // since its last success; 0 for none
	// failed means that a request has failed since its last success, and hung that the last such request was overdue first.
	// They are not part of backoff, as in an outage every recipient has them.
	failed, hung bool
}

func failing(to *recipient) bool { return to.State.failed }

// failingOrAwaited reports whether a recipient would make a poor probe. One that has yet to answer may be about to hang.
func failingOrAwaited(to *recipient) bool { return failing(to) || to.InFlight() > 0 }

// backoff is what slows down the requests to one recipient. It is not kept for messages with no `to`, which have nothing in common.
type backoff struct {
	overdue   int // how many of its requests are overdue
	throttled recipientThrottling
	// allowance outlasts a success, as does overdue.
	allowance pacer.Allowance
}

// backoffs holds those of a route's recipients.
type backoffs struct{ all slab.Slab[backoff] }

// noBackoff is returned for a recipient that has none, and never changes.
var noBackoff backoff

func (ts *backoffs) of(to *recipient) *backoff {
	if to.State.backoff == 0 {
		return &noBackoff
	}
	return ts.all.At(to.State.backoff)
}

// edit is for a caller that changes it.
func (ts *backoffs) edit(to *recipient) *backoff {
	if to.State.backoff == 0 {
		to.State.backoff, _ = ts.all.New()
	}
	return ts.of(to)
}

func (ts *backoffs) forget(to *recipientState) {
	if to.backoff != 0 {
		ts.all.Free(to.backoff)
		to.backoff = 0
	}
}

// succeeded follows a delivery of a request that was written at that instant, by a connector with that many slots.
func (ts *backoffs) succeeded(to *recipient, wrote delayq.Instant, slots int) {
	to.State.failed, to.State.hung = false, false
	if to.State.backoff == 0 {
		return
	}
	t := ts.of(to)
	t.allowance.Succeeded(wrote, slots)
	t.throttled = recipientThrottling{}
	if *t == noBackoff {
		ts.forget(&to.State)
	}
}

func (ts *backoffs) failingOrThrottled(to *recipient) bool {
	return failing(to) || ts.of(to).throttled.last != 0
}

func (ts *backoffs) hanging(to *recipient) bool { return to.State.hung || ts.of(to).overdue > 0 }
