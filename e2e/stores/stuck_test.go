//go:build chaos

package stores

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// limit changes a stream's config, as a careless operator might, and returns the means to undo that.
func limit(t *testing.T, js jetstream.JetStream, name string, change func(*jetstream.StreamConfig)) (undo func()) {
	stream, err := js.Stream(t.Context(), name)
	harness.Must(t, err)
	before, after := stream.CachedInfo().Config, stream.CachedInfo().Config
	change(&after)
	_, err = js.UpdateStream(t.Context(), after)
	harness.Must(t, err)
	return func() {
		_, err := js.UpdateStream(t.Context(), before)
		harness.Must(t, err)
	}
}

// Ingest runs apart from the rest, so that its status has to learn of their trouble.
func TestEachHopReportsAStreamThatNATSWillNotWrite(t *testing.T) {
	for stream, words := range map[string]string{
		"SLUICE_MAIN_0": "notices are not yet in the main log", "SLUICE_BUNDLES_0": "writing to SLUICE_BUNDLES_0",
		"SLUICE_PROGRESS_0": "writing to SLUICE_PROGRESS_0", "SLUICE_TICKETS_0": "writing to SLUICE_TICKETS_0",
		"SLUICE_DUE": "due events are not yet in their stream",
	} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			notices, server := harness.Receive(t), harness.ServeNATS(t, "", "")
			front := harness.Serve(t, harness.Options{
				NATS: server.URL(), Services: []string{"ingest"}, Args: oneShard,
				Config: fmt.Sprintf("routes:\n  notices: { connectors: [{ name: a, http: { url: %q } }] }\n", notices.URL) + harness.Ladder,
			})
			back := harness.Serve(t, harness.Options{NATS: server.URL(), Services: []string{"bundler", "dispatcher", "escalator"}})
			js := harness.Connect(t, server.URL())
			undo := limit(t, js, stream, func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1 })
			harness.Must(t, front.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "ladder", Key: "k"}))
			reported(t, inLog(back, "WARN", words), inReadyz(back, words), inMetrics(back), inStatus(front, words))
			undo()
			harness.CheckLadder(t, front.API, js, notices, 1)
			recovered(t, front)
			harness.Must(t, back.WaitReady(t.Context()))
		})
	}
}

func TestIngestReportsAMainLogThatNATSWillNotWrite(t *testing.T) {
	t.Parallel()
	r, server := harness.Receive(t), harness.ServeNATS(t, "", "")
	s := harness.Serve(t, harness.Options{NATS: server.URL(), Config: config(r), Args: oneShard})
	undo := limit(t, harness.Connect(t, server.URL()), "SLUICE_MAIN_0", func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1 })
	stop := harness.Load{Route: "hook", Batch: 1, Recipients: 1, Every: promise / 100}.Start(t, s.API)
	reported(t, everywhere(s, "WARN", "writing to SLUICE_MAIN_0")...)
	undo()
	harness.Drained(t, s.API, "hook", r, stop())
	recovered(t, s)
}

func TestALogThatNATSGivesNoConsumerIsReported(t *testing.T) {
	t.Parallel()
	r, server := harness.Receive(t), harness.ServeNATS(t, "", `accounts { app { users: [{ user: app, password: app }], jetstream { max_consumers: 3 } } }`)
	url := "nats://app:app@" + server.Address
	front := harness.Serve(t, harness.Options{NATS: url, Config: config(r), Services: []string{"ingest", "dispatcher", "escalator"}, Args: oneShard})
	js := harness.Connect(t, url)
	for _, name := range []string{"a", "b", "c"} {
		_, err := js.CreateConsumer(t.Context(), "SLUICE_MAIN_0", jetstream.ConsumerConfig{Durable: name})
		harness.Must(t, err)
	}
	ids := sendEach(t, front, "m", 3)
	const words = "maximum consumers limit reached"
	bundler := harness.Serve(t, harness.Options{NATS: url, Services: []string{"bundler"}})
	reported(t, inLog(bundler, "WARN", words), inReadyz(bundler, words), inMetrics(bundler), inStatus(front, words))
	harness.Must(t, js.DeleteConsumer(t.Context(), "SLUICE_MAIN_0", "a"))
	harness.Drained(t, front.API, "hook", r, ids)
}

// A replica that has died, or froze, stays in the leases for as long as no other takes its shards.
func TestTheOnlyReplicaOfAServiceIsMissed(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	front := harness.Serve(t, harness.Options{Config: config(r), Services: []string{"ingest", "bundler", "escalator"}, Args: oneShard})
	dispatcher := harness.Serve(t, harness.Options{NATS: front.NATSURL, Services: []string{"dispatcher"}})
	recovered(t, front)
	harness.Must(t, dispatcher.Freeze())
	ids := sendEach(t, front, "m", 1)
	const words = "no replica renews the lease"
	reported(t, inLog(front, "WARN", words), inMetrics(front), inStatus(front, words))
	harness.Must(t, front.WaitReady(t.Context()))
	harness.Must(t, dispatcher.Thaw())
	harness.Drained(t, front.API, "hook", r, ids)
	recovered(t, front)
}

func TestASourceThatCannotBeReadIsReported(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Args: oneShard, Config: strings.Replace(config(r), "{", "{ source: { stream: ORDERS },", 1)})
	const words = "reading the stream ORDERS for the route hook"
	reported(t, inLog(s, "WARN", words), inMetrics(s), inStatus(s, words))
	if route, err := s.Route(t.Context(), "hook"); err != nil || !strings.Contains(route.Blocked, "ORDERS") {
		t.Errorf("the route is blocked by %q, %v", route.Blocked, err)
	}
	_, err := harness.Connect(t, s.NATSURL).CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS"})
	harness.Must(t, err)
	recovered(t, s)
}
