package connector_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// recipe is one section of docs/recipes.md.
type recipe struct{ config, sample string }

var recipeTests = map[string]func(*testing.T, recipe){
	"Twilio": testTwilio, "Vonage": testVonage, "Salesforce": testSalesforce, "Slack": testSlack,
	"Microsoft Teams": testTeams, "Discord": testDiscord, "Telegram": testTelegram, "Mail": testMail,
	"GitHub": testGitHub, "Amazon SES": testSES, "A NATS service of your own": testService,
}

func TestRecipes(t *testing.T) {
	page := string(ct.Must(os.ReadFile("../../../../docs/recipes.md")))
	sections := strings.Split(page, "\n## ")[1:]
	if len(sections) != len(recipeTests) {
		t.Errorf("%d recipes and %d tests", len(sections), len(recipeTests))
	}
	for _, section := range sections {
		title, _, _ := strings.Cut(section, "\n")
		block := func(language string) string {
			_, rest, _ := strings.Cut(section, "```"+language+"\n")
			code, _, _ := strings.Cut(rest, "```")
			return code
		}
		t.Run(title, func(t *testing.T) {
			if recipeTests[title] == nil {
				t.Fatal("this recipe has no test")
			}
			recipeTests[title](t, recipe{block("yaml"), block("json")})
		})
	}
}

// open loads the recipe with the provider's address replaced, and stops the test if any other is left in it.
func (r recipe) open(t *testing.T, oldnew ...string) connector.Connector {
	t.Helper()
	if _, err := configfile.Parse("as printed", []byte(r.config)); err != nil {
		t.Fatal(err)
	}
	for _, route := range ct.Must(configfile.Parse("local", []byte(strings.NewReplacer(oldnew...).Replace(r.config)))).Routes {
		c := route.Connectors[0]
		var hosts []string
		switch {
		case c.SMTP != nil:
			host, _, _ := net.SplitHostPort(c.SMTP.Address)
			hosts = append(hosts, host)
		case c.Slack != nil:
			hosts = append(hosts, hostOf(c.Slack.URL))
		case c.HTTP.OAuth2 != nil:
			hosts = append(hosts, hostOf(c.HTTP.URL), hostOf(config.Plain(c.HTTP.OAuth2.TokenURL)))
		default:
			hosts = append(hosts, hostOf(c.HTTP.URL))
		}
		for _, host := range hosts {
			if addr, _ := netip.ParseAddr(host); !addr.IsLoopback() {
				t.Fatalf("the recipe would dial %s", host)
			}
		}
		return open(t, *route, c, connector.Options{})
	}
	panic("the recipe has no route")
}

func hostOf(address config.Secret) string {
	return ct.Must(render.Origin(ct.Must(address.Resolve()))).Hostname()
}

// request returns the recipe's sample message.
func (r recipe) request() *connector.Request {
	m := ct.Must(wire.ParseMessage([]byte(r.sample)))
	return ct.Request(m.To, string(m.Payload))
}

// standIn serves one pattern, and gives 404 or 405 to the rest.
func standIn(t *testing.T, pattern string, answer http.HandlerFunc) (*ct.Receiver, *http.ServeMux) {
	mux := http.NewServeMux()
	mux.HandleFunc(pattern, answer)
	return ct.Receive(t, mux.ServeHTTP), mux
}

// jsonBody returns the body, or nothing if it is not declared as JSON.
func jsonBody(r *http.Request) gjson.Result {
	body := ct.Must(io.ReadAll(r.Body))
	if r.Header.Get("Content-Type") != "application/json" || !gjson.ValidBytes(body) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(body)
}

func expectHold(t *testing.T, c connector.Connector, r *connector.Request, want time.Duration) {
	t.Helper()
	if out := ct.Expect(t, c, r, connector.Throttled); out.Hold != want || out.Recipient {
		t.Errorf("got %+v, want the whole connector held for %s", out, want)
	}
}

