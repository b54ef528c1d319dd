//go:build chaos

package faults

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-smtp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// This file has payloads, providers, files and the limits of an account, in that order.

func drained(t *testing.T, s *harness.Sluice, route string, n int64) wire.RouteStatus {
	t.Helper()
	return waitRoute(t, s, route, func(r wire.RouteStatus) bool { return r.Delivered+r.Dead == n })
}

func deadLetters(t *testing.T, s *harness.Sluice, route string) []wire.MessageStatus {
	t.Helper()
	var page wire.DeadList
	harness.Must(t, s.Call(t.Context(), http.MethodGet, "/v1/routes/"+route+"/dead", nil, &page))
	return page.Dead
}

// sendTexts sends n messages, each with a text, to recipients of their own.
func sendTexts(t *testing.T, s *harness.Sluice, route, toFormat string, n int) {
	t.Helper()
	messages := make([]harness.Message, n)
	for i := range messages {
		messages[i] = harness.Message{Route: route, To: fmt.Sprintf(toFormat, i), ID: strconv.Itoa(i), Payload: map[string]string{"text": "Hello"}}
	}
	harness.Accept(t, s.API, messages...)
}

func TestBytesOnNATSArriveAsTheyAre(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := serve(t, `routes: { r: { ordered: true, connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)
	js, sent := harness.Connect(t, s.NATSURL), []string{"\x08\x11", "\x08\xac\x02"}
	for _, data := range sent {
		_, err := js.Publish(t.Context(), "sluice.send.r", []byte(data))
		harness.Must(t, err)
	}
	for i, got := range waitRequests(t, r, 2) {
		outcome(t, string(got.Body) == sent[i] && got.Header.Get("Content-Type") == wire.BytesType, "as they are", "% x arrived as % x", sent[i], got.Body)
	}
}

func TestAWorkQueueUnderTheServersLimitsLosesNoByte(t *testing.T) {
	t.Parallel()
	server, r := harness.ServeNATS(t, "limits { max_ack_pending: 1000, max_request_batch: 100 }", "max_payload: 8MB"), harness.Receive(t)
	s := harness.Serve(t, harness.Options{NATS: server.URL(), Config: fmt.Sprintf(
		`routes: { r: { source: { stream: JOBS }, ordered: true, connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)})
	missing := waitRoute(t, s, "r", func(r wire.RouteStatus) bool { return r.Blocked != "" })
	outcome(t, strings.Contains(missing.Blocked, "JOBS"), "it shows on the route", "with no stream: %s", missing.Blocked)

	js := harness.Connect(t, server.URL())
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "JOBS", Subjects: []string{"jobs"}, Retention: jetstream.WorkQueuePolicy})
	harness.Must(t, err)
	const binary = "\x08\xac\x02"
	largest := bytes.Repeat([]byte{0xac}, wire.MaxPayload)
	for _, msg := range []*nats.Msg{{Data: make([]byte, 5<<20)}, {Data: largest, Header: nats.Header{"Sluice-Priority": {"high"}}}, {Data: []byte(binary)}} {
		msg.Subject = "jobs"
		_, err := js.PublishMsg(t.Context(), msg)
		harness.Must(t, err)
	}
	raw, err := net.Dial("tcp", server.Address) // the Go client writes no such headers
	harness.Must(t, err)
	defer raw.Close()
	const header = "NATS/1.0\r\nno colon\r\n\r\n"
	fmt.Fprintf(raw, "CONNECT {\"headers\":true}\r\nHPUB jobs %d %d\r\n%s%s\r\n", len(header), len(header)+len(binary), header, binary)

	ended := waitRoute(t, s, "r", func(r wire.RouteStatus) bool { return r.Delivered+r.Dead == 4 && r.Blocked == "" })
	outcome(t, ended.Delivered == 1 && string(r.Requests()[0].Body) == binary, "the sound one, as it is", "%d delivered", ended.Delivered)
	var dead []wire.MessageStatus
	for page := (wire.DeadList{}); len(dead) < 3; page.Dead = nil {
		harness.Must(t, s.Call(t.Context(), http.MethodGet, "/v1/routes/r/dead?after="+page.Next, nil, &page))
		dead = append(dead, page.Dead...)
	}
	kept, err := stream.GetMsg(t.Context(), gjson.GetBytes(dead[0].Payload, "sequence").Uint())
	outcome(t, err == nil && len(kept.Data) == 5<<20, "still in its stream", "5 MiB: the dead letter has %s; %v", dead[0].Payload, err)
	outcome(t, bytes.Equal(dead[1].PayloadBase64, largest), "all", "a bad header: the dead letter has %d of %d bytes", len(dead[1].PayloadBase64), len(largest))
	outcome(t, string(dead[2].PayloadBase64) == binary, "a dead letter", "headers that cannot be parsed: %s", dead[2].Reason)
}

