package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// subscribers is how many routes get each event of a fan-out, and how many tenants have events among many.
	subscribers = 100
	// eventLines is how many events a request of a fan-out holds.
	eventLines = 100
	topic      = "invoice.paid"

	restart      unit = "s to start"
	writtenBytes unit = "bytes written an event"
)

// wideBundles hold 100 payloads of 4 KiB, as Benthos's do.
var wideBundles = shape{route: "bundle: {max_messages: 100, max_bytes: 512KiB},"}

// topicRows hold topics to their figures.
func topicRows(b *bench) []row {
	events := func(n int) work {
		return usual(b.count(n)).withSize(4 << 10).withDestinations(1).withSubscribers(subscribers)
	}
	few := &trial{name: "100 subscribed routes", run: amongTenants(subscribers, usual(b.count(50_000)))}
	many := &trial{name: "100,000 subscribed routes", run: amongTenants(max(subscribers, b.count(100_000)), usual(b.count(50_000)))}
	rows := []row{
		{"tenants-cost", "A tenant's event among 100,000 subscribed routes, against 100", many, few, cpuEach, atMost(1.1)},
		{"tenants-memory", "100,000 subscribed routes", many, nil, peakMB, atMost(1000)},
		{"tenants-start", "100,000 subscribed routes", many, nil, restart, atMost(10)},
	}
	add := func(name, how string, w work, out shape, bundle int) {
		sluice := &trial{name: "Sluice, fan-out " + how, run: throughput(w, subscribed(eventsInBulk, out))}
		benthos := b.benthosPeer("Benthos, fan-out "+how, throughput(w, b.benthosContender(bundle, fanOutConfig, eventLines)))
		shared := &trial{name: "Writing events " + how, once: true, run: written(events(500), subscribed(eventsInBulk, out))}
		copied := &trial{name: "Writing 100 copies " + how, once: true, run: written(events(500), subscribed(copiesInBulk, out))}
		rows = append(rows,
			row{"fanout-" + name, "4 KiB to 100 subscribers " + how + ", against Benthos", sluice, benthos, perSecond, atLeast(1.5)},
			row{"fanout-" + name + "-bytes", "Bytes that this writes, against 100 copies", shared, copied, writtenBytes, atMost(0.1)})
	}
	add("bundles", "in bundles", events(10_000), wideBundles, 100)
	add("singles", "at one a request", events(1_000), single, 1)
	return rows
}

// appendEvent writes event n as a JSON line.
func (w work) appendEvent(b []byte, n int, tenant string) []byte {
	b = append(append(b, `{"topic":"`+topic+`","tenant":"`...), tenant...)
	b = appendNumber(b, `","to":"d0","id":"m`, n)
	return append(w.appendPayload(append(b, `","payload":`...), n), "}\n"...)
}

// amongTenants gives each of so many tenants a route, and times events for the first hundred.
func amongTenants(tenants int, w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		warm := w.warmUp()
		to := s.newSink(warm + w.messages)
		if err := storeTenants(ctx, s, tenants, to.url); err != nil {
			return nil, err
		}
		event := func(b []byte, n int) []byte { return w.appendEvent(b, n, "t"+strconv.Itoa(n%subscribers)) }
		send := overHTTP(event, w.lines(), bulkSenders, s.api().URL+"/v1/messages")
		s.api().Kill()
		began := time.Now()
		if err := s.api().Restart(ctx); err != nil {
			return nil, err
		}
		if _, err := deliver(ctx, send(0, 1), to, 1); err != nil { // a start is over once an event has arrived
			return nil, err
		}
		started := figure{time.Since(began).Seconds(), restart}
		if _, err := deliver(ctx, send(0, warm), to, warm); err != nil {
			return nil, err
		}
		submit := send(warm, warm+w.messages)
		got, err := timed(ctx, s, w.messages, func() (time.Time, error) {
			done, err := deliver(ctx, submit, to, warm+w.messages)
			return done.last, err
		})
		return append(got, started), err
	}
}

// storeTenants starts a Sluice in whose store each tenant has a route. So many do not fit a config file, and are
// slow to make one by one, so the first is made through the API and its entry is copied for the rest.
func storeTenants(ctx context.Context, s *system, tenants int, receiver string) error {
	if err := s.serve(ctx, harness.Options{Config: "routes: { idle: { connectors: [{ name: c, stdout: {} }] } }", Args: []string{"--allow-network", "127.0.0.1/32"}}); err != nil {
		return err
	}
	sluice := s.api()
	route := fmt.Appendf(nil, `{"tenant": "t0", "subscribe": {"topics": ["invoice.*", "order.>"]}, "connectors": [{"name": "c", "http": {"url": %q}}]}`, receiver)
	if err := sluice.Call(ctx, http.MethodPut, "/v1/routes/t0-hook", route, nil); err != nil {
		return err
	}
	return withJetStream(sluice.NATSURL, func(js jetstream.JetStream) error {
		bucket, err := js.KeyValue(ctx, wire.DefaultNamespace.Name("config"))
		if err != nil {
			return err
		}
		first, err := bucket.Get(ctx, "route.t0-hook")
		if err != nil {
			return err
		}
		var puts errgroup.Group
		puts.SetLimit(natsWindow)
		for i := 1; i < tenants; i++ {
			puts.Go(func() error {
				tenant := "t" + strconv.Itoa(i)
				_, err := bucket.Put(ctx, "route."+tenant+"-hook", bytes.Replace(first.Value(), []byte(`"t0"`), []byte(strconv.Quote(tenant)), 1))
				return err
			})
		}
		return puts.Wait()
	})
}

