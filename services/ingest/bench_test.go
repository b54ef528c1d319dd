package ingest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/services/ingest"
)

// The benchmarks include the client and the embedded NATS, with fsync off.

func startRoomy(b *testing.B) *replica {
	env := newEnv(b, baseConfig)
	env.MaxStore = 1 << 40
	return startOn(b, env, ingest.Options{})
}

func benchmarkPosts(b *testing.B, lines, size, senders int) {
	r, body := startRoomy(b), bulk("sms", lines, size)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	defer client.CloseIdleConnections()
	b.SetParallelism(senders)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			resp, err := client.Post(r.url+"/v1/messages", "application/x-ndjson", strings.NewReader(body))
			if err != nil || resp.StatusCode != http.StatusAccepted {
				b.Error(resp, err)
				return
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
	})
	b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "messages/s")
}

func BenchmarkBodiesOf1000(b *testing.B) { benchmarkPosts(b, 1000, 254, 2) }

func BenchmarkBodiesOf1000At4KiB(b *testing.B) { benchmarkPosts(b, 1000, 4094, 2) }

func BenchmarkSinglePosts(b *testing.B) { benchmarkPosts(b, 1, 254, 32) }

func BenchmarkPublishes(b *testing.B) {
	js, err := jetstream.New(startRoomy(b).env.Broker.Conn, jetstream.WithPublishAsyncMaxPending(256),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { b.Error(err) }))
	must(b, err)
	payload := []byte(`"` + strings.Repeat("x", 254) + `"`)
	b.ReportAllocs()
	for b.Loop() {
		_, err := js.PublishMsgAsync(&nats.Msg{Subject: "sluice.send.sms", Data: payload, Header: nats.Header{"Sluice-To": {"ann"}}}, jetstream.WithStallWait(patience))
		must(b, err)
	}
	<-js.PublishAsyncComplete()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}
