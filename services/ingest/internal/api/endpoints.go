package api

import (
	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

// endpoint is one call of the API. An error from serve is answered as a problem.
type endpoint struct {
	pattern string
	needs   access.Rule
	// params are the query parameters that it takes. A public one ignores the query, as mail services add to links.
	params []string
	serve  func(*call) error
}

// endpoints makes the parts that serve each resource, and returns their calls.
func (s *Server) endpoints(env *service.Env, o Options) []endpoint {
	var (
		in       = o.Intake
		finder   = routeFinder{env}
		controls = &controlSender{env: env, routes: finder, batches: in.BatchPool(intake.Controls, intake.ViaHTTP)}
		history  = &historyAPI{env: env, routes: finder}
		submit   = &submitAPI{
			env: env, routes: finder, intake: in, newChecker: o.NewChecker, audit: s.audit,
			messages: in.BatchPool(intake.Messages, intake.ViaHTTP), commands: in.BatchPool(intake.Commands, intake.ViaHTTP),
		}
		messages  = &messagesAPI{env: env, routes: finder, history: history, controls: controls, batches: submit.messages}
		routes    = &routesAPI{env: env, routes: finder, sourceTroubles: o.SourceTroubles}
		edit      = &routeEditAPI{env: env, routes: finder, controls: controls, guard: o.Guard, applied: o.Applied}
		operate   = &operateAPI{env: env, routes: finder, controls: controls}
		test      = &routeTestAPI{env: env, routes: finder, history: history, controls: controls, messages: messages}
		config    = &configAPI{env: env, applied: o.Applied, routingKeys: s.routingKeys}
		tickets   = &ticketsAPI{env: env}
		onCall    = &onCallAPI{env: env}
		tokens    = &tokensAPI{env: env, tokens: s.tokens}
		pagerDuty = &pagerDutyAPI{env: env, intake: in, batches: in.BatchPool(intake.Commands, intake.ViaPagerDuty), routingKeys: s.routingKeys}
		ack       = &ackAPI{env: env, intake: in, batches: in.BatchPool(intake.Commands, intake.ViaAckLink)}
		status    = &statusAPI{
			env: env, gate: o.Gate, version: o.Version, fsync: o.Fsync, problems: o.Problems, routingKeys: s.routingKeys, tokens: s.tokens,
		}
	)
	return []endpoint{
		{"POST /v1/messages", access.Send, []string{"partial"}, submit.postMessages},
		{"POST /v1/messages/check", access.Send, nil, submit.checkMessages},
		{"POST /v1/routes/{route}/messages", access.Send, nil, submit.postRawMessage},
		{"POST /v1/topics/{topic}/messages", access.Send, nil, submit.postRawMessage},
		{"POST /v1/tickets", access.Command, []string{"partial"}, submit.postCommands},
		{"GET /v1/status", access.ReadDeployment, nil, status.getStatus},
		{"PUT /v1/config", access.Administer, []string{"dry_run", "file"}, config.putConfig},
		{"GET /v1/routes", access.Read, []string{"name", "tenant", "trouble", "last_hour", "limit", "after"}, routes.listRoutes},
		{"GET /v1/routes/{route}", access.ReadRoute, []string{"last_hour"}, routes.getRoute},
		{"PUT /v1/routes/{route}", access.Configure, nil, edit.putRoute},
		{"PATCH /v1/routes/{route}", access.ConfigureRoute, nil, edit.patchRoute},
		{"POST /v1/routes/{route}/test", access.ConfigureRoute, nil, test.testRoute},
		{"POST /v1/routes/{route}/secret", access.ConfigureRoute, nil, edit.rotateSecret},
		{"DELETE /v1/routes/{route}", access.ConfigureRoute, []string{"backlog"}, edit.deleteRoute},
		{"POST /v1/routes/{route}/pause", access.OperateRoute, nil, operate.pauseRoute},
		{"POST /v1/routes/{route}/resume", access.OperateRoute, nil, operate.resumeRoute},
		{"POST /v1/routes/{route}/enable", access.OperateRoute, nil, operate.enableRoute},
		{"POST /v1/routes/{route}/retry", access.OperateRoute, nil, operate.retryNow},
		{"DELETE /v1/routes/{route}/messages", access.OperateRoute, []string{"all", "tag", "to", "since", "until"}, operate.cancelMessages},
		{"GET /v1/routes/{route}/messages", access.ReadRoute, []string{"state", "to", "tag", "id", "limit", "after"}, messages.listMessages},
		{"GET /v1/routes/{route}/messages/{id...}", access.ReadRoute, []string{"to", "brief"}, messages.getMessage},
		{"POST /v1/routes/{route}/messages/{id}/resend", access.OperateRoute, []string{"to"}, messages.resendMessage},
		{"GET /v1/history", access.Read, []string{"route", "tenant", "to", "id", "webhook_id", "tag", "outcome", "since", "until", "limit", "after", "newer_than"}, history.getHistory},
		{"DELETE /v1/routes/{route}/messages/{id...}", access.OperateRoute, []string{"to"}, messages.cancelMessage},
		{"GET /v1/routes/{route}/dead", access.ReadRoute, []string{"limit", "after"}, messages.listDead},
		{"POST /v1/routes/{route}/dead/replay", access.OperateRoute, nil, operate.replayDead},
		{"POST /v1/routes/{route}/dead/drop", access.OperateRoute, nil, operate.dropDead},
		{"POST /v1/dead/replay", access.Operate, nil, operate.replayRoutes},
		{"GET /v1/tickets", access.Read, []string{"policy", "state", "level", "limit", "after"}, tickets.listTickets},
		{"GET /v1/tickets/{policy}/{key...}", access.Read, nil, tickets.getTicket},
		{"GET /v1/policies", access.Read, nil, tickets.listPolicies},
		{"GET /v1/reports/sla", access.Read, []string{"policy", "since", "until", "by"}, tickets.getSLAReport},
		{"GET /v1/people", access.ReadDeployment, nil, onCall.listPeople},
		{"GET /v1/schedules", access.ReadDeployment, nil, onCall.listSchedules},
		{"GET /v1/schedules/{schedule}", access.ReadDeployment, []string{"at"}, onCall.getSchedule},
		{"GET /v1/schedules/{schedule}/shifts", access.ReadDeployment, []string{"from", "until"}, onCall.listShifts},
		{"GET /v1/schedules/{schedule}/overrides", access.ReadDeployment, nil, onCall.listOverrides},
		{"POST /v1/schedules/{schedule}/overrides", access.OperateDeployment, nil, onCall.postOverride},
		{"DELETE /v1/schedules/{schedule}/overrides/{id}", access.OperateDeployment, nil, onCall.deleteOverride},
		{"GET /v1/token", access.AnyToken, nil, tokens.getToken},
		{"POST /v1/tenants/{tenant}/tokens", access.ConfigureDeployment, nil, tokens.issueToken},
		{"DELETE /v1/tenants/{tenant}/tokens", access.ConfigureDeployment, nil, tokens.revokeTokens},
		{"GET /v1/audit", access.ReadDeployment, []string{"token", "tenant", "route", "limit", "after"}, s.audit.getAudit},
		{"GET " + acklink.CalendarPath + "{person}/{file}", access.Public, nil, onCall.getCalendar},
		{"POST /v2/enqueue", access.Public, nil, pagerDuty.enqueueEvent},
		{"POST /v2/change/enqueue", access.Public, nil, pagerDuty.enqueueChange},
		{"GET " + acklink.Path + "{token}", access.Public, nil, ack.showAck},
		{"POST " + acklink.Path + "{token}", access.Public, nil, ack.postAck},
		{"GET /openapi.json", access.Public, nil, getOpenAPI},
	}
}