func mailRoute(t *testing.T, primary, standby *relay) *harness.Sluice {
	t.Helper()
	connectors := fmt.Sprintf(`{ name: a, smtp: { address: %q, from: app@example.com } }`, primary.address)
	if standby != nil {
		connectors += fmt.Sprintf(`, { name: b, standby: true, smtp: { address: %q, from: app@example.com } }`, standby.address)
	}
	return serve(t, `routes: { mail: { retry: { delays: [200ms, 200ms] }, connectors: [%s] } }`, connectors)
}

func TestAWholeMailArrivesAtAStrictRelay(t *testing.T) {
	t.Parallel()
	r := startRelay(t, nil)
	s := mailRoute(t, r, nil)
	harness.Accept(t, s.API, harness.Message{Route: "mail", To: "ann@example.org", Payload: map[string]any{
		"text": "Hello", "cc": "bo@example.org", "reply_to": "help@example.com",
		"attachments": []map[string]string{{"filename": "a.bin", "content_base64": "CKwC"}},
	}})
	drained(t, s, "mail", 1)
	m := r.taken.all()[0]
	whole := len(m.to) == 2 && !slices.ContainsFunc([]string{"Cc: <bo@", "Reply-To: <help@", "filename=a.bin", "CKwC"}, func(part string) bool { return !bytes.Contains(m.data, []byte(part)) })
	outcome(t, whole, "with its copy, reply address and attachment", "%d bytes to %v", len(m.data), m.to)
	outcome(t, strings.ContainsAny(m.helo, ".["), "a full name or an address literal", "EHLO %s", m.helo)
	outcome(t, !m.utf8, "false", "an ASCII mail declares SMTPUTF8: %v", m.utf8)
}

func TestARefusalOfTheSenderKillsNoMail(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		step  string
		reply *smtp.SMTPError
	}{
		"a daily quota":        {"DATA", &smtp.SMTPError{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 4, 5}, Message: "Daily user sending limit exceeded"}},
		"an unverified sender": {"DATA", &smtp.SMTPError{Code: 554, EnhancedCode: smtp.NoEnhancedCode, Message: "Message rejected: Email address is not verified."}},
		"no relaying":          {"RCPT", &smtp.SMTPError{Code: 554, EnhancedCode: smtp.EnhancedCode{5, 7, 1}, Message: "Relay access denied"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			standby := startRelay(t, nil)
			s := mailRoute(t, startRelay(t, func(step string, _ *mail, _ int) error {
				if step == tc.step {
					return tc.reply
				}
				return nil
			}), standby)
			sendTexts(t, s, "mail", "user-%d@example.org", 50)
			got := drained(t, s, "mail", 50)
			outcome(t, got.Dead == 0 && len(standby.taken.all()) == 50 && got.Connectors[0].State != wire.ConnectorUp,
				"none; all; not up", "%d dead; %d by the standby; the primary is %s", got.Dead, len(standby.taken.all()), got.Connectors[0].State)
		})
	}
}

func TestARefusalThatOnlyOneMailDrawsIsThatMails(t *testing.T) {
	t.Parallel()
	s := mailRoute(t, startRelay(t, func(step string, m *mail, _ int) error {
		if step == "RCPT" && m.to[0] == "blocked@example.org" {
			return &smtp.SMTPError{Code: 554, EnhancedCode: smtp.EnhancedCode{5, 7, 1}, Message: "Access denied"}
		}
		return nil
	}), nil)
	harness.Accept(t, s.API, harness.Message{Route: "mail", To: "blocked@example.org", Payload: "Hello"})
	others := int64(0)
	harness.Must(t, harness.Poll(harness.Patience(t), func() error {
		if got := status(t, s, "mail"); got.Dead == 0 {
			others++
			harness.Accept(t, s.API, harness.Message{Route: "mail", To: fmt.Sprint(others, "@example.org"), Payload: "Hello"})
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("it is not dead: %+v", got)
		}
		return nil
	}))
	got := drained(t, s, "mail", others+1)
	outcome(t, got.Dead == 1 && deadLetters(t, s, "mail")[0].To == "blocked@example.org", "that one alone", "%d dead, beside %d delivered", got.Dead, got.Delivered)
}

func TestARelayThatThrottlesSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	var mails, tooMany atomic.Int32
	r := startRelay(t, func(step string, _ *mail, open int) error {
		switch {
		case step == "MAIL" && open > 3:
			tooMany.Add(1)
			return &smtp.SMTPError{Code: 432, EnhancedCode: smtp.EnhancedCode{4, 3, 2}, Message: "Concurrent connections limit exceeded"}
		case step == "DATA" && mails.Add(1) == 20:
			return &smtp.SMTPError{Code: 454, EnhancedCode: smtp.NoEnhancedCode, Message: "Throttling failure: Maximum sending rate exceeded"}
		case step == "DATA":
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	s := serve(t, `routes: { mail: { retry: { delays: [] }, connectors: [{ name: a, max_in_flight: 8, smtp: { address: %q, from: app@example.com } }] } }`, r.address)
	began := time.Now()
	sendTexts(t, s, "mail", "user-%d@example.org", 200)
	got, took := drained(t, s, "mail", 200), time.Since(began)
	outcome(t, got.Dead == 0 && tooMany.Load() > 0 && tooMany.Load() < 30 && took < 15*time.Second, "none; a few; under 15s",
		"with no retries, %d dead; %d refused for a fourth connection; %.1fs", got.Dead, tooMany.Load(), took.Seconds())
}

// deliverOnce sends one message to a route with no retries, and returns how it ended.
func deliverOnce(t *testing.T, httpSettings string, args ...any) wire.RouteStatus {
	t.Helper()
	s := serve(t, `routes: { r: { retry: { delays: [] }, connectors: [{ name: a, http: { `+httpSettings+` } }] } }`, args...)
	harness.Accept(t, s.API, harness.Message{Route: "r", ID: "1"})
	return drained(t, s, "r", 1)
}

func TestAQuirkyReceiverGetsWhatItExpects(t *testing.T) {
	t.Parallel()
	tokens := receive(t, always(harness.Answer{Header: http.Header{"Content-Type": {wire.JSONType}}, Body: `{"access_token":"abc","token_type":"BearerToken"}`}))
	var requests list[string]
	url := serveRaw(t, func(conn net.Conn, in *bufio.Reader) {
		if request, err := readRaw(in); err == nil {
			requests.add(request)
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
		}
	})
	got := deliverOnce(t, `url: %q, headers: { SOAPAction: send }, oauth2: { token_url: %q, client_id: a, client_secret: b }`, url, tokens.URL)
	outcome(t, got.Delivered == 1 && len(requests.all()) == 1, "1 and 1", "with Transfer-Encoding twice, %d delivered in %d requests", got.Delivered, len(requests.all()))
	request := requests.all()[0]
	outcome(t, strings.Contains(request, "\nSOAPAction: send\r") && strings.Contains(request, "\nAuthorization: Bearer abc\r"), "SOAPAction as typed, and Bearer", "%q", request)
}

func TestAServerThatRenegotiatesGetsTheCertificate(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not installed")
	}
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	harness.Must(t, exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key).Run())
	address, err := harness.FreeAddress()
	harness.Must(t, err)
	s := serve(t, `routes: { r: { connectors: [{ name: a, http: { url: "https://%s", tls: { ca: %q, cert: %[2]q, key: %q } } }] } }`, address, cert, key)

	ctx, cancel := context.WithCancel(harness.Patience(t))
	server := exec.CommandContext(ctx, "openssl", "s_server", "-accept", address, "-tls1_2", "-cert", cert, "-key", key, "-CAfile", cert)
	keys, _ := server.StdinPipe() // these fail only after Start
	out, _ := server.StdoutPipe()
	server.Stderr = server.Stdout
	harness.Must(t, server.Start())
	defer func() { cancel(); _ = server.Wait() }()
	lines := bufio.NewScanner(out)
	await := func(text string) (found bool) {
		for !found && lines.Scan() {
			found = strings.Contains(lines.Text(), text)
		}
		return found
	}
	await("ACCEPT")
	harness.Must(t, s.Call(t.Context(), http.MethodPost, "/v1/routes/r/messages", []byte("1\n"), nil))
	await("Content-Length")
	fmt.Fprint(keys, "R\n") // renegotiate, and ask for a certificate
	verified := await("verify return:1")
	fmt.Fprint(keys, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	got := drained(t, s, "r", 1)
	outcome(t, verified && got.Delivered == 1, "true; 1", "certificate verified: %v; %d delivered", verified, got.Delivered)
}

func TestAReceiverThatSpeaksOnlyHTTP2(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	without, with := deliverOnce(t, "url: %q", server.URL), deliverOnce(t, "url: %q, http2: true", server.URL)
	failure := without.Connectors[0].LastFailure
	outcome(t, with.Delivered == 1 && failure != nil && strings.Contains(failure.Answer, "http2: true"), "1; the error names the setting", "with http2, %d delivered; without: %+v", with.Delivered, failure)
}

func TestNoRequestCrossesAReceiversClose(t *testing.T) {
	t.Parallel()
	// A request that comes as the connection times out is lost, as if it had crossed the close on its way.
	const idle, crossing = 2 * time.Second, 100 * time.Millisecond
	url := serveRaw(t, func(conn net.Conn, in *bufio.Reader) {
		for last := time.Now(); conn.SetDeadline(last.Add(idle+crossing)) == nil; last = time.Now() {
			if _, err := readRaw(in); err != nil || time.Since(last) > idle-crossing {
				return
			}
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		}
	})
	s := serve(t, `routes: { r: { retry: { delays: [] }, connectors: [{ name: a, rate: 1/2s, http: { url: %q } }] } }`, url)
	sendRows(t, s, "r", 10, 10)
	got := drained(t, s, "r", 10)
	outcome(t, got.Dead == 0, "none", "%d of 10 requests failed", got.Dead)
}

func serveRecipe(t *testing.T, config string, env ...string) *harness.Sluice {
	t.Helper()
	return harness.Serve(t, harness.Options{Config: config, Env: env})
}

func TestDiscords404Disables(t *testing.T) {
	t.Parallel()
	r := receive(t, always(harness.Answer{Status: http.StatusNotFound, Body: `{"message": "Unknown Webhook", "code": 10015}`}))
	s := serveRecipe(t, recipe(t, "Discord", r), "DISCORD_WEBHOOK_URL="+r.URL)
	sendTexts(t, s, "chat", "%d", 5)
	waitRoute(t, s, "chat", func(r wire.RouteStatus) bool { return r.Connectors[0].State == wire.ConnectorDisabled })
	time.Sleep(17 * time.Second) // past the longest pause between probes
	got := status(t, s, "chat")
	outcome(t, len(r.Requests()) == 1 && got.Waiting == 5, "1; 5", "%d requests; %d wait", len(r.Requests()), got.Waiting)
}

func TestTwiliosBadFromKillsNoMessage(t *testing.T) {
	t.Parallel()
	r := receive(t, func(r harness.Request) harness.Answer {
		if bytes.Contains(r.Body, []byte("15550198")) {
			return harness.Answer{Status: http.StatusBadRequest, Body: `{"code": 21606, "message": "The 'From' phone number is not message-capable"}`}
		}
		return harness.Answer{Status: http.StatusCreated}
	})
	config := strings.Replace(recipe(t, "Twilio", r), "rate: 1/s", "rate: 20/s", 1)
	_, connector, _ := strings.Cut(config, "connectors:\n")
	s := serveRecipe(t, config+strings.NewReplacer("name: twilio", "name: bad", "15550199", "15550198").Replace(connector), "TWILIO_AUTH_TOKEN=token")
	sendTexts(t, s, "sms", "+1555100%04d", 40)
	got := drained(t, s, "sms", 40)
	outcome(t, got.Dead == 0 && len(r.Requests()) > 40, "none", "%d dead, in %d requests", got.Dead, len(r.Requests()))
}

func TestVonagesStatus33IsDead(t *testing.T) {
	t.Parallel()
	r := receive(t, always(harness.Answer{Body: `{"message-count": "1", "messages": [{"status": "33"}]}`}))
	s := serveRecipe(t, recipe(t, "Vonage", r), "VONAGE_API_KEY=key", "VONAGE_API_SECRET=secret")
	sendTexts(t, s, "sms", "+44770090000%d", 1)
	got := drained(t, s, "sms", 1)
	outcome(t, got.Dead == 1 && len(r.Requests()) == 1, "1; 1", "%d dead; %d requests", got.Dead, len(r.Requests()))
}

func TestTeamsIsKeptWithinItsLimits(t *testing.T) {
	t.Parallel()
	r := receive(t, always(harness.Answer{Status: http.StatusAccepted}))
	s := serveRecipe(t, recipe(t, "Microsoft Teams", r), "TEAMS_WEBHOOK_URL="+r.URL)
	harness.Accept(t, s.API, harness.Message{Route: "chat", Payload: map[string]string{"text": strings.Repeat("x", 28_000)}})
	sendTexts(t, s, "chat", "%d", 30)
	waitRoute(t, s, "chat", func(r wire.RouteStatus) bool { return r.Connectors[0].State == wire.ConnectorOutOfQuota })
	time.Sleep(3 * time.Second)
	got := status(t, s, "chat")
	outcome(t, len(r.Requests()) <= 25 && len(r.Requests()) >= 24 && got.Dead == 1, "25 at most; the large one", "%d posts; %d dead", len(r.Requests()), got.Dead)
}

func TestTwoUpdatesOfARecordShareOneSalesforceCall(t *testing.T) {
	t.Parallel()
	r := receive(t, func(r harness.Request) harness.Answer {
		if r.Method == http.MethodPost {
			return harness.Answer{Header: http.Header{"Content-Type": {wire.JSONType}}, Body: `{"access_token":"session"}`}
		}
		return harness.Answer{Body: fmt.Sprintf(`[{"success": %v}]`, bytes.Count(r.Body, []byte(`"c-7"`)) <= 1)}
	})
	s := serveRecipe(t, recipe(t, "Salesforce", r), "SALESFORCE_CLIENT_ID=id", "SALESFORCE_CLIENT_SECRET=secret")
	updates := make([]harness.Message, 200)
	for i := range updates {
		updates[i] = harness.Message{Route: "crm", To: "Contact", Payload: map[string]any{"External_Id__c": fmt.Sprint("c-", i%100), "N": i}}
	}
	harness.Accept(t, s.API, updates...)
	got := drained(t, s, "crm", 200)
	calls := where(r.Requests(), func(r harness.Request) bool { return r.Method == http.MethodPatch })
	latest := gjson.GetBytes(calls[len(calls)-1].Body, `records.#(External_Id__c=="c-7").N`).Int()
	outcome(t, got.Dead == 0 && len(calls) <= 2 && latest == 107, "1 or 2; none; 107", "%d calls; %d dead; c-7 ends at update %d", len(calls), got.Dead, latest)
}

// command runs the CLI in the server's folder, and returns all that it printed.
func command(t *testing.T, s *harness.Sluice, args ...string) (output string, err error) {
	t.Helper()
	p := s.CLI(args...)
	harness.Must(t, p.Launch())
	err = p.Wait()
	return p.Log(), err
}

func TestRenderMasksAKeyInABody(t *testing.T) {
	t.Parallel()
	s := serve(t, `routes: { r: { connectors: [{ name: a, http: { url: %q, json: { api_key: hunter22, text: "{{.payload.text}}" } } }] } }`, harness.Receive(t).URL)
	out, err := command(t, s, "check", s.ConfigFile, "--render")
	outcome(t, err == nil && !strings.Contains(out, "hunter22") && strings.Contains(out, `"api_key":"`+wire.Masked), "masked", "%s", out[strings.LastIndexByte(out, '{'):])
}

func TestACSVAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	r, mails := harness.Receive(t), startRelay(t, nil)
	s := serve(t, `routes:
  sms: { ordered: true, connectors: [{ name: a, quota: 1/d, http: { url: %q, json: { to: "{{.to}}", text: "{{.payload.text}}" } } }] }
  mail: { connectors: [{ name: a, smtp: { address: %q, from: app@example.com } }] }`, r.URL, mails.address)
	const file = "Name,Phone,Email,Text\nAnn,'+15550100,ann@example.org,5'10\" tall\n\"Roe, Bob\",'+15550100,bob@example.org,Hello\n"
	harness.Must(t, os.WriteFile(filepath.Join(s.Dir, "people.csv"), []byte(file), 0o600))

	out, err := command(t, s, "send", "sms", "--file", "people.csv", "--to", "{{.Phone}}")
	outcome(t, err == nil && strings.Contains(out, "1 message must wait") && strings.Contains(out, "about 24h"), "it tells of the quota, and how long", "%s", out)
	body := waitRequests(t, r, 1)[0].Body
	outcome(t, string(body) == `{"to":"+15550100","text":"5'10\" tall"}`, "no apostrophe, and the quote", "%s", body)

	out, err = command(t, s, "send", "mail", "--file", "people.csv", "--to", "{{.Name}} <{{.Email}}>")
	outcome(t, err != nil && strings.Contains(out, "nothing was sent: people.csv, line 3"), "refused by line", "%s", out)
	_, err = command(t, s, "send", "mail", "--file", "people.csv", "--to", `{{printf "%q" .Name}} <{{.Email}}>`, "--wait")
	outcome(t, err == nil && len(mails.taken.all()) == 2, "2", "as advised, %d mails arrived: %v", len(mails.taken.all()), err)
}