// subscribed is Sluice with a route for each subscriber.
func subscribed(in inlet, out shape) contender {
	return func(ctx context.Context, s *system, w work, receiver string) error {
		config := "routes:\n"
		for i := range w.subscribers {
			config += fmt.Sprintf("  %s: {%s subscribe: {topics: [invoice.*]}, connectors: [{name: c, http: {url: '%s/%d'}}]}\n", w.route(i), out.route, receiver, i)
		}
		if err := oneProcess(ctx, s, config); err != nil {
			return err
		}
		s.send = in(w, s.api())
		return nil
	}
}

func eventsInBulk(w work, sluices ...*harness.Sluice) sender {
	return overHTTP(func(b []byte, n int) []byte { return w.appendEvent(b, n, "") }, eventLines, bulkSenders, sluices[0].URL+"/v1/messages")
}

// copiesInBulk does without topics, and sends each subscriber's route a copy.
func copiesInBulk(w work, sluices ...*harness.Sluice) sender {
	return overHTTP(w.appendCopies, 10, bulkSenders, sluices[0].URL+"/v1/messages")
}

func eventsAsBodies(w work, sluices ...*harness.Sluice) sender {
	return asBodies(w, sluices[0].URL+"/v1/topics/"+topic+"/messages")
}

func eventsOverNATS(w work, sluices ...*harness.Sluice) sender {
	return overNATS(w, sluices[0].NATSURL, wire.DefaultNamespace.Topic(topic))
}

// appendCopies writes message n once for each subscriber's route.
func (w work) appendCopies(b []byte, n int) []byte {
	for i := range w.subscribers {
		b = appendNumber(appendNumber(append(b, `{"route":"`...), w.prefix, i), `","to":"d0","id":"m`, n)
		b = append(w.appendPayload(append(b, `","payload":`...), n), "}\n"...)
	}
	return b
}

// fanOutConfig is the benchmark's config for Benthos, with a fan-out broker in place of its one output.
func fanOutConfig(receiver string) []byte {
	before, rest, _ := bytes.Cut(benthosConfig, []byte("output:\n"))
	output, after, _ := strings.Cut(string(rest), "\n\n")
	config := append(bytes.Clone(before), "output:\n  broker:\n    pattern: fan_out\n    outputs:\n"...)
	for i := range subscribers {
		one := strings.Replace(output, "${RECEIVER}", receiver+"/"+strconv.Itoa(i), 1)
		config = append(config, "      -\n      "+strings.ReplaceAll(one, "\n", "\n      ")+"\n"...)
	}
	return append(config, after...)
}

// written adds up what is published to the logs, history included, while a fan-out is delivered.
func written(w work, setUp contender) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to := s.newFanOutSink(w.messages, w.subscribers)
		if err := setUp(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		conn, err := nats.Connect(s.api().NATSURL)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		logs := []protocol.Log{protocol.LogMain, protocol.LogBundles, protocol.LogProgress, protocol.LogHistory}
		sizes := make([]atomic.Int64, len(logs))
		for i, log := range logs {
			subject := strings.TrimSuffix(protocol.LogSubject(wire.DefaultNamespace, log, 0), "0") + "*"
			sub, err := conn.Subscribe(subject, func(msg *nats.Msg) { sizes[i].Add(int64(msg.Size())) })
			if err == nil {
				err = sub.SetPendingLimits(-1, -1)
			}
			if err != nil {
				return nil, err
			}
		}
		if err := conn.Flush(); err != nil {
			return nil, err
		}
		if _, err := deliver(ctx, s.send(0, w.messages), to, w.messages*w.subscribers); err != nil {
			return nil, err
		}
		if err := sleep(ctx, time.Second); err != nil { // for the last commits, and history
			return nil, err
		}
		got := figures{{0, writtenBytes}}
		for i, log := range logs {
			each := float64(sizes[i].Load()) / float64(w.messages)
			got[0].value += each
			got = append(got, figure{each, unit("to " + log)})
		}
		return got, nil
	}
}
