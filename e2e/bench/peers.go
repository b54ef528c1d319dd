package main

import (
	"context"
	_ "embed"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

//go:embed benthos.yaml
var benthosConfig []byte

// A contender sets s up to carry the work to a receiver.
type contender func(ctx context.Context, s *system, w work, receiver string) error

// An inlet is a way of sending to Sluice.
type inlet func(w work, sluices ...*harness.Sluice) sender

func oneByOne(w work, sluices ...*harness.Sluice) sender {
	return overHTTP(w.appendMessage, 1, singleSenders, sluices[0].URL+"/v1/messages")
}

func published(w work, sluices ...*harness.Sluice) sender {
	return overNATS(w, sluices[0].NATSURL, wire.DefaultNamespace.Send(w.route(0)))
}

func sluice(start layout, in inlet, out shape) contender {
	return func(ctx context.Context, s *system, w work, receiver string) error {
		if err := start(ctx, s, "routes:\n"+w.config(out, receiver)); err != nil {
			return err
		}
		s.send = in(w, s.sluices...)
		return nil
	}
}

// direct has the senders post each payload straight to the receiver.
func direct(_ context.Context, s *system, w work, receiver string) error {
	s.send = overHTTP(w.appendPayload, 1, singleSenders, receiver)
	return nil
}

// benthosTrial measures Benthos, with bundles of that size.
func (b *bench) benthosTrial(name string, w work, bundle int) *trial {
	return b.benthosPeer(name, throughput(w, b.benthosContender(bundle, func(string) []byte { return benthosConfig }, w.lines())))
}

func (b *bench) benthosPeer(name string, run measurement) *trial {
	t := &trial{name: name, peer: true, run: run}
	if b.benthos == "" {
		t.skipped = "no -benthos binary"
	}
	return t
}

// benthosContender runs Benthos under the config for a receiver, and sends it so many lines a request.
func (b *bench) benthosContender(bundle int, configFor func(receiver string) []byte, lines int) contender {
	return func(ctx context.Context, s *system, w work, receiver string) error {
		address, err := harness.FreeAddress()
		if err != nil {
			return err
		}
		dir, err := s.tempDir()
		if err != nil {
			return err
		}
		config := filepath.Join(dir, "benthos.yaml")
		if err := os.WriteFile(config, configFor(receiver), 0o600); err != nil {
			return err
		}
		// Stock Benthos keeps Go's two idle connections a host. A build that reads PEER_IDLE_CONNS is spared that.
		p := &harness.Process{Path: b.benthos, Args: []string{"run", config}, Env: []string{
			"LISTEN=" + address, "RECEIVER=" + receiver, "BUNDLE=" + strconv.Itoa(bundle), "PEER_IDLE_CONNS=64",
		}}
		if err := s.launch(p); err != nil {
			return err
		}
		s.send = overHTTP(w.appendMessage, lines, bulkSenders, "http://"+address+"/messages")
		return p.Await(ctx, func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}

// worker is the plain way to use JetStream: a stream message for each, a consumer, a POST and an ack.
// Like Sluice it runs in one process with its server. The fsync of each publish is what bounds it.
func worker(ctx context.Context, s *system, w work, receiver string) error {
	address, err := harness.FreeAddress()
	if err != nil {
		return err
	}
	p, err := s.launchChild(child{Listen: address, Receiver: receiver})
	if err != nil {
		return err
	}
	s.send = overNATS(w, address, wire.DefaultNamespace.Send(w.route(0)))
	return p.Await(ctx, func() error {
		return withJetStream(address, func(js jetstream.JetStream) error {
			_, err := js.Consumer(ctx, workStream, workConsumer)
			return err
		})
	})
}

func withJetStream(url string, use func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}

func (s *system) launch(p *harness.Process) error {
	s.processes = append(s.processes, p)
	return p.Launch()
}

func (s *system) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err == nil {
		s.cleanups = append(s.cleanups, func() { os.RemoveAll(dir) })
	}
	return dir, err
}
