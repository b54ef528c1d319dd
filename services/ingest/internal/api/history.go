package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"math"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// places is a cursor: a place in each shard's history.
type places []uint64

func (p places) String() string {
	var data []byte
	for _, place := range p {
		data = binary.AppendUvarint(data, place)
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// parsePlaces reads a cursor, or without one gives every shard the same place.
func parsePlaces(text string, shards int, absent uint64) (p places, ok bool) {
	if text == "" {
		return slices.Repeat(places{absent}, shards), true
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	for len(data) > 0 {
		place, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		p, data = append(p, place), data[n:]
	}
	return p, err == nil && len(p) == shards
}

// historySearch is one page of a search. It looks from from up to before.
type historySearch struct {
	filter       wire.HistoryFilter
	scope        protocol.RouteScope
	from, before places
	limit        int
}

func (s *Server) getHistory(c *call) (err error) {
	var search historySearch
	if search.filter, err = c.historyFilter(); err != nil {
		return err
	}
	if search.scope = c.caller.Scope(search.filter.Tenant); search.filter.Route != "" {
		if err := s.checkSees(c, search.filter.Route); err != nil {
			return err
		}
	}
	if search.limit, err = c.limit(); err != nil {
		return err
	}
	var ok bool
	if search.before, ok = parsePlaces(c.query.Get("after"), s.env.Broker.Shards, math.MaxUint64); !ok {
		return errCursor
	}
	if search.from, ok = parsePlaces(c.query.Get("newer_than"), s.env.Broker.Shards, 0); !ok {
		return problem.Field(wire.CodeInvalid, "newer_than", `must be the "latest" of an earlier answer`)
	}
	history, err := s.searchHistory(c.ctx, search)
	if err != nil {
		return err
	}
	if c.query.Get("after") != "" {
		history.Latest = ""
	} else if route := search.filter.Route; route != "" && len(history.Entries) == 0 && history.Next == "" {
		// A misspelt name must not look like a route that has sent nothing. One that was removed may still have history.
		if err := s.checkKnownToHistory(c, route); err != nil {
			return err
		}
	}
	return answer(c, http.StatusOK, history)
}

func (s *Server) checkKnownToHistory(c *call, route string) error {
	if ok, err := s.configured(c.ctx, route); ok || err != nil {
		return err
	}
	found, err := s.latestHistory(c.ctx, wire.HistoryFilter{Route: route}, 1)
	if err == nil && len(found.Entries) == 0 && found.Next == "" {
		return s.unknownRoute(c, route)
	}
	return err
}

func (c *call) historyFilter() (f wire.HistoryFilter, err error) {
	which, err := c.searchFilter()
	if err != nil {
		return f, err
	}
	f = wire.HistoryFilter{
		Route: c.query.Get("route"), ID: c.query.Get("id"), WebhookID: c.query.Get("webhook_id"), Outcome: wire.Outcome(c.query.Get("outcome")),
		Tenant: c.query.Get("tenant"), To: which.To, Tag: which.Tag, Since: which.Since, Until: which.Until,
	}
	switch {
	case f.Route != "" && !wire.ValidName(f.Route):
		return f, problem.Field(wire.CodeInvalid, "route", "must be 1 to 64 letters, digits, - or _")
	case f.Outcome != "" && !slices.Contains(wire.Outcomes(), f.Outcome):
		return f, problem.Field(wire.CodeInvalid, "outcome", "must be one of %v", wire.Outcomes())
	}
	if err := cmp.Or(checkTenant(f.Tenant), wire.CheckText("id", f.ID)); err != nil {
		return f, err
	}
	return f, wire.CheckText("webhook_id", f.WebhookID)
}

// latestHistory returns the first page of a search.
func (s *Server) latestHistory(ctx context.Context, f wire.HistoryFilter, limit int) (wire.History, error) {
	shards := s.env.Broker.Shards
	return s.searchHistory(ctx, historySearch{f, protocol.RouteScope{}, make(places, shards), slices.Repeat(places{math.MaxUint64}, shards), limit})
}

func (s *Server) searchHistory(ctx context.Context, search historySearch) (wire.History, error) {
	pages := make([]protocol.HistoryPage, len(search.before))
	var group errgroup.Group
	for shard, before := range search.before {
		if before == 0 || search.scope.None || search.filter.Route != "" && shard != s.shardOf(search.filter.Route) {
			continue
		}
		group.Go(func() (err error) {
			req := protocol.HistoryRequest{HistoryFilter: search.filter, Scope: search.scope, From: search.from[shard], Before: before, Limit: search.limit}
			pages[shard], err = query.Ask(ctx, s.env.Broker, protocol.QueryHistory, shard, req)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return wire.History{}, err
	}
	return mergeHistory(pages, search.limit), nil
}

// mergeHistory makes one page of the shards' pages, newest first. It stops when it has used up a page that has more
// behind it, and the next entry is older than what that shard may yet have.
func mergeHistory(pages []protocol.HistoryPage, limit int) wire.History {
	history := wire.History{Entries: []wire.HistoryEntry{}, Oldest: reach(pages)}
	for len(history.Entries) < limit {
		var newest *protocol.HistoryPage
		var horizon time.Time
		for i := range pages {
			switch p := &pages[i]; {
			case len(p.Entries) == 0 && p.Rest != 0 && p.Reached.After(horizon):
				horizon = p.Reached
			case len(p.Entries) > 0 && (newest == nil || p.Entries[0].At.After(newest.Entries[0].At)):
				newest = p
			}
		}
		if newest == nil || newest.Entries[0].At.Before(horizon) {
			break
		}
		history.Entries, newest.Entries = append(history.Entries, newest.Entries[0].HistoryEntry), newest.Entries[1:]
	}
	next, latest := make(places, len(pages)), make(places, len(pages))
	for i, p := range pages {
		if next[i], latest[i] = p.Rest, p.End; len(p.Entries) > 0 {
			next[i] = p.Entries[0].Place + 1
		}
	}
	if history.Latest = latest.String(); slices.Max(next) > 0 {
		history.Next = next.String()
	}
	return history
}

// reach is how far back history is whole: to the latest start of a shard's that has been trimmed, or else to the first entry of all.
func reach(pages []protocol.HistoryPage) time.Time {
	var first, trimmed time.Time
	for _, p := range pages {
		if p.Trimmed && p.Oldest.After(trimmed) {
			trimmed = p.Oldest
		}
		if first.IsZero() || !p.Oldest.IsZero() && p.Oldest.Before(first) {
			first = p.Oldest
		}
	}
	if trimmed.IsZero() {
		return first
	}
	return trimmed
}
