package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// arrival is a request as a receiver saw it.
type arrival struct {
	at        time.Time
	connector string
	webhookID string
	body      []byte
	status    int // what it was answered
}

// shopAnswers is what the failing receiver says to one request after another; then it says 200.
var shopAnswers = []int{http.StatusInternalServerError, http.StatusTooManyRequests}

// shopRetryAfter is its Retry-After.
const shopRetryAfter = time.Second

// receivers is one HTTP server that stands in for every route's receiver.
type receivers struct {
	url      string
	server   *http.Server
	arrivals map[string]chan arrival // by route
	closing  chan struct{}
	running  sync.WaitGroup
	// stall is the longest that this process has been kept from running, in nanoseconds, which
	// bounds how late an arrival can have been noted.
	stall atomic.Int64
}

func listen() (*receivers, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receivers{url: "http://" + listener.Addr().String(), arrivals: map[string]chan arrival{}, closing: make(chan struct{})}
	mux := http.NewServeMux()
	for route, path := range map[string]string{"sms": "/sms/{connector}", "crm": "/crm", "shop": "/shop", "hooks": "/hooks/{connector}", "pager": "/pager"} {
		r.arrivals[route] = make(chan arrival, 1024)
		var answers []int
		if route == "shop" {
			answers = shopAnswers
		}
		mux.Handle("POST "+path, r.receiver(r.arrivals[route], answers))
	}
	r.server = &http.Server{Handler: mux, ReadHeaderTimeout: lostAfter}
	r.running.Go(func() { _ = r.server.Serve(listener) }) // a failure shows as messages that never arrive
	r.running.Go(r.watchStalls)
	return r, nil
}

func (r *receivers) receiver(arrivals chan<- arrival, answers []int) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, req *http.Request) {
		a := arrival{at: time.Now(), connector: req.PathValue("connector"), webhookID: req.Header.Get("webhook-id"), status: http.StatusOK}
		var err error
		if a.body, err = io.ReadAll(req.Body); err != nil {
			return
		}
		if n := int(requests.Add(1)); n <= len(answers) {
			a.status = answers[n-1]
		}
		if a.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", fmt.Sprint(shopRetryAfter.Seconds()))
		}
		w.WriteHeader(a.status)
		select {
		case arrivals <- a:
		case <-r.closing:
		}
	}
}

func (r *receivers) watchStalls() {
	const step = 2 * time.Millisecond
	for last := time.Now(); ; {
		select {
		case <-r.closing:
			return
		case <-time.After(step):
		}
		now := time.Now()
		r.stall.Store(max(r.stall.Load(), int64(now.Sub(last)-step)))
		last = now
	}
}

// next waits for a route's next request. It reports false if none comes in time, or ctx ends.
func (r *receivers) next(ctx context.Context, route string, within time.Duration) (arrival, bool) {
	select {
	case a := <-r.arrivals[route]:
		return a, true
	case <-time.After(within):
	case <-ctx.Done():
	}
	return arrival{}, false
}

func (r *receivers) close() {
	close(r.closing)
	_ = r.server.Close()
	r.running.Wait()
}
