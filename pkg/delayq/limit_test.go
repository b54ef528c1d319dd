package delayq

import (
	"math"
	"slices"
	"testing"
	"time"
)

const (
	start  = Instant(1_800_000_000 * time.Second)
	second = Instant(time.Second)
	milli  = Instant(time.Millisecond)
)

// send reserves and stamps at once, as early as the limit allows from now on.
func send(l *Limit, now Instant, cost int64) Instant {
	at := max(now, l.Next(cost))
	l.Reserve(at, cost, at > now)
	l.Stamp(at, cost)
	return at
}

// fullest returns the most of the sorted times that any window holds.
func fullest(times []Instant, window time.Duration) int {
	most, first := 0, 0
	for i, at := range times {
		for at.Sub(times[first]) >= window {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

type spent struct {
	at   Instant
	cost int64
}

// ledger is the naive twin of a limit's window: it never forgets or merges.
type ledger []spent

func (g ledger) after(t Instant) (sum int64) {
	for _, s := range g {
		if s.at > t {
			sum += s.cost
		}
	}
	return sum
}

func TestNoWindowIsEverOver(t *testing.T) {
	for seed := range uint64(120) {
		rng := seeded(seed)
		// Edits keep the period: a longer one would need history that is gone.
		scale := []int64{1, 10, 5000}[seed%3]
		randomRate := func() Rate { return Per(scale+rng.Int64N(2*scale), time.Second) }
		l := []func(Rate) *Limit{NewRate, NewQuota}[seed%2](randomRate())
		window := l.Rate().Window()

		type flight struct {
			spent
			allowed int64 // the most that the window may hold with it
			order   int
		}
		var open, written []flight
		now := start
		for step := range 1200 {
			now += Instant(rng.Int64N(int64(time.Second) / min(4*scale, 100)))
			switch op := rng.IntN(100); {
			case op < 50:
				cost := 1 + rng.Int64N(1+scale/20)
				if op == 0 {
					cost = l.Rate().N + 2
				}
				// Times go back a little between calls, and reservations lie a little ahead.
				at := max(l.Next(cost), now-3*milli)
				if at > now+5*milli {
					continue
				}
				if l.Room(at) < min(cost, l.Rate().N) {
					t.Fatalf("seed %d: Next allows %d, but Room is %d", seed, cost, l.Room(at))
				}
				l.Reserve(at, cost, rng.IntN(2) == 0)
				open = append(open, flight{spent{at, cost}, max(cost, l.Rate().N), step})
			case op < 98 && len(open) > 0:
				i := rng.IntN(len(open))
				f := open[i]
				open = slices.Delete(open, i, i+1)
				if op > 90 {
					l.Refund(f.cost)
					continue
				}
				f.at = max(f.at, now-Instant(rng.Int64N(int64(3*milli))))
				l.Stamp(f.at, f.cost)
				written = append(written, f)
			case op == 99:
				l.SetRate(randomRate())
			}
		}
		if len(written) < 20 {
			t.Fatalf("seed %d: only %d sends", seed, len(written))
		}
		// The rate that binds a window is the one under which its last send was reserved.
		for _, first := range written {
			sum, last := int64(0), first
			for _, f := range written {
				if f.at >= first.at && f.at.Sub(first.at) < window {
					sum += f.cost
					if f.order > last.order {
						last = f
					}
				}
			}
			if sum > last.allowed {
				t.Fatalf("seed %d: the window from %v holds %d, over %d", seed, first.at.Sub(start), sum, last.allowed)
			}
		}
	}
}

func TestQuotaAgreesWithLedger(t *testing.T) {
	for seed, n := range []int64{1, 7, 1000, 1001, 20_000} {
		rng := seeded(uint64(seed))
		l := NewQuota(Per(n, time.Minute))
		window := l.Rate().Window()
		var rounding time.Duration
		if n > buckets {
			rounding = window / buckets
		}
		var twin ledger
		now := start
		for range 3000 {
			cost := 1 + rng.Int64N(1+n/2000)
			now += Instant(rng.Int64N(int64(window) / min(n, 2000)))
			if room := l.Room(now); room > n-twin.after(now.Add(-window)) || room < n-twin.after(now.Add(-window-rounding)) {
				t.Fatalf("N %d: Room = %d with %d in the window", n, room, twin.after(now.Add(-window)))
			}
			at := send(l, now, cost)
			if twin.after(at.Add(-window))+cost > n {
				t.Fatalf("N %d: sent too early", n)
			}
			if at > now && twin.after((at-1).Add(-window-rounding))+cost <= n {
				t.Fatalf("N %d: sent too late", n)
			}
			twin, now = append(twin, spent{at, cost}), at
		}
		if marks := cap(l.sent.marks); marks > 4*int(min(n, buckets)) {
			t.Errorf("N %d: room for %d marks", n, marks)
		}
	}
}

// drain sends a backlog through the rotation for d. Timers fire up to 1 ms
// late, and a write comes up to 0.2 ms after its reservation.
func drain(r *Rotation[int], d time.Duration) map[int][]Instant {
	rng := seeded(1)
	sent := map[int][]Instant{}
	for now := start; ; {
		m, at := r.Head()
		if at > now {
			now = at + milli - Instant(rng.Int64N(int64(milli/10)))
		}
		if now.Sub(start) >= d {
			return sent
		}
		r.Reserve(m, now, 1, true)
		written := now + Instant(rng.Int64N(int64(milli/5)))
		r.Stamp(m, written, 1)
		sent[m.Value] = append(sent[m.Value], written)
	}
}

func TestBacklogUsesTheAllowance(t *testing.T) {
	const seconds = 20
	for _, rates := range [][]int{{1}, {3}, {100}, {700}, {1000}, {1001}, {5000}, {1300, 730, 37, 3}} {
		var r Rotation[int]
		for _, n := range rates {
			r.Add(n, NewRate(Per(int64(n), time.Second)))
		}
		sent := drain(&r, seconds*time.Second)
		for _, n := range rates {
			times := sent[n]
			slices.Sort(times)
			if used := float64(len(times)) / float64(n*seconds); used < 0.98 {
				t.Errorf("%d/s of %v: %.1f%% used", n, rates, 100*used)
			}
			if most := fullest(times, 1010*time.Millisecond); most > n {
				t.Errorf("%d/s of %v: a window holds %d", n, rates, most)
			}
			if most := fullest(times, 100*time.Millisecond); most > n*112/1000+1 {
				t.Errorf("%d/s of %v: a burst of %d in 100 ms", n, rates, most)
			}
		}
	}
}

func wantNext(t *testing.T, l *Limit, cost int64, want Instant) {
	t.Helper()
	if got := l.Next(cost); got != want {
		t.Errorf("Next(%d) = start+%v, want start+%v", cost, got.Sub(start), want.Sub(start))
	}
}

func TestPaceDoesNotDrift(t *testing.T) {
	l := NewRate(Per(3000, time.Hour+1))
	for range 1500 {
		send(l, start, 1)
	}
	wantNext(t, l, 1, start.Add(30*time.Minute))
	l = NewRate(Per(7, time.Second))
	for range 6 {
		send(l, start, 1)
	}
	wantNext(t, l, 1, start+6*second/7)
}

func TestCatchUpNeedsABacklogAndIsBounded(t *testing.T) {
	for backlog, want := range map[bool]int{false: 1, true: 11} {
		l := NewRate(Per(1000, time.Second))
		send(l, start, 1)
		burst := 0
		for now := start + 5*second; l.Next(1) <= now; burst++ {
			l.Reserve(now, 1, backlog)
		}
		if burst != want {
			t.Errorf("backlog %t: a burst of %d, want %d", backlog, burst, want)
		}
	}
}

func TestOpenReservationCountsUntilStamped(t *testing.T) {
	l := NewRate(Per(1, time.Second))
	l.Reserve(start, 1, false)
	if l.Next(1) != Never || l.IdleAt() != Never || l.Room(start+60*second) != 0 {
		t.Error("an open reservation left room")
	}
	l.Stamp(start+5*second, 1)
	wantNext(t, l, 1, start+6010*milli)
	if got := l.IdleAt(); got != start+6010*milli {
		t.Errorf("IdleAt = start+%v", got.Sub(start))
	}
}

func TestCostAboveNGoesAloneAndIsPaidOff(t *testing.T) {
	l := NewRate(Per(2, time.Second))
	send(l, start, 1)
	at := send(l, start, 6)
	if at != start+1010*milli {
		t.Errorf("went at start+%v, not once the window was empty", at.Sub(start))
	}
	wantNext(t, l, 1, at+3010*milli)

	successor := NewRate(l.Rate())
	for at, amount := range l.Spent() {
		successor.Restore(at, amount)
	}
	wantNext(t, successor, 1, at+3010*milli)

	huge := NewRate(Per(1, 24*time.Hour))
	send(huge, start, math.MaxInt64)
	wantNext(t, huge, 1, Never)
}

func TestRefundGivesThePaceBackWithoutABurst(t *testing.T) {
	l := NewRate(Per(10, time.Second))
	l.Reserve(start, 1, false)
	l.Refund(1)
	wantNext(t, l, 1, start)

	for range 5 {
		l.Reserve(l.Next(1), 1, true)
	}
	l.Stamp(start+400*milli, 1)
	for range 4 {
		l.Refund(1)
	}
	wantNext(t, l, 1, start+500*milli)
}

func TestSetRate(t *testing.T) {
	for name, c := range map[string]struct {
		from, to Rate
		want     Instant
	}{
		"faster":        {Per(1, time.Hour), Per(100, time.Second), start + 10*milli},
		"slower":        {Per(100, time.Second), Per(2, time.Hour), start + 1800*second},
		"window counts": {Per(100, time.Second), Per(1, time.Hour), start + 3601*second},
		"lifted":        {Per(1, time.Hour), Rate{}, 0},
		"imposed":       {Rate{}, Per(1, time.Hour), 0},
	} {
		t.Run(name, func(t *testing.T) {
			l := NewRate(c.from)
			send(l, start, 1)
			l.SetRate(c.to)
			wantNext(t, l, 1, c.want)
		})
	}
}

func TestRestoreCarriesTheWindowOver(t *testing.T) {
	old := NewQuota(Per(20_000, 24*time.Hour))
	now := start
	for range 20_000 {
		now = send(old, now+second, 1)
	}
	quota, paced := NewQuota(old.Rate()), NewRate(Per(40_000, 24*time.Hour))
	for at, amount := range old.Spent() {
		quota.Restore(at, amount)
		paced.Restore(at, amount)
	}
	wantNext(t, quota, 500, old.Next(500))
	wantNext(t, paced, 1, now+2160*milli) // one interval, though the last amount is a bucket
}

func TestForgottenPastHasNoRoom(t *testing.T) {
	l := NewQuota(Per(2, time.Second))
	send(l, start, 2)
	send(l, start+10*second, 1)
	wantNext(t, l, 1, start+1010*milli)
	if room := l.Room(start + second); room != 0 {
		t.Errorf("Room = %d in a window that was full", room)
	}
}
