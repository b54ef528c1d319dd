package config

import (
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/oncall"
	"github.com/sluice/sluice/pkg/wire"
)

// MaxSteps is the most steps that a person may have.
const MaxSteps = 8

const (
	// maxLevelNotices keeps what one level sends within one commit.
	maxLevelNotices = 200
	// A layer with a calendar counts its turns one by one, so they may not be as short.
	minTurn, minCalendarTurn = Duration(time.Minute), Duration(time.Hour)
)

// Person is the ways in which someone is notified, all of which each notice for them takes.
type Person []Step

// Step is one way to reach a person.
type Step struct {
	Route string   `json:"route" rule:"required" doc:"The route that carries the notice."`
	To    string   `json:"to,omitzero" rule:"max=128" doc:"The person's address on that route."`
	After Duration `json:"after,omitzero" doc:"Wait this long after the level fires. An ack meanwhile withdraws the notice. Default: 0s."`
}

// Schedule says who is on call when.
type Schedule struct {
	Zone   string  `json:"zone" rule:"required" doc:"The IANA time zone by whose clock people hand off, such as Europe/Berlin."`
	Layers []Layer `json:"layers" rule:"required,min=1,max=16" doc:"Rotations. The last that has someone wins."`
}

// Layer is one rotation of a schedule.
type Layer struct {
	People   []string `json:"people" rule:"required,min=1,max=256" doc:"Those who take turns, in order."`
	From     string   `json:"from" rule:"required" doc:"When the first turn starts, in the schedule's zone, as in 2027-01-04 09:00."`
	Until    string   `json:"until,omitzero" doc:"When the layer ends. Absent: never."`
	Every    Duration `json:"every,omitzero" rule:"positive" doc:"The length of a turn, by the wall clock. Required for more than one person."`
	Calendar string   `json:"calendar,omitzero" doc:"The layer has someone only in this calendar's open hours. A turn that has none is passed over."`
}

// Person returns the named person's steps, or nil.
func (s *Snapshot) Person(name string) Person {
	if p := s.people.byName[name]; p != nil {
		return *p
	}
	return nil
}

// PersonNames returns the people's names, sorted.
func (s *Snapshot) PersonNames() (names []string) {
	for name := range sorted(s.people.byName) {
		names = append(names, name)
	}
	return names
}

// Schedules iterates over the schedules as they were written, in the order of their names.
func (s *Snapshot) Schedules() iter.Seq2[string, *Schedule] { return sorted(s.schedules.byName) }

// Schedule returns the named schedule as it was written, or nil.
func (s *Snapshot) Schedule(name string) *Schedule { return s.schedules.byName[name] }

// OnCall returns the named schedule, ready to be asked, with its overrides. One that is missing or cannot be
// read has nobody on call.
func (s *Snapshot) OnCall(name string) *oncall.Schedule {
	compiled, ok := s.rotations.Load(name)
	if !ok {
		compiled, _ = s.rotations.LoadOrStore(name, s.compileSchedule(name))
	}
	return compiled.(*oncall.Schedule)
}

func (s *Snapshot) compileSchedule(name string) *oncall.Schedule {
	compiled := &oncall.Schedule{}
	// An override outlives its person, and counts again if they come back.
	compiled.Overrides = slices.DeleteFunc(s.Overrides(name), func(o wire.Override) bool { return s.Person(o.Person) == nil })
	if spec := s.Schedule(name); spec != nil {
		for _, l := range spec.Layers {
			c := checker{report: newReport("")}
			layer := c.layer("", spec.Zone, l)
			if layer.Calendar = s.Calendar(l.Calendar); c.result() == nil && layer.Zone != nil && (l.Calendar == "" || layer.Calendar != nil) {
				compiled.Layers = append(compiled.Layers, layer)
			}
		}
	}
	return compiled
}

// layer checks a layer, and returns it without its calendar. Its Zone is nil if that is unknown.
func (c checker) layer(path, zone string, l Layer) *oncall.Layer {
	layer := &oncall.Layer{People: l.People, Every: l.Every.Std()}
	layer.Zone, _ = calendar.LoadZone(zone)
	var err error
	if layer.From, err = oncall.ParseLocalTime(l.From); err != nil {
		c.add(child(path, "from"), "", "%v", err)
	}
	if l.Until != "" {
		if layer.Until, err = oncall.ParseLocalTime(l.Until); err != nil {
			c.add(child(path, "until"), "", "%v", err)
		} else if layer.Until <= layer.From {
			c.add(child(path, "until"), l.Until, "must be after from")
		}
	}
	switch every := child(path, "every"); {
	case l.Every == 0 && len(l.People) > 1:
		c.add(every, "", "is required for people to take turns, as in 7d")
	case l.Every%minTurn != 0:
		c.add(every, l.Every.String(), "must be a whole number of minutes")
	case l.Every != 0 && l.Every < minCalendarTurn && l.Calendar != "":
		c.add(every, l.Every.String(), "must be at least %s in a layer with a calendar", minCalendarTurn)
	}
	return layer
}

func (c checker) onCall(cfg *Config) {
	for name, person := range sorted(cfg.People) {
		path := child("people", name)
		if len(*person) < 1 || len(*person) > MaxSteps {
			c.add(path, "", `needs 1 to %d steps, as in [{ route: sms, to: "+15550101" }]`, MaxSteps)
		}
		for i, step := range *person {
			refer(c, item(path, i)+".route", "route", step.Route, cfg.Routes)
		}
	}
	for name, schedule := range sorted(cfg.Schedules) {
		path := child("schedules", name)
		fits(c, path, schedule)
		if _, err := calendar.LoadZone(schedule.Zone); err != nil {
			c.add(child(path, "zone"), "", "%v", err)
		}
		for i, l := range schedule.Layers {
			at := item(child(path, "layers"), i)
			c.layer(at, schedule.Zone, l)
			refer(c, at+".calendar", "calendar", l.Calendar, cfg.Calendars)
			for j, person := range l.People {
				refer(c, item(at+".people", j), "person", person, cfg.People)
			}
		}
	}
}

// recipients checks the people and schedules that a policy notifies.
func (c checker) recipients(path string, p *Policy, cfg *Config) {
	for i, level := range p.Levels {
		at, notices := item(child(path, "levels"), i)+".notify", 0
		for j, n := range level.Notify {
			refer(c, item(at, j)+".person", "person", n.Person, cfg.People)
			refer(c, item(at, j)+".schedule", "schedule", n.Schedule, cfg.Schedules)
			if person := cfg.People[n.Person]; person != nil {
				notices += len(*person)
			} else if notices++; n.Schedule != "" {
				notices += MaxSteps - 1
			}
		}
		if notices > maxLevelNotices {
			c.add(at, "", "can make %d notices, counting each step of a person and %d for a schedule; a level may make %d", notices, MaxSteps, maxLevelNotices)
		}
	}
}
