package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Preview returns the request that each of the route's connectors would make for the sample, with secrets
// masked. It sends nothing and resolves no secret. A connector that cannot render the sample is left out,
// and named in the error.
func Preview(route string, r *config.Route, sample wire.Message) ([]wire.Request, error) {
	sample.Route, sample.Headers = route, slices.Clone(sample.Headers)
	sample.Topic = cmp.Or(sample.Topic, r.SampleTopic())
	if err := cmp.Or(sample.Validate(), sample.CheckPayload(), r.KeepForwarded(&sample)); err != nil {
		return nil, fmt.Errorf("the sample's %w", err)
	}
	var requests []wire.Request
	var errs []error
	options := connector.Options{DryRun: connector.Observe(func(req wire.Request) { requests = append(requests, req) })}
	for i := range r.Connectors {
		if out := trySend(newConnector(route, r, &r.Connectors[i], options, nil), route, &sample); out.Kind != connector.Delivered {
			errs = append(errs, fmt.Errorf("route %s, connector %s: %s", route, r.Connectors[i].Name, out.Detail))
		}
	}
	return requests, errors.Join(errs...)
}

// NewChecker returns a function that says why a valid message could become a dead letter of the route without being
// sent, or nil. Like [Preview] it sends nothing and resolves no secret. The function is for one goroutine.
func NewChecker(namespace wire.Namespace, route string, r *config.Route, limits config.Limits) func(*wire.Message) error {
	options := connector.Options{Namespace: namespace, DryRun: connector.Observe(func(wire.Request) {})}
	connectors := make([]connector.Connector, len(r.Connectors))
	for i := range connectors {
		connectors[i] = newConnector(route, r, &r.Connectors[i], options, nil)
	}
	maxCost, maxUrgentCost := r.MaxCost(limits, false), r.MaxCost(limits, true)
	return func(m *wire.Message) error {
		if m.Cost > maxUrgentCost || m.Cost > maxCost && m.Priority != wire.PriorityUrgent {
			return fmt.Errorf("the route %s could not send it: its cost of %d is more than any connector's quota", route, m.Cost)
		}
		sample := *m
		sample.Headers = slices.Clone(m.Headers)
		if err := r.KeepForwarded(&sample); err != nil {
			return err
		}
		for i, c := range connectors {
			if out := trySend(c, route, &sample); out.Kind == connector.Dead {
				return fmt.Errorf("the route %s could not send it by its connector %s: %s", route, r.Connectors[i].Name, out.Detail)
			}
		}
		return nil
	}
}

// trySend sends one message to a connector in a dry run. Such a connector opens nothing, so it needs no closing.
func trySend(c connector.Connector, route string, m *wire.Message) connector.Outcome {
	message := connector.MessageOf(m)
	message.ID = cmp.Or(m.ID, "sample")
	return c.Send(context.Background(), &connector.Request{WebhookID: "msg_sample", Route: route, To: m.To, Messages: []connector.Message{message}}, previewGate{})
}

// previewGate lets everything through.
type previewGate struct{}

func (previewGate) Pass(context.Context) error { return nil }
func (previewGate) Wrote()                     {}
