package dispatcher

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// maxEventIDs is how many ids fit one event whatever their length. A larger bundle takes several.
	maxEventIDs = 500
	// maxFailureLogs bounds the failed requests that a shard logs in a second.
	maxFailureLogs = 5
)

// announcer tells NATS, the metrics and the log of a shard's reports.
type announcer struct {
	broker      *broker.Broker
	metrics     *metrics
	log         *slog.Logger
	failureLogs *rate.Limiter
	// events wait until their reports are stored, so that a crash does not have them published twice.
	events []nats.Msg
}

func newAnnouncer(b *broker.Broker, m *metrics, log *slog.Logger) *announcer {
	return &announcer{broker: b, metrics: m, log: log, failureLogs: rate.NewLimiter(maxFailureLogs, maxFailureLogs)}
}

func (n *announcer) Report(route string, r *event.Report) {
	if r.Connector != "" {
		n.metrics.finished(r)
		// The recipient is left out of the log, as it is often personal.
		if r.Outcome != wire.OutcomeDelivered && n.failureLogs.Allow() {
			n.log.Info("a request was not delivered", "outcome", r.Outcome, "route", route, "connector", r.Connector,
				"webhook_id", r.WebhookID, "messages", len(r.Messages), "status", r.Status, "answer", r.Answer)
		}
	}
	subject := n.broker.Namespace.Events(string(r.Outcome), route)
	if !n.broker.HasSubscribers(subject) {
		return
	}
	for ids := range slices.Chunk(r.IDs(), maxEventIDs) {
		data, err := json.Marshal(&wire.OutcomeEvent{
			Outcome: string(r.Outcome), Route: route, To: r.To, Connector: r.Connector, WebhookID: r.WebhookID, IDs: ids,
			Status: r.Status, Answer: r.Answer, Reason: r.Reason, Captured: json.RawMessage(r.Captured), At: record.TimeOf(r.At),
		})
		if err == nil {
			n.events = append(n.events, nats.Msg{Subject: subject, Data: data})
		}
	}
}

func (n *announcer) Health(route string, r *event.HealthReport) {
	log, last := n.log.With("route", route, "connector", r.Connector), cmp.Or(r.Failure, new(event.Failure))
	switch r.State {
	case wire.ConnectorUp:
		log.Info("a connector is in use again")
	case wire.ConnectorOutOfQuota:
		log.Warn("a connector is out of quota", "until", record.TimeOf(r.Until))
	default:
		log.Warn("a connector is "+string(r.State), "status", last.Status, "answer", last.Answer)
	}
}

func (n *announcer) Stored() {
	for i := range n.events {
		_ = n.broker.Conn.PublishMsg(&n.events[i]) // best effort
	}
	n.Discard()
}

func (n *announcer) Discard() { n.events = nil }
