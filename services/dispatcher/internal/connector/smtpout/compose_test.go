package smtpout

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

const wholeMail = `{"subject":"Invoice","text":"See attached.","html":"<p>See attached.</p>",
	"cc":["Bo Ö <bo@example.org>, cy@example.org","ann@example.org"],"bcc":"hidden@example.org","reply_to":"help@example.com",
	"headers":{"List-Unsubscribe":"<https://example.com/u/1>","In-Reply-To":"<1@example.com>","X-Note":"a\r\nBcc: b@example.org","auto-submitted":"no"},
	"attachments":[
		{"filename":"../Rechnung \"ü\".pdf","content_base64":"AP8NCi4N\nCg=="},
		{"filename":"a.csv","content_type":"text/csv; charset=utf-8","content_base64":"YSxi"}]}`

// checkWholeMail checks wholeMail as it arrived.
func checkWholeMail(t *testing.T, e ct.Envelope) {
	t.Helper()
	if want := []string{ct.Recipient, "bo@example.org", "cy@example.org", "hidden@example.org"}; !slices.Equal(slices.Sorted(slices.Values(e.To)), want) {
		t.Errorf("sent to %q", e.To)
	}
	m := ct.Must(mail.ReadMessage(strings.NewReader(e.Raw)))
	for name, want := range map[string]string{
		"Reply-To": "<help@example.com>", "List-Unsubscribe": "<https://example.com/u/1>", "In-Reply-To": "<1@example.com>",
		"X-Note": "a  Bcc: b@example.org", "Auto-Submitted": "no", "Bcc": "",
	} {
		if got := strings.Join(m.Header[name], "|"); got != want {
			t.Errorf("%s: %q", name, got)
		}
	}
	if cc := ct.Must(m.Header.AddressList("Cc")); len(cc) != 3 || cc[0].Name != "Bo Ö" || strings.Contains(e.Raw, "hidden") {
		t.Error(e.Raw)
	}
	_, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type"))
	parts := multipart.NewReader(m.Body, params["boundary"])
	ct.Contains(t, string(ct.Must(io.ReadAll(ct.Must(parts.NextPart())))), "See attached.", "<p>See")
	for _, want := range []string{".._Rechnung \"ü\".pdf|application/pdf|\x00\xff\r\n.\r\n", "a.csv|text/csv; charset=utf-8|a,b"} {
		part := ct.Must(parts.NextPart())
		data := ct.Must(io.ReadAll(base64.NewDecoder(base64.StdEncoding, part)))
		if got := part.FileName() + "|" + part.Header.Get("Content-Type") + "|" + string(data); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAWholeMailArrives(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	ct.Expect(t, openSMTP(t, server.Config()), ct.Request(ct.Recipient, wholeMail), connector.Delivered)
	checkWholeMail(t, server.Last())

	var shown wire.Request
	c := ct.Open(t, New, config.Route{}, config.Connector{SMTP: server.Config()}, connector.Options{DryRun: connector.Observe(func(r wire.Request) { shown = r })})
	ct.Expect(t, c, ct.Request(ct.Recipient, wholeMail), connector.Delivered)
	ct.Contains(t, fmt.Sprint(shown.Header), "Bcc:[<hidden@example.org>]", "a.csv (text/csv; charset=utf-8, 3 bytes)", "List-Unsubscribe")
}

func TestAMailWithExtrasIsNeverInADigest(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	const copied, empty = `{"text":"copied","cc":"bo@example.org"}`, `{"text":"b","cc":"","bcc":null,"headers":{ },"attachments":[]}`
	ct.Drain(t, openSMTP(t, server.Config()), []string{`"a"`, empty, copied, copied, `"c"`, `"d"`})
	var got []string
	for _, e := range server.All() {
		_, content := e.Read()
		got = append(got, fmt.Sprint(content.Subject, " to ", len(e.To)))
	}
	if want := []string{"a (and 1 more) to 1", "copied to 2", "copied to 2", "c (and 1 more) to 1"}; !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

func TestARefusedCopySendsToNoOne(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	for address, want := range map[string]connector.Kind{"rcpt-550@example.org": connector.Dead, "rcpt-450@example.org": connector.Retry} {
		ct.Contains(t, ct.Expect(t, c, ct.Request(ct.Recipient, `{"text":"x","cc":"`+address+`"}`), want).Detail, address)
	}
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	if len(server.All()) != 1 || len(server.Last().To) != 1 {
		t.Errorf("%+v", server.All())
	}
}

func TestABadFieldIsNamedAndNothingIsSent(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	cases := map[string]string{
		`"cc":"bo"`: ".payload.cc",
		`"cc":7`:    ".payload.cc",
		`"bcc":"a@example.org\r\nRCPT TO:<b@example.org>"`:                                  ".payload.bcc",
		`"cc":"` + strings.Repeat("a@example.org,", 100) + `"`:                              "too many addresses",
		`"reply_to":{"email":"a@example.org"}`:                                              ".payload.reply_to",
		`"headers":["X: 1"]`:                                                                "must be an object",
		`"headers":{"X: 1\r\nBcc":"b@example.org"}`:                                         "not a header's name",
		`"headers":{"X":"1","x":"2"}`:                                                       "twice",
		`"headers":{"X":["1"]}`:                                                             "must be text",
		`"headers":{"X":"` + strings.Repeat("x", 1000) + `"}`:                               "without a space",
		`"attachments":"a.pdf"`:                                                             "attachment 1",
		`"attachments":[{"filename":"a","content":"YQ=="}]`:                                 "content_base64",
		`"attachments":[{"filename":"a","content_base64":"a b"}]`:                           "content_base64",
		`"attachments":[{"filename":"a","content_base64":"","content_type":"a/b\r\nX: 1"}]`: "content_type",
	}
	for _, name := range []string{"From", "to", "CC", "Bcc", "Sender", "Reply-To", "Resent-To", "Return-Path", "Message-ID", "Content-Type", "MIME-Version"} {
		cases[`"headers":{"`+name+`":"a@example.org"}`] = name + " cannot be set"
	}
	for field, want := range cases {
		ct.Contains(t, ct.Expect(t, c, ct.Request(ct.Recipient, `{"text":"x",`+field+`}`), connector.Dead).Detail, want)
	}
	if server.Conns.Load() != 0 {
		t.Error("it connected")
	}
}

func TestTemplatesMakeAMailFromARow(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	settings := server.Config()
	settings.Subject, settings.Text, settings.HTML = "For {{.payload.name}}", "Hi {{.payload.name}} ({{.to}}, {{.id}})", "<p>Hi {{.payload.name}}</p>"
	c := openSMTP(t, settings)
	ct.Expect(t, c, ct.Request(ct.Recipient, `{"name":"<b>A\nB","text":"unused"}`), connector.Delivered)
	want := ct.Content{Subject: "For <b>A B", Text: "Hi <b>A\nB (ann@example.org, m0)", HTML: "<p>Hi &lt;b&gt;A\nB</p>"}
	if _, got := server.Last().Read(); got != want {
		t.Errorf("%q", got)
	}
	ct.Expect(t, c, ct.Request(ct.Recipient, `{"name":"A"}`, `{"name":"B"}`), connector.Delivered)
	_, got := server.Last().Read()
	ct.Contains(t, got.HTML, "<p>Hi A</p>", "<p>Hi B</p>")
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Dead).Detail, "smtp.subject", ".payload.name is missing")
}

func TestASubjectThatLooksEncodedStaysText(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	for _, subject := range []string{"Re: =?utf-8?q?other=0D=0Awords?=", "ü =?utf-8?q?a?=", strings.Repeat("=?utf-8?b?YQ==?= ", 10) + "end"} {
		ct.Expect(t, c, ct.Request(ct.Recipient, fmt.Sprintf(`{"subject":%q,"text":"a"}`, subject)), connector.Delivered)
		m := ct.Must(mail.ReadMessage(strings.NewReader(server.Last().Raw)))
		if got := ct.Must(new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject"))); got != subject {
			t.Errorf("%q is shown as %q", subject, got)
		}
	}
}
