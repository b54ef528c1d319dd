//go:build docker

package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	rate = 20 // a second, for each route
	// resumeWithin is how long the loss of a node may stop a route. An outage outlasts it, so that
	// what resumes does so without the node.
	resumeWithin = 20 * time.Second
	outage       = resumeWithin + 2*time.Second
)

func TestComposeHasNoDefaultSecret(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "env")
	harness.Must(t, os.WriteFile(empty, nil, 0o600))
	args := append(composeCommand(), "--env-file", empty, "-f", root+"/deploy/compose.yaml", "config")
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "secrets.sh") {
		t.Errorf("with no secrets, Compose says %v:\n%s", err, out)
	}
}

func TestComposeRidesOutTheLossOfEachNode(t *testing.T) {
	routes, config := oneRouteAShard(4), "routes:\n"
	for _, route := range routes {
		config += fmt.Sprintf(`  %s: { connectors: [{ name: a, rate: %d/s, http: { url: "http://receiver:8080/%[1]s" } }] }`+"\n", route, rate)
	}
	s := newStack(t, config)
	t.Log("the image's bytes and user:", run(t, "docker", "image", "inspect", "--format", "{{.Size}} {{.Config.User}}", s.image))
	s.compose("up", "-d", "--no-build")
	s.awaitDispatchers(1)
	s.checkConfinement()
	if out := s.compose("exec", "-T", "ingest", "sluice", "status"); !strings.Contains(out, "confirmed") || strings.Contains(out, "unconfirmed") {
		t.Errorf("fsync is not confirmed:\n%s", out)
	}

	var loads []func() []string
	for _, route := range routes {
		// A little over the rate, so that there is always a backlog.
		loads = append(loads, harness.Load{Route: route, Batch: rate/2 + 1, Recipients: 10, Every: time.Second / 2}.Start(t, s.api))
	}
	s.compose("up", "-d", "--no-build", "--no-recreate", "--scale", "dispatcher=3")
	s.awaitDispatchers(3)
	var probes []string
	for _, node := range nodes {
		probes = append(probes, s.lose(node, routes)...)
	}

	var accepted [][]string
	for _, stop := range loads {
		accepted = append(accepted, append(stop(), probes...))
	}
	for i, route := range routes {
		ids := accepted[i]
		status, err := s.api.WaitRoute(harness.Patience(t), route, func(r wire.RouteStatus) bool { return r.Waiting == 0 && r.Delivered >= int64(len(ids)) })
		harness.Must(t, err)
		requests, arrived := s.requests(route), map[string]bool{}
		for _, r := range requests {
			arrived[r.IDs[0]] = true
		}
		if lost := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return arrived[id] }); len(lost) > 0 || status.Delivered != int64(len(ids)) {
			t.Errorf("%s: of %d messages, %d count as delivered, and these never came: %v", route, len(ids), status.Delivered, lost)
		}
		t.Logf("%s: %d messages, %d repeats, at most %d in a second", route, len(ids),
			harness.CheckRepeats(t, requests, len(nodes)*rate), harness.CheckRate(t, requests, rate, time.Second))
	}

	services := []string{"ingest", "bundler", "dispatcher", "escalator"}
	s.compose(append([]string{"stop"}, services...)...)
	for _, service := range services {
		for _, end := range s.inspect(service, "status {{.State.ExitCode}} after {{.RestartCount}} restarts") {
			if end != "status 0 after 0 restarts" {
				t.Errorf("%s ended with %s", service, end)
			}
		}
	}
}

func oneRouteAShard(shards int) []string {
	routes := make([]string, shards)
	for i := 0; slices.Contains(routes, ""); i++ {
		name := fmt.Sprint("route", i)
		routes[protocol.Shard(name, shards)] = name
	}
	return routes
}

