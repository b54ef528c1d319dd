package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// testQueueTimeout is how long a test may wait for its turn, and testTimeout how long the call waits in all:
	// that and a connector's default time-out.
	testQueueTimeout, testTimeout = 5 * time.Second, 21 * time.Second
	// testPriority is ahead of a backlog, and leaves alone what is reserved for priority 1.
	testPriority = wire.PriorityUrgent + 1
	maxTestPoll  = 250 * time.Millisecond
)

var samplePayload = json.RawMessage(`{"test":true,"text":"This is a test."}`)

// routeTestAPI sends a sample through a route. The sample is a message like any other, so it obeys the address guard,
// the limits and the masking of secrets. It is cancelled after its first attempt.
type routeTestAPI struct {
	env      *service.Env
	routes   routeFinder
	history  *historyAPI
	controls *controlSender
	messages *messagesAPI
}

func (a *routeTestAPI) testRoute(c *call) error {
	req, err := readSettings[wire.TestRequest](c, `send {"to": "...", "payload": {...}}, or nothing`)
	if err != nil {
		return err
	}
	m := wire.Message{
		Route: c.r.PathValue("route"), To: req.To, ID: "test-" + strings.ToLower(rand.Text()), Payload: req.Payload,
		Tag: wire.TestTag, Priority: testPriority, ExpiresAt: a.env.Clock.Now().Add(testQueueTimeout),
	}
	if m.Payload == nil {
		m.Payload = samplePayload
	}
	if known, err := a.routes.inConfig(c.ctx, m.Route); err != nil || !known {
		return cmp.Or(err, a.routes.notFound(c, m.Route))
	}
	if err := m.Validate(); err != nil {
		return err
	}
	if err := a.messages.submit(c, &m); err != nil {
		return err
	}
	result, err := a.awaitTest(c.ctx, &m)
	if result.Outcome != wire.OutcomeDelivered {
		// Should this fail, the message still expires.
		ref := []wire.Ref{{To: m.To, ID: m.ID}}
		_, _ = a.controls.send(context.WithoutCancel(c.ctx),
			record.Control{Action: record.ControlCancel, Route: m.Route, Refs: ref}, record.Control{Action: record.ControlDrop, Route: m.Route, Refs: ref})
	}
	if err != nil {
		return err
	}
	c.detail = "the test " + m.ID + ": " + string(result.Outcome)
	return answer(c, http.StatusOK, result)
}

// awaitTest returns what came of a message's first attempt, or why there was none.
func (a *routeTestAPI) awaitTest(ctx context.Context, m *wire.Message) (wire.TestResult, error) {
	result := wire.TestResult{ID: m.ID, Outcome: wire.OutcomeNotSent}
	for pause, began := 5*time.Millisecond, time.Now(); ; pause = min(2*pause, maxTestPoll) {
		// The status is read first, so that history has whatever led to it.
		status, err := a.messages.askStatus(ctx, protocol.MessageRequest{Route: m.Route, Ref: wire.Ref{To: m.To, ID: m.ID}})
		if err != nil {
			return result, err
		}
		history, err := a.history.ofMessage(ctx, m.Route, wire.Ref{To: m.To, ID: m.ID})
		if err != nil {
			return result, err
		}
		if n := len(history.Entries); n > 0 && history.Entries[n-1].Outcome != wire.OutcomeExpired {
			e := history.Entries[n-1]
			return wire.TestResult{
				ID: m.ID, Outcome: e.Outcome, Reason: e.Reason, Connector: e.Connector, Status: e.Status, DurationMS: e.DurationMS, Answer: e.Answer,
			}, nil
		}
		switch waited, inFlight := time.Since(began), status != nil && status.InFlight; {
		case inFlight && waited > testTimeout:
			result.Outcome, result.Reason = wire.OutcomeRetry, "the request has had no answer yet"
			return result, nil
		case !inFlight && waited > testQueueTimeout && status != nil && status.State == wire.MessageDead:
			result.Outcome, result.Reason = wire.OutcomeDead, status.Reason
			return result, nil
		case !inFlight && waited > testQueueTimeout:
			result.Reason, err = a.whyNotSent(ctx, m.Route)
			return result, err
		}
		if err := clock.Pause(ctx, pause); err != nil {
			return result, err
		}
	}
}

func (a *routeTestAPI) whyNotSent(ctx context.Context, route string) (string, error) {
	reason := "its turn did not come within " + testQueueTimeout.String()
	switch status, err := a.routes.status(ctx, route); {
	case err != nil || status == nil:
		return reason, err
	case status.Paused:
		return "the route is paused", nil
	default:
		return cmp.Or(status.Blocked, reason), nil
	}
}
