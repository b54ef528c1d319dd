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

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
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
	if _, err := config.Parse("as printed", []byte(r.config)); err != nil {
		t.Fatal(err)
	}
	for _, route := range ct.Must(config.Parse("local", []byte(strings.NewReplacer(oldnew...).Replace(r.config)))).Routes {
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
	if out := ct.Expect(t, c, r, connector.Throttled); out.Hold != want {
		t.Errorf("hold %s, want %s", out.Hold, want)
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
		case !e164.MatchString(r.PostFormValue("To")) || !e164.MatchString(r.PostFormValue("From")) || r.PostFormValue("Body") == "":
			ct.Reply(w, 400, `{"code":21211,"message":"Invalid 'To' Phone Number","status":400}`)
		default:
			ct.Reply(w, 201, `{"sid":"SM1","status":"queued"}`)
		}
	})
	t.Setenv("TWILIO_AUTH_TOKEN", "wrong-token")
	c := recipe.open(t, "https://api.twilio.com", provider.URL)
	ct.Expect(t, c, recipe.request(), connector.Retry)
	t.Setenv("TWILIO_AUTH_TOKEN", "right-token")
	ct.Expect(t, c, recipe.request(), connector.Delivered)
	ct.Contains(t, provider.Last().Text, "Body=Your+code+is+4711", "To=%2B15550100")
	ct.Contains(t, ct.Expect(t, c, ct.Request("nobody", ct.Text("hi")), connector.Dead).Detail, "21211")
	ct.Expect(t, c, ct.Request("+15550100", ct.Text("busy")), connector.Throttled)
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
	for status, want := range map[string]connector.Kind{"0": connector.Delivered, "2": connector.Dead, "3": connector.Dead, "4": connector.Retry, "5": connector.Retry, "6": connector.Dead, "7": connector.Dead, "8": connector.Retry, "9": connector.Retry, "10": connector.Throttled, "12": connector.Dead} {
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
	ct.Expect(t, c, ct.Request("Contact", slices.Repeat([]string{good}, 200)...), connector.Delivered)
	ct.Contains(t, ct.Expect(t, c, ct.Request("Contact", good, `{}`), connector.Dead).Detail, "MISSING_ARGUMENT")
	ct.Expect(t, c, ct.Request("Contact", good, `"locked"`), connector.Retry)
	expectHold(t, c, ct.Request("Contact", `"spent"`), 10*time.Minute)
	if len(stored.All()) != 201 {
		t.Errorf("%d records stored", len(stored.All()))
	}
}

func testSlack(t *testing.T, recipe recipe) {
	provider, _ := standIn(t, "POST /services/T0/B0/token", func(w http.ResponseWriter, r *http.Request) {
		switch jsonBody(r).Get("text").Str {
		case "", "invalid":
			ct.Reply(w, 400, "invalid_payload")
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
		case len(body.Raw) > 28<<10:
			fmt.Fprint(w, "Microsoft Teams endpoint returned HTTP error 413")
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
	expectHold(t, c, ct.Request("3", ct.Text("hi")), 9*time.Second)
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
