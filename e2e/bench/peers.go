package main

import (
	"context"
	_ "embed"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

//go:embed benthos.yaml
var benthosConfig []byte

// A contender sets s up to carry the work to a receiver.
type contender func(ctx context.Context, s *system, w work, receiver string) error

// An inlet is a way of sending to Sluice.
type inlet func(w work, sluices ...*harness.Sluice) sender

// bulk sends the work as JSON lines, to every Sluice that is given.
func bulk(w work, sluices ...*harness.Sluice) sender {
	var urls []string
	for _, s := range sluices {
		urls = append(urls, s.URL+"/v1/messages")
	}
	return overHTTP(w.appendMessage, w.lines(), bulkSenders, urls...)
}

// oneByOne has so many callers each POST one message, and wait.
func oneByOne(callers int) inlet {
	return func(w work, sluices ...*harness.Sluice) sender {
		return overHTTP(w.appendMessage, 1, callers, sluices[0].URL+"/v1/messages")
	}
}

// throughClient has so many callers of one [client.Client] each send one message, and wait.
func throughClient(callers int) inlet {
	return func(w work, sluices ...*harness.Sluice) sender {
		c, err := client.New(sluices[0].URL, client.Options{})
		return inParallel(1, callers, func(n, _ int) wire.Message {
			return wire.Message{Route: w.route(0), To: w.recipient(n), ID: string(w.appendID(nil, n)), Payload: w.appendPayload(nil, n)}
		}, func(ctx context.Context, _ int, m wire.Message) error {
			if err != nil {
				return err
			}
			_, err := c.Send(ctx, m)
			return err
		})
	}
}

// byCommand runs a sluice command for each message, with its payload as an argument, a few at a time.
func byCommand(command ...string) inlet {
	const atOnce = 4
	return func(w work, sluices ...*harness.Sluice) sender {
		return inParallel(1, atOnce, func(n, _ int) *harness.Process {
			return sluices[0].CLI(slices.Concat(command, []string{string(w.appendPayload(nil, n)), "--to", w.recipient(n)})...)
		}, func(ctx context.Context, _ int, p *harness.Process) error {
			_, err := runToEnd(ctx, p)
			return err
		})
	}
}

func published(w work, sluices ...*harness.Sluice) sender {
	return overNATS(w, sluices[0].NATSURL, wire.DefaultNamespace.Send(w.route(0)))
}

func sluice(start layout, in inlet, out shape) contender {
	return func(ctx context.Context, s *system, w work, receiver string) error {
		if err := start(ctx, s, out.top+"routes:\n"+w.config(out, receiver)); err != nil {
			return err
		}
		s.send = in(w, s.sluices...)
		return nil
	}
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
		return p.Await(ctx, func() error { return dial(address) })
	}
}

func dial(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// worker is the plain way to use JetStream: a stream message for each, a consumer, a POST and an ack.
// Like Sluice it runs in one process with its server. The fsync of each publish is what bounds it.
func worker(ctx context.Context, s *system, w work, receiver string) error {
	address, err := harness.FreeAddress()
	if err != nil {
		return err
	}
	dir, err := s.tempDir()
	if err != nil {
		return err
	}
	p, err := s.launchChild(child{Role: natsRole, Dir: dir, Listen: address, Receiver: receiver})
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
