// Package ingest is the service that takes work in and answers questions about it: the HTTP API, Sluice's
// NATS subjects, and the streams that routes name as their source. It writes to the main and commands logs,
// and keeps nothing of its own, so any number of replicas may run.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/api"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/natsin"
	"github.com/sluice/sluice/services/ingest/internal/source"
)

// stopGrace is how long what is in flight has to finish once ingest is told to stop.
const stopGrace = 5 * time.Second

// Options are ingest's own settings.
type Options struct {
	// Mount is given the handler of everything but the probes and metrics, once it can serve.
	// After Run has returned, the handler answers 503.
	Mount func(http.Handler)
	// Token may do anything, and SendToken only submit. With neither, the API is open to this machine.
	Token, SendToken string
	// PortalOrigins may show the portal in a frame.
	PortalOrigins []string
	// Guard checks the routes that are made through the API.
	Guard *guard.Guard
	// NewChecker is the dispatcher's, for finding out whether messages could be sent.
	NewChecker api.NewChecker
	// FreeDisk says how many bytes the store's disk, or a joined NATS, has left. It may be nil.
	FreeDisk func() (int64, error)
	Version  string
	// Fsync returns "confirmed", "unconfirmed" or "off". If it is nil, fsync is unconfirmed.
	Fsync func() string
	// Problems, if set, describes what is stuck in any process.
	Problems func() []string
}

// Veto refuses the removal of a policy that has unresolved tickets, naming their number. It needs the
// escalators: while one does not answer, it refuses with an error that matches query.ErrUnavailable.
func Veto(b *broker.Broker) configstore.Veto { return api.Veto(b) }

// Service is one replica of ingest.
type Service struct {
	env     *service.Env
	options Options
	// These are set by Run, before it reports ingest healthy.
	sources   *source.Sources
	listeners []*natsin.Listener
}

// New returns a service that has yet to Run.
func New(env *service.Env, o Options) *Service { return &Service{env: env, options: o} }

// Settle waits until all that was published to the subjects or to a source is stored or refused. The service must be
// running, and calls must take turns.
func (s *Service) Settle(ctx context.Context) error {
	err := s.sources.Settle(ctx)
	for _, listener := range s.listeners {
		err = errors.Join(err, listener.Settle(ctx))
	}
	return err
}

// Run serves until ctx ends. It then stops taking work, answers what is in flight, and returns.
func (s *Service) Run(ctx context.Context) error {
	env, o := s.env, s.options
	if o.Token != "" && o.Token == o.SendToken {
		return errors.New("--token and --send-token are the same, so a sender could do anything: give each its own")
	}
	// working ends a grace after ctx, so that what has been taken can still be stored.
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWork()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, stopWork) })()

	gate := admission.New(env, o.FreeDisk)
	in := intake.New(env, gate)
	workers.Go(func() { in.Run(working) })
	workers.Go(func() { gate.Run(working, env.Log) })
	if _, err := gate.Store(ctx); err != nil {
		return nil //nolint:nilerr // ctx has ended, which is a clean stop
	}
	env.Metrics.MustRegister(gate)
	defer env.Metrics.Unregister(gate)

	// The ways in close together, and before the workers.
	open, closeDoors := context.WithCancel(ctx)
	var doors sync.WaitGroup
	defer doors.Wait()
	defer closeDoors()
	closeLater := func(batches interface{ Close(context.Context) }) {
		doors.Go(func() {
			<-open.Done()
			batches.Close(working)
		})
	}

	sources := source.New(env, in)
	sources.Register(ctx)
	doors.Go(func() { sources.Run(open, working) })
	s.sources = sources
	for _, subjects := range natsin.AllSubjects {
		listener, err := natsin.Listen(working, env, in, subjects)
		if err != nil {
			return fmt.Errorf("subscribing to the %s subjects: %w", subjects, err)
		}
		closeLater(listener)
		s.listeners = append(s.listeners, listener)
	}
	// Once the server has answered, it knows of the subscriptions. If it is away, the client renews them.
	if err := env.Broker.Conn.FlushTimeout(stopGrace); err != nil {
		env.Log.Warn("NATS has not confirmed the subscriptions", "error", err)
	}
	server := api.New(env, api.Options{
		Intake: in, Gate: gate, Applied: sources.Register, SourceTroubles: sources.Troubles, NewChecker: o.NewChecker,
		Token: o.Token, SendToken: o.SendToken, PortalOrigins: o.PortalOrigins, Guard: o.Guard, Version: o.Version, Fsync: o.Fsync, Problems: o.Problems,
	})
	closeLater(server)
	o.Mount(server)
	env.Health.Set(string(wire.Ingest), nil)
	<-ctx.Done()
	return nil
}
