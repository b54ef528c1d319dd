package guard

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
)

func kindOf(err error) string {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Kind
	}
	return ""
}

func TestCheck(t *testing.T) {
	for want, addresses := range map[string]string{
		"":                  "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101",
		"loopback":          "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		"private":           "10.0.0.1 172.31.255.255 192.168.1.1 fd00::1 ::ffff:10.0.0.1",
		"link-local":        "169.254.1.1 fe80::1 fe80::1%eth0",
		"unspecified":       "0.0.0.0 0.1.2.3 ::",
		"carrier-grade NAT": "100.64.0.1 100.127.255.255",
		"multicast":         "224.0.0.1 ff02::1",
		"reserved":          "255.255.255.255 198.18.0.1 192.0.0.1 ::7f00:1 fec0::1 2001::1 64:ff9b:1::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := kindOf(New(nil).Check(netip.MustParseAddr(address))); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
	if (*Guard)(nil).Check(netip.Addr{}) == nil {
		t.Error("the zero address passed")
	}
}

func TestAllowedRanges(t *testing.T) {
	g := New([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("::ffff:192.168.0.0/120")})
	for address, allowed := range map[string]bool{
		"10.1.2.3": true, "::ffff:10.1.2.3": true, "192.168.0.7": true, "10.2.0.1": false, "192.168.1.7": false, "127.0.0.1": false,
	} {
		if err := g.Check(netip.MustParseAddr(address)); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestControlStopsADial(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	d := net.Dialer{Control: New(nil).Control}
	if _, err := d.Dial("tcp", l.Addr().String()); kindOf(err) != "loopback" {
		t.Fatalf("got %v", err)
	}
	d.Control = New([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}).Control
	conn, err := d.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestCheckRoute(t *testing.T) {
	public := config.Plain("https://example.com/{{.to}}")
	for want, c := range map[string]config.Connector{
		"<nil>":                                {HTTP: &config.HTTP{URL: public}},
		"connectors[1].http.url: ":             {HTTP: &config.HTTP{URL: config.Plain("http://user@[::ffff:10.0.0.1]:81/{{.to}}")}},
		"connectors[1].http.oauth2.token_url:": {HTTP: &config.HTTP{URL: public, OAuth2: &config.OAuth2{TokenURL: "http://a.LOCALHOST./t"}}},
		"connectors[1].smtp.oauth2.token_url:": {SMTP: &config.SMTP{Address: "example.com:25", OAuth2: &config.OAuth2{TokenURL: "http://localhost/t"}}},
		"connectors[1].slack.url: ":            {Slack: &config.Slack{URL: config.Plain("http://localhost")}},
		"connectors[1].smtp.address: ":         {SMTP: &config.SMTP{Address: "192.168.0.1:25"}},
	} {
		err := New(nil).CheckRoute(&config.Route{Connectors: []config.Connector{{Stdout: &config.Stdout{}}, c}})
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
