package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// worksOn passes a message and a ticket through a Sluice that joins a NATS, before and after a restart.
func worksOn(t *testing.T, url string, args ...string) wire.Status {
	t.Helper()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{
		NATS: url, Args: append(args, "--shards", "1"), Config: "routes:\n" + route("notices", "", "", r) + harness.Ladder,
	})
	for _, key := range []string{"before", "after"} {
		deliver(t, s, r, "notices", key)
		harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "ladder", Key: key}))
		_, err := r.Wait(harness.Patience(t), func(all []harness.Request) bool {
			return slices.ContainsFunc(all, func(r harness.Request) bool {
				return gjson.GetBytes(r.Body, "key").Str == key && gjson.GetBytes(r.Body, "level").Str == "last"
			})
		})
		harness.Must(t, err)
		harness.Must(t, s.Stop())
		restart(t, s)
	}
	status, err := s.Status(t.Context())
	harness.Must(t, err)
	return status
}

// refusedBy checks that a Sluice gives up on a NATS, saying why, and returns its log.
func refusedBy(t *testing.T, url, reason string, args ...string) string {
	t.Helper()
	s := harness.Launch(t, harness.Options{NATS: url, Args: args, CheckFsync: true})
	select {
	case <-s.Done():
	case <-harness.Patience(t).Done():
		t.Fatal("it neither started nor gave up")
	}
	if s.Wait() == nil || !strings.Contains(s.Log(), reason) {
		t.Errorf("want a failure that says %q", reason)
	}
	return s.Log()
}

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	harness.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

// Sluice connects to a leaf node, whose own JetStream is not the one that is meant.
func TestJoinAJetStreamDomain(t *testing.T) {
	t.Parallel()
	leaves, err := harness.FreeAddress()
	harness.Must(t, err)
	hub := harness.ServeNATS(t, "domain: hub", fmt.Sprintf("leafnodes { listen: %q }", leaves))
	leaf := harness.ServeNATS(t, "domain: leaf", fmt.Sprintf(`leafnodes { remotes: [{ url: "nats://%s" }] }`, leaves))
	if status := worksOn(t, leaf.URL(), "--js-domain", "hub", "--nats-monitor", hub.Monitor); status.Fsync != "confirmed" {
		t.Errorf("fsync is %s", status.Fsync)
	}
	if account, err := harness.Connect(t, leaf.URL()).AccountInfo(t.Context()); err != nil || account.Streams != 0 {
		t.Errorf("the leaf has %+v, %v", account, err)
	}
}

