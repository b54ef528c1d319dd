package app

import (
	"context"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/services/dispatcher"
)

// settleTimeout is real time, and only ends a test that would otherwise hang.
const settleTimeout = time.Minute

// Simulation runs a process on a clock that its caller moves, with a stand-in for every receiver, and with no fsync.
type Simulation struct {
	Clock   *clock.Manual
	StandIn dispatcher.StandIn
}

func (s Simulation) platform() platform {
	return platform{clock: s.Clock, embed: broker.EmbedWithoutFsync, runDispatcher: func(ctx context.Context, env *service.Env, o dispatcher.Options) error {
		return dispatcher.RunSimulated(ctx, env, o, s.StandIn)
	}}
}

// Simulated is a running process of a [Simulation].
type Simulated struct{ *App }

// Start is like the function of that name.
func (s Simulation) Start(ctx context.Context, o Options) (Simulated, error) {
	a, err := s.platform().start(ctx, o)
	return Simulated{a}, err
}

// Settle returns once nothing can happen before the clock moves. It waits for the services in the order in which work passes
// through them, so the process must run all four. Calls must take turns.
func (s Simulated) Settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := s.ingest.Settle(ctx); err != nil {
		return err
	}
	none := func(int) protocol.None { return protocol.None{} }
	if _, err := query.AskAll(ctx, s.Broker(), protocol.QueryEscalatorSettled, none); err != nil {
		return err
	}
	_, err := query.AskAll(ctx, s.Broker(), protocol.QueryDispatcherSettled, none)
	return err
}

// Names lists, in order, the routes or other entries of a kind that the config has, or has had.
func (s Simulated) Names(ctx context.Context, kind config.Kind) (names []string, err error) {
	keys, err := s.Broker().Config.Keys(ctx) // a removed entry keeps its key, with an empty value
	for _, key := range keys {
		if name, ok := strings.CutPrefix(key, string(kind)+"."); ok {
			names = append(names, name)
		}
	}
	return names, err
}
