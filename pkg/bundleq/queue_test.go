package bundleq

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// closing is a bundle that became ready: the positions of its messages, and of the one that closed it.
type closing struct {
	to        string
	positions []int
	at        int
}

func (c closing) String() string { return fmt.Sprintf("%s%v@%d", c.to, c.positions, c.at) }

// run feeds traffic, of 10 bytes a value, to a queue whose bundles are taken at once, so that nothing joins a closed
// one. What is open at the end closes dry, one position later.
func run(traffic []string, ruleOf func(to string) Rule) (closings []closing, closed [Old + 1]int) {
	q := New[string, int](time.Second)
	take := func(at int) {
		for b := range q.Take() {
			closings = append(closings, closing{b.Key, slices.Clone(b.Values), at})
			closed[b.Reason]++
		}
	}
	for i, to := range traffic {
		q.Add(noon, to, i+1, 10, ruleOf(to))
		take(i + 1)
	}
	q.CloseAll(Dry)
	take(len(traffic) + 1)
	return closings, closed
}

func always(r Rule) func(string) Rule { return func(string) Rule { return r } }

func TestWhenBundlesClose(t *testing.T) {
	for name, c := range map[string]struct {
		traffic string
		rule    Rule
		want    string
		closed  [Old + 1]int
	}{
		"two flips": {"A A B A C C", Rule{100, 1000, 2},
			"[A[1 2 4]@6 B[3]@6 C[5 6]@7]", [Old + 1]int{Flipped: 2, Dry: 1}},
		"the rare do not wait for the busy": {"A B B C B B D B B", Rule{100, 1000, 0},
			"[A[1]@4 C[4]@7 B[2 3 5 6 8 9]@10 D[7]@10]", [Old + 1]int{Flipped: 2, Dry: 2}},
		"each queue has its own count": {"A B A B B", Rule{2, 1000, 9},
			"[A[1 3]@3 B[2 4]@4 B[5]@6]", [Old + 1]int{Full: 2, Dry: 1}},
		"and its own bytes": {"A A A", Rule{100, 25, 9},
			"[A[1 2]@3 A[3]@4]", [Old + 1]int{Full: 1, Dry: 1}},
		"too large for any bundle": {"A A", Rule{100, 5, 9}, "[A[1]@1 A[2]@2]", [Old + 1]int{Full: 2}},
		"a late return is a new bundle": {"A B C D E A A", Rule{100, 1000, 2},
			"[A[1]@4 B[2]@5 C[3]@6 D[4]@7 E[5]@8 A[6 7]@8]", [Old + 1]int{Flipped: 4, Dry: 2}},
		"no limits":   {"A A A", Rule{}, "[A[1 2 3]@4]", [Old + 1]int{Dry: 1}},
		"no bundling": {"A A", Rule{MaxValues: 1}, "[A[1]@1 A[2]@2]", [Old + 1]int{Full: 2}},
	} {
		got, closed := run(strings.Fields(c.traffic), always(c.rule))
		if fmt.Sprint(got) != c.want || closed != c.closed {
			t.Errorf("%s: got %v, closed %v; want %s, closed %v", name, got, closed, c.want, c.closed)
		}
	}
}

