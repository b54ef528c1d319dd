package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
)

// filled returns a log whose entries each hold their own sequence, and the stream behind it.
func filled(t *testing.T, n uint64) (context.Context, *broker.Stream, jetstream.Stream) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	b := brokertest.Start(t, 1)
	log := b.Log(protocol.LogProgress, 0)
	for seq := range n {
		_, err := log.Append(ctx, fmt.Append(nil, seq+1), seq)
		must(t, err)
	}
	stream, err := b.JS.Stream(ctx, protocol.LogStream(b.Namespace, protocol.LogProgress, 0))
	must(t, err)
	return ctx, log, stream
}

func TestAppendIsRefusedUnlessItFollowsTheLast(t *testing.T) {
	ctx, log, _ := filled(t, 2)
	for _, after := range []uint64{0, 1, 3} {
		if _, err := log.Append(ctx, []byte("stale"), after); err == nil {
			t.Errorf("an append after %d was stored", after)
		}
	}
	if seq, err := log.Append(ctx, []byte("3"), journal.Anywhere); seq != 3 || err != nil {
		t.Errorf("an append anywhere gave %d, %v", seq, err)
	}
	if last, err := log.Last(ctx); last.Seq != 3 || string(last.Data) != "3" || err != nil {
		t.Errorf("the last is %+v, %v", last, err)
	}
}

func TestCutRemovesOnlyTheHead(t *testing.T) {
	ctx, log, _ := filled(t, 5)
	for _, before := range []uint64{0, 1, 3, 2} {
		must(t, log.Cut(ctx, before))
	}
	if x, err := log.Extent(ctx); x.Last != 5 || x.Entries != 3 || x.Bytes == 0 || err != nil {
		t.Errorf("the log holds %+v, %v", x, err)
	}
	for seq, want := range map[uint64]error{2: journal.ErrNotFound, 3: nil, 6: journal.ErrNotFound} {
		if e, err := log.Get(ctx, seq); !errors.Is(err, want) || err == nil && string(e.Data) != fmt.Sprint(seq) {
			t.Errorf("entry %d is %q, %v", seq, e.Data, err)
		}
	}
}

func TestAnEmptiedLogIsNotTakenForANewOne(t *testing.T) {
	ctx, log, stream := filled(t, 0)
	if last, err := log.Last(ctx); last.Seq != 0 || err != nil {
		t.Errorf("a new log ends with %+v, %v", last, err)
	}
	_, err := log.Append(ctx, []byte("1"), 0)
	must(t, err)
	must(t, stream.Purge(ctx))
	_, err = log.Last(ctx)
	wantError(t, err, "has been emptied")
}

func TestReadReportsAGap(t *testing.T) {
	ctx, log, _ := filled(t, 5)
	must(t, log.Cut(ctx, 3))
	err := log.Read(ctx, 2, func(e journal.Entry) bool {
		t.Errorf("read entry %d", e.Seq)
		return false
	})
	if !errors.Is(err, journal.ErrGap) {
		t.Errorf("reading from before the cut: %v", err)
	}
}

func TestReadFollowsTheLogAndOutlivesItsConsumer(t *testing.T) {
	ctx, log, stream := filled(t, 100)
	next := uint64(2)
	must(t, log.Read(ctx, next, func(e journal.Entry) bool {
		if e.Seq != next || string(e.Data) != fmt.Sprint(next) || e.Dry != (e.Seq >= 100) {
			t.Fatalf("read %+v, want entry %d", e, next)
		}
		if next++; e.Seq == 40 || e.Seq == 101 {
			for name := range stream.ConsumerNames(ctx).Name() {
				if err := stream.DeleteConsumer(ctx, name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
					must(t, err)
				}
			}
		}
		if e.Seq >= 100 {
			_, err := log.Append(ctx, fmt.Append(nil, next), e.Seq)
			must(t, err)
		}
		return next < 104
	}))
}

func TestReadTakesABacklogOfTheLargestPacks(t *testing.T) {
	ctx, log, _ := filled(t, 0)
	const packs = 80 // more than a server buffers for one connection
	pack := bytes.Repeat([]byte("x"), record.MaxRecords)
	for seq := range uint64(packs) {
		must(t, journal.Store(ctx, log, journal.Commit{Seq: seq + 1, Data: pack}))
	}
	read := 0
	must(t, log.Read(ctx, 1, func(e journal.Entry) bool {
		if bytes.Equal(e.Data, pack) {
			read++
		}
		return !e.Dry
	}))
	if read != packs {
		t.Errorf("read %d whole packs of %d", read, packs)
	}
}

