package api

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/oncall"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	day = 24 * time.Hour
	// defaultShifts is how far a list of shifts reaches unless it is told.
	defaultShifts   = 28 * day
	maxOverrideBody = 4 << 10
)

// onCallAPI shows people and schedules, and keeps overrides.
type onCallAPI struct {
	env *service.Env
}

// schedule returns the name in the path, with a config that has such a schedule, as of now on any replica.
func (a *onCallAPI) schedule(c *call) (name string, cfg *config.Snapshot, err error) {
	name, cfg = c.r.PathValue("schedule"), a.env.Config.Current()
	if cfg.Schedule(name) != nil {
		return name, cfg, nil
	}
	if err := a.env.Config.Sync(c.ctx); err != nil {
		return "", nil, err
	}
	if cfg = a.env.Config.Current(); cfg.Schedule(name) != nil {
		return name, cfg, nil
	}
	var known []string
	for other := range cfg.Schedules() {
		known = append(known, other)
	}
	return "", nil, problem.Unknown(wire.CodeNotFound, "schedule", name, known)
}

func (a *onCallAPI) listSchedules(c *call) error {
	cfg, now := a.env.Config.Current(), a.env.Clock.Now()
	list := wire.ScheduleList{Schedules: []wire.ScheduleStatus{}}
	for name, schedule := range cfg.Schedules() {
		list.Schedules = append(list.Schedules, wire.ScheduleStatus{Name: name, Zone: schedule.Zone, OnCall: cfg.OnCall(name).OnCall(now)})
	}
	return answer(c, http.StatusOK, list)
}

func (a *onCallAPI) getSchedule(c *call) error {
	at, err := c.time("at")
	if err != nil {
		return err
	}
	name, cfg, err := a.schedule(c)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, cfg.OnCall(name).OnCall(cmp.Or(at, a.env.Clock.Now())))
}

func (a *onCallAPI) listShifts(c *call) error {
	from, badFrom := c.time("from")
	until, badUntil := c.time("until")
	if err := cmp.Or(badFrom, badUntil); err != nil {
		return err
	}
	from = cmp.Or(from, a.env.Clock.Now().Truncate(time.Second))
	if until = cmp.Or(until, from.Add(defaultShifts)); !until.After(from) || until.Sub(from) > oncall.Horizon {
		return problem.Field(wire.CodeInvalid, "until", "must be after from, by %d days at most", oncall.Horizon/day)
	}
	name, cfg, err := a.schedule(c)
	if err != nil {
		return err
	}
	list := wire.ShiftList{Zone: cfg.Schedule(name).Zone}
	for shift := range cfg.OnCall(name).Shifts(from, until) {
		if list.Shifts = append(list.Shifts, shift); len(list.Shifts) == wire.MaxShifts {
			break
		}
	}
	return answer(c, http.StatusOK, list)
}

func (a *onCallAPI) listOverrides(c *call) error {
	name, cfg, err := a.schedule(c)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.OverrideList{Overrides: append([]wire.Override{}, cfg.Overrides(name)...)})
}

func (a *onCallAPI) postOverride(c *call) error {
	body, err := c.body(maxOverrideBody)
	if err != nil {
		return err
	}
	now := a.env.Clock.Now()
	override, err := wire.ParseOverride(intake.TrimBOM(body), now)
	if err != nil {
		return err
	}
	if err := a.env.Config.Sync(c.ctx); err != nil { // the person may have been added through another replica
		return err
	}
	name, cfg, err := a.schedule(c)
	if err != nil {
		return err
	}
	if cfg.Person(override.Person) == nil {
		return problem.Unknown(wire.CodeInvalid, "person", override.Person, cfg.PersonNames())
	}
	if override, err = a.env.Config.AddOverride(c.ctx, name, override, now); err != nil {
		return err
	}
	return answer(c, http.StatusCreated, override)
}

func (a *onCallAPI) deleteOverride(c *call) error {
	name, _, err := a.schedule(c)
	if err != nil {
		return err
	}
	id := c.r.PathValue("id")
	removed, err := a.env.Config.DeleteOverride(c.ctx, name, id)
	if errors.Is(err, configstore.ErrNoOverride) {
		return problem.New(wire.CodeNotFound, "the schedule %s has no override %q", name, wire.Clip(id, 64))
	} else if err != nil {
		return err
	}
	return answer(c, http.StatusOK, removed)
}