func TestRoutesShareALimitAndItsReserve(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := serve(t, `
limits: { account: { rate: 30/s, quota: [200/d], reserve: 10%% } }
routes:
  otp: { connectors: [{ name: a, limit: account, http: { url: %q } }] }
  news: { connectors: [{ name: a, limit: account, http: { url: %[1]q } }] }
  offers: { connectors: [{ name: a, limit: account, http: { url: %[1]q } }] }`, r.URL)
	var campaigns []harness.Message
	for n := range 300 {
		campaigns = append(campaigns, row("news", n, 300), row("offers", n, 300))
	}
	harness.Accept(t, s.API, campaigns...)
	waitRequests(t, r, 180)
	time.Sleep(2 * time.Second)
	news, offers := status(t, s, "news").Delivered, status(t, s, "offers").Delivered
	outcome(t, news+offers == 180 && min(news, offers) >= 85, "180, by turns", "the campaigns sent %d and %d", news, offers)

	for n := range 25 {
		harness.Accept(t, s.API, harness.Message{Route: "otp", ID: strconv.Itoa(n), Priority: wire.PriorityUrgent})
	}
	waitRequests(t, r, 200)
	time.Sleep(2 * time.Second)
	fullest := harness.Fullest(harness.Arrivals(r.Requests(), "/"), time.Second)
	outcome(t, len(r.Requests()) == 200 && fullest <= 30 && fullest >= 25, "200; 30 at most", "with the urgent ones, %d; the fullest second had %d", len(r.Requests()), fullest)
}

