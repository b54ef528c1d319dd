package escalator

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// Simulate runs commands through the service's own core on a virtual clock, then on until every
// running ticket is at its last level, and emits each due event in order of time. Events have no ack link.
//
// The commands need not be sorted: each arrives at its date. One with no date arrives at the latest date before
// it, or now if there is none.
//
// Nothing is emitted unless all the commands are good. An error from commands or emit is returned as it is.
func Simulate(cfg *config.Config, commands iter.Seq2[wire.Command, error], emit func(wire.DueEvent) error) error {
	tickets, arrivals, err := prepare(cfg, commands)
	if err != nil {
		return err
	}
	var now delayq.Instant
	runTo := func(end delayq.Instant) error {
		for tickets.Next(false) <= end {
			now = max(now, tickets.Next(false)) // a backdated command can set a timer in the past
			change, _ := tickets.Step(now, now, false)
			for _, out := range change.Outgoing {
				if err := emit(out.Event); err != nil {
					return err
				}
			}
		}
		return nil
	}

	for _, c := range arrivals {
		if at := record.Instant(c.AcceptedAt); at > now {
			if err := runTo(at - 1); err != nil { // a command beats a level due at the same instant
				return err
			}
			now = at
		}
		tickets.Apply(c)
	}
	return runTo(max(now, tickets.TopAt()))
}

// Report runs commands through the service's own core, as [Simulate] does, and returns the SLA report over them.
// unopened has the commands that count for nothing, as none opens their ticket.
func Report(cfg *config.Config, commands iter.Seq2[wire.Command, error], req wire.SLARequest) (report wire.SLAReport, unopened []*wire.Command, err error) {
	tickets, arrivals, err := prepare(cfg, commands)
	if err != nil {
		return report, nil, err
	}
	for _, c := range arrivals {
		tickets.Apply(c)
	}
	unopened = slices.DeleteFunc(arrivals, func(c *wire.Command) bool { return tickets.Opened(c.Policy, c.Key) })
	all, err := tally(tickets.Outcomes(0), req)
	if err == nil {
		report, err = sla.Merge(all)
	}
	return report, unopened, err
}

// prepare returns an empty set, and the commands in the order of their arrival.
func prepare(cfg *config.Config, commands iter.Seq2[wire.Command, error]) (*ladder.Set, []*wire.Command, error) {
	tickets := ladder.New(ladder.Options{AckURL: func(acklink.Claim) string { return "" }, MaxUnopenedBytes: math.MaxInt, MaxArchiveBytes: math.MaxInt})
	snapshot, err := config.NewSnapshot(cfg)
	if err == nil {
		err = tickets.Configure(snapshot, 0)
	}
	if err != nil {
		return nil, nil, err
	}
	var (
		all    []*wire.Command
		latest time.Time
		number int
	)
	for c, err := range commands {
		number++
		if err != nil {
			return nil, nil, err
		}
		if latest.IsZero() && c.At.IsZero() {
			latest = time.Now()
		} else if c.At.After(latest) {
			latest = c.At
		}
		err = cmp.Or(c.Validate(), c.Accept(cmp.Or(c.At, latest)))
		for field, name := range c.PolicyNames {
			if err == nil && cfg.Policies[name] == nil {
				err = fmt.Errorf("%s: the config has no policy %q", field, name)
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("command %d: %w", number, err)
		}
		all = slices.AppendSeq(all, c.Each)
	}
	slices.SortStableFunc(all, func(a, b *wire.Command) int { return a.AcceptedAt.Compare(b.AcceptedAt) })
	return tickets, all, nil
}
