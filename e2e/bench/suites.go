package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

func sluiceTrial(name string, w work, in inlet, out shape) *trial {
	return &trial{name: name, run: throughput(w, sluice(oneProcess, in, out))}
}

func (b *bench) bundlesTrial() *trial {
	return sluiceTrial("Sluice, string 256 B", usual(b.count(600_000)), bulk, bundled)
}

func (b *bench) singlesTrial() *trial {
	return sluiceTrial("Sluice, one a request", usual(b.count(80_000)), bulk, single)
}

func mainRows(b *bench) []row { return slices.Concat(peerRows(b), drainRows(b), timingRows(b)) }

// peerRows hold Sluice against its peers. Both sides get the same messages, but for River and
// the JetStream worker, which get only as many of them as they deliver in a few seconds.
func peerRows(b *bench) []row {
	bundles, singles := b.bundlesTrial(), b.singlesTrial()
	rows := []row{{
		"string-256", "Bundles of string 256 B, against Benthos",
		bundles, b.benthosTrial("Benthos, string 256 B", usual(b.count(600_000)), 100), perSecond, atLeast(2.5),
	}}
	for _, p := range []struct {
		name, what string
		work       work
		goal       float64
	}{
		{"string-4k", "string 4 KiB", usual(b.count(100_000)).withSize(4 << 10), 2},
		{"string-256k", "string 256 KiB", usual(b.count(2_000)).withSize(256 << 10), 2},
		{"json-256", "varied JSON 256 B", varied(b.count(400_000), 256), 6},
		{"json-1k", "varied JSON 1 KiB", varied(b.count(160_000), 1<<10), 8},
		{"json-4k", "varied JSON 4 KiB", varied(b.count(60_000), 4<<10), 6},
		{"json-256k", "varied JSON 256 KiB", varied(b.count(1_000), 256<<10), 6},
	} {
		rows = append(rows, row{
			p.name, "Bundles of " + p.what + ", against Benthos",
			sluiceTrial("Sluice, "+p.what, p.work, bulk, bundled), b.benthosTrial("Benthos, "+p.what, p.work, 100), perSecond, atLeast(p.goal),
		})
	}
	var (
		benthos    = b.benthosTrial("Benthos, one a request", usual(b.count(80_000)), 1)
		river      = &trial{name: "River", peer: true, run: throughput(usual(b.count(40_000)), riverOnPostgres), skipped: postgresAbsence()}
		posts      = usual(b.count(60_000))
		oneIn      = sluiceTrial("Sluice, 64 posting one each", posts, oneByOne(singleSenders), bundled)
		bare       = &trial{name: "Bare server", peer: true, run: bareServer(posts)}
		client64   = sluiceTrial("Sluice, 64 callers of the client", posts, throughClient(singleSenders), bundled)
		crowd      = usual(b.count(100_000))
		posts1024  = sluiceTrial("Sluice, 1,024 posting one each", crowd, oneByOne(1024), bundled)
		client1024 = sluiceTrial("Sluice, 1,024 callers of the client", crowd, throughClient(1024), bundled)
		natsIn     = sluiceTrial("Sluice, NATS in", usual(b.count(150_000)), published, bundled)
		jetStream  = &trial{name: "JetStream worker", peer: true, run: throughput(usual(b.count(10_000)), worker)}
		tickets    = &trial{name: "Sluice, opening tickets", run: opening(usual(b.count(300_000)))}
	)
	return append(rows,
		row{"singles", "One message a request out, against Benthos", singles, benthos, perSecond, atLeast(1.8)},
		row{"river", "One message a request out, against River on PostgreSQL", singles, river, perSecond, target{}},
		row{"one-in", "One message a POST in, against a bare server that fsyncs", oneIn, bare, perSecond, atLeast(0.8)},
		row{"client-64", "64 callers of pkg/client, against as many that POST", client64, oneIn, perSecond, atLeast(2)},
		row{"client-1024", "1,024 callers of pkg/client, against as many that POST", client1024, posts1024, perSecond, atLeast(8)},
		row{"nats-in", "NATS in, against a JetStream worker", natsIn, jetStream, perSecond, atLeast(18)},
		row{"tickets", "Opening tickets in bulk, against bundled messages", tickets, bundles, perSecond, atLeast(0.5)},
	)
}

