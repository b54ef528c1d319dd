package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Preview returns the request that each of the route's connectors would make for the sample, with secrets
// masked. It sends nothing and resolves no secret. A connector that cannot render the sample is left out,
// and named in the error.
func Preview(route string, r *config.Route, sample wire.Message) ([]wire.Request, error) {
	if err := wire.CheckJSON(sample.Payload); err != nil {
		return nil, fmt.Errorf("the sample's payload: %w", err)
	}
	var requests []wire.Request
	var errs []error
	options := connector.Options{Capture: func(req wire.Request) { requests = append(requests, req) }}
	for i := range r.Connectors {
		c := newConnector(route, r, &r.Connectors[i], options)
		out := c.Send(context.Background(), &connector.Request{
			WebhookID: "msg_sample", Route: route, To: sample.To,
			Messages: []connector.Message{{ID: cmp.Or(sample.ID, "sample"), Payload: sample.Payload}},
		}, previewGate{})
		c.Close()
		if out.Kind != connector.Delivered {
			errs = append(errs, fmt.Errorf("route %s, connector %s: %s", route, r.Connectors[i].Name, out.Detail))
		}
	}
	return requests, errors.Join(errs...)
}

// previewGate lets everything through.
type previewGate struct{}

func (previewGate) Pass(context.Context) error { return nil }
func (previewGate) Wrote()                     {}
