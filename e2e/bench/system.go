package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// settings say how a system is run.
type settings struct {
	binary    string // of Sluice
	serveArgs []string
	// fsyncDelay is added to each fsync of each process, the peers' included.
	fsyncDelay time.Duration
	// profilePath starts the names of the CPU profiles to save, if any.
	profilePath string
}

// A system is what one run of a trial measures: some processes, and the way into them.
type system struct {
	settings
	processes []*harness.Process
	sluices   []*harness.Sluice // the first has ingest
	database  *harness.Process  // PostgreSQL, whose children do its work
	send      sender
	profiler  profiler
	cleanups  []func()
}

// close ends the system, and returns a trial's error with the logs added.
func (s *system) close(err error) error {
	err = errors.Join(err, s.stopProfile())
	httpClient.CloseIdleConnections()
	for _, p := range slices.Backward(s.processes) {
		if log := p.Log(); err != nil && log != "" {
			err = fmt.Errorf("%w\nlog of %v:\n%s", err, p.Args, log[max(0, len(log)-4096):])
		}
		// Killed outright, PostgreSQL would leave its shared memory behind.
		if p == s.database && p.Signal(syscall.SIGQUIT) == nil {
			<-p.Done()
		}
		p.Kill()
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return err
}

func (s *system) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// usage adds up the processes.
func (s *system) usage() (sum harness.Usage, err error) {
	for _, p := range s.processes {
		one, err := p.Usage()
		if err != nil {
			return sum, err
		}
		sum = harness.Usage{RSS: sum.RSS + one.RSS, PeakRSS: sum.PeakRSS + one.PeakRSS, CPU: sum.CPU + one.CPU}
	}
	if s.database != nil {
		backends, err := inspect(s.database.PID()).Children()
		if err != nil {
			return sum, err
		}
		for _, backend := range backends {
			sum.CPU += cpuTime(backend)
		}
	}
	return sum, nil
}

func inspect(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

// cpuTime is 0 for a process that has ended.
func cpuTime(p *process.Process) time.Duration {
	times, err := p.Times()
	if err != nil {
		return 0
	}
	return time.Duration((times.User + times.System) * float64(time.Second))
}

func (s *system) api() *harness.Sluice { return s.sluices[0] }

// serve adds a Sluice to the system, and waits until it is ready.
func (s *system) serve(ctx context.Context, o harness.Options) error {
	if o.Binary = s.binary; len(s.sluices) == 0 {
		o.Args = slices.Concat(o.Args, s.serveArgs)
	}
	if s.profilePath != "" {
		address, err := harness.FreeAddress()
		if err != nil {
			return err
		}
		o.Args, s.profiler.addresses = append(o.Args, "--pprof", address), append(s.profiler.addresses, address)
	}
	sluice, err := harness.New(o)
	if err != nil {
		return err
	}
	s.sluices = append(s.sluices, sluice)
	s.onClose(sluice.Close)
	if err := s.launch(&sluice.Process); err != nil {
		return err
	}
	return sluice.WaitReady(ctx)
}

func (s *system) launch(p *harness.Process) error {
	if err := s.delayFsyncs(p).Launch(); err != nil {
		return err
	}
	s.processes = append(s.processes, p)
	return nil
}

// delayFsyncs puts p under strace, which holds up each of its fsyncs and stops no other call.
func (s *system) delayFsyncs(p *harness.Process) *harness.Process {
	if s.fsyncDelay > 0 {
		// With -D the tracer steps aside, so that the process that is measured and killed is p's own.
		p.Wrapper = []string{"strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", os.DevNull, "-e", "trace=fsync,fdatasync",
			"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_enter=%d", s.fsyncDelay.Microseconds())}
	}
	return p
}

// slowDiskAbsence says why fsyncs cannot be delayed, or is "".
func slowDiskAbsence() string {
	if _, err := exec.LookPath("strace"); err != nil {
		return "it needs strace"
	}
	return ""
}

func (s *system) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err == nil {
		s.onClose(func() { os.RemoveAll(dir) })
	}
	return dir, err
}
