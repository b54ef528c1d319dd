package config

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/oncall"
	"github.com/sluice/sluice/pkg/wire"
)

// MaxSteps is the most steps that a person may have.
const MaxSteps = 8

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
	for name := range Sorted(s.people.byName) {
		names = append(names, name)
	}
	return names
}

// Schedules iterates over the schedules as they were written, in the order of their names.
func (s *Snapshot) Schedules() iter.Seq2[string, *Schedule] { return Sorted(s.schedules.byName) }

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
			if layer := s.compileLayer(spec.Zone, l); layer != nil {
				compiled.Layers = append(compiled.Layers, layer)
			}
		}
	}
	return compiled
}

// compileLayer returns nil for a layer that cannot be used, as when its calendar cannot be read.
func (s *Snapshot) compileLayer(zone string, l Layer) *oncall.Layer {
	layer := &oncall.Layer{People: l.People, Every: l.Every.Std(), Calendar: s.Calendar(l.Calendar)}
	var zoneErr, fromErr, untilErr error
	layer.Zone, zoneErr = calendar.LoadZone(zone)
	layer.From, fromErr = oncall.ParseLocalTime(l.From)
	if l.Until != "" {
		layer.Until, untilErr = oncall.ParseLocalTime(l.Until)
	}
	lacksCalendar := l.Calendar != "" && layer.Calendar == nil
	lacksTurns := len(l.People) > 1 && layer.Every < time.Second
	if errors.Join(zoneErr, fromErr, untilErr) != nil || lacksCalendar || lacksTurns {
		return nil
	}
	return layer
}

// Overrides returns a schedule's overrides, in the order in which they were added. The caller owns the slice.
func (s *Snapshot) Overrides(schedule string) []wire.Override {
	if list := s.overrides.byName[schedule]; list != nil {
		return slices.Clone(*list)
	}
	return nil
}
