package ladder

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func TestPagesAgreeWithASortOfAllTickets(t *testing.T) {
	d, r := newDesk(t, usualLevels), rand.New(rand.NewPCG(1, 2))
	actions := []wire.Action{wire.ActionOpen, wire.ActionOpen, wire.ActionOpen, wire.ActionAck, wire.ActionPause, wire.ActionResolve}
	for i := range 600 {
		d.runTo(time.Duration(i/20) * h)
		c := wire.Command{Action: actions[r.IntN(len(actions))], Policy: []string{"p", "q"}[r.IntN(2)], Key: fmt.Sprint(r.IntN(100)), AcceptedAt: d.now}
		d.set.Apply(&c)
	}
	var all []wire.Ticket
	for _, t := range d.set.directory.tickets {
		all = append(all, d.set.listView(d.set.load(t), 0))
	}
	slices.SortFunc(all, func(a, b wire.Ticket) int { return protocol.RankOf(&a).Compare(protocol.RankOf(&b)) })

	for _, req := range []protocol.TicketsRequest{{}, {Limit: 7}, {Policy: "q", Limit: 1}, {State: wire.TicketAcked, Limit: 3}, {Level: "low", Limit: 2}} {
		want := slices.DeleteFunc(slices.Clone(all), func(t wire.Ticket) bool {
			return !matches(req.Policy, t.Policy) || !matches(req.State, t.State) || !matches(req.Level, t.Level)
		})
		var got []wire.Ticket
		for more := true; more; {
			page := d.set.List(req, 0)
			got, more = append(got, page.Tickets...), page.More
			req.After = new(protocol.RankOf(&got[len(got)-1]))
		}
		d.same(fmt.Sprintf("%+v", req), got, want)
	}
	sum := d.set.Counts()["p"].Plus(d.set.Counts()["q"])
	d.same("totals", d.set.Totals(), Totals{sum.Open, sum.Acked, sum.Paused, sum.Resolved})
	d.same("counts", sum.Unresolved()+sum.Resolved, len(all))
}

func TestAPageFitsAReply(t *testing.T) {
	d := newDesk(t, usualLevels)
	for i := range 100 {
		d.do(wire.Command{Action: wire.ActionOpen, Key: fmt.Sprint(i), Summary: strings.Repeat("<", wire.MaxSummary)})
	}
	page := d.set.List(protocol.TicketsRequest{}, 0)
	if text, err := json.Marshal(page); err != nil || len(text) > 1000<<10 || !page.More {
		t.Errorf("the page is %d bytes, more: %v, error: %v", len(text), page.More, err)
	}
}

func fill(b *Set, n int) {
	for i := range n {
		b.Apply(&wire.Command{Action: wire.ActionOpen, Policy: "p", Key: fmt.Sprintf("T-%06d", i), AcceptedAt: monday.Add(time.Duration(i))})
	}
}

func TestAnOpenTicketTakesUnder300Bytes(t *testing.T) {
	const n = 50_000
	d := newDesk(t, usualLevels)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	fill(d.set, n)
	runtime.GC()
	runtime.ReadMemStats(&after)
	each := (after.HeapAlloc - before.HeapAlloc) / n
	t.Logf("%d bytes a ticket", each)
	if each > 300 || d.set.Totals()[open] != n {
		t.Errorf("%v tickets take %d bytes each", d.set.Totals(), each)
	}
}

func BenchmarkOpen(b *testing.B) {
	set := newDesk(b, usualLevels).set
	c := wire.Command{Action: wire.ActionOpen, Policy: "p", Data: []byte(`{"text":"` + strings.Repeat("x", 245) + `"}`)}
	keys := make([]string, b.N)
	for i := range keys {
		keys[i] = fmt.Sprintf("T-%07d", i)
	}
	b.ReportAllocs()
	b.ResetTimer()
	for i, key := range keys {
		c.Key, c.AcceptedAt = key, monday.Add(time.Duration(i/1000)) // a request's commands share their time
		set.Apply(&c)
	}
}

func BenchmarkPageOfAMillion(b *testing.B) {
	set := newDesk(b, usualLevels).set
	fill(set, 1_000_000)
	after := protocol.RankOf(set.Ticket(protocol.TicketRequest{Policy: "p", Key: "T-500000"}, 0))
	for b.Loop() {
		set.List(protocol.TicketsRequest{After: &after, Limit: 100}, 0)
	}
}
