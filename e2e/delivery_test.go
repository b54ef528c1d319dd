package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const signingSecret = "whsec_c2x1aWNlLXRlc3RzLXNpZ25pbmctc2VjcmV0"

func TestCollegeMessagesArriveWholeOnceSignedAndBundled(t *testing.T) {
	t.Parallel()
	messages := harness.CollegeMessages(t, "../../shared/data", "inbox")
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: fmt.Sprintf(`
routes:
  inbox:
    bundle: { max_messages: 100 }
    connectors: [{ name: hook, http: { url: %q, secret: %s } }]
`, r.URL, signingSecret)})

	var ids []string
	for batch := range slices.Chunk(messages, 10_000) {
		ids = append(ids, harness.Accept(t, s.API, batch...)...)
	}
	harness.Drained(t, s.API, "inbox", r, ids)

	verifier, err := webhooks.NewWebhook(signingSecret)
	harness.Must(t, err)
	arrived := 0
	for _, request := range r.Requests() {
		harness.Must(t, verifier.Verify(request.Body, request.Header))
		if arrived += len(request.IDs); len(request.IDs) > 100 {
			t.Fatalf("a bundle has %d messages", len(request.IDs))
		}
	}
	if recipients := harness.CheckBundles(t, r.Requests(), messages); arrived != 59_835 || recipients != 1862 || len(r.Requests()) > arrived/2 {
		t.Errorf("%d messages came for %d recipients in %d requests", arrived, recipients, len(r.Requests()))
	}
}

func TestStockJetStreamPublish(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: "routes:\n" + route("hook", "", "", r)})
	js, ctx := harness.Connect(t, s.NATSURL), harness.Patience(t)

	for _, id := range []string{"a", "a", "b"} {
		ack, err := js.Publish(ctx, "sluice.send.hook", fmt.Appendf(nil, `{"id":%q}`, id), jetstream.WithMsgID(id))
		if err != nil || ack.Sequence == 0 {
			t.Fatalf("publishing %s: %+v, %v", id, ack, err)
		}
	}
	var refusal *jetstream.APIError
	if _, err := js.Publish(ctx, "sluice.send.hok", []byte("lost?")); !errors.As(err, &refusal) || !strings.Contains(refusal.Description, `"hok"`) {
		t.Errorf("a publish for an unknown route gave %v", err)
	}
	if status := harness.Drained(t, s.API, "hook", r, []string{"a", "b"}); status.Repeats != 1 || len(r.Requests()) != 2 {
		t.Errorf("%d requests, with the counts %+v", len(r.Requests()), status)
	}
}

func TestAlways500IsDeadAfterTwoRetriesOverARestart(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	r.Script(func(harness.Request) harness.Answer {
		return harness.Answer{Status: http.StatusInternalServerError, Body: "out of order"}
	})
	s := harness.Serve(t, harness.Options{Config: "routes:\n" + route("hook", "retry: { delays: [2s, 100ms] },", "", r)})
	harness.Accept(t, s.API, harness.Message{Route: "hook", ID: "doomed"})
	waitRoute(t, s, "hook", func(status wire.RouteStatus) bool { return status.Delayed+status.Dead == 1 })
	harness.Must(t, s.Stop())
	restart(t, s)

	waitRoute(t, s, "hook", func(status wire.RouteStatus) bool { return status.Dead == 1 })
	m, err := s.Message(t.Context(), "hook", "", "doomed")
	harness.Must(t, err)
	if len(r.Requests()) != 3 || m.Attempts != 3 || m.Reason == "" || m.LastFailure == nil || m.LastFailure.Answer != "out of order" {
		t.Errorf("after %d requests the message is %+v, with the failure %+v", len(r.Requests()), m, m.LastFailure)
	}
	harness.CheckRepeats(t, r.Requests(), 0)
}
