package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

func (c *cli) publishCommand() *cobra.Command {
	var f sendFlags
	var tenant string
	cmd := &cobra.Command{
		Use:   "publish TOPIC [PAYLOAD]",
		Short: "Publish an event to the routes that subscribe to its topic",
		Long: `Publish one event, whose payload is JSON or plain text, or with --content-type any bytes.

It goes to the matching routes that have no tenant, and to those of --tenant. Publishing it again
under the same --id delivers only the copies that are missing. The command fails if a subscriber
had no room for its copy, though the others have theirs.`,
		Example: `  sluice publish invoice.paid '{"amount": 250}' --tenant acme --id inv-17
  sluice publish maintenance.planned 'Sunday, 02:00 UTC' --tenant '*'`,
		Args: takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (f.content.path != "") == (len(args) == 2) {
				return misuse("give either a payload or --payload-file")
			}
			return c.publish(cmd.Context(), args[0], tenant, strings.Join(args[1:], ""), f)
		},
	}
	cmd.Flags().StringVar(&tenant, "tenant", "", "the `tenant` whose routes also get it; * for all")
	f.addMessageFlags(cmd)
	return c.talks(cmd)
}

func (c *cli) publish(ctx context.Context, topic, tenant, payload string, f sendFlags) error {
	if topic == "" {
		return misuse("the topic is empty; write: sluice publish TOPIC PAYLOAD")
	}
	m, err := f.message("", func(string) bool { return false })
	if err != nil {
		return err
	}
	m.Topic, m.Tenant = topic, tenant
	if err := c.setPayload(&m, f.content, payload, f.text); err != nil {
		return err
	}
	if err := m.Validate(); err != nil {
		return misuseError{err}
	}
	accepted, err := c.api.SendBatch(ctx, []wire.Message{m})
	if err != nil {
		return unplaced(err)
	}
	m.ID = accepted.IDs[0]
	err = result(c.terminal, accepted, func() {
		c.linef("%s", m.ID)
		if copies := accepted.Copies[0]; copies > 0 {
			c.notef("Accepted for %s. Follow it with: sluice log --id %s", counted(copies, "route"), shellWord(m.ID))
		} else if len(accepted.Skipped) == 0 {
			c.notef("No route subscribes to this event, so nothing is sent.")
		}
	})
	if err != nil || len(accepted.Skipped) == 0 {
		return err
	}
	var routes []string
	for _, s := range accepted.Skipped {
		routes = append(routes, s.Route)
	}
	return advise(fmt.Errorf("skipped %s with no room: %.1000s", counted(len(routes), "route"), strings.Join(routes, ", ")),
		"Once there is room, publish it again with --id %s", shellWord(m.ID))
}
