//go:build chaos

package stores

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestJoinedServerIsNotFilledAndSurvivesBeingFull(t *testing.T) {
	for _, monitored := range []bool{true, false} {
		t.Run(fmt.Sprint("monitored=", monitored), func(t *testing.T) {
			r, server := harness.Receive(t), harness.ServeNATS(t, "max_file_store: 200MB", "")
			o := harness.Options{NATS: server.URL(), Config: config(r)}
			if monitored {
				o.Args = []string{"--nats-monitor", server.Monitor}
			}
			s, ctx := harness.Serve(t, o), t.Context()
			harness.Must(t, s.Call(ctx, "POST", "/v1/routes/hook/pause", nil, nil))
			var ids []string
			for {
				messages := harness.Numbered("hook", fmt.Sprint(len(ids), "-"), 10)
				for i := range messages {
					messages[i].Payload = map[string]string{"id": messages[i].ID, "padding": strings.Repeat("x", 50<<10)}
				}
				accepted, err := s.Send(ctx, messages...)
				if problem, ok := errors.AsType[*wire.Problem](err); ok && (problem.Code == wire.CodeRouteFull || problem.Code == wire.CodeStoreFull) {
					break
				}
				harness.Must(t, err)
				ids = append(ids, accepted...)
			}
			t.Logf("refused after %d MiB", len(ids)*50>>10)

			js := harness.Connect(t, server.URL())
			_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "THEIRS", Subjects: []string{"theirs"}})
			for harness.Must(t, err); err == nil; {
				_, err = js.Publish(ctx, "theirs", make([]byte, 1000<<10))
			}
			reported(t, everywhere(s, "WARN", "insufficient resources")...)
			refused(t, s, "while it is full")

			harness.Must(t, js.DeleteStream(ctx, "THEIRS"))
			harness.Must(t, harness.Poll(harness.Patience(t), func() error { return s.Call(ctx, "POST", "/v1/routes/hook/resume", nil, nil) }))
			harness.Drained(t, s.API, "hook", r, ids)
			recovered(t, s)
			harness.Must(t, r.WaitDelivered(harness.Patience(t), sendEach(t, s, "after", 1)...))
		})
	}
}

func TestJoinAccountsWithTiers(t *testing.T) {
	tier, strict := jwt.JetStreamLimits{DiskStorage: 1 << 30, Streams: -1, Consumer: -1}, jwt.JetStreamLimits{DiskStorage: 1 << 30, Streams: -1, Consumer: -1, MaxBytesRequired: true}
	accounts := map[string]*struct {
		tiers       jwt.JetStreamTieredLimits
		limit       int64
		credentials string
	}{
		"both":        {tiers: jwt.JetStreamTieredLimits{"R1": tier, "R3": tier}, limit: tier.DiskStorage},
		"R1 only":     {tiers: jwt.JetStreamTieredLimits{"R1": tier}, limit: tier.DiskStorage},
		"R3 only":     {tiers: jwt.JetStreamTieredLimits{"R3": tier}, limit: tier.DiskStorage},
		"byte limits": {tiers: jwt.JetStreamTieredLimits{"R1": strict, "R3": strict}, limit: tier.DiskStorage / 9},
	}
	operator := harness.NewOperator(t)
	for _, a := range accounts {
		a.credentials = operator.Account(jwt.OperatorLimits{JetStreamTieredLimits: a.tiers})
	}
	cluster := harness.ServeClusterWith(t, operator.Config())
	for name, a := range accounts {
		t.Run(name, func(t *testing.T) {
			r := harness.Receive(t)
			s := harness.Serve(t, harness.Options{
				NATS: cluster.URL(), CheckFsync: true, Args: append(oneShard, "--nats-creds", a.credentials, "--nats-system", operator.System),
				Config: config(r) + fmt.Sprintf("  notices: { connectors: [{ name: a, http: { url: %q } }] }\n", r.URL) + harness.Ladder,
			})
			for _, life := range []string{"first", "second"} {
				harness.Must(t, r.WaitDelivered(harness.Patience(t), sendEach(t, s, life, 3)...))
				harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "ladder", Key: life}))
				harness.More(t, r, 1)
				harness.Must(t, errors.Join(s.Stop(), s.Restart(t.Context())))
			}
			status, err := s.Status(t.Context())
			if harness.Must(t, err); status.Store.LimitBytes < a.limit || status.Store.LimitBytes > tier.DiskStorage || strings.Contains(s.Log(), "tiered limit") {
				t.Errorf("the store's limit is %d, want %d, and no complaint of tiers", status.Store.LimitBytes, a.limit)
			}
		})
	}
}

func TestJoinAClusterThatHasANodeDown(t *testing.T) {
	r, cluster := harness.Receive(t), harness.ServeCluster(t)
	s := harness.Serve(t, harness.Options{NATS: cluster.URL(), CheckFsync: true, Config: config(r), Args: append(oneShard, "--nats-monitor", cluster.Monitors())})

	partly := harness.Launch(t, harness.Options{NATS: cluster.URL(), CheckFsync: true, Args: []string{"--nats-monitor", cluster.Nodes[0].Monitor}})
	select {
	case <-partly.Done():
	case <-harness.Patience(t).Done():
	}
	if !strings.Contains(partly.Log(), "cannot confirm") {
		t.Error("one server of three was taken to speak for all")
	}

	harness.Must(t, s.Stop())
	cluster.Nodes[0].Kill()
	harness.Must(t, s.Restart(t.Context()))
	harness.Must(t, r.WaitDelivered(harness.Patience(t), sendEach(t, s, "m", 1)...))
}
