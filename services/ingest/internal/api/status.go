package api

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/pkg/wire"
)

// statusTimeout bounds the finding out: status is wanted most when something does not answer.
const statusTimeout = 3 * time.Second

func (s *Server) getStatus(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, statusTimeout)
	defer cancel()
	b, cfg := s.env.Broker, s.env.Config.Current()
	status := wire.Status{
		Version: s.Version, Namespace: b.Namespace, Shards: b.Shards, Fsync: "unconfirmed",
		Routes: len(cfg.RouteNames()), Policies: len(cfg.PolicyNames()),
	}
	if s.Fsync != nil {
		status.Fsync = s.Fsync()
	}
	var (
		asking                sync.WaitGroup
		counts                map[string]wire.TicketCounts
		uncounted, unmeasured error
		ticketProblems        []string
	)
	asking.Go(func() { counts, uncounted = ticketCounts(ctx, b) })
	asking.Go(func() { status.Due, ticketProblems = escalatorStatus(ctx, b) })
	asking.Go(func() { status.Store, unmeasured = s.Gate.Store(ctx) })
	status.Owners, status.Problems = s.owners(ctx)
	status.Problems = append(status.Problems, s.sourceProblems(ctx)...)
	asking.Wait()
	if s.Problems != nil {
		status.Problems = append(s.Problems(), status.Problems...)
	}
	status.Problems = append(status.Problems, ticketProblems...)

	if unmeasured != nil {
		status.Problems = append(status.Problems, "the store could not be measured, so its figures are old")
	} else if p := s.Gate.Refusing(); p != nil {
		status.Problems = append(status.Problems, "new work is refused: "+p.Detail)
	}
	if uncounted != nil {
		status.Problems = append(status.Problems, "tickets could not be counted: "+uncounted.Error())
	} else {
		status.Tickets = &wire.TicketCounts{}
		for _, n := range counts {
			*status.Tickets = status.Tickets.Plus(n)
		}
	}
	return answer(c, http.StatusOK, status)
}

func (s *Server) owners(ctx context.Context) (owners map[wire.Service][]string, problems []string) {
	b := s.env.Broker
	owners = map[wire.Service][]string{}
	for _, service := range []wire.Service{wire.Escalator, wire.Bundler, wire.Dispatcher} {
		names, _, err := lease.Owners(ctx, b.State, service, b.Shards)
		if err != nil {
			owners[service] = make([]string, b.Shards)
			problems = append(problems, fmt.Sprintf("the %s's leases could not be read: %v", service, err))
			continue
		}
		owners[service] = names
		unowned := 0
		for _, name := range names {
			if name == "" {
				unowned++
			}
		}
		if unowned > 0 {
			problems = append(problems, fmt.Sprintf("no %s owns %d of the %d shards", service, unowned, b.Shards))
		}
	}
	return owners, problems
}
