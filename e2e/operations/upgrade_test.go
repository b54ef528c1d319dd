//go:build chaos

package operations

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

const waitingForOld = "stop every process of the older release"

// launch starts a binary on a NATS, or with none on its embedded one. It does not wait for it to be ready.
func launch(t *testing.T, binary string, j *joined, o harness.Options) *harness.Sluice {
	if o.Binary, o.Args = binary, append(o.Args, "--shards", "2", "--max-store", "128MiB"); j != nil {
		o.NATS = j.url("sluice")
		o.Args = append(o.Args, "--nats-monitor", j.each(func(n *node) string { return "http://" + n.monitor.String() }))
	}
	return harness.Launch(t, o)
}

// relaunch starts a binary in place of a process that has ended, with those services or else all.
func relaunch(t *testing.T, s *harness.Sluice, binary string, services ...string) {
	flags := s.Args[slices.Index(s.Args, "--http"):]
	s.Path, s.Args = binary, slices.Concat([]string{"serve"}, services, flags)
	harness.Must(t, s.Launch())
}

func binaries(t *testing.T) (old, current string) {
	old = harness.Format1Binary(t)
	current, err := harness.Binary()
	harness.Must(t, err)
	return old, current
}

func TestUpgradeOpensAFormat1StoreWhole(t *testing.T) {
	old, current := binaries(t)
	for name, nodes := range map[string]int{"embedded": 0, "cluster": 3} {
		for ending, end := range map[string]func(*harness.Sluice) error{
			"clean stop": (*harness.Sluice).Stop,
			"crash":      func(s *harness.Sluice) error { s.Kill(); return nil },
		} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				var j *joined
				if nodes > 0 {
					j = startNATS(t, nodes)
				}
				c := newContents(t)
				s := launch(t, old, j, harness.Options{Config: c.config()})
				replace := func(binary string, services ...string) {
					harness.Must(t, end(s))
					relaunch(t, s, binary, services...)
					harness.Must(t, s.WaitReady(t.Context()))
				}
				harness.Must(t, s.WaitReady(t.Context()))
				c.fill(s)
				load := harness.Load{Route: "busy", Batch: 200, Recipients: 30, Every: 20 * time.Millisecond}.Start(t, s.API)
				harness.More(t, c.receivers["busy"], 100)
				replace(old, "ingest", "bundler")
				c.wait(s, "bundled")
				c.awaitBundler(s)
				replace(old, "ingest")
				c.wait(s, "unread")
				busy := load()

				replace(current)
				c.checkAtOnce(s)
				harness.Drained(t, s.API, "busy", c.receivers["busy"], busy)
				harness.CheckRepeats(t, c.receivers["busy"].Requests(), busyInFlight)
				c.churn(s, "after") // so that the cleaner moves what format 1 stored
				replace(current)
				c.checkTheRest(s)

				harness.Must(t, s.Stop())
				relaunch(t, s, old)
				if err := s.Wait(); err == nil || !strings.Contains(s.Log(), "this Sluice reads up to 1: upgrade it") {
					t.Errorf("the old release did not refuse the store, but ended with %v", err)
				}
			})
		}
	}
}

func hookConfig(r *harness.Receiver) string {
	return fmt.Sprintf("routes:\n  hook: { bundle: {}, connectors: [{ name: a, http: { url: %q } }] }\n", r.URL)
}

// Such an account has reserved most of its room for the streams of format 1, which has no history.
func TestUpgradeOnAnAccountThatWantsByteLimits(t *testing.T) {
	old, current := binaries(t)
	server := harness.ServeNATS(t, "", `accounts { app { users: [{ user: app, password: app }], jetstream { max_file: 512MB, max_bytes_required: true } } }`)
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Binary: old, NATS: "nats://app:app@" + server.Address, Config: hookConfig(r), Args: []string{"--nats-monitor", server.Monitor}})
	harness.Must(t, s.Call(t.Context(), http.MethodPost, "/v1/routes/hook/pause", nil, nil))
	ids, err := s.Send(t.Context(), harness.Numbered("hook", "m", 10)...)
	harness.Must(t, errors.Join(err, s.Stop()))
	relaunch(t, s, current)
	harness.Must(t, s.WaitReady(harness.Patience(t)))
	harness.Must(t, s.Call(t.Context(), http.MethodPost, "/v1/routes/hook/resume", nil, nil))
	harness.Drained(t, s.API, "hook", r, ids)
}

