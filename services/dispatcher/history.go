package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/history"
	"github.com/sluice/sluice/services/dispatcher/internal/reporter"
)

// maxSyncWait is how long a search waits for history to catch up. It then goes by what is there.
const maxSyncWait = 500 * time.Millisecond

// historyQueries answers the questions that concern a shard's reporter.
type historyQueries struct {
	shard    *shard
	server   *query.Server
	bodies   *bodies.Shard
	history  *history.Log
	reporter *reporter.Reporter
}

func (h *historyQueries) register() {
	query.Handle(h.server, protocol.QueryHistory, func(ctx context.Context, req protocol.HistoryRequest) (protocol.HistoryPage, error) {
		h.sync(ctx)
		req.Limit = pageSize(req.Limit)
		return h.history.Search(ctx, req, h.shard.config().TenantOf)
	})
	query.Handle(h.server, protocol.QueryBody, h.body)
}

// sync waits for history to have all that has happened so far. A message's status shows its ending before that is
// committed, and whoever has seen the ending expects to find it here.
func (h *historyQueries) sync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxSyncWait)
	defer cancel()
	var written uint64
	_, _ = query.OnLoop(ctx, h.server, false, func(time.Time) (protocol.None, bool) {
		written = cmp.Or(written, h.shard.journal.Written())
		return protocol.None{}, h.shard.journal.Committed() >= written
	})
	_, _ = h.reporter.Sync(ctx)
}

// body returns a message's record: from where it waits or lies dead, or else from history.
func (h *historyQueries) body(ctx context.Context, req protocol.MessageRequest) ([]byte, error) {
	var e record.Encoder
	for {
		refs, err := query.OnLoop(ctx, h.server, false, func(time.Time) ([]bodies.Ref, bool) {
			if r := h.shard.routes.byName[req.Route]; r != nil {
				return r.Body(event.KeyOf(req.Route, req.To, req.ID)), true
			}
			return nil, true
		})
		if err != nil {
			return nil, err
		}
		if len(refs) == 0 {
			break
		}
		err = h.bodies.Load(ctx, req.Route, refs, new(record.Decoder), func(m *wire.Message) { record.EncodeMessage(&e, m) })
		if !errors.Is(err, journal.ErrNotFound) { // else it has been moved, or has ended, meanwhile
			return e.Encoded(), err
		}
	}
	h.sync(ctx)
	m, err := h.history.Message(ctx, req.Route, req.Ref)
	if m != nil {
		record.EncodeMessage(&e, m)
	}
	return e.Encoded(), err
}
