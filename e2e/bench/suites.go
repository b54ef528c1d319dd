package main

import (
	"fmt"
	"time"
)

func (b *bench) sluiceTrial(name string, w work, in inlet, out shape) *trial {
	return &trial{name: name, run: throughput(w, sluice(b.oneProcess, in, out))}
}

func (b *bench) bundlesTrial() *trial {
	return b.sluiceTrial("Sluice, bundles", usual(b.count(1_000_000)), bulk, bundled)
}

func (b *bench) singlesTrial() *trial {
	return b.sluiceTrial("Sluice, one a request", usual(b.count(50_000)), bulk, single)
}

// quickRows hold Sluice against its peers, on the usual work.
func quickRows(b *bench) []row {
	var (
		bundles        = b.bundlesTrial()
		singles        = b.singlesTrial()
		natsIn         = b.sluiceTrial("Sluice, NATS in", usual(b.count(100_000)), published, bundled)
		singlesIn      = b.sluiceTrial("Sluice, one a request in", usual(b.count(50_000)), oneByOne, bundled)
		benthosBundles = b.benthosTrial("Benthos, bundles", usual(b.count(1_000_000)), 100)
		benthosSingles = b.benthosTrial("Benthos, one a request", usual(b.count(50_000)), 1)
		jetStream      = &trial{name: "JetStream worker", peer: true, run: throughput(usual(b.count(5_000)), worker)}
		directly       = &trial{name: "Posting directly", peer: true, run: throughput(usual(b.count(50_000)), direct)}
		tickets        = &trial{name: "Sluice, opening tickets", run: b.opening(usual(b.count(200_000)))}
		busy           = &trial{name: "Latency at 500/s", run: b.latency(500, b.span(4*time.Second, time.Second), work{})}
		idle           = &trial{name: "Latency when idle", once: true, run: b.latency(20, b.span(4*time.Second, time.Second), work{})}
		queue          = &trial{name: "delayq", library: true, run: putTake("Queue")}
		heap           = &trial{name: "container/heap", peer: true, run: putTake("container-heap")}
	)
	rows := []row{
		{"bundles-benthos", "Bulk HTTP in, bundles out, against Benthos", bundles, benthosBundles, perSecond, atLeast(2)},
		{"bundles-worker", "Bulk HTTP in, bundles out, against a JetStream worker", bundles, jetStream, perSecond, atLeast(30)},
		{"singles-benthos", "Bulk HTTP in, one a request out, against Benthos", singles, benthosSingles, perSecond, atLeast(1)},
		{"singles-direct", "Bulk HTTP in, one a request out, against posting directly", singles, directly, perSecond, atLeast(0.6)},
		{"nats-in", "NATS in, bundles out, against a JetStream worker", natsIn, jetStream, perSecond, atLeast(15)},
		{"one-in", "One a request in, bundles out, against posting directly", singlesIn, directly, perSecond, atLeast(0.5)},
		{"tickets", "Opening tickets in bulk, against bundled messages", tickets, bundles, perSecond, atLeast(0.5)},
		{"latency-p50", "POST to receiver at 500 a second", busy, nil, p50, atMost(4)},
		{"latency-p99", "POST to receiver at 500 a second", busy, nil, p99, atMost(15)},
		{"latency-idle", "POST to receiver when idle", idle, nil, p50, atMost(5)},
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
		add(name, what+", against Benthos", b.sluiceTrial("Sluice, "+what, w, bulk, bundled), b.benthosTrial("Benthos, "+what, w, 100), perSecond)
	}
	besideBenthos("payload-20", "20 B payloads", usual(b.count(400_000)).withSize(20))
	besideBenthos("payload-4k", "4 KiB payloads", usual(b.count(100_000)).withSize(4<<10))
	besideBenthos("payload-256k", "256 KiB payloads", usual(b.count(2_000)).withSize(256<<10))
	besideBenthos("destinations-1", "1 destination", usual(b.count(400_000)).withDestinations(1))

	bundles, singles, million := b.bundlesTrial(), b.singlesTrial(), b.count(1_000_000)
	add("destinations-million", "A million destinations, against 100 at one a request",
		b.sluiceTrial("Sluice, a million destinations", usual(million).withDestinations(million), bulk, bundled), singles, perSecond)

	signed := func(s shape, body string) shape {
		s.path = "/{{.to}}"
		s.http = `secret: whsec_YSBrZXkgZm9yIHRoZSBiZW5jaG1hcmsgb25seSEh, headers: {X-To: "{{.to}}"}, json: {to: "{{.to}}", ` + body + "},"
		return s
	}
	add("templates-bundles", "Templates and signatures on bundles, against none",
		b.sluiceTrial("Sluice, signed bundles", usual(b.count(400_000)), bulk, signed(bundled, `records: "{{.payloads}}"`)), bundles, perSecond)
	add("templates-singles", "Templates and signatures at one a request, against none",
		b.sluiceTrial("Sluice, signed one a request", usual(b.count(50_000)), bulk, signed(single, `text: "Hi {{.payload.n}}"`)), singles, perSecond)

	spreadOver := func(name string, start layout) *trial {
		return &trial{name: name, run: throughput(usual(b.count(400_000)).withRoutes(10), sluice(start, bulk, bundled))}
	}
	alone := spreadOver("Sluice, 10 routes", b.oneProcess)
	add("replicas-services", "Three replicas of each service, against one", spreadOver("Sluice, three replicas", b.threeReplicas), alone, perSecond)
	add("replicas-nats", "Three NATS servers, against the embedded one", spreadOver("Sluice, on a cluster", b.onCluster), alone, perSecond)

	// Each destination has ten bundles waiting, so a fair order has served them all a tenth of the way through.
	draining := func(name string, w work) *trial {
		return &trial{name: name, run: b.drain(w.withDestinations(max(1, w.messages/1000)))}
	}
	tenth, mixed := draining("Draining 100,000", usual(b.count(100_000))), draining("Draining a million", usual(million))
	sorted := draining("Draining a million, sorted", usual(million).sorted())
	add("drain-mixed", "Draining a million, against 100,000", mixed, tenth, perSecond)
	add("drain-mixed-fair", "Draining a million; a fair order gives 10", mixed, nil, firstTurn)
	add("drain-sorted", "Draining a million sent destination by destination, against mixed", sorted, mixed, perSecond)
	add("drain-sorted-fair", "Draining that million; a fair order gives 10", sorted, nil, firstTurn)

	short := &trial{name: "send --file, 100,000", run: b.sendFile(usual(b.count(100_000)))}
	long := &trial{name: "send --file, a million", run: b.sendFile(usual(million))}
	add("file-rate", "send --file of a million, against 100,000", long, short, perSecond)
	add("file-memory", "The command's memory for a million, against 100,000", long, short, commandMB)

	few, many := &trial{name: "Lists of 10,000", run: b.lists(b.count(10_000))}, &trial{name: "Lists of 100,000", run: b.lists(b.count(100_000))}
	for _, l := range []list{ticketList, deadList, routeList} {
		add("list-"+l.field+"-page", "Time for a page of "+l.path+" at ten times the size", many, few, l.firstPage())
		add("list-"+l.field+"-all", "Time an item for all of "+l.path+" at ten times the size", many, few, l.eachItem())
	}
	return append(rows, bytesRows(b)...)
}