// The first release's manual says to replace the processes one at a time, in any order.
func TestUpgradeOfOneProcessAtATimeWaitsForTheLastAndLosesNothing(t *testing.T) {
	old, current := binaries(t)
	for _, order := range [][]string{{"dispatcher", "bundler", "escalator", "ingest"}, {"ingest", "escalator", "dispatcher", "bundler"}} {
		t.Run(order[3]+" last", func(t *testing.T) {
			j, r, processes := startNATS(t, 1), harness.Receive(t), map[string]*harness.Sluice{}
			for _, service := range order {
				processes[service] = launch(t, old, j, harness.Options{Config: hookConfig(r), Services: []string{service}})
				harness.Must(t, processes[service].WaitReady(t.Context()))
			}
			api := processes["ingest"].API
			load := harness.Load{Route: "hook", Batch: 20, Recipients: 5, Every: 20 * time.Millisecond}.Start(t, api)
			harness.More(t, r, 20)
			replace := func(service, binary string) *harness.Sluice {
				harness.Must(t, processes[service].Stop())
				relaunch(t, processes[service], binary, service)
				return processes[service]
			}

			// A process that waits has changed nothing, so the old release can take its place again.
			harness.Unready(t, replace(order[0], current), waitingForOld)
			harness.Must(t, replace(order[0], old).WaitReady(t.Context()))
			harness.More(t, r, 20)

			for _, service := range order[:3] {
				harness.Unready(t, replace(service, current), waitingForOld)
			}
			last := map[string]string{"ingest": "SLUICE_CONFIG (1 in all)", "bundler": "still running: the bundler"}[order[3]]
			harness.Unready(t, processes[order[0]], last)
			harness.Must(t, processes[order[3]].Call(t.Context(), http.MethodGet, "/readyz", nil, nil))
			replace(order[3], current)
			for _, p := range processes {
				harness.Must(t, p.WaitReady(t.Context()))
			}
			harness.More(t, r, 20)
			harness.Drained(t, api, "hook", r, load())
			harness.CheckRepeats(t, r.Requests(), 0)
			for service, p := range processes {
				if log := strings.ToLower(p.Log()); strings.Contains(log, "halted") || strings.Contains(log, "permissions violation") {
					t.Errorf("the %s halted a shard, or was refused something by NATS", service)
				}
			}
		})
	}
}

func TestUpgradeIsSafeFromAnOldProcessThatWasOutOfReach(t *testing.T) {
	old, current := binaries(t)
	r := harness.Receive(t)
	host := launch(t, old, nil, harness.Options{Config: hookConfig(r), Services: []string{"ingest"}})
	harness.Must(t, host.WaitReady(t.Context()))
	straggler := launch(t, old, nil, harness.Options{NATS: host.NATSURL})
	harness.Must(t, straggler.WaitReady(t.Context()))
	ids := harness.Accept(t, host.API, harness.Numbered("hook", "before-", 100)...)
	harness.Drained(t, host.API, "hook", r, ids)

	harness.Must(t, straggler.Freeze())
	harness.Must(t, host.Stop())
	relaunch(t, host, current, "ingest")
	harness.Must(t, host.WaitReady(t.Context()))
	ids = append(ids, harness.Accept(t, host.API, harness.Numbered("hook", "new-", 100)...)...)
	harness.Must(t, straggler.Thaw())
	harness.Unready(t, straggler, "upgrade it")
	ids = append(ids, harness.Accept(t, straggler.API, harness.Numbered("hook", "old-", 100)...)...)

	harness.Must(t, straggler.Stop())
	harness.Must(t, host.Stop())
	relaunch(t, host, current)
	harness.Drained(t, host.API, "hook", r, ids)
	harness.CheckRepeats(t, r.Requests(), 0)
}
