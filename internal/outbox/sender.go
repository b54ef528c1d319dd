package outbox

import (
	"context"
	"sync"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// Sender publishes batches to the main logs. A batch may be published any number of times, from
// any process, and is still read once. It is safe for concurrent use.
type Sender struct {
	// Writer names the outbox. It must be the same for every owner of that outbox, and differ from any other's.
	Writer string
	// Main has each shard's main log.
	Main []journal.Log
	// Encode appends exactly one record for an item, of at most [record.MaxRecords]. If it is nil, each entry's
	// body is that record.
	Encode func(e *record.Encoder, item Item)
}

var encoders = sync.Pool{New: func() any { return new([2]record.Encoder) }}

// Publish returns once all of a batch for a main log is stored, or ctx has ended.
func (s *Sender) Publish(ctx context.Context, b *Batch) error {
	buffers := encoders.Get().(*[2]record.Encoder)
	defer encoders.Put(buffers)
	pack, next := &buffers[0], &buffers[1]
	begin := func(number uint64) {
		pack.Reset(pack.Encoded())
		record.Pack{Writer: journal.LastingWriter(s.Writer), Number: number}.EncodeTo(pack)
	}
	begin(b.First)
	for i, item := range b.Items {
		r := item.Body
		if s.Encode != nil {
			next.Reset(next.Encoded())
			s.Encode(next, item)
			r = next.Encoded()
		}
		if i > 0 && pack.Len()+len(r) > record.MaxRecords {
			if _, err := journal.Publish(ctx, s.Main[b.Target], pack.Encoded()); err != nil {
				return err
			}
			begin(b.First + uint64(i))
		}
		pack.Raw(r)
	}
	_, err := journal.Publish(ctx, s.Main[b.Target], pack.Encoded())
	return err
}
