// Bench measures the real sluice binary, with default settings, beside its peers, and holds the
// medians against the project's targets. Everything runs on loopback and in temporary folders.
//
// A trial is one measurement on a fresh process. A row compares a trial's figure with a target, or with
// another trial's. Each round runs every trial in turn, so a noisy minute hurts all of them alike.
// With -baseline, each trial of Sluice is also run on another binary, right before or after.
// The exit status is 1 if a trial failed, as when a message did not arrive; a missed target is only reported.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// trialTimeout bounds one run of a trial, at a -scale of 1 or less.
const trialTimeout = 20 * time.Minute

// bench holds what the flags say.
type bench struct {
	settings
	// baseline and benthos are the paths of binaries, or "".
	baseline, benthos string
	profileDir        string
	scale             float64
}

// count scales a number of messages, tickets or routes.
func (b *bench) count(n int) int { return max(1, int(float64(n)*b.scale)) }

// span scales a trial's length, down to least.
func (b *bench) span(d, least time.Duration) time.Duration {
	return max(least, time.Duration(float64(d)*b.scale))
}

type suite struct {
	name   string
	rows   func(*bench) []row
	rounds int
}

// No two rows share a name, even in different suites.
var suites = []suite{
	{"main", mainRows, 3}, {"store", storeRows, 3}, {"wide", wideRows, 1}, {"tenfold", tenfoldRows, 1},
	{"scale", scaleRows, 1}, {"history", historyRows, 3}, {"topics", topicRows, 1},
}

// choose returns the matching rows of the named suite, or of all if the name is "", and the most rounds that their suites ask for.
func (b *bench) choose(name string, only *regexp.Regexp) (rows []row, rounds int) {
	for _, s := range suites {
		for _, r := range s.rows(b) {
			if cmp.Or(name, s.name) == s.name && only.MatchString(r.name) {
				rows, rounds = append(rows, r), max(rounds, s.rounds)
			}
		}
	}
	return rows, rounds
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if spec := os.Getenv(childVariable); spec != "" {
		err = runChild(ctx, spec)
	} else {
		err = run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var b bench
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	flag.StringVar(&b.benthos, "benthos", "", "the `path` of a Benthos binary; without one, its rows are skipped")
	flag.StringVar(&b.baseline, "baseline", "", "the `path` of another sluice binary, to measure beside this one")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the sizes and lengths of the trials by this `factor`")
	flag.StringVar(&b.profileDir, "profile", "", "save a CPU profile of Sluice for the timed part of each trial in this `folder`")
	flag.DurationVar(&b.fsyncDelay, "fsync-delay", 0, "add this `time`, such as 5ms, to each fsync of Sluice and its peers; needs strace")
	name := flag.String("suite", "", "the `name` of one of "+strings.Join(names, ", ")+" (default main, or with -only all)")
	only := flag.String("only", "", "keep the rows whose whole name matches this `regexp`, such as 'json-.*|singles'")
	alone := flag.Bool("alone", false, "skip the peers, as when profiling")
	list := flag.Bool("list", false, "list the rows, and run nothing")
	rounds := flag.Int("rounds", 0, "how often to run each trial (default 3 for main, store and history, else 1)")
	args := flag.String("args", "", "more `arguments` for sluice serve, split at spaces; of several processes, the first gets them")
	svg := flag.String("svg", "", "write a chart of the ratios to this `file`")
	flag.Parse()
	b.serveArgs = strings.Fields(*args)
	if *only == "" {
		*name, *only = cmp.Or(*name, "main"), ".*"
	}

	pattern, err := regexp.Compile("^(" + *only + ")$")
	switch {
	case err != nil:
		return fmt.Errorf("-only: %w", err)
	case *name != "" && !slices.Contains(names, *name):
		return fmt.Errorf("there is no suite %q; the suites are %s", *name, strings.Join(names, ", "))
	case b.scale <= 0 || b.scale > 100 || *rounds < 0 || b.fsyncDelay < 0 || flag.NArg() > 0:
		return errors.New("-scale must be above 0 and at most 100, -rounds and -fsync-delay not negative, and all arguments flags; see -help")
	case b.fsyncDelay > 0 && slowDiskAbsence() != "":
		return errors.New("-fsync-delay: " + slowDiskAbsence())
	}
	rows, usualRounds := b.choose(*name, pattern)
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q; see -list -only '.*'", *only)
	}
	if *list {
		return printList(os.Stdout, rows)
	}

	trials := trialsOf(rows)
	if b.baseline != "" {
		if b.baseline, err = findBinary(b.baseline); err != nil {
			return fmt.Errorf("-baseline: %w", err)
		}
		pairWithBaseline(trials)
	}
	for _, t := range inTurn(trials, 0) {
		switch {
		case t.peer && *alone:
			t.skipped = "-alone"
		case t.isBaseline && b.baseline == "":
			t.skipped = "no -baseline binary"
		}
	}
	defer harness.RemoveBinary()
	if b.binary, err = harness.Binary(); err != nil {
		return err
	}
	*rounds = cmp.Or(*rounds, usualRounds)
	fmt.Printf("%s\nScale %g; fsync on, and delayed by %v; rounds: %d\n\n", hardware(ctx), b.scale, b.fsyncDelay, *rounds)
	failures := b.runRounds(ctx, trials, *rounds)
	err = printReport(os.Stdout, trials, rows)
	if b.baseline != "" {
		err = errors.Join(err, printComparison(os.Stdout, rows))
	}
	if *svg != "" {
		err = errors.Join(err, os.WriteFile(*svg, chart(rows), 0o644))
	}
	return errors.Join(failures, err)
}

var notInFileName = regexp.MustCompile(`[^a-z0-9]+`)

// runTrial runs a trial once, on a system of its own.
func (b *bench) runTrial(ctx context.Context, t *trial, round int) (figures, error) {
	ctx, cancel := context.WithTimeout(ctx, b.span(trialTimeout, trialTimeout))
	defer cancel()
	s := &system{settings: b.settings}
	if t.isBaseline {
		s.binary = b.baseline
	}
	if b.profileDir != "" {
		s.profilePath = filepath.Join(b.profileDir, notInFileName.ReplaceAllString(fmt.Sprint(strings.ToLower(t.name), " round", round+1), "-"))
	}
	got, err := t.run(ctx, s)
	return got, s.close(err)
}

// runRounds runs the trials, interleaved. One that fails is not run again, and stops no other.
func (b *bench) runRounds(ctx context.Context, trials []*trial, rounds int) (failures error) {
	for round := range rounds {
		for _, t := range inTurn(trials, round) {
			if t.skipped != "" || t.failed || t.once && round > 0 {
				continue
			}
			started := time.Now()
			got, err := b.runTrial(ctx, t, round)
			if ctx.Err() != nil {
				return errors.Join(failures, context.Cause(ctx))
			}
			if t.failed = err != nil; t.failed {
				fmt.Fprintf(os.Stderr, "round %d: %s FAILED: %v\n", round+1, t.name, err)
				failures = errors.Join(failures, fmt.Errorf("the trial %q failed", t.name))
				continue
			}
			t.results = append(t.results, got)
			fmt.Fprintf(os.Stderr, "round %d: %s (%.0f s): %s\n", round+1, t.name, time.Since(started).Seconds(), got)
		}
	}
	return failures
}
