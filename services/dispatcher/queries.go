package dispatcher

import (
	"context"
	"maps"
	"slices"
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
	// routesPerTurn is how many routes a query or a scrape reads in one turn on the shard's loop. One that has to be woken
	// counts as wakeCost.
	routesPerTurn, wakeCost = 512, 8
)

// onLoop calls read on the shard's loop, and waits for it. A query over many routes does the least that it can there, in
// short turns, and its sorting and adding up on its own goroutine.
type onLoop func(read func(now time.Time)) error

func loopOf(ctx context.Context, q *query.Server) onLoop {
	return func(read func(time.Time)) error {
		_, err := query.OnLoop(ctx, q, false, func(now time.Time) (protocol.None, bool) {
			read(now)
			return protocol.None{}, true
		})
		return err
	}
}

func (s *shard) answer(q *query.Server, store *bodies.Shard) {
	query.Handle(q, protocol.QueryRoutes, func(ctx context.Context, req protocol.RoutesRequest) (protocol.RoutesPage, error) {
		return s.routesPage(loopOf(ctx, q), req)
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
	query.Handle(q, protocol.QueryUsage, func(ctx context.Context, _ protocol.None) (protocol.Usage, error) {
		return s.usage(loopOf(ctx, q))
	})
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

func (s *shard) routesPage(turn onLoop, req protocol.RoutesRequest) (protocol.RoutesPage, error) {
	p := routesPager{req: req, names: []string{req.Route}}
	if req.Route == "" {
		if err := turn(func(time.Time) { p.names = s.routes.names(!req.Trouble) }); err != nil {
			return protocol.RoutesPage{}, err
		}
		cfg, part := s.config(), strings.ToLower(req.Name)
		p.names = slices.DeleteFunc(p.names, func(name string) bool {
			return name <= req.After || !cfg.InScope(req.Scope, name) || part != "" && !strings.Contains(strings.ToLower(name), part)
		})
		slices.Sort(p.names)
	}
	for len(p.names) > 0 && !p.page.More {
		if err := turn(func(now time.Time) { p.step(s, now) }); err != nil {
			return protocol.RoutesPage{}, err
		}
	}
	return p.page, nil
}

// routesPager fills a page of routes.
type routesPager struct {
	req   protocol.RoutesRequest
	names []string // that have yet to be read
	page  protocol.RoutesPage
	size  int
}

// step reads as many routes as fit one turn.
func (p *routesPager) step(s *shard, now time.Time) {
	s.at(now)
	s.applyEdit(p.req.Route)
	for left := routesPerTurn; left > 0 && len(p.names) > 0 && !p.page.More; left-- {
		name := p.names[0]
		p.names = p.names[1:]
		r := s.routes.byName[name]
		if r == nil && !p.req.Trouble && s.routes.has(name) { // one that sleeps is in no trouble
			r, left = s.route(name), left-wakeCost
		}
		if r != nil && r.Listed() && (!p.req.Trouble || !r.Idle()) {
			p.add(s, r)
		}
	}
}

func (p *routesPager) add(s *shard, r *tracked) {
	status := r.Status()
	if p.req.Trouble && !status.InTrouble() {
		return
	}
	p.page.More = len(p.page.Routes) == pageSize(p.req.Limit) || p.size > maxPageBytes
	if p.page.More {
		return
	}
	status.Shard, status.Tenant = s.index, s.config().TenantOf(r.Name())
	if p.req.LastHour {
		status.LastHour = r.LastHour()
		p.size += seriesSize * (2 + len(status.Connectors))
	}
	p.page.Routes = append(p.page.Routes, status)
	p.size += 300
	for _, c := range status.Connectors {
		p.size += 250 + failureSize(c.LastFailure)
	}
}

// failureSize allows for an answer that grows when it is escaped.
func failureSize(f *wire.Failure) int {
	if f == nil {
		return 0
	}
	return 150 + 3*len(f.Answer)
}

// usage takes one turn, as its figures must all be of one moment.
func (s *shard) usage(turn onLoop) (protocol.Usage, error) {
	type routeUsage struct {
		name string
		route.Usage
	}
	var all []routeUsage
	var repeats int64
	err := turn(func(time.Time) {
		all, repeats = make([]routeUsage, 0, len(s.env.Notices)+len(s.routes.active)), s.env.Shared.Repeats()
		for name, u := range s.env.Notices {
			all = append(all, routeUsage{name, u})
		}
		for name, u := range s.routes.usages {
			all = append(all, routeUsage{name, u})
		}
	})
	if err != nil {
		return protocol.Usage{}, err
	}
	stored, held := make(map[string]int64, len(all)), make(map[string]int64, len(all))
	for _, u := range all {
		stored[u.name] += u.Stored
		held[u.name] += u.Memory
	}
	tenantsStored, tenantsHeld := byTenant(s.config(), stored), byTenant(s.config(), held)
	usage := protocol.Usage{Memory: s.memory.Usage(held)}
	usage.Bytes, usage.Routes = memory.Largest(stored)
	usage.Bytes -= repeats
	maps.Copy(usage.Routes, tenantsStored)
	maps.Copy(usage.Memory.Holders, tenantsHeld)
	return usage, nil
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
