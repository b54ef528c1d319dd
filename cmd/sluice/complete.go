package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// completeFirst offers, for a command's first argument, the names that list finds on the server. With no server there are none.
func completeFirst(c *cli, list func(context.Context, *client.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		err := readEnvironment(cmd.Flags())
		c.options.Timeout = time.Second
		if len(args) == 0 && err == nil && c.connect() == nil {
			// The shell is given only what can be a name.
			names = slices.DeleteFunc(list(cmd.Context(), c.api), func(name string) bool { return !wire.ValidName(name) })
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func routeNames(ctx context.Context, api *client.Client) (names []string) {
	for route, err := range api.Routes.List(ctx, client.RouteFilter{}, 0) {
		if err == nil {
			names = append(names, route.Name)
		}
	}
	return names
}

func policyNames(ctx context.Context, api *client.Client) (names []string) {
	policies, _ := api.Tickets.Policies(ctx)
	for _, policy := range policies {
		names = append(names, policy.Name)
	}
	return names
}

func scheduleNames(ctx context.Context, api *client.Client) (names []string) {
	list, _ := api.OnCall.Schedules(ctx)
	for _, schedule := range list.Schedules {
		names = append(names, schedule.Name)
	}
	return names
}
