// Sluice delivers messages as fast as their receivers allow and no faster, and escalates tickets
// that no one attends to. This command runs the services and talks to them; see docs/cli.md.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // zones must not depend on the machine

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:]))
}

func run(ctx context.Context, args []string) (status int) {
	c := newCLI(os.Stdin, os.Stdout, os.Stderr)
	root := rootCommand(c)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err = errors.Join(err, c.finish()); err != nil {
		return reportError(ctx, c.terminal, cmd, c.adviseUnknownName(ctx, err))
	}
	return 0
}

func rootCommand(c *cli) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group("sluice", "Deliver messages at the rate that receivers allow, and escalate unattended tickets")
	root.Example = `  sluice demo                          # see it work
  sluice init && sluice serve          # run it
  sluice send hello '{"text": "Hi"}'   # in another terminal
  sluice status`
	root.Version = buildVersion()
	root.SetVersionTemplate("sluice {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) }
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return misuseError{err} })

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Run:", serveCommand(c.terminal), demoCommand(c), exportCommand(c), importCommand(c))
	section("Configure:", initCommand(c), checkCommand(c), applyCommand(c), tokenCommand(c), auditCommand(c))
	section("Messages:", sendCommand(c), publishCommand(c), statusCommand(c), logCommand(c), waitingCommand(c), routeCommand(c),
		cancelCommand(c), retryCommand(c), resendCommand(c), deadCommand(c))
	section("Tickets:", ticketCommand(c), onCallCommand(c))
	root.AddCommand(versionCommand(c))

	// Cobra's own would answer an unknown shell with its help, and success.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = cobra.ArbitraryArgs, refuseUnknown
	}
	return root
}
