package intake

import (
	"context"
	"slices"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// unrestricted is the caller of a batch that was given none: NATS has authenticated the sender already.
var unrestricted = &access.Caller{Token: wire.Token{May: wire.Permissions()}}

// BatchFor is [BatchPool.Batch] for the holder of a token. What the token does not name is refused as if it did not exist.
func (p *BatchPool) BatchFor(caller *access.Caller) *Batch {
	b := p.Batch()
	b.caller = caller
	return b
}

// checkScope refuses a message that a narrowed token may not send.
func (b *Batch) checkScope(ctx context.Context, m *wire.Message) error {
	if m.IsEvent() {
		if err := b.caller.Publish(m); err != nil {
			return b.Refuse(err)
		}
	} else if b.Route(ctx, m.Route) == nil {
		return b.refuseUnknown(problem.UnknownRoute, m.Route, func() []string { return b.caller.RouteNames(b.config) })
	}
	return nil
}

// hideSkipped leaves an event's answer to name only the routes that the caller sees. It takes nil for another item.
func (b *Batch) hideSkipped(f *Fanout) {
	if f != nil {
		f.Skipped = slices.DeleteFunc(f.Skipped, func(route string) bool { return !b.caller.SeesRoute(b.config, route) })
	}
}
