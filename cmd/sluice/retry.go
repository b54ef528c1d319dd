package main

import (
	"math"

	"github.com/spf13/cobra"
)

func retryCommand(c *cli) *cobra.Command {
	var f selectionFlags
	cmd := &cobra.Command{
		Use:   "retry ROUTE [ID...]",
		Short: "Retry now the messages that wait for a retry",
		Long: `End the delay of messages that wait for a retry: those named, those that match the flags, or else all.

They still keep to the route's limits, and each request uses one of a message's attempts.
For messages that have none left, see: sluice dead replay`,
		Example: `  sluice retry sms
  sluice retry sms --to +15550100 --since 2h
  sluice retry sms otp-17 --to +15550100`,
		Args:              takes(1, math.MaxInt),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			which, err := f.selectionOrAll(args[1:])
			if err != nil {
				return err
			}
			done, err := c.api.Messages.Retry(cmd.Context(), args[0], which)
			if err := showDone(c.terminal, done, err, "Retrying "+counted(done.Affected, "message")+" now."); err != nil {
				return err
			}
			if err := missedIDs(which, done, "message that waits for a retry"); err != nil {
				return advise(err, "`sluice status %s ID` shows where a message stands; give its recipient with --to.", args[0])
			}
			return nil
		},
	}
	f.add(cmd, "were accepted")
	return c.talks(cmd)
}
