package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/pkg/wire"
)

type sendFlags struct {
	fields             map[records.Field]*string
	path, run, config  string
	text, wait, dryRun bool
	file               fileFlags
	content            contentFlags
}

var fieldUsage = map[records.Field]string{
	records.To:        "the `recipient`",
	records.ID:        "the message's `id`; a repeat of a route, recipient and id is not delivered again",
	records.Tag:       "a `label` to cancel or replay by",
	records.Priority:  "a `number` from 1 (urgent) to 4 (low) (default 3)",
	records.Cost:      "the `units` that it takes from a limit that counts cost (default 1)",
	records.SendAt:    "send no earlier than this `time`, or this long from now, as in 2h",
	records.ExpiresAt: "give up at this `time`, or this long from now, as in 5m",
}

func (c *cli) sendCommand() *cobra.Command {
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
		ValidArgsFunction: c.completeRoute,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !wire.ValidName(args[0]):
				return misuse("%q is not a route's name; write: sluice send ROUTE PAYLOAD", args[0])
			case f.wait && f.dryRun:
				return misuse("--dry-run sends nothing to --wait for")
			case f.content.path != "" && (f.path != "" || len(args) == 2):
				return misuse("--payload-file takes the place of a payload, and of --file")
			case f.content.path == "" && (f.path != "") == (len(args) == 2):
				return misuse("give either a payload or --file")
			case f.path != "" && f.content.contentType != "" && !wire.IsJSONType(f.content.contentType):
				return misuse("the records of --file are sent as JSON; to send the file itself as one message, use --payload-file")
			case f.path != "" && f.text:
				return misuse("--text goes with a payload, not with --file")
			case f.run != "" && *f.fields[records.ID] != "":
				return misuse("--run changes only the ids that are made up; put its name in --id instead")
			case f.path != "":
				return c.sendFile(cmd, args[0], f)
			case slices.ContainsFunc([]string{"run", "format", "header-line"}, cmd.Flags().Changed):
				return misuse("--run, --format and --header-line go with --file")
			}
			return c.sendOne(cmd.Context(), args[0], strings.Join(args[1:], ""), f)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.path, "file", "f", "", "send each record of this `file`; - is standard input")
	f.addMessageFlags(cmd)
	flags.BoolVar(&f.wait, "wait", false, "follow the attempts, and fail unless all is delivered")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print each message as a JSON line and send nothing; needs no server")
	flags.StringVar(&f.run, "run", "", "a `name` for this sending of the file, so that it is not taken for an earlier one")
	f.file.add(cmd)
	configFlag(cmd, &f.config)
	return c.talks(cmd)
}

// addMessageFlags adds the flags that describe one message.
func (f *sendFlags) addMessageFlags(cmd *cobra.Command) {
	f.fields = map[records.Field]*string{}
	for _, field := range records.Fields {
		f.fields[field] = cmd.Flags().String(string(field), "", fieldUsage[field])
	}
	cmd.Flags().BoolVar(&f.text, "text", false, "take the payload as plain text even if it looks like JSON")
	f.content.add(cmd)
}

// message returns the message that the flags describe, but for the fields that skip picks.
func (f sendFlags) message(route string, skip func(text string) bool) (wire.Message, error) {
	m := wire.Message{Route: route}
	readTime := timeReader(f.file.dates, time.Now())
	for _, field := range records.Fields {
		if text := *f.fields[field]; !skip(text) {
			if err := field.Set(&m, text, readTime); err != nil {
				return m, misuse("--%s: %v", field, err)
			}
		}
	}
	err := f.content.describe(&m)
	return m, err
}

func isTemplate(text string) bool { return strings.Contains(text, "{{") }

func (c *cli) sendOne(ctx context.Context, route, payload string, f sendFlags) error {
	m, err := f.message(route, func(string) bool { return false })
	if err != nil {
		return err
	}
	if isTemplate(m.To) && strings.HasSuffix(m.To, "}}") {
		return misuse("--to is a template only with --file")
	}
	if err := c.setPayload(&m, f.content, payload, f.text); err != nil {
		return err
	}
	if err := m.Validate(); err != nil {
		return misuseError{err}
	}
	if f.dryRun {
		_, err := c.out.Write(display.EscapeJSON(append(m.AppendJSON(nil), '\n')))
		return err
	}
	sent, err := c.api.Send(ctx, m)
	if err != nil {
		return err
	}
	ref := sent.Ref
	if f.wait {
		return c.follow(ctx, route, ref)
	}
	if c.json {
		return writeJSON(c.out, wire.Accepted{IDs: []string{ref.ID}})
	}
	c.linef("%s", ref.ID)
	c.notef("Accepted. Follow it with: %s", statusCommandFor(route, ref))
	return nil
}

func statusCommandFor(route string, ref wire.Ref) string {
	command := "sluice status " + shellWord(route) + " " + shellWord(ref.ID)
	if ref.To != "" {
		command += " --to " + shellWord(ref.To)
	}
	return command
}
