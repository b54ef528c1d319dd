package client

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// OnCall has the calls about people and their schedules.
type OnCall struct{ api *api }

func schedulePath(schedule string) string { return "/v1/schedules/" + wire.PathSegment(schedule) }

// Who says who is on call at a time, or with the zero time now.
func (o OnCall) Who(ctx context.Context, schedule string, at time.Time) (wire.OnCall, error) {
	return get[wire.OnCall](ctx, o.api, schedulePath(schedule), "at", timeParam(at))
}

// Schedules lists every schedule, with who is on call now.
func (o OnCall) Schedules(ctx context.Context) (wire.ScheduleList, error) {
	return get[wire.ScheduleList](ctx, o.api, "/v1/schedules")
}

// Shifts lists a schedule's shifts and gaps. Zero times stand for now, and 28 days later.
func (o OnCall) Shifts(ctx context.Context, schedule string, from, until time.Time) (wire.ShiftList, error) {
	return get[wire.ShiftList](ctx, o.api, schedulePath(schedule)+"/shifts", "from", timeParam(from), "until", timeParam(until))
}

// People lists everyone who can be on call.
func (o OnCall) People(ctx context.Context) (wire.PersonList, error) {
	return get[wire.PersonList](ctx, o.api, "/v1/people")
}

// Overrides lists a schedule's overrides.
func (o OnCall) Overrides(ctx context.Context, schedule string) (wire.OverrideList, error) {
	return get[wire.OverrideList](ctx, o.api, schedulePath(schedule)+"/overrides")
}

// AddOverride puts someone on call, and returns the override with its id. One that has no From is tried only once,
// as a retry would add a second.
func (o OnCall) AddOverride(ctx context.Context, schedule string, override wire.Override) (wire.Override, error) {
	return callWithJSON[wire.Override](ctx, o.api, request{method: http.MethodPost, path: schedulePath(schedule) + "/overrides", once: override.From.IsZero()}, override)
}

// DeleteOverride removes an override, and returns it.
func (o OnCall) DeleteOverride(ctx context.Context, schedule, id string) (wire.Override, error) {
	return call[wire.Override](ctx, o.api, request{method: http.MethodDelete, path: schedulePath(schedule) + "/overrides/" + wire.PathSegment(id)})
}
