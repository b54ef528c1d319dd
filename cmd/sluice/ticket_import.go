package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

func ticketImportCommand(c *cli) *cobra.Command {
	var tickets records.Tickets
	var file fileFlags
	var path string
	var notify, dryRun bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Submit a file of ticket commands",
		Long: `Submit a file of ticket commands: JSON lines, a JSON array or CSV; - is standard input.

A CSV's columns are action, policy, policies, key, at, until, by, summary, data, quiet and to_policy.
Only key is required: with no action column every row is an open. Any other column goes into data.

The file is checked whole before anything is sent, and running it again leaves the tickets as one
run does. Tickets that are overdue get their level with no notices, unless --notify is given.`,
		Example: `  sluice ticket import backlog.csv --policy support --zone Europe/Berlin --dry-run
  sluice ticket import backlog.csv --policy support --date-order dmy
  sluice ticket import commands.ndjson --notify`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			switch {
			case (len(args) == 1) == (path != ""):
				return misuse("name one file; write: sluice ticket import FILE")
			case notify && tickets.Quiet && cmd.Flags().Changed("quiet"):
				return misuse("give either --quiet or --notify")
			case path == "":
				path = args[0]
			}
			src, done, err := openSource(ctx, c, path, file)
			if err != nil {
				return err
			}
			defer done()
			var policies []string
			if !dryRun {
				// A token that may only submit cannot look; any other trouble shows when the file is sent.
				policies = policyNames(ctx, c.api.WithTimeout(glance))
			}
			tickets.Quiet = tickets.Quiet && !notify
			tickets.Check = func(_ int, command *wire.Command) error {
				if err := checkPolicies(command, policies); policies != nil && err != nil {
					return err
				}
				return command.Accept(time.Now())
			}
			spool, err := tickets.Spool(src)
			if err != nil {
				return unsent(ctx, err)
			}
			defer spool.Close()
			if dryRun {
				return printSpool(c.terminal, spool)
			}
			if err := upload(ctx, c.terminal, src.Name, spool, "command", c.patient(cmd, fileTimeout).Tickets.CommandLines); err != nil {
				return err
			}
			return result(c.terminal, map[string]int{"accepted": spool.Count}, func() {
				c.linef("Accepted %s.", counted(spool.Count, "command"))
				c.notef("See the tickets with: sluice ticket list")
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&path, "file", "f", "", "the `file`, as for sluice send")
	flags.StringVar(&tickets.Policy, "policy", "", "the `policy` of commands that name none")
	flags.BoolVar(&tickets.Quiet, "quiet", true, "send no notices for the levels that are overdue already")
	flags.BoolVar(&notify, "notify", false, "the same as --quiet=false")
	flags.BoolVar(&dryRun, "dry-run", false, "print each command as a JSON line and send nothing; needs no server")
	file.add(cmd)
	return c.talks(cmd)
}
