package dispatcher

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

const (
	// maxPage bounds the items in one answer, and maxPageBytes about what they take as JSON: a reply is one NATS message.
	maxPage      = 1000
	maxPageBytes = 400 << 10
	// seriesSize is the most that one series of a [wire.LastHour] takes as JSON.
	seriesSize = 1 << 10
)

func (s *shard) answer(q *query.Server, store *bodies.Shard) {
	query.Answer(q, protocol.QueryRoutes, func(now time.Time, req protocol.RoutesRequest) (protocol.RoutesPage, bool) {
		return s.routesPage(now, req), true
	})
	query.Answer(q, protocol.QueryMessage, func(now time.Time, req protocol.MessageRequest) (*wire.MessageStatus, bool) {
		status := s.message(now, req.Route, event.KeyOf(req.Route, req.To, req.ID))
		if status != nil {
			status.Route, status.To, status.ID = req.Route, req.To, req.ID
		}
		return status, true
	})
	query.Answer(q, protocol.QueryControl, func(_ time.Time, token string) (protocol.ControlResult, bool) {
		return s.results.get(token)
	})
	query.Answer(q, protocol.QueryUsage, func(time.Time, protocol.None) (protocol.Usage, bool) { return s.usage(), true })
	query.Handle(q, protocol.QueryMessages, func(ctx context.Context, req protocol.MessagesRequest) (protocol.MessagesPage, error) {
		return s.listMessages(ctx, q, store, req)
	})
}

func pageSize(asked int) int {
	if asked <= 0 {
		return maxPage
	}
	return min(asked, maxPage)
}

// message returns a message's status, without its route, recipient and id; nil if it is unknown.
func (s *shard) message(now time.Time, route string, key event.Key) *wire.MessageStatus {
	s.at(now)
	if r := s.routes.byName[route]; r != nil {
		if status := r.MessageStatus(key); status != nil {
			return status
		}
	}
	e, ok := s.env.IDs.Find(s.env.Tx.Wall, route, key)
	if !ok {
		return nil
	}
	status := &wire.MessageStatus{State: e.State.Public(), Attempts: e.Attempts, EndedAt: record.TimeOf(e.At), LastFailure: e.Failure.Public()}
	if e.State == event.Dropped {
		status.Reason = wire.DroppedReason
	}
	return status
}

// routeForRead returns a route, awake, for a call that only reads it.
func (s *shard) routeForRead(name string) *tracked {
	if r := s.routes.byName[name]; r != nil {
		return r
	}
	return s.route(name)
}

func (s *shard) routesPage(now time.Time, req protocol.RoutesRequest) (page protocol.RoutesPage) {
	s.at(now)
	s.applyEdit(req.Route)
	var names []string
	cfg, part := s.config(), strings.ToLower(req.Name)
	wanted := func(name string) bool {
		r := s.routes.byName[name]
		return !req.Trouble || r != nil && !r.Idle()
	}
	if req.Route == "" {
		names = s.routes.listed(func(name string) bool {
			return name > req.After && wanted(name) && cfg.InScope(req.Scope, name) && (part == "" || strings.Contains(strings.ToLower(name), part))
		})
	} else if s.routes.has(req.Route) && wanted(req.Route) && s.routeForRead(req.Route).Listed() {
		names = append(names, req.Route)
	}
	size := 0
	for _, name := range names {
		r := s.routeForRead(name)
		status := r.Status()
		if req.Trouble && !status.InTrouble() {
			continue
		}
		page.More = len(page.Routes) == pageSize(req.Limit) || size > maxPageBytes
		if page.More {
			break
		}
		status.Shard, status.Tenant = s.index, cfg.TenantOf(r.Name())
		if req.LastHour {
			status.LastHour = r.LastHour()
			size += seriesSize * (2 + len(status.Connectors))
		}
		page.Routes = append(page.Routes, status)
		size += 300
		for _, c := range status.Connectors {
			size += 250 + failureSize(c.LastFailure)
		}
	}
	return page
}

// failureSize allows for an answer that grows when it is escaped.
func failureSize(f *wire.Failure) int {
	if f == nil {
		return 0
	}
	return 150 + 3*len(f.Answer)
}

func (s *shard) usage() protocol.Usage {
	stored, held := map[string]int64{}, map[string]int64{}
	add := func(name string, u route.Usage) {
		if u.Stored > 0 {
			stored[name] += u.Stored
			held[name] += u.Memory
		}
	}
	for name, u := range s.env.Notices {
		add(name, u)
	}
	for name, r := range s.routes.holding {
		add(name, r.Usage())
	}
	tenantsStored, tenantsHeld := byTenant(s.config(), stored), byTenant(s.config(), held)
	usage := protocol.Usage{Memory: s.memory.Usage(held)}
	usage.Bytes, usage.Routes = memory.Largest(stored)
	usage.Bytes -= s.env.Shared.Repeats()
	maps.Copy(usage.Routes, tenantsStored)
	maps.Copy(usage.Memory.Holders, tenantsHeld)
	return usage
}

// byTenant adds up what routes hold, for the largest tenants, each under its [protocol.TenantHolder].
func byTenant(cfg *config.Snapshot, routes map[string]int64) map[string]int64 {
	tenants := map[string]int64{}
	for name, bytes := range routes {
		if tenant := cfg.TenantOf(name); tenant != "" {
			tenants[protocol.TenantHolder(tenant)] += bytes
		}
	}
	_, largest := memory.Largest(tenants)
	return largest
}
