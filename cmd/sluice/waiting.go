package main

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func waitingCommand(c *cli) *cobra.Command {
	var filter client.MessageFilter
	var limit listLimit
	cmd := &cobra.Command{
		Use:   "waiting ROUTE",
		Short: "List a route's waiting messages, oldest first",
		Example: `  sluice waiting sms
  sluice waiting sms --to +15550100
  sluice waiting sms --tag spring --json | jq '.messages[].payload'`,
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "to", "id", "tag"); err != nil {
				return err
			}
			return printList(c.terminal, limit, listing[wire.MessageStatus]{
				key: "messages", none: "No waiting message matches.", row: waitingRow,
				head: []string{"ID", "TO", "TAG", "ACCEPTED", "ATTEMPTS", "NEXT ATTEMPT", "LAST FAILURE"},
				items: func(most int) iter.Seq2[wire.MessageStatus, error] {
					return c.api.Messages.Waiting(cmd.Context(), args[0], filter, most)
				},
			})
		},
	}
	cmd.Flags().StringVar(&filter.To, "to", "", "those for this `recipient`")
	cmd.Flags().StringVar(&filter.ID, "id", "", "those with this `id`")
	cmd.Flags().StringVar(&filter.Tag, "tag", "", "those with this `tag`")
	limit.add(cmd)
	return c.talks(cmd)
}

func waitingRow(m wire.MessageStatus) []string {
	next, failure := relative(m.NextAttemptAt), ""
	if m.InFlight {
		next = "under way"
	}
	if m.LastFailure != nil {
		failure = brief(describeFailure(m.LastFailure))
	}
	return []string{m.ID, m.To, m.Tag, relative(m.AcceptedAt), count(m.Attempts), next, failure}
}
