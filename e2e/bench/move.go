package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	exportSeconds unit = "s to export"
	importSeconds unit = "s to import"
	exportMB      unit = "MB to export"
	importMB      unit = "MB to import"
)

// move exports a backlog from an embedded store, imports it into one with more shards, and finds it all there.
func move(w work) measurement {
	return func(ctx context.Context, s *system) (got figures, err error) {
		to := s.newSink(w.messages)
		if err := sluice(oneProcess, bulk, single)(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		server := s.api()
		if err := fillPaused(ctx, server, w, 0); err != nil {
			return nil, err
		}
		if err := server.Stop(); err != nil {
			return nil, err
		}
		file, moved := filepath.Join(server.Dir, "store.sluice"), filepath.Join(server.Dir, "moved")
		for _, step := range []struct {
			args         []string
			time, memory unit
		}{
			{[]string{"export", "--data", server.Data, file}, exportSeconds, exportMB},
			{[]string{"import", "--data", moved, "--shards", "8", file}, importSeconds, importMB},
		} {
			start := time.Now()
			peak, err := runToEnd(ctx, s.delayFsyncs(server.CLI(step.args...)))
			if err != nil {
				return nil, err
			}
			got = append(got, figure{time.Since(start).Seconds(), step.time}, figure{megabytes(peak), step.memory})
		}
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		server.Args[slices.Index(server.Args, server.Data)] = moved
		if err := server.Restart(ctx); err != nil {
			return nil, err
		}
		status, err := server.WaitRoute(ctx, w.route(0), func(wire.RouteStatus) bool { return true })
		if err == nil && status.Waiting != int64(w.messages) {
			err = fmt.Errorf("of %d messages, %d wait after the move", w.messages, status.Waiting)
		}
		return append(got, figure{megabytes(info.Size()), "MB in the file"}), err
	}
}
