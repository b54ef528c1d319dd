package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func routeCommand(c *cli) *cobra.Command {
	type call func(client.Routes, context.Context, string) (wire.Done, error)
	order := func(verb, short string, send call, said func(route string, affected int) string) *cobra.Command {
		return c.talks(&cobra.Command{
			Use:               verb + " ROUTE",
			Short:             short,
			Example:           "  sluice route " + verb + " sms",
			Args:              takes(1, 1),
			ValidArgsFunction: completeFirst(c, routeNames),
			RunE: func(cmd *cobra.Command, args []string) error {
				done, err := send(c.api.Routes, cmd.Context(), args[0])
				return showDone(c.terminal, done, err, said(args[0], done.Affected))
			},
		})
	}
	cmd := group("route", "Pause, resume, make, change or test a route",
		order("pause", "Stop a route from sending; it still accepts messages, which wait", client.Routes.Pause,
			func(route string, _ int) string { return "Paused " + route + "." }),
		order("resume", "Let a paused route send again", client.Routes.Resume,
			func(route string, _ int) string { return "Resumed " + route + "." }),
		order("enable", "Put a route's disabled connectors back in use", client.Routes.Enable, sayEnabled))
	cmd.AddCommand(routeEditCommands(c)...)
	cmd.Example = "  sluice route pause sms\n  sluice route resume sms\n  sluice route enable sms"
	return cmd
}

func sayEnabled(route string, connectors int) string {
	if connectors == 0 {
		return "No connector of " + route + " was disabled."
	}
	return "Enabled " + counted(connectors, "connector") + " of " + route + "."
}

// showDone prints the outcome of an order about a route; said is for when it has been carried out.
func showDone(term *terminal, done wire.Done, err error, said string) error {
	if err != nil {
		return err
	}
	return result(term, done, func() { sayDone(term, done, said) })
}

func sayDone(term *terminal, done wire.Done, said string) {
	if !done.Confirmed {
		term.linef("The order is stored and will be carried out, but no dispatcher has finished it yet. `sluice status` shows whether one is running.")
		return
	}
	term.linef("%s", said)
	if done.Underway > 0 {
		term.linef("For %s a request is under way, and may arrive.", counted(done.Underway, "message"))
	}
}
