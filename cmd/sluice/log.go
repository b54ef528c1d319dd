package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	// followRows is how much of the past --follow starts with, unasked.
	followRows = 10
	// followTimeout is how long --follow waits for a server that has gone away, unless --timeout is given.
	followTimeout = 10 * time.Minute
)

func logCommand(c *cli) *cobra.Command {
	var filter wire.HistoryFilter
	var times selectionFlags
	var limit listLimit
	var follow bool
	cmd := &cobra.Command{
		Use:   "log [ROUTE]",
		Short: "Search what was sent, and what came back",
		Long: `Search history, newest first. An entry is one request, or an ending without one. Each flag narrows the search.

With --follow it prints the last 10 entries (or --limit, or all --since), and then each new one, oldest first, until it is interrupted.
With --json those are one JSON object a line.`,
		Example: `  sluice log sms --to +15550100 --since 24h
  sluice log --webhook-id msg_2f9c0a
  sluice log --outcome dead --follow
  sluice log sms --tag spring --json | jq -r '.entries[].captured.sid'`,
		Args:              takes(0, 1),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				filter.Route = args[0]
			}
			if err := refuseEmpty(cmd, "tenant", "to", "id", "webhook-id", "tag", "since", "until"); err != nil {
				return err
			}
			if filter.Since, filter.Until, err = times.timeRange(); err != nil {
				return err
			}
			if follow {
				return followLog(cmd, c, filter, limit)
			}
			return printList(c.terminal, limit, listing[wire.HistoryEntry]{
				key: "entries", none: "No entry matches.", head: logHead, row: logRow,
				items: func(most int) iter.Seq2[wire.HistoryEntry, error] {
					return c.api.History.Search(cmd.Context(), filter, most)
				},
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Tenant, "tenant", "", "those of this `tenant`'s routes")
	flags.StringVar(&filter.To, "to", "", "those for this `recipient`")
	flags.StringVar(&filter.ID, "id", "", "those of the messages with this `id`")
	flags.StringVar(&filter.WebhookID, "webhook-id", "", "the requests with this `webhook-id`")
	flags.StringVar(&filter.Tag, "tag", "", "those with this `tag`")
	choiceFlag(cmd, &filter.Outcome, "outcome", "those with this outcome", wire.Outcomes()...)
	times.addTimes(cmd, "happened")
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing entries as they are added")
	limit.add(cmd)
	return c.talks(cmd)
}

func followLog(cmd *cobra.Command, c *cli, filter wire.HistoryFilter, limit listLimit) error {
	if !filter.Until.IsZero() {
		return misuse("--follow has no end, so it takes no --until")
	}
	most := followRows
	if cmd.Flags().Changed("limit") {
		most = limit.rows(c.json)
	} else if !filter.Since.IsZero() {
		most = 0
	}
	return printFollowed(cmd.Context(), c.terminal, c.patient(cmd, followTimeout).History.Follow(cmd.Context(), filter, most))
}

// printFollowed prints each batch as it comes. An interrupt is how it is meant to end.
func printFollowed(ctx context.Context, term *terminal, batches iter.Seq2[[]wire.HistoryEntry, error]) error {
	rows := growingTable{terminal: term, head: logHead}
	for batch, err := range batches {
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		var cells [][]string
		for _, e := range batch {
			if !term.json {
				cells = append(cells, logRow(e))
			} else if err := writeJSON(term.out, e); err != nil {
				return err
			}
		}
		rows.add(cells)
		if err := term.out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

var logHead = []string{"TIME", "ROUTE", "TO", "ID", "OUTCOME", "WEBHOOK-ID", "TOOK", "DETAIL"}

func logRow(e wire.HistoryEntry) []string {
	ids := strings.Join(e.IDs[:min(len(e.IDs), 1)], "")
	if more := len(e.IDs) - 1; more > 0 {
		ids += " and " + count(more) + " more"
	}
	return []string{localTime(e.At), e.Route, e.To, ids, string(e.Outcome), e.WebhookID, replyTime(e), brief(entryDetail(e))}
}

func replyTime(e wire.HistoryEntry) string {
	if e.DurationMS == nil {
		return ""
	}
	return fmt.Sprintf("%.0fms", *e.DurationMS)
}

// entryDetail says what came back from a request, or why there was none.
func entryDetail(e wire.HistoryEntry) string {
	answer := describeFailure(&wire.Failure{Connector: e.Connector, Status: e.Status, Answer: e.Answer})
	return cmp.Or(strings.TrimSuffix(strings.TrimSpace(answer+" "+string(e.Captured)), ":"), e.Reason)
}
