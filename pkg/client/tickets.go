package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/sluice/sluice/pkg/wire"
)

const ticketsPath = "/v1/tickets"

// Tickets has the calls about tickets and their policies.
type Tickets struct{ api *api }

// Command opens, acks, resolves or otherwise changes tickets, and returns once the commands are on disk. If one is
// refused, none is taken. One that has no At takes effect when it arrives, and again if a retry arrives too; so give it
// an At if it must not undo what others have done meanwhile.
func (t Tickets) Command(ctx context.Context, commands ...wire.Command) error {
	if len(commands) == 0 {
		return nil
	}
	var lines []byte
	for i := range commands {
		line, err := marshalLine(&commands[i])
		// Marshalling replaces bytes that are not UTF-8, which could make two keys into one.
		if err = cmp.Or(err, wire.CheckText("key", commands[i].Key)); err != nil {
			return invalidItem(err, i)
		}
		lines = append(lines, line...)
	}
	_, err := t.CommandLines(ctx, lines)
	return err
}

// CommandLines is [Tickets.Command] for commands that are JSON lines already. The answer's IDs are their keys.
func (t Tickets) CommandLines(ctx context.Context, lines []byte) (wire.Accepted, error) {
	return submit(ctx, t.api, ticketsPath, lines)
}

// Get returns one ticket, with its data and history.
func (t Tickets) Get(ctx context.Context, policy, key string) (wire.Ticket, error) {
	return get[wire.Ticket](ctx, t.api, ticketsPath+"/"+wire.PathSegment(policy)+"/"+wire.PathSegment(key))
}

// TicketFilter narrows a list of tickets. An empty field matches all.
type TicketFilter struct {
	Policy, Level string
	State         wire.TicketState
}

// List yields tickets, most urgent first: at most limit, unless that is 0.
func (t Tickets) List(ctx context.Context, f TicketFilter, limit int) iter.Seq2[wire.Ticket, error] {
	filter := []string{"policy", f.Policy, "state", string(f.State), "level", f.Level}
	return list(ctx, t.api, ticketsPath, filter, limit, func(p wire.TicketList) ([]wire.Ticket, string) { return p.Tickets, p.Next })
}

// Policies returns every policy, by name, with its levels and its counts of tickets.
func (t Tickets) Policies(ctx context.Context) ([]wire.PolicyStatus, error) {
	answer, err := get[wire.PolicyList](ctx, t.api, "/v1/policies")
	return answer.Policies, err
}

// Report says how many resolved tickets met their SLA, and how long they took.
func (t Tickets) Report(ctx context.Context, r wire.SLARequest) (wire.SLAReport, error) {
	return get[wire.SLAReport](ctx, t.api, "/v1/reports/sla", "policy", r.Policy, "since", timeParam(r.Since), "until", timeParam(r.Until), "by", r.By)
}
