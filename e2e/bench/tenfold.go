package main

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// tenfoldRows hold each feature, through each way in, at ten times a usual size against that size. They have no targets.
func tenfoldRows(b *bench) (rows []row) {
	// add makes the two trials of a measurement whose size is multiplied by its argument, and a row for each figure that is named.
	type named struct {
		name string
		unit unit
	}
	add := func(what string, measure func(times int) measurement, figures ...named) {
		small, large := &trial{name: what, run: measure(1)}, &trial{name: what + ", tenfold", run: measure(10)}
		for _, f := range figures {
			rows = append(rows, row{name: "tenfold-" + f.name, label: what + ", tenfold against that (" + string(f.unit) + ")", of: large, over: small, unit: f.unit})
		}
	}
	pages := func(name string, l list) []named {
		return []named{{name + "-page", l.firstPage()}, {name + "-all", l.eachItem()}}
	}

	sharing := shape{top: "limits: {shared: {rate: 1000000/s}}\n", connector: "limit: shared,"}
	add("A limit that 10 routes share", func(times int) measurement {
		return throughput(usual(b.count(40_000)).withRoutes(10*times), sluice(oneProcess, bulk, sharing))
	}, named{"limit", perSecond})

	for _, way := range []struct {
		name, how   string
		events, raw inlet
		messages    int
	}{
		{"bulk", "in bulk", eventsInBulk, base64Bulk, 200_000},
		{"http", "a POST each", eventsAsBodies, rawOneByOne, 30_000},
		{"nats", "over NATS", eventsOverNATS, published, 80_000},
		{"cli", "a command each", byCommand("publish", topic), byCommand("send", "r0", "--content-type", rawType.Value), 300},
	} {
		add("Events for 10 subscribers, "+way.how, func(times int) measurement {
			const mostCopies = 1_000_000
			subscribers := 10 * times
			w := usual(b.count(min(way.messages, mostCopies/subscribers))).withDestinations(1).withSubscribers(subscribers)
			return throughput(w, subscribed(way.events, bundled))
		}, named{"topics-" + way.name, perSecond})
		add("Raw payloads of 256 B, "+way.how, func(times int) measurement {
			return throughput(usual(b.count(way.messages)).withSize(256*times).withHeaders(rawType), sluice(oneProcess, way.raw, bundled))
		}, named{"raw-" + way.name, perSecond})
	}

	add("on_end for 50,000", func(times int) measurement { return endings(usual(b.count(50_000 * times))) }, named{"on-end", perSecond})
	add("send --file of 100,000", func(times int) measurement { return sendFile(usual(b.count(100_000 * times))) },
		named{"file", perSecond}, named{"file-memory", commandMB})
	add("Moving 100,000", func(times int) measurement { return move(usual(b.count(100_000 * times))) },
		named{"export", exportSeconds}, named{"export-memory", exportMB}, named{"import", importSeconds}, named{"import-memory", importMB})
	add("Lists of 10,000 messages", func(times int) measurement { return messageLists(b.count(10_000 * times)) },
		slices.Concat(pages("history", historyList), pages("waiting", waitingList), []named{{"log", logEach}})...)
	add("Other lists of 10,000", func(times int) measurement { return lists(b.count(10_000 * times)) },
		slices.Concat(pages("tickets", ticketList), pages("dead", deadList), pages("routes", routeList))...)
	return rows
}

// endings times the work from its first byte sent until on_end has told another route's receiver of every message.
func endings(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to, app := s.newSink(w.messages), usual(0).withPrefix("app")
		told := shape{route: bundled.route + "on_end: " + app.route(0) + ","}
		if err := oneProcess(ctx, s, "routes:\n"+w.config(told, to.url)+app.config(bundled, s.newSink(0).url)); err != nil {
			return nil, err
		}
		submit := bulk(w, s.api())(0, w.messages)
		return timed(ctx, s, w.messages, func() (time.Time, error) {
			_, err := deliver(ctx, submit, to, w.messages)
			if err == nil {
				_, err = s.api().WaitRoute(ctx, app.route(0), func(r wire.RouteStatus) bool { return r.Delivered == int64(w.messages) })
			}
			return time.Now(), err
		})
	}
}
