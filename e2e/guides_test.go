package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// Each test follows one page of docs/guides. The reader checks the output that the page shows, and the test what its prose claims.

func TestGuideToWebhooks(t *testing.T) {
	t.Parallel()
	needs(t, "openssl")
	needs(t, "jq")
	acme, other := harness.Receive(t), harness.Receive(t)
	page := readPage(t, "docs/guides/webhooks.md", "https://acme.example", acme.URL)
	page.env = append(page.env, "SLUICE_ALLOW_NETWORK=127.0.0.1/32")
	page.follow("Start Sluice")

	printed := page.follow("Let a customer add an endpoint")
	verifier, err := standardwebhooks.NewWebhook(regexp.MustCompile(`whsec_\S+`).FindString(printed))
	harness.Must(t, err)
	page.await("jq -r .portal_url acme.json", page.server.URL+"/portal#")
	page.run(`sluice route put other-billing '{"tenant": "other", "subscribe": {"topics": ["invoice.*"]},
		"connectors": [{"name": "main", "http": {"url": "` + other.URL + `"}}]}'`)

	page.follow("Publish an event")
	event := awaitBody(t, acme, `{"amount": 250}`)
	harness.Must(t, verifier.Verify(event.Body, event.Header))
	if topic := event.Header.Get("Sluice-Topic"); topic != "invoice.paid" {
		t.Errorf("the topic is %q", topic)
	}
	page.awaitLog(`"id":"inv-17"`)
	page.await("sluice status acme-billing inv-17", "State delivered")
	if _, err := page.try(`sluice route list --token "$APP_TOKEN"`); err == nil {
		t.Error("the application's token may do more than publish")
	}

	acme.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: http.StatusBadRequest} })
	page.follow("When an endpoint fails")
	acme.Script(nil)
	page.follow("Send it again")
	if got, leaked := len(acme.Requests()), len(other.Requests()); got != 4 || leaked != 0 {
		t.Errorf("Acme got %d requests, and the other customer %d; want a test, an event, a refusal and a replay, and none", got, leaked)
	}
}

func TestGuideToSMS(t *testing.T) {
	t.Parallel()
	provider := harness.Receive(t)
	provider.Script(func(r harness.Request) harness.Answer {
		return harness.Answer{Status: http.StatusCreated, Body: fmt.Sprintf(`{"sid": "SM%d"}`, r.N)}
	})
	// The campaign is made long enough to outlast the test.
	const rows, header = 5000, "phone,text\n"
	campaign := header
	for n := range rows - 2 {
		campaign += fmt.Sprintf("+1555%07d,Hello\n", n)
	}
	page := readPage(t, "docs/guides/sms.md", "https://sms.example", provider.URL, header, campaign)
	page.follow("Start Sluice")

	if printed := page.follow("Send the campaign"); !shows(printed, "Accepted 5,000 messages") {
		t.Errorf("it prints\n%s", printed)
	}
	page.await("sluice status campaign", "Drains in")
	page.run("sluice send campaign --file people.csv --to '{{.phone}}' --id spring")
	waitRoute(t, page.server, "campaign", func(s wire.RouteStatus) bool { return s.Repeats == rows })

	page.follow("Send a code")
	awaitBody(t, provider, "Body=Your+code+is+4711&To=%2B15550100")
	harness.More(t, provider, 12)

	if printed := page.follow("Stop the campaign"); !shows(printed, "Cancelled 1 message.") {
		t.Errorf("it prints\n%s", printed)
	}
	harness.CheckRate(t, provider.Requests(), 10, time.Second)
}

