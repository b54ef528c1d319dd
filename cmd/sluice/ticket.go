package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

func ticketCommand(c *cli) *cobra.Command {
	cmd := group("ticket", "Open, attend to and look at tickets",
		actionCommand(c, wire.ActionOpen, "Start a ticket's clock, or update its summary and data",
			`--summary 'Printer on fire' --data '{"assignee": "ann@example.com"}'`),
		actionCommand(c, wire.ActionAck, "Say that someone has a ticket, which stops its notices", "--until 2h --by ann"),
		actionCommand(c, wire.ActionPause, "Stop a ticket's clock, as it waits on others", "--until '2027-03-08 09:00'"),
		actionCommand(c, wire.ActionResume, "End an ack or a pause", "--json"),
		actionCommand(c, wire.ActionResolve, "End a ticket's ladder", "--at 2027-03-01T17:30:00Z"),
		actionCommand(c, wire.ActionReopen, "Carry on with a resolved ticket, from the time that it had used", "--by ann"),
		actionCommand(c, wire.ActionTouch, "Open a ticket, or set its clock back to zero", "--summary 'No nightly backup'"),
		actionCommand(c, wire.ActionMove, "Carry on with a ticket under another policy", "--by ann"),
		ticketShowCommand(c), ticketListCommand(c), ticketReportCommand(c), ticketImportCommand(c), ticketSimulateCommand(c))
	cmd.Example = `  sluice ticket open support T-17 --summary 'Printer on fire'
  sluice ticket list --state open
  sluice ticket ack support T-17`
	return cmd
}

func actionCommand(c *cli, action wire.Action, short, exampleFlags string) *cobra.Command {
	command := wire.Command{Action: action}
	var at, until, data string
	var dates records.Dates
	use, example, arguments := " POLICY[,POLICY...] KEY", "support T-17", 2
	if action == wire.ActionMove {
		use, example, arguments = " POLICY KEY TO_POLICY", "support T-17 urgent", 3
	}
	cmd := &cobra.Command{
		Use:               string(action) + use,
		Short:             short,
		Example:           fmt.Sprintf("  sluice ticket %[1]s %[2]s\n  sluice ticket %[1]s %[2]s %[3]s", action, example, exampleFlags),
		Args:              takes(arguments, arguments),
		ValidArgsFunction: completeFirst(c, policyNames),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			command.Policy, command.Key = args[0], args[1]
			if action == wire.ActionMove {
				command.ToPolicy = args[2]
			} else if strings.Contains(command.Policy, ",") {
				command.Policy, command.Policies = "", strings.Split(strings.ReplaceAll(command.Policy, " ", ""), ",")
			}
			if command.At, err = pastTime(dates, at, time.Now()); err != nil {
				return misuse("--at: %v; or write how long ago, as in 2h", err)
			}
			if command.Until, err = timeFlag("until", until, dates, time.Now()); err != nil {
				return err
			}
			if data != "" {
				if command.Data = json.RawMessage(strings.TrimSpace(data)); wire.CheckJSON(command.Data) != nil {
					return misuse(`--data must be a JSON object, such as '{"team": "ops"}'; check your shell's quoting`)
				}
			}
			if err := command.Validate(); err != nil {
				return misuseError{err}
			}
			return submitCommand(cmd.Context(), c, command)
		},
	}
	flags := cmd.Flags()
	switch action {
	case wire.ActionOpen, wire.ActionTouch:
		flags.StringVar(&command.Summary, "summary", "", "a line of `text` for people")
		flags.StringVar(&data, "data", "", "a JSON `object` for the policy's templates")
		flags.BoolVar(&command.Quiet, "quiet", false, "send no notices for the levels that are overdue already")
	case wire.ActionAck, wire.ActionPause:
		flags.StringVar(&until, "until", "", "end it at this `time`, or this long from now, as in 2h")
	default:
	}
	flags.StringVar(&at, "at", "", "the `time` at which it happened, or how long ago, as in 2h (default now)")
	flags.StringVar(&command.By, "by", "", "`who` did it, for the ticket's history")
	dateFlags(cmd, &dates)
	return c.talks(cmd)
}

// submitCommand submits a command and shows each ticket as it then stands.
func submitCommand(ctx context.Context, c *cli, command wire.Command) error {
	if err := c.api.Tickets.Command(ctx, command); err != nil {
		return unplaced(err)
	}
	for one := range command.Each {
		if err := showCommanded(ctx, c, one, len(command.Policies) > 1); err != nil {
			return err
		}
	}
	return nil
}

func showCommanded(ctx context.Context, c *cli, command *wire.Command, namePolicy bool) error {
	accepted := wire.Accepted{IDs: []string{command.Key}}
	t, err := c.api.WithTimeout(glance).Tickets.Get(ctx, command.Policy, command.Key)
	switch {
	case hasCode(err, wire.CodeNotFound) && !command.At.IsZero():
		return result(c.terminal, accepted, func() {
			c.linef("%s has no ticket %s yet. The %s is kept for 7 days, in case its open is still to come.", command.Policy, command.Key, command.Action)
		})
	case hasCode(err, wire.CodeNotFound):
		return adviseTicket(err)
	case err != nil: // the token may only submit, or no escalator is running
		return result(c.terminal, accepted, func() { c.linef("Accepted: %s %s.", command.Action, command.Key) })
	}
	return result(c.terminal, t, func() {
		if namePolicy {
			fmt.Fprint(c.out, command.Policy+": ")
		}
		switch {
		case command.Action == wire.ActionMove && t.Policy == command.ToPolicy:
			c.linef("%s is %s under %s, having used %s.", t.Key, t.State, t.Policy, clockTime(t.ElapsedSeconds))
		case !t.NextDueAt.IsZero():
			c.linef("%s is %s, and reaches %s at %s.", t.Key, t.State, t.NextLevel, moment(t.NextDueAt))
		case !t.Until.IsZero():
			c.linef("%s is %s until %s.", t.Key, t.State, moment(t.Until))
		case t.State == wire.TicketOpen && t.Level != "":
			c.linef("%s is %s, and has reached %s.", t.Key, t.State, t.Level)
		default:
			c.linef("%s is %s.", t.Key, t.State)
		}
		for i, e := range t.History {
			if e.Event == "ignored" && (e.At.Equal(command.At) || command.At.IsZero() && i == len(t.History)-1) {
				c.notef("Its history says: %s", e.Note)
			}
		}
	})
}

func adviseTicket(err error) error {
	if hasCode(err, wire.CodeNotFound) {
		return advise(err, "`sluice ticket list` shows the tickets, and `sluice ticket open` starts one.")
	}
	return err
}
