package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
)

const (
	// checkEvery is how often the server is checked, and how often a disk that has failed it is tried.
	checkEvery = time.Second
	// hungAfter is how long a server whose disk works may leave a check unanswered.
	hungAfter = 30 * time.Second
	// trialBytes is what the disk must take before the store is opened again.
	trialBytes = 4 << 20
)

var errHung = errors.New("it has locked up")

// Supervise restarts the server after a failed write, as soon as the disk takes writes again, until ctx ends. NATS refuses all
// further writes to such a stream until it is reopened. Clients reconnect, as they would to any server that restarts.
//
// A write that fails while a log is being cut deadlocks the server, which then cannot even be shut down. Supervise
// reports that as [health.NeedsRestart], and returns.
func (e *Embedded) Supervise(ctx context.Context, monitor *health.Monitor) {
	s := supervisor{Embedded: e, work: monitor.Watch(storePart, "the embedded NATS")}
	for clock.Pause(ctx, checkEvery) == nil && s.step() {
	}
}

type supervisor struct {
	*Embedded
	work *health.Work
	// result is that of a check that has not ended.
	result     chan error
	checkBegan time.Time
	diskFailed bool
	restartErr error // why the last restart failed
}

func (s *supervisor) step() (again bool) {
	fault := s.restartErr
	if fault == nil {
		fault = s.check()
	}
	if fault == nil {
		s.diskFailed = false
		s.work.Moved()
		return true
	}
	if err := s.tryDisk(); err != nil {
		s.diskFailed = true
		s.work.Stopped(health.Halted, fmt.Errorf("its disk takes no writes: %w. It recovers by itself once there is room", err))
		return true
	}
	if !errors.Is(fault, errHung) {
		s.work.Stopped(health.Halted, fault)
		s.opts.Log.Warn("restarting the embedded NATS", "reason", fault)
		s.restartErr = s.restart()
		if !errors.Is(s.restartErr, errHung) {
			return true
		}
	} else if !s.diskFailed && time.Since(s.checkBegan) < hungAfter {
		s.work.Waiting(errors.New("it does not answer")) // its disk may only be slow
		return true
	}
	s.work.Stopped(health.NeedsRestart, errHung)
	return false
}

// check is writeFault, or errHung while that does not return.
func (s *supervisor) check() error {
	if s.result == nil {
		result := make(chan error, 1)
		go func() { result <- s.writeFault() }()
		s.result, s.checkBegan = result, time.Now()
	}
	select {
	case fault := <-s.result:
		s.result = nil
		return fault
	case <-time.After(checkEvery):
		return errHung
	}
}

// writeFault returns the error that keeps the server from writing, or nil.
func (e *Embedded) writeFault() error {
	s := e.server.Load()
	if !s.JetStreamEnabled() {
		return errors.New("JetStream has shut itself down")
	}
	for _, fault := range s.Healthz(&server.HealthzOptions{Details: true}).Errors {
		if strings.Contains(fault.Error, "write error") {
			return errors.New(fault.Error)
		}
	}
	return nil
}

func (e *Embedded) tryDisk() error {
	path := filepath.Join(e.opts.Dir, "trial")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, trialBytes))
	return errors.Join(err, file.Close(), os.Remove(path))
}

// restart fails unless every stream has been opened again.
func (e *Embedded) restart() error {
	if err := e.stop(); err != nil {
		return err
	}
	if err := e.start(); err != nil {
		return err
	}
	if status := e.server.Load().Healthz(nil); status.Error != "" {
		return errors.New(status.Error)
	}
	return nil
}
