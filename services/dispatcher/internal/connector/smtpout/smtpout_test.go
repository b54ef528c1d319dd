package smtpout

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

func openSMTP(t *testing.T, c *config.SMTP) connector.Connector {
	return ct.Open(t, New, ct.Bundled(0), config.Connector{SMTP: c}, connector.Options{})
}

func TestMailContent(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	long := strings.Repeat("x", 3000)
	for _, tc := range []struct {
		payloads []string
		want     ct.Content
	}{
		{[]string{`"Grüße\nand more"`}, ct.Content{Subject: "Grüße", Text: "Grüße\nand more"}},
		{[]string{`{"subject":"S","text":"a\n.\nb","html":"<b>a</b>"}`}, ct.Content{Subject: "S", Text: "a\n.\nb", HTML: "<b>a</b>"}},
		{[]string{`{"subject":"S","html":"<b>a</b>"}`}, ct.Content{Subject: "S", HTML: "<b>a</b>"}},
		{[]string{`{"subject":"` + long + `","text":"a"}`}, ct.Content{Subject: long[:199] + "…", Text: long + "\n\na"}},
		{[]string{`{"subject":"S","text":"a"}`, `"b"`}, ct.Content{Subject: "S (and 1 more)", Text: "S\n\na\n\n----\n\nb"}},
		{[]string{`{"subject":"<S>","html":"<b>a</b>"}`, `"<i>"`}, ct.Content{
			Subject: "<S> (and 1 more)",
			HTML:    "<h3>&lt;S&gt;</h3>\n<b>a</b>\n<hr>\n<div style=\"white-space:pre-wrap\">&lt;i&gt;</div>",
		}},
	} {
		r := ct.Request("Ann Ö <"+ct.Recipient+">", tc.payloads...)
		ct.Expect(t, c, r, connector.Delivered)
		e := server.Last()
		header, got := e.Read()
		if got != tc.want {
			t.Errorf("%.80s:\n got %.200q\nwant %.200q", tc.payloads, got, tc.want)
		}
		if e.From != "app@example.com" || !slices.Equal(e.To, []string{ct.Recipient}) || header.Get("Message-ID") != "<"+r.WebhookID+"@example.com>" ||
			ct.Must(header.AddressList("To"))[0].Name != "Ann Ö" || ct.Must(header.AddressList("From"))[0].Name != "Äpp" {
			t.Errorf("from %s to %s: %v", e.From, e.To, header)
		}
	}
	ct.Contains(t, ct.Expect(t, c, ct.Request(ct.Recipient, `{"subject":"S"}`), connector.Dead).Detail, ".payload.text")
	if n := server.Conns.Load(); n != 1 {
		t.Errorf("%d connections", n)
	}
}

func TestAValueCannotBreakOutOfItsField(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	for _, to := range []string{"", "a@example.org, b@example.org", "a@example.org\r\nBcc: b@example.org", "a@example.org> NOTIFY=NEVER", "ann", "ä@example.org"} {
		ct.Expect(t, c, ct.Request(to, `"x"`), connector.Dead)
	}
	text := "\r\n.\r\nMAIL FROM:<x@example.org>\r\nRCPT TO:<b@example.org>\n.\n\r.\r"
	ct.Expect(t, c, ct.Request(`"a> b"@example.org`, fmt.Sprintf(`{"subject":"S\r\nBcc: b@example.org","text":%q}`, text)), connector.Delivered)
	e := server.Last()
	header, got := e.Read()
	if len(server.All()) != 1 || !slices.Equal(e.To, []string{"a> b@example.org"}) || header.Get("Bcc") != "" || got.Subject != "S  Bcc: b@example.org" {
		t.Errorf("%+v", server.All())
	}
	ct.Contains(t, got.Text, "RCPT TO:<b@example.org>")
}

