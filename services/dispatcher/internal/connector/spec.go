package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/pkg/wire"
)

// Spec is all that a connector is made from. Making one opens and resolves nothing, and cannot fail: what is
// wrong shows as a Fault at Send.
type Spec struct {
	Options
	RouteName string
	Route     *config.Route
	Config    *config.Connector
}

// NewSpec fills in the options' defaults.
func NewSpec(route string, r *config.Route, c *config.Connector, o Options) *Spec {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Stdout == nil {
		o.Stdout = os.Stdout
	}
	o.Namespace = cmp.Or(o.Namespace, wire.DefaultNamespace)
	return &Spec{o, route, r, c}
}

// AddressGuard returns the guard of the connector's connections, or nil if the route is the operator's own.
func (s *Spec) AddressGuard() *guard.Guard {
	if !s.Route.FromAPI {
		return nil
	}
	return cmp.Or(s.Guard, guard.New(nil))
}

// Deadline returns when a request that starts now times out.
func (s *Spec) Deadline() time.Time { return time.Now().Add(s.Config.Timeout()) }

// FailedBeforeGate is the outcome of having no connection, login or token.
func (s *Spec) FailedBeforeGate(ctx context.Context, kind Kind, err error, secrets redact.Redactor) Outcome {
	if _, refused := errors.AsType[*guard.RefusedError](err); refused {
		kind = Fault
	}
	if ctx.Err() != nil {
		kind = NotSent
	}
	return Failure(kind, s.Explain(ctx, err), secrets)
}

// Explain replaces the errors of a closed socket or a passed deadline with their cause.
func (s *Spec) Explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted: %w", context.Cause(ctx))
	case TimedOut(ctx, err):
		return fmt.Errorf("timed out after %s: %w", s.Config.Timeout(), err)
	}
	return err
}

// TimedOut reports whether err ended a wait for which there was no more time: a deadline has passed, or ctx has ended.
func TimedOut(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}
