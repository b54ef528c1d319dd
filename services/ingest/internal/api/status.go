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

// statusGrace is how much longer the queries get to say that they have timed out.
const statusGrace = 500 * time.Millisecond

var shardedServices = []wire.Service{wire.Escalator, wire.Bundler, wire.Dispatcher}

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
	// While NATS reads nothing from a connection, the client's calls wait for its lock, whatever their contexts say.
	// They return once its write times out, and the answer does not wait for that.
	asked := make(chan wire.Status, 1)
	go func(known wire.Status) { asked <- a.withQueries(ctx, known) }(status)
	select {
	case status = <-asked:
	case <-time.After(statusTimeout + statusGrace):
		status.Store, _ = a.gate.Store(ctx) // as ctx has ended, these are the last figures
		status.Owners = map[wire.Service][]string{}
		for _, service := range shardedServices {
			status.Owners[service] = make([]string, b.Shards)
		}
		status.Problems = []string{"NATS takes no requests, so owners and tickets are unknown, and the store's figures are old"}
	}
	if a.problems != nil {
		status.Problems = append(a.problems(), status.Problems...)
	}
	return answer(c, http.StatusOK, status)
}

// withQueries adds to a status all that has to be asked over NATS.
func (a *statusAPI) withQueries(ctx context.Context, status wire.Status) wire.Status {
	b, cfg := a.env.Broker, a.env.Config.Current()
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
	return status
}

func (a *statusAPI) owners(ctx context.Context) (owners map[wire.Service][]string, problems []string) {
	b := a.env.Broker
	owners = map[wire.Service][]string{}
	for _, service := range shardedServices {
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