func TestMailOutcomes(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := openSMTP(t, server.Config())
	for local, want := range map[string]connector.Kind{
		"rcpt-450": connector.Retry, "rcpt-550": connector.Dead, "rcpt-552": connector.Retry, "rcpt-530": connector.Fault, "data-451": connector.Retry, "data-552": connector.Dead, "data-554": connector.Fault,
	} {
		out := ct.Expect(t, c, ct.Request(local+"@example.org", `"x"`), want)
		if !strings.HasSuffix(local, fmt.Sprint(out.Status)) || !strings.Contains(out.Detail, "as scripted") {
			t.Errorf("%s: %+v", local, out)
		}
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
	}
	if n := server.Conns.Load(); n != 1 {
		t.Errorf("refusals cost %d connections", n)
	}
	ct.Expect(t, c, ct.Request("rcpt-421@example.org", `"x"`), connector.Fault)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	if n := server.Conns.Load(); n != 2 {
		t.Errorf("%d connections after a 421", n)
	}
	for from, want := range map[string]connector.Kind{"mail-550": connector.Fault, "mail-451": connector.Fault, "mail-421": connector.Fault} {
		ct.Expect(t, openSMTP(t, &config.SMTP{Address: server.Address, From: from + "@example.com"}), ct.Hello(), want)
	}
}

func TestMailOutlivesALimitForEachConnection(t *testing.T) {
	c := openSMTP(t, ct.StartMail(t, &ct.MailServer{PerConn: 1}).Config())
	for _, want := range []connector.Kind{connector.Delivered, connector.Again, connector.Delivered} {
		ct.Expect(t, c, ct.Hello(), want)
	}
}

func TestMailLogsInOverTLS(t *testing.T) {
	files, settings := ct.Certify(t)
	for _, mode := range []config.TLSMode{config.TLSStartTLS, config.TLSImplicit} {
		implicit := mode == config.TLSImplicit
		server := ct.StartMail(t, &ct.MailServer{Password: "right-password", TLS: settings, Implicit: implicit, LoginOnly: implicit})
		try := func(password string, files *config.TLS) connector.Connector {
			c := server.Config()
			c.Password, c.TLSMode, c.TLS = config.Plain(password), mode, files
			return openSMTP(t, c)
		}
		ct.Contains(t, ct.Expect(t, try("right-password", nil), ct.Hello(), connector.Fault).Detail, "certificate")
		c := try("right-password", files)
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		if !server.Last().Secure || server.Logins.Load() != 1 {
			t.Errorf("%s: secure %t after %d logins", mode, server.Last().Secure, server.Logins.Load())
		}
		if out := ct.Expect(t, try("hunter2-hunter2", files), ct.Hello(), connector.Fault); out.Status != 535 || strings.Contains(out.Detail, "hunter") {
			t.Errorf("%s: %+v", mode, out)
		}
	}
}

func TestMailPasswordNeverTravelsInTheClear(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{Password: "right-password"})
	c := server.Config()
	c.TLSMode = config.TLSStartTLS
	ct.Contains(t, ct.Expect(t, openSMTP(t, c), ct.Hello(), connector.Fault).Detail, "does not offer STARTTLS")
	if server.Logins.Load() != 0 {
		t.Error("it logged in without TLS")
	}
	err := checkPrivate(config.TLSNone, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	ct.Contains(t, fmt.Sprint(err), "only over TLS")
	ct.Expect(t, openSMTP(t, server.Config()), ct.Hello(), connector.Delivered) // on this machine
}

func TestMailGreetingIsBounded(t *testing.T) {
	address := ct.ServeRaw(t, func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(conn, strings.Repeat("220-welcome\r\n", 100))
		}
	})
	if out := ct.Expect(t, openSMTP(t, &config.SMTP{Address: address, From: ct.Recipient}), ct.Hello(), connector.Retry); strings.Contains(out.Detail, "timed out") {
		t.Error(out)
	}
}

