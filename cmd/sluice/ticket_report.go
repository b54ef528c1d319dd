package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator"
)

func ticketReportCommand(c *cli) *cobra.Command {
	var request wire.SLARequest
	var file fileFlags
	var since, until, configFile string
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "report [COMMANDS]",
		Short: "Report how many resolved tickets met their SLA, and how long they took",
		Long: `Report how many resolved tickets met their SLA, and how long they took on their own clocks.

Given a file of commands, as for "sluice ticket import", it reports on that under --config, with no server.`,
		Example: `  sluice ticket report --since 30d
  sluice ticket report --policy support --by data.tier --since 2027-01-01 --until 2027-04-01 --csv
  sluice ticket report --config sluice.yaml last-year.ndjson --by month`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if asCSV && c.json {
				return misuse("give either --csv or --json")
			}
			if request.Since, err = pastTime(file.dates, since, time.Now()); err != nil {
				return misuse("--since: %v", err)
			}
			if request.Until, err = pastTime(file.dates, until, time.Now()); err != nil {
				return misuse("--until: %v", err)
			}
			if _, err := sla.NewTally(request); err != nil {
				return misuse("--%v", err)
			}
			var report wire.SLAReport
			if len(args) == 0 {
				report, err = c.api.Tickets.Report(cmd.Context(), request)
			} else {
				report, err = reportOnFile(cmd.Context(), c, configFile, args[0], file, request)
			}
			if err != nil {
				return err
			}
			if len(report.Rows) == 1 && report.Rows[0].Group == "" {
				c.notef("None of these tickets has a value for %s. Check how their data spells it, capitals included.", request.By)
			}
			if asCSV {
				return writeReportCSV(c.terminal, report)
			}
			return result(c.terminal, report, func() { showReport(c.terminal, report, request.By) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Policy, "policy", "", "only tickets that ended under this `policy`; in a file, also that of commands that name none")
	flags.StringVar(&since, "since", "", "only tickets resolved from this `time` on, or this long ago, as in 30d")
	flags.StringVar(&until, "until", "", "only tickets resolved before this `time`, or this long ago")
	flags.StringVar(&request.By, "by", "", "a row for each policy, day, week, month, or value of a `field` such as data.tier (default policy)")
	flags.BoolVar(&asCSV, "csv", false, "print CSV, for a spreadsheet")
	configFlag(cmd, &configFile)
	file.add(cmd)
	return c.talks(cmd)
}

func reportOnFile(ctx context.Context, c *cli, configFile, path string, file fileFlags, request wire.SLARequest) (report wire.SLAReport, err error) {
	dates := commandDates{}
	tickets := records.Tickets{Policy: request.Policy, Check: dates.add}
	if field, isData := strings.CutPrefix(request.By, "data."); isData {
		tickets.DataField = field
	}
	err = withCommands(ctx, c, configFile, path, file, tickets, func(cfg *config.Config, commands iter.Seq2[wire.Command, error]) error {
		if request.Policy != "" && cfg.Policies[request.Policy] == nil {
			return unknownName("policy", request.Policy, slices.Sorted(maps.Keys(cfg.Policies)))
		}
		var unopened []*wire.Command
		if report, unopened, err = escalator.Report(cfg, commands, request); len(unopened) > 0 {
			first := unopened[0]
			c.notef("Left out %s for tickets that the file never opens, such as the %s of %q under %s.", counted(len(unopened), "command"), first.Action, first.Key, first.Policy)
		}
		return err
	})
	if early := dates.beforeOpen(); err == nil && len(early) > 0 {
		c.notef("In %s a command is dated before the open, and counts for nothing; a ticket with no later resolve is left out. %s", counted(len(early), "ticket"), early[0])
	}
	return report, err
}

func showReport(term *terminal, report wire.SLAReport, by string) {
	if len(report.Rows) == 0 {
		term.notef("No ticket was resolved in that time.")
	}
	t := term.table(strings.ToUpper(strings.TrimPrefix(cmp.Or(by, "policy"), "data.")), "RESOLVED", "MET", "BREACHED", "MET %", "P50", "P90")
	for _, r := range report.Rows {
		// Rounded down, so that only a row with no breach shows 100.
		met := fmt.Sprintf("%.1f", float64(1000*r.Met/r.Resolved)/10)
		t.row(r.Group, count(r.Resolved), count(r.Met), count(r.Breached), met, clockTime(r.P50Seconds), clockTime(r.P90Seconds))
	}
	t.end()
}

// clockTime shows time on a ticket's clock. It has no days, which under a calendar would mislead.
func clockTime(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second)).Round(time.Second)
	if d < time.Hour {
		return span(d)
	}
	return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
}

func writeReportCSV(term *terminal, report wire.SLAReport) error {
	rows := [][]string{{"group", "resolved", "met", "breached", "p50_seconds", "p90_seconds"}}
	for _, r := range report.Rows {
		group := display.Escape(r.Group)
		if strings.IndexAny(strings.TrimSpace(group), "=+-@") == 0 { // a spreadsheet would run it as a formula
			group = "'" + group
		}
		rows = append(rows, []string{group, strconv.Itoa(r.Resolved), strconv.Itoa(r.Met), strconv.Itoa(r.Breached),
			strconv.FormatFloat(r.P50Seconds, 'f', -1, 64), strconv.FormatFloat(r.P90Seconds, 'f', -1, 64)})
	}
	return csv.NewWriter(term.out).WriteAll(rows)
}
