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
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// trialTimeout bounds one run of a trial, at a -scale of 1 or less.
const trialTimeout = 20 * time.Minute

// bench holds the settings that trials share.
type bench struct {
	// binary is the sluice to measure; "" is the one of this checkout.
	binary    string
	benthos   string
	serveArgs []string
	scale     float64
}

// count scales a number of messages, tickets or routes.
func (b *bench) count(n int) int { return max(1, int(float64(n)*b.scale)) }

// span scales a trial's length, down to least.
func (b *bench) span(d, least time.Duration) time.Duration {
	return max(least, time.Duration(float64(d)*b.scale))
}

type suite struct {
	rows   func(*bench) []row
	rounds int
}

var suites = map[string]suite{"quick": {quickRows, 3}, "wide": {wideRows, 1}, "scale": {scaleRows, 1}, "history": {historyRows, 3}, "topics": {topicRows, 1}}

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
	flag.StringVar(&b.benthos, "benthos", "", "the `path` of a Benthos binary; without one, its rows are skipped")
	baseline := flag.String("baseline", "", "the `path` of another sluice binary, to measure beside this one")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the sizes and lengths of the trials by this `factor`")
	name := flag.String("suite", "quick", "`quick`, wide, scale, history or topics")
	only := flag.String("only", "", "keep the rows whose name matches this `regexp`")
	alone := flag.Bool("alone", false, "skip the peers, as when profiling")
	list := flag.Bool("list", false, "list the suite's rows, and run nothing")
	rounds := flag.Int("rounds", 0, "how often to run each trial (default 3 for quick and history, else 1)")
	args := flag.String("args", "", "more `arguments` for sluice serve, split at spaces; of several processes, the first gets them")
	svg := flag.String("svg", "", "write a chart of the ratios to this `file`")
	flag.Parse()
	b.serveArgs = strings.Fields(*args)

	chosen, known := suites[*name]
	pattern, err := regexp.Compile(*only)
	switch {
	case err != nil:
		return fmt.Errorf("-only: %w", err)
	case !known:
		return fmt.Errorf("there is no suite %q; the suites are quick, wide, scale, history and topics", *name)
	case b.scale <= 0 || b.scale > 100 || *rounds < 0 || flag.NArg() > 0:
		return errors.New("-scale must be above 0 and at most 100, -rounds at least 1, and all arguments flags; see -help")
	}
	rowsFor := func(b *bench) []row {
		return slices.DeleteFunc(chosen.rows(b), func(r row) bool { return !pattern.MatchString(r.name) })
	}
	rows := rowsFor(&b)
	if len(rows) == 0 {
		return fmt.Errorf("no row of the suite %s matches %q; see -list", *name, *only)
	}
	if *list {
		return printList(os.Stdout, rows)
	}

	if *baseline != "" {
		other := b
		if other.binary, err = findBinary(*baseline); err != nil {
			return fmt.Errorf("-baseline: %w", err)
		}
		pairWithBaseline(rows, rowsFor(&other))
	}

	defer harness.RemoveBinary()
	if _, err := harness.Binary(); err != nil {
		return err
	}
	trials := trialsOf(rows)
	for _, t := range trials {
		if *alone && t.peer {
			t.skipped = "-alone"
		}
	}
	*rounds = cmp.Or(*rounds, chosen.rounds)
	fmt.Printf("%s\nSuite %s at scale %g, fsync on; rounds: %d\n\n", hardware(ctx), *name, b.scale, *rounds)
	failures := runRounds(ctx, trials, *rounds, b.span(trialTimeout, trialTimeout))
	err = printReport(os.Stdout, trials, rows)
	if *baseline != "" {
		err = errors.Join(err, printComparison(os.Stdout, rows))
	}
	if *svg != "" {
		err = errors.Join(err, os.WriteFile(*svg, chart(rows), 0o644))
	}
	return errors.Join(failures, err)
}

// runRounds runs the trials, interleaved. One that fails is not run again, and stops no other.
func runRounds(ctx context.Context, trials []*trial, rounds int, timeout time.Duration) (failures error) {
	for round := range rounds {
		for _, t := range inTurn(trials, round) {
			if t.skipped != "" || t.failed || t.once && round > 0 {
				continue
			}
			started := time.Now()
			limited, cancel := context.WithTimeout(ctx, timeout)
			got, err := t.run(limited)
			cancel()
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
