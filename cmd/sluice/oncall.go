package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

const nobody = "(nobody)"

func (c *cli) onCallCommand() *cobra.Command {
	overrides := group("override", "Put someone on call for a time", c.addOverrideCommand(), c.listOverridesCommand(), c.deleteOverrideCommand())
	overrides.Example = "  sluice oncall override add primary bo --until 8h\n  sluice oncall override list primary"
	cmd := group("oncall", "See who is on call, and override it", c.whoCommand(), c.shiftsCommand(), overrides, c.peopleCommand())
	cmd.Example = `  sluice oncall who
  sluice oncall shifts primary
  sluice oncall override add primary bo --until 8h`
	return cmd
}

// timeFlag reads a flag that is a date, or a duration from base. It is the zero time if it was not given.
func timeFlag(name, text string, dates records.Dates, base time.Time) (t time.Time, err error) {
	if text != "" {
		if t, err = timeReader(dates, base)(text); err != nil {
			return t, misuse("--%s: %v", name, err)
		}
	}
	return t, nil
}

// periodFlags are --from and --until.
type periodFlags struct {
	from, until string
	dates       records.Dates
}

func (f *periodFlags) add(cmd *cobra.Command, untilDefault string) {
	cmd.Flags().StringVar(&f.from, "from", "", "start at this `time`, or this long from now (default now)")
	cmd.Flags().StringVar(&f.until, "until", "", "end at this `time`, or this long after the start, as in 8h"+untilDefault)
	dateFlags(cmd, &f.dates)
}

func (f *periodFlags) read() (from, until time.Time, err error) {
	now := time.Now().UTC().Truncate(time.Second)
	if from, err = timeFlag("from", f.from, f.dates, now); err == nil {
		from = cmp.Or(from, now)
		until, err = timeFlag("until", f.until, f.dates, from)
	}
	return from, until, err
}

func (c *cli) whoCommand() *cobra.Command {
	var at string
	var dates records.Dates
	cmd := &cobra.Command{
		Use:               "who [SCHEDULE]",
		Short:             "Show who is on call, and who is next",
		Example:           "  sluice oncall who\n  sluice oncall who primary --at '2027-12-24 18:00'",
		Args:              takes(0, 1),
		ValidArgsFunction: c.completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) error {
			when, err := timeFlag("at", at, dates, time.Now())
			switch {
			case err != nil:
				return err
			case len(args) == 1:
				now, err := c.api.OnCall(cmd.Context(), args[0], when)
				if err != nil {
					return err
				}
				return result(c.terminal, now, func() { c.showOnCall(wire.ScheduleStatus{Name: args[0], OnCall: now}) })
			case at != "":
				return misuse("--at goes with a schedule's name")
			}
			list, err := c.api.Schedules(cmd.Context())
			if err != nil {
				return err
			}
			return result(c.terminal, list, func() { c.showOnCall(list.Schedules...) })
		},
	}
	cmd.Flags().StringVar(&at, "at", "", "at this `time`, or this long from now (default now)")
	dateFlags(cmd, &dates)
	return c.talks(cmd)
}

func (c *cli) showOnCall(schedules ...wire.ScheduleStatus) {
	if len(schedules) == 0 {
		c.notef("The config has no schedules.")
	}
	t := c.table("SCHEDULE", "ON CALL", "UNTIL", "NEXT")
	for _, s := range schedules {
		if !s.Until.IsZero() {
			s.Next = cmp.Or(s.Next, nobody)
		}
		t.row(s.Name, cmp.Or(s.Person, nobody), moment(s.Until), s.Next)
	}
	t.end()
}

func (c *cli) shiftsCommand() *cobra.Command {
	var period periodFlags
	cmd := &cobra.Command{
		Use:               "shifts SCHEDULE",
		Short:             "List a schedule's shifts and gaps",
		Example:           "  sluice oncall shifts primary\n  sluice oncall shifts primary --from 2027-12-20 --until 14d",
		Args:              takes(1, 1),
		ValidArgsFunction: c.completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) error {
			from, until, err := period.read()
			if err != nil {
				return err
			}
			list, err := c.api.Shifts(cmd.Context(), args[0], from, until)
			if err != nil {
				return err
			}
			return result(c.terminal, list, func() {
				t := c.table("FROM", "UNTIL", "ON CALL", "OVERRIDE")
				for _, s := range list.Shifts {
					t.row(localTime(s.From), localTime(s.Until), cmp.Or(s.Person, nobody), s.Override)
				}
				t.end()
			})
		},
	}
	period.add(cmd, " (default 28d)")
	return c.talks(cmd)
}

