package sluicetest

import (
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

// Answer is what a receiver says to a request. The connector judges it as it would a real one. The zero value is a plain success.
//
//	http, slack   Status is the HTTP status, by default 200.
//	smtp          Status is the reply code, by default 250, and Body its text. A refusal answers RCPT TO, or if it is 552 or 554, the mail.
//	nats          Header and Body are the reply's. A Status that is not 2xx is a service's error code, and Body its description.
//	stdout        Any failure means that the output cannot be written.
type Answer struct {
	Status int
	// Header may spell its names in any case.
	Header http.Header
	Body   string
	// Delay is how long the answer takes, on the pipeline's clock. The request is in flight meanwhile, and may time out.
	Delay time.Duration
	// Hang gives no answer, so that the request is in flight until the connector's timeout.
	Hang bool
}

// receivers stands in for every route's.
type receivers struct {
	now func() time.Time

	// mu is held while a responder runs, so that it needs no lock of its own.
	mu           sync.Mutex
	requests     map[string][]wire.Request
	responders   map[string]func(wire.Request) Answer
	hasResponded bool
}

func newReceivers(now func() time.Time) *receivers {
	return &receivers{now: now, requests: map[string][]wire.Request{}, responders: map[string]func(wire.Request) Answer{}}
}

func (rs *receivers) answer(r wire.Request) *dispatcher.StandInAnswer {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.At = rs.now()
	rs.requests[r.Route] = append(rs.requests[r.Route], r)
	respond := rs.responders[r.Route]
	if respond == nil {
		return nil
	}
	a := respond(r)
	if rs.hasResponded = true; a.Hang {
		a.Delay = math.MaxInt64
	}
	header := http.Header{}
	for name, values := range a.Header {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	return &dispatcher.StandInAnswer{Status: a.Status, Header: header, Body: []byte(a.Body), Delay: a.Delay}
}

func (rs *receivers) set(route string, respond func(wire.Request) Answer) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.responders[route] = respond
}

func (rs *receivers) requestsOf(route string) []wire.Request {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Clone(rs.requests[route])
}

// responded reports whether any responder has run since the last call.
func (rs *receivers) responded() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	did := rs.hasResponded
	rs.hasResponded = false
	return did
}
