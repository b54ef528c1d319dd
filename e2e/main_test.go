// Package e2e tests the real binary from outside. Its tests wait for events, and assert no speed.
package e2e

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "nats" {
		harness.Main(m)
	} else if err := playNATSCommand(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

// route is a line of a config's routes, with one HTTP connector. Each of the settings ends in a comma.
func route(name, settings, connectorSettings string, r *harness.Receiver) string {
	return fmt.Sprintf("  %s: { %s connectors: [{ name: hook, %s http: { url: %q } }] }\n", name, settings, connectorSettings, r.URL)
}

// join runs some services as a process of their own, on another's embedded NATS.
func join(t *testing.T, host *harness.Sluice, services ...string) *harness.Sluice {
	t.Helper()
	return harness.Serve(t, harness.Options{NATS: host.NATSURL, Services: services})
}

func restart(t *testing.T, s *harness.Sluice) {
	t.Helper()
	harness.Must(t, s.Restart(t.Context()))
}

// deliver sends one message, and waits until it has arrived.
func deliver(t *testing.T, s *harness.Sluice, r *harness.Receiver, route, id string) {
	t.Helper()
	harness.Accept(t, s.API, harness.Message{Route: route, ID: id})
	harness.Must(t, r.WaitDelivered(harness.Patience(t), id))
}

func waitRoute(t *testing.T, s *harness.Sluice, route string, ok func(wire.RouteStatus) bool) wire.RouteStatus {
	t.Helper()
	status, err := s.WaitRoute(harness.Patience(t), route, ok)
	harness.Must(t, err)
	return status
}

// run runs a command of the CLI against a server, and returns what it printed.
func run(t *testing.T, s *harness.Sluice, args ...string) string {
	t.Helper()
	command := s.CLI(args...)
	harness.Must(t, command.Launch())
	if err := command.Wait(); err != nil {
		t.Fatalf("sluice %q: %v\n%s", args, err, command.Log())
	}
	return command.Log()
}