// drainRows show whether a long backlog leaves as quickly as a short one.
func drainRows(b *bench) []row {
	million := b.count(1_000_000)
	var (
		// One drain of 100,000 is too short to time, so there are ten.
		short = &trial{name: "Draining 100,000", run: drain(usual(b.count(100_000)).withDestinations(b.count(100)), 10)}
		wide  = &trial{name: "Draining a million to 1,000", run: drain(usual(million).withDestinations(b.count(1_000)), 1)}
		wider = &trial{name: "Draining a million to 10,000", run: drain(usual(million).withDestinations(b.count(10_000)), 1)}
	)
	return []row{
		{"drain-1k", "Draining a million to 1,000 destinations, against 100,000 to 100", wide, short, perSecond, atLeast(0.7)},
		{"drain-10k", "Draining a million to 10,000 destinations, against 100,000 to 100", wider, short, perSecond, atLeast(0.35)},
		{"drain-fair", "Draining a million to 1,000 destinations; a fair order gives 10", wide, nil, firstTurn, target{}},
	}
}

// storeRows show what the store costs: on a cluster, when it is full, and when it is idle.
// The cluster's goals are for a baseline of store format 1.
func storeRows(b *bench) []row {
	cluster := func(name, what string, w work, goal float64) row {
		t := &trial{name: "Three NATS servers, " + what, run: throughput(w, sluice(onCluster, bulk, bundled))}
		return row{name, t.name + ", against the baseline", t, t.onBaseline(), perSecond, atLeast(goal)}
	}
	var (
		waiting  = usual(b.count(1_000_000)).withDestinations(b.count(1_000_000))
		alone    = &trial{name: "A million waiting in a dispatcher", run: backlog(waiting, apart(wire.Dispatcher))}
		embedded = &trial{name: "A million waiting in one process", run: backlog(waiting, oneProcess)}
		resting  = &trial{name: "Idle", run: idle(usual(1000), b.span(10*time.Second, 2*time.Second))}
	)
	return []row{
		cluster("cluster-256", "varied JSON 256 B", varied(b.count(250_000), 256), 1.8),
		cluster("cluster-4k", "varied JSON 4 KiB", varied(b.count(30_000), 4<<10), 2.2),
		{"backlog-memory", "The dispatcher, with a million waiting for a million recipients", alone, nil, peakMB, atMost(300)},
		{"backlog-recovery", "That dispatcher, after kill -9", alone, nil, recovery, atMost(3)},
		{"backlog-restart", "One process with its NATS and that backlog, after kill -9", embedded, nil, recovery, atMost(3)},
		{"idle-writes", "One process with its NATS, idle", resting, nil, idleWrites, atMost(0)},
		{"idle-cpu", "One process with its NATS, idle", resting, nil, idleCPU, target{}},
	}
}

