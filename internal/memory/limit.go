// Package memory finds how much memory the process may use, and divides that among all that grows with the work.
// Each part keeps within its own share: it waits, forgets or, for the backlog, has ingest refuse.
package memory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Unlimited is the limit of a process that is not Sluice's own, such as a test's.
const Unlimited = math.MaxInt64 / 1024

// SetLimit has Go's runtime keep within GOMEMLIMIT, or else within nine tenths of the cgroup's limit or of
// the machine's memory, and returns that many bytes.
func SetLimit() (int64, error) {
	limit, err := memlimit.Set(memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)))
	return min(limit, Unlimited), err
}
