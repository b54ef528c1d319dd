package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// historyRows hold history to what it may cost, and to how quickly it can be searched.
func historyRows(b *bench) (rows []row) {
	cost := func(name, what string, w work, in inlet, out shape) {
		without := out
		without.route += "history: false,"
		rows = append(rows, row{
			"history-" + name, what + ", against history: false",
			sluiceTrial(what, w, in, out), sluiceTrial(what+", no history", w, in, without), perSecond, atLeast(0.9),
		})
	}
	cost("bundles", "Bulk HTTP in, bundles out", usual(b.count(600_000)), bulk, bundled)
	cost("singles", "Bulk HTTP in, one a request out", usual(b.count(50_000)), bulk, single)
	cost("nats-in", "NATS in, bundles out", usual(b.count(100_000)), published, bundled)
	cost("one-in", "One a request in, bundles out", usual(b.count(50_000)), oneByOne(singleSenders), bundled)

	// One message a request, and ten a recipient, make many entries and many keys.
	size, rate := max(b.count(10_000_000), 1000), max(b.count(500), 20)
	t := &trial{name: "Searching " + strconv.Itoa(size), once: true, run: b.search(usual(size).withDestinations(size/10), rate)}
	for _, s := range searches {
		rows = append(rows, row{"search-" + s.name, "Among " + strconv.Itoa(size) + ", while sending: " + s.what, t, nil, s.slow(), atMost(s.most)})
	}
	return append(rows,
		row{"search-sending-before", fmt.Sprintf("POST to receiver at %d a second, before the searches", rate), t, nil, sendingBefore, target{}},
		row{"search-sending", fmt.Sprintf("POST to receiver at %d a second, during the searches", rate), t, nil, sendingDuring, atMost(15)})
}

const (
	sendingBefore unit = "ms at p99 to send before"
	sendingDuring unit = "ms at p99 to send meanwhile"

	// The quiet route sends one page of messages, before all others.
	quietMessages = wire.DefaultPage
	// storePerMessage sizes the store, of which history may take a tenth. An entry and its keys take under 200 bytes.
	storePerMessage = 10 * 200
)

// A search is a query of history for a message, which must give at least so many entries. most is its target, in milliseconds.
type search struct {
	name, what string
	query      func(wire.HistoryEntry) string
	entries    int
	most       float64
}

func (s search) slow() unit { return unit("ms at p95 for " + s.name) }

var searches = []search{
	{"id", "by id", func(e wire.HistoryEntry) string { return "id=" + e.IDs[0] }, 1, 200},
	{"webhook-id", "by webhook-id", func(e wire.HistoryEntry) string { return "webhook_id=" + e.WebhookID }, 1, 200},
	{"recipient", "by route and recipient", func(e wire.HistoryEntry) string { return "route=" + e.Route + "&to=" + e.To }, 10, 200},
	{"busy", "the latest page of a busy route", func(wire.HistoryEntry) string { return "route=r0" }, wire.DefaultPage, 20},
	{"quiet", "the latest page of a quiet route", func(wire.HistoryEntry) string { return "route=quiet0" }, quietMessages, 20},
}

// find follows a search's cursors until it has a full page, or all that there is.
func find(ctx context.Context, api harness.API, query string, least int) (entries []wire.HistoryEntry, err error) {
	for after, more := "", true; more; more = after != "" && len(entries) < wire.DefaultPage {
		var page wire.History
		if err := api.Call(ctx, http.MethodGet, "/v1/history?"+query+"&after="+after, nil, &page); err != nil {
			return nil, err
		}
		entries, after = append(entries, page.Entries...), page.Next
	}
	if len(entries) < least {
		return nil, fmt.Errorf("history has %d entries for %s, want %d; was --max-store too small to keep them?", len(entries), query, least)
	}
	return entries, nil
}

// search delivers the work at one message a request, and then times searches for it while liveRate more are sent a second.
// There is one shard, so that every search has all of history to get through, and shares it with the sending.
func (b *bench) search(w work, liveRate int) measurement {
	liveBefore, maxLive := 4*liveRate, 600*liveRate
	return func(ctx context.Context, s *system) (figures, error) {
		quiet, live := usual(quietMessages).withPrefix("quiet"), usual(maxLive).withPrefix("live")
		to, quietTo := s.newSink(w.messages), s.newSink(quiet.messages)
		liveTo, err := s.newTimedSink(live.messages)
		if err != nil {
			return nil, err
		}
		s.serveArgs = append([]string{"--shards", "1", "--max-store", fmt.Sprint(1024+w.messages*storePerMessage>>20, "MiB")}, s.serveArgs...)
		if err := oneProcess(ctx, s, "routes:\n"+w.config(single, to.url)+quiet.config(single, quietTo.url)+live.config(single, liveTo.url)); err != nil {
			return nil, err
		}
		if _, err := deliver(ctx, bulk(quiet, s.api())(0, quiet.messages), quietTo, quiet.messages); err != nil {
			return nil, err
		}
		const part = 200_000 // keeps the backlog, and so the memory and the disk, small
		for first := 0; first < w.messages; first += part {
			end := min(first+part, w.messages)
			if _, err := deliver(ctx, bulk(w, s.api())(first, end), to, end); err != nil {
				return nil, err
			}
		}

		before, err := sendSteadily(ctx, s.api(), live, liveTo, liveRate, 0, func(n int) bool { return n < liveBefore })
		if err != nil {
			return nil, err
		}
		if err := s.startProfile(ctx); err != nil {
			return nil, err
		}
		var got figures
		var searching errgroup.Group
		var searched atomic.Bool
		searching.Go(func() (err error) {
			defer searched.Store(true)
			got, err = timeSearches(ctx, s.api().API, w, max(b.count(40), 10))
			return err
		})
		during, err := sendSteadily(ctx, s.api(), live, liveTo, liveRate, liveBefore, func(n int) bool { return n == liveBefore || !searched.Load() })
		if err = errors.Join(err, searching.Wait()); err != nil {
			return nil, err
		}
		status, err := s.api().Status(ctx)
		return append(got, figure{quantile(before, 0.99), sendingBefore}, figure{quantile(during, 0.99), sendingDuring},
			figure{megabytes(status.Store.Bytes), "MB in the store"}), err
	}
}

// timeSearches makes each search that often, for messages that are drawn from all of the work.
func timeSearches(ctx context.Context, api harness.API, w work, runs int) (got figures, err error) {
	took, random := make([][]float64, len(searches)), rand.New(rand.NewPCG(1, 5))
	for range runs {
		entries := []wire.HistoryEntry{{IDs: []string{"m" + strconv.Itoa(quietMessages+random.IntN(w.messages-quietMessages))}}}
		for i, s := range searches { // the first finds the entry that the next two ask for
			start := time.Now()
			found, err := find(ctx, api, s.query(entries[0]), s.entries)
			if err != nil {
				return nil, err
			}
			if took[i] = append(took[i], milliseconds(time.Since(start))); i == 0 {
				entries = slices.DeleteFunc(found, func(e wire.HistoryEntry) bool { return e.Route != w.route(0) })
			}
			if len(entries) == 0 {
				return nil, errors.New("history has lost a message")
			}
		}
	}
	for i, s := range searches {
		got = append(got, figure{quantile(took[i], 0.95), s.slow()}, figure{quantile(took[i], 0.5), unit("ms at p50 for " + s.name)})
	}
	return got, nil
}
