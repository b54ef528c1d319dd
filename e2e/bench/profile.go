package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// A profiler takes CPU profiles through --pprof. That takes a profile's length beforehand, but ends one early,
// and still sends it, when the client closes its half of the connection.
type profiler struct {
	addresses []string       // one for each Sluice
	running   []*net.TCPConn // the same, while a profile is taken
	saved     int
}

// startProfile starts to profile each Sluice, if profiles are wanted. They run until stopProfile, or the trial's end.
func (s *system) startProfile(ctx context.Context) error {
	p := &s.profiler
	for _, address := range p.addresses {
		// A process that has just been restarted does not listen yet.
		if err := harness.Poll(ctx, func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			p.running = append(p.running, conn.(*net.TCPConn))
			_, err = fmt.Fprintf(conn, "GET /debug/pprof/profile?seconds=86400 HTTP/1.1\r\nHost: %s\r\n\r\n", address)
			return err
		}); err != nil {
			return fmt.Errorf("-profile: %w", err)
		}
	}
	return nil
}

// stopProfile saves the profiles that are being taken, each in a numbered file.
func (s *system) stopProfile() (err error) {
	p := &s.profiler
	for _, conn := range p.running {
		p.saved++
		if failure := saveProfile(conn, fmt.Sprintf("%s-%d.pprof", s.profilePath, p.saved)); failure != nil {
			err = errors.Join(err, fmt.Errorf("-profile: %w", failure))
		}
	}
	p.running = nil
	return err
}

func saveProfile(conn *net.TCPConn, path string) error {
	defer conn.Close()
	if err := errors.Join(conn.CloseWrite(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, profile)
	}
	return os.WriteFile(path, profile, 0o644)
}
