package main

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

func deadCommand(c *cli) *cobra.Command {
	cmd := group("dead", "List, replay or drop the messages that could not be delivered",
		deadListCommand(c), deadReplayCommand(c), deadDropCommand(c))
	cmd.Example = "  sluice dead list sms\n  sluice dead replay sms"
	return cmd
}

func deadListCommand(c *cli) *cobra.Command {
	var limit listLimit
	cmd := &cobra.Command{
		Use:   "list ROUTE",
		Short: "List a route's dead letters, oldest first, with their reasons",
		Example: `  sluice dead list sms
  sluice dead list sms --json | jq '.dead[].payload'
  sluice dead list orders --json | jq -r '.dead[0].payload_base64' | base64 -d > order.pb`,
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			return printList(c.terminal, limit, listing[wire.MessageStatus]{
				key: "dead", none: "No dead letters.", head: []string{"ID", "TO", "TAG", "ATTEMPTS", "DIED", "REASON"},
				items: func(most int) iter.Seq2[wire.MessageStatus, error] {
					return c.api.Dead.List(cmd.Context(), args[0], most)
				},
				row: func(m wire.MessageStatus) []string {
					return []string{m.ID, m.To, m.Tag, count(m.Attempts), relative(m.EndedAt), brief(whyDead(m))}
				},
			})
		},
	}
	limit.add(cmd)
	return c.talks(cmd)
}

func deadReplayCommand(c *cli) *cobra.Command {
	var f selectionFlags
	var routes, tenant string
	cmd := &cobra.Command{
		Use:   "replay ROUTE [ID...]",
		Short: "Send dead letters again: those named, those that match the flags, or else all",
		Example: `  sluice dead replay sms
  sluice dead replay sms --tag spring --since 2h
  sluice dead replay sms otp-17 --to +15550100
  sluice dead replay --routes 'mail-*' --since '2027-03-01 09:00' --until '2027-03-01 11:30'`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch byPattern, byTenant := cmd.Flags().Changed("routes"), cmd.Flags().Changed("tenant"); {
			case !byPattern && !byTenant:
				return takes(1, math.MaxInt)(cmd, args)
			case byPattern && (routes == "" || len(args) > 0):
				return misuse("--routes takes one pattern in place of a route and ids; quote it, as in --routes 'mail-*'")
			case byTenant && (tenant == "" || len(args) > 0):
				return misuse("--tenant takes one name in place of a route and ids")
			}
			return nil
		},
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if routes != "" || tenant != "" {
				return replayRoutes(cmd.Context(), c, routes, tenant, &f)
			}
			which, err := f.selectionOrAll(args[1:])
			if err != nil {
				return err
			}
			done, err := c.api.Dead.Replay(cmd.Context(), args[0], which)
			return showSelected(c.terminal, which, done, err, "Replayed")
		},
	}
	cmd.Flags().StringVar(&routes, "routes", "", "in place of ROUTE, every route that matches this `pattern`; * stands for any characters")
	cmd.Flags().StringVar(&tenant, "tenant", "", "in place of ROUTE, every route of this `tenant`")
	f.add(cmd, "died")
	return c.talks(cmd)
}

func replayRoutes(ctx context.Context, c *cli, pattern, tenant string, f *selectionFlags) error {
	which, err := f.selectionOrAll(nil)
	if err != nil {
		return err
	}
	replayed, err := c.api.Dead.ReplayRoutes(ctx, wire.RoutesSelection{Routes: pattern, Tenant: tenant, Selection: which})
	if err != nil {
		return err
	}
	said := fmt.Sprintf("Replayed %s of %s.", counted(replayed.Affected, "dead letter"), counted(replayed.Routes, "route"))
	return result(c.terminal, replayed, func() { sayDone(c.terminal, replayed.Done, said) })
}

func deadDropCommand(c *cli) *cobra.Command {
	var f selectionFlags
	cmd := &cobra.Command{
		Use:   "drop ROUTE [ID...]",
		Short: "Delete dead letters for good: those named, those that match the flags, or with --all every one",
		Example: `  sluice dead drop sms otp-17 --to +15550100
  sluice dead drop sms --tag spring
  sluice dead drop sms --until 30d
  sluice dead drop sms --all`,
		Args:              takes(1, math.MaxInt),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			which, err := f.selection(args[1:])
			if err != nil {
				return err
			}
			done, err := c.api.Dead.Drop(cmd.Context(), args[0], which)
			return showSelected(c.terminal, which, done, err, "Dropped")
		},
	}
	f.add(cmd, "died")
	return c.talks(cmd)
}

func showSelected(term *terminal, which wire.Selection, done wire.Done, err error, past string) error {
	if err := showDone(term, done, err, past+" "+counted(done.Affected, "dead letter")+"."); err != nil {
		return err
	}
	if err := missedIDs(which, done, "dead letter"); err != nil {
		return advise(err, "`sluice dead list` shows their ids and recipients; give a recipient with --to.")
	}
	return nil
}
