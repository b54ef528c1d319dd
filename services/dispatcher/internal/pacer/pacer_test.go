package pacer

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
)

const now delayq.Instant = 1 << 50

type histories map[event.Limit]*event.Spending

func (hs histories) History(l event.Limit) *event.Spending { return hs[l] }

func (hs histories) Histories(connector string) (found []*event.Spending) {
	for l, h := range hs {
		if l.Name == connector {
			found = append(found, h)
		}
	}
	return found
}

func (hs histories) Spend(s event.Spend) {
	if hs[s.Limit] == nil {
		hs[s.Limit] = &event.Spending{Limit: s.Limit}
	}
	hs[s.Limit].Apply(&s)
}

func quotaKey(name string, per time.Duration) event.Limit {
	return event.Limit{Scope: event.ConnectorQuota, Name: name, Per: per}
}

// testPool has a, which counts cost and has a quota of 10, of which 1 is reserved; b; and the standby s. Each has one slot.
type testPool struct {
	Pool[struct{}]
	limits  *Limits
	a, b, s Connector[struct{}]
}

func newTestPool() *testPool {
	p := &testPool{limits: NewLimits(histories{}, 0)}
	p.a.Name, p.b.Name, p.s.Name = "a", "b", "s"
	p.s.Standby = true
	p.Add(&p.a, Settings{Slots: 1, Fixed: true, CountsCost: true, Quotas: []Quota{{p.limits.Get(now, quotaKey("a", time.Hour), delayq.Per(10, time.Hour)), 1}}})
	p.Add(&p.b, Settings{Slots: 1, Fixed: true})
	p.Add(&p.s, Settings{Slots: 1, Fixed: true})
	return p
}

func (p *testPool) send(c *Connector[struct{}], cost int64) {
	c.Start(now, cost, false)
	for _, l := range c.Limits() {
		l.Charge(c.Amount(cost), now).Settle(now)
	}
	c.Release(false)
}

