package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// stallTimeout is how long a sink waits for the next message before it calls the rest lost.
const stallTimeout = time.Minute

// A sink is the receiver of every peer. It checks each message off by its number, and does little else.
type sink struct {
	url     string
	buffers sync.Pool
	// subscribers is how many copies of each message are due, at the paths /0, /1 and so on; or 0 for one, at any path.
	subscribers int

	mu    sync.Mutex
	seen  []uint64 // a bit for each message
	times []int64  // in a timed sink, when each message first arrived, in Unix nanoseconds
	tally tally
}

type tally struct {
	arrived, repeats, requests int
	// strays are marks that no message of the work has.
	strays int
	last   time.Time // of the latest first arrival
}

func makeSink(messages int) *sink {
	return &sink{seen: make([]uint64, messages/64+1), buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
}

// newSink is a plain net/http server.
func (s *system) newSink(messages int) *sink { return s.newFanOutSink(messages, 0) }

// newFanOutSink checks off each subscriber's copy as a message of its own.
func (s *system) newFanOutSink(messages, subscribers int) *sink {
	to := makeSink(messages * max(subscribers, 1))
	to.subscribers = subscribers
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { to.receive(r, time.Now()) }))
	to.url = server.URL
	s.onClose(server.Close)
	return to
}

// newTimedSink also keeps when each message arrived.
func (s *system) newTimedSink(messages int) (*sink, error) {
	to := makeSink(messages)
	to.times = make([]int64, messages)
	server, url, err := harness.ServeStamped(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { to.receive(r, harness.ArrivedAt(r)) }))
	if err != nil {
		return nil, err
	}
	to.url = url
	s.onClose(func() { server.Close() })
	return to, nil
}

// newReceiver keeps whole requests, and gives each that answer.
func (s *system) newReceiver(answer harness.Answer) (*harness.Receiver, error) {
	r, err := harness.NewReceiver()
	if err == nil {
		r.Script(func(harness.Request) harness.Answer { return answer })
		s.onClose(r.Close)
	}
	return r, err
}

// newHole starts a receiver that never answers.
func (s *system) newHole() (*harness.Receiver, error) {
	return s.newReceiver(harness.Answer{Hold: make(chan struct{})})
}

func (s *sink) receive(r *http.Request, at time.Time) {
	buffer := s.buffers.Get().(*bytes.Buffer)
	defer s.buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	subscriber := 0
	if s.subscribers > 0 {
		subscriber, _ = strconv.Atoi(r.URL.Path[1:]) // with another path, its copies are missed
	}
	s.checkOffFor(subscriber, buffer.Bytes(), at)
}

func (s *sink) checkOffFor(subscriber int, body []byte, at time.Time) {
	if bytes.IndexByte(body, mark) < 0 {
		body = numberedStarts(body)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.requests++
	for {
		i := bytes.IndexByte(body, mark)
		if i < 0 {
			return
		}
		body = body[i+1:]
		n := 0
		for _, digit := range body[:min(digits, len(body))] {
			n = 10*n + int(digit-'0')
		}
		n = n*max(s.subscribers, 1) + subscriber
		switch bit := uint64(1) << (n % 64); {
		case n/64 >= len(s.seen) || s.times != nil && n >= len(s.times):
			s.tally.strays++
		case s.seen[n/64]&bit != 0:
			s.tally.repeats++
		default:
			s.seen[n/64] |= bit
			s.tally.arrived++
			if at.After(s.tally.last) {
				s.tally.last = at
			}
			if s.times != nil {
				s.times[n] = at.UnixNano()
			}
		}
	}
}

func (s *sink) count() tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally
}

func (s *sink) arrivedAt(n int) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Unix(0, s.times[n])
}

// wait returns once that many different messages have arrived.
func (s *sink) wait(ctx context.Context, messages int) (t tally, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(stallTimeout, cancel)
	defer stalled.Stop()
	err = harness.Poll(ctx, func() error {
		before := t.arrived
		if t = s.count(); t.arrived > before {
			stalled.Reset(stallTimeout)
		}
		if t.arrived < messages {
			return fmt.Errorf("only %d of %d messages arrived", t.arrived, messages)
		}
		return nil
	})
	if err == nil && t.strays > 0 {
		err = fmt.Errorf("%d messages arrived that were never sent", t.strays)
	}
	return t, err
}
