package api

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/oncall"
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

// time reads a parameter in RFC 3339, or a date, which is its start in UTC. It is the zero time if absent.
func (c *call) time(name string) (time.Time, error) {
	text := c.query.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		// A query reads the plus of an offset as a space, which can mean nothing else here.
		t, err = wire.ParseTime(strings.ReplaceAll(text, " ", "+"))
	}
	if err != nil {
		return t, problem.Field(wire.CodeInvalid, name, "%v", err)
	}
	return t, wire.CheckTime(name, t)
}

// schedule returns the name in the path, with a config that has such a schedule, as of now on any replica.
func (s *Server) schedule(c *call) (name string, cfg *config.Snapshot, err error) {
	name, cfg = c.r.PathValue("schedule"), s.env.Config.Current()
	if cfg.Schedule(name) != nil {
		return name, cfg, nil
	}
	if err := s.env.Config.Sync(c.ctx); err != nil {
		return "", nil, err
	}
	if cfg = s.env.Config.Current(); cfg.Schedule(name) != nil {
		return name, cfg, nil
	}
	var known []string
	for other := range cfg.Schedules() {
		known = append(known, other)
	}
	return "", nil, problem.Unknown(wire.CodeNotFound, "schedule", name, known)
}

func (s *Server) listSchedules(c *call) error {
	cfg, now := s.env.Config.Current(), s.env.Clock.Now()
	list := wire.ScheduleList{Schedules: []wire.ScheduleStatus{}}
	for name, schedule := range cfg.Schedules() {
		list.Schedules = append(list.Schedules, wire.ScheduleStatus{Name: name, Zone: schedule.Zone, OnCall: cfg.OnCall(name).OnCall(now)})
	}
	return answer(c, http.StatusOK, list)
}

func (s *Server) getSchedule(c *call) error {
	at, err := c.time("at")
	if err != nil {
		return err
	}
	name, cfg, err := s.schedule(c)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, cfg.OnCall(name).OnCall(cmp.Or(at, s.env.Clock.Now())))
}

func (s *Server) listShifts(c *call) error {
	from, badFrom := c.time("from")
	until, badUntil := c.time("until")
	if err := cmp.Or(badFrom, badUntil); err != nil {
		return err
	}
	from = cmp.Or(from, s.env.Clock.Now().Truncate(time.Second))
	if until = cmp.Or(until, from.Add(defaultShifts)); !until.After(from) || until.Sub(from) > oncall.Horizon {
		return problem.Field(wire.CodeInvalid, "until", "must be after from, by %d days at most", oncall.Horizon/day)
	}
	name, cfg, err := s.schedule(c)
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

func (s *Server) listOverrides(c *call) error {
	name, cfg, err := s.schedule(c)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.OverrideList{Overrides: append([]wire.Override{}, cfg.Overrides(name)...)})
}

func (s *Server) postOverride(c *call) error {
	body, err := c.body(maxOverrideBody)
	if err != nil {
		return err
	}
	now := s.env.Clock.Now()
	override, err := wire.ParseOverride(intake.TrimBOM(body), now)
	if err != nil {
		return err
	}
	if err := s.env.Config.Sync(c.ctx); err != nil { // the person may have been added through another replica
		return err
	}
	name, cfg, err := s.schedule(c)
	if err != nil {
		return err
	}
	if cfg.Person(override.Person) == nil {
		return problem.Unknown(wire.CodeInvalid, "person", override.Person, cfg.PersonNames())
	}
	if override, err = s.env.Config.AddOverride(c.ctx, name, override, now); err != nil {
		return err
	}
	return answer(c, http.StatusCreated, override)
}

func (s *Server) deleteOverride(c *call) error {
	name, _, err := s.schedule(c)
	if err != nil {
		return err
	}
	id := c.r.PathValue("id")
	removed, err := s.env.Config.DeleteOverride(c.ctx, name, id)
	if errors.Is(err, configstore.ErrNoOverride) {
		return problem.New(wire.CodeNotFound, "the schedule %s has no override %q", name, wire.Clip(id, 64))
	} else if err != nil {
		return err
	}
	return answer(c, http.StatusOK, removed)
}
