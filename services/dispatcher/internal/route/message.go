package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// message is the index's entry for a waiting or dead message. A million are the normal case, so it takes
// 96 bytes and has no pointers.
type message struct {
	queue.Entry
	key       event.Key
	accepted  delayq.Instant
	recordSeq uint64 // the commit that has its latest full record

	bodySeq              uint64
	bodyOffset, bodySize int32

	arrival       slab.Link
	timer         delayq.Handle
	extra, bundle slab.ID

	bodySide journal.Side
	priority uint8
	phase    phase
	// startsBundle marks the first message of what the bundler closed.
	startsBundle bool
}

func (m *message) body() bodies.Ref {
	return bodies.Ref{Side: m.bodySide, Location: record.Location{Seq: m.bodySeq, Offset: int(m.bodyOffset), Size: int(m.bodySize)}}
}

// phase is what a message is waiting for. The members of a bundle share one.
type phase uint8

const (
	unplaced  phase = iota // just admitted, recovered or replayed
	scheduled              // its timer is set for its send_at
	queued                 // it, or the first member of its bundle, is in the queue
	delayed                // for a retry, a hold of its own, or another connector
	sending                // in an attempt
	dead
	phaseCount
)

// bundle binds the messages of one request, so that it is repeated whole and under the same id.
type bundle struct {
	number  uint64
	members []slab.ID // in order of arrival; never changed in place
	// neverReceived means that the receiver is known not to have taken it, and half that it is part of one that failed.
	// A new owner knows neither.
	neverReceived, half bool
}

func (b *bundle) numberOrZero() uint64 {
	if b == nil {
		return 0
	}
	return b.number
}