// timingRows hold latency and pacing to their targets.
func timingRows(b *bench) []row {
	var (
		busy  = &trial{name: "Latency at 500/s", run: latency(500, b.span(4*time.Second, time.Second), work{})}
		quiet = &trial{name: "Latency when idle", once: true, run: latency(20, b.span(4*time.Second, time.Second), work{})}
		queue = &trial{name: "delayq", library: true, run: putTake("Queue")}
		heap  = &trial{name: "container/heap", peer: true, run: putTake("container-heap")}
	)
	rows := []row{
		{"latency-p50", "POST to receiver at 500 a second", busy, nil, p50, atMost(4)},
		{"latency-p99", "POST to receiver at 500 a second", busy, nil, p99, atMost(15)},
		{"latency-idle", "POST to receiver when idle", quiet, nil, p50, atMost(5)},
	}
	pacing := func(name, label string, run measurement) {
		t := &trial{name: label, once: true, run: run}
		rows = append(rows, row{name + "-used", label, t, nil, used, atLeast(98)}, row{name + "-over", label, t, nil, over, atMost(0)})
	}
	for _, rate := range []int{1, 100, 1000, 5000} {
		pacing(fmt.Sprintf("rate-%d", rate), fmt.Sprintf("One connector at %d/s", rate), b.pacing(0, rate))
	}
	pacing("pool", "Pool of 1300, 730, 37 and 3/s", b.pacing(40*time.Millisecond, 1300, 730, 37, 3))
	return append(rows,
		row{"delayq-time", "Time to put and take in delayq, against container/heap", queue, heap, nanoseconds, atMost(1)},
		row{"delayq-allocations", "Put and take with a million queued", queue, nil, allocations, atMost(0)},
	)
}

// wideRows show how cost follows the work, away from the usual. Few have targets.
func wideRows(b *bench) (rows []row) {
	add := func(name, label string, of, over *trial, u unit) {
		rows = append(rows, row{name: name, label: label, of: of, over: over, unit: u})
	}
	besideBenthos := func(name, what string, w work) {
		add(name, "Bundles of "+what+", against Benthos", sluiceTrial("Sluice, "+what, w, bulk, bundled), b.benthosTrial("Benthos, "+what, w, 100), perSecond)
	}
	besideBenthos("string-20", "string 20 B", usual(b.count(400_000)).withSize(20))
	besideBenthos("destinations-1", "one destination", usual(b.count(400_000)).withDestinations(1))

	bundles, singles, million := b.bundlesTrial(), b.singlesTrial(), b.count(1_000_000)
	add("destinations-million", "A million destinations, against 100 at one a request",
		sluiceTrial("Sluice, a million destinations", usual(million).withDestinations(million), bulk, bundled), singles, perSecond)

	signed := func(s shape, body string) shape {
		s.path = "/{{.to}}"
		s.http = `secret: whsec_YSBrZXkgZm9yIHRoZSBiZW5jaG1hcmsgb25seSEh, headers: {X-To: "{{.to}}"}, json: {to: "{{.to}}", ` + body + "},"
		return s
	}
	add("templates-bundles", "Templates and signatures on bundles, against none",
		sluiceTrial("Sluice, signed bundles", usual(b.count(400_000)), bulk, signed(bundled, `records: "{{.payloads}}"`)), bundles, perSecond)
	add("templates-singles", "Templates and signatures at one a request, against none",
		sluiceTrial("Sluice, signed one a request", usual(b.count(50_000)), bulk, signed(single, `text: "Hi {{.payload.n}}"`)), singles, perSecond)

	spreadOver := func(name string, start layout) *trial {
		return &trial{name: name, run: throughput(usual(b.count(400_000)).withRoutes(10), sluice(start, bulk, bundled))}
	}
	add("replicas", "Three replicas of each service, against one",
		spreadOver("Sluice, three replicas", threeReplicas), spreadOver("Sluice, 10 routes", oneProcess), perSecond)

	// Each destination has ten bundles waiting, so a fair order has served them all a tenth of the way through.
	backlog := usual(million).withDestinations(b.count(1_000))
	mixed, sorted := &trial{name: "Draining a million, mixed", run: drain(backlog, 1)}, &trial{name: "Draining a million, sorted", run: drain(backlog.sorted(), 1)}
	add("sorted", "Draining a million sent destination by destination, against mixed", sorted, mixed, perSecond)
	add("sorted-fair", "Draining that million; a fair order gives 10", sorted, nil, firstTurn)

	return append(rows, bytesRows(b)...)
}

