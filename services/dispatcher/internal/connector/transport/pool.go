package transport

import (
	"container/list"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/sockets"
)

// IdleTimeout is how long an unused connection is kept. It is under the minute after which many load
// balancers drop one.
const IdleTimeout = 45 * time.Second

// allIdle has the idle connections of every pool, as descriptors are the process's. Past the most that
// it may keep, the one that has been idle longest is closed. Its lock guards every pool.
var allIdle = struct {
	sync.Mutex
	order list.List // of the pool that holds each, oldest first
	most  int
	lent  atomic.Int64
}{most: sockets.Idle()}

// Lend lets n more connections be idle, as requests leave that many of their own sockets unused. A negative n takes them back.
// A request's connection is idle until the next takes its slot, so under load most of the requests' share may be.
func Lend(n int) { allIdle.lent.Add(int64(n)) }

// dropSurplus returns the connection that has been idle longest, if there are too many. The lock is held.
func dropSurplus() io.Closer {
	if allIdle.order.Len() <= allIdle.most+int(allIdle.lent.Load()) {
		return nil
	}
	return allIdle.order.Front().Value.(anyPool).dropOldest()
}

// anyPool is a Pool of any kind of connection.
type anyPool interface{ dropOldest() io.Closer }

// Pool keeps connections between requests. The zero value is ready, and holds no timer while it is empty.
type Pool[C io.Closer] struct {
	conns  []idleConn[C] // oldest first
	reaper *time.Timer   // set whenever conns is not empty
	closed bool
}

type idleConn[C io.Closer] struct {
	conn  C
	since time.Time
	entry *list.Element // in allIdle.order
}

// Take returns the connection that was used last, so that those not needed grow old. If there is none, it makes room for
// the one that the caller will dial.
func (p *Pool[C]) Take() (conn C, ok bool) {
	var surplus io.Closer
	allIdle.Lock()
	ok = len(p.conns) > 0
	if ok {
		conn = p.remove(len(p.conns) - 1).conn
	} else {
		surplus = dropSurplus()
	}
	allIdle.Unlock()
	if surplus != nil {
		surplus.Close()
	}
	return conn, ok
}

func (p *Pool[C]) remove(i int) idleConn[C] {
	c := p.conns[i]
	p.conns = slices.Delete(p.conns, i, i+1)
	allIdle.order.Remove(c.entry)
	return c
}

func (p *Pool[C]) dropOldest() io.Closer { return p.remove(0).conn }

// Put keeps conn for IdleTimeout at most, or closes it if the pool is closed.
func (p *Pool[C]) Put(conn C) {
	if surplus := p.keep(conn); surplus != nil {
		surplus.Close()
	}
}

func (p *Pool[C]) keep(conn C) (surplus io.Closer) {
	allIdle.Lock()
	defer allIdle.Unlock()
	if p.closed {
		return conn
	}
	p.conns = append(p.conns, idleConn[C]{conn, time.Now(), allIdle.order.PushBack(p)})
	if p.reaper == nil {
		p.reaper = time.AfterFunc(IdleTimeout, p.reap)
	}
	return dropSurplus()
}

// Close closes the idle connections, and any that are put later.
func (p *Pool[C]) Close() {
	allIdle.Lock()
	p.closed = true
	allIdle.Unlock()
	p.reap()
}

// reap closes the connections whose time is up, and sets the timer for the next.
func (p *Pool[C]) reap() {
	allIdle.Lock()
	var old []io.Closer
	for len(p.conns) > 0 && (p.closed || time.Since(p.conns[0].since) >= IdleTimeout) {
		old = append(old, p.dropOldest())
	}
	if p.reaper != nil {
		p.reaper.Stop()
		p.reaper = nil
	}
	if len(p.conns) > 0 {
		p.reaper = time.AfterFunc(IdleTimeout-time.Since(p.conns[0].since), p.reap)
	}
	allIdle.Unlock()
	for _, conn := range old {
		conn.Close()
	}
}

// MaxAge is the longest that a connection is given new requests, however busy it is, so that a change in DNS is followed.
const MaxAge = 2 * time.Minute

// Expiry returns when a connection that opens now stops being given requests. It is drawn from the second half of
// MaxAge, so that those which opened together do not all close together.
func Expiry(now time.Time) time.Time { return now.Add(MaxAge - rand.N(MaxAge/2)) }
