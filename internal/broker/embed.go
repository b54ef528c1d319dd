package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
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
	// TLS, if set, is required of clients in other processes.
	TLS *tls.Config
	Log *slog.Logger
}

// Embedded is a NATS server with JetStream inside the process.
type Embedded struct {
	server atomic.Pointer[server.Server] // replaced by a restart
	lock   *flock.Flock
	opts   EmbedOptions
	fsync  Fsync
}

const (
	// startTimeout allows for checking a large store after a crash.
	startTimeout = 10 * time.Minute
	stopTimeout  = 15 * time.Second
)

// Embed starts the server, and returns once it has recovered its store.
func Embed(o EmbedOptions) (*Embedded, error) { return embed(o, FsyncConfirmed) }

// EmbedWithoutFsync is [Embed] for a store that is thrown away, such as a simulation's.
func EmbedWithoutFsync(o EmbedOptions) (*Embedded, error) { return embed(o, FsyncOff) }

func embed(o EmbedOptions, fsync Fsync) (*Embedded, error) {
	if _, err := o.serverOptions(fsync); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder: %w", err)
	}
	e := &Embedded{lock: flock.New(filepath.Join(o.Dir, "lock")), opts: o, fsync: fsync}
	switch locked, err := e.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking the data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("the data folder %s is in use by another Sluice: stop that one, or give this one another --data", o.Dir)
	}
	if err := e.start(); err != nil {
		e.Close()
		return nil, err
	}
	if o.Listen != "" {
		e.opts.Listen = e.server.Load().Addr().String() // a restart keeps the port that was chosen
	}
	return e, nil
}

func (e *Embedded) start() error {
	o := e.opts
	opts, err := o.serverOptions(e.fsync)
	if err != nil {
		return err
	}
	var s *server.Server
	if o.Token != "" || o.SendToken != "" {
		opts.CustomClientAuthentication = &tokenAuth{opts: o, sender: sync.OnceValues(func() (*server.User, error) { return addSender(s, o.Namespace) })}
	}
	if s, err = server.NewServer(opts); err != nil {
		return err
	}
	defer e.server.Store(s) // not sooner, as this process's connections do not wait for a listener
	log := &serverLog{log: o.Log.With("part", "nats")}
	s.SetLogger(log, false, false)
	s.Start()
	for deadline := time.Now().Add(startTimeout); !s.ReadyForConnections(50 * time.Millisecond); {
		if log.fatal.Load() != nil || time.Now().After(deadline) {
			break
		}
	}
	if fatal := log.fatal.Load(); fatal != nil {
		return fmt.Errorf("the embedded NATS cannot start (see --nats-listen and --data): %s", *fatal)
	}
	if !s.JetStreamEnabled() {
		return errors.New("the embedded NATS did not start JetStream")
	}
	return nil
}

// stop returns errHung, and leaves the server as it is, if that does not stop in time.
func (e *Embedded) stop() error {
	s, stopped := e.server.Load(), make(chan struct{})
	if s == nil {
		return nil
	}
	go func() {
		defer close(stopped)
		s.Shutdown()
		s.WaitForShutdown()
	}()
	select {
	case <-stopped:
		return nil
	case <-time.After(stopTimeout):
		return errHung
	}
}

func (o EmbedOptions) serverOptions(fsync Fsync) (*server.Options, error) {
	opts := &server.Options{
		ServerName: embeddedName, NoSigs: true, DontListen: o.Listen == "",
		JetStream: true, StoreDir: o.Dir, SyncAlways: fsync == FsyncConfirmed,
		// Ingest refuses before the disk fills. A full server would refuse leases and acks too.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 256 << 20,
	}
	if !opts.SyncAlways {
		opts.ServerName += "-without-fsync"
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
	opts.TLSConfig = o.TLS
	opts.Host = host
	if opts.Port == 0 {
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
	return Target{Options: []nats.Option{nats.InProcessServer(e), nats.Token(e.opts.Token)}, embedded: e}
}

// InProcessConn implements [nats.InProcessConnProvider].
func (e *Embedded) InProcessConn() (net.Conn, error) { return e.server.Load().InProcessConn() }

// Fsync says whether the server acknowledges a write only once it is on disk.
func (e *Embedded) Fsync() Fsync { return e.fsync }

// URL is where other processes connect.
func (e *Embedded) URL() string { return e.server.Load().ClientURL() }

// Close stops the server and unlocks its folder.
func (e *Embedded) Close() {
	if err := e.stop(); err != nil {
		e.opts.Log.Error("the embedded NATS did not stop; its next start checks the store, as after a crash", "error", err)
		return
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