func TestAnInternationalDomainNeedsNoSMTPUTF8(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{})
	c := ct.Open(t, New, config.Route{}, config.Connector{SMTP: server.Config()}, connector.Options{})
	ct.Expect(t, c, ct.Request("ann@Bücher.example", ct.Text("hi")), connector.Delivered)
	ct.Contains(t, fmt.Sprint(server.Last().To), "ann@xn--bcher-kva.example")
}

func TestSMTPUTF8IsDeclaredOnlyWhereAnAddressNeedsIt(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{UTF8: true})
	c := openSMTP(t, server.Config())
	for payload, want := range map[string]bool{`{"subject":"Grüße","text":"ü","cc":"Ö <o@example.org>"}`: false, `{"text":"x","cc":"ö@example.org"}`: true} {
		ct.Expect(t, c, ct.Request(ct.Recipient, payload), connector.Delivered)
		if server.Last().UTF8 != want {
			t.Errorf("%s: SMTPUTF8 is not %t", payload, want)
		}
	}
	without := ct.StartMail(t, &ct.MailServer{}).Config()
	without.From = "ö@example.com"
	ct.Contains(t, ct.Expect(t, openSMTP(t, without), ct.Hello(), connector.Fault).Detail, "SMTPUTF8")
}

func TestEHLOGivesAFullNameOrAnAddress(t *testing.T) {
	for _, tc := range [][3]string{
		{"app.example.com", "192.0.2.1", "app.example.com"},
		{"app", "192.0.2.1", "[192.0.2.1]"},
		{"", "2001:db8::1", "[IPv6:2001:db8::1]"},
		{"10.0.0.1", "192.0.2.1", "[192.0.2.1]"},
		{"Ann's laptop.local", "192.0.2.1", "[192.0.2.1]"},
	} {
		if got := heloName(tc[0], &net.TCPAddr{IP: net.ParseIP(tc[1])}); got != tc[2] {
			t.Errorf("%q: got %s", tc, got)
		}
	}
	server := ct.StartMail(t, &ct.MailServer{})
	settings := server.Config()
	settings.Helo = "out.example.com"
	ct.Expect(t, openSMTP(t, settings), ct.Hello(), connector.Delivered)
	if server.Last().Helo != settings.Helo {
		t.Error(server.Last().Helo)
	}
}

func TestMailLogsInWithAToken(t *testing.T) {
	var issued atomic.Int32
	login := ct.Receive(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"ZQ-access-token-%d"}`, issued.Add(1))
	})
	server := ct.StartMail(t, &ct.MailServer{Token: "ZQ-access-token-2", PerConn: 1})
	settings := server.Config()
	settings.User, settings.OAuth2 = config.Plain("app"), &config.OAuth2{TokenURL: login.URL, ClientID: config.Plain("id"), ClientSecret: config.Plain("shh")}
	c := openSMTP(t, settings)
	if out := ct.Expect(t, c, ct.Hello(), connector.Fault); out.Status != 535 || strings.Contains(out.Detail, "ZQ") || strings.Contains(out.Detail, encode64("user=app\x01")) {
		t.Error(out)
	}
	for _, want := range []connector.Kind{connector.Delivered, connector.Again, connector.Delivered} {
		ct.Expect(t, c, ct.Hello(), want)
	}
	if issued.Load() != 2 || server.Logins.Load() != 3 {
		t.Errorf("%d tokens for %d logins", issued.Load(), server.Logins.Load())
	}
}

func TestAnOldSessionIsReplaced(t *testing.T) {
	var clock ct.Clock
	server := ct.StartMail(t, &ct.MailServer{})
	c := ct.Open(t, New, config.Route{}, config.Connector{SMTP: server.Config()}, connector.Options{Now: clock.Now})
	for range 2 {
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		clock.Advance(transport.MaxAge)
	}
	if n := server.Conns.Load(); n != 2 {
		t.Errorf("%d connections", n)
	}
}
