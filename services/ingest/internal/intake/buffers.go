package intake

import "github.com/sluice/sluice/services/ingest/internal/buffers"

const (
	// recordAllowance is about what a record takes beyond its payload or data.
	recordAllowance = 256
	// One part in samplePart of a batch is enough to tell how the rest will fall among the shards.
	samplePart = 32
)

// Expect says about how many bytes the items will take in all, so that the shards' buffers need not grow to that step by step.
func (b *Batch) Expect(bytes int) { b.expected = bytes }

// makeRoom sees that a shard's buffer can take a record with that much in it. A small buffer grows by itself.
func (b *Batch) makeRoom(shard, content int) {
	records := &b.parts[shard].records
	old := records.Encoded()
	needed := len(old) + content + recordAllowance
	if needed <= cap(old) || needed < buffers.Smallest {
		return
	}
	size := 2 * needed
	if sample := int64(b.encoded + content + recordAllowance); sample >= int64(b.expected/samplePart) {
		projected := int(int64(needed) * int64(b.expected) / sample)
		size = max(projected+projected/16, needed+needed/2)
	}
	records.Reset(buffers.Get(size))
	records.Raw(old)
	buffers.Put(old)
}

// emptyBuffers keeps the small ones, and hands back the rest.
func (b *Batch) emptyBuffers() {
	for i := range b.parts {
		records := &b.parts[i].records
		buf := records.Encoded()
		if cap(buf) >= buffers.Smallest {
			buffers.Put(buf)
			buf = nil
		}
		records.Reset(buf)
	}
	b.expected, b.encoded = 0, 0
}