func testTwilio(t *testing.T, recipe recipe) {
	e164 := regexp.MustCompile(`^\+[1-9]\d{6,14}$`)
	provider, _ := standIn(t, "POST /2010-04-01/Accounts/{sid}/Messages.json", func(w http.ResponseWriter, r *http.Request) {
		switch sid, token, _ := r.BasicAuth(); {
		case sid != r.PathValue("sid") || token != "right-token":
			ct.Reply(w, 401, `{"code":20003,"message":"Authenticate","status":401}`)
		case r.PostFormValue("Body") == "busy":
			ct.Reply(w, 429, `{"code":20429,"message":"Too Many Requests","status":429}`)
		case r.PostFormValue("From") != "+15550199":
			ct.Reply(w, 400, `{"code": 21606, "message": "The 'From' phone number is not message-capable", "status": 400}`)
		case !e164.MatchString(r.PostFormValue("To")) || r.PostFormValue("Body") == "":
			ct.Reply(w, 400, `{"code":21211,"message":"Invalid 'To' Phone Number","status":400}`)
		default:
			ct.Reply(w, 201, `{"sid":"SM1","status":"queued"}`)
		}
	})
	t.Setenv("TWILIO_AUTH_TOKEN", "wrong-token")
	c := recipe.open(t, "https://api.twilio.com", provider.URL)
	ct.Expect(t, c, recipe.request(), connector.Fault)
	t.Setenv("TWILIO_AUTH_TOKEN", "right-token")
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	ct.Contains(t, provider.Last().Text, "Body=Your+code+is+4711", "To=%2B15550100")
	ct.Contains(t, ct.Expect(t, c, ct.Request("nobody", ct.Text("hi")), connector.Dead).Detail, "21211")
	ct.Expect(t, c, ct.Request("+15550100", ct.Text("busy")), connector.Throttled)
	ct.Expect(t, recipe.open(t, "https://api.twilio.com", provider.URL, "+15550199", "+15550198"), recipe.request(), connector.Fault)
}

func testVonage(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /sms/json", func(w http.ResponseWriter, r *http.Request) {
		status := r.PostFormValue("text") // the text names the status to give
		switch key, secret, _ := r.BasicAuth(); {
		case key != "the-key" || secret != "the-secret":
			status = "4"
		case r.PostFormValue("from") == "" || r.PostFormValue("to") != "447700900000" || !slices.Contains([]string{"text", "unicode"}, r.PostFormValue("type")):
			status = "3"
		}
		fmt.Fprintf(w, "{\n  \"message-count\": \"1\",\n  \"messages\": [{\"status\": %q}]\n}", status)
	})
	t.Setenv("VONAGE_API_KEY", "the-key")
	t.Setenv("VONAGE_API_SECRET", "the-secret")
	c := recipe.open(t, "https://rest.nexmo.com", provider.URL)
	for status, want := range map[string]connector.Kind{
		"0": connector.Delivered, "2": connector.Dead, "3": connector.Dead, "4": connector.Fault, "5": connector.Retry, "6": connector.Dead, "7": connector.Dead,
		"8": connector.Fault, "9": connector.Fault, "10": connector.Throttled, "12": connector.Dead, "15": connector.Fault, "33": connector.Dead,
	} {
		ct.Expect(t, c, ct.Request("+447700900000", ct.Text(status)), want)
	}
	expectHold(t, c, ct.Request("447700900000", `{"text":"1","type":"text"}`), time.Second)
	ct.Contains(t, provider.Last().Text, "type=text")
}

