package operations

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func TestThePermissionsSuffice(t *testing.T) {
	t.Parallel()
	ctx, receiver, j := patient(t), harness.Receive(t), startNATS(t, 1)
	operator, publisher := j.connect("operator"), j.connect("publisher")
	orders, err := operator.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.paid"}})
	harness.Must(t, err)
	events, err := operator.Conn().SubscribeSync("sluice.events.delivered.hook")
	harness.Must(t, err)
	config := func(source string) string {
		return fmt.Sprintf(`
routes:
  hook: { %s subscribe: { topics: [order.*] }, connectors: [{ name: a, http: { url: %q } }] }
policies:
  support: { levels: [{ after: 0s, name: now, notify: [{ route: hook }] }] }`, source, receiver.URL)
	}
	s := j.serve(config("source: { stream: ORDERS },"))
	if status, err := s.Status(ctx); err != nil || status.Fsync != "confirmed" {
		t.Errorf("fsync is %q, with the error %v", status.Fsync, err)
	}

	// Every way in.
	_, err = publisher.Publish(ctx, "sluice.send.hook", []byte(`{"id": "published"}`))
	harness.Must(t, err)
	harness.Must(t, publisher.Conn().Publish("sluice.send.hook", []byte(`{"id": "unanswered"}`)))
	_, err = operator.Publish(ctx, "sluice.send.hook", []byte(`{"id": "operated"}`))
	harness.Must(t, err)
	_, err = publisher.Publish(ctx, "sluice.topic.order.paid", []byte(`{"id": "event"}`))
	harness.Must(t, err)
	_, err = operator.Publish(ctx, "orders.paid", []byte(`{"id": "sourced"}`))
	harness.Must(t, err)
	_, err = publisher.Publish(ctx, "sluice.ticket.support", []byte(`{"action": "open", "key": "T-1"}`))
	harness.Must(t, err)
	harness.Must(t, receiver.WaitDelivered(ctx, "published", "unanswered", "operated", "event", "sourced"))
	_, err = receiver.WaitRequests(ctx, 6) // with the notice
	harness.Must(t, err)
	_, err = events.NextMsgWithContext(ctx)
	harness.Must(t, err)
	if _, err := publisher.Publish(ctx, "sluice.send.nowhere", []byte("1")); !errors.As(err, new(*jetstream.APIError)) {
		t.Errorf("an unknown route got %v, want Sluice's refusal", err)
	}

	// Recovery, which loads a body from the log.
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/hook/pause", nil, nil))
	_, err = s.Send(ctx, harness.Message{Route: "hook", ID: "recovered"})
	harness.Must(t, err)
	harness.Must(t, s.Stop())
	harness.Must(t, s.Restart(ctx))
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/hook/resume", nil, nil))
	harness.Must(t, receiver.WaitDelivered(ctx, "recovered"))

	// An apply, which removes the source's consumer; and the cutting of a log.
	harness.Must(t, s.Call(ctx, http.MethodPut, "/v1/config", []byte(config("")), nil))
	input, err := operator.Stream(ctx, protocol.LogStream(wire.DefaultNamespace, protocol.LogMain, protocol.Shard("hook", 2)))
	harness.Must(t, err)
	harness.Must(t, s.Await(ctx, func() error {
		if info, err := orders.Info(ctx); err != nil || info.State.Consumers > 0 {
			return errors.Join(errors.New("the source still has its consumer"), err)
		}
		if info, err := input.Info(ctx); err != nil || info.State.FirstSeq <= 1 {
			return errors.Join(errors.New("the input has not been cut"), err)
		}
		return nil
	}))

	harness.Must(t, s.Stop())
	if strings.Contains(strings.ToLower(s.Log()), "permissions violation") {
		t.Error("NATS refused Sluice something")
	}
}

func TestThePermissionsAllowNoMore(t *testing.T) {
	t.Parallel()
	j := startNATS(t, 1)
	for _, c := range []struct {
		user               string
		publish, subscribe []string
	}{
		{
			user: "publisher",
			publish: []string{
				"sluice.internal.main.0", "sluice.internal.query.dispatcher.0", "sluice.due.support", "sluice.events.dead.hook",
				"$KV.SLUICE_CONFIG.route.hook", "$JS.API.STREAM.PURGE.SLUICE_MAIN_0", "$JS.API.DIRECT.GET.SLUICE_MAIN_0", "_INBOX.other",
			},
			subscribe: []string{">", "sluice.send.hook", "sluice.ticket.support", "sluice.due.support", "sluice.internal.>", "$KV.>"},
		},
		{
			user:      "sluice",
			publish:   []string{"$JS.API.STREAM.DELETE.SLUICE_MAIN_0", "$JS.API.STREAM.UPDATE.SLUICE_MAIN_0", "$KV.OTHER.key", "orders.paid"},
			subscribe: []string{">", "orders.paid", "_INBOX.>"},
		},
	} {
		conn := j.connect(c.user).Conn()
		refused := func(verb, subject string) {
			harness.Must(t, conn.Flush()) // a refusal comes before the answer to this
			if err := conn.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), fmt.Sprintf("%s to %q", verb, subject)) {
				t.Errorf("%s: %s to %s is allowed", c.user, verb, subject)
			}
		}
		for _, subject := range c.publish {
			harness.Must(t, conn.Publish(subject, nil))
			refused("Publish", subject)
		}
		for _, subject := range c.subscribe {
			_, err := conn.SubscribeSync(subject)
			harness.Must(t, err)
			refused("Subscription", subject)
		}
	}
	if conn, err := nats.Connect(j.nodes[0].client.String()); !errors.Is(err, nats.ErrAuthorization) {
		conn.Close()
		t.Errorf("connecting with no user got %v", err)
	}
}

func TestAPublishersReplySubjectCannotReachSluicesOwn(t *testing.T) {
	t.Parallel()
	ctx, j := patient(t), startNATS(t, 1)
	j.serve(`routes: { hook: { connectors: [{ name: a, stdout: {} }] } }`)
	operator, publisher := j.connect("operator"), j.connect("publisher")
	due, err := operator.Conn().SubscribeSync("sluice.due.>")
	harness.Must(t, err)
	harness.Must(t, operator.Conn().Flush())

	harness.Must(t, publisher.Conn().PublishRequest("sluice.send.hook", "sluice.due.support", []byte("1")))
	_, err = publisher.Publish(ctx, "sluice.send.hook", []byte("2")) // replies are sent in order
	harness.Must(t, err)
	harness.Must(t, operator.Conn().Flush())
	if n, _, err := due.Pending(); n > 0 || err != nil {
		t.Errorf("%d replies came out as due events, with the error %v", n, err)
	}
}
