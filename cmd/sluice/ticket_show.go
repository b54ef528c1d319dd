package main

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func ticketShowCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "show POLICY KEY",
		Short:             "Show a ticket and its history",
		Example:           "  sluice ticket show support T-17",
		Args:              takes(2, 2),
		ValidArgsFunction: completeFirst(c, policyNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := c.api.Tickets.Get(cmd.Context(), args[0], args[1])
			if err != nil {
				return adviseTicket(err)
			}
			return result(c.terminal, t, func() { showTicket(c.terminal, t) })
		},
	})
}

func showTicket(term *terminal, t wire.Ticket) {
	facts := term.table()
	facts.fact("Ticket", t.Key)
	facts.fact("Policy", t.Policy)
	facts.fact("State", string(t.State))
	facts.fact("Summary", t.Summary)
	facts.fact("Level", t.Level)
	facts.fact("Priority", priority(t.Priority))
	facts.fact("Opened", moment(t.OpenedAt))
	if !t.NextDueAt.IsZero() {
		facts.fact("Next level", t.NextLevel+" at "+moment(t.NextDueAt))
	}
	facts.fact("Time used", clockTime(t.ElapsedSeconds))
	facts.fact("SLA", slaOf(t))
	facts.fact("Until", moment(t.Until))
	facts.fact("Resolved", moment(t.ResolvedAt))
	facts.fact("Data", string(t.Data))
	facts.end()
	term.section(len(t.History), []string{"WHEN", "WHAT"}, func(history *table) {
		for _, e := range t.History {
			what := strings.TrimSpace(e.Event + " " + cmp.Or(e.Level, e.Note, e.ToPolicy))
			if e.By != "" {
				what += " by " + e.By
			}
			if e.Count > 1 {
				what += fmt.Sprintf(" (%d times)", e.Count)
			}
			history.row(localTime(e.At), what)
		}
	})
}

// slaOf is empty for a ticket whose policy has no breach level.
func slaOf(t wire.Ticket) string {
	switch {
	case t.Breached:
		return "breached"
	case t.RemainingSeconds == nil:
		return ""
	case t.State == wire.TicketResolved:
		return "met"
	}
	return clockTime(*t.RemainingSeconds) + " left"
}

func ticketListCommand(c *cli) *cobra.Command {
	var filter client.TicketFilter
	var limit listLimit
	cmd := &cobra.Command{
		Use:   "list [POLICY]",
		Short: "List tickets, most urgent first",
		Example: `  sluice ticket list
  sluice ticket list support --state open --level urgent
  sluice ticket list --json | jq -r '.tickets[].key'`,
		Args:              takes(0, 1),
		ValidArgsFunction: completeFirst(c, policyNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if filter.Policy != "" {
					return misuse("name the policy once")
				}
				filter.Policy = args[0]
			}
			return printList(c.terminal, limit, listing[wire.Ticket]{
				key: "tickets", none: "No tickets.", head: []string{"POLICY", "KEY", "STATE", "LEVEL", "OPENED", "NEXT", "SLA", "SUMMARY"},
				items: func(most int) iter.Seq2[wire.Ticket, error] { return c.api.Tickets.List(cmd.Context(), filter, most) },
				row: func(t wire.Ticket) []string {
					next := strings.TrimSpace(t.NextLevel + " " + relative(t.NextDueAt))
					if !t.Until.IsZero() {
						next = "resumes " + relative(t.Until)
					}
					return []string{t.Policy, t.Key, string(t.State), t.Level, relative(t.OpenedAt), next, slaOf(t), brief(t.Summary)}
				},
			})
		},
	}
	cmd.Flags().StringVar(&filter.Policy, "policy", "", "only those of this `policy`")
	choiceFlag(cmd, &filter.State, "state", "only those in this state", wire.TicketStates[:]...)
	cmd.Flags().StringVar(&filter.Level, "level", "", "only those at this `level`")
	limit.add(cmd)
	return c.talks(cmd)
}
