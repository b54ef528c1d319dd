package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func statusCommand(c *cli) *cobra.Command {
	var to string
	var trouble bool
	var limit listLimit
	cmd := &cobra.Command{
		Use:   "status [ROUTE [ID]]",
		Short: "Show the server, a route or a message",
		Long: `Show the server with its routes and policies, one route with its connectors, or one message's story.

A route is in trouble if it is blocked, has dead letters, or has a connector that is failing, down,
disabled, throttled or out of quota. Where there are more routes than --limit, those come first.

A message is known by its route, id and recipient: if it was sent with --to, give that here too.`,
		Example: `  sluice status
  sluice status --trouble
  sluice status sms
  sluice status sms otp-17 --to +15550100
  sluice status --json | jq '.routes[] | select(.dead > 0) | .name'`,
		Args:              takes(0, 2),
		ValidArgsFunction: completeFirst(c, routeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 0 && (trouble || cmd.Flags().Changed("limit")):
				return misuse("--trouble and --limit go with the list of routes, so name none")
			case len(args) == 2:
				m, err := c.api.Messages.Get(cmd.Context(), args[0], wire.Ref{To: to, ID: args[1]})
				if err != nil {
					return adviseRecipient(err)
				}
				return result(c.terminal, m, func() { showMessage(c.terminal, m) })
			case to != "":
				return misuse("--to goes with a route and a message's id")
			case len(args) == 1:
				route, err := c.api.Routes.Get(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				return result(c.terminal, route, func() { showRoute(c.terminal, route.RouteStatus) })
			}
			return runOverview(cmd.Context(), c, trouble, limit.rows(c.json))
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the message's `recipient`")
	cmd.Flags().BoolVar(&trouble, "trouble", false, "list only the routes that are in trouble")
	limit.add(cmd)
	return c.talks(cmd)
}

func adviseRecipient(err error) error {
	if hasCode(err, wire.CodeNotFound) {
		return advise(err, "If the message has a recipient, give it with --to, exactly as it was sent.")
	}
	return err
}

// overview has lists where wire.Status has counts.
type overview struct {
	wire.Status
	Routes   []wire.RouteStatus  `json:"routes"`
	Policies []wire.PolicyStatus `json:"policies"`
}

// runOverview shows all that it can, even while a service is down, as that is when it is needed.
func runOverview(ctx context.Context, c *cli, trouble bool, most int) error {
	status, err := c.api.Status(ctx)
	if hasCode(err, wire.CodeForbidden) {
		return advise(err, "`sluice token show` says what this token may do, and `sluice route list` lists its routes.")
	} else if err != nil {
		return err
	}
	all := overview{Status: status, Routes: []wire.RouteStatus{}, Policies: []wire.PolicyStatus{}}
	api := c.api
	if slices.Contains(status.Owners[wire.Dispatcher], "") {
		api = api.WithTimeout(glance)
	}
	var missing error
	for route, err := range api.Routes.List(ctx, client.RouteFilter{Trouble: trouble}, 0) {
		if err != nil {
			missing = fmt.Errorf("the routes cannot be listed: %v", err) //nolint:errorlint // the code's advice is to run this command
			break
		}
		all.Routes = append(all.Routes, route)
	}
	policies, err := api.Tickets.Policies(ctx)
	all.Policies = append(all.Policies, policies...)
	var note string
	if all.Routes, note = shortlist(all.Routes, most); trouble && len(all.Routes) == 0 && missing == nil {
		note = "No route is in trouble."
	}
	return cmp.Or(result(c.terminal, all, func() {
		if showOverview(c.terminal, all); note != "" {
			c.notef("%s", note)
		}
		if i := slices.IndexFunc(all.Routes, hasDisabled); i >= 0 {
			noteDisabled(c.terminal, all.Routes[i].Name)
		}
	}), missing, err)
}

// shortlist cuts a list that is longer than most, keeping those in trouble first, and says so.
func shortlist(routes []wire.RouteStatus, most int) (kept []wire.RouteStatus, note string) {
	if most == 0 || len(routes) <= most {
		return routes, ""
	}
	var troubled, well []wire.RouteStatus
	for _, r := range routes {
		if r.InTrouble() {
			troubled = append(troubled, r)
		} else {
			well = append(well, r)
		}
	}
	return append(troubled, well...)[:most], fmt.Sprintf("These are %s of %s, starting with any in trouble (%s). See all with --limit 0.",
		count(most), counted(len(routes), "route"), count(len(troubled)))
}

var fsyncMeaning = map[string]string{
	"confirmed":   "confirmed: what is accepted is on disk",
	"unconfirmed": "unconfirmed: make sure that NATS has sync_interval: always",
	"off":         "off: a power failure can lose what was accepted; give NATS sync_interval: always",
}

func showOverview(term *terminal, all overview) {
	facts := term.table()
	facts.fact("Server", fmt.Sprintf("sluice %s, namespace %s", all.Version, all.Namespace))
	facts.fact("Store", humanize.IBytes(uint64(all.Store.Bytes))+" of "+humanize.IBytes(uint64(all.Store.LimitBytes)))
	facts.fact("Backlog", backlogRoom(all.Store))
	facts.fact("Fsync", cmp.Or(fsyncMeaning[all.Fsync], all.Fsync))
	if due := all.Due; due != nil && due.LagSeconds >= 1 {
		facts.fact("Due events", fmt.Sprintf("%s are not in their stream yet, which is %s behind", count(due.Waiting), clockTime(due.LagSeconds)))
	}
	for _, problem := range all.Problems {
		facts.fact("Problem", problem)
	}
	facts.end()

	term.section(len(all.Owners), []string{"SERVICE", "SHARDS", "OWNER"}, func(t *table) {
		for _, service := range slices.Sorted(maps.Keys(all.Owners)) {
			shards := map[string][]string{}
			for shard, owner := range all.Owners[service] {
				shards[owner] = append(shards[owner], strconv.Itoa(shard))
			}
			for _, owner := range slices.Sorted(maps.Keys(shards)) {
				t.row(string(service), strings.Join(shards[owner], ","), cmp.Or(owner, "none"))
			}
		}
	})
	term.section(len(all.Routes), []string{"ROUTE", "WAITING", "DELIVERED", "DEAD", "RATE", "LIMIT", "DRAINS IN", "STATE"}, func(t *table) {
		for _, r := range all.Routes {
			rate, limit := poolRates(r)
			t.row(r.Name, count(r.Waiting), count(r.Delivered), count(r.Dead), perSecond(rate), limit, drainTime(r), brief(routeState(r)))
		}
	})
	term.section(len(all.Policies), []string{"POLICY", "OPEN", "ACKED", "PAUSED", "RESOLVED", "LEVELS"}, func(t *table) {
		for _, p := range all.Policies {
			var levels []string
			for _, level := range p.Levels {
				levels = append(levels, level.Name+" "+level.After)
			}
			counts := []string{"?", "?", "?", "?"}
			if n := p.Tickets; n != nil {
				counts = []string{count(n.Open), count(n.Acked), count(n.Paused), count(n.Resolved)}
			}
			t.row(slices.Concat([]string{p.Name}, counts, []string{brief(strings.Join(levels, ", "))})...)
		}
	})
}

// poolRates adds up what a route's connectors send, and what those may that are in use. With none in use, it is what all may.
// The route's own rate is the limit, if that is lower.
func poolRates(r wire.RouteStatus) (rate float64, limit string) {
	inUse := func(c wire.ConnectorStatus) bool {
		return c.State == wire.ConnectorUp || c.State == wire.ConnectorFailing
	}
	allowed, limited, stopped := 0.0, true, !slices.ContainsFunc(r.Connectors, inUse)
	for _, connector := range r.Connectors {
		rate += connector.Rate
		if inUse(connector) || stopped && connector.State != wire.ConnectorStandby {
			allowed, limited = allowed+connector.LimitPerSecond, limited && connector.Limit != ""
		}
	}
	switch {
	case r.Limit != "" && (!limited || r.LimitPerSecond < allowed):
		return rate, r.Limit
	case !limited || allowed == 0:
		return rate, "none"
	case len(r.Connectors) == 1:
		return rate, r.Connectors[0].Limit
	}
	return rate, perSecond(allowed)
}

func drainTime(r wire.RouteStatus) string {
	const longest = 100 * 365 * 24 * 3600
	if r.DrainSeconds <= 0 {
		return ""
	}
	return span(time.Duration(min(r.DrainSeconds, longest) * float64(time.Second)))
}

func stateWords(s wire.ConnectorState) string { return strings.ReplaceAll(string(s), "_", " ") }

// connectorState says what happens next, and when.
func connectorState(k wire.ConnectorStatus) string {
	state := stateWords(k.State)
	if !k.FailingSince.IsZero() {
		state += " for " + span(max(time.Since(k.FailingSince), 0))
	}
	switch left := time.Until(k.Until); {
	case left <= 0:
		return state
	case k.State == wire.ConnectorDown:
		return state + ", next probe in " + span(left)
	default:
		return state + ", back in " + span(left)
	}
}

func routeState(r wire.RouteStatus) string {
	var unwell []string
	for _, connector := range r.Connectors {
		if !connector.State.Well() {
			unwell = append(unwell, connector.Name+" is "+stateWords(connector.State))
		}
	}
	switch {
	case r.Removed:
		return "removed from the config"
	case r.Paused:
		return "paused"
	case r.Blocked != "" && (len(unwell) == 0 || len(unwell) < len(r.Connectors) || r.Waiting == r.Delayed):
		return r.Blocked
	case len(unwell) > 0: // if that is what blocks it, this says more
		return strings.Join(unwell, ", ")
	case r.Waiting > 0:
		return "sending"
	}
	return "idle"
}

func showRoute(term *terminal, r wire.RouteStatus) {
	facts := term.table()
	facts.fact("Route", fmt.Sprintf("%s, on shard %d", r.Name, r.Shard))
	facts.fact("State", routeState(r))
	waiting := count(r.Waiting)
	if r.Delayed > 0 {
		waiting += ", of which " + count(r.Delayed) + " for a set time or a retry"
	}
	facts.fact("Waiting", waiting)
	facts.fact("Drains in", drainTime(r))
	facts.fact("Delivered", count(r.Delivered)+", now at "+perSecond(r.Rate))
	if r.Limit != "" {
		facts.fact("Limit", r.Limit+" over all its connectors")
	}
	if r.Dead > 0 {
		facts.fact("Dead", count(r.Dead)+"; see: sluice dead list "+r.Name)
	}
	for i, n := range []int64{r.Expired, r.Cancelled, r.Dropped, r.Repeats} {
		if n > 0 {
			facts.fact([]string{"Expired", "Cancelled", "Dropped", "Repeats"}[i], count(n))
		}
	}
	if !r.RemembersSince.IsZero() {
		facts.fact("Remembers", "ids since "+moment(r.RemembersSince))
	}
	facts.end()

	term.section(len(r.Connectors), []string{"CONNECTOR", "STATE", "RATE", "LIMIT", "IN FLIGHT", "QUOTA LEFT", "LAST FAILURE"}, func(t *table) {
		for _, k := range r.Connectors {
			failure := ""
			if f := k.LastFailure; f != nil {
				failure = relative(f.At) + ": " + brief(describeFailure(&wire.Failure{Status: f.Status, Answer: f.Answer}))
			}
			var quotas []string
			for _, quota := range k.Quotas {
				quotas = append(quotas, count(quota.Left)+" of "+quota.Limit)
			}
			t.row(k.Name, connectorState(k), perSecond(k.Rate), cmp.Or(k.Limit, "none"), fmt.Sprintf("%d of %d", k.InFlight, k.MaxInFlight), strings.Join(quotas, ", "), failure)
		}
	})
	if hasDisabled(r) {
		noteDisabled(term, r.Name)
	}
}

func hasDisabled(r wire.RouteStatus) bool {
	return slices.ContainsFunc(r.Connectors, func(k wire.ConnectorStatus) bool { return k.State == wire.ConnectorDisabled })
}

func noteDisabled(term *terminal, route string) {
	term.notef("A disabled connector sends nothing until it is edited or enabled. Once its receiver is back, run: sluice route enable %s", route)
}

func priority(p int) string {
	if p == 0 {
		return ""
	}
	return strconv.Itoa(p)
}

func describeFailure(f *wire.Failure) string {
	text := strings.TrimSpace(f.Answer)
	if status := strconv.Itoa(f.Status); f.Status != 0 && !strings.HasPrefix(text, status) {
		text = strings.TrimSpace(status + " " + text)
	}
	if f.Connector != "" {
		text = f.Connector + ": " + text
	}
	return text
}

func whyDead(m wire.MessageStatus) string {
	if m.LastFailure == nil || m.LastFailure.Answer != "" && strings.Contains(m.Reason, strings.TrimSpace(m.LastFailure.Answer)) {
		return m.Reason
	}
	return m.Reason + " (" + describeFailure(m.LastFailure) + ")"
}

// backlogRoom says how much of its room the backlog takes.
func backlogRoom(s wire.StoreStatus) string {
	of := func(bytes, limit int64) string {
		return humanize.IBytes(uint64(bytes)) + " of " + humanize.IBytes(uint64(max(limit, 0)))
	}
	text := of(s.BacklogBytes, s.CapacityBytes) + " in the store"
	if s.MemoryLimitBytes > 0 {
		text += ", " + of(s.MemoryBytes, s.MemoryLimitBytes) + " in memory"
	}
	return text
}