func TestJoinWithTLS(t *testing.T) {
	t.Parallel()
	// One certificate is its own authority, and serves both ends.
	public, private, err := ed25519.GenerateKey(rand.Reader)
	harness.Must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	harness.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	harness.Must(t, err)
	cert := write(t, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	key := write(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	server := harness.ServeNATS(t, "", fmt.Sprintf("tls { cert_file: %[1]q, ca_file: %[1]q, key_file: %[2]q, verify: true, timeout: 30 }", cert, key))

	worksOn(t, server.URL(), "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key)
	refusedBy(t, server.URL(), "unknown authority")
	refusedBy(t, server.URL(), "certificate", "--nats-ca", cert)
	refusedBy(t, server.URL(), "missing.pem", "--nats-ca", "missing.pem")
}

func TestJoinWithCredentials(t *testing.T) {
	t.Parallel()
	operator := harness.NewOperator(t)
	credentials := operator.Account(jwt.OperatorLimits{JetStreamLimits: jwt.JetStreamLimits{DiskStorage: 1 << 30, Streams: -1, Consumer: -1}})
	server, system := harness.ServeNATS(t, "", operator.Config()), operator.System

	if status := worksOn(t, server.URL(), "--nats-creds", credentials, "--nats-system", system); status.Fsync != "confirmed" || status.Store.LimitBytes != 1<<30 {
		t.Errorf("want fsync confirmed and the account's limit: %+v", status)
	}
	refusedBy(t, server.URL(), "uthorization")
	refusedBy(t, server.URL(), "missing.creds", "--nats-creds", "missing.creds")
	for _, url := range []string{"nats://app:pass-S3CRET@" + server.Address, "nats://app:pass/S3CRET@" + server.Address, "nats://app:S3CRET%zz@" + server.Address} {
		if log := refusedBy(t, url, "NATS"); strings.Contains(log, "S3CRET") {
			t.Error("the log shows the password")
		}
	}
}

func TestJoinRefusesANATSThatDoesNotShowThatItFsyncs(t *testing.T) {
	t.Parallel()
	server := harness.ServeNATS(t, "sync_interval: 2m", "")
	refusedBy(t, server.URL(), "sync_interval: always", "--nats-monitor", server.Monitor, "--shards", "1")
	if log := refusedBy(t, server.URL(), "cannot confirm"); !strings.Contains(log, "--nats-monitor") || !strings.Contains(log, "--accept-no-fsync") {
		t.Error("the ways out are not named")
	}
	for want, args := range map[string][]string{"off": {"--nats-monitor", server.Monitor}, "unconfirmed": nil} {
		s := harness.Serve(t, harness.Options{NATS: server.URL(), Args: append(args, "--accept-no-fsync"), CheckFsync: true})
		if status := run(t, s, "status"); !strings.Contains(status, want+": ") {
			t.Errorf("want fsync %s:\n%s", want, status)
		}
		harness.Must(t, s.Stop())
	}
}

func TestJoinAsksTheHubAndNotTheLeafAboutFsync(t *testing.T) {
	t.Parallel()
	leaves, err := harness.FreeAddress()
	harness.Must(t, err)
	hub := harness.ServeNATS(t, "domain: hub, sync_interval: 2m", fmt.Sprintf("leafnodes { listen: %q }", leaves))
	leaf := harness.ServeNATS(t, "domain: leaf", fmt.Sprintf(`leafnodes { remotes: [{ url: "nats://%s" }] }`, leaves))
	args := []string{"--js-domain", "hub", "--shards", "1", "--nats-monitor"}
	refusedBy(t, leaf.URL(), "cannot confirm", append(args, leaf.Monitor)...) // at the very first start
	refusedBy(t, leaf.URL(), hub.Name+" acknowledges writes before", append(args, leaf.Monitor+","+hub.Monitor)...)
}

func TestJoinTakesAnotherSluicesServerToFsync(t *testing.T) {
	t.Parallel()
	first := harness.Serve(t, harness.Options{Args: []string{"--shards", "1"}})
	status, err := harness.Serve(t, harness.Options{NATS: first.NATSURL, CheckFsync: true}).Status(t.Context())
	if err != nil || status.Fsync != "confirmed" {
		t.Errorf("fsync is %q, %v", status.Fsync, err)
	}
}

func TestJoinAnAccountWithFewStreams(t *testing.T) {
	t.Parallel()
	server := harness.ServeNATS(t, "", `accounts {
		few { users: [{ user: few, password: few }], jetstream { max_streams: 10 } }
		five { users: [{ user: five, password: five }], jetstream { max_streams: 5 } }
	}`)
	refusedBy(t, "nats://five:five@"+server.Address, "even --shards 1")
	refusedBy(t, "nats://few:few@"+server.Address, "start with --shards 1")
	worksOn(t, "nats://few:few@"+server.Address)
}

func TestJoinAServerThatLimitsPullsAndItsStore(t *testing.T) {
	t.Parallel()
	server := harness.ServeNATS(t, "max_file_store: 200MB, limits { max_request_batch: 1000 }", "")
	const limit = 200 << 20
	for _, args := range [][]string{nil, {"--nats-monitor", server.Monitor, "--max-store", "1GiB", "--namespace", "second"}} {
		if got := worksOn(t, server.URL(), args...).Store.LimitBytes; got > limit || got < limit*9/10 {
			t.Errorf("with %q the store's limit is %d", args, got)
		}
	}
}

// Each stream then has a share of the account, and one that filled up could not even record that it has drained.
func TestJoinAnAccountThatDemandsByteLimits(t *testing.T) {
	t.Parallel()
	server := harness.ServeNATS(t, "", `accounts { app { users: [{ user: app, password: app }], jetstream { max_file: 256MB, max_bytes_required: true } } }`)
	fillAndDrain(t, harness.Options{NATS: "nats://app:app@" + server.Address, Args: []string{"--shards", "1"}}, 256<<20)
}
