package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/pkg/wire"
)

// New returns the connector that c describes. It opens and resolves nothing, and cannot fail: what is
// wrong shows as a Fault at Send.
func New(route string, r *config.Route, c *config.Connector, o Options) Connector {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Stdout == nil {
		o.Stdout = os.Stdout
	}
	b := base{Options: o, routeName: route, name: c.Name, route: r, timeout: c.Timeout(), throttles: c.Throttles}
	switch {
	case c.HTTP != nil:
		return newHTTP(b, c.HTTP)
	case c.Slack != nil:
		return newSlack(b, c.Slack)
	case c.SMTP != nil:
		return newSMTP(b, c.SMTP)
	case c.NATS != nil:
		return &natsConnector{base: b, subject: c.NATS.Subject}
	}
	return &stdoutConnector{b}
}

// base is what all kinds of connector share.
type base struct {
	Options
	routeName, name string
	route           *config.Route
	timeout         time.Duration
	throttles       config.Throttles
}

// isBundle reports whether the messages go as a bundle. Several do even if the route no longer bundles:
// they may have arrived before it was edited, and are repeated as they were.
func (b *base) isBundle(messages []Message) bool { return b.route.Bundle != nil || len(messages) > 1 }

// guard returns the guard of this connector's connections, or nil if the route is the operator's own.
func (b *base) guard() *guard.Guard {
	if !b.route.FromAPI {
		return nil
	}
	return cmp.Or(b.Guard, guard.New(nil))
}

// pass asks the gate, unless ctx has ended.
func pass(ctx context.Context, g Gate) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return g.Pass(ctx)
}

// unready is the outcome of a failure before the gate.
func (b *base) unready(ctx context.Context, s scrubber, kind Kind, err error) Outcome {
	if ctx.Err() != nil {
		kind = NotSent
	}
	return s.failure(kind, b.explain(ctx, err))
}

// explain replaces the errors of a closed socket or a passed deadline with their cause.
func (b *base) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted: %w", context.Cause(ctx))
	case isTimeout(err):
		return fmt.Errorf("timed out after %s: %w", b.timeout, err)
	}
	return err
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// describe starts the record of r for Capture; nil if nothing is captured. Call it before fit.
func (b *base) describe(r *Request) *wire.Request {
	if b.Capture == nil {
		return nil
	}
	shown := &wire.Request{Route: b.routeName, Connector: b.name, To: strings.Clone(r.To), WebhookID: r.WebhookID}
	for _, m := range r.Messages {
		shown.MessageIDs = append(shown.MessageIDs, strings.Clone(m.ID))
	}
	return shown
}

// capture stands in for sending.
func (b *base) capture(ctx context.Context, g Gate, shown *wire.Request) Outcome {
	if err := pass(ctx, g); err != nil {
		return failure(NotSent, err)
	}
	b.Capture(*shown)
	g.Wrote()
	return Outcome{Kind: Delivered}
}