// countDown is the queue's naive twin: every message visits every open bundle.
func countDown(traffic []string, ruleOf func(to string) Rule) (closings []closing) {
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
		length++
		if averages[to] == 0 {
			averages[to] = 2
		}
		rule := ruleOf(to)
		if rule.Flips == 0 {
			rule.Flips = max(1, int(math.Round(float64(averages[to]))))
		}
		own := slices.IndexFunc(open, func(q *queue) bool { return q.to == to })
		for _, q := range open {
			q.left--
		}
		if own < 0 {
			open = append(open, &queue{closing{to: to, positions: []int{i + 1}}, rule.Flips + 1})
		} else {
			open[own].positions, open[own].left = append(open[own].positions, i+1), rule.Flips
		}
		closeIf(i+1, func(q *queue) bool { return q.to == to && len(q.positions) == rule.MaxValues })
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
		traffic, rules := bursts(rng, 2000, 2+rng.IntN([]int{6, 100}[seed%2])), map[string]Rule{}
		for _, to := range traffic {
			rules[to] = Rule{[]int{1, 5, 500}[rng.IntN(3)], 1 << 20, []int{0, 0, 0, 1, 2, 64, 1 + rng.IntN(64)}[rng.IntN(7)]}
		}
		ruleOf := func(to string) Rule { return rules[to] }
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
	r, busy := newRuns[string](), "busy"
	flips := 0
	for i := range 5 * generationSize {
		if r.extend(strconv.Itoa(i)) != firstAverage {
			t.Fatalf("new destination %d did not start afresh", i)
		}
		if i%1000 == 0 {
			was := flips
			for range 100 {
				flips = r.extend(busy)
			}
			if flips < was {
				t.Fatalf("flips fell from %d to %d", was, flips)
			}
		}
	}
	if kept := len(r.recent) + len(r.older); flips != MaxFlips || kept > 2*generationSize {
		t.Errorf("flips is %d, with %d averages kept", flips, kept)
	}
}

func TestOnlyAnAdaptiveBundleFillsOnceClosed(t *testing.T) {
	for flips, want := range map[int]string{2: "A[1] B[2] C[3] D[4] E[5] A[6 7] ", 0: "A[1 6 7] B[2] C[3] D[4] E[5] "} {
		q, got := New[string, int](time.Second), ""
		for i, key := range strings.Fields("A B C D E A A") {
			q.Add(noon, key, i+1, 1, Rule{Flips: flips})
		}
		q.CloseAll(Dry)
		for b := range q.Take() {
			got += fmt.Sprint(b.Key, b.Values, " ")
		}
		if got != want {
			t.Errorf("with %d flips: got %s, want %s", flips, got, want)
		}
	}
}

func TestEachValueLeavesOnceAndInOrderWhateverTheCallerDoes(t *testing.T) {
	for seed := range uint64(50) {
		rng, now := rand.New(rand.NewPCG(seed, 0)), noon
		q, waiting := New[string, int](10*time.Millisecond), map[string][]int{}
		take := func(most int) {
			for b := range q.Take() {
				n := len(b.Values)
				if n > len(waiting[b.Key]) || !slices.Equal(b.Values, waiting[b.Key][:n]) {
					t.Fatalf("seed %d: took %v, where %v wait", seed, b, waiting[b.Key])
				}
				waiting[b.Key] = waiting[b.Key][n:]
				most--
				if most == 0 {
					break
				}
			}
		}
		for i, key := range bursts(rng, 1000, 7) {
			q.Add(now, key, i, rng.IntN(50), Rule{rng.IntN(6), rng.IntN(200), rng.IntN(3) * rng.IntN(50)})
			waiting[key] = append(waiting[key], i)
			switch rng.IntN(20) {
			case 0:
				take(1 + rng.IntN(5))
			case 1:
				now = now.Add(4 * time.Millisecond)
				q.CloseOld(now)
			case 2:
				take(-1)
				for key, first := range q.Open() {
					if waiting[key][0] != first {
						t.Fatalf("seed %d: the open bundle of %s begins with %d, where %v wait", seed, key, first, waiting[key])
					}
				}
			}
		}
		q.CloseAll(Dry)
		take(-1)
		for key, values := range waiting {
			if len(values) > 0 {
				t.Fatalf("seed %d: %s lost %v", seed, key, values)
			}
		}
	}
}

func TestNoAllocationOnceWarm(t *testing.T) {
	q, traffic := New[string, int](time.Second), bursts(rand.New(rand.NewPCG(1, 0)), 2000, 100)
	if n := testing.AllocsPerRun(200, func() {
		for i, key := range traffic {
			q.Add(noon, key, i, 300, Rule{100, 1 << 20, 0})
		}
		for range q.Take() {
			continue
		}
	}); n > 0 {
		t.Errorf("%v allocations for %d values", n, len(traffic))
	}
}
