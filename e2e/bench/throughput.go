package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// timed runs do, which says when the last of so many items was done, and gives their rate and cost.
func timed(ctx context.Context, s *system, items int, do func() (time.Time, error)) (figures, error) {
	runtime.GC() // of what the set-up left
	if err := s.startProfile(ctx); err != nil {
		return nil, err
	}
	before, err := s.usage()
	if err != nil {
		return nil, err
	}
	self := inspect(os.Getpid())
	refused, own, start := refusals.Load(), cpuTime(self), time.Now()
	end, err := do()
	if err != nil {
		return nil, err
	}
	own = cpuTime(self) - own
	after, err := s.usage()
	return figures{
		{float64(items) / end.Sub(start).Seconds(), perSecond},
		{(after.CPU - before.CPU).Seconds() * 1e6 / float64(items), cpuEach},
		{own.Seconds() * 1e6 / float64(items), "µs more to send and receive"},
		{megabytes(after.PeakRSS), peakMB},
		{float64(refusals.Load() - refused), "503s"},
	}, errors.Join(err, s.stopProfile())
}

// deliver submits messages, and waits until so many have arrived in all.
func deliver(ctx context.Context, submit submission, to *sink, arrivals int) (tally, error) {
	if err := submit(ctx); err != nil {
		return tally{}, err
	}
	return to.wait(ctx, arrivals)
}

// warmUp is how many messages go before the work, untimed, to open connections and warm each peer up.
func (w work) warmUp() int { return w.messages/20 + 1 }

// throughput times the work from its first byte sent to its last message received. Each subscriber's copy counts as a message.
func throughput(w work, setUp contender) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		warm, copies := w.warmUp(), max(w.subscribers, 1)
		to := s.newFanOutSink(warm+w.messages, w.subscribers)
		if err := setUp(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		submit := s.send(warm, warm+w.messages)
		before, err := deliver(ctx, s.send(0, warm), to, warm*copies)
		if err != nil {
			return nil, err
		}
		var after tally
		got, err := timed(ctx, s, w.messages*copies, func() (_ time.Time, err error) {
			after, err = deliver(ctx, submit, to, (warm+w.messages)*copies)
			return after.last, err
		})
		each := float64(w.messages*copies) / float64(after.requests-before.requests)
		return append(got, figure{each, perRequest}, figure{float64(after.repeats), "repeats"}), err
	}
}

const commandMB unit = "MB in the command"

// sendFile times `sluice send --file` on JSON lines, from its start to the last message received.
func sendFile(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to := s.newSink(w.messages)
		if err := sluice(oneProcess, bulk, bundled)(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		path := filepath.Join(s.api().Dir, "records.ndjson")
		if err := writeRecords(path, w); err != nil {
			return nil, err
		}
		var peak int64
		got, err := timed(ctx, s, w.messages, func() (_ time.Time, err error) {
			if peak, err = runToEnd(ctx, s.api().CLI("send", w.route(0), "--file", path, "--to", "{{.to}}")); err != nil {
				return time.Time{}, err
			}
			done, err := to.wait(ctx, w.messages)
			return done.last, err
		})
		return append(got, figure{megabytes(peak), commandMB}), err
	}
}

func writeRecords(path string, w work) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	var line []byte
	for n := range w.messages {
		line = append(appendNumber(line[:0], `{"to":"d`, w.destination(n)), `","body":`...)
		_, _ = out.Write(append(w.appendPayload(line, n), "}\n"...)) // Flush reports it
	}
	return out.Flush()
}

// runToEnd runs a command, and returns its peak memory as last seen before it ended.
func runToEnd(ctx context.Context, p *harness.Process) (peak int64, err error) {
	if err := p.Launch(); err != nil {
		return 0, err
	}
	defer p.Kill()
	for {
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-p.Done():
			if err := p.Wait(); err != nil {
				return 0, fmt.Errorf("%v: %w\n%s", p.Args, err, p.Log())
			}
			return peak, nil
		case <-time.After(20 * time.Millisecond):
			if usage, err := p.Usage(); err == nil { // it may just have ended
				peak = max(peak, usage.PeakRSS)
			}
		}
	}
}
