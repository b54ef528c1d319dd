package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

type sendFlags struct {
	messageFlags
	wait   bool
	config string
}

func sendCommand(c *cli) *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send ROUTE [PAYLOAD]",
		Short: "Send a message, or a file of them",
		Long: `Send one message, whose payload is JSON or plain text, or with --file one for each record.
With --content-type the payload is any bytes, and leaves as it is.

A file is JSON lines, a JSON array or CSV, and is checked whole before anything is sent. --to, --id
and the message's other fields are then templates over the record, as in '{{.Phone}}'.
A CSV's columns are spelled as the route reads them, and a record that the route could not send is
refused. With --dry-run, and for those spellings with a send token, the route is read from --config.

Sending a file again is safe: what was accepted before is not delivered again. To deliver the
same file again on purpose, name the occasion with --run, or give a different --id.`,
		Example: `  sluice send hello 'Hi there'
  sluice send sms '{"text": "4711"}' --to +15550100 --priority 1 --expires-at 5m --wait
  sluice send orders --payload-file order.pb --content-type application/protobuf -H 'X-Request-Id: 17'
  sluice send sms --file people.csv --to '{{.Phone}}' --id 'spring-{{.Phone}}' --dry-run
  sluice send sms --file people.csv --to '{{.Phone}}' --tag spring --run reminder
  my-export | sluice send orders --file -`,
		Args:              takes(1, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !wire.ValidName(args[0]):
				return misuse("%q is not a route's name; write: sluice send ROUTE PAYLOAD", args[0])
			case f.wait && f.dryRun:
				return misuse("--dry-run sends nothing to --wait for")
			}
			if err := f.check(cmd, args); err != nil {
				return err
			}
			if f.address.Route = args[0]; f.path != "" {
				return sendFile(cmd, c, f)
			}
			m, err := f.single(c, args)
			switch {
			case err != nil:
				return err
			case f.dryRun:
				return printLines(c.terminal, append(m.AppendJSON(nil), '\n'))
			}
			return sendOne(cmd.Context(), c, m, f.wait)
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&f.wait, "wait", false, "follow the attempts, and fail unless all is delivered")
	configFlag(cmd, &f.config)
	return c.talks(cmd)
}

// adviseUnconfirmed gives the id of a message or event that may have been accepted. Without it, a second run would make another.
func adviseUnconfirmed(err error, id string) error {
	if errors.Is(err, client.ErrUnconfirmed) {
		return advise(err, "It may have been accepted. So that it is not delivered twice, send it again only with --id %s", shellWord(id))
	}
	return err
}

func sendOne(ctx context.Context, c *cli, m wire.Message, wait bool) error {
	if wait && m.ID != "" { // else the earlier message's outcome would pass for this one's
		if _, err := c.api.WithTimeout(glance).Messages.Status(ctx, m.Route, wire.Ref{To: m.To, ID: m.ID}); err == nil {
			c.notef("%s was sent before, and is not sent again. What follows is about the earlier message.", m.ID)
		}
	}
	sent, err := c.api.Send(ctx, m)
	switch {
	case err != nil:
		return adviseUnconfirmed(err, sent.ID)
	case wait:
		return followMessage(ctx, c, m.Route, sent.Ref)
	}
	return result(c.terminal, wire.Accepted{IDs: []string{sent.ID}}, func() {
		c.linef("%s", sent.ID)
		c.notef("Accepted. Follow it with: %s", statusCommandFor(m.Route, sent.Ref))
	})
}

func statusCommandFor(route string, ref wire.Ref) string { return commandFor("status", route, ref) }

// commandFor returns a command about one message, for the user to paste.
func commandFor(verb, route string, ref wire.Ref) string {
	command := "sluice " + verb + " " + shellWord(route) + " " + shellWord(ref.ID)
	if ref.To != "" {
		command += " --to " + shellWord(ref.To)
	}
	return command
}
