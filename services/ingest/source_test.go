package ingest_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const consumerOfOrders = "SLUICE_SOURCE_orders"

func sourced(source string) string {
	return fmt.Sprintf("routes: { orders: { source: %s, connectors: [{ name: a, stdout: {} }] } }", source)
}

func orderStream(t *testing.T, env *service.Env, retention jetstream.RetentionPolicy) jetstream.Stream {
	stream, err := env.Broker.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: retention})
	must(t, err)
	return stream
}

func publish(t *testing.T, env *service.Env, subject string, payloads ...string) {
	for _, payload := range payloads {
		_, err := env.Broker.JS.Publish(t.Context(), subject, []byte(payload))
		must(t, err)
	}
}

// awaitFirsts waits for as many distinct ids as are wanted, and compares the payloads that they first came with.
func (r *replica) awaitFirsts(want ...string) []wire.Message {
	r.t.Helper()
	var firsts []wire.Message
	eventually(r.t, "the source is read", func() bool {
		seen := map[string]bool{}
		firsts = slices.DeleteFunc(r.messages(), func(m wire.Message) bool {
			defer func() { seen[m.ID] = true }()
			return seen[m.ID]
		})
		return len(firsts) >= len(want)
	})
	if got := payloads(firsts); !slices.Equal(got, want) {
		r.t.Fatalf("stored %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
	return firsts
}

func TestASourceStartsWhenItIsAppliedAndEndsWhenItIsRemoved(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, "{}"), ingest.Options{})
	stream := orderStream(t, r.env, jetstream.LimitsPolicy)
	publish(t, r.env, "orders.paid", "0")
	r.do("PUT /v1/config", sourced("{ stream: ORDERS, subject: orders.paid }")).want(200)
	publish(t, r.env, "orders.paid", "1")
	publish(t, r.env, "orders.sent", "2")
	publish(t, r.env, "orders.paid", "3")
	r.awaitFirsts("1", "3")

	r.do("PUT /v1/config", sourced("{ stream: ORDERS, subject: orders.lost }")).want(200)
	publish(t, r.env, "orders.lost", "4")
	r.awaitFirsts("1", "3", "4")

	r.do("PUT /v1/config", "{}").want(200)
	if _, err := stream.Consumer(t.Context(), consumerOfOrders); !errors.Is(err, jetstream.ErrConsumerNotFound) {
		t.Errorf("the consumer: %v", err)
	}
}

func TestASourceRemovedWhileIngestWasDownLosesItsConsumer(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS, start: all }"))
	stream := orderStream(t, env, jetstream.LimitsPolicy)
	publish(t, env, "orders.paid", "1")
	r := startOn(t, env, ingest.Options{})
	r.awaitFirsts("1")
	r.stop()
	apply(t, env.Config, "{}")
	startOn(t, env, ingest.Options{})
	if _, err := stream.Consumer(t.Context(), consumerOfOrders); !errors.Is(err, jetstream.ErrConsumerNotFound) {
		t.Errorf("the consumer: %v", err)
	}
}

func TestASourceRidesOutAStreamThatIsMissingOrMadeAgain(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, sourced("{ stream: ORDERS }")), ingest.Options{})
	orderStream(t, r.env, jetstream.LimitsPolicy)
	publish(t, r.env, "orders.paid", "1")
	r.awaitFirsts("1")
	must(t, r.env.Broker.JS.DeleteStream(t.Context(), "ORDERS"))
	orderStream(t, r.env, jetstream.LimitsPolicy)
	publish(t, r.env, "orders.paid", "2") // under the same sequence number
	r.awaitFirsts("1", "2")
}

func TestASourceAcknowledgesOnlyWhatIsStored(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS }"))
	stream := orderStream(t, env, jetstream.WorkQueuePolicy)
	queued := func() uint64 {
		info, err := stream.Info(t.Context())
		must(t, err)
		return info.State.Msgs
	}
	publish(t, env, "orders.paid", numbers(0, 700)...)
	var free atomic.Int64
	r := startOn(t, env, ingest.Options{FreeDisk: func() (int64, error) { return free.Load(), nil }})
	eventually(t, "the store refuses", func() bool { return r.metric("sluice_refused_total", "disk_low") > 0 })
	if n := queued(); n != 700 {
		t.Errorf("%d are left in the stream", n)
	}
	free.Store(1 << 40)
	r.awaitFirsts(numbers(0, 700)...)
	eventually(t, "all are acknowledged", func() bool { return queued() == 0 })
}

func TestASourceKeepsItsOrderAsReplicasComeAndGo(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS }"))
	orderStream(t, env, jetstream.LimitsPolicy)
	r := startOn(t, env, ingest.Options{})
	publish(t, env, "orders.paid", numbers(0, 300)...)
	r.awaitFirsts(numbers(0, 300)...)
	next := startOn(t, env, ingest.Options{})
	publish(t, env, "orders.paid", numbers(300, 600)...)
	r.stop()
	publish(t, env, "orders.paid", numbers(600, 900)...)
	next.awaitFirsts(numbers(0, 900)...)
}

func TestWhatADeadReaderHeldComesFirstAndUnderTheSameID(t *testing.T) {
	t.Parallel()
	env := newEnv(t, sourced("{ stream: ORDERS }"))
	stream := orderStream(t, env, jetstream.LimitsPolicy)
	r := startOn(t, env, ingest.Options{})
	publish(t, env, "orders.paid", "0")
	r.awaitFirsts("0")
	r.stop()

	// The consumer forgets that it delivered 0, and then hands 0 to 4 to a reader that never answers.
	consumer, err := stream.Consumer(t.Context(), consumerOfOrders)
	must(t, err)
	must(t, stream.DeleteConsumer(t.Context(), consumerOfOrders))
	consumer, err = stream.CreateConsumer(t.Context(), consumer.CachedInfo().Config)
	must(t, err)
	publish(t, env, "orders.paid", numbers(1, 10)...)
	for range 5 {
		_, err := consumer.Next()
		must(t, err)
	}
	startOn(t, env, ingest.Options{}).awaitFirsts(numbers(0, 10)...)
}
