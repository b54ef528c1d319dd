package smtpout

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// raiseEvery is how often a connector that was told to use fewer sessions tries one more.
const raiseEvery = time.Minute

// sessionLimit keeps the mails under way within the number of sessions that a relay has shown it takes.
// Each mail uses an idle session if there is one, so this bounds the open sessions too.
type sessionLimit struct {
	now  func() time.Time
	open atomic.Int32 // sessions, idle or not

	mu        sync.Mutex
	freed     sync.Cond
	busy      int
	limit     int // 0 until the relay refuses a session
	changedAt time.Time
}

func newSessionLimit(now func() time.Time) *sessionLimit {
	l := &sessionLimit{now: now}
	l.freed.L = &l.mu
	return l
}

// acquire waits until one more mail may be under way. Those that are have a time-out, so it needs none.
func (l *sessionLimit) acquire(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.full() {
		defer context.AfterFunc(ctx, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.freed.Broadcast()
		})()
	}
	for l.full() {
		if err := ctx.Err(); err != nil {
			return err
		}
		l.freed.Wait()
	}
	l.busy++
	return nil
}

// full reports whether the limit is reached, after raising it if that is due.
func (l *sessionLimit) full() bool {
	if l.limit == 0 || l.busy < l.limit {
		return false
	}
	if now := l.now(); now.Sub(l.changedAt) >= raiseEvery {
		l.limit, l.changedAt = l.limit+1, now
	}
	return l.busy >= l.limit
}

// release undoes acquire.
func (l *sessionLimit) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy--
	l.freed.Signal()
}

// lower sets the limit to the sessions that are open, once a refused one has been closed. It reports whether there are any.
func (l *sessionLimit) lower() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := int(l.open.Load())
	l.limit, l.changedAt = max(1, min(cmp.Or(l.limit, open), open)), l.now()
	return open > 0
}
