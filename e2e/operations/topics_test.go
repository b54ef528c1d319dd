package operations

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// One event waits in the dispatcher, one in the bundles log, and one in main.
func TestEventsMoveWithTheirBodiesSharedAndReachEachSubscriberOnce(t *testing.T) {
	t.Parallel()
	const subscribers, size = 8, 100_000
	ctx, receiver := patient(t), harness.Receive(t)
	config := "routes:\n"
	for i := range subscribers {
		config += fmt.Sprintf("  r%[1]d: { subscribe: { topics: [news.*] }, history: { payloads: true }, "+
			"connectors: [{ name: a, http: { url: '%[2]s/%[1]d/{{.topic}}' } }] }\n", i, receiver.URL)
	}
	s := harness.Serve(t, harness.Options{Config: config, Args: []string{"--shards", "1"}})
	each := func(action string) {
		for i := range subscribers {
			harness.Must(t, s.Call(ctx, http.MethodPost, fmt.Sprintf("/v1/routes/r%d/%s", i, action), nil, nil))
		}
	}
	publish := func(id string, size int) {
		p := s.CLI("publish", "news."+id, fmt.Sprintf(`{"id": %q, "text": %q}`, id, strings.Repeat("x", size)), "--id", id)
		harness.Must(t, p.Launch())
		succeeds(t, p, "Accepted for 8 routes")
	}
	runOnly := func(services ...string) {
		harness.Must(t, s.Stop())
		s.Args = slices.Concat([]string{"serve"}, services, s.Args[slices.Index(s.Args, "--http"):])
		harness.Must(t, s.Restart(ctx))
	}
	each("pause")
	publish("held", size)
	_, err := s.WaitRoute(ctx, "r7", func(r wire.RouteStatus) bool { return r.Waiting == 1 })
	harness.Must(t, err)
	runOnly("ingest", "bundler")
	publish("bundled", 10)
	runOnly("ingest")
	publish("unread", size)
	harness.Must(t, s.Stop())

	file, to := export(t, s, "24 waiting messages"), newFolder(t)
	if info, err := os.Stat(file); err != nil || info.Size() > 3*size {
		t.Errorf("the export is %v, with the error %v", info, err)
	}
	succeeds(t, command(t, "import", to, "--shards", "3", file))
	repoint(t, s, to)
	harness.Must(t, s.Restart(ctx))
	each("resume")
	_, err = s.WaitRoute(ctx, "r0", func(r wire.RouteStatus) bool { return r.Delivered == 3 })
	harness.Must(t, err)
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/r0/messages/held/resend", nil, nil))
	_, err = receiver.WaitRequests(ctx, 3*subscribers+1)
	harness.Must(t, err)

	got := map[string]int{}
	for _, q := range receiver.Requests() {
		if got[q.Path]++; q.Header.Get("Sluice-Topic") != "news."+q.IDs[0] || !strings.HasSuffix(q.Path, q.IDs[0]) {
			t.Errorf("%s got %v with the topic %q", q.Path, q.IDs, q.Header.Get("Sluice-Topic"))
		}
	}
	if len(got) != 3*subscribers || got["/0/news.held"] != 2 {
		t.Errorf("got %v", got)
	}
}

func TestWithoutTheRightToTopicsAllElseWorksAndItIsNamed(t *testing.T) {
	t.Parallel()
	ctx, receiver, j := patient(t), harness.Receive(t), startNATS(t, 1)
	j.stop()
	j.edit = func(o *server.Options) {
		subscribe := o.Users[slices.IndexFunc(o.Users, func(u *server.User) bool { return u.Username == "sluice" })].Permissions.Subscribe
		subscribe.Allow = slices.DeleteFunc(subscribe.Allow, func(subject string) bool { return subject == "sluice.topic.>" })
	}
	j.start()
	s := j.serve(fmt.Sprintf("routes: { hook: { subscribe: { topics: [news] }, connectors: [{ name: a, http: { url: %q } }] } }", receiver.URL))
	_, err := j.connect("publisher").Publish(ctx, "sluice.send.hook", []byte(`{"id": "published"}`))
	harness.Must(t, err)
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/topics/news/messages", []byte(`{"id": "posted"}`), nil))
	harness.Must(t, receiver.WaitDelivered(ctx, "published", "posted"))
	harness.Must(t, s.Stop())
	if log := s.Log(); !strings.Contains(log, "right to subscribe") || !strings.Contains(log, "sluice.topic.>") || strings.Contains(log, "ERROR") {
		t.Error("the missing right is not named in a warning")
	}
}
