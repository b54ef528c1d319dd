package main

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

func addOverrideCommand(c *cli) *cobra.Command {
	var period periodFlags
	cmd := &cobra.Command{
		Use:               "add SCHEDULE PERSON",
		Short:             "Put a person on call, in place of whoever is",
		Example:           "  sluice oncall override add primary bo --until 8h\n  sluice oncall override add primary bo --from '2027-12-24 12:00' --until 2d",
		Args:              takes(2, 2),
		ValidArgsFunction: completeFirst(c, scheduleNames),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o := wire.Override{Person: args[1]}
			if o.From, o.Until, err = period.read(); err != nil {
				return err
			} else if o.Until.IsZero() {
				return misuse("say when the override ends, as in --until 8h")
			}
			if o, err = c.api.OnCall.AddOverride(cmd.Context(), args[0], o); err != nil {
				return err
			}
			return result(c.terminal, o, func() {
				c.linef("%s is on call for %s from %s until %s.", o.Person, args[0], localTime(o.From), localTime(o.Until))
				c.notef("Undo it with: sluice oncall override delete %s %s", shellWord(args[0]), o.ID)
			})
		},
	}
	period.add(cmd, "")
	return c.talks(cmd)
}

func listOverridesCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "list SCHEDULE",
		Short:             "List a schedule's overrides, of which a later one wins",
		Example:           "  sluice oncall override list primary",
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, scheduleNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := c.api.OnCall.Overrides(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return result(c.terminal, list, func() {
				if len(list.Overrides) == 0 {
					c.notef("No overrides.")
				}
				t := c.table("ID", "PERSON", "FROM", "UNTIL")
				for _, o := range list.Overrides {
					t.row(o.ID, o.Person, localTime(o.From), localTime(o.Until))
				}
				t.end()
			})
		},
	})
}

func deleteOverrideCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "delete SCHEDULE ID",
		Short:             "Remove an override",
		Example:           "  sluice oncall override delete primary 5f0c2a9e41d7",
		Args:              takes(2, 2),
		ValidArgsFunction: completeFirst(c, scheduleNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			o, err := c.api.OnCall.DeleteOverride(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return result(c.terminal, o, func() { c.linef("Removed the override for %s, from %s.", o.Person, localTime(o.From)) })
		},
	})
}
