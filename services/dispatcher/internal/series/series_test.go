package series

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"
)

func TestSeriesAgreeWithOnesThatForgetNothing(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var counter Counter
		var peak Peak
		var age time.Duration
		var level int64
		counts, peaks := []int64{0}, []int64{0}
		for range 300 {
			gaps := []time.Duration{time.Second, Step, 5 * Step, 2 * Steps * Step}
			age += time.Duration(random.Int64N(int64(gaps[random.IntN(len(gaps))])))
			for len(counts) <= int(age/Step) {
				counts, peaks = append(counts, 0), append(peaks, level)
			}
			if last := len(counts) - 1; random.IntN(3) > 0 {
				level = random.Int64N(20)
				counter.Add(age, level)
				peak.Set(age, level)
				counts[last], peaks[last] = counts[last]+level, max(peaks[last], level)
				continue
			}
			first := Start(age) / Step
			if got := counter.Values(age); !slices.Equal(got, counts[first:]) || len(got) != min(len(counts), Steps) {
				t.Fatalf("seed %d: the counts at %v are %v, want %v", seed, age, got, counts[first:])
			}
			if got := peak.Values(age); !slices.Equal(got, peaks[first:]) {
				t.Fatalf("seed %d: the peaks at %v are %v, want %v", seed, age, got, peaks[first:])
			}
		}
	}
}

func TestASeriesIsSmallAndWithoutWorkIsNothing(t *testing.T) {
	var peak Peak
	peak.Set(time.Hour, 0)
	if values := peak.Values(time.Hour); peak.ring != nil || !slices.Equal(values, make([]int64, Steps)) {
		t.Errorf("a level that was always 0 has %v, and keeps %v", values, peak.ring)
	}
	if size := unsafe.Sizeof(ring{}); size > 144 {
		t.Errorf("a series takes %d bytes", size)
	}
}

func TestRoundingLosesAThousandthAtMost(t *testing.T) {
	for n := int64(0); n <= maxRounded; n += 1 + n/3000 {
		if got := round(n).value(); got > n || n-got > n/1024 || n < 2048 && got != n {
			t.Fatalf("%d became %d", n, got)
		}
	}
	if got := round(math.MaxInt64); got != math.MaxUint16 {
		t.Errorf("the largest number became %d", got.value())
	}
}
