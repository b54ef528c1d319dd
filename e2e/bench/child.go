package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// childVariable holds a child as JSON, and makes this program be that child.
const childVariable = "BENCH_CHILD"

const workStream, workConsumer = "WORK", "worker"

// A role is what a child does.
type role string

const (
	natsRole  role = "nats"  // a NATS server with fsync on
	bareRole  role = "bare"  // an HTTP server that only appends and fsyncs
	riverRole role = "river" // River's workers
)

// A child is this program as a peer, in a process of its own.
type child struct {
	Role        role
	Dir, Listen string
	// Cluster is where a NATS server listens for the others, and Routes where they all do.
	Cluster string
	Routes  []string
	// Database is River's connection string.
	Database string
	// Receiver, if set, is where a worker in the process posts each message.
	Receiver string
}

func (s *system) launchChild(c child) (*harness.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	p := &harness.Process{Path: self, Env: []string{childVariable + "=" + string(spec)}}
	return p, s.launch(p)
}

// startCluster launches three servers, and returns their URLs. Sluice waits for them to elect a leader.
func startCluster(s *system) (string, error) {
	var nodes [3]child
	var urls, routes []string
	for i := range nodes {
		listen, err := harness.FreeAddress()
		if err != nil {
			return "", err
		}
		cluster, err := harness.FreeAddress()
		if err != nil {
			return "", err
		}
		nodes[i], urls, routes = child{Role: natsRole, Listen: listen, Cluster: cluster}, append(urls, "nats://"+listen), append(routes, "nats://"+cluster)
	}
	for _, node := range nodes {
		dir, err := s.tempDir()
		if err != nil {
			return "", err
		}
		node.Dir, node.Routes = dir, routes
		if _, err := s.launchChild(node); err != nil {
			return "", err
		}
	}
	return strings.Join(urls, ","), nil
}

func runChild(ctx context.Context, spec string) error {
	var c child
	if err := json.Unmarshal([]byte(spec), &c); err != nil {
		return err
	}
	switch c.Role {
	case bareRole:
		return runBare(c)
	case riverRole:
		return runRiver(ctx, c)
	}
	return runNATS(ctx, c)
}

func runNATS(ctx context.Context, c child) error {
	listen := netip.MustParseAddrPort(c.Listen)
	options := &server.Options{
		ServerName: "n" + strings.NewReplacer(".", "-", ":", "-").Replace(c.Listen), Host: listen.Addr().String(), Port: int(listen.Port()),
		JetStream: true, StoreDir: c.Dir, SyncAlways: true, NoSigs: true,
	}
	if c.Cluster != "" {
		cluster := netip.MustParseAddrPort(c.Cluster)
		options.Cluster = server.ClusterOpts{Name: "bench", Host: cluster.Addr().String(), Port: int(cluster.Port())}
		options.Routes = server.RoutesFromStr(strings.Join(c.Routes, ","))
	}
	ns, err := server.NewServer(options)
	if err != nil {
		return err
	}
	ns.ConfigureLogger()
	ns.Start()
	defer ns.Shutdown()
	if !ns.ReadyForConnections(time.Minute) {
		return errors.New("the NATS server did not start")
	}
	if c.Receiver != "" {
		return runWorker(ctx, ns, c.Receiver)
	}
	<-ctx.Done()
	return nil
}

// runWorker takes the fastest of the plain choices: the stream never deletes, and acks await no reply.
func runWorker(ctx context.Context, ns *server.Server, receiver string) error {
	conn, err := nats.Connect("", nats.InProcessServer(ns))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: workStream, Subjects: []string{wire.DefaultNamespace.Send("*")}})
	if err != nil {
		return err
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: workConsumer})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	posts, ctx := errgroup.WithContext(ctx)
	posts.SetLimit(singleSenders)
	context.AfterFunc(ctx, messages.Stop)
	for {
		message, err := messages.Next()
		if err != nil {
			return errors.Join(err, posts.Wait())
		}
		posts.Go(func() error {
			if err := post(ctx, receiver, message.Data()); err != nil {
				return err
			}
			return message.Ack()
		})
	}
}