// scaleRows hold Sluice to its bounds at large sizes.
func scaleRows(b *bench) []row {
	var (
		million  = b.count(1_000_000)
		slowDisk = b.slowDisk(5 * time.Millisecond)
		backlog  = &trial{name: "A million waiting", run: b.backlog(usual(million).withDestinations(million))}
		move     = &trial{name: "Moving a million", run: b.move(usual(million).withDestinations(million))}
		routes   = &trial{name: "10,000 routes", run: b.manyRoutes(usual(b.count(100_000)).withRoutes(b.count(10_000)))}
		// At full scale this outlasts the hanging requests' time-out of 15 s.
		hanging = &trial{name: "Beside hanging routes", run: b.latency(200, b.span(20*time.Second, 2*time.Second),
			usual(b.count(120_000)).withRoutes(24).withPrefix("stuck"))}
		urgent   = &trial{name: "Urgent messages", run: b.urgent(usual(b.count(50_000)))}
		tickets  = &trial{name: "A million tickets", run: b.escalation(usual(million))}
		wave     = &trial{name: "A million due at once", run: b.wave(usual(million), b.oneProcess)}
		slowWave = &trial{name: "A million due at once, with an fsync of 5 ms", run: b.wave(usual(million), slowDisk), skipped: slowDiskAbsence()}
		small    = usual(b.count(10_000))
		batched  = &trial{name: "10,000 due at once, with an fsync of 5 ms", run: b.wave(small, slowDisk), skipped: slowDiskAbsence()}
		oneByOne = &trial{name: "Those 10,000, without atomic batches", run: b.wave(small, withoutBatches(slowDisk)), skipped: slowDiskAbsence()}
		report   = &trial{name: "A million resolved", run: b.report(usual(million))}
		soak     = &trial{name: "Ten minutes of load", run: b.soak(b.span(10*time.Minute, 15*time.Second))}
	)
	return []row{
		{"backlog-memory", "The dispatcher, with a million waiting for a million recipients", backlog, nil, peakMB, atMost(500)},
		{"backlog-recovery", "That dispatcher, after kill -9", backlog, nil, recovery, atMost(15)},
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
