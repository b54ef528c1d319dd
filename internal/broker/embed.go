package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pkg/wire"
)

// EmbedOptions says how to run NATS inside the process.
type EmbedOptions struct {
	// Dir holds the store. Only one process can use it at a time.
	Dir string
	// Listen is host:port, with port 0 for any. If it is empty, only this process can connect.
	Listen    string
	Namespace wire.Namespace
	// Token, if set, is required of clients. SendToken lets one submit messages and commands, and no more.
	Token, SendToken string
	// NoFsync is for a store that a test throws away.
	NoFsync bool
	Log     *slog.Logger
}

// Embedded is a NATS server with JetStream inside the process.
type Embedded struct {
	server *server.Server
	lock   *flock.Flock
	opts   EmbedOptions
}

// startTimeout allows for checking a large store after a crash.
const startTimeout = 10 * time.Minute

// Embed starts the server, and returns once it has recovered its store.
func Embed(o EmbedOptions) (_ *Embedded, err error) {
	opts, err := o.serverOptions()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder: %w", err)
	}
	e := &Embedded{lock: flock.New(filepath.Join(o.Dir, "lock")), opts: o}
	switch locked, err := e.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking the data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("the data folder %s is in use by another Sluice: stop that one, or give this one another --data", o.Dir)
	}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	if o.Token != "" || o.SendToken != "" {
		opts.CustomClientAuthentication = newTokenAuth(e)
	}
	if e.server, err = server.NewServer(opts); err != nil {
		return nil, err
	}
	log := &serverLog{log: o.Log.With("part", "nats")}
	e.server.SetLogger(log, false, false)
	e.server.Start()
	for deadline := time.Now().Add(startTimeout); !e.server.ReadyForConnections(50 * time.Millisecond); {
		if log.fatal.Load() != nil || time.Now().After(deadline) {
			break
		}
	}
	if fatal := log.fatal.Load(); fatal != nil {
		return nil, fmt.Errorf("the embedded NATS cannot start (see --nats-listen and --data): %s", *fatal)
	}
	if !e.server.JetStreamEnabled() {
		return nil, errors.New("the embedded NATS did not start JetStream")
	}
	return e, nil
}

func (o EmbedOptions) serverOptions() (*server.Options, error) {
	opts := &server.Options{
		ServerName: embeddedName, NoSigs: true, DontListen: o.Listen == "",
		JetStream: true, StoreDir: o.Dir, SyncAlways: !o.NoFsync,
		// Ingest refuses before the disk fills. A full server would refuse leases and acks too.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 256 << 20,
	}
	if o.Listen == "" {
		return opts, nil
	}
	host, port, err := net.SplitHostPort(o.Listen)
	if err == nil {
		opts.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return nil, fmt.Errorf("--nats-listen %q is not host:port", o.Listen)
	}
	if !Loopback(host) && o.Token == "" {
		return nil, fmt.Errorf("--nats-listen %s reaches beyond this machine, so it needs --token", o.Listen)
	}
	if opts.Host = host; opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	return opts, nil
}

// Loopback reports whether only this machine can reach a listener on host.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

// Target says how this process connects to the server.
func (e *Embedded) Target() Target {
	return Target{Options: []nats.Option{nats.InProcessServer(e.server), nats.Token(e.opts.Token)}, embedded: e}
}

// URL is where other processes connect.
func (e *Embedded) URL() string { return e.server.ClientURL() }

// Close stops the server and unlocks its folder.
func (e *Embedded) Close() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	_ = e.lock.Unlock() // the lock ends with the process in any case
}

// serverLog passes the server's log on, and keeps a fatal error for Embed to return.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *serverLog) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *serverLog) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (l *serverLog) Debugf(string, ...any)           {}
func (l *serverLog) Tracef(string, ...any)           {}

func (l *serverLog) Fatalf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	l.fatal.CompareAndSwap(nil, &text)
	l.log.Error(text)
}
