package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// natsCommand is the path of what the manual's `nats` runs: $NATS_CLI, or else this test binary, which then plays it.
func natsCommand(t *testing.T) string {
	self, err := os.Executable()
	harness.Must(t, err)
	return cmp.Or(os.Getenv("NATS_CLI"), self)
}

// playNATSCommand stands in for the `nats` command, as far as the manual uses it, so that the tests need not build that.
func playNATSCommand(args []string) error {
	flags := pflag.NewFlagSet("nats", pflag.ContinueOnError)
	headers, subjects := flags.StringArrayP("header", "H", nil, ""), flags.StringArray("subjects", nil, "")
	stream, count := flags.String("stream", "", ""), flags.Int("count", 0, "")
	for _, name := range []string{"defaults", "jetstream", "all", "raw"} {
		flags.Bool(name, false, "")
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	conn, err := nats.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	switch verb := flags.Arg(0); {
	case verb == "request", verb == "publish" && flags.Changed("jetstream"):
		msg := &nats.Msg{Subject: flags.Arg(1), Data: []byte(flags.Arg(2)), Header: nats.Header{}}
		for _, header := range *headers {
			name, value, _ := strings.Cut(header, ":")
			msg.Header.Add(name, value)
		}
		_, err = js.PublishMsg(ctx, msg) // Sluice replies as a stream does
		return err
	case verb == "stream" && flags.Arg(1) == "add":
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: flags.Arg(2), Subjects: *subjects})
		return err
	case verb == "subscribe":
		return printStream(ctx, js, *stream, *count)
	}
	return fmt.Errorf("the stand-in for the nats command does not know %q", args)
}

func printStream(ctx context.Context, js jetstream.JetStream, stream string, count int) error {
	consumer, err := js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy})
	if err != nil {
		return err
	}
	batch, err := consumer.Fetch(count)
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		fmt.Println(string(msg.Data()))
	}
	return batch.Error()
}
