package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between collections the heap may grow by the most of: minHeadroom, headroomPercent of what is live, and twice the part
// that has pointers, as the cost of a collection goes by that.
const (
	minHeadroom     = 64 << 20
	headroomPercent = 20
)

// PaceCollector fits the garbage collector to Sluice for the life of the process, unless GOGC is set.
// Go's default lets the heap double: that collects a small heap many times a second under load, as packs
// stream through it, and wastes hundreds of megabytes beside the index of a large backlog.
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		adjustGCPercent(struct{}{})
	}
}

func adjustGCPercent(struct{}) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	const smallestHeap = 4 << 20 // which the runtime scales by the same percentage
	live, withPointers := max(heap[0].Value.Uint64(), smallestHeap), heap[1].Value.Uint64()
	debug.SetGCPercent(int(max(headroomPercent, 100*max(minHeadroom, 2*withPointers)/live)))
	runtime.AddCleanup(new(*byte), adjustGCPercent, struct{}{}) // again after the next collection
}
