package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

func publishCommand(c *cli) *cobra.Command {
	var f messageFlags
	cmd := &cobra.Command{
		Use:   "publish TOPIC [PAYLOAD]",
		Short: "Publish an event, or a file of them, to the routes that subscribe to its topic",
		Long: `Publish one event, whose payload is JSON or plain text, or with --content-type any bytes.
With --file it publishes one for each record, as "sluice send" does, and --tenant may be a template too.

An event goes to the matching routes that have no tenant, and to those of --tenant. Publishing it again
under the same --id, or the same file again, delivers only the copies that are missing. The command
fails if a subscriber had no room for its copy, though the others have theirs.`,
		Example: `  sluice publish invoice.paid '{"amount": 250}' --tenant acme --id inv-17
  sluice publish maintenance.planned 'Sunday, 02:00 UTC' --tenant '*'
  sluice publish invoice.due --file invoices.csv --tenant '{{.Customer}}' --id 'due-{{.Invoice}}'`,
		Args: takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := wire.CheckTopic(args[0]); err != nil {
				return misuse("topic: %v", err)
			}
			if err := cmp.Or(refuseEmpty(cmd, "tenant"), f.check(cmd, args)); err != nil {
				return err
			}
			if f.address.Topic = args[0]; f.path != "" {
				return publishFile(cmd, c, f)
			}
			m, err := f.single(c, args)
			switch {
			case err != nil:
				return err
			case f.dryRun:
				return printLines(c.terminal, append(m.AppendJSON(nil), '\n'))
			}
			return publishOne(cmd.Context(), c, m)
		},
	}
	f.add(cmd, records.Tenant)
	return c.talks(cmd)
}

func publishOne(ctx context.Context, c *cli, m wire.Message) error {
	sent, err := c.api.Send(ctx, m)
	if err != nil {
		return adviseUnconfirmed(err, sent.ID)
	}
	accepted := wire.Accepted{IDs: []string{sent.ID}, Copies: []int{sent.Copies}, Skipped: []wire.Skipped{}}
	for _, route := range sent.Skipped {
		accepted.Skipped = append(accepted.Skipped, wire.Skipped{ID: sent.ID, Route: route})
	}
	err = result(c.terminal, accepted, func() {
		c.linef("%s", sent.ID)
		if sent.Copies > 0 {
			c.notef("Accepted for %s. Follow it with: sluice log --id %s", counted(sent.Copies, "route"), shellWord(sent.ID))
		} else if len(sent.Skipped) == 0 {
			c.notef("No route subscribes to this event, so nothing is sent.")
		}
	})
	return cmp.Or(err, advise(skippedError(sent.Skipped), "Once there is room, publish it again with --id %s", shellWord(sent.ID)))
}

// skippedError returns nil for no routes.
func skippedError(routes []string) error {
	if len(routes) == 0 {
		return nil
	}
	return fmt.Errorf("skipped %s with no room: %.1000s", counted(len(routes), "route"), strings.Join(routes, ", "))
}

type filePublished struct {
	Topic    string `json:"topic"`
	Accepted int    `json:"accepted"`
	Repeats  int    `json:"repeats"`
	Copies   int    `json:"copies"`
	// Unmatched counts the events that no route subscribes to, and Skipped the copies that each route had no room for.
	Unmatched int            `json:"unmatched"`
	Skipped   map[string]int `json:"skipped"`
}

func (p *filePublished) add(answer wire.Accepted) {
	skippedIDs := map[string]bool{}
	for _, s := range answer.Skipped {
		p.Skipped[s.Route]++
		skippedIDs[s.ID] = true
	}
	for i, copies := range answer.Copies {
		p.Copies += copies
		if copies == 0 && !skippedIDs[answer.IDs[i]] {
			p.Unmatched++
		}
	}
}

func publishFile(cmd *cobra.Command, c *cli, f messageFlags) error {
	mailing, err := f.mailing()
	if err != nil {
		return err
	}
	file, err := f.readFile(cmd.Context(), c, mailing)
	if err != nil {
		return err
	}
	defer file.Close()
	if f.dryRun {
		return printSpool(c.terminal, file.Spool)
	}
	api := c.patient(cmd, fileTimeout)
	published := filePublished{Topic: f.address.Topic, Accepted: file.Count, Repeats: file.repeats, Skipped: map[string]int{}}
	err = upload(cmd.Context(), c.terminal, file.name, file.Spool, "event", func(ctx context.Context, lines []byte) (wire.Accepted, error) {
		answer, err := api.Messages.SendLines(ctx, lines)
		published.add(answer)
		return answer, err
	})
	if err != nil {
		return err
	}
	err = result(c.terminal, published, func() {
		c.linef("Accepted %s, as %s.", counted(published.Accepted, "event"), counted(published.Copies, "copy"))
		if published.Unmatched > 0 {
			c.notef("No route subscribes to %s of them.", count(published.Unmatched))
		}
		c.notef("Running this again delivers nothing twice. To deliver the file again on purpose, %s.", f.howToRepeat())
	})
	return cmp.Or(err, advise(skippedError(slices.Sorted(maps.Keys(published.Skipped))), "Once there is room, run the same command again."))
}
