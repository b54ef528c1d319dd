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
	trouble slab.ID // since its last success; 0 for none
	// failed says that a request has, since then, and hung that the last one was overdue first. They stand apart from
	// trouble, as in an outage they hold for every recipient.
	failed, hung bool
}

func failing(to *recipient) bool { return to.State.failed }

// trouble is not kept for messages with no `to`, which have nothing in common.
type trouble struct {
	overdue   int // counts its requests that are
	throttled throttledParty
	// allowance outlasts a success, as does overdue.
	allowance pacer.Allowance
}

// troubles holds those of a route's recipients.
type troubles struct{ all slab.Slab[trouble] }

// noTrouble is returned for a recipient that has none, and never changes.
var noTrouble trouble

func (ts *troubles) of(to *recipient) *trouble {
	if to.State.trouble == 0 {
		return &noTrouble
	}
	return ts.all.At(to.State.trouble)
}

// edit is for a caller that changes it.
func (ts *troubles) edit(to *recipient) *trouble {
	if to.State.trouble == 0 {
		to.State.trouble, _ = ts.all.New()
	}
	return ts.of(to)
}

func (ts *troubles) forget(to *recipientState) {
	if to.trouble != 0 {
		ts.all.Free(to.trouble)
		to.trouble = 0
	}
}

// succeeded follows a delivery of a request that was written at that instant, by a connector with that many slots.
func (ts *troubles) succeeded(to *recipient, wrote delayq.Instant, slots int) {
	to.State.failed, to.State.hung = false, false
	if to.State.trouble == 0 {
		return
	}
	t := ts.of(to)
	t.allowance.Succeeded(wrote, slots)
	t.throttled = throttledParty{}
	if *t == noTrouble {
		ts.forget(&to.State)
	}
}

func (ts *troubles) failingOrThrottled(to *recipient) bool {
	return failing(to) || ts.of(to).throttled.last != 0
}

func (ts *troubles) hanging(to *recipient) bool { return to.State.hung || ts.of(to).overdue > 0 }
