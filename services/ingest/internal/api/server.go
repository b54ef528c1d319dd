// Package api is ingest's HTTP API. It stores through the intake, asks the shards' owners for the rest,
// and keeps no state but the memory that request bodies hold.
package api

import (
	"cmp"
	"context"
	_ "embed" // for the OpenAPI document
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/acklink"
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

// Server is the API's handler.
type Server struct {
	Options
	env         *service.Env
	mux         *http.ServeMux
	tokens      *access.Tokens
	throttle    access.Throttle
	audit       *audit.Log // nil for [broker.ErrNoAudit]
	bodies      *bodies
	routingKeys routingKeys

	messages, commands, controls, events, acks *intake.Door

	inProgress *semaphore.Weighted
	parsing    sync.Mutex // held over a config file, whose tree can take a hundred times its size
	closed     atomic.Bool
}

// endpoint is one call of the API. An error from serve is answered as a problem.
type endpoint struct {
	pattern string
	needs   access.Rule
	// params are the query parameters that it takes. A public one ignores the query, to which mail services add.
	params []string
	serve  func(*Server, *call) error
}

var endpoints = []endpoint{
	{"POST /v1/messages", access.Send, []string{"partial"}, (*Server).postMessages},
	{"POST /v1/messages/check", access.Send, nil, (*Server).checkMessages},
	{"POST /v1/routes/{route}/messages", access.Send, nil, (*Server).postRawMessage},
	{"POST /v1/topics/{topic}/messages", access.Send, nil, (*Server).postRawMessage},
	{"POST /v1/tickets", access.Command, []string{"partial"}, (*Server).postCommands},
	{"GET /v1/status", access.ReadDeployment, nil, (*Server).getStatus},
	{"PUT /v1/config", access.Administer, []string{"dry_run", "file"}, (*Server).putConfig},
	{"GET /v1/routes", access.Read, []string{"name", "tenant", "trouble", "last_hour", "limit", "after"}, (*Server).listRoutes},
	{"GET /v1/routes/{route}", access.ReadRoute, []string{"last_hour"}, (*Server).getRoute},
	{"PUT /v1/routes/{route}", access.Configure, nil, (*Server).putRoute},
	{"PATCH /v1/routes/{route}", access.ConfigureRoute, nil, (*Server).patchRoute},
	{"POST /v1/routes/{route}/test", access.ConfigureRoute, nil, (*Server).testRoute},
	{"POST /v1/routes/{route}/secret", access.ConfigureRoute, nil, (*Server).rotateSecret},
	{"DELETE /v1/routes/{route}", access.ConfigureRoute, []string{"backlog"}, (*Server).deleteRoute},
	{"POST /v1/routes/{route}/pause", access.OperateRoute, nil, (*Server).pauseRoute},
	{"POST /v1/routes/{route}/resume", access.OperateRoute, nil, (*Server).resumeRoute},
	{"POST /v1/routes/{route}/enable", access.OperateRoute, nil, (*Server).enableRoute},
	{"POST /v1/routes/{route}/retry", access.OperateRoute, nil, (*Server).retryNow},
	{"DELETE /v1/routes/{route}/messages", access.OperateRoute, []string{"all", "tag", "to", "since", "until"}, (*Server).cancelMessages},
	{"GET /v1/routes/{route}/messages", access.ReadRoute, []string{"state", "to", "tag", "id", "limit", "after"}, (*Server).listMessages},
	{"GET /v1/routes/{route}/messages/{id...}", access.ReadRoute, []string{"to", "brief"}, (*Server).getMessage},
	{"POST /v1/routes/{route}/messages/{id}/resend", access.OperateRoute, []string{"to"}, (*Server).resendMessage},
	{"GET /v1/history", access.Read, []string{"route", "tenant", "to", "id", "webhook_id", "tag", "outcome", "since", "until", "limit", "after", "newer_than"}, (*Server).getHistory},
	{"DELETE /v1/routes/{route}/messages/{id...}", access.OperateRoute, []string{"to"}, (*Server).cancelMessage},
	{"GET /v1/routes/{route}/dead", access.ReadRoute, []string{"limit", "after"}, (*Server).listDead},
	{"POST /v1/routes/{route}/dead/replay", access.OperateRoute, nil, (*Server).replayDead},
	{"POST /v1/routes/{route}/dead/drop", access.OperateRoute, nil, (*Server).dropDead},
	{"POST /v1/dead/replay", access.Operate, nil, (*Server).replayRoutes},
	{"GET /v1/tickets", access.Read, []string{"policy", "state", "level", "limit", "after"}, (*Server).listTickets},
	{"GET /v1/tickets/{policy}/{key...}", access.Read, nil, (*Server).getTicket},
	{"GET /v1/policies", access.Read, nil, (*Server).listPolicies},
	{"GET /v1/reports/sla", access.Read, []string{"policy", "since", "until", "by"}, (*Server).getSLAReport},
	{"GET /v1/people", access.ReadDeployment, nil, (*Server).listPeople},
	{"GET /v1/schedules", access.ReadDeployment, nil, (*Server).listSchedules},
	{"GET /v1/schedules/{schedule}", access.ReadDeployment, []string{"at"}, (*Server).getSchedule},
	{"GET /v1/schedules/{schedule}/shifts", access.ReadDeployment, []string{"from", "until"}, (*Server).listShifts},
	{"GET /v1/schedules/{schedule}/overrides", access.ReadDeployment, nil, (*Server).listOverrides},
	{"POST /v1/schedules/{schedule}/overrides", access.OperateDeployment, nil, (*Server).postOverride},
	{"DELETE /v1/schedules/{schedule}/overrides/{id}", access.OperateDeployment, nil, (*Server).deleteOverride},
	{"GET /v1/token", access.AnyToken, nil, (*Server).getToken},
	{"POST /v1/tenants/{tenant}/tokens", access.ConfigureDeployment, nil, (*Server).issueToken},
	{"DELETE /v1/tenants/{tenant}/tokens", access.ConfigureDeployment, nil, (*Server).revokeTokens},
	{"GET /v1/audit", access.ReadDeployment, []string{"token", "tenant", "route", "limit", "after"}, (*Server).getAudit},
	{"GET " + acklink.CalendarPath + "{person}/{file}", access.Public, nil, (*Server).getCalendar},
	{"POST /v2/enqueue", access.Public, nil, (*Server).enqueueEvent},
	{"POST /v2/change/enqueue", access.Public, nil, (*Server).enqueueChange},
	{"GET " + acklink.Path + "{token}", access.Public, nil, (*Server).showAck},
	{"POST " + acklink.Path + "{token}", access.Public, nil, (*Server).postAck},
	{"GET /openapi.json", access.Public, nil, (*Server).getOpenAPI},
}

// New returns the API of one replica.
func New(env *service.Env, o Options) *Server {
	in := o.Intake
	s := &Server{
		Options: o, env: env, mux: http.NewServeMux(), bodies: newBodies(env.Memory),
		messages: in.Door(intake.Messages, intake.ViaHTTP), commands: in.Door(intake.Commands, intake.ViaHTTP),
		controls: in.Door(intake.Controls, intake.ViaHTTP), events: in.Door(intake.Commands, intake.ViaPagerDuty),
		acks: in.Door(intake.Commands, intake.ViaAckLink), inProgress: semaphore.NewWeighted(maxRequests),
	}
	s.tokens = access.NewTokens(access.Options{
		Token: o.Token, SendToken: o.SendToken, PublicURL: env.PublicURL(), Key: env.Broker.Key, Config: env.Config, Clock: env.Clock, Log: env.Log,
	})
	if env.Broker.Audit != nil {
		s.audit = audit.New(env.Broker.Audit, env.Store().Audit)
	}
	for _, e := range endpoints {
		s.mux.Handle(e.pattern, s.handler(e))
	}
	s.mux.HandleFunc("GET /{$}", console.Serve)
	s.mux.HandleFunc("GET "+console.PortalPath, console.Portal(o.PortalOrigins))
	s.mux.HandleFunc("GET "+console.Path, console.Serve)
	s.mux.Handle("/", s.handler(endpoint{needs: access.Public, serve: (*Server).unmatched}))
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
				s.Intake.Refused(p.Code, 1)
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
		return e.serve(s, c)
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
		if err := s.checkSees(c, c.r.PathValue("route")); err != nil {
			return err
		}
	}
	if e.needs.Changes() {
		c.succeeded = s.record
	}
	return e.serve(s, c)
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

func (s *Server) getOpenAPI(c *call) error {
	c.send(http.StatusOK, jsonType, openAPI)
	return nil
}
