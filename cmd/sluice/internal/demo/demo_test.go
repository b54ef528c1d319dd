package demo

import (
	"testing"
	"time"
)

func TestFullestSlidesItsWindow(t *testing.T) {
	var times []time.Time
	for _, ms := range []int64{0, 900, 1000, 1100, 1899, 1900, 5000} {
		times = append(times, time.UnixMilli(ms))
	}
	if got := mostInWindow(times, time.Second); got != 4 {
		t.Errorf("got %d, want 4", got)
	}
}
