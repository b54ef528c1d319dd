package harness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const readyTimeout = 2 * time.Minute

// Options says how to run `sluice serve`. The zero value runs all four services with the starter config.
type Options struct {
	// Binary is the path of the sluice to run. The default is that of [Binary].
	Binary string
	// Config is the text of the config file.
	Config string
	// Services are those to run; none means all.
	Services []string
	// NATS is the URL of a server to join, such as another Sluice's NATSURL. Without it, one is embedded.
	NATS string
	// CheckFsync leaves out the --accept-no-fsync that goes with NATS.
	CheckFsync bool
	// Token is given as --token, and sent by the API helpers.
	Token string
	// Args are more arguments for serve, and Env more NAME=value variables.
	Args, Env []string
}

// Sluice is one `sluice serve`, with a folder and loopback ports of its own.
type Sluice struct {
	Process
	API
	// NATSURL is where its NATS listens, be that embedded or joined.
	NATSURL string
	// Data is the embedded store's folder, and ConfigFile the path of Options.Config. Both lie in Dir.
	Data, ConfigFile string
}

// New prepares a Sluice without launching it. Close it when done.
func New(o Options) (*Sluice, error) {
	path := o.Binary
	if path == "" {
		var err error
		if path, err = Binary(); err != nil {
			return nil, err
		}
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	natsAddress, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	s := &Sluice{
		Process: Process{Path: path, Args: slices.Concat([]string{"serve"}, o.Services, []string{"--http", address}), Env: o.Env, Dir: dir},
		API:     API{URL: "http://" + address, Token: o.Token},
		NATSURL: o.NATS, Data: filepath.Join(dir, "data"), ConfigFile: filepath.Join(dir, "config.yaml"),
	}
	if o.NATS == "" {
		s.NATSURL = "nats://" + natsAddress
		s.Args = append(s.Args, "--data", s.Data, "--nats-listen", natsAddress)
	} else {
		s.Args = append(s.Args, "--nats", o.NATS)
		if !o.CheckFsync {
			s.Args = append(s.Args, "--accept-no-fsync")
		}
	}
	if o.Token != "" {
		s.Args = append(s.Args, "--token", o.Token)
	}
	if o.Config != "" {
		s.Args = append(s.Args, "--config", s.ConfigFile)
		if err := os.WriteFile(s.ConfigFile, []byte(o.Config), 0o600); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.Args = append(s.Args, o.Args...)
	return s, nil
}

// Start runs a Sluice, and returns once it is ready. Close it when done.
func Start(ctx context.Context, o Options) (*Sluice, error) {
	s, err := New(o)
	if err != nil {
		return nil, err
	}
	if err := s.Restart(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Restart kills the process if it is running, launches it on the same folder and ports, and waits until it is ready.
func (s *Sluice) Restart(ctx context.Context) error {
	s.Kill()
	if err := s.Launch(); err != nil {
		return err
	}
	return s.WaitReady(ctx)
}

// WaitReady waits for /readyz to pass.
func (s *Sluice) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return s.Await(ctx, func() error { return s.Call(ctx, http.MethodGet, "/readyz", nil, nil) })
}

// CLI returns another sluice command, not yet launched, that is pointed at this server.
func (s *Sluice) CLI(args ...string) *Process {
	env := []string{"SLUICE_SERVER=" + s.URL}
	if s.Token != "" {
		env = append(env, "SLUICE_TOKEN="+s.Token)
	}
	return &Process{Path: s.Path, Args: args, Env: env, Dir: s.Dir}
}

// Close kills the process and deletes its folder.
func (s *Sluice) Close() {
	s.Kill()
	os.RemoveAll(s.Dir)
}

// Poll calls check until it returns nil. It is for what announces no event, such as a count in the API.
// If ctx ends first, the error includes check's last.
func Poll(ctx context.Context, check func() error) error {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	var last error
	for {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return fmt.Errorf("%w (gave up: %w)", last, context.Cause(ctx))
		}
	}
}
