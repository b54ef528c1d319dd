package reporter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// notices are the messages for on_end and on_health that have yet to be published. The same report always gives the same messages.
type notices struct {
	batches []*outbox.Batch // each has numbers that follow on
	// published counts those that have been.
	published uint64
}

// addEndings returns the size of the payloads that it has added.
func (n *notices) addEndings(route string, r *event.Report) (size int) {
	if r.Notice.Route == "" {
		return 0
	}
	ending := wire.Ending{
		Route: route, To: r.To, State: wire.MessageState(r.Outcome), Reason: r.Reason, Attempts: r.Attempts,
		Connector: r.Connector, WebhookID: r.WebhookID, Captured: json.RawMessage(cmp.Or(r.Captured, "{}")), At: record.TimeOf(r.At),
	}
	notice := r.Notice
	for _, m := range r.Messages {
		ending.ID, ending.Tag = m.ID, m.Tag
		payload, _ := json.Marshal(&ending) // a connector's capture is JSON, and all else encodes
		n.add(notice, "end_", route, r.At, payload)
		notice.Number++
		size += len(payload)
	}
	return size
}

func (n *notices) addHealth(route string, r *event.HealthReport) {
	if r.Notice.Route != "" {
		payload, _ := json.Marshal(wire.HealthChange{Route: route, Connector: r.Connector, State: r.State, At: record.TimeOf(r.At), Text: healthText(route, r)})
		n.add(r.Notice, "health_", route, r.At, payload)
	}
}

func healthText(route string, r *event.HealthReport) string {
	text := fmt.Sprintf("The connector %s of the route %s is ", r.Connector, route)
	switch {
	case r.State == wire.ConnectorUp:
		return text + "in use again."
	case r.State == wire.ConnectorOutOfQuota && r.Until != 0:
		return text + "out of quota until " + record.TimeOf(r.Until).Format(time.RFC3339) + "."
	case r.State == wire.ConnectorOutOfQuota:
		return text + "out of quota."
	case r.Failure == nil:
		return text + string(r.State) + "."
	case r.Failure.Status == 0:
		return fmt.Sprintf("%s%s: %s", text, r.State, r.Failure.Answer)
	}
	return strings.TrimSpace(fmt.Sprintf("%s%s. Its last answer: %d %s", text, r.State, r.Failure.Status, r.Failure.Answer))
}

var idEncoding = base32.HexEncoding.WithPadding(base32.NoPadding)

func (n *notices) add(notice event.Notice, idPrefix, origin string, at delayq.Instant, payload []byte) {
	// The number alone would not do, as an imported store counts from 1 again.
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", notice.Number, payload))
	var e record.Encoder
	record.EncodeMessage(&e, &wire.Message{
		Route: notice.Route, To: notice.To, ID: idPrefix + strings.ToLower(idEncoding.EncodeToString(sum[:15])),
		Payload: payload, AcceptedAt: record.TimeOf(at), Origin: origin,
	})
	b := n.batchFor(notice)
	b.Items = append(b.Items, outbox.Item{Body: e.Encoded()})
}

func (n *notices) batchFor(notice event.Notice) *outbox.Batch {
	for _, b := range n.batches {
		if b.Target == notice.Shard && b.First+uint64(len(b.Items)) == notice.Number {
			return b
		}
	}
	n.batches = append(n.batches, &outbox.Batch{Target: notice.Shard, First: notice.Number})
	return n.batches[len(n.batches)-1]
}

func (n *notices) publish(ctx context.Context, sender *outbox.Sender) error {
	for _, b := range n.batches {
		if err := sender.Publish(ctx, b); err != nil {
			return err
		}
		n.published += uint64(len(b.Items))
	}
	n.batches = nil
	return nil
}
