package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/pkg/wire"
)

// serve runs a NATS as an operator would, on free loopback ports.
func serve(t *testing.T, name, inJetStream, more string) *server.Server {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "server_name: %s\nlisten: \"127.0.0.1:-1\"\nhttp: \"127.0.0.1:-1\"\njetstream { store_dir: %q\n%s\n}\n%s",
		name, dir, inJetStream, more), 0o600))
	o, err := server.ProcessConfigFile(file)
	must(t, err)
	o.NoSigs = true
	s, err := server.NewServer(o)
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	return s
}

func as(user string, s *server.Server) broker.Target {
	return broker.Target{URL: fmt.Sprintf("nats://%[1]s:%[1]s@%s", user, s.Addr())}
}

func open(t *testing.T, o broker.Options) (*broker.Broker, error) {
	if o.Log = brokertest.Logger(t); o.Namespace == "" {
		o.Namespace = wire.DefaultNamespace
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	b, err := broker.Open(ctx, o)
	if err == nil {
		t.Cleanup(b.Close)
	}
	return b, err
}

func TestReplicasThatStartTogetherAgree(t *testing.T) {
	t.Parallel()
	target := brokertest.Server(t).Target()
	var brokers [4]*broker.Broker
	var group errgroup.Group
	for i := range brokers {
		group.Go(func() (err error) {
			brokers[i], err = open(t, broker.Options{Target: target})
			return err
		})
	}
	must(t, group.Wait())
	for _, b := range brokers {
		if b.Shards != broker.DefaultShards || len(b.Key) == 0 || !bytes.Equal(b.Key, brokers[0].Key) {
			t.Errorf("one has %d shards, or another key", b.Shards)
		}
	}
}

func TestShardsAreFixedAtFirstStart(t *testing.T) {
	t.Parallel()
	server := brokertest.Server(t)
	brokertest.Join(t, server, 2)
	if b := brokertest.Join(t, server, 0); b.Shards != 2 {
		t.Errorf("a later start has %d shards", b.Shards)
	}
	_, err := open(t, broker.Options{Target: server.Target(), Shards: 3})
	wantError(t, err, "has 2 shards")
}

func TestWhatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	server := brokertest.Server(t)
	b, target := brokertest.Join(t, server, 1), server.Target()

	_, err := open(t, broker.Options{Target: target, Namespace: "SLUICE"})
	wantError(t, err, "choose another --namespace")
	_, err = open(t, broker.Options{Target: target, Namespace: "three", Replicas: 3})
	wantError(t, err, "replicas")
	_, err = b.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "THEIRS", Subjects: []string{"taken.due.>"}})
	must(t, err)
	_, err = open(t, broker.Options{Target: target, Namespace: "taken"})
	wantError(t, err, "overlap")
	_, err = open(t, broker.Options{Target: broker.Target{URL: serve(t, "small", "", "max_payload: 64KB").ClientURL()}})
	wantError(t, err, "max_payload")

	for stored, says := range map[string]string{`{"version": 99, "shards": 1}`: "upgrade", "hello": "is not Sluice's"} {
		_, err = b.State.PutString(t.Context(), "deployment", stored)
		must(t, err)
		_, err = open(t, broker.Options{Target: target})
		wantError(t, err, says)
	}
}

func TestOpenWaitsForAServerButNotForItsConsent(t *testing.T) {
	t.Parallel()
	s := serve(t, "n", "", "authorization { user: app, password: app }")
	_, err := open(t, broker.Options{Target: as("stranger", s)})
	wantError(t, err, "uthorization")
	_, err = open(t, broker.Options{Target: broker.Target{URL: "nats://app:hush%zz@" + s.Addr().String()}})
	if wantError(t, err, "not a URL"); strings.Contains(fmt.Sprint(err), "hush") {
		t.Errorf("the password is shown: %v", err)
	}

	target := as("app", s)
	s.Shutdown()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := broker.Open(ctx, broker.Options{Target: target, Log: brokertest.Logger(t)}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no server: %v", err)
	}
}

func TestAccountsWithLimits(t *testing.T) {
	t.Parallel()
	s := serve(t, "n", "", `accounts {
		capped { users: [{ user: capped, password: capped }], jetstream { max_file: 64MB } }
		strict { users: [{ user: strict, password: strict }], jetstream { max_file: 900MB, max_bytes_required: true } }
		narrow { users: [{ user: narrow, password: narrow }], jetstream { max_bytes_required: true, disk_max_stream_bytes: 8MB } }
	}`)
	// With one shard there are nine shares: five logs, the due events, and three for history and the small streams.
	for user, want := range map[string]int64{"capped": 64 << 20, "strict": 100 << 20, "narrow": 8 << 20} {
		b, err := open(t, broker.Options{Target: as(user, s), Shards: 1})
		must(t, err)
		if _, limit, err := b.StoreUsage(t.Context()); err != nil || limit != want {
			t.Errorf("%s may hold %d bytes, want %d: %v", user, limit, want, err)
		}
	}
}

func TestCheckFsync(t *testing.T) {
	t.Parallel()
	const accounts = `system_account: sys
		accounts { app { users: [{ user: app, password: app }], jetstream: enabled }, sys { users: [{ user: sys, password: sys }] } }`
	safe, lax := serve(t, "safe", "sync_interval: always", accounts), serve(t, "lax", "", accounts)
	monitor := func(s *server.Server) broker.Monitoring {
		return broker.Monitoring{Monitors: []string{"http://" + s.MonitorAddr().String() + "/"}}
	}
	system := func(user string, s *server.Server) broker.Monitoring {
		return broker.Monitoring{System: new(as(user, s))}
	}
	for name, c := range map[string]struct {
		on    *server.Server
		probe broker.Monitoring
		want  broker.Fsync
	}{
		"by monitor":               {safe, monitor(safe), broker.FsyncConfirmed},
		"by system account":        {safe, system("sys", safe), broker.FsyncConfirmed},
		"off by monitor":           {lax, monitor(lax), broker.FsyncOff},
		"off by system account":    {lax, system("sys", lax), broker.FsyncOff},
		"nowhere to ask":           {safe, broker.Monitoring{}, broker.FsyncUnconfirmed},
		"another server's monitor": {lax, monitor(safe), broker.FsyncUnconfirmed},
		"not a monitor":            {safe, broker.Monitoring{Monitors: []string{"http://" + safe.Addr().String()}}, broker.FsyncUnconfirmed},
		"a wrong password":         {safe, system("stranger", safe), broker.FsyncUnconfirmed},
	} {
		b, err := open(t, broker.Options{Target: as("app", c.on), Shards: 1})
		must(t, err)
		if got, why, err := broker.NewServers(b, c.probe).CheckFsync(t.Context()); err != nil || got != c.want || (got == broker.FsyncConfirmed) != (why == "") {
			t.Errorf("%s: found %s, want %s: %s", name, got, c.want, why)
		}
	}
}
