package record

import (
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// Instant is a wall-clock time as cores keep and store it: Unix nanoseconds, and 0 for the zero time.
func Instant(t time.Time) delayq.Instant { return delayq.Instant(Nanos(t)) }

// TimeOf is the inverse of [Instant], in UTC. Never gives the zero time too.
func TimeOf(i delayq.Instant) time.Time {
	if i == delayq.Never {
		return time.Time{}
	}
	return FromNanos(int64(i))
}