func TestGuideToANATSPipeline(t *testing.T) {
	t.Parallel()
	warehouse := harness.Receive(t)
	warehouse.Script(func(r harness.Request) harness.Answer {
		switch {
		case r.N == 0:
			return harness.Answer{Status: http.StatusServiceUnavailable}
		case strings.Contains(string(r.Body), "unknown"):
			return harness.Answer{Status: http.StatusUnprocessableEntity}
		}
		return harness.Answer{Body: fmt.Sprintf(`{"shipment": "S-%d"}`, r.N)}
	})
	page := readPage(t, "docs/guides/nats.md", "https://warehouse.example", warehouse.URL)
	page.follow("Start Sluice")
	page.follow("Make the streams")
	page.follow("Publish")
	page.await("sluice log orders", "order-1 retry")
	page.run("sluice retry orders") // in place of waiting out the delay
	page.follow("Read the results")

	var got []string
	for _, r := range warehouse.Requests() {
		got = append(got, strings.TrimPrefix(r.Path, "/customers/acme/orders")+string(r.Body))
	}
	if want := []string{`{"sku": "A-1"}`, `{"sku": "A-1"}`, `{"sku": "unknown"}`, `{"sku": "B-2"}`}; !slices.Equal(got, want) {
		t.Errorf("the warehouse got %q, want %q", got, want)
	}
}

func TestGuideToAHelpDesk(t *testing.T) {
	t.Parallel()
	slack := harness.Receive(t)
	page := readPage(t, "docs/guides/help-desk.md", "https://slack.example", slack.URL)
	page.follow("Start Sluice")
	page.follow("Follow a ticket")
	page.follow("See a breach")
	awaitBody(t, slack, "Printer on fire [breached] respond T-16 "+page.server.URL+"/ack/")
	page.follow("Report")
	harness.Must(t, page.server.Stop())
	page.follow("Try a policy on past tickets")
}

func TestGuideToOnCall(t *testing.T) {
	t.Parallel()
	needs(t, "openssl")
	sms := harness.Receive(t)
	relay, err := harness.FreeAddress() // no mail falls due in this test
	harness.Must(t, err)
	page := readPage(t, "docs/guides/on-call.md", "https://sms.example", sms.URL, "smtp.example:587", relay)
	page.follow("Start Sluice")
	page.follow("Take a shift")

	page.follow("Raise an alert")
	form, err := url.ParseQuery(string(awaitBody(t, sms, "To=%2B15550102").Body))
	harness.Must(t, err)
	link, ok := strings.CutPrefix(form.Get("Body"), "The database is down [page] oncall db-down ")
	if !ok {
		t.Fatalf("Bo got %q", form.Get("Body"))
	}

	harness.Must(t, harness.API{URL: link}.Call(t.Context(), http.MethodPost, "", nil, nil))
	page.follow("Acknowledge it")
	waitRoute(t, page.server, "mail", func(s wire.RouteStatus) bool { return s.Cancelled == 1 && s.Waiting == 0 })
	page.follow("Resolve it")
	if n := len(sms.Requests()); n != 1 {
		t.Errorf("%d SMS were sent for an alert that was acked at once", n)
	}

	harness.Must(t, page.server.Command(t.Context(), wire.Command{Action: "open", Policy: "oncall", Key: "ignored", At: time.Now().Add(-11 * time.Minute)}))
	awaitBody(t, sms, "To=%2B15550103")
}

func TestGuideToACluster(t *testing.T) {
	t.Parallel()
	needs(t, "openssl")
	const password = "secret"
	accounts, err := os.ReadFile("../deploy/nats/accounts.conf")
	harness.Must(t, err)
	cluster, app := harness.ServeClusterWith(t, regexp.MustCompile(`\$NATS_\w+`).ReplaceAllString(string(accounts), password)), harness.Receive(t)
	local := []string{"https://app.example", app.URL}
	for i, n := range cluster.Nodes {
		local = append(local, fmt.Sprintf("nats-%d:4222", i+1), n.Address, fmt.Sprintf("http://nats-%d:8222", i+1), n.Monitor)
	}
	page := readPage(t, "docs/guides/cluster.md", local...)
	page.env = append(page.env, "NATS_SLUICE_PASSWORD="+password)

	page.follow("Start with one binary")
	harness.Must(t, page.server.Stop())
	page.follow("Move the store")
	harness.Must(t, os.Remove(filepath.Join(page.dir, "sluice.yaml"))) // the config has moved too
	page.follow("Make a token")
	page.follow("Run it on each machine")
	first := page.server
	page.run("sluice serve")

	page.follow("Check it")
	awaitBody(t, app, `{"order": 17}`)
	harness.Must(t, first.Stop())
	page.follow("Lose a machine")
	if n := len(app.Requests()); n != 2 {
		t.Errorf("%d requests were made for two messages", n)
	}
}
