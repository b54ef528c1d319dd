// Package sla makes the SLA report: each shard tallies the outcomes of its tickets, and whoever asked merges the
// tallies. It does no I/O.
package sla

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// maxTallyBytes keeps a shard's times within one reply, as base 64 and beside its groups' names.
const maxTallyBytes = 400 << 10

// Outcome is how one opening of a ticket ended.
type Outcome struct {
	Policy     string
	ResolvedAt time.Time
	Elapsed    time.Duration
	Breached   bool
	// Data is the ticket's data, or what [Labels] kept of it.
	Data string
}

// Tally gathers the outcomes that a request chooses.
type Tally struct {
	request wire.SLARequest
	groupOf func(Outcome) string
	groups  map[string]*group
}

type group struct {
	breached int
	millis   []uint64
}

// NewTally checks a request, and returns an empty tally for it. An error is a [*wire.FieldError].
func NewTally(request wire.SLARequest) (*Tally, error) {
	if !request.Until.IsZero() && !request.Until.After(request.Since) {
		return nil, &wire.FieldError{Field: "until", Reason: "must be after since"}
	}
	groupOf, err := grouping(request.By)
	return &Tally{request: request, groupOf: groupOf, groups: map[string]*group{}}, err
}

// Add counts an outcome, if the request chooses it.
func (t *Tally) Add(o Outcome) {
	r := &t.request
	if r.Policy != "" && o.Policy != r.Policy || o.ResolvedAt.Before(r.Since) || !r.Until.IsZero() && !o.ResolvedAt.Before(r.Until) ||
		len(t.groups) > wire.MaxSLAGroups {
		return
	}
	name := t.groupOf(o)
	g := t.groups[name]
	if g == nil {
		g = &group{}
		t.groups[strings.Clone(name)] = g
	}
	g.millis = append(g.millis, uint64(max(o.Elapsed.Milliseconds(), 0)))
	if o.Breached {
		g.breached++
	}
}

// Result returns the tally for [Merge]. Times are exact to the millisecond if they fit a reply. Otherwise they
// are cut to whole seconds, and then to as many leading digits as do fit.
func (t *Tally) Result() protocol.SLATally {
	if len(t.groups) > wire.MaxSLAGroups {
		return protocol.SLATally{Overflow: true}
	}
	for _, g := range t.groups {
		slices.Sort(g.millis)
	}
	result := protocol.SLATally{Groups: map[string]protocol.SLAGroup{}}
	for _, round := range []func(uint64) uint64{func(ms uint64) uint64 { return ms }, wholeSeconds, leadingDigits(10_000), leadingDigits(1000), leadingDigits(100), leadingDigits(10)} {
		size := 0
		for name, g := range t.groups {
			times := encodeTimes(g.millis, round)
			result.Groups[name], size = protocol.SLAGroup{Breached: g.breached, Times: times}, size+len(times)
		}
		if size <= maxTallyBytes {
			break
		}
	}
	return result
}

func wholeSeconds(ms uint64) uint64 { return ms - ms%1000 }

// leadingDigits keeps those digits of the whole seconds that make a number below limit.
func leadingDigits(limit uint64) func(uint64) uint64 {
	return func(ms uint64) uint64 {
		unit := uint64(1000)
		for ms/unit >= limit {
			unit *= 10
		}
		return ms - ms%unit
	}
}

func encodeTimes(sorted []uint64, round func(uint64) uint64) (times []byte) {
	for last := uint64(0); len(sorted) > 0; {
		value, n := round(sorted[0]), 1
		for n < len(sorted) && round(sorted[n]) == value {
			n++
		}
		times = binary.AppendUvarint(binary.AppendUvarint(times, value-last), uint64(n))
		last, sorted = value, sorted[n:]
	}
	return times
}

// Merge makes the report from every shard's tally, with its rows in the order of their groups.
// An error is a [*wire.FieldError].
func Merge(tallies ...protocol.SLATally) (wire.SLAReport, error) {
	parts, overflow := map[string][]protocol.SLAGroup{}, false
	for _, tally := range tallies {
		overflow = overflow || tally.Overflow
		for name, g := range tally.Groups {
			parts[name] = append(parts[name], g)
		}
	}
	if overflow || len(parts) > wire.MaxSLAGroups {
		return wire.SLAReport{}, &wire.FieldError{Field: "by", Reason: fmt.Sprintf(
			"makes over %d groups; choose a field with fewer values, or a shorter time", wire.MaxSLAGroups)}
	}
	report := wire.SLAReport{Rows: []wire.SLARow{}}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		report.Rows = append(report.Rows, row(name, parts[name]))
	}
	return report, nil
}

// timeCount is a time, and how many tickets took it.
type timeCount struct{ millis, tickets uint64 }

func row(name string, parts []protocol.SLAGroup) wire.SLARow {
	r := wire.SLARow{Group: name}
	var counts []timeCount
	for _, part := range parts {
		r.Breached += part.Breached
		for rest, millis := part.Times, uint64(0); ; {
			step, n := binary.Uvarint(rest)
			tickets, m := binary.Uvarint(rest[max(n, 0):])
			if n <= 0 || m <= 0 {
				break
			}
			rest, millis = rest[n+m:], millis+step
			counts, r.Resolved = append(counts, timeCount{millis, tickets}), r.Resolved+int(tickets)
		}
	}
	slices.SortFunc(counts, func(a, b timeCount) int { return cmp.Compare(a.millis, b.millis) })
	r.Met, r.P50Seconds, r.P90Seconds = r.Resolved-r.Breached, percentile(counts, r.Resolved, 50), percentile(counts, r.Resolved, 90)
	return r
}

// percentile is the least time within which that share of the tickets were resolved: the nearest rank.
func percentile(sorted []timeCount, total, percent int) float64 {
	seen := 0
	for _, r := range sorted {
		if seen += int(r.tickets); seen*100 >= total*percent {
			return float64(r.millis) / 1000
		}
	}
	return 0
}