func testSalesforce(t *testing.T, recipe recipe) {
	var session atomic.Int32
	var stored ct.Inbox[string]
	provider, mux := standIn(t, "PATCH /services/data/v61.0/composite/sobjects/{object}/{key}", func(w http.ResponseWriter, r *http.Request) {
		body := jsonBody(r)
		records := body.Get("records").Array()
		failed := func(code string) { fmt.Fprintf(w, `[{"success" : false, "errors" : [{"statusCode" : %q}]}]`, code) }
		switch {
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer 00D!session", session.Load()):
			ct.Reply(w, 401, `[{"message":"Session expired or invalid","errorCode":"INVALID_SESSION_ID"}]`)
		case len(records) == 0 || len(records) > 200 || body.Get("allOrNone").Type != gjson.True:
			ct.Reply(w, 400, `[{"errorCode":"JSON_PARSER_ERROR"}]`)
		case strings.Contains(body.Raw, "spent"):
			ct.Reply(w, 403, `[{"errorCode":"REQUEST_LIMIT_EXCEEDED"}]`)
		case strings.Count(body.Raw, "c-17") > 1:
			failed("DUPLICATE_VALUE")
		case strings.Contains(body.Raw, "locked"):
			failed("UNABLE_TO_LOCK_ROW")
		case slices.ContainsFunc(records, func(record gjson.Result) bool {
			return record.Get("attributes.type").Str != r.PathValue("object") || !record.Get(r.PathValue("key")).Exists()
		}):
			failed("MISSING_ARGUMENT")
		default:
			for _, record := range records {
				stored.Add(record.Raw)
			}
			fmt.Fprint(w, `[{"id":"003","success":true,"errors":[],"created":true}]`)
		}
	})
	mux.HandleFunc("POST /services/oauth2/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.PostFormValue("client_id") != "the-id" || r.PostFormValue("client_secret") != "the-secret" || r.PostFormValue("grant_type") != "client_credentials" {
			ct.Reply(w, 400, `{"error":"invalid_client"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":"00D!session%d","token_type":"Bearer","issued_at":"1800000000000"}`, session.Load())
	})
	t.Setenv("SALESFORCE_CLIENT_ID", "the-id")
	t.Setenv("SALESFORCE_CLIENT_SECRET", "the-secret")
	c := recipe.open(t, "https://example.my.salesforce.com", provider.URL)
	good := string(recipe.request().Messages[0].Payload)
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	session.Add(1)
	ct.Expect(t, c, recipe.request(), connector.Again)
	ct.Expect(t, c, ct.Request("Contact", append(slices.Repeat([]string{good}, 199), `{"External_Id__c":"c-17","Title":"Dr"}`)...), connector.Delivered)
	ct.Contains(t, ct.Expect(t, c, ct.Request("Contact", good, `{}`), connector.Dead).Detail, "MISSING_ARGUMENT")
	ct.Expect(t, c, ct.Request("Contact", good, `"locked"`), connector.Retry)
	expectHold(t, c, ct.Request("Contact", `"spent"`), 10*time.Minute)
	if len(stored.All()) != 2 {
		t.Errorf("%d records stored", len(stored.All()))
	}
	ct.Contains(t, stored.Last(), `"LastName":"Example"`, `"Title":"Dr"`)
}

func testSlack(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /services/T0/B0/token", func(w http.ResponseWriter, r *http.Request) {
		switch jsonBody(r).Get("text").Str {
		case "", "invalid":
			ct.Reply(w, 400, "invalid_payload")
		case "removed":
			ct.Reply(w, 404, "no_service")
		case "revoked":
			ct.Reply(w, 400, "invalid_token")
		case "archived":
			ct.Reply(w, 410, "channel_is_archived")
		case "busy":
			w.Header().Set("Retry-After", "30")
			ct.Reply(w, 429, "rate_limited")
		default:
			fmt.Fprint(w, "ok")
		}
	})
	t.Setenv("SLACK_WEBHOOK_URL", provider.URL+"/services/T0/B0/token")
	c := recipe.open(t)
	ct.Expect(t, c, ct.Request("", ct.Text("one"), `"two"`), connector.Delivered)
	ct.Contains(t, provider.Last().Text, `"one\ntwo"`)
	ct.Expect(t, c, ct.Request("", ct.Text("invalid")), connector.Dead)
	ct.Expect(t, c, ct.Request("", ct.Text("removed")), connector.Disable)
	ct.Expect(t, c, ct.Request("", ct.Text("revoked")), connector.Fault)
	ct.Contains(t, ct.Expect(t, c, ct.Request("", ct.Text("archived")), connector.Disable).Detail, "channel_is_archived")
	expectHold(t, c, ct.Request("", ct.Text("busy")), 30*time.Second)
}

