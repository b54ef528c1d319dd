package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/admission"
)

// statusTimeout bounds all the queries: status is wanted most when something does not answer.
const statusTimeout = 3 * time.Second

// statusAPI shows how the whole deployment stands.
type statusAPI struct {
	env         *service.Env
	gate        *admission.Gate
	version     string
	fsync       func() string   // may be nil
	problems    func() []string // may be nil
	routingKeys *routingKeys
	tokens      *access.Tokens
}

func (a *statusAPI) getStatus(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, statusTimeout)
	defer cancel()
	b, cfg := a.env.Broker, a.env.Config.Current()
	status := wire.Status{
		Version: a.version, Namespace: b.Namespace, Shards: b.Shards, Fsync: "unconfirmed",
		Routes: len(cfg.RouteNames()), Policies: len(cfg.PolicyNames()),
	}
	if a.fsync != nil {
		status.Fsync = a.fsync()
	}
	var (
		queries               sync.WaitGroup
		counts                map[string]wire.TicketCounts
		uncounted, unmeasured error
		ticketProblems        []string
	)
	queries.Go(func() { counts, uncounted = ticketCounts(ctx, b) })
	queries.Go(func() { status.Due, ticketProblems = escalatorStatus(ctx, b) })
	queries.Go(func() { status.Store, unmeasured = a.gate.Store(ctx) })
	status.Owners, status.Problems = a.owners(ctx)
	status.Problems = slices.Concat(status.Problems, a.routingKeys.problems(cfg), a.tokens.Problems())
	queries.Wait()
	if a.problems != nil {
		status.Problems = append(a.problems(), status.Problems...)
	}
	status.Problems = append(status.Problems, ticketProblems...)

	if unmeasured != nil {
		status.Problems = append(status.Problems, "the store could not be measured, so its figures are old")
	} else if p := a.gate.Refusing(); p != nil {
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

func (a *statusAPI) owners(ctx context.Context) (owners map[wire.Service][]string, problems []string) {
	b := a.env.Broker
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