// scaleRows hold Sluice to its bounds at large sizes.
func scaleRows(b *bench) []row {
	var (
		million = b.count(1_000_000)
		slow    = slowDisk(5 * time.Millisecond)
		move    = &trial{name: "Moving a million", run: move(usual(million).withDestinations(million))}
		routes  = &trial{name: "10,000 routes", run: manyRoutes(usual(b.count(100_000)).withRoutes(b.count(10_000)))}
		// At full scale this outlasts the hanging requests' time-out of 15 s.
		hanging = &trial{name: "Beside hanging routes", run: latency(200, b.span(20*time.Second, 2*time.Second),
			usual(b.count(120_000)).withRoutes(24).withPrefix("stuck"))}
		urgent   = &trial{name: "Urgent messages", run: urgent(usual(b.count(50_000)))}
		tickets  = &trial{name: "A million tickets", run: b.escalation(usual(million))}
		wave     = &trial{name: "A million due at once", run: b.wave(usual(million), oneProcess)}
		slowWave = &trial{name: "A million due at once, with an fsync of 5 ms", run: b.wave(usual(million), slow), skipped: slowDiskAbsence()}
		small    = usual(b.count(10_000))
		batched  = &trial{name: "10,000 due at once, with an fsync of 5 ms", run: b.wave(small, slow), skipped: slowDiskAbsence()}
		oneByOne = &trial{name: "Those 10,000, without atomic batches", run: b.wave(small, withoutBatches(slow)), skipped: slowDiskAbsence()}
		report   = &trial{name: "A million resolved", run: report(usual(million))}
		soak     = &trial{name: "Ten minutes of load", run: soak(b.span(10*time.Minute, 15*time.Second))}
	)
	return []row{
		{"move-export", "sluice export of a million waiting for a million recipients", move, nil, exportSeconds, atMost(30)},
		{"move-export-memory", "That export, with its embedded NATS", move, nil, exportMB, atMost(500)},
		{"move-import", "sluice import of that file", move, nil, importSeconds, atMost(30)},
		{"move-import-memory", "That import, with its embedded NATS", move, nil, importMB, atMost(200)},
		{"routes-memory", "10,000 routes, all in use", routes, nil, peakMB, atMost(1000)},
		{"routes-streams", "10,000 routes, all in use", routes, nil, assets, atMost(100)},
		{"hanging", "A healthy route beside 24 that hang with 120,000 stuck", hanging, nil, p99, atMost(100)},
		{"urgent", "An urgent message past 50,000", urgent, nil, slots, atMost(2)},
		{"tickets-lateness", "A million tickets open, and 1,000 due a second", tickets, nil, p99, atMost(20)},
		{"tickets-memory", "A million tickets open, beyond their data", tickets, nil, ticketBytes, atMost(566)},
		{"tickets-idle", "The escalator, with a million open and none due", tickets, nil, idleCPU, atMost(0.5)},
		{"tickets-wave", "A million due at once, until the dispatcher has every notice", wave, nil, waveSeconds, atMost(20)},
		{"tickets-wave-page", "A priority 1 page in that wave", wave, nil, worstPage, atMost(1000)},
		{"tickets-wave-lag", "How far SLUICE_DUE falls behind in that wave", wave, nil, dueLag, target{}},
		{"tickets-slow-wave", "That wave, with an fsync of 5 ms", slowWave, nil, waveSeconds, atMost(20)},
		{"tickets-slow-wave-page", "A priority 1 page in that wave", slowWave, nil, worstPage, atMost(1000)},
		{"tickets-due-batches", "Time to store 10,000 due events with that fsync, one by one against in batches", oneByOne, batched, dueSeconds, target{}},
		{"tickets-report", "The SLA report over a million resolved tickets", report, nil, reportSeconds, atMost(2)},
		{"soak-disk", "Full load beside a stuck route: last third against middle", soak, nil, diskGrowth, atMost(1.2)},
		{"soak-memory", "Full load beside a stuck route: last third against middle", soak, nil, memoryGrowth, atMost(1.2)},
	}
}
