package dispatcher

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
)

// maxListSteps bounds the times that one list takes its turn on the shard's loop. Past it, the page is short.
const maxListSteps = 256

// listedSize is the most that a message takes as a [wire.Content]: six times its length as escaped JSON, or four thirds in base64.
func listedSize(recordSize int) int {
	return max(6*min(recordSize, wire.MaxShownJSON), recordSize*4/3) + 6*min(recordSize, wire.MaxHeaderBytes)
}

// listing is a page of messages, before their bodies have been loaded.
type listing struct {
	protocol.MessagesPage
	bodies []bodies.Ref
	size   int
	full   bool
}

// step adds to the page what one turn on the loop finds.
func (l listing) step(s *shard, now time.Time, req protocol.MessagesRequest) listing {
	r := s.routes.byName[req.Route]
	l.Next = nil
	if r == nil {
		return l
	}
	s.at(now)
	l.Next = r.List(req, func(status *wire.MessageStatus, body bodies.Ref) bool {
		l.size += 400 + listedSize(body.Size) + len(status.Reason) + failureSize(status.LastFailure)
		l.full = len(l.bodies) == pageSize(req.Limit) || l.size > 2*maxPageBytes && len(l.bodies) > 0
		if !l.full {
			l.Messages, l.bodies = append(l.Messages, *status), append(l.bodies, body)
		}
		return !l.full
	})
	return l
}

// listMessages looks a page up in the index, and then loads the names and payloads, which only the bodies hold.
func (s *shard) listMessages(ctx context.Context, q *query.Server, store *bodies.Shard, req protocol.MessagesRequest) (protocol.MessagesPage, error) {
	var l listing
	for step, rest := 0, req; step == 0 || step < maxListSteps && l.Next != nil && !l.full; step++ {
		if l.Next != nil {
			rest.After = *l.Next
		}
		found, err := query.OnLoop(ctx, q, step == 0 && !req.Dead, func(now time.Time) (listing, bool) { return l.step(s, now, rest), true })
		if err != nil {
			return protocol.MessagesPage{}, err
		}
		l = found
	}
	listed := l.Messages
	err := store.Load(ctx, req.Route, l.bodies, new(record.Decoder), func(m *wire.Message) {
		listed[0].Route, listed[0].To, listed[0].ID, listed[0].Content = req.Route, strings.Clone(m.To), strings.Clone(m.ID), m.Content()
		listed = listed[1:]
	})
	if errors.Is(err, journal.ErrNotFound) { // a body has been moved, or its message has ended, meanwhile
		return s.listMessages(ctx, q, store, req)
	}
	return l.MessagesPage, err
}
