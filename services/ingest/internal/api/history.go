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
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// historyCursor has a position in each shard's history.
type historyCursor []uint64

func (p historyCursor) String() string {
	var data []byte
	for _, position := range p {
		data = binary.AppendUvarint(data, position)
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// parseHistoryCursor reads a cursor. Without one, every shard gets the position absent.
func parseHistoryCursor(text string, shards int, absent uint64) (p historyCursor, ok bool) {
	if text == "" {
		return slices.Repeat(historyCursor{absent}, shards), true
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	for len(data) > 0 {
		position, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		p, data = append(p, position), data[n:]
	}
	return p, err == nil && len(p) == shards
}

// historySearch is one page of a search, over the positions [from, before) of each shard.
type historySearch struct {
	filter       wire.HistoryFilter
	noTo         bool // keeps the entries that have no recipient
	scope        protocol.RouteScope
	from, before historyCursor
	limit        int
}

// historyAPI searches every shard's history as one.
type historyAPI struct {
	env    *service.Env
	routes routeFinder
}

func (a *historyAPI) getHistory(c *call) (err error) {
	var search historySearch
	if search.filter, err = c.historyFilter(); err != nil {
		return err
	}
	search.scope = c.caller.Scope(search.filter.Tenant)
	if search.filter.Route != "" {
		if err := a.routes.checkSees(c, search.filter.Route); err != nil {
			return err
		}
	}
	if search.limit, err = c.limit(); err != nil {
		return err
	}
	var ok bool
	if search.before, ok = parseHistoryCursor(c.query.Get("after"), a.env.Broker.Shards, math.MaxUint64); !ok {
		return errCursor
	}
	if search.from, ok = parseHistoryCursor(c.query.Get("newer_than"), a.env.Broker.Shards, 0); !ok {
		return problem.Field(wire.CodeInvalid, "newer_than", `must be the "latest" of an earlier answer`)
	}
	history, err := a.search(c.ctx, search)
	if err != nil {
		return err
	}
	if c.query.Get("after") != "" {
		history.Latest = ""
	} else if route := search.filter.Route; route != "" && len(history.Entries) == 0 && history.Next == "" {
		// A misspelt name must not look like a route that has sent nothing. One that was removed may still have history.
		if err := a.checkKnownToHistory(c, route); err != nil {
			return err
		}
	}
	return answer(c, http.StatusOK, history)
}

func (a *historyAPI) checkKnownToHistory(c *call, route string) error {
	if ok, err := a.routes.inConfig(c.ctx, route); ok || err != nil {
		return err
	}
	found, err := a.latest(c.ctx, historySearch{filter: wire.HistoryFilter{Route: route}, limit: 1})
	if err == nil && len(found.Entries) == 0 && found.Next == "" {
		return a.routes.notFound(c, route)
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
		return f, wire.CheckName("route", f.Route)
	case f.Outcome != "" && !slices.Contains(wire.Outcomes(), f.Outcome):
		return f, problem.Field(wire.CodeInvalid, "outcome", "must be one of %v", wire.Outcomes())
	}
	if err := cmp.Or(checkTenant(f.Tenant), wire.CheckText("id", f.ID)); err != nil {
		return f, err
	}
	return f, wire.CheckText("webhook_id", f.WebhookID)
}

// ofMessage returns the newest entries of one message.
func (a *historyAPI) ofMessage(ctx context.Context, route string, ref wire.Ref) (wire.History, error) {
	return a.latest(ctx, historySearch{filter: wire.HistoryFilter{Route: route, To: ref.To, ID: ref.ID}, noTo: ref.To == "", limit: wire.DefaultPage})
}

// latest returns the first page of a search.
func (a *historyAPI) latest(ctx context.Context, search historySearch) (wire.History, error) {
	shards := a.env.Broker.Shards
	search.from, search.before = make(historyCursor, shards), slices.Repeat(historyCursor{math.MaxUint64}, shards)
	return a.search(ctx, search)
}

func (a *historyAPI) search(ctx context.Context, search historySearch) (wire.History, error) {
	pages := make([]protocol.HistoryPage, len(search.before))
	var group errgroup.Group
	for shard, before := range search.before {
		if before == 0 || search.scope.None || search.filter.Route != "" && shard != a.routes.shardOf(search.filter.Route) {
			continue
		}
		group.Go(func() (err error) {
			req := protocol.HistoryRequest{HistoryFilter: search.filter, NoTo: search.noTo, Scope: search.scope, From: search.from[shard], Before: before, Limit: search.limit}
			pages[shard], err = query.Ask(ctx, a.env.Broker, protocol.QueryHistory, shard, req)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return wire.History{}, err
	}
	return mergeHistory(pages, search.limit), nil
}

// mergeHistory makes one page of the shards' pages, newest first. It stops early if a shard's page is used up, and that
// shard may hold an entry newer than the next one.
func mergeHistory(pages []protocol.HistoryPage, limit int) wire.History {
	history := wire.History{Entries: []wire.HistoryEntry{}, Oldest: oldestComplete(pages)}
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
	next, latest := make(historyCursor, len(pages)), make(historyCursor, len(pages))
	for i, p := range pages {
		next[i], latest[i] = p.Rest, p.End
		if len(p.Entries) > 0 {
			next[i] = p.Entries[0].Place + 1
		}
	}
	history.Latest = latest.String()
	if slices.Max(next) > 0 {
		history.Next = next.String()
	}
	return history
}

// oldestComplete is how far back no entry is missing: to the latest start among the shards that have been trimmed, or
// else to the first entry of all.
func oldestComplete(pages []protocol.HistoryPage) time.Time {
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
