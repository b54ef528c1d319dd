package access

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// What one tenant may ask of one replica, with all of its tokens together.
const (
	maxInProgress = 64
	// Each change is a write that others wait for, and an entry in the audit log.
	changesPerSecond, changeBurst = 2, 300
	// sweepInterval is the least time between two looks for tenants that have been quiet.
	sweepInterval = time.Minute
)

// Throttle keeps a tenant's calls from crowding out anyone else's. The zero value is ready, and safe for concurrent use.
type Throttle struct {
	mu      sync.Mutex
	tenants map[string]*usage
	swept   time.Time
}

type usage struct {
	inProgress int
	changes    *rate.Limiter
}

// Enter counts a call, until leave is called.
func (t *Throttle) Enter(c *Caller, r Rule, now time.Time) (leave func(), err error) {
	if c.Tenant == "" {
		return func() {}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tenants == nil {
		t.tenants = map[string]*usage{}
	}
	if now.Sub(t.swept) > sweepInterval {
		t.swept = now
		maps.DeleteFunc(t.tenants, func(_ string, u *usage) bool { return u.inProgress == 0 && u.changes.TokensAt(now) >= changeBurst })
	}
	u := t.tenants[c.Tenant]
	if u == nil {
		u = &usage{changes: rate.NewLimiter(changesPerSecond, changeBurst)}
		t.tenants[c.Tenant] = u
	}
	switch {
	case u.inProgress == maxInProgress:
		return nil, problem.New(wire.CodeBusy, "a tenant may have %d requests in progress", maxInProgress)
	case r.Changes() && !u.changes.AllowN(now, 1):
		return nil, problem.New(wire.CodeBusy, "a tenant may make %d changes at once, and then %d a second", changeBurst, changesPerSecond)
	}
	u.inProgress++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		u.inProgress--
	}, nil
}
