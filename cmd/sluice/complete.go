package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// completeRoute offers the server's routes for a first argument.
func (c *cli) completeRoute(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 && c.connectBriefly(cmd) {
		for route, err := range c.api.Routes.List(cmd.Context(), client.RouteFilter{}, 0) {
			if err == nil {
				names = offer(names, route.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completePolicy offers the server's policies for a first argument.
func (c *cli) completePolicy(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 && c.connectBriefly(cmd) {
		policies, _ := c.api.Tickets.Policies(cmd.Context()) // with no server there is nothing to offer
		for _, policy := range policies {
			names = offer(names, policy.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// offer passes on to the shell only what can be a name.
func offer(names []string, name string) []string {
	if wire.ValidName(name) {
		return append(names, name)
	}
	return names
}

func (c *cli) connectBriefly(cmd *cobra.Command) bool {
	err := readEnvironment(cmd.Flags())
	c.options.Timeout = time.Second
	return err == nil && c.connect() == nil
}
