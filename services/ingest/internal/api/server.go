// Package api is ingest's HTTP API. It stores through the intake, asks the shards' owners for the rest,
// and keeps no state but the memory that request bodies hold.
package api

import (
	"cmp"
	"context"
	_ "embed" // for the OpenAPI document
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/audit"
	"github.com/sluice/sluice/services/ingest/internal/console"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// maxRequests bounds the requests in progress. Past it they are answered 503.
const maxRequests = 16 << 10

//go:embed openapi.json
var openAPI []byte

// Options are the parts and settings that the API needs beyond the service's.
type Options struct {
	Intake *intake.Intake
	Gate   *admission.Gate
	// Applied is called after each change of the config that may concern a source, before it is answered.
	Applied          func(context.Context)
	SourceTroubles   SourceTroubles
	NewChecker       NewChecker
	Token, SendToken string
	PortalOrigins    []string
	Guard            *guard.Guard
	Version          string
	Fsync            func() string
	Problems         func() []string
}

// Server is the API's handler. It does what all calls share: it limits, identifies and audits them.
// The parts that serve each resource are in [Server.endpoints].
type Server struct {
	mux         *http.ServeMux
	intake      *intake.Intake
	tokens      *access.Tokens
	routingKeys *routingKeys
	throttle    access.Throttle
	routes      routeFinder
	audit       *auditAPI
	bodies      *bodyMemory

	inProgress *semaphore.Weighted
	closed     atomic.Bool
}

// New returns the API of one replica.
func New(env *service.Env, o Options) *Server {
	s := &Server{
		mux: http.NewServeMux(), intake: o.Intake, routes: routeFinder{env}, audit: &auditAPI{env: env},
		bodies: newBodyMemory(env.Memory), routingKeys: &routingKeys{log: env.Log}, inProgress: semaphore.NewWeighted(maxRequests),
	}
	s.tokens = access.NewTokens(access.Options{
		Token: o.Token, SendToken: o.SendToken, PublicURL: env.PublicURL(), Key: env.Broker.Key, Config: env.Config, Clock: env.Clock, Log: env.Log,
	})
	if env.Broker.Audit != nil {
		s.audit.log = audit.New(env.Broker.Audit, env.Store().Audit)
	}
	for _, e := range s.endpoints(env, o) {
		s.mux.Handle(e.pattern, s.handler(e))
	}
	s.mux.HandleFunc("GET /{$}", console.Serve)
	s.mux.HandleFunc("GET "+console.PortalPath, console.Portal(o.PortalOrigins))
	s.mux.HandleFunc("GET "+console.Path, console.Serve)
	s.mux.Handle("/", s.handler(endpoint{needs: access.Public, serve: s.unmatched}))
	s.routingKeys.unusable(env.Config.Current()) // logs them, before an alert finds out
	return s
}

// ServeHTTP implements [http.Handler]. It extends the server's ReadTimeout and WriteTimeout while a large
// transfer makes progress, and relies on them otherwise.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

func (s *Server) handler(e endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{w: w, r: r, ctx: r.Context(), bodies: s.bodies}
		defer c.release()
		if err := s.serve(e, c); err != nil {
			p := problem.Of(err)
			if e.needs.Submits() {
				s.intake.Refused(p.Code, 1)
			}
			c.fail(p)
		}
	}
}

func (s *Server) serve(e endpoint, c *call) (err error) {
	if s.closed.Load() {
		return problem.New(wire.CodeUnavailable, "this replica is shutting down")
	}
	if !s.inProgress.TryAcquire(1) {
		return problem.New(wire.CodeBusy, "too many requests are in progress")
	}
	defer s.inProgress.Release(1)
	if e.needs.IsPublic() {
		return e.serve(c)
	}
	if c.caller, err = s.tokens.Identify(c.r); err != nil {
		return err
	}
	if err := cmp.Or(e.needs.Check(c.caller), c.parseQuery(e.params)); err != nil {
		return err
	}
	leave, err := s.throttle.Enter(c.caller, e.needs, time.Now())
	if err != nil {
		return err
	}
	defer leave()
	if e.needs.NamesRoute() {
		if err := s.routes.checkSees(c, c.r.PathValue("route")); err != nil {
			return err
		}
	}
	if e.needs.Changes() {
		c.succeeded = s.audit.record
	}
	return e.serve(c)
}

// Close refuses new requests, and waits for those in progress, or until ctx ends.
func (s *Server) Close(ctx context.Context) {
	s.closed.Store(true)
	_ = s.inProgress.Acquire(ctx, maxRequests) // what is left fails when the intake stops
}

// unmatched answers as the mux would, but with a problem.
func (s *Server) unmatched(c *call) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		probe := *c.r
		probe.Method = method
		if _, pattern := s.mux.Handler(&probe); strings.HasPrefix(pattern, method) {
			allowed = append(allowed, method)
		}
	}
	path := wire.Clip(c.r.URL.Path, 200)
	if len(allowed) == 0 {
		return problem.New(wire.CodeNotFound, "there is nothing at %q; /openapi.json lists the calls", path)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem.WithStatus(http.StatusMethodNotAllowed, problem.New(wire.CodeInvalid, "%q takes %s", path, strings.Join(allowed, " or ")))
}

func getOpenAPI(c *call) error {
	c.send(http.StatusOK, jsonType, openAPI)
	return nil
}
