package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsBinary is $NATS_BIN, or else the server of the version that Sluice embeds, which Go builds and keeps in its cache.
var natsBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("NATS_BIN"); path != "" {
		return filepath.Abs(path)
	}
	var complaints strings.Builder
	find := exec.Command("go", "tool", "-n", "nats-server")
	find.Stderr = &complaints
	path, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("building nats-server: %w\n%s", err, &complaints)
	}
	return strings.TrimSpace(string(path)), nil
})

// NATS is a nats-server with JetStream and fsync on, as a child process.
type NATS struct {
	Process
	Name string
	// Address is its host:port for clients, and Monitor the URL of its monitoring port.
	Address, Monitor string
}

// URL is where clients connect.
func (n *NATS) URL() string { return "nats://" + n.Address }

// WaitHealthy waits until the server has caught up on all that it holds.
func (n *NATS) WaitHealthy(ctx context.Context) error {
	return n.Await(ctx, func() error { return API{URL: n.Monitor}.Call(ctx, http.MethodGet, "/healthz", nil, nil) })
}

// ServeNATS starts a server that ends with the test. inJetStream is more settings for that block of its
// config, and more is for the top.
func ServeNATS(t testing.TB, inJetStream, more string) *NATS {
	t.Helper()
	n := launchNATS(t, "nats-"+rand.Text()[:6], inJetStream, more)
	Must(t, n.WaitHealthy(Patience(t)))
	return n
}

func launchNATS(t testing.TB, name, inJetStream, more string) *NATS {
	t.Helper()
	path, err := natsBinary()
	Must(t, err)
	dir, monitor := t.TempDir(), freeAddress(t)
	n := &NATS{Process: Process{Path: path, Args: []string{"-c", "nats.conf"}, Dir: dir}, Name: name, Address: freeAddress(t), Monitor: "http://" + monitor}
	config := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\njetstream {\nstore_dir: %q\nsync_interval: always\n%s\n}\n%s\n",
		name, n.Address, monitor, dir, inJetStream, more)
	Must(t, os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(config), 0o600))
	Must(t, n.Launch())
	t.Cleanup(func() {
		n.Kill()
		if log := n.Log(); t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, log[max(len(log)-3000, 0):])
		}
	})
	return n
}

func freeAddress(t testing.TB) string {
	t.Helper()
	address, err := FreeAddress()
	Must(t, err)
	return address
}

// Connect returns a stock client, which ends with the test.
func Connect(t testing.TB, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, append(options, nats.MaxReconnects(-1))...)
	Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	Must(t, err)
	return js
}
