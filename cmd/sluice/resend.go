package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func resendCommand(c *cli) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "resend ROUTE ID",
		Short: "Send a message that has ended once more",
		Long: `Send a copy of a message that has ended, under a new webhook-id, so that its receiver takes it for a new one.

Its payload must be held: that of a dead letter is, and any other only under history: { payloads: true }.
The request is made once. If its answer is lost, the command says so, and does not try again.`,
		Example:           `  sluice resend sms otp-17 --to +15550100`,
		Args:              takes(2, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			route, ref := args[0], wire.Ref{To: to, ID: args[1]}
			accepted, err := c.api.Messages.Resend(cmd.Context(), route, ref)
			switch {
			case err == nil:
				return result(c.terminal, accepted, func() { c.linef("Accepted a copy of %s.", ref.ID) })
			case !errors.Is(err, client.ErrUnconfirmed):
				return adviseRecipient(err)
			}
			return advise(err, "The copy may have been accepted. Before you resend it again, look with: %s", statusCommandFor(route, ref))
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the message's `recipient`")
	return c.talks(cmd)
}
