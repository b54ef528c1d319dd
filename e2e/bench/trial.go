package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A trial is one measurement, and what its runs have given.
type trial struct {
	name string
	run  measurement
	peer bool
	// library is for a trial of this checkout's source, which no binary has a part in.
	library bool
	// baseline is the same trial on the -baseline binary, if there is one. That trial has isBaseline.
	baseline   *trial
	isBaseline bool
	// once is for a trial that is an average over time already.
	once bool
	// skipped says why it does not run.
	skipped string

	results []figures
	failed  bool
}

// A measurement starts what it needs in an empty system. Every run gives the same units in the same order.
type measurement func(context.Context, *system) (figures, error)

// A unit names a figure, and reads well after its value.
type unit string

// The units that several trials share.
const (
	perSecond  unit = "a second"
	perRequest unit = "a request"
	p50        unit = "ms at p50"
	p99        unit = "ms at p99"
	cpuEach    unit = "µs of CPU each"
	peakMB     unit = "MB at peak"
)

type figure struct {
	value float64
	unit  unit
}

// figures are the outcome of one run, the main one first.
type figures []figure

func (f figures) String() string {
	parts := make([]string, len(f))
	for i, one := range f {
		parts[i] = number(one.value) + " " + string(one.unit)
	}
	return strings.Join(parts, "; ")
}

// of returns the figure in that unit. Its value is NaN if there is none.
func (f figures) of(u unit) figure {
	if i := slices.IndexFunc(f, func(one figure) bool { return one.unit == u }); i >= 0 {
		return f[i]
	}
	return figure{math.NaN(), u}
}

// values returns what each run gave in that unit.
func (t *trial) values(u unit) (values []float64) {
	for _, result := range t.results {
		values = append(values, result.of(u).value)
	}
	return values
}

func (t *trial) median(u unit) float64 { return quantile(t.values(u), 0.5) }

// absence says why the trial has no figures to go by, or is "".
func (t *trial) absence() string {
	switch {
	case t.skipped != "":
		return "skipped: " + t.skipped
	case t.failed:
		return "FAILED"
	case len(t.results) == 0:
		return "not run"
	}
	return ""
}

// A row holds the median of one figure against a target. With over, it is first divided by that trial's.
type row struct {
	name, label string
	of, over    *trial
	unit        unit
	target      target
}

func (r row) value() float64 {
	if r.over == nil {
		return r.of.median(r.unit)
	}
	return r.of.median(r.unit) / r.over.median(r.unit)
}

// rounds returns the row's value in each round.
func (r row) rounds() []float64 {
	values := r.of.values(r.unit)
	if r.over != nil {
		divisors := r.over.values(r.unit)
		for i := range values {
			values[i] /= divisors[min(i, len(divisors)-1)]
		}
	}
	return values
}

func (r row) absence() string {
	if why := r.of.absence(); why != "" || r.over == nil {
		return why
	}
	return r.over.absence()
}

// trialsOf lists each trial that the rows need, once, but for their baselines.
func trialsOf(rows []row) (trials []*trial) {
	for _, r := range rows {
		for _, t := range []*trial{r.of, r.over} {
			if t != nil && !t.isBaseline && !slices.Contains(trials, t) {
				trials = append(trials, t)
			}
		}
	}
	return trials
}

// A target bounds a value from below or above. A row without one is there to be read.
type target struct {
	set, upper bool
	bound      float64
}

func atLeast(bound float64) target { return target{set: true, bound: bound} }
func atMost(bound float64) target  { return target{set: true, upper: true, bound: bound} }

func (t target) String() string {
	switch {
	case !t.set:
		return ""
	case t.upper:
		return "at most " + number(t.bound)
	}
	return "at least " + number(t.bound)
}

func (t target) verdict(value float64) string {
	switch {
	case !t.set:
		return ""
	case t.upper && value <= t.bound, !t.upper && value >= t.bound:
		return "met"
	}
	return "MISSED"
}

// quantile interpolates between the two nearest of values, which must not be empty.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return below + part*(above-below)
}

// spread sums up delays, in milliseconds.
func spread(delays []float64) figures {
	return figures{{quantile(delays, 0.5), p50}, {quantile(delays, 0.99), p99}, {slices.Max(delays), "ms at worst"}}
}

// number has three significant digits, or all that a whole number needs.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return fmt.Sprintf("%.3g", v)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
func megabytes(bytes int64) float64        { return float64(bytes) / 1e6 }
