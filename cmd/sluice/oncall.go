package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

const nobody = "(nobody)"

func onCallCommand(c *cli) *cobra.Command {
	overrides := group("override", "Put someone on call for a time", addOverrideCommand(c), listOverridesCommand(c), deleteOverrideCommand(c))
	overrides.Example = "  sluice oncall override add primary bo --until 8h\n  sluice oncall override list primary"
	cmd := group("oncall", "See who is on call, and override it", whoCommand(c), shiftsCommand(c), overrides, peopleCommand(c))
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

func whoCommand(c *cli) *cobra.Command {
	var at string
	var dates records.Dates
	cmd := &cobra.Command{
		Use:               "who [SCHEDULE]",
		Short:             "Show who is on call, and who is next",
		Example:           "  sluice oncall who\n  sluice oncall who primary --at '2027-12-24 18:00'",
		Args:              takes(0, 1),
		ValidArgsFunction: completeFirst(c, scheduleNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			when, err := timeFlag("at", at, dates, time.Now())
			switch {
			case err != nil:
				return err
			case len(args) == 1:
				now, err := c.api.OnCall.Who(cmd.Context(), args[0], when)
				if err != nil {
					return err
				}
				return result(c.terminal, now, func() { showOnCall(c.terminal, wire.ScheduleStatus{Name: args[0], OnCall: now}) })
			case at != "":
				return misuse("--at goes with a schedule's name")
			}
			list, err := c.api.OnCall.Schedules(cmd.Context())
			if err != nil {
				return err
			}
			return result(c.terminal, list, func() { showOnCall(c.terminal, list.Schedules...) })
		},
	}
	cmd.Flags().StringVar(&at, "at", "", "at this `time`, or this long from now (default now)")
	dateFlags(cmd, &dates)
	return c.talks(cmd)
}

func showOnCall(term *terminal, schedules ...wire.ScheduleStatus) {
	if len(schedules) == 0 {
		term.notef("The config has no schedules.")
	}
	t := term.table("SCHEDULE", "ON CALL", "UNTIL", "NEXT")
	for _, s := range schedules {
		if !s.Until.IsZero() {
			s.Next = cmp.Or(s.Next, nobody)
		}
		t.row(s.Name, cmp.Or(s.Person, nobody), moment(s.Until), s.Next)
	}
	t.end()
}

func shiftsCommand(c *cli) *cobra.Command {
	var period periodFlags
	cmd := &cobra.Command{
		Use:               "shifts SCHEDULE",
		Short:             "List a schedule's shifts and gaps",
		Example:           "  sluice oncall shifts primary\n  sluice oncall shifts primary --from 2027-12-20 --until 14d",
		Args:              takes(1, 1),
		ValidArgsFunction: completeFirst(c, scheduleNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, until, err := period.read()
			if err != nil {
				return err
			}
			list, err := c.api.OnCall.Shifts(cmd.Context(), args[0], from, until)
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

func peopleCommand(c *cli) *cobra.Command {
	return c.talks(&cobra.Command{
		Use:     "people",
		Short:   "List people, each with a link to their shifts for a calendar app",
		Example: "  sluice oncall people",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := c.api.OnCall.People(cmd.Context())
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
