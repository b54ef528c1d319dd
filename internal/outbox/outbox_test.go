package outbox_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const shards = 3

// shardOf takes the routes "0", "1" and "2".
func shardOf(route string) int { return int(route[0] - '0') }

// forwarder is a stage that sends each message of its input to that message's route, and to a side lane.
type forwarder struct {
	journal *journal.Journal
	outbox  *outbox.Outbox
}

func (f *forwarder) Restore(seq uint64, _ time.Time, records record.Records) error {
	for _, r := range records.From(0) {
		if _, err := f.outbox.Restore(seq, r); err != nil {
			return err
		}
	}
	return nil
}

func (f *forwarder) Start(time.Time) error {
	return f.outbox.Resume(record.NewDecoder(f.journal.State()))
}

func (f *forwarder) Consume(_ time.Time, b *journal.Batch) {
	for offset, r := range b.Records.From(b.From) {
		e := outbox.Entry{Routes: []string{decode(r).Route}, SideLanes: []int{0}, Body: r}
		f.outbox.Add(f.journal.Write(e.Size()), e)
		f.journal.Advance(b.At(offset + len(r)))
	}
	f.journal.Advance(b.End())
}

func (f *forwarder) Step(time.Time) (time.Time, error) {
	if f.outbox.Dispatch(); f.outbox.Progressed() {
		var e record.Encoder
		f.outbox.SaveProgress(&e)
		f.journal.SetState(e.Encoded())
	}
	return time.Time{}, nil
}

func (f *forwarder) Relocate(_ time.Time, _ journal.Side, seq uint64, records iter.Seq2[int, record.Record]) error {
	for _, r := range records {
		if err := f.outbox.Relocate(seq, r); err != nil {
			return err
		}
	}
	return nil
}

func (f *forwarder) Flush(time.Time)      {}
func (f *forwarder) Drain(time.Time) bool { return !f.outbox.Busy() }

func decode(r record.Record) (m wire.Message) {
	_ = record.DecodeMessage(record.NewDecoder(r.Body()), &m)
	return m
}

type world struct {
	*journaltest.Sim
	t       *testing.T
	stage   *forwarder
	sender  outbox.Sender
	main    []*journaltest.Log
	batches []*outbox.Batch // under way
	orphans []*outbox.Batch // which a replaced owner has yet to publish
	want    [shards][]string
	side    map[string]bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, sender: outbox.Sender{Writer: "w"}, side: map[string]bool{}}
	w.Sim = journaltest.New(t, seed, func(j *journal.Journal) journal.Stage {
		w.orphans, w.batches = append(w.orphans, w.batches...), nil
		w.stage = &forwarder{j, outbox.New(outbox.Config{Journal: j, Kind: record.KindPrivate, Shards: shards, ShardOf: shardOf,
			SideLanes: 1, Send: func(b *outbox.Batch) { w.batches = append(w.batches, b) }})}
		return w.stage
	})
	w.Shard.GarbageAllowance = 512
	for i := range shards {
		w.main = append(w.main, &journaltest.Log{Rand: w.Rand})
		w.sender.Main = append(w.sender.Main, w.main[i])
	}
	w.Tick()
	return w
}

func (w *world) accept(shard, size int) {
	m := wire.Message{Route: fmt.Sprint(shard), ID: fmt.Sprint(shard, "-", len(w.want[shard])), Payload: []byte(strings.Repeat("1", size))}
	w.want[shard] = append(w.want[shard], m.ID)
	var e record.Encoder
	record.EncodeMessage(&e, &m)
	w.Accept(e.Encoded())
}

func (w *world) publish(b *outbox.Batch) {
	if b.Side {
		for _, item := range b.Items {
			w.side[decode(item.Body).ID] = true
		}
	} else if err := w.sender.Publish(w.t.Context(), b); err != nil {
		w.t.Fatal(err)
	}
}

// finish publishes and reports each batch that passes the test, until nothing more happens.
func (w *world) finish(passes func(*outbox.Batch) bool) {
	for w.Settle(); slices.ContainsFunc(w.batches, passes); w.Settle() {
		i := slices.IndexFunc(w.batches, passes)
		b := w.batches[i]
		w.batches = slices.Delete(w.batches, i, i+1)
		w.publish(b)
		w.stage.outbox.Sent(b)
	}
}

func all(*outbox.Batch) bool       { return true }
func notSide(b *outbox.Batch) bool { return !b.Side }

