package dispatcher

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// maxEvents bounds the events that wait to be published. Past it they are dropped.
	maxEvents = 2048
	// maxEventIDs is how many ids fit one event whatever their length. A larger bundle takes several.
	maxEventIDs = 500
	// maxFailureLogs bounds the failed requests that a shard logs in a second.
	maxFailureLogs = 5
)

// announcer tells NATS, the metrics and the log of a shard's committed events, without ever holding the shard up.
type announcer struct {
	broker  *broker.Broker
	metrics *metrics
	log     *slog.Logger
	events  chan wire.OutcomeEvent

	// These belong to the shard's loop.
	failureLogs *rate.Limiter
	unusable    map[[2]string]bool // by route and connector: logged as down or disabled
}

func newAnnouncer(b *broker.Broker, m *metrics, log *slog.Logger) *announcer {
	return &announcer{
		broker: b, metrics: m, log: log, events: make(chan wire.OutcomeEvent, maxEvents),
		failureLogs: rate.NewLimiter(maxFailureLogs, maxFailureLogs), unusable: map[[2]string]bool{},
	}
}

func (n *announcer) told(route string, e event.Event) {
	switch e := e.(type) {
	case *event.Attempted:
		n.request(route, e.Request)
	case *event.Ended:
		n.request(route, e.Request)
	case *event.Health:
		n.health(route, e)
	}
}

func (n *announcer) request(route string, r *event.Request) {
	if r == nil {
		return
	}
	n.metrics.finished(r)
	// The recipient is left out of the log, as it is often personal.
	if r.Outcome != event.OutcomeDelivered && n.failureLogs.Allow() {
		n.log.Info("a request was not delivered", "outcome", r.Outcome, "route", route, "connector", r.Connector,
			"webhook_id", r.WebhookID, "messages", len(r.IDs), "status", r.Status, "answer", r.Answer)
	}
	if n.broker.HasSubscribers(n.broker.Namespace.Events(string(r.Outcome), route)) {
		select {
		case n.events <- wire.OutcomeEvent{
			Outcome: string(r.Outcome), Route: route, To: r.To, Connector: r.Connector, WebhookID: r.WebhookID,
			IDs: r.IDs, Status: r.Status, Answer: r.Answer, At: event.Time(r.At),
		}:
		default:
		}
	}
}

func (n *announcer) health(route string, h *event.Health) {
	key, last := [2]string{route, h.Connector}, cmp.Or(h.Failure, new(event.Failure))
	switch unusable := h.Disabled || h.DownSince != 0; {
	case h.Disabled:
		n.log.Warn("a connector is disabled", "route", route, "connector", h.Connector, "status", last.Status, "answer", last.Answer)
	case unusable == n.unusable[key]:
		return
	case unusable:
		n.log.Warn("a connector is down", "route", route, "connector", h.Connector, "status", last.Status, "answer", last.Answer)
	default:
		n.log.Info("a connector is in use again", "route", route, "connector", h.Connector)
		delete(n.unusable, key)
		return
	}
	n.unusable[key] = true
}

func (n *announcer) run(ctx context.Context) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	publish := func(e wire.OutcomeEvent) {
		for ids := range slices.Chunk(e.IDs, maxEventIDs) {
			buf.Reset()
			if e.IDs = ids; encoder.Encode(&e) == nil {
				_ = n.broker.Conn.Publish(n.broker.Namespace.Events(e.Outcome, e.Route), buf.Bytes()) // best effort
			}
		}
	}
	for {
		select {
		case e := <-n.events:
			publish(e)
		case <-ctx.Done():
			for len(n.events) > 0 {
				publish(<-n.events)
			}
			return
		}
	}
}
