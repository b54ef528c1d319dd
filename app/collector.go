package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by minHeadroom between collections, or by headroomPercent of what is live if that is more.
const (
	minHeadroom     = 64 << 20
	headroomPercent = 30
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
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const smallestHeap = 4 << 20 // which the runtime scales by the same percentage
	debug.SetGCPercent(int(max(headroomPercent, 100*minHeadroom/max(live[0].Value.Uint64(), smallestHeap))))
	runtime.AddCleanup(new(*byte), adjustGCPercent, struct{}{}) // again after the next collection
}
