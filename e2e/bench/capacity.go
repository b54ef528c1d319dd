package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const recovery unit = "s until it sends again"

// backlog gives the dispatcher far more than its rate lets out; then kills and restarts its process, which is the layout's last.
func backlog(w work, start layout) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to := s.newSink(w.messages)
		if err := sluice(start, bulk, limited(100))(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		if err := fill(ctx, s.api(), w, 0); err != nil {
			return nil, err
		}
		dispatcher := s.sluices[len(s.sluices)-1]
		loaded, err := dispatcher.Usage()
		if err != nil {
			return nil, err
		}
		killed := time.Now()
		dispatcher.Kill()
		if err := dispatcher.Launch(); err != nil {
			return nil, err
		}
		// A request that was written just before the kill may still be on its way in.
		if err := errors.Join(s.startProfile(ctx), sleep(ctx, 100*time.Millisecond)); err != nil {
			return nil, err
		}
		if _, err := to.wait(ctx, to.count().arrived+1); err != nil {
			return nil, err
		}
		took := time.Since(killed)
		recovered, err := dispatcher.Usage()
		if err = errors.Join(err, s.stopProfile()); err != nil {
			return nil, err
		}
		status, err := s.api().WaitRoute(ctx, w.route(0), func(wire.RouteStatus) bool { return true })
		if err == nil && status.Waiting+status.Delivered != int64(w.messages) {
			err = fmt.Errorf("of %d messages, %d wait and %d are delivered after the restart", w.messages, status.Waiting, status.Delivered)
		}
		return figures{
			{megabytes(max(loaded.PeakRSS, recovered.PeakRSS)), peakMB}, {took.Seconds(), recovery},
			{megabytes(loaded.RSS), "MB loaded"}, {megabytes(recovered.RSS), "MB recovered"},
		}, err
	}
}

const idleWrites unit = "bytes written a second"

// idle delivers the work, lets the process settle, and then watches it do nothing for that long.
func idle(w work, length time.Duration) measurement {
	const settle = 3 * time.Second
	return func(ctx context.Context, s *system) (figures, error) {
		to := s.newSink(w.messages)
		if err := sluice(oneProcess, bulk, bundled)(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		if _, err := deliver(ctx, s.send(0, w.messages), to, w.messages); err != nil {
			return nil, err
		}
		return watchIdle(ctx, s, s.api(), settle, length)
	}
}

// watchIdle gives what a process writes to disk and what CPU it uses, after it has had time to settle.
func watchIdle(ctx context.Context, s *system, sluice *harness.Sluice, settle, length time.Duration) (figures, error) {
	if err := errors.Join(sleep(ctx, settle), s.startProfile(ctx)); err != nil {
		return nil, err
	}
	p := inspect(sluice.PID())
	before, err := p.IOCounters()
	if err != nil {
		return nil, err
	}
	cpu := cpuTime(p)
	if err := sleep(ctx, length); err != nil {
		return nil, err
	}
	cpu = cpuTime(p) - cpu
	after, err := p.IOCounters()
	if err != nil {
		return nil, err
	}
	written := float64(after.DiskWriteBytes - before.DiskWriteBytes)
	return figures{{written / length.Seconds(), idleWrites}, {100 * cpu.Seconds() / length.Seconds(), idleCPU}}, s.stopProfile()
}

const assets unit = "streams and consumers"

// manyRoutes delivers the work through all its routes, and sees what they cost.
func manyRoutes(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to := s.newSink(w.messages)
		start := time.Now()
		if err := sluice(oneProcess, bulk, limited(100))(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		ready := time.Now()
		done, err := deliver(ctx, s.send(0, w.messages), to, w.messages)
		if err != nil {
			return nil, err
		}
		var account *jetstream.AccountInfo
		if err := withJetStream(s.api().NATSURL, func(js jetstream.JetStream) (err error) {
			account, err = js.AccountInfo(ctx)
			return err
		}); err != nil {
			return nil, err
		}
		usage, err := s.usage()
		return figures{
			{megabytes(usage.PeakRSS), peakMB}, {float64(account.Streams + account.Consumers), assets},
			{ready.Sub(start).Seconds(), "s to start"}, {float64(w.messages) / done.last.Sub(ready).Seconds(), perSecond},
		}, err
	}
}

const (
	diskGrowth   unit = "times the disk"
	memoryGrowth unit = "times the memory"
)

// soak keeps one route at full load, while a trickle goes to another that never delivers, so that live
// messages lie all through the logs. The stuck route's receiver hangs. Growth is the peak in the last
// third of the time over that in the middle third.
func soak(length time.Duration) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		// The sender stays at most two steps ahead of the receiver: the backlog of a faster sender would rightly grow.
		const step, trickle, reports = 50_000, 10, 20
		w := usual(maxMessages).withRoutes(8)
		stuck := usual(maxMessages).withPrefix("stuck")
		to := s.newSink(w.messages)
		hole, err := s.newHole()
		if err != nil {
			return nil, err
		}
		if err := oneProcess(ctx, s, "routes:\n"+w.config(bundled, to.url)+stuck.config(single, hole.URL)); err != nil {
			return nil, err
		}
		var disk, memory [3]float64
		start, sent, reported := time.Now(), 0, time.Duration(0)
		for i := 0; time.Since(start) < length && sent+step <= w.messages; i++ {
			if err := errors.Join(bulk(stuck, s.api())(i*trickle, (i+1)*trickle)(ctx), bulk(w, s.api())(sent, sent+step)(ctx)); err != nil {
				return nil, err
			}
			if _, err := to.wait(ctx, sent); err != nil {
				return nil, err
			}
			sent += step
			usage, err := s.usage()
			if err != nil {
				return nil, err
			}
			elapsed, stored := time.Since(start), megabytes(folderSize(s.api().Data))
			third := min(2, int(3*elapsed/length))
			disk[third], memory[third] = max(disk[third], stored), max(memory[third], megabytes(usage.RSS))
			if elapsed-reported >= length/reports {
				reported = elapsed
				fmt.Fprintf(os.Stderr, "  %4.0f s: %d sent, %.0f MB on disk, %.0f MB in memory\n", elapsed.Seconds(), sent, stored, megabytes(usage.RSS))
			}
		}
		done, err := to.wait(ctx, sent)
		if err == nil && slices.Contains(disk[1:], 0) {
			err = errors.New("the run was too short to show a trend; raise -scale")
		}
		return figures{
			{float64(sent) / done.last.Sub(start).Seconds(), perSecond},
			{disk[2] / disk[1], diskGrowth}, {memory[2] / memory[1], memoryGrowth},
			{slices.Max(disk[:]), "MB on disk"}, {slices.Max(memory[:]), peakMB},
		}, err
	}
}

// folderSize adds up the files under dir, passing over those that are deleted meanwhile.
func folderSize(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
