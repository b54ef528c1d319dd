package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"net/http"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// rawType makes Sluice take a work's payloads for opaque bytes.
var rawType = wire.Header{Name: "Content-Type", Value: "application/protobuf"}

// bytesRows hold raw payloads against JSON of their size. Differences under a tenth are noise.
func bytesRows(b *bench) (rows []row) {
	compare := func(name, what string, w work, jsonIn, rawIn inlet, out shape) *trial {
		json, raw := sluiceTrial("JSON, "+what, w, jsonIn, out), sluiceTrial("Raw, "+what, w.withHeaders(rawType), rawIn, out)
		rows = append(rows, row{"raw-" + name, "Raw against JSON, " + what, raw, json, perSecond, atLeast(0.9)})
		return json
	}
	small, large := usual(b.count(50_000)), usual(b.count(20_000)).withSize(4<<10)
	compare("http", "one a request in and out", small, oneByOne(singleSenders), rawOneByOne, single)
	plain := compare("nats", "NATS in, one a request out", small, published, published, single)
	compare("nats-4k", "4 KiB, NATS in, one a request out", large, published, published, single)
	compare("nats-bundles", "NATS in, bundles out", usual(b.count(100_000)), published, published, bundled)
	compare("source", "from a source, bundles out", usual(b.count(100_000)), toSource, toSource, shape{route: bundled.route + "source: {stream: " + sourceStream + "},"})
	compare("bulk", "bulk HTTP in, bundles out", usual(b.count(400_000)), bulk, base64Bulk, bundled)

	event := small.withHeaders(
		wire.Header{Name: "ce-specversion", Value: "1.0"}, wire.Header{Name: "ce-type", Value: "com.example.order.paid"},
		wire.Header{Name: "ce-source", Value: "/shop/orders"}, wire.Header{Name: "ce-id", Value: "01JN5X0QZ8T3V4W6Y7A9B2C1D0"},
		wire.Header{Name: wire.HeaderTraceParent, Value: "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"})
	forwarding := sluiceTrial("Five forwarded headers", event, published, shape{route: "forward_headers: ce-*,"})
	return append(rows, row{"headers", "Five forwarded headers against none, NATS in", forwarding, plain, perSecond, target{}})
}

// header returns the headers of message n, where the body is its payload.
func (w work) header(n int, idName string) map[string][]string {
	header := map[string][]string{idName: {string(w.appendID(nil, n))}, wire.HeaderTo: {w.recipient(n)}}
	for _, h := range w.headers {
		header[h.Name] = []string{h.Value}
	}
	return header
}

func rawOneByOne(w work, sluices ...*harness.Sluice) sender {
	return asBodies(w, sluices[0].URL+"/v1/routes/"+w.route(0)+"/messages")
}

// asBodies posts each payload as a request's body.
func asBodies(w work, url string) sender {
	type request struct {
		header http.Header
		body   []byte
	}
	return inParallel(1, singleSenders,
		func(n, _ int) request { return request{w.header(n, wire.HeaderID), w.appendPayload(nil, n)} },
		func(ctx context.Context, _ int, r request) error { return postWith(ctx, url, r.header, r.body) })
}

const sourceStream = "WORK"

// toSource publishes to a work queue. It is in memory, so that its own fsyncs do not set the pace.
func toSource(w work, sluices ...*harness.Sluice) sender {
	url := sluices[0].NATSURL
	return func(first, end int) submission {
		publish := overNATS(w, url, sourceStream)(first, end)
		return func(ctx context.Context) error {
			if err := withJetStream(url, func(js jetstream.JetStream) error {
				_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: sourceStream, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.MemoryStorage})
				return err
			}); err != nil {
				return err
			}
			return publish(ctx)
		}
	}
}

// base64Bulk is bulk with payload_base64.
func base64Bulk(w work, sluices ...*harness.Sluice) sender {
	return overHTTP(func(b []byte, n int) []byte {
		b = append(append(append(w.appendNames(b, n), `","content_type":"`...), rawType.Value...), `","payload_base64":"`...)
		return append(base64.StdEncoding.AppendEncode(b, w.appendPayload(nil, n)), "\"}\n"...)
	}, w.lines(), bulkSenders, sluices[0].URL+"/v1/messages")
}

// numberedBytes is the start of a payload that holds its number, rounded up to whole groups of base64.
const numberedBytes = 18

// numberedStarts returns the start of each payload_base64 in an envelope, decoded.
func numberedStarts(envelope []byte) (starts []byte) {
	for {
		_, rest, found := bytes.Cut(envelope, []byte(`"payload_base64":"`))
		if !found {
			return starts
		}
		starts, _ = base64.StdEncoding.AppendDecode(starts, rest[:min(len(rest), numberedBytes/3*4)]) // one that fails never arrives
		envelope = rest
	}
}
