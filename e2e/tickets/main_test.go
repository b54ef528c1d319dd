// Package tickets uses the real binary as a help desk and an on-call team would, through HTTP, NATS and the CLI.
// Its tests move a ticket's clock by dating commands in the past, so they wait for events and assert no speed.
package tickets

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

const h = time.Hour

// team is a Sluice with the routes sms, mail and my-app. Each posts to the receiver, at /<route>/<recipient>.
type team struct {
	*harness.Sluice
	t        *testing.T
	receiver *harness.Receiver
	began    time.Time
}

// serve takes all of a config but its routes, and the services to run if not all.
func serve(t *testing.T, config string, services ...string) *team {
	t.Parallel()
	receiver, routes := harness.Receive(t), "routes:\n"
	for _, route := range []string{"sms", "mail", "my-app"} {
		routes += fmt.Sprintf("  %[1]s: {ordered: %[3]t, connectors: [{name: c, http: {url: '%[2]s/%[1]s/{{.to}}'}}]}\n", route, receiver.URL, route == "my-app")
	}
	s := harness.Serve(t, harness.Options{Config: routes + config, Services: services})
	return &team{Sluice: s, t: t, receiver: receiver, began: time.Now().UTC().Truncate(time.Second)}
}

// join runs a service as a process of its own.
func (m *team) join(service string) *harness.Sluice {
	return harness.Serve(m.t, harness.Options{NATS: m.NATSURL, Services: []string{service}})
}

// ago is a date that long before the test began.
func (m *team) ago(d time.Duration) string { return m.began.Add(-d).Format(time.RFC3339) }

// post sends the commands that format makes.
func (m *team) post(format string, args ...any) {
	m.t.Helper()
	harness.Must(m.t, m.Call(harness.Patience(m.t), http.MethodPost, "/v1/tickets", fmt.Appendf(nil, format, args...), nil))
}

// dated sends a command that happened that long ago.
func (m *team) dated(action, policy, key string, ago time.Duration) {
	m.t.Helper()
	m.post(`{"action":%q,"policy":%q,"key":%q,"at":%q}`, action, policy, key, m.ago(ago))
}

// cli runs a command, and returns what it printed.
func (m *team) cli(args ...string) string {
	m.t.Helper()
	command := m.CLI(args...)
	harness.Must(m.t, command.Launch())
	if err := command.Wait(); err != nil {
		m.t.Fatalf("sluice %q: %v\n%s", args, err, command.Log())
	}
	return command.Log()
}

// fetch makes a request with no token, as a browser or a scraper does.
func (m *team) fetch(method, url string) string {
	m.t.Helper()
	request, err := http.NewRequestWithContext(harness.Patience(m.t), method, url, nil)
	harness.Must(m.t, err)
	response, err := http.DefaultClient.Do(request)
	harness.Must(m.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if harness.Must(m.t, err); response.StatusCode != http.StatusOK {
		m.t.Fatalf("%s %s: %s\n%s", method, url, response.Status, body)
	}
	return string(body)
}

// ticket is the ticket once all that has been accepted has been applied.
func (m *team) ticket(policy, key string) (ticket wire.Ticket) {
	m.t.Helper()
	ctx := harness.Patience(m.t)
	harness.Must(m.t, harness.Poll(ctx, func() (err error) {
		ticket, err = m.Ticket(ctx, policy, key)
		return err
	}))
	return ticket
}

// await waits until what look returns holds the text.
func (m *team) await(text string, look func() string) {
	m.t.Helper()
	harness.Must(m.t, harness.Poll(harness.Patience(m.t), func() error {
		if got := look(); !strings.Contains(got, text) {
			return fmt.Errorf("no %q in:\n%s", text, got)
		}
		return nil
	}))
}

func (m *team) metrics() string { return m.fetch(http.MethodGet, m.URL+"/metrics") }

// received waits for n requests to a path, and returns the payloads of all that it has had.
func received[T any](m *team, path string, n int) (payloads []T) {
	m.t.Helper()
	requests, err := m.receiver.Wait(harness.Patience(m.t), func(all []harness.Request) bool { return len(harness.Arrivals(all, path)) >= n })
	harness.Must(m.t, err)
	for _, r := range requests {
		if r.Path == path {
			var payload T
			harness.Must(m.t, json.Unmarshal(r.Body, &payload))
			payloads = append(payloads, payload)
		}
	}
	return payloads
}

// notice waits for the nth notice to a path, counting from 1.
func (m *team) notice(path string, n int) wire.DueEvent {
	m.t.Helper()
	return received[wire.DueEvent](m, path, n)[n-1]
}

// sentOnly waits until nothing waits on the route, and checks whom it has sent to.
func (m *team) sentOnly(route string, recipients ...string) {
	m.t.Helper()
	_, err := m.WaitRoute(harness.Patience(m.t), route, func(s wire.RouteStatus) bool { return s.Waiting == 0 && s.Delivered >= int64(len(recipients)) })
	harness.Must(m.t, err)
	var got []string
	for _, r := range m.receiver.Requests() {
		if to, ours := strings.CutPrefix(r.Path, "/"+route+"/"); ours {
			got = append(got, to)
		}
	}
	if slices.Sort(got); !slices.Equal(got, recipients) {
		m.t.Errorf("%s has sent to %q, want %q", route, got, recipients)
	}
}

// history is a ticket's history in a line, such as "open level ack:ann".
func history(ticket wire.Ticket) string {
	var words []string
	for _, e := range ticket.History {
		words = append(words, strings.TrimSuffix(e.Event+":"+e.By, ":"))
	}
	return strings.Join(words, " ")
}
