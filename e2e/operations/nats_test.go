// Package operations holds the real binary to what docs/operations.md says of permissions and backups.
package operations

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// password is every user's. Unquoted, NATS would take its start for a size.
const password = "1e5a"

func TestMain(m *testing.M) {
	variables := map[string]string{"NATS_SERVER_NAME": "unset", "NATS_ROUTES": "[]"}
	for _, user := range []string{"SLUICE", "PUBLISHER", "OPERATOR", "ROUTE"} {
		variables["NATS_"+user+"_PASSWORD"] = `"` + password + `"`
	}
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	harness.Main(m)
}

// patient bounds a test that would otherwise hang.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// joined is a NATS run from the files in deploy/nats, with only its names, addresses and folders changed.
type joined struct {
	t     *testing.T
	nodes []*node
	// edit, if set, changes the options at each start.
	edit func(*server.Options)
}

type node struct {
	client, monitor, route netip.AddrPort
	store                  string
	server                 *server.Server
}

func startNATS(t *testing.T, nodes int) *joined {
	free := func() netip.AddrPort {
		address, err := harness.FreeAddress()
		harness.Must(t, err)
		return netip.MustParseAddrPort(address)
	}
	j := &joined{t: t}
	for range nodes {
		j.nodes = append(j.nodes, &node{client: free(), monitor: free(), route: free(), store: filepath.Join(t.TempDir(), "store")})
	}
	t.Cleanup(j.stop)
	j.start()
	return j
}

func (j *joined) start() {
	file := "server.conf"
	if len(j.nodes) > 1 {
		file = "cluster.conf"
	}
	for i, n := range j.nodes {
		o, err := server.ProcessConfigFile("../../deploy/nats/" + file)
		harness.Must(j.t, err)
		host := n.client.Addr().String()
		o.ServerName, o.StoreDir, o.NoSigs = fmt.Sprint("nats-", i), n.store, true
		o.Host, o.Port, o.HTTPHost, o.HTTPPort = host, int(n.client.Port()), host, int(n.monitor.Port())
		if len(j.nodes) > 1 {
			o.Cluster.Host, o.Cluster.Port = host, int(n.route.Port())
			o.Routes = server.RoutesFromStr(j.each(func(n *node) string { return login("route", n.route) }))
		}
		if j.edit != nil {
			j.edit(o)
		}
		n.server, err = server.NewServer(o)
		harness.Must(j.t, err)
		n.server.Start()
		if !n.server.ReadyForConnections(time.Minute) {
			j.t.Fatalf("%s did not start", o.ServerName)
		}
	}
}

func (j *joined) stop() {
	for _, n := range j.nodes {
		if n.server != nil {
			n.server.Shutdown()
			n.server.WaitForShutdown()
		}
	}
}

func (j *joined) each(text func(*node) string) string {
	var all []string
	for _, n := range j.nodes {
		all = append(all, text(n))
	}
	return strings.Join(all, ",")
}

func login(user string, address netip.AddrPort) string {
	return "nats://" + user + ":" + password + "@" + address.String()
}

func (j *joined) url(user string) string {
	return j.each(func(n *node) string { return login(user, n.client) })
}

func (j *joined) serve(config string) *harness.Sluice {
	monitors := j.each(func(n *node) string { return "http://" + n.monitor.String() })
	return harness.Serve(j.t, harness.Options{Config: config, NATS: j.url("sluice"), Args: []string{"--nats-monitor", monitors, "--shards", "2"}})
}

func (j *joined) connect(user string) jetstream.JetStream {
	conn, err := nats.Connect(j.url(user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	harness.Must(j.t, err)
	j.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	harness.Must(j.t, err)
	return js
}
