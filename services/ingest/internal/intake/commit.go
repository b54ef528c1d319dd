package intake

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// memoryWait is how long a batch waits for memory. It lets the largest through at the slowest pace.
	memoryWait = 15 * time.Second
	// queueWait is how long it then waits for those ahead of it to reach the disk.
	queueWait = 10 * time.Second
)

// Commit stores the items that are not refused, and returns the first Err of any item. Unless partial,
// one that admission refuses takes all the others with it.
func (b *Batch) Commit(ctx context.Context, partial bool) error {
	b.CommitThen(ctx, partial, b.signal)
	<-b.committed
	for i := range b.Items {
		if err := b.Items[i].Err; err != nil {
			return err
		}
	}
	return nil
}

// CommitThen is Commit that returns once the batch has its place in the logs' order. then is called,
// perhaps on another goroutine, when Items are final. It must not block.
func (b *Batch) CommitThen(ctx context.Context, partial bool, then func()) {
	b.then = then
	for i, route := range b.routes {
		b.claims[i].Tenant = route.Tenant
	}
	if len(b.claims) > 0 {
		b.admitted = b.pool.in.gate.Admit(ctx, b.claims, partial)
		if i := slices.IndexFunc(b.claims, admission.Claim.Refused); i >= 0 && !partial {
			b.withdraw(func(Item) *wire.Problem { return b.claims[i].Refusal })
		} else if i >= 0 || slices.ContainsFunc(b.claims, admission.Claim.Skipped) {
			b.withdraw(b.refusalOfClaim)
		}
	}
	if busy := b.queue(ctx); busy != nil {
		b.withdraw(func(Item) *wire.Problem { return busy })
	}
	// The count starts at one, so that no early answer ends the commit while parts are still being appended.
	b.outstanding.Store(1)
	for shard := range b.parts {
		if p := &b.parts[shard]; p.records.Len() > 0 {
			b.outstanding.Add(1)
			b.pool.appenders[shard].Append(p.records.Encoded(), p.done)
		}
	}
	b.partDone()
}

// Stored says in which shard's log, and by which sequence, an item without Err was on disk. For an event that is
// the first shard that has a copy; with no copies, the sequence is 0.
func (b *Batch) Stored(item Item) (shard int, seq uint64) {
	shard = int(item.shard)
	if item.Event != nil {
		if len(item.Event.records) == 0 {
			return 0, 0
		}
		shard = item.Event.records[0].shard
	}
	return shard, b.parts[shard].seq
}

func (b *Batch) refusalOfClaim(item Item) *wire.Problem {
	if item.Event != nil {
		return b.refusalOfEvent(item.Event)
	}
	if item.claim == noClaim {
		return nil
	}
	return b.claims[item.claim].Refusal
}

// withdraw takes the items that have a refusal out of the buffers, and marks the skipped copies of the events that stay.
func (b *Batch) withdraw(refusal func(Item) *wire.Problem) {
	unread := make([][]byte, len(b.parts))
	for shard := range b.parts {
		records := &b.parts[shard].records
		unread[shard] = records.Encoded()
		records.Reset(unread[shard]) // what is kept moves towards the start of the same storage
	}
	next := func(shard, size int) (rec []byte) {
		rec, unread[shard] = unread[shard][:size], unread[shard][size:]
		return rec
	}
	for i, item := range b.Items {
		if item.Err != nil {
			continue
		}
		p := refusal(item)
		if p != nil {
			b.Items[i].Err = p
		}
		if item.Event == nil {
			if rec := next(int(item.shard), int(item.size)); p == nil {
				b.parts[item.shard].records.Raw(rec)
			}
			continue
		}
		for j := range item.Event.records {
			r := &item.Event.records[j]
			if rec := next(r.shard, r.size); p == nil {
				b.parts[r.shard].records.Raw(b.withSkips(item.Event, r, rec))
			}
		}
	}
}

// queue waits until the batch may be written, or says why it may not.
func (b *Batch) queue(ctx context.Context) *wire.Problem {
	var size int64
	for shard := range b.parts {
		size += int64(b.parts[shard].records.Len())
	}
	if backpressure := b.pool.in.env.Backpressure; !backpressure.Allow(size) {
		ctx, cancel := context.WithTimeout(ctx, memoryWait)
		defer cancel()
		if backpressure.Wait(ctx, size) != nil {
			return problem.New(wire.CodeBusy, "data is arriving faster than the embedded NATS can take it in the memory that is left")
		}
	}
	size = min(size, b.pool.in.env.Memory.Unstored)
	if unstored := b.pool.in.unstored; size > 0 && !unstored.TryAcquire(size) {
		ctx, cancel := context.WithTimeout(ctx, queueWait)
		defer cancel()
		if unstored.Acquire(ctx, size) != nil {
			return problem.New(wire.CodeBusy, "too much is waiting to be written to disk")
		}
	}
	b.weight = size
	return nil
}

func (b *Batch) partDone() {
	if b.outstanding.Add(-1) > 0 {
		return
	}
	in := b.pool.in
	in.unstored.Release(b.weight)
	in.gate.Finished(b.admitted)
	for shard := range b.parts {
		if p := &b.parts[shard]; p.err != nil {
			p.err = problem.New(wire.CodeUnconfirmed, "the write could not be confirmed, and may have been stored or not: %v", p.err)
		}
	}
	stored := 0
	for i := range b.Items {
		item := &b.Items[i]
		if item.Err == nil {
			item.Err = b.writeError(item)
		}
		if item.Err == nil {
			stored++
			in.countSkipped(item.Event)
			b.hideSkipped(item.Event)
		}
	}
	b.pool.accepted.Add(float64(stored))
	b.then()
}

// writeError is that of any part that has a record of the item.
func (b *Batch) writeError(item *Item) error {
	if item.Event == nil {
		return b.parts[item.shard].err
	}
	for _, r := range item.Event.records {
		if err := b.parts[r.shard].err; err != nil {
			return err
		}
	}
	return nil
}
