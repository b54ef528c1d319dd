package bundler

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// closing is a bundle that became ready: the positions of its messages, and of the one that closed it.
type closing struct {
	to        string
	positions []int
	at        int
}

func (c closing) String() string { return fmt.Sprintf("%s%v@%d", c.to, c.positions, c.at) }

// run feeds traffic to a runner whose commits are taken at once, so that nothing joins a ready
// bundle. What is open at the end closes dry, one position later.
func run(traffic []string, ruleOf func(to string) rule) (closings []closing, closed [reasons]int) {
	r := newRunner()
	var out record.Encoder
	take := func(at int) {
		for _, b := range r.ready {
			c := closing{at: at}
			for l := b.head; l != nil; l = l.next {
				position, _ := strconv.Atoi(strings.TrimSpace(string(l.rec)))
				c.to, c.positions = traffic[position-1], append(c.positions, position)
			}
			closings = append(closings, c)
		}
		out.Reset(out.Encoded())
		r.writeReady(&out)
	}
	for i, to := range traffic {
		r.add(noon, &message{destination: destination{"r", to}, rule: ruleOf(to), rec: fmt.Appendf(nil, "%10d", i+1)})
		take(i + 1)
	}
	r.closeAll(closedDry)
	take(len(traffic) + 1)
	return closings, r.closed
}

func always(r rule) func(string) rule { return func(string) rule { return r } }

func TestRunnerExamples(t *testing.T) {
	for name, c := range map[string]struct {
		traffic string
		rule    rule
		want    string
		closed  [reasons]int
	}{
		"two flips": {"A A B A C C", rule{100, 1000, 2},
			"[A[1 2 4]@6 B[3]@6 C[5 6]@7]", [reasons]int{closedFlips: 2, closedDry: 1}},
		"the rare do not wait for the busy": {"A B B C B B D B B", rule{100, 1000, 0},
			"[A[1]@4 C[4]@7 B[2 3 5 6 8 9]@10 D[7]@10]", [reasons]int{closedFlips: 2, closedDry: 2}},
		"each queue has its own count": {"A B A B B", rule{2, 1000, 9},
			"[A[1 3]@3 B[2 4]@4 B[5]@6]", [reasons]int{closedFull: 2, closedDry: 1}},
		"and its own bytes": {"A A A", rule{100, 25, 9},
			"[A[1 2]@3 A[3]@4]", [reasons]int{closedFull: 1, closedDry: 1}},
		"too large for any bundle": {"A A", rule{100, 5, 9}, "[A[1]@1 A[2]@2]", [reasons]int{closedFull: 2}},
		"no bundling":              {"A A", rule{maxMessages: 1}, "[A[1]@1 A[2]@2]", [reasons]int{closedFull: 2}},
	} {
		got, closed := run(strings.Fields(c.traffic), always(c.rule))
		if fmt.Sprint(got) != c.want || closed != c.closed {
			t.Errorf("%s: got %v, closed %v; want %s, closed %v", name, got, closed, c.want, c.closed)
		}
	}
}

// countDown is the runner's naive twin: every message visits every open bundle.
func countDown(traffic []string, ruleOf func(to string) rule) (closings []closing) {
	type queue struct {
		closing
		left int
	}
	var open []*queue
	closeIf := func(at int, ready func(*queue) bool) {
		open = slices.DeleteFunc(open, func(q *queue) bool {
			if ready(q) {
				closings = append(closings, closing{q.to, q.positions, at})
			}
			return ready(q)
		})
	}
	averages, length := map[string]float32{}, 0
	for i, to := range traffic {
		if i > 0 && traffic[i-1] != to {
			averages[traffic[i-1]] += (float32(min(length, 64)) - averages[traffic[i-1]]) / 8
			length = 0
		}
		if length++; averages[to] == 0 {
			averages[to] = 2
		}
		rule := ruleOf(to)
		if rule.flips == 0 {
			rule.flips = max(1, int(math.Round(float64(averages[to]))))
		}
		own := slices.IndexFunc(open, func(q *queue) bool { return q.to == to })
		for _, q := range open {
			q.left--
		}
		if own < 0 {
			open = append(open, &queue{closing{to: to, positions: []int{i + 1}}, rule.flips + 1})
		} else {
			open[own].positions, open[own].left = append(open[own].positions, i+1), rule.flips
		}
		closeIf(i+1, func(q *queue) bool { return q.to == to && len(q.positions) == rule.maxMessages })
		closeIf(i+1, func(q *queue) bool { return q.left == 0 })
	}
	closeIf(len(traffic)+1, func(*queue) bool { return true })
	return closings
}

// bursts returns traffic in runs, which are longer for some destinations than for others.
func bursts(rng *rand.Rand, messages, destinations int) (traffic []string) {
	for len(traffic) < messages {
		d := rng.IntN(destinations)
		traffic = append(traffic, slices.Repeat([]string{strconv.Itoa(d)}, 1+rng.IntN([]int{2, 1, 6, 1, 1, 1, 1, 150}[d%8]))...)
	}
	return traffic
}

func TestRingAgreesWithNaiveCountdown(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		traffic, rules := bursts(rng, 2000, 2+rng.IntN([]int{6, 100}[seed%2])), map[string]rule{}
		for _, to := range traffic {
			rules[to] = rule{[]int{1, 5, 500}[rng.IntN(3)], 1 << 20, []int{0, 0, 0, 1, 2, 64, 1 + rng.IntN(64)}[rng.IntN(7)]}
		}
		ruleOf := func(to string) rule { return rules[to] }
		got, _ := run(traffic, ruleOf)
		want := countDown(traffic, ruleOf)
		for i := range want {
			if i >= len(got) || got[i].String() != want[i].String() {
				t.Fatalf("seed %d: bundle %d is %v, want %v", seed, i, got[i:min(i+1, len(got))], want[i])
			}
		}
	}
}

func TestAveragesAreBoundedAndKeepTheActive(t *testing.T) {
	r, busy := newRuns(), destination{"r", "busy"}
	flips := 0
	for i := range 5 * generationSize {
		if r.extend(destination{"r", strconv.Itoa(i)}) != firstAverage {
			t.Fatalf("new destination %d did not start afresh", i)
		}
		if i%1000 == 0 {
			was := flips
			for range 100 {
				flips = r.extend(busy)
			}
			if flips < was {
				t.Fatalf("num_flips fell from %d to %d", was, flips)
			}
		}
	}
	if kept := len(r.recent) + len(r.older); flips != maxFlips || kept > 2*generationSize {
		t.Errorf("num_flips is %d, with %d averages kept", flips, kept)
	}
}

func TestNoAllocationOnceWarm(t *testing.T) {
	r, traffic := newRunner(), bursts(rand.New(rand.NewPCG(1, 0)), 2000, 100)
	var out record.Encoder
	m := message{rule: rule{100, 1 << 20, 0}, rec: make([]byte, 300)}
	if n := testing.AllocsPerRun(200, func() {
		for _, m.destination.to = range traffic {
			r.add(noon, &m)
		}
		out.Reset(out.Encoded())
		r.writeReady(&out)
	}); n > 0 {
		t.Errorf("%v allocations for %d messages", n, len(traffic))
	}
}
