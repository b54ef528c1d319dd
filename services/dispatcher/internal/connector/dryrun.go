package connector

import (
	"context"
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// DryRun is given a request that has passed its gate, with its secrets masked, and returns the answer that the connector
// is to classify. With nil the request counts as delivered, whatever the connector's rules. It may take as long as timeout.
type DryRun func(ctx context.Context, r wire.Request, timeout time.Duration) *Answer

// Observe returns a dry run that shows each request to see, and has it count as delivered.
func Observe(see func(wire.Request)) DryRun {
	return func(_ context.Context, r wire.Request, _ time.Duration) *Answer {
		see(r)
		return nil
	}
}

// Describe starts what a dry run is given of r, or returns nil if requests are really sent. Call it while r has its messages.
func (s *Spec) Describe(r *Request) *wire.Request {
	if s.DryRun == nil {
		return nil
	}
	described := &wire.Request{Route: s.RouteName, Connector: s.Config.Name, To: strings.Clone(r.To), WebhookID: r.WebhookID}
	for _, m := range r.Messages {
		described.MessageIDs = append(described.MessageIDs, strings.Clone(m.ID))
	}
	return described
}

// SendDry passes the gate, gives the request to the dry run, and has classify say what its answer means.
func (s *Spec) SendDry(ctx context.Context, g Gate, described *wire.Request, classify func(Answer) Outcome) Outcome {
	if err := Pass(ctx, g); err != nil {
		return Failure(NotSent, err, NoSecrets)
	}
	g.Wrote()
	if a := s.DryRun(ctx, *described, s.Config.Timeout()); a != nil {
		return classify(*a)
	}
	return Outcome{Kind: Delivered}
}
