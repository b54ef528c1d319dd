package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

func cancelCommand(c *cli) *cobra.Command {
	var f selectionFlags
	cmd := &cobra.Command{
		Use:   "cancel ROUTE [ID]",
		Short: "Cancel waiting messages",
		Long: `Cancel one waiting message, those of a route that match the flags, or with --all every one.

Cancelling by its id a message that was delivered is a failure.`,
		Example: `  sluice cancel sms otp-17 --to +15550100
  sluice cancel sms --tag spring
  sluice cancel sms --to +15550100 --since 2h`,
		Args:              takes(1, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			which, err := f.selection(args[1:])
			if err != nil {
				return err
			}
			if len(which.Messages) > 0 {
				return cancelOne(cmd.Context(), c, args[0], which.Messages[0])
			}
			done, err := c.api.Messages.CancelSelected(cmd.Context(), args[0], which)
			return showDone(c.terminal, done, err, "Cancelled "+counted(done.Affected, "message")+".")
		},
	}
	f.add(cmd, "were accepted")
	return c.talks(cmd)
}

func cancelOne(ctx context.Context, c *cli, route string, ref wire.Ref) error {
	answer, err := c.api.Messages.Cancel(ctx, route, ref)
	if err != nil {
		return adviseRecipient(err)
	}
	said := fmt.Sprintf("%s is %s.", ref.ID, answer.State)
	if err := result(c.terminal, answer, func() { sayDone(c.terminal, answer.Done, said) }); err != nil || answer.State != wire.MessageDelivered {
		return err
	}
	return fmt.Errorf("too late to cancel %s", ref.ID)
}