func TestRateLimitHeadersAreHeededBeforeARefusal(t *testing.T) {
	t.Parallel()
	const allowed, window = 20, 2 * time.Second
	for name, headers := range map[string]func(left int, reset time.Time) http.Header{
		"RateLimit": func(left int, reset time.Time) http.Header {
			return http.Header{"Ratelimit": {fmt.Sprintf(`"default";r=%d;t=%d`, left, time.Until(reset)/time.Second+1)}}
		},
		"Reset": func(left int, reset time.Time) http.Header {
			return http.Header{"X-Ratelimit-Remaining": {strconv.Itoa(left)}, "X-Ratelimit-Reset": {fmt.Sprint(reset.Unix())}}
		},
		"Reset-After": func(left int, reset time.Time) http.Header {
			return http.Header{"X-Ratelimit-Remaining": {strconv.Itoa(left)}, "X-Ratelimit-Reset-After": {fmt.Sprintf("%.3f", time.Until(reset).Seconds())}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			used := map[time.Time]int{}
			r := receive(t, func(r harness.Request) harness.Answer {
				reset := r.At.Truncate(window).Add(window)
				used[reset]++
				answer := harness.Answer{Header: headers(max(allowed-used[reset], 0), reset)}
				if used[reset] > allowed {
					answer.Status = http.StatusForbidden
				}
				return answer
			})
			s := serve(t, `routes: { r: { retry: { delays: [] }, connectors: [{ name: a, rate: 50/s, http: { url: %q } }] } }`, r.URL)
			sendRows(t, s, "r", 100, 100)
			got, requests := drained(t, s, "r", 100), r.Requests()
			took := requests[len(requests)-1].At.Sub(requests[0].At)
			outcome(t, len(requests) <= 102 && got.Dead == 0 && took < 8*window, "next to none; none; about 10s", "%d refused; %d dead; %.1fs", len(requests)-100, got.Dead, took.Seconds())
		})
	}
}
