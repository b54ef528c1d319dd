package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	stopTimeout = 30 * time.Second
	maxLog      = 1 << 20 // bytes of a child's output that are kept, from the end
)

// Process is a child that can be started again after it has ended. On Linux it dies with this process.
// One goroutine at a time may start and end it; the methods that only look are safe beside that.
type Process struct {
	Path string
	Args []string
	// Wrapper, if set, is a command that is given Path and Args, and becomes that program.
	Wrapper []string
	// Env is added to this process's environment, from which SLUICE_* variables are left out.
	Env []string
	Dir string
	// UID and GID, on Linux and if UID is not 0, are whom the child runs as.
	UID, GID int

	log tail
	mu  sync.Mutex
	run *run
}

// run is one life of a Process. err is set before done is closed.
type run struct {
	process *os.Process
	done    chan struct{}
	err     error
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// Launch starts the child, and does not wait for it to be ready.
func (p *Process) Launch() error {
	line := slices.Concat(p.Wrapper, []string{p.Path}, p.Args)
	cmd := exec.Command(line[0], line[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLUICE_") })
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = slices.Concat(inherited, p.Env), p.Dir, &p.log, &p.log
	cmd.SysProcAttr = childAttributes(p.UID, p.GID)
	r, started := &run{done: make(chan struct{})}, make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so hold on to that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.done)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	r.process = cmd.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run = r
	return nil
}

// PID is the id of the child that was launched last.
func (p *Process) PID() int { return p.current().process.Pid }

// Done is closed once the child that was launched last has ended.
func (p *Process) Done() <-chan struct{} { return p.current().done }

// Wait returns once the child has ended: nil for the exit status 0.
func (p *Process) Wait() error {
	r := p.current()
	<-r.done
	return r.err
}

// Await is [Poll], but gives up as soon as the child ends. Its error carries the log.
func (p *Process) Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(r *run) {
		select {
		case <-r.done:
			cancel(fmt.Errorf("%s ended: %v", p.Path, r.err)) //nolint:errorlint // r.err may be nil
		case <-ctx.Done():
		}
	}(p.current())
	if err := Poll(ctx, check); err != nil {
		return fmt.Errorf("%w\n%s", err, p.Log())
	}
	return nil
}

// Stop sends SIGTERM and waits. It fails unless the child exits with status 0 in good time.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.Done():
		return p.Wait()
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s was still running %v after SIGTERM", p.Path, stopTimeout)
	}
}

// Kill sends SIGKILL and waits. It does nothing to a child that is not running.
func (p *Process) Kill() {
	if r := p.current(); r != nil {
		_ = r.process.Kill() // fails only if it has ended
		<-r.done
	}
}

// Signal sends the child a signal.
func (p *Process) Signal(s os.Signal) error { return p.current().process.Signal(s) }

// Freeze suspends the child, as a stalled machine would.
func (p *Process) Freeze() error { return p.inspect().Suspend() }

// Thaw undoes Freeze.
func (p *Process) Thaw() error { return p.inspect().Resume() }

func (p *Process) inspect() *process.Process { return &process.Process{Pid: int32(p.PID())} }

// Log returns the end of what the child wrote to stdout and stderr, over all its lives.
func (p *Process) Log() string { return p.log.String() }

// Usage is what a running child has used since it was launched.
type Usage struct {
	// RSS and PeakRSS are in bytes. PeakRSS is 0 where the system does not keep it.
	RSS, PeakRSS int64
	CPU          time.Duration
}

// Usage measures the running child.
func (p *Process) Usage() (Usage, error) {
	child := p.inspect()
	memory, err := child.MemoryInfo()
	if err != nil {
		return Usage{}, err
	}
	times, err := child.Times()
	if err != nil {
		return Usage{}, err
	}
	peak, err := peakRSS(p.PID())
	return Usage{int64(memory.RSS), peak, time.Duration((times.User + times.System) * float64(time.Second))}, err
}

// tail keeps at least the last maxLog bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, b...); len(t.text) > 2*maxLog {
		t.text = slices.Clone(t.text[len(t.text)-maxLog:])
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
