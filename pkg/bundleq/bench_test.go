package bundleq

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// BenchmarkPolicies compares ways of closing bundles of up to 100, on an input that never runs
// dry. It reports the mean bundle, and how many positions a message for a rare destination (one
// outside the busiest tenth) waits until its bundle is ready.
func BenchmarkPolicies(b *testing.B) {
	const limit = 100
	flips := func(n int) func([]string) []closing {
		return func(traffic []string) []closing {
			closings, _ := run(traffic, always(Rule{limit, 1 << 20, n}))
			return closings
		}
	}
	for _, source := range []struct {
		name    string
		traffic func(*testing.B) []string
	}{
		{"ABBCBBDBB", func(*testing.B) []string { return slices.Repeat(strings.Fields("A B B C B B D B B"), 5000) }},
		{"collegemsg", collegeTraffic},
	} {
		for _, policy := range []struct {
			name string
			run  func(traffic []string) []closing
		}{
			{"shared-limit", func(traffic []string) []closing { return sharedLimit(traffic, limit) }},
			{"flips-2", flips(2)}, {"flips-8", flips(8)}, {"flips-64", flips(64)}, {"adaptive", flips(0)},
		} {
			b.Run(source.name+"/"+policy.name, func(b *testing.B) {
				traffic := source.traffic(b)
				var closings []closing
				for b.Loop() {
					closings = policy.run(traffic)
				}
				waits, total := rareWaits(traffic, closings), 0
				for _, wait := range waits {
					total += wait
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(len(traffic))/float64(len(closings)), "mean-bundle")
				b.ReportMetric(float64(total)/float64(len(waits)), "rare-wait-mean")
				b.ReportMetric(float64(waits[len(waits)*99/100]), "rare-wait-p99")
			})
		}
	}
}

// sharedLimit closes every destination's bundle when they hold limit messages between them.
func sharedLimit(traffic []string, limit int) (closings []closing) {
	for start := 0; start < len(traffic); start += limit {
		end, positions := min(start+limit, len(traffic)), map[string][]int{}
		for i := start; i < end; i++ {
			positions[traffic[i]] = append(positions[traffic[i]], i+1)
		}
		for to, p := range positions {
			closings = append(closings, closing{to, p, end})
		}
	}
	return closings
}

// rareWaits returns the waits, sorted, of the messages for destinations outside the busiest tenth.
func rareWaits(traffic []string, closings []closing) (waits []int) {
	counts := map[string]int{}
	for _, to := range traffic {
		counts[to]++
	}
	busiest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, to := range busiest[:(len(busiest)+9)/10] {
		delete(counts, to)
	}
	for _, c := range closings {
		if counts[c.to] > 0 {
			for _, position := range c.positions {
				waits = append(waits, c.at-position)
			}
		}
	}
	slices.Sort(waits)
	return waits
}

// collegeTraffic returns the recipients in the CollegeMsg network (Panzarasa, Opsahl and Carley,
// 2009; distributed by Stanford SNAP), whose lines are "src dst time".
func collegeTraffic(b *testing.B) (traffic []string) {
	data, err := os.ReadFile("../../../shared/data/collegemsg.txt")
	if errors.Is(err, fs.ErrNotExist) {
		b.Skip("collegemsg.txt is not part of the project: put it in ../shared/data")
	} else if err != nil {
		b.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		traffic = append(traffic, strings.Fields(line)[1])
	}
	return traffic
}
