package service

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/wire"
)

func TestAShardWhoseLoopHangsIsStuckAndThenNeedsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		monitor := health.New(slog.New(slog.DiscardHandler))
		// An owner that is not run answers nothing.
		s := &Shard{
			Owner: journal.NewOwner(journal.Shard{}, clock.System{}, journal.Hooks{}),
			env:   &Env{Health: monitor}, role: Role{Service: wire.Dispatcher}, recovered: make(chan struct{}),
		}
		go monitor.Run(ctx)
		go s.watchLoop(ctx)
		after := func(d time.Duration, says string, alive bool) {
			t.Helper()
			time.Sleep(d)
			if ready := monitor.Ready(); ready == nil || !strings.Contains(ready.Error(), says) || (monitor.Alive() == nil) != alive {
				t.Errorf("want %q and alive=%v, but: %v", says, alive, ready)
			}
		}
		after(time.Hour, "still recovering", true)
		close(s.recovered)
		after(15*time.Second, "loop does not answer", true)
		after(time.Minute, "until a restart", false)
		cancel()
	})
}