func TestReadIsNotDefeatedByAServersLimitOrALargeMessage(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	server := serve(t, "limited", "limits { max_request_batch: 3 }", "max_payload: 8MB")
	b, err := open(t, broker.Options{Target: broker.Target{URL: server.ClientURL()}, Shards: 1})
	must(t, err)
	log := b.Log(protocol.LogProgress, 0)
	sizes := []int{1, 0, 1, 1, 1, 1, 1, 5 << 20, 1, 3 << 20, 900 << 10, 900 << 10, 900 << 10, 1}
	for _, size := range sizes {
		_, err := log.Append(ctx, make([]byte, size), journal.Anywhere)
		must(t, err)
	}
	var got []int
	must(t, log.Read(ctx, 1, func(e journal.Entry) bool {
		if got = append(got, len(e.Data)); e.Time.IsZero() {
			t.Errorf("entry %d has no time", e.Seq)
		}
		return !e.Dry
	}))
	if !slices.Equal(got, sizes) {
		t.Errorf("read entries of %v bytes, want %v", got, sizes)
	}
}

// A pull whose bytes come out at exactly none ends without a status. Some of these sizes are that one.
func TestReadNeverWaitsOutAPullThatHasEnded(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	b := brokertest.Start(t, 1)
	log := b.Log(protocol.LogProgress, 0)
	consumers, err := b.Conn.SubscribeSync("$JS.API.CONSUMER.CREATE." + protocol.LogStream(b.Namespace, protocol.LogProgress, 0) + ".>")
	must(t, err)
	var first uint64
	read := func(size int) {
		for i, size := range []int{700 << 10, 700 << 10, size, 1} {
			seq, err := log.Append(ctx, make([]byte, size), journal.Anywhere)
			if must(t, err); i == 0 {
				first = seq
			}
		}
		must(t, log.Read(ctx, first, func(e journal.Entry) bool { return !e.Dry }))
		must(t, log.Cut(ctx, first+4))
	}
	const reads = 90
	for overhead := range reads {
		read(2<<20 - 1400<<10 - 240 - overhead)
	}
	must(t, b.Conn.Flush())
	if made, _, _ := consumers.Pending(); made != reads {
		t.Errorf("%d reads made %d consumers", reads, made)
	}
}

func TestOnlyAnEmbeddedServerKnowsThatNobodyListens(t *testing.T) {
	t.Parallel()
	server := brokertest.Server(t)
	b, subject := brokertest.Join(t, server, 1), "sluice.events.dead.sms"
	joined, err := open(t, broker.Options{Target: broker.Target{URL: server.URL()}})
	if must(t, err); b.HasSubscribers(subject) || !joined.HasSubscribers(subject) {
		t.Error("with no subscriber, want false when embedded and true when joined")
	}
	_, err = joined.Conn.SubscribeSync("sluice.events.*.sms")
	if must(t, errors.Join(err, joined.Conn.Flush())); !b.HasSubscribers(subject) || b.HasSubscribers("sluice.events.dead.mail") {
		t.Error("want true for just the subjects that a subscription matches")
	}
}

func TestAProcessThatReadsOnlyThisFormatIsKnownToLaterReleases(t *testing.T) {
	t.Parallel()
	server := brokertest.Server(t)
	old, later := brokertest.Join(t, server, 1), brokertest.Join(t, server, 1)
	must(t, errors.Join(old.Deployment.AnnounceFormat("host-1"), old.Leases.Conn.Flush()))
	if found, err := later.Deployment.OlderProcess(t.Context(), record.FormatVersion+1); found != "the process host-1" || err != nil {
		t.Errorf("found %q, %v", found, err)
	}
	if found, err := later.Deployment.OlderProcess(t.Context(), record.FormatVersion); found != "" || err != nil {
		t.Errorf("for the format that it reads, found %q, %v", found, err)
	}
	old.Close()
	for found := "?"; found != ""; {
		var err error
		found, err = later.Deployment.OlderProcess(t.Context(), record.FormatVersion+1)
		must(t, err)
	}
}
