package http1

import (
	"strconv"
	"strings"
	"sync"
	"time"
)

// assumedKeepAlive is the shortest idle time-out in common use among servers that do not announce theirs.
const assumedKeepAlive = 2 * time.Second

// keepAlive knows how long a server keeps an idle connection. A request that crosses the server's close fails, and cannot
// be told from one that was read, so a connection is used only within three quarters of that time.
type keepAlive struct {
	mu        sync.Mutex
	announced bool
	timeout   time.Duration // as announced, or else the longest that a connection was seen to last
}

// allows reports whether a connection that is still open after so long idle is safe to use.
func (k *keepAlive) allows(idle time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	known := k.timeout
	if !k.announced {
		known = max(known, assumedKeepAlive)
		k.timeout = max(known, idle)
	}
	return idle < known*3/4
}

// read takes the time-out from a Keep-Alive header, such as "timeout=5, max=100".
func (k *keepAlive) read(header string) {
	_, value, _ := strings.Cut(header, "timeout=")
	value, _, _ = strings.Cut(value, ",")
	if seconds, err := strconv.ParseUint(value, 10, 16); err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.announced, k.timeout = true, time.Duration(seconds)*time.Second
	}
}
