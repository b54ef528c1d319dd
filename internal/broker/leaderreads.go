package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// leaderReadsFor is how long only leaders are read from, after a read has gone unanswered.
const leaderReadsFor = time.Minute

// leaderReads says whether to read from leaders alone. A direct get is quicker, but goes to any replica, and NATS keeps
// choosing one that is frozen or cut off for minutes. A recovery makes many, and would wait out a third of them.
type leaderReads struct{ until atomic.Pointer[time.Time] }

// note takes the result of a direct get.
func (d *leaderReads) note(err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		d.until.Store(new(time.Now().Add(leaderReadsFor)))
	}
}

func (d *leaderReads) required() bool {
	until := d.until.Load()
	return until != nil && time.Now().Before(*until)
}