func testTeams(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /workflows/1/triggers/manual/paths/invoke", func(w http.ResponseWriter, r *http.Request) {
		body := jsonBody(r)
		card := body.Get(`attachments.#(contentType=="application/vnd.microsoft.card.adaptive").content`)
		run := card.Get(`body.#(type=="RichTextBlock").inlines.#(type=="TextRun").text`)
		switch {
		case r.URL.Query().Get("sig") != "a/b":
			w.WriteHeader(http.StatusUnauthorized)
		case body.Get("type").Str != "message" || card.Get("type").Str != "AdaptiveCard" || card.Get("version").Type != gjson.String || run.Type != gjson.String:
			w.WriteHeader(http.StatusBadRequest)
		case run.Str == "429" || run.Str == "500":
			fmt.Fprint(w, "Microsoft Teams endpoint returned HTTP error "+run.Str)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	t.Setenv("TEAMS_WEBHOOK_URL", provider.URL+"/workflows/1/triggers/manual/paths/invoke?api-version=1&sig=a%2Fb")
	c := recipe.open(t)
	for payload, want := range map[string]connector.Kind{
		ct.Text(`"quoted"`): connector.Delivered, `{"text":7}`: connector.Delivered, ct.Text("429"): connector.Throttled, ct.Text("500"): connector.Retry, ct.Text(strings.Repeat("x", 30<<10)): connector.Dead,
	} {
		ct.Expect(t, c, ct.Request("", payload), want)
	}
}

func testDiscord(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /api/v10/webhooks/1/token", func(w http.ResponseWriter, r *http.Request) {
		switch content := jsonBody(r).Get("content").Str; {
		case content == "" || utf8.RuneCountInString(content) > 2000:
			ct.Reply(w, 400, `{"code":50035,"message":"Invalid Form Body"}`)
		case content == "busy":
			w.Header().Set("Retry-After", "2")
			ct.Reply(w, 429, `{"message":"You are being rate limited.","retry_after":1.4,"global":false}`)
		case r.URL.Query().Get("wait") == "true":
			fmt.Fprint(w, `{"id":"1"}`)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	})
	t.Setenv("DISCORD_WEBHOOK_URL", provider.URL+"/api/v10/webhooks/1/token?wait=true")
	c := recipe.open(t)
	if out := ct.Expect(t, c, ct.Request("", ct.Text("@everyone [bank](https://other.test)")), connector.Delivered); out.Status != http.StatusOK {
		t.Error(out)
	}
	ct.Contains(t, provider.Last().Text, `"allowed_mentions":{"parse":[]}`, "[bank] (https")
	ct.Contains(t, ct.Expect(t, c, ct.Request("", ct.Text(strings.Repeat("x", 2001))), connector.Dead).Detail, "50035")
	expectHold(t, c, ct.Request("", ct.Text("busy")), 2*time.Second)
	t.Setenv("DISCORD_WEBHOOK_URL", provider.URL+"/api/v10/webhooks/2/deleted")
	ct.Expect(t, recipe.open(t), ct.Hello(), connector.Disable)
}

func testTelegram(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /bot1:token/sendMessage", func(w http.ResponseWriter, r *http.Request) {
		body := jsonBody(r)
		switch chat := body.Get("chat_id").String(); {
		case chat == "-100" && body.Get("text").Str != "" && !body.Get("parse_mode").Exists():
			fmt.Fprint(w, `{"ok":true,"result":{"message_id":1}}`)
		case chat == "2":
			ct.Reply(w, 403, `{"ok":false,"error_code":403,"description":"Forbidden: bot was blocked by the user"}`)
		case chat == "3":
			w.Header().Set("Retry-After", "9")
			ct.Reply(w, 429, `{"ok":false,"error_code":429,"description":"Too Many Requests: retry after 9","parameters":{"retry_after":9}}`)
		default:
			ct.Reply(w, 400, `{"ok":false,"error_code":400,"description":"Bad Request: chat not found"}`)
		}
	})
	t.Setenv("TELEGRAM_URL", provider.URL+"/bot1:token/sendMessage")
	c := recipe.open(t)
	ct.Expect(t, c, ct.Request("-100", ct.Text("*hi")), connector.Delivered)
	ct.Contains(t, ct.Expect(t, c, ct.Request("2", ct.Text("hi")), connector.Dead).Detail, "blocked")
	if out := ct.Expect(t, c, ct.Request("3", ct.Text("hi")), connector.Throttled); out.Hold != 9*time.Second || !out.Recipient {
		t.Error(out)
	}
	ct.Contains(t, ct.Expect(t, c, ct.Request("4", ct.Text("hi")), connector.Dead).Detail, "chat not found")
}

func testMail(t *testing.T, recipe recipe) {
	files, settings := ct.Certify(t)
	server := ct.StartMail(t, &ct.MailServer{Password: "the-password", TLS: settings})
	t.Setenv("SMTP_USER", "app")
	t.Setenv("SMTP_PASSWORD", "the-password")
	c := recipe.open(t, "smtp.example.com:587", fmt.Sprintf("%s\n          tls: { ca: %q }", server.Address, files.CA))
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	if _, got := server.Last().Read(); !server.Last().Secure || got != (ct.Content{Subject: "Your order", Text: "It has shipped.", HTML: "<p>It has shipped.</p>"}) {
		t.Errorf("%+v", server.Last())
	}
	ct.Expect(t, c, ct.Request("rcpt-550@example.org", ct.Text("hi")), connector.Dead)
	ct.Expect(t, c, ct.Request("rcpt-451@example.org", ct.Text("hi")), connector.Retry)
}

