package client

import (
	"context"
	"iter"

	"github.com/sluice/sluice/pkg/wire"
)

// DeadLetters has the calls about messages that could not be delivered.
type DeadLetters struct{ api *api }

// List yields a route's dead letters, oldest first: at most limit, unless that is 0.
func (d DeadLetters) List(ctx context.Context, route string, limit int) iter.Seq2[wire.MessageStatus, error] {
	return list(ctx, d.api, routePath(route)+"/dead", nil, limit, func(p wire.DeadList) ([]wire.MessageStatus, string) { return p.Dead, p.Next })
}

// Replay sends dead letters again, each with all of its attempts.
func (d DeadLetters) Replay(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return post[wire.Done](ctx, d.api, routePath(route)+"/dead/replay", which)
}

// ReplayRoutes is [DeadLetters.Replay] for every route that matches a pattern, or is a tenant's.
func (d DeadLetters) ReplayRoutes(ctx context.Context, which wire.RoutesSelection) (wire.Replayed, error) {
	return post[wire.Replayed](ctx, d.api, "/v1/dead/replay", which)
}

// Drop deletes dead letters.
func (d DeadLetters) Drop(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return post[wire.Done](ctx, d.api, routePath(route)+"/dead/drop", which)
}