// checkMain reads a main log as the bundler does, dropping the numbers that it has passed.
func (w *world) checkMain(shard int) {
	w.t.Helper()
	var got []string
	for _, data := range w.main[shard].History() {
		p, err := record.DecodePack(data)
		if err != nil || p.Number > uint64(len(got)+1) || len(p.Records) > record.MaxRecords {
			w.t.Fatalf("after %d records comes number %d, in %d bytes: %v", len(got), p.Number, len(data), err)
		}
		for _, r := range p.Records.From(0) {
			if p.Number == uint64(len(got)+1) {
				got = append(got, decode(r).ID)
			}
			p.Number++
		}
	}
	if !slices.Equal(got, w.want[shard]) {
		w.t.Fatalf("shard %d has %v, want %v", shard, got, w.want[shard])
	}
}

func TestEachRecordArrivesOnceAndInOrderThroughSimulatedCrashes(t *testing.T) {
	journaltest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed)
		for range 1500 {
			switch n := w.Rand.IntN(100); {
			case n < 10:
				w.accept(w.Rand.IntN(shards), 1+w.Rand.IntN(300))
			case n < 12:
				w.Crash()
			case n < 14 && len(w.orphans) > 0:
				w.publish(w.orphans[0])
				w.orphans = w.orphans[1:]
			case n < 25 && len(w.batches) > 0:
				i := w.Rand.IntN(len(w.batches))
				b := w.batches[i]
				w.batches = slices.Delete(w.batches, i, i+1)
				w.publish(b)
				w.stage.outbox.Sent(b)
			default:
				w.Step()
			}
		}
		w.finish(all)
		for shard := range shards {
			w.checkMain(shard)
		}
		if want := len(slices.Concat(w.want[:]...)); len(w.side) != want {
			t.Errorf("the side lane had %d of %d", len(w.side), want)
		}
		if w.Crash(); w.stage.journal.Own.Live() != 0 || !w.stage.outbox.Empty() {
			t.Errorf("with all sent, %d bytes are held", w.stage.journal.Own.Live())
		}
	})
}

func TestAStuckLaneHoldsUpNoOtherAndPinsNothing(t *testing.T) {
	w := newWorld(t, 1)
	w.accept(0, 10)
	for range 30 {
		w.accept(1, 200)
		w.finish(func(b *outbox.Batch) bool { return b.Side || b.Target != 0 })
	}
	w.checkMain(1)
	if _, err := w.Journal.Get(t.Context(), 2); !errors.Is(err, journal.ErrNotFound) || w.stage.outbox.MainBytes() == 0 {
		t.Fatalf("%d bytes wait, and the entry's first commit gives %v", w.stage.outbox.MainBytes(), err)
	}
	w.Crash()
	w.finish(all)
	w.checkMain(0)
}

func TestALargeBatchIsSplitIntoPacks(t *testing.T) {
	w := newWorld(t, 1)
	for range 8 {
		w.accept(0, 400<<10)
	}
	w.finish(all)
	w.checkMain(0)
}

func TestASideLaneGivesUpItsOldest(t *testing.T) {
	w := newWorld(t, 1)
	w.accept(0, 1000)
	w.finish(notSide)
	for range 9 {
		w.accept(0, 1000)
	}
	w.finish(notSide)
	if dropped := w.stage.outbox.DropOldest(0, 3500); dropped != 6 { // the first is under way
		t.Errorf("dropped %d", dropped)
	}
	w.Settle()
	w.Crash()
	if n, oldest := w.stage.outbox.SideBacklog(0); n != 3 || decode(oldest).ID != "0-7" {
		t.Errorf("%d are left, from %s", n, decode(oldest).ID)
	}
	w.checkMain(0)
}

func TestASideLaneCanWaitForTheRestOfItsEntry(t *testing.T) {
	var batches []*outbox.Batch
	w := newWorld(t, 1)
	o := outbox.New(outbox.Config{Journal: w.stage.journal, Kind: record.KindPrivate, Shards: shards, ShardOf: shardOf,
		SideLanes: 2, AfterMain: []int{1}, Send: func(b *outbox.Batch) { batches = append(batches, b) }})
	o.Add(w.stage.journal.Write(0), outbox.Entry{Routes: []string{"2"}, SideLanes: []int{1}})
	for i, side := range []bool{false, true} {
		w.Settle()
		if o.Dispatch(); len(batches) != i+1 || batches[i].Side != side {
			t.Fatalf("after %d were sent, %d have started", i, len(batches))
		}
		o.Sent(batches[i])
	}
}

func TestAMissingEntryIsReported(t *testing.T) {
	config := outbox.Config{Journal: new(journal.Journal), Kind: record.KindPrivate, Shards: shards, ShardOf: shardOf}
	var first, second record.Encoder
	writer, reader := outbox.New(config), outbox.New(config)
	writer.Add(&first, outbox.Entry{Routes: []string{"0"}})
	writer.Add(&second, outbox.Entry{Routes: []string{"0"}})
	_, err := reader.Restore(1, second.Encoded())
	if err = errors.Join(err, reader.Resume(record.NewDecoder(nil))); !errors.Is(err, record.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}