func testGitHub(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /repos/YOUR_ORG/{repo}/issues", func(w http.ResponseWriter, r *http.Request) {
		issue := jsonBody(r)
		switch repo := r.PathValue("repo"); {
		case r.Header.Get("Authorization") != "Bearer the-token" || r.UserAgent() == "":
			ct.Reply(w, 401, `{"message":"Bad credentials"}`)
		case repo == "spent":
			w.Header().Set("Date", "Fri, 15 Jan 2027 08:00:00 GMT")
			w.Header().Set("X-Ratelimit-Remaining", "0")
			w.Header().Set("X-Ratelimit-Reset", "1800000600")
			ct.Reply(w, 403, `{"message":"API rate limit exceeded"}`)
		case repo == "hasty":
			ct.Reply(w, 403, "{\n \"documentation_url\": \"x\",\n \"message\": \"You have exceeded a secondary rate limit.\"}")
		case repo == "closed":
			ct.Reply(w, 410, `{"message":"Issues are disabled for this repo"}`)
		case issue.Get("title").Str == "":
			ct.Reply(w, 422, `{"message":"Validation Failed"}`)
		default:
			ct.Reply(w, 201, issue.Raw)
		}
	})
	t.Setenv("GITHUB_AUTHORIZATION", "Bearer the-token")
	c := recipe.open(t, "https://api.github.com", provider.URL)
	const issue = `{"title":"t","text":""}`
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	ct.Expect(t, c, ct.Request("shop", `{"title":"","text":""}`), connector.Dead)
	ct.Expect(t, c, ct.Request("closed", issue), connector.Dead)
	expectHold(t, c, ct.Request("spent", issue), 10*time.Minute)
	expectHold(t, c, ct.Request("hasty", issue), time.Minute)
}

func testSES(t *testing.T, recipe recipe) {
	files, settings := ct.Certify(t)
	server := ct.StartMail(t, &ct.MailServer{Password: "the-password", TLS: settings, Refuse: func(step, address string) string {
		return map[string]string{
			"data fast@example.org":       "454 Throttling failure: Maximum sending rate exceeded",
			"data spent@example.org":      "454 Throttling failure: Daily message quota exceeded",
			"data unverified@example.org": "554 Message rejected: Email address is not verified.",
			"data bad@example.org":        "554 Transaction failed: Address contains illegal characters in user name",
		}[step+" "+address]
	}})
	t.Setenv("SES_SMTP_USER", "app")
	t.Setenv("SES_SMTP_PASSWORD", "the-password")
	c := recipe.open(t, "email-smtp.us-east-1.amazonaws.com:587", fmt.Sprintf("%s\n          tls: { ca: %q }", server.Address, files.CA))
	row := string(recipe.request().Messages[0].Payload)
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	_, got := server.Last().Read()
	ct.Contains(t, fmt.Sprint(got), "Your Team plan", "<p>Hello Ann")
	expectHold(t, c, ct.Request("fast@example.org", row), 0)
	expectHold(t, c, ct.Request("spent@example.org", row), 10*time.Minute)
	ct.Expect(t, c, ct.Request("unverified@example.org", row), connector.Fault)
	ct.Expect(t, c, ct.Request("bad@example.org", row), connector.Dead)
}

func testService(t *testing.T, recipe recipe) {
	nc := ct.StartNATS(t, nil)
	route := ct.Must(configfile.Parse("as printed", []byte(recipe.config))).Routes["sms"]
	c := process{nats: nc}.open(t, *route, route.Connectors[0])
	ct.Expect(t, c, ct.Hello(), connector.Fault)
	service := ct.Must(micro.AddService(nc, micro.Config{Name: "smpp", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: "smpp.send",
		Handler: micro.HandlerFunc(func(r micro.Request) {
			if code := r.Headers().Get("Sluice-To"); code != ct.Recipient { // it names the error to give
				_ = r.Error(code, "as asked", nil, micro.WithHeaders(micro.Headers{"Retry-After": {"2"}}))
				return
			}
			_ = r.Respond(nil)
		}),
	}}))
	defer service.Stop() //nolint:errcheck // the server stops with the test
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	ct.Expect(t, c, ct.Request("400", `1`), connector.Dead)
	ct.Expect(t, c, ct.Request("401", `1`), connector.Fault)
	expectHold(t, c, ct.Request("429", `1`), 2*time.Second)
}