func (s *stack) awaitDispatchers(n int) {
	ctx := harness.Patience(s.t)
	harness.Must(s.t, harness.Poll(ctx, func() error {
		status, err := s.api.Status(ctx)
		owners := slices.Compact(slices.Sorted(slices.Values(status.Owners[wire.Dispatcher])))
		if err != nil || len(owners) != n || owners[0] == "" || len(status.Problems) > 0 {
			return errors.Join(err, fmt.Errorf("the dispatchers are %q, and the problems %q", owners, status.Problems))
		}
		return nil
	}))
}

func (s *stack) checkConfinement() {
	for _, service := range append([]string{"ingest"}, nodes...) {
		if hosts := s.inspect(service, "{{range .HostConfig.PortBindings}}{{range .}}{{.HostIp}}{{end}}{{end}}"); hosts[0] != "127.0.0.1" {
			s.t.Errorf("%s is published on %q", service, hosts)
		}
	}
	if got := s.inspect("dispatcher", "{{.Config.User}} {{.HostConfig.ReadonlyRootfs}}")[0]; got != "65532:65532 true" {
		s.t.Errorf("the dispatcher's user, and whether its root is read-only: %s", got)
	}
	if _, err := (harness.API{URL: s.api.URL}).Status(s.t.Context()); err == nil {
		s.t.Error("the API needs no token")
	}
}

// requests returns those that the receiver has had for a route.
func (s *stack) requests(route string) (requests []harness.Request) {
	harness.Must(s.t, s.receiver.Call(harness.Patience(s.t), http.MethodGet, "/", nil, &requests))
	return slices.DeleteFunc(requests, func(r harness.Request) bool { return r.Path != "/"+route })
}

// lose cuts a node off for an outage. Each route must go on sending, and deliver an urgent message that is offered
// after the cut. It returns the ids of those, which are the same for each route.
func (s *stack) lose(node string, routes []string) (ids []string) {
	t := s.t
	s.awaitReplicas()
	rejoin, cut := s.cutOff(node), time.Now()
	during, cancel := context.WithTimeout(t.Context(), outage)
	defer cancel()
	var probes []harness.Message
	for _, route := range routes {
		probes = append(probes, harness.Message{Route: route, ID: "without-" + node, Priority: 1})
	}
	harness.Accept(t, s.api, probes...)
	<-during.Done()
	end := time.Now()
	rejoin()

	var pause, probed time.Duration
	for _, route := range routes {
		requests, last := s.requests(route), cut
		for _, at := range append(harness.Arrivals(requests, ""), end) {
			if at.After(last) && !at.After(end) {
				pause, last = max(pause, at.Sub(last)), at
			}
		}
		if i := slices.IndexFunc(requests, func(r harness.Request) bool { return r.IDs[0] == probes[0].ID }); i >= 0 {
			probed = max(probed, requests[i].At.Sub(cut))
		} else {
			t.Errorf("without %s, %s delivered no new message", node, route)
		}
	}
	t.Logf("without %s: the longest pause was %v, and new messages arrived within %v", node, pause.Round(time.Millisecond), probed.Round(time.Millisecond))
	if max(pause, probed) > resumeWithin {
		t.Errorf("without %s, sending did not resume within %v", node, resumeWithin)
	}
	return []string{probes[0].ID}
}

// awaitReplicas waits until every stream has a leader and two followers that keep up with it.
func (s *stack) awaitReplicas() {
	ctx, js := harness.Patience(s.t), harness.Connect(s.t, s.natsURL, nats.IgnoreDiscoveredServers())
	defer js.Conn().Close()
	harness.Must(s.t, harness.Poll(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		streams, behind, whole := js.ListStreams(ctx), []string{}, 0
		for info := range streams.Info() {
			if c := info.Cluster; c != nil && c.Leader != "" && len(c.Replicas) == 2 && c.Replicas[0].Current && c.Replicas[1].Current {
				whole++
			} else {
				behind = append(behind, info.Config.Name)
			}
		}
		if streams.Err() != nil || whole == 0 || len(behind) > 0 {
			return errors.Join(streams.Err(), fmt.Errorf("%d streams are whole, and these are not: %v", whole, behind))
		}
		return nil
	}))
}
