package ladder

// Usage is how many tickets a policy has, in any state, and the bytes of their records.
type Usage struct{ Tickets, Bytes int64 }

// Usages yields that of each policy that has tickets.
func (s *Set) Usages(yield func(policy string, u Usage) bool) {
	for name, g := range s.groups {
		if g.tickets > 0 && !yield(name, Usage{int64(g.tickets), int64(g.bytes)}) {
			return
		}
	}
}
