package broker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/pkg/wire"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func embed(t *testing.T, o broker.EmbedOptions) (*broker.Embedded, error) {
	o.Namespace, o.Log = wire.DefaultNamespace, brokertest.Logger(t)
	server, err := broker.Embed(o)
	if err == nil {
		t.Cleanup(server.Close)
	}
	return server, err
}

func TestTheDataFolderIsLocked(t *testing.T) {
	t.Parallel()
	o := broker.EmbedOptions{Dir: t.TempDir()}
	first, err := embed(t, o)
	must(t, err)
	_, err = embed(t, o)
	wantError(t, err, "in use by another Sluice")
	first.Close()
	_, err = embed(t, o)
	must(t, err)
}

func TestABadListenAddressIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for listen, says := range map[string]string{
		"0.0.0.0:0": "needs --token", ":0": "needs --token", "[::]:0": "needs --token", "sluice.invalid:0": "needs --token",
		"127.0.0.1": "not host:port", "127.0.0.1:nats": "not host:port",
		strings.TrimPrefix(brokertest.Server(t).URL(), "nats://"): "--nats-listen",
	} {
		_, err := embed(t, broker.EmbedOptions{Dir: dir, Listen: listen})
		wantError(t, err, says)
	}
	_, err := embed(t, broker.EmbedOptions{Dir: dir})
	must(t, err) // no refusal has kept the lock
}

func TestTokensGuardTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	server, err := embed(t, broker.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "all", SendToken: "send"})
	must(t, err)
	b := brokertest.Join(t, server, 1)
	for _, token := range []string{"", "wrong", "al"} {
		if _, err := nats.Connect(server.URL(), nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("the token %q gave %v", token, err)
		}
	}
	arrived, err := b.Conn.SubscribeSync("sluice.>")
	must(t, err)
	must(t, b.Conn.Flush())

	refused := make(chan error, 16)
	sender, err := nats.Connect(server.URL(), nats.Token("send"), nats.Timeout(patience),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refused <- err }))
	must(t, err)
	defer sender.Close()
	isRefused := func(subject string) {
		select {
		case err := <-refused:
			wantError(t, err, subject)
		case <-time.After(patience):
			t.Fatalf("a sender may use %s", subject)
		}
	}
	for _, subject := range []string{"sluice.internal.main.0", "sluice.due.support", "$JS.API.STREAM.NAMES", "$KV.SLUICE_CONFIG.x"} {
		must(t, sender.Publish(subject, nil))
		isRefused(subject)
	}
	for _, subject := range []string{"sluice.send.sms", "sluice.due.>", "sluice.internal.inbox.>"} {
		_, err := sender.SubscribeSync(subject)
		must(t, err)
		isRefused(subject)
	}
	for _, subject := range []string{"sluice.send.sms", "sluice.ticket.support"} {
		must(t, sender.Publish(subject, nil))
		if msg, err := arrived.NextMsg(patience); err != nil || msg.Subject != subject {
			t.Fatalf("want a publish on %s, got %v, %v", subject, msg, err)
		}
	}
}
