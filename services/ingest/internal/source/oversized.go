package source

import "sync"

// oversized is the messages that were too large to store, and that this replica has left unacknowledged in their
// streams, by route and sequence.
type oversized struct {
	mu      sync.Mutex
	byRoute map[string]map[uint64]bool
}

func (l *oversized) add(route string, seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byRoute[route] == nil {
		l.byRoute[route] = map[uint64]bool{}
	}
	l.byRoute[route][seq] = true
}

func (l *oversized) count(route string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.byRoute[route])
}

func (l *oversized) forget(route string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byRoute, route)
}
