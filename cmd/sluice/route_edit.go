package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// testTimeout is longer than the server waits for a test.
const testTimeout = 45 * time.Second

// routeEditCommands are those that list, make, change and test routes through the API.
func routeEditCommands(c *cli) []*cobra.Command {
	return []*cobra.Command{
		routeListCommand(c),
		routeStoreCommand(c, "put", "Make or replace a route, from JSON in the config's shape", client.Routes.Put,
			`'{"tenant": "acme", "connectors": [{"name": "main", "http": {"url": "https://acme.example/hook"}}]}'`),
		routeStoreCommand(c, "patch", "Change some of a route's settings, by a JSON merge patch", client.Routes.Patch,
			`'{"rate": "10/s", "connectors": {"main": {"http": {"url": "https://acme.example/v2"}}}}'`),
		routeTestCommand(c), routeSecretCommand(c), routeDeleteCommand(c),
	}
}

func routeListCommand(c *cli) *cobra.Command {
	var tenant string
	var limit listLimit
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the routes that the token reaches",
		Example: "  sluice route list\n  sluice route list --tenant acme",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "tenant"); err != nil {
				return err
			}
			return printList(c.terminal, limit, listing[wire.RouteStatus]{
				key: "routes", none: "No routes.", head: []string{"ROUTE", "TENANT", "WAITING", "DELIVERED", "DEAD"},
				items: func(most int) iter.Seq2[wire.RouteStatus, error] {
					return c.api.Routes.List(cmd.Context(), client.RouteFilter{Tenant: tenant}, most)
				},
				row: func(r wire.RouteStatus) []string {
					return []string{r.Name, cmp.Or(r.Tenant, "-"), count(r.Waiting), count(r.Delivered), count(r.Dead)}
				},
			})
		},
	}
	cmd.Flags().StringVar(&tenant, "tenant", "", "only this `tenant`'s")
	limit.add(cmd)
	return c.talks(cmd)
}

func routeStoreCommand(c *cli, verb, short string, store func(client.Routes, context.Context, string, []byte) (wire.RouteStored, error), example string) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               verb + " ROUTE JSON|FILE|-",
		Short:             short,
		Example:           fmt.Sprintf("  sluice route %[1]s acme-hooks %[2]s\n  sluice route %[1]s acme-hooks route.json", verb, example),
		Args:              takes(2, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := readSettings(c, args[1])
			if err != nil {
				return err
			}
			stored, err := store(c.api.Routes, cmd.Context(), args[0], settings)
			if err != nil {
				return err
			}
			return result(c.terminal, stored, func() {
				c.linef("Stored %s.", stored.Name)
				for _, note := range stored.Notes {
					c.notef("%s", note)
				}
			})
		},
	})
}

// readSettings takes an argument as JSON if it opens an object, and otherwise as a file's name.
func readSettings(c *cli, arg string) ([]byte, error) {
	if strings.HasPrefix(strings.TrimSpace(arg), "{") {
		return []byte(arg), nil
	}
	in, _, err := c.open(arg)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return io.ReadAll(io.LimitReader(records.UTF8(in), config.MaxEntryBytes+1)) // the server says that it is too large
}

func routeTestCommand(c *cli) *cobra.Command {
	var sample wire.TestRequest
	cmd := &cobra.Command{
		Use:               "test ROUTE [PAYLOAD]",
		Short:             "Send a sample now, once, and show the answer",
		Example:           "  sluice route test acme-hooks\n  sluice route test sms '{\"text\": \"Hi\"}' --to +15550100",
		Args:              takes(1, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 2 {
				if sample.Payload, err = readPayload(args[1], false); err != nil {
					return err
				}
			}
			tested, err := c.api.WithTimeout(max(c.options.Timeout, testTimeout)).Routes.Test(cmd.Context(), args[0], sample)
			if err != nil {
				return err
			}
			if err := result(c.terminal, tested, func() { showTest(c.terminal, tested) }); err != nil || tested.Outcome == wire.OutcomeDelivered {
				return err
			}
			return fmt.Errorf("the test of %s was not delivered", args[0])
		},
	}
	cmd.Flags().StringVar(&sample.To, "to", "", "the sample's `recipient`")
	return c.talks(cmd)
}

func showTest(term *terminal, tested wire.TestResult) {
	t := term.table()
	t.fact("Outcome", string(tested.Outcome))
	t.fact("Reason", tested.Reason)
	t.fact("Connector", tested.Connector)
	if tested.Status != 0 {
		t.fact("Status", fmt.Sprint(tested.Status))
	}
	if tested.DurationMS != nil {
		t.fact("Took", fmt.Sprintf("%.0f ms", *tested.DurationMS))
	}
	t.fact("Answer", tested.Answer)
	t.end()
}

func routeSecretCommand(c *cli) *cobra.Command {
	var req wire.SecretRequest
	cmd := &cobra.Command{
		Use:               "secret ROUTE",
		Short:             "Make a signing secret for a route, and print it once",
		Example:           "  sluice route secret acme-hooks\n  sluice route secret acme-hooks --overlap 0s   # the old one has leaked",
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			made, err := c.api.Routes.RotateSecret(cmd.Context(), args[0], req)
			if err != nil {
				return err
			}
			return result(c.terminal, made, func() {
				if c.linef("%s", made.Secret); !made.OldValidUntil.IsZero() {
					c.notef("Requests are also signed with the old secret until %s.", localTime(made.OldValidUntil))
				}
			})
		},
	}
	cmd.Flags().StringVar(&req.Overlap, "overlap", "", "also sign with the old secret for this `duration` (default 24h)")
	return c.talks(cmd)
}

func routeDeleteCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "delete ROUTE",
		Short:             "Remove a route; its waiting messages are kept until they are cancelled",
		Example:           "  sluice route delete acme-hooks",
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			done, err := c.api.Routes.Delete(cmd.Context(), args[0])
			return showDone(c.terminal, done, err, "Deleted "+args[0]+".")
		},
	})
}
