//go:build postfix

package smtpout

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// postfixMain makes a Postfix that can relay nowhere: it has no SMTP client and no queue manager, does not use
// DNS, and puts all that it takes on hold.
const postfixMain = `compatibility_level = 3.6
queue_directory = %[1]s/queue
data_directory = %[1]s/data
maillog_file = %[1]s/log
maillog_file_prefixes = %[1]s
myhostname = relay.test
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks =
mydestination =
alias_maps =
relay_domains = example.org
relay_recipient_maps = inline:{ ann@example.org=ok, bo@example.org=ok, cy@example.org=ok, hidden@example.org=ok }
default_transport = error
smtpd_peername_lookup = no
smtpd_helo_required = yes
smtpd_helo_restrictions = reject_invalid_helo_hostname, reject_non_fqdn_helo_hostname
smtpd_sender_restrictions = check_sender_access inline:{ barred@example.com=REJECT }
smtpd_relay_restrictions = reject_unauth_destination
smtpd_data_restrictions = check_client_access static:HOLD
smtpd_client_event_limit_exceptions =
smtpd_tls_security_level = may
smtpd_tls_chain_files = %[2]s, %[3]s
smtpd_error_sleep_time = 0
in_flow_delay = 0
message_size_limit = 100000
`

const postfixMaster = `%s inet n - n - - smtpd %s
cleanup unix n - n - 0 cleanup
rewrite unix - - n - - trivial-rewrite
anvil unix - - n - 1 anvil
tlsmgr unix - - n - 1 tlsmgr
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
`

// postfix is a running instance of its own, in a temporary folder.
type postfix struct {
	dir      string
	settings config.SMTP
}

func startPostfix(t *testing.T, smtpdOptions string) postfix {
	if _, err := exec.LookPath("postfix"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs Postfix, which only root can start")
	}
	dir := ct.Must(os.MkdirTemp("", "postfix")) // the folders of t.TempDir are closed to Postfix's own user
	t.Cleanup(func() { os.RemoveAll(dir) })
	if err := errors.Join(os.Chmod(dir, 0o755), os.Mkdir(dir+"/queue", 0o755)); err != nil {
		t.Fatal(err)
	}
	free := ct.Must(net.Listen("tcp", "127.0.0.1:0"))
	free.Close()
	files, _ := ct.Certify(t)
	p := postfix{dir, config.SMTP{Address: free.Addr().String(), From: "app@example.com", TLS: &config.TLS{CA: files.CA}}}
	for name, text := range map[string]string{
		"main.cf": fmt.Sprintf(postfixMain, dir, files.Key, files.Cert), "master.cf": fmt.Sprintf(postfixMaster, p.settings.Address, smtpdOptions),
	} {
		// Postfix waits for a file that has just been written, and its own user must be able to read it.
		path, earlier := ct.WriteFile(t, filepath.Join(dir, name), text), time.Now().Add(-time.Minute)
		if err := errors.Join(os.Chmod(path, 0o644), os.Chtimes(path, earlier, earlier)); err != nil {
			t.Fatal(err)
		}
	}
	p.run(t, "postfix", "start")
	t.Cleanup(func() { p.run(t, "postfix", "stop") })
	return p
}

func (p postfix) run(t *testing.T, command string, args ...string) string {
	out, err := exec.Command(command, append([]string{"-c", p.dir}, args...)...).Output()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		t.Fatalf("%s %s: %v\n%s", command, args, err, log)
	}
	return string(out)
}

func TestPostfixTakesAWholeMail(t *testing.T) {
	p := startPostfix(t, "")
	out := ct.Expect(t, openSMTP(t, &p.settings), ct.Request(ct.Recipient, wholeMail), connector.Delivered)
	_, id, _ := strings.Cut(out.Detail, "queued as ")
	e := ct.Envelope{Raw: p.run(t, "postcat", "-bhq", id)}
	for line := range strings.Lines(p.run(t, "postcat", "-eq", id)) {
		if to, ok := strings.CutPrefix(line, "recipient: "); ok {
			e.To = append(e.To, strings.TrimSpace(to))
		}
	}
	checkWholeMail(t, e)
	ct.Contains(t, e.Raw, "with ESMTPS id") // and not UTF8SMTPS
}

func TestPostfixRefusals(t *testing.T) {
	p := startPostfix(t, "")
	for _, tc := range []struct {
		from, helo, to, text string
		want                 connector.Kind
		detail               string
	}{
		{to: "nobody@example.org", want: connector.Dead, detail: "5.1.1"},
		{text: strings.Repeat("long line\n", 20000), want: connector.Dead, detail: "5.3.4"},
		{to: "ann@example.net", want: connector.Fault, detail: "Relay access denied"},
		{from: "barred@example.com", want: connector.Fault, detail: "Sender address rejected"},
		{helo: "app", want: connector.Fault, detail: "fully-qualified"},
	} {
		settings := p.settings
		settings.From, settings.Helo = cmp.Or(tc.from, settings.From), tc.helo
		r := ct.Request(cmp.Or(tc.to, ct.Recipient), ct.Text(cmp.Or(tc.text, "hi")))
		ct.Contains(t, ct.Expect(t, openSMTP(t, &settings), r, tc.want).Detail, tc.detail)
	}
}

func TestPostfixLimits(t *testing.T) {
	p := startPostfix(t, "-o smtpd_client_connection_count_limit=3 -o smtpd_client_message_rate_limit=20")
	c := openSMTP(t, &p.settings)
	if n := sendAll(t, c, 20); n != 20 {
		t.Errorf("%d delivered", n)
	}
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Throttled).Detail, "too much mail")
}
