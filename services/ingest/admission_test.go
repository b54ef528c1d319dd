package ingest_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/services/ingest"
)

func cutMain(t testing.TB, env *service.Env) {
	for shard := range env.Broker.Shards {
		log := env.Broker.Log(protocol.LogMain, shard)
		x, err := log.Extent(t.Context())
		must(t, err)
		must(t, log.Cut(t.Context(), x.Last+1))
	}
}

func TestABurstOnTwoReplicasStopsWithinTheLimitAndRecovers(t *testing.T) {
	t.Parallel()
	env := newEnv(t, baseConfig)
	env.MaxStore = 16 << 20
	replicas := []*replica{startOn(t, env, ingest.Options{}), startOn(t, env, ingest.Options{})}
	var sending sync.WaitGroup
	for i := range 8 {
		sending.Go(func() {
			for replicas[i%2].do(send, bulk("sms", 10, 10<<10)).status == 202 {
				continue
			}
		})
	}
	sending.Wait()
	r := replicas[0]
	// With no bundler, a route gets half of the capacity, which is under a third of a small store.
	if used := int64(r.metric("sluice_store_bytes")); used < env.MaxStore/10 || used > env.MaxStore/4 {
		t.Errorf("the store holds %d of %d", used, env.MaxStore)
	}
	if lag, limit := r.metric("sluice_main_lag_bytes"), r.metric("sluice_store_limit_bytes"); lag == 0 || limit != 16<<20 {
		t.Errorf("lag %v, limit %v", lag, limit)
	}
	eventually(t, "the lag refuses all", func() bool { return r.do(send, bulk("mail", 10, 10<<10)).status == 503 })
	r.do("POST /v1/tickets", `{"action":"resolve","policy":"support","key":"T-1"}`).want(202)

	cutMain(t, env)
	eventually(t, "it accepts again", func() bool { return r.do(send, line("sms", 1)).status == 202 })
}

// holdMost makes the store small, and stands in for dispatchers that say what one route holds. With 2 MiB it is full.
func holdMost(t testing.TB, env *service.Env, route string, held func() int64) {
	env.MaxStore = 16 << 20
	owner(t, env, protocol.QueryUsage, func(shard int, _ protocol.None) protocol.Usage {
		if shard != protocol.Shard(route, shards) {
			return protocol.Usage{Memory: env.Memory.Usage(nil)}
		}
		return protocol.Usage{Bytes: held(), Routes: map[string]int64{route: held()}, Memory: env.Memory.Usage(nil)}
	})
	for range 4 {
		_, err := env.Broker.JS.Publish(t.Context(), protocol.LogSubject(env.Broker.Namespace, protocol.LogBundles, protocol.Shard(route, shards)), make([]byte, 512<<10))
		must(t, err)
	}
}

func TestAFullRouteStopsNoOther(t *testing.T) {
	t.Parallel()
	env := newEnv(t, baseConfig)
	var held atomic.Int64
	held.Store(2 << 20)
	holdMost(t, env, "sms", held.Load)
	owner(t, env, protocol.QueryControl, func(int, string) protocol.ControlResult { return protocol.ControlResult{Known: true, Affected: 3} })
	r := startOn(t, env, ingest.Options{})

	mixed := line("sms", 1) + line("mail", 2) + line("sms", 3) + line("mail", 4)
	r.do(send, mixed).want(503, "route_full")
	r.do(send+"?partial=true", mixed).want(202, "route_full")
	if got := payloads(r.messages()); !slices.Equal(got, []string{"2", "4"}) {
		t.Errorf("stored %v", got)
	}
	r.do("DELETE /v1/routes/sms/messages?tag=spring", "").want(200, `"affected":3`)
	r.do(send, bulk("mail", 20, 400<<10)).want(413, "--max-store")

	held.Store(0)
	eventually(t, "it accepts again", func() bool { return r.do(send, line("sms", 5)).status == 202 })
}

func TestALowDiskRefusesAllButWhatFreesIt(t *testing.T) {
	t.Parallel()
	var free atomic.Int64
	free.Store(1 << 20)
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{FreeDisk: func() (int64, error) { return free.Load(), nil }})
	r.do(send, line("sms", 1)).want(503, "disk_low")
	r.do("POST /v1/tickets?partial=true", `{"action":"open","policy":"support","key":"A"} {"action":"ack","policy":"support","key":"B"}`).
		want(202, "disk_low", `{"id":"B"}`)
	if got := r.commands(); len(got) != 1 || got[0].Key != "B" {
		t.Errorf("stored %+v", got)
	}
	free.Store(1 << 40)
	eventually(t, "it accepts again", func() bool { return r.do(send, line("sms", 1)).status == 202 })
}