func (c *cli) addOverrideCommand() *cobra.Command {
	var period periodFlags
	cmd := &cobra.Command{
		Use:               "add SCHEDULE PERSON",
		Short:             "Put a person on call, in place of whoever is",
		Example:           "  sluice oncall override add primary bo --until 8h\n  sluice oncall override add primary bo --from '2027-12-24 12:00' --until 2d",
		Args:              takes(2, 2),
		ValidArgsFunction: c.completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o := wire.Override{Person: args[1]}
			if o.From, o.Until, err = period.read(); err != nil {
				return err
			} else if o.Until.IsZero() {
				return misuse("say when the override ends, as in --until 8h")
			}
			if o, err = c.api.AddOverride(cmd.Context(), args[0], o); err != nil {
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

func (c *cli) listOverridesCommand() *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "list SCHEDULE",
		Short:             "List a schedule's overrides, of which a later one wins",
		Example:           "  sluice oncall override list primary",
		Args:              takes(1, 1),
		ValidArgsFunction: c.completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := c.api.Overrides(cmd.Context(), args[0])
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

func (c *cli) deleteOverrideCommand() *cobra.Command {
	return c.talks(&cobra.Command{
		Use:               "delete SCHEDULE ID",
		Short:             "Remove an override",
		Example:           "  sluice oncall override delete primary 5f0c2a9e41d7",
		Args:              takes(2, 2),
		ValidArgsFunction: c.completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) error {
			o, err := c.api.DeleteOverride(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return result(c.terminal, o, func() { c.linef("Removed the override for %s, from %s.", o.Person, localTime(o.From)) })
		},
	})
}

func (c *cli) peopleCommand() *cobra.Command {
	return c.talks(&cobra.Command{
		Use:     "people",
		Short:   "List people, each with a link to their shifts for a calendar app",
		Example: "  sluice oncall people",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := c.api.People(cmd.Context())
			if err != nil {
				return err
			}
			return result(c.terminal, list, func() {
				if len(list.People) == 0 {
					c.notef("The config has no people.")
				}
				t := c.table("PERSON", "CALENDAR")
				for _, p := range list.People {
					t.row(p.Name, p.CalendarURL)
				}
				t.end()
			})
		},
	})
}

// completeSchedule offers the server's schedules for a first argument.
func (c *cli) completeSchedule(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 && c.connectBriefly(cmd) {
		list, _ := c.api.Schedules(cmd.Context()) // with no server there is nothing to offer
		for _, schedule := range list.Schedules {
			names = offer(names, schedule.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// gapDays is how far ahead `sluice check` looks for gaps.
const gapDays = 90

// gap is a time for which a schedule's layers have nobody on call.
type gap struct {
	Schedule string    `json:"schedule"`
	From     time.Time `json:"from"`
	Until    time.Time `json:"until"`
}

// findGaps gives their times in each schedule's own zone.
func findGaps(cfg *config.Config, now time.Time) (gaps []gap, _ error) {
	snapshot, err := config.NewSnapshot(cfg)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Schedules)) {
		schedule := snapshot.OnCall(name)
		for shift := range schedule.Shifts(now, now.AddDate(0, 0, gapDays)) {
			if zone := schedule.Layers[0].Zone; shift.Person == "" {
				gaps = append(gaps, gap{name, shift.From.In(zone), shift.Until.In(zone)})
			}
		}
	}
	return gaps, nil
}

func (c *cli) showGaps(gaps []gap) {
	const listed, layout = 5, "Mon 2006-01-02 15:04 MST"
	for len(gaps) > 0 {
		name, n := gaps[0].Schedule, 1
		for n < len(gaps) && gaps[n].Schedule == name {
			n++
		}
		c.linef("The schedule %s has %s in the next %d days, with nobody on call:", name, counted(n, "gap"), gapDays)
		for _, g := range gaps[:min(n, listed)] {
			c.linef("  %s to %s", g.From.Format(layout), g.Until.Format(layout))
		}
		if n > listed {
			c.linef("  and %s more, which --json lists", count(n-listed))
		}
		gaps = gaps[n:]
	}
}
