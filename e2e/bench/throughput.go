package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// timed runs do, which says when the last of so many items was done, and gives their rate and cost.
func timed(s *system, items int, do func() (time.Time, error)) (figures, error) {
	before, err := s.usage()
	if err != nil {
		return nil, err
	}
	refused, start := refusals.Load(), time.Now()
	end, err := do()
	if err != nil {
		return nil, err
	}
	got := figures{{float64(items) / end.Sub(start).Seconds(), perSecond}}
	if len(s.processes) == 0 {
		return got, nil
	}
	after, err := s.usage()
	return append(got,
		figure{(after.CPU - before.CPU).Seconds() * 1e6 / float64(items), cpuEach},
		figure{megabytes(after.PeakRSS), peakMB},
		figure{float64(refusals.Load() - refused), "503s"},
	), err
}

// deliver sends the messages from first to end, and waits until all up to end have arrived.
func deliver(ctx context.Context, send sender, to *sink, first, end int) (tally, error) {
	if err := send(ctx, first, end); err != nil {
		return tally{}, err
	}
	return to.wait(ctx, end)
}

// throughput times the work from its first byte sent to its last message received. A twentieth as much
// goes before, untimed, to open connections and warm each peer up.
func throughput(w work, setUp contender) measurement {
	return func(ctx context.Context) (_ figures, err error) {
		warm := w.messages/20 + 1
		to := newSink(warm + w.messages)
		defer to.close()
		var s system
		defer s.close(&err)
		if err := setUp(ctx, &s, w, to.url); err != nil {
			return nil, err
		}
		before, err := deliver(ctx, s.send, to, 0, warm)
		if err != nil {
			return nil, err
		}
		var after tally
		got, err := timed(&s, w.messages, func() (_ time.Time, err error) {
			after, err = deliver(ctx, s.send, to, warm, warm+w.messages)
			return after.last, err
		})
		return append(got, figure{float64(w.messages) / float64(after.requests-before.requests), "a request"}, figure{float64(after.repeats), "repeats"}), err
	}
}

const firstTurn unit = "% gone by the last destination's first turn"

// drain times the sending of a backlog, and sees how long the unluckiest destination waits for its first turn.
func (b *bench) drain(w work) measurement {
	return func(ctx context.Context) (_ figures, err error) {
		to, err := newTimedSink(w.messages)
		if err != nil {
			return nil, err
		}
		defer to.close()
		var s system
		defer s.close(&err)
		if err := sluice(b.oneProcess, bulk, bundled)(ctx, &s, w, to.url); err != nil {
			return nil, err
		}
		if err := fillPaused(ctx, s.api(), w); err != nil {
			return nil, err
		}
		var done tally
		got, err := timed(&s, w.messages, func() (_ time.Time, err error) {
			if err = order(ctx, s.api(), w, "resume"); err == nil {
				done, err = to.wait(ctx, w.messages)
			}
			return done.last, err
		})
		if err != nil {
			return nil, err
		}
		return append(got, figure{float64(w.messages) / float64(done.requests), "a request"}, figure{goneByLastFirstTurn(w, to.times), firstTurn}), nil
	}
}

// goneByLastFirstTurn is the percentage of messages that had arrived when every destination had had one.
func goneByLastFirstTurn(w work, arrivals []int64) float64 {
	firsts := map[int]int64{}
	for n, at := range arrivals {
		if first, known := firsts[w.destination(n)]; !known || at < first {
			firsts[w.destination(n)] = at
		}
	}
	var last int64
	for _, at := range firsts {
		last = max(last, at)
	}
	gone := 0
	for _, at := range arrivals {
		if at <= last {
			gone++
		}
	}
	return 100 * float64(gone) / float64(len(arrivals))
}

const commandMB unit = "MB in the command"

// sendFile times `sluice send --file` on JSON lines, from its start to the last message received.
func (b *bench) sendFile(w work) measurement {
	return func(ctx context.Context) (_ figures, err error) {
		to := newSink(w.messages)
		defer to.close()
		var s system
		defer s.close(&err)
		if err := sluice(b.oneProcess, bulk, bundled)(ctx, &s, w, to.url); err != nil {
			return nil, err
		}
		path := filepath.Join(s.api().Dir, "records.ndjson")
		if err := writeRecords(path, w); err != nil {
			return nil, err
		}
		var peak int64
		got, err := timed(&s, w.messages, func() (_ time.Time, err error) {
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
