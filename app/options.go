package app

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

// Options says what a process runs, and where. Start from [Defaults].
type Options struct {
	// Services are those to run; none means all four.
	Services []wire.Service
	// Config is the process's own file, or nil.
	Config *config.Config
	// HTTP is host:port, with port 0 for any. Every process serves probes and metrics there, and ingest its API.
	HTTP string
	// PublicURL is where people reach ingest, for links. By default, where the last ingest to start listens.
	PublicURL string
	// Token may do anything, and SendToken only submit. They guard the API and the embedded NATS.
	Token, SendToken string
	// TLSCert and TLSKey are the paths of the certificate with which the API and the embedded NATS are served.
	TLSCert, TLSKey string
	// PortalOrigins are the origins whose pages may show the portal in a frame.
	PortalOrigins []string
	// AllowNetworks are the private ranges that routes made through the API may reach.
	AllowNetworks []netip.Prefix
	// Pprof, if set, is a loopback host:port at which to serve Go's profiles.
	Pprof string

	// Data and NATSListen are for the embedded NATS. With no NATSListen only this process can connect.
	Data, NATSListen string
	// NATS, if set, is the URL of a server to join, and none is embedded. It may list several, with commas.
	NATS                                 string
	NATSCreds, NATSCA, NATSCert, NATSKey string // paths
	JSDomain                             string
	// NATSMonitor has the URLs of that server's monitoring ports, and NATSSystem the URL, with a user, or the
	// credentials file of its system account. Either lets Sluice confirm that it fsyncs.
	NATSMonitor []string
	NATSSystem  string
	// AcceptNoFsync runs on a server that acknowledges writes before they are on disk, or does not show otherwise.
	AcceptNoFsync bool

	Namespace wire.Namespace
	// Shards is 0 for the store's own number, or 4 for a new store. Replicas is 0 for 3 on a cluster, else 1.
	Shards, Replicas int
	// MaxStore is in bytes. 0 means half of the disk that is free or Sluice's when embedded; else the account's limit, or 10 GiB.
	MaxStore int64
	// RememberFor and RememberCount bound how long an ended message is known: its repeats, and its status.
	RememberFor   time.Duration
	RememberCount int // for each shard; 0 for as many as memory allows
	// KeepHistory is how long history is kept, if its share of the store allows.
	KeepHistory time.Duration

	// The rest are not for operators.

	// Memory is the bytes that the process may use.
	Memory  int64
	Version string
	Log     *slog.Logger
	Stdout  io.Writer
}

// Defaults returns the options of a plain `sluice serve`.
func Defaults() Options {
	return Options{
		HTTP: "127.0.0.1:8420", Data: "./sluice-data", NATSListen: "127.0.0.1:4222", Namespace: wire.DefaultNamespace,
		RememberFor: dispatcher.DefaultRememberFor, KeepHistory: dispatcher.DefaultKeepHistory, Log: slog.Default(), Memory: memory.Unlimited,
	}
}

func (o *Options) runs(s wire.Service) bool {
	return len(o.Services) == 0 || slices.Contains(o.Services, s)
}

// originSyntax is a source of a Content-Security-Policy that names a site, and no more.
var originSyntax = regexp.MustCompile(`^https?://(\*\.)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*(:[0-9]{1,5})?/?$`)

// Validate finds options that are wrong, or wrong together. Start calls it too.
func (o *Options) Validate() error {
	host, _, err := net.SplitHostPort(o.HTTP)
	switch {
	case err != nil:
		return fmt.Errorf("--http %q is not host:port", o.HTTP)
	case o.runs(wire.Ingest) && !broker.Loopback(host) && o.Token == "":
		return fmt.Errorf("--http %s reaches beyond this machine, so it needs --token", o.HTTP)
	case o.SendToken != "" && (o.Token == "" || o.Token == o.SendToken):
		return errors.New("--send-token needs a different --token beside it, or it would restrict nobody")
	case !wire.ValidName(string(o.Namespace)):
		return fmt.Errorf("--namespace %q must be 1 to 64 letters, digits, - or _", o.Namespace)
	case o.Shards < 0 || o.Shards > broker.MaxShards:
		return fmt.Errorf("--shards must be from 1 to %d", broker.MaxShards)
	case o.Replicas < 0 || o.Replicas > 5:
		return errors.New("--replicas must be from 1 to 5")
	case o.MaxStore < 0 || o.RememberFor <= 0 || o.RememberCount < 0 || o.KeepHistory <= 0:
		return errors.New("--max-store, --remember-for, --remember-count and --keep-history must be above 0")
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case (o.NATSCert == "") != (o.NATSKey == ""):
		return errors.New("--nats-cert and --nats-key go together")
	case o.NATS == "" && (o.NATSCreds+o.NATSCA+o.NATSCert+o.JSDomain+o.NATSSystem != "" || len(o.NATSMonitor) > 0 || o.Replicas > 1 || o.AcceptNoFsync):
		return errors.New("--replicas, --js-domain, --accept-no-fsync and the --nats-* credentials are for a NATS that Sluice joins: give its URL with --nats")
	}
	if u, err := url.Parse(o.PublicURL); o.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("--public-url %q is not a URL such as https://sluice.example", o.PublicURL)
	}
	if host, _, _ := net.SplitHostPort(o.Pprof); o.Pprof != "" && !broker.Loopback(host) {
		return fmt.Errorf("--pprof %q must be a loopback address, such as 127.0.0.1:6060", o.Pprof)
	}
	for _, origin := range o.PortalOrigins {
		if !originSyntax.MatchString(origin) {
			return fmt.Errorf("--portal-origin %q is not an origin such as https://app.example, https://*.app.example or http://localhost:3000", origin)
		}
	}
	for _, s := range o.Services {
		if !slices.Contains(wire.Services(), s) {
			return fmt.Errorf("there is no service %q; the services are %v", s, wire.Services())
		}
	}
	return nil
}

// target is the NATS to join.
func (o *Options) target() broker.Target {
	t := broker.Target{URL: o.NATS, Domain: o.JSDomain, Options: o.tls()}
	if o.NATSCreds != "" {
		t.Options = append(t.Options, nats.UserCredentials(o.NATSCreds))
	}
	return t
}

// monitoring is where the servers of that NATS can be asked about themselves.
func (o *Options) monitoring() broker.Monitoring {
	monitoring := broker.Monitoring{Monitors: o.NATSMonitor}
	switch {
	case strings.Contains(o.NATSSystem, "://"):
		monitoring.System = &broker.Target{URL: o.NATSSystem, Options: o.tls()}
	case o.NATSSystem != "":
		monitoring.System = &broker.Target{URL: o.NATS, Options: append(o.tls(), nats.UserCredentials(o.NATSSystem))}
	}
	return monitoring
}

func (o *Options) tls() (options []nats.Option) {
	if o.NATSCA != "" {
		options = append(options, nats.RootCAs(o.NATSCA))
	}
	if o.NATSCert != "" {
		options = append(options, nats.ClientCert(o.NATSCert, o.NATSKey))
	}
	return options
}
