package main

import (
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func tokenCommand(c *cli) *cobra.Command {
	cmd := group("token", "Issue or revoke a tenant's tokens, or show what a token may do", tokenIssueCommand(c), tokenRevokeCommand(c), tokenShowCommand(c))
	cmd.Example = "  sluice token issue acme --topics 'invoice.*'\n  sluice token revoke acme\n  sluice token show"
	return cmd
}

func tokenIssueCommand(c *cli) *cobra.Command {
	var req wire.TokenRequest
	var may []string
	cmd := &cobra.Command{
		Use:     "issue TENANT",
		Short:   "Make a token for a tenant, and print it once, with the link to its portal",
		Example: "  sluice token issue acme --topics 'invoice.*,order.>'\n  sluice token issue acme --may read --expires-in 30d --json | jq -r .token",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(may) == 0 {
				return misuse("--may is empty; give some of send, read, operate and configure")
			}
			for _, name := range may {
				req.May = append(req.May, wire.Permission(strings.TrimSpace(name)))
			}
			issued, err := c.api.Tokens.Issue(cmd.Context(), args[0], req)
			if err != nil {
				return err
			}
			return result(c.terminal, issued, func() {
				t := c.table()
				t.fact("Name", issued.Name)
				t.fact("Expires", moment(issued.ExpiresAt))
				t.fact("Token", issued.Token)
				t.fact("Portal", issued.PortalURL)
				t.end()
			})
		},
	}
	cmd.Flags().StringSliceVar(&may, "may", []string{"read", "operate", "configure"}, "its `permissions`: any of send, read, operate and configure")
	cmd.Flags().StringSliceVar(&req.Topics, "topics", nil, "the `topics` that it may subscribe and publish to (default none)")
	cmd.Flags().StringVar(&req.ExpiresIn, "expires-in", "", "how long it is valid, as a `duration` (default 1h)")
	return c.talks(cmd)
}

func tokenRevokeCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:     "revoke TENANT",
		Short:   "Revoke every token that has been issued to a tenant",
		Example: "  sluice token revoke acme",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			revoked, err := c.api.Tokens.Revoke(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return result(c.terminal, revoked, func() { c.linef("Revoked the tokens issued to %s.", revoked.Tenant) })
		},
	})
}

func tokenShowCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:     "show",
		Short:   "Show what the token in use may do",
		Example: "  SLUICE_TOKEN=... sluice token show",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, err := c.api.Tokens.Current(cmd.Context())
			if err != nil {
				return err
			}
			return result(c.terminal, token, func() { showToken(c.terminal, token) })
		},
	})
}

func showToken(term *terminal, token wire.Token) {
	var may []string
	for _, p := range token.May {
		may = append(may, string(p))
	}
	t := term.table()
	t.fact("Name", token.Name)
	t.fact("May", strings.Join(may, ", "))
	t.fact("Tenant", token.Tenant)
	t.fact("Routes", strings.Join(token.Routes, ", "))
	t.fact("Topics", strings.Join(token.Topics, ", "))
	t.fact("Policies", strings.Join(token.Policies, ", "))
	if !token.ExpiresAt.IsZero() {
		t.fact("Expires", moment(token.ExpiresAt))
	}
	t.end()
}

func auditCommand(c *cli) *cobra.Command {
	var filter client.AuditFilter
	var limit listLimit
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show which token changed or operated what, newest first",
		Example: "  sluice audit\n  sluice audit --tenant acme\n  sluice audit --by growth --route sms --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "by", "tenant", "route"); err != nil {
				return err
			}
			return printList(c.terminal, limit, listing[wire.AuditEntry]{
				key: "entries", none: "The audit log has no such entries.", head: []string{"AT", "TOKEN", "CALL", "DETAIL"},
				items: func(most int) iter.Seq2[wire.AuditEntry, error] {
					return c.api.Tokens.Audit(cmd.Context(), filter, most)
				},
				row: func(e wire.AuditEntry) []string {
					return []string{localTime(e.At), e.Token, e.Method + " " + e.Path, brief(strings.Join(strings.Fields(e.Detail), " "))}
				},
			})
		},
	}
	cmd.Flags().StringVar(&filter.Token, "by", "", "only the calls of the token with this `name`")
	cmd.Flags().StringVar(&filter.Tenant, "tenant", "", "only those about this `tenant`")
	cmd.Flags().StringVar(&filter.Route, "route", "", "only those about this `route`")
	limit.add(cmd)
	return c.talks(cmd)
}
