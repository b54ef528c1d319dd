package intake

import (
	"context"
	"slices"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// everything is the caller of a batch that was given none: whoever reaches NATS has been let in by it.
var everything = &access.Caller{Token: wire.Token{May: wire.Permissions()}}

// BatchFor is [BatchPool.Batch] for the holder of a token. What the token does not name is refused as if it did not exist.
func (d *BatchPool) BatchFor(caller *access.Caller) *Batch {
	b := d.Batch()
	b.caller = caller
	return b
}

// confine refuses a message that a narrowed token may not send.
func (b *Batch) confine(ctx context.Context, m *wire.Message) error {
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
