package slab

import (
	"math/rand/v2"
	"testing"
)

func TestAgreesWithASlice(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var d Deque[int]
	var want []int
	for i := range 200_000 {
		// It grows over several chunks and empties again, by turns.
		if growing := i/10_000%2 == 0; len(want) == 0 || r.IntN(4) > 0 == growing {
			d.Push(i)
			want = append(want, i)
		} else if got := d.Pop(); got == want[0] {
			want = want[1:]
		} else {
			t.Fatalf("popped %d, want %d", got, want[0])
		}
		if at := r.IntN(len(want) + 1); d.Len() != len(want) || at < len(want) && *d.At(at) != want[at] {
			t.Fatalf("step %d: they differ at %d of %d", i, at, len(want))
		}
	}
}
