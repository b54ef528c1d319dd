package bundleq_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/bundleq"
)

// With two flips, a bundle closes once two values of other keys have passed it.
func Example() {
	q := bundleq.New[string, int](10 * time.Millisecond)
	for i, key := range strings.Fields("A A B A C C") {
		q.Add(time.Now(), key, i+1, 1, bundleq.Rule{MaxValues: 100, Flips: 2})
	}
	q.CloseAll(bundleq.Dry)
	for b := range q.Take() {
		fmt.Println(b.Key, b.Values, b.Reason)
	}
	// Output:
	// A [1 2 4] flips
	// B [3] flips
	// C [5 6] dry
}

// With adaptive flips, a closed bundle goes on filling for as long as nobody takes it.
func ExampleQueue_Take() {
	q := bundleq.New[string, int](10 * time.Millisecond)
	for i, key := range strings.Fields("A B C D E A A") {
		q.Add(time.Now(), key, i+1, 1, bundleq.Rule{MaxValues: 100})
	}
	for b := range q.Take() {
		fmt.Println(b.Key, b.Values)
	}
	// Output:
	// A [1 6 7]
	// B [2]
	// C [3]
	// D [4]
}

// CloseOld says when to call it again, so one timer serves the whole queue.
func ExampleQueue_CloseOld() {
	start := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	q := bundleq.New[string, string](time.Second)
	q.Add(start, "ada", "hello", 5, bundleq.Rule{})

	wake := q.CloseOld(start)
	fmt.Println(wake.Sub(start), q.Closed())
	q.CloseOld(wake)
	for b := range q.Take() {
		fmt.Println(b.Key, b.Values, b.Reason)
	}
	// Output:
	// 1s 0
	// ada [hello] age
}
