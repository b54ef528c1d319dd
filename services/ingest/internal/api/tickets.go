package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// reportTimeout allows for several million tickets on a busy machine.
const reportTimeout = 12 * time.Second

// ticketsAPI shows tickets, policies and the SLA report.
type ticketsAPI struct {
	env *service.Env
}

// checkPolicy refuses a name that is no policy's, as of now on any replica.
func (a *ticketsAPI) checkPolicy(c *call, name string) error {
	store := a.env.Config
	known := func() bool { return c.caller.SeesPolicy(name) && store.Current().Policy(name) != nil }
	if known() {
		return nil
	}
	if err := store.Sync(c.ctx); err != nil || known() {
		return err
	}
	return problem.WithStatus(http.StatusNotFound, problem.UnknownPolicy(name, c.caller.PolicyNames(store.Current())))
}

func askTicket(ctx context.Context, b *broker.Broker, name protocol.TicketRequest) (*wire.Ticket, error) {
	return query.Ask(ctx, b, protocol.QueryTicket, name.Shard(b.Shards), name)
}

func (a *ticketsAPI) getTicket(c *call) (err error) {
	policy, key := c.r.PathValue("policy"), c.r.PathValue("key")
	if err := wire.CheckText("key", key); err != nil {
		return err
	}
	// A resolved ticket outlives its policy, so the escalator is asked first.
	if wire.ValidName(policy) && c.caller.SeesPolicy(policy) {
		if ticket, err := askTicket(c.ctx, a.env.Broker, protocol.TicketRequest{Policy: policy, Key: key}); err != nil {
			return err
		} else if ticket != nil && c.caller.SeesPolicy(ticket.Policy) {
			return answer(c, http.StatusOK, ticket)
		}
	}
	if err := a.checkPolicy(c, policy); err != nil {
		return err
	}
	return problem.New(wire.CodeNotFound, "the policy %s has no ticket %q", policy, key)
}

func (a *ticketsAPI) listTickets(c *call) (err error) {
	req := protocol.TicketsRequest{Policy: c.query.Get("policy"), State: wire.TicketState(c.query.Get("state")), Level: c.query.Get("level")}
	if req.Limit, err = c.limit(); err != nil {
		return err
	}
	if req.State != "" && !slices.Contains(wire.TicketStates[:], req.State) {
		return problem.Field(wire.CodeInvalid, "state", "must be open, acked, paused or resolved")
	}
	if err := wire.CheckText("level", req.Level); err != nil {
		return err
	}
	if after := c.query.Get("after"); after != "" {
		rank, err := base64.RawURLEncoding.DecodeString(after)
		if err != nil || json.Unmarshal(rank, &req.After) != nil || req.After == nil ||
			!wire.ValidName(req.After.Policy) || wire.CheckText("key", req.After.Key) != nil {
			return errCursor
		}
	}
	if req.Policy != "" {
		if err := a.checkPolicy(c, req.Policy); err != nil {
			return err
		}
	}
	if req.Policies = c.caller.Policies; c.caller.Narrowed() && len(req.Policies) == 0 {
		return answer(c, http.StatusOK, wire.TicketList{Tickets: []wire.Ticket{}})
	}
	pages, err := query.AskAll(c.ctx, a.env.Broker, protocol.QueryTickets, func(int) protocol.TicketsRequest { return req })
	if err != nil {
		return err
	}
	tickets, more := mergePages(pages, req.Limit,
		func(p protocol.TicketsPage) ([]wire.Ticket, bool) { return p.Tickets, p.More },
		func(a, b wire.Ticket) int { return protocol.RankOf(&a).Compare(protocol.RankOf(&b)) })
	list := wire.TicketList{Tickets: tickets}
	if more {
		rank, err := json.Marshal(protocol.RankOf(&tickets[len(tickets)-1]))
		if err != nil {
			return err
		}
		list.Next = base64.RawURLEncoding.EncodeToString(rank)
	}
	return answer(c, http.StatusOK, list)
}

// ticketCounts counts every shard's tickets by policy.
func ticketCounts(ctx context.Context, b *broker.Broker) (map[string]wire.TicketCounts, error) {
	shards, err := query.AskAll(ctx, b, protocol.QueryTicketCounts, func(int) protocol.None { return protocol.None{} })
	if err != nil {
		return nil, err
	}
	total := map[string]wire.TicketCounts{}
	for _, counts := range shards {
		for policy, n := range counts {
			total[policy] = total[policy].Plus(n)
		}
	}
	return total, nil
}

func (a *ticketsAPI) listPolicies(c *call) error {
	counts, uncounted := ticketCounts(c.ctx, a.env.Broker)
	list := wire.PolicyList{Policies: []wire.PolicyStatus{}}
	for name, policy := range a.env.Config.Current().Policies() {
		if !c.caller.SeesPolicy(name) {
			continue
		}
		status := wire.PolicyStatus{Name: name, Calendar: policy.Calendar}
		if policy.Repeat != 0 {
			status.Repeat = policy.Repeat.String()
		}
		for _, level := range policy.Levels {
			status.Levels = append(status.Levels, wire.PolicyLevel{Name: level.Name, After: level.After.String(), Priority: level.Priority, Breach: level.Breach})
		}
		if uncounted == nil {
			status.Tickets = new(counts[name])
		}
		list.Policies = append(list.Policies, status)
	}
	return answer(c, http.StatusOK, list)
}

func (a *ticketsAPI) getSLAReport(c *call) error {
	since, badSince := c.time("since")
	until, badUntil := c.time("until")
	req := wire.SLARequest{Policy: c.query.Get("policy"), Since: since, Until: until, By: c.query.Get("by")}
	_, badRequest := sla.NewTally(req)
	if err := cmp.Or(badSince, badUntil, badRequest, wire.CheckText("policy", req.Policy)); err != nil {
		return err
	}
	if c.caller.Narrowed() && req.Policy == "" {
		return problem.Field(wire.CodeInvalid, "policy", "is required of a token that reaches only what it names")
	} else if !c.caller.SeesPolicy(req.Policy) {
		return a.checkPolicy(c, req.Policy)
	}
	ctx, cancel := context.WithTimeout(c.ctx, reportTimeout)
	defer cancel()
	tallies, err := query.AskAll(ctx, a.env.Broker, protocol.QuerySLA, func(int) wire.SLARequest { return req })
	if err != nil {
		return err
	}
	report, err := sla.Merge(tallies...)
	if err == nil && len(report.Rows) == 0 && req.Policy != "" { // outcomes outlive their policy, so this comes last
		err = a.checkPolicy(c, req.Policy)
	}
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, report)
}

// escalatorStatus adds up the shards' due events, and lists each of their problems once.
func escalatorStatus(ctx context.Context, b *broker.Broker) (*wire.DueStatus, []string) {
	shards, err := query.AskAll(ctx, b, protocol.QueryEscalatorStatus, func(int) protocol.None { return protocol.None{} })
	var due wire.DueStatus
	var problems []string
	for _, shard := range shards {
		due = wire.DueStatus{Waiting: due.Waiting + shard.Due.Waiting, LagSeconds: max(due.LagSeconds, shard.Due.LagSeconds)}
		problems = append(problems, shard.Problems...)
	}
	slices.Sort(problems)
	problems = slices.Compact(problems)
	if err != nil { // counting the tickets reports the same failure
		return nil, problems
	}
	return &due, problems
}
