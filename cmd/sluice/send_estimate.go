package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// worthSaying is how long a file that fits the quota must take, for that to be mentioned.
	worthSaying = time.Minute
	// maxRecipients bounds the recipients whose messages are counted. Each message to any other is taken for a request.
	maxRecipients = 100_000
	century       = 100 * 365 * 24 * 3600 // seconds
)

// estimate is what a route's rates and quotas mean for a file.
type estimate struct {
	// OverQuota is how many of its messages the quotas have no room for now.
	OverQuota int64 `json:"over_quota,omitempty"`
	// Seconds is about how long they will all take to leave, with those that wait already.
	Seconds int `json:"estimated_seconds,omitempty"`
}

// load is what a file asks of a route.
type load struct {
	messages, requests, cost float64
	urgent                   bool // every message has priority 1
}

// estimateFor returns the zero estimate for a route that has no limits, or that could not be looked up.
func estimateFor(route wire.RouteDetail, spool *records.Spool, repeats int) (estimate, error) {
	routeRate := parseRate(gjson.GetBytes(route.Config, "rate").Str)
	limited := func(c wire.ConnectorStatus) bool { return c.LimitPerSecond > 0 || len(c.Quotas) > 0 }
	if routeRate.IsZero() && !slices.ContainsFunc(route.Connectors, limited) {
		return estimate{}, nil
	}
	var settings config.Route
	if bundle := gjson.GetBytes(route.Config, "bundle"); bundle.Exists() {
		settings.Bundle = &config.Bundle{MaxMessages: int(bundle.Get("max_messages").Int())}
	}
	perRequest, _ := settings.BundleLimits()
	l, err := measure(spool, perRequest)
	if err != nil {
		return estimate{}, err
	}
	return l.estimate(route, routeRate, l.messages-float64(repeats)), nil
}

// parseRate reads what a server has written. It returns the zero rate for "".
func parseRate(text string) (rate config.Rate) {
	_ = rate.UnmarshalText([]byte(text))
	return rate
}

func measure(spool *records.Spool, perRequest int) (load, error) {
	l, byRecipient := load{urgent: true}, map[string]int{}
	for batch, err := range spool.Batches() {
		if err != nil {
			return l, err
		}
		for line := range bytes.Lines(batch.Body) {
			l.messages++
			l.cost += float64(max(gjson.GetBytes(line, "cost").Int(), 1))
			l.urgent = l.urgent && gjson.GetBytes(line, "priority").Int() == wire.PriorityUrgent
			earlier := 0
			if perRequest > 1 {
				to := gjson.GetBytes(line, "to").Str
				if earlier = byRecipient[to]; earlier > 0 || len(byRecipient) < maxRecipients {
					byRecipient[to]++
				}
			}
			if earlier%perRequest == 0 {
				l.requests++
			}
		}
	}
	return l, nil
}

// estimate is for that many messages of the load's kind. It takes those that wait already to be alike, and to go first.
func (l load) estimate(route wire.RouteDetail, routeRate config.Rate, messages float64) estimate {
	all := messages
	if !l.urgent {
		all += float64(route.Waiting - route.Delayed)
	}
	room := l.sendable(route.Connectors, 0, false)
	if !slices.ContainsFunc(route.Connectors, func(c wire.ConnectorStatus) bool { return c.State != wire.ConnectorDisabled }) {
		room = all // it is no quota that holds them back
	}
	return estimate{
		OverQuota: int64(math.Ceil(min(max(all-room, 0), messages))),
		Seconds: sort.Search(century, func(seconds int) bool {
			paced := l.inMessages(routeRate.PerSecond()*float64(seconds), false)
			return l.sendable(route.Connectors, float64(seconds), true) >= all && (routeRate.IsZero() || paced >= all)
		}),
	}
}

// inMessages converts what a limit counts.
func (l load) inMessages(amount float64, countsCost bool) float64 {
	if countsCost {
		return amount * l.messages / l.cost
	}
	return amount * l.messages / l.requests
}

// sendable is how many messages the connectors can send within that time: under their quotas and, if paced, their rates.
func (l load) sendable(connectors []wire.ConnectorStatus, seconds float64, paced bool) (total float64) {
	sharedUse := map[string]float64{}
	// A standby takes over only once the others are out of quota, so it adds nothing to their pace if one never is.
	idleStandbys := slices.ContainsFunc(connectors, func(c wire.ConnectorStatus) bool { return c.State == wire.ConnectorUp && len(c.Quotas) == 0 })
	for _, c := range connectors {
		if c.State == wire.ConnectorDisabled || c.State == wire.ConnectorStandby && idleStandbys {
			continue
		}
		perSecond := math.Inf(1)
		most := perSecond
		if paced && c.LimitPerSecond > 0 {
			perSecond = l.inMessages(c.LimitPerSecond, c.CountsCost)
			most = perSecond * seconds
		}
		for _, q := range c.Quotas {
			room := l.quotaRoom(q, seconds, perSecond)
			if q.Shared != "" {
				room = max(room-sharedUse[q.Shared], 0)
			}
			most = min(most, room)
		}
		sharedUse[c.Shared] += most
		total += most
	}
	return total
}

// quotaRoom is how many messages a quota lets through within that time, at a pace. It counts on nothing
// coming free before a whole period has passed.
func (l load) quotaRoom(q wire.QuotaStatus, seconds, perSecond float64) float64 {
	quota, reserved := parseRate(q.Limit), q.Reserved
	if l.urgent {
		reserved = 0
	}
	left, each := l.inMessages(float64(max(q.Left-reserved, 0)), q.CountsCost), l.inMessages(float64(quota.N-reserved), q.CountsCost)
	periods := math.Floor(seconds / quota.Per.Seconds())
	if periods == 0 {
		return left
	}
	if math.IsInf(perSecond, 1) {
		return left + periods*each
	}
	return left + (periods-1)*each + min(each, perSecond*(seconds-periods*quota.Per.Seconds()))
}

func noteEstimate(term *terminal, file string, route wire.RouteDetail, e estimate) {
	long := time.Duration(e.Seconds) * time.Second
	takes := "about " + span(long)
	if e.Seconds == century {
		takes = "for ever, as it stands"
	} else if gjson.GetBytes(route.Config, "window").Exists() {
		takes += ", and longer for the hours in which its window is shut"
	}
	behind := ""
	if waiting := route.Waiting - route.Delayed; waiting > 0 {
		behind = fmt.Sprintf(", with the %s waiting already,", counted(waiting, "message"))
	}
	switch {
	case e.OverQuota > 0:
		term.notef("%s is more than the quota of the route %s leaves: %s must wait for it to renew. Sending it all%s will take %s.",
			file, route.Name, counted(e.OverQuota, "message"), behind, takes)
	case long >= worthSaying:
		term.notef("At the rate of the route %s, sending it all%s will take %s.", route.Name, behind, takes)
	}
}
