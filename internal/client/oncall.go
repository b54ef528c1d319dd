package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// timeParam is empty for the zero time.
func timeParam(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// SLAReport says how long the tickets that were resolved took.
func (c *Client) SLAReport(ctx context.Context, r wire.SLARequest) (wire.SLAReport, error) {
	return call[wire.SLAReport](ctx, c, request{method: http.MethodGet, path: "/v1/reports/sla",
		query: params("policy", r.Policy, "since", timeParam(r.Since), "until", timeParam(r.Until), "by", r.By)})
}

// People lists everyone who can be on call.
func (c *Client) People(ctx context.Context) (wire.PersonList, error) {
	return call[wire.PersonList](ctx, c, request{method: http.MethodGet, path: "/v1/people"})
}

// Schedules lists every schedule, with who is on call now.
func (c *Client) Schedules(ctx context.Context) (wire.ScheduleList, error) {
	return call[wire.ScheduleList](ctx, c, request{method: http.MethodGet, path: "/v1/schedules"})
}

func schedulePath(schedule string) string { return "/v1/schedules/" + wire.PathSegment(schedule) }

// OnCall says who is on call at a time, or with the zero time now.
func (c *Client) OnCall(ctx context.Context, schedule string, at time.Time) (wire.OnCall, error) {
	return call[wire.OnCall](ctx, c, request{method: http.MethodGet, path: schedulePath(schedule), query: params("at", timeParam(at))})
}

// Shifts lists a schedule's shifts and gaps. A zero time stands for the server's default.
func (c *Client) Shifts(ctx context.Context, schedule string, from, until time.Time) (wire.ShiftList, error) {
	return call[wire.ShiftList](ctx, c, request{method: http.MethodGet, path: schedulePath(schedule) + "/shifts",
		query: params("from", timeParam(from), "until", timeParam(until))})
}

// Overrides lists a schedule's overrides.
func (c *Client) Overrides(ctx context.Context, schedule string) (wire.OverrideList, error) {
	return call[wire.OverrideList](ctx, c, request{method: http.MethodGet, path: schedulePath(schedule) + "/overrides"})
}

// AddOverride puts someone on call, and returns the override with its id. Set its From, so that a retry adds no second one.
func (c *Client) AddOverride(ctx context.Context, schedule string, o wire.Override) (wire.Override, error) {
	body, err := json.Marshal(o)
	if err != nil {
		return wire.Override{}, err
	}
	return call[wire.Override](ctx, c, request{method: http.MethodPost, path: schedulePath(schedule) + "/overrides", contentType: "application/json", body: body})
}

// DeleteOverride removes an override, and returns it.
func (c *Client) DeleteOverride(ctx context.Context, schedule, id string) (wire.Override, error) {
	return call[wire.Override](ctx, c, request{method: http.MethodDelete, path: schedulePath(schedule) + "/overrides/" + wire.PathSegment(id)})
}