func TestPick(t *testing.T) {
	later := now.Add(time.Minute)
	for _, c := range []struct {
		name  string
		setUp func(*testPool)
		need  Need
		want  string
	}{
		{"the first, all being equal", func(*testPool) {}, Need{Cost: 1}, "a now"},
		{"by turns", func(p *testPool) { p.send(&p.a, 1) }, Need{Cost: 1}, "b now"},
		{"one that can carry the cost", func(*testPool) {}, Need{Cost: 11}, "b now"},
		{"none that is full", func(p *testPool) { p.a.Start(now, 1, false); p.b.Start(now, 1, false) }, Need{Cost: 1}, "none"},
		{"no standby for a hold", func(p *testPool) { p.a.Hold(later); p.b.Suspend(true) }, Need{Cost: 1}, "a later"},
		{"but for the urgent", func(p *testPool) { p.a.Hold(later); p.b.Suspend(true) }, Need{Cost: 1, Urgent: true}, "s now"},
		{"a standby once the rest are out of quota or suspended", func(p *testPool) { p.send(&p.a, 10); p.b.Suspend(true) }, Need{Cost: 1}, "s now"},
		{"as they are with only the reserve left", func(p *testPool) { p.send(&p.a, 9); p.b.Suspend(true) }, Plain, "s now"},
		{"which the urgent may use", func(p *testPool) { p.send(&p.a, 9); p.b.Suspend(true) }, Need{Cost: 1, Urgent: true}, "a now"},
		{"or lack room for the cost", func(p *testPool) { p.send(&p.a, 8); p.b.Suspend(true) }, Need{Cost: 3}, "s now"},
	} {
		p := newTestPool()
		c.setUp(p)
		got := "none"
		if picked, at := p.Pick(now, now, c.need); picked != nil {
			got = picked.Name + map[bool]string{true: " now", false: " later"}[at <= now]
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestPickAnyPrefersARegularConnectorThatIsInTime(t *testing.T) {
	for hold, want := range map[time.Duration]string{0: "b", 5 * time.Second: "b", 6 * time.Second: "s"} {
		p := newTestPool()
		p.b.Hold(now.Add(hold))
		if got, _ := p.PickAny(now.Add(5*time.Second), Need{Cost: 1, Avoid: []string{"a"}}); got.Name != want {
			t.Errorf("with b held for %v: got %s", hold, got.Name)
		}
	}
}

func TestSlots(t *testing.T) {
	for _, c := range []struct {
		name  string
		slots Slots
		reply time.Duration
		want  int
	}{
		{"the default serves quick replies", Slots{base: 100, perSecond: 100}, 10 * time.Millisecond, 100},
		{"slow ones raise it", Slots{base: 100, perSecond: 100}, 2 * time.Second, 400},
		{"up to a ceiling", Slots{base: 100, perSecond: 100}, time.Minute, 1024},
		{"not without a rate", Slots{base: 256}, time.Minute, 256},
		{"nor if it is set", Slots{base: 4, fixed: true, perSecond: 100}, time.Minute, 4},
		{"overdue requests take no slot", Slots{base: 8, inFlight: 8, overdue: 5}, time.Second, 5},
		{"unless it is set", Slots{base: 8, fixed: true, inFlight: 8, overdue: 5}, time.Second, 0},
		{"a success widens a slow start", Slots{base: 8, Allowance: Allowance{ramp: 1, rampFrom: now}}, time.Second, 2},
		{"but not one from before it", Slots{base: 8, Allowance: Allowance{ramp: 1, rampFrom: now + 1}}, time.Second, 1},
	} {
		c.slots.succeeded(now, c.reply)
		if c.slots.Vacant() != c.want {
			t.Errorf("%s: %d are vacant, want %d", c.name, c.slots.Vacant(), c.want)
		}
	}
}

func TestWhatALimitSpentOutlivesItsOwner(t *testing.T) {
	hour, rate := quotaKey("a", time.Hour), delayq.Per(10, time.Hour)
	for _, c := range []struct {
		name   string
		settle func(*Limits, Charge)
		key    event.Limit
		left   int64
	}{
		{"a grant counts as spent", func(*Limits, Charge) {}, hour, 6},
		{"as does a send", func(_ *Limits, c Charge) { c.Settle(now) }, hour, 6},
		{"but not a refund", func(_ *Limits, c Charge) { c.Settle(0) }, hour, 10},
		{"under another period", func(_ *Limits, c Charge) { c.Settle(now) }, quotaKey("a", time.Minute), 6},
		{"under another name", func(ls *Limits, c Charge) { ls.Rename("a", "z"); c.Settle(now) }, quotaKey("z", time.Hour), 6},
		{"and then not under the old", func(ls *Limits, _ Charge) { ls.Rename("a", "z") }, hour, 10},
	} {
		stored := histories{}
		first := NewLimits(stored, 0)
		l := first.Get(now, hour, rate)
		l.Reserve(now, 4, false)
		c.settle(first, l.Charge(4, now.Add(time.Minute)))
		if left := NewLimits(stored, now).Get(now, c.key, delayq.Per(10, c.key.Per)).Room(now); left != c.left {
			t.Errorf("%s: %d are left, want %d", c.name, left, c.left)
		}
	}
}

func TestANewOwnerWaitsOutAShortWindow(t *testing.T) {
	l := NewLimits(histories{}, now).Get(now, event.Limit{}, delayq.Per(5, time.Second))
	if got := fmt.Sprint(l.Next(1).Sub(now)); got != "1.01s" {
		t.Error(got)
	}
}

func TestADestinationsLimitIsKeptForAWindowThatAnEditLengthened(t *testing.T) {
	ls, key := NewLimits(histories{}, 0), event.Limit{Scope: event.DestinationRate, Name: "ann"}
	l := ls.Get(now, key, delayq.Per(1, time.Second))
	l.Reserve(now, 1, false)
	l.Charge(1, now).Settle(now)
	hourly := delayq.Per(1, time.Hour)
	ls.Forget(now.Add(time.Minute), hourly, 10)
	if wait := ls.Get(now.Add(time.Minute), key, hourly).Next(1).Sub(now); wait < time.Hour {
		t.Errorf("the next may go after %v", wait)
	}
	ls.Forget(now.Add(2*time.Hour), hourly, 10)
	if len(ls.limits) != 0 {
		t.Error("it is never forgotten")
	}
}

func TestAllowance(t *testing.T) {
	last := Reading{Wrote: 10, Answered: 20, Until: 100, Remaining: 5}
	for _, c := range []struct {
		name string
		next Reading
		want int
	}{
		{"less is always believed", Reading{Wrote: 5, Answered: 21, Until: 100, Remaining: 3}, 3},
		{"more is not, of a request that was in flight", Reading{Wrote: 15, Answered: 21, Until: 100, Remaining: 9}, 5},
		{"but is of a later one", Reading{Wrote: 21, Answered: 22, Until: 200, Remaining: 9}, 9},
		{"an answer that says nothing changes nothing", Reading{Wrote: 21, Answered: 22}, 5},
		{"until the reset", Reading{Wrote: 21, Answered: 100}, math.MaxInt},
	} {
		a := Allowance{last: last}
		a.Update(c.next)
		if a.Limit() != c.want {
			t.Errorf("%s: got %d", c.name, a.Limit())
		}
	}
}
