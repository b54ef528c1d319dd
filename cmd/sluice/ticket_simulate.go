package main

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator"
)

func ticketSimulateCommand(c *cli) *cobra.Command {
	var file fileFlags
	var tickets records.Tickets
	var configFile string
	cmd := &cobra.Command{
		Use:   "simulate COMMANDS",
		Short: "Try a policy on a file of ticket commands, with no server",
		Long: `Run a file of ticket commands on a virtual clock, then on until every running ticket is at its
last level, and print each due event as a JSON line. The file is as for "sluice ticket import".`,
		Example: `  sluice ticket simulate --config sluice.yaml last-year.ndjson
  sluice ticket simulate tickets.csv --policy support | jq -r .level | sort | uniq -c`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return withCommands(ctx, c, configFile, args[0], file, tickets, func(cfg *config.Config, commands iter.Seq2[wire.Command, error]) error {
				return escalator.Simulate(cfg, commands, func(event wire.DueEvent) error {
					return cmp.Or(ctx.Err(), writeJSON(c.out, event))
				})
			})
		},
	}
	configFlag(cmd, &configFile)
	cmd.Flags().StringVar(&tickets.Policy, "policy", "", "the `policy` of commands that name none")
	file.add(cmd)
	return c.prints(cmd)
}

// withCommands calls run with a config and a file's commands. It also checks that the config has their policies.
func withCommands(ctx context.Context, c *cli, configFile, path string, file fileFlags, tickets records.Tickets,
	run func(*config.Config, iter.Seq2[wire.Command, error]) error) error {
	cfg, err := loadConfig(configPath(configFile, nil))
	if err != nil {
		return err
	}
	src, done, err := openSource(ctx, c, path, file)
	if err != nil {
		return err
	}
	defer done()
	known := slices.Sorted(maps.Keys(cfg.Policies))
	check := tickets.Check
	tickets.Check = func(line int, command *wire.Command) error {
		if err := checkPolicies(command, known); err != nil || check == nil {
			return err
		}
		return check(line, command)
	}
	err = run(cfg, tickets.Commands(src))
	return cmp.Or(context.Cause(ctx), err)
}

func checkPolicies(command *wire.Command, known []string) error {
	for _, name := range command.PolicyNames {
		if !slices.Contains(known, name) {
			return unknownName("policy", name, known)
		}
	}
	return nil
}
