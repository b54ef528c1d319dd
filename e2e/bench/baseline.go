package main

import (
	"fmt"
	"io"
	"math"
	"os/exec"
	"path/filepath"
)

// noise is how far two figures may differ, as a share of the baseline's, and still count as level.
// The share of a rate that is used is steady from run to run, so it is held to usedNoise.
const noise, usedNoise = 0.10, 0.005

// findBinary returns an absolute path, as each trial runs in a folder of its own.
func findBinary(path string) (string, error) {
	found, err := exec.LookPath(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}

// onBaseline returns the trial's twin on the -baseline binary.
func (t *trial) onBaseline() *trial {
	if t.baseline == nil {
		t.baseline = &trial{name: t.name + " (baseline)", run: t.run, once: t.once, skipped: t.skipped, isBaseline: true}
	}
	return t.baseline
}

// pairWithBaseline gives each trial of the sluice binary a twin. Peers and libraries have none.
func pairWithBaseline(trials []*trial) {
	for _, t := range trials {
		if !t.peer && !t.library {
			t.onBaseline()
		}
	}
}

// inTurn lists the trials of one round, each beside its baseline. Which of the two goes first alternates,
// so that neither always inherits the other's warm caches or unfinished writes.
func inTurn(trials []*trial, round int) (all []*trial) {
	for _, t := range trials {
		switch {
		case t.baseline == nil:
			all = append(all, t)
		case round%2 == 0:
			all = append(all, t, t.baseline)
		default:
			all = append(all, t.baseline, t)
		}
	}
	return all
}

// printComparison holds each figure of Sluice that a row uses against the baseline's. It compares the figures and
// not a row's ratio, which can fall when both of its sides have become faster.
func printComparison(w io.Writer, rows []row) error {
	table := newTable(w)
	fmt.Fprintln(table, "\nROW\tTRIAL\tTHIS\tBASELINE\t\tRATIO\t")
	for _, r := range rows {
		for _, t := range []*trial{r.of, r.over} {
			switch {
			case t == nil || t.baseline == nil:
			case t.absence() != "":
				fmt.Fprintf(table, "%s\t%s\t%s\t\t\t\t\n", r.name, t.name, t.absence())
			case t.baseline.absence() != "":
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t\t\n", r.name, t.name, number(t.median(r.unit)), t.baseline.absence(), r.unit)
			default:
				this, baseline, ratio := t.median(r.unit), t.baseline.median(r.unit), ""
				if baseline > 0 {
					ratio = number(this / baseline)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.name, t.name, number(this), number(baseline), r.unit, ratio, r.unit.compare(this, baseline))
			}
		}
	}
	return table.Flush()
}

// compare says in a word how a figure stands against the baseline's. Less is better, but for throughput and the share of a rate used.
func (u unit) compare(this, baseline float64) string {
	tolerance := noise
	if u == used {
		tolerance = usedNoise
	}
	switch moreIsBetter := u == perSecond || u == used; {
	case math.Abs(this-baseline) <= tolerance*math.Abs(baseline):
		return "level"
	case this > baseline == moreIsBetter:
		return "better"
	}
	return "WORSE"
}
