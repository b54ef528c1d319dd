package configcheck

import (
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/oncall"
)

const (
	// maxLevelNotices keeps what one level sends within one commit.
	maxLevelNotices = 200
	// A layer with a calendar counts its turns one by one, so they may not be as short.
	minTurn, minCalendarTurn = config.Duration(time.Minute), config.Duration(time.Hour)
)

func (c checker) layer(path string, l config.Layer) {
	from, err := oncall.ParseLocalTime(l.From)
	if err != nil {
		c.Add(document.Child(path, "from"), "", "%v", err)
	}
	if l.Until != "" {
		if until, err := oncall.ParseLocalTime(l.Until); err != nil {
			c.Add(document.Child(path, "until"), "", "%v", err)
		} else if until <= from {
			c.Add(document.Child(path, "until"), l.Until, "must be after from")
		}
	}
	switch every := document.Child(path, "every"); {
	case l.Every == 0 && len(l.People) > 1:
		c.Add(every, "", "is required for people to take turns, as in 7d")
	case l.Every%minTurn != 0:
		c.Add(every, l.Every.String(), "must be a whole number of minutes")
	case l.Every != 0 && l.Every < minCalendarTurn && l.Calendar != "":
		c.Add(every, l.Every.String(), "must be at least %s in a layer with a calendar", minCalendarTurn)
	}
}

func (c checker) onCall(cfg *config.Config) {
	for name, person := range config.Sorted(cfg.People) {
		path := document.Child("people", name)
		if len(*person) < 1 || len(*person) > config.MaxSteps {
			c.Add(path, "", `needs 1 to %d steps, as in [{ route: sms, to: "+15550101" }]`, config.MaxSteps)
		}
		for i, step := range *person {
			checkReference(c, document.Item(path, i)+".route", "route", step.Route, cfg.Routes)
		}
	}
	for name, schedule := range config.Sorted(cfg.Schedules) {
		path := document.Child("schedules", name)
		checkSize(c, path, schedule)
		if _, err := calendar.LoadZone(schedule.Zone); err != nil {
			c.Add(document.Child(path, "zone"), "", "%v", err)
		}
		for i, l := range schedule.Layers {
			at := document.Item(document.Child(path, "layers"), i)
			c.layer(at, l)
			checkReference(c, at+".calendar", "calendar", l.Calendar, cfg.Calendars)
			for j, person := range l.People {
				checkReference(c, document.Item(at+".people", j), "person", person, cfg.People)
			}
		}
	}
}

// recipients checks the people and schedules that a policy notifies.
func (c checker) recipients(path string, p *config.Policy, cfg *config.Config) {
	for i, level := range p.Levels {
		at, notices := document.Item(document.Child(path, "levels"), i)+".notify", 0
		for j, n := range level.Notify {
			checkReference(c, document.Item(at, j)+".person", "person", n.Person, cfg.People)
			checkReference(c, document.Item(at, j)+".schedule", "schedule", n.Schedule, cfg.Schedules)
			if person := cfg.People[n.Person]; person != nil {
				notices += len(*person)
			} else if notices++; n.Schedule != "" {
				notices += config.MaxSteps - 1
			}
		}
		if notices > maxLevelNotices {
			c.Add(at, "", "can make %d notices, counting each step of a person and %d for a schedule; a level may make %d", notices, config.MaxSteps, maxLevelNotices)
		}
	}
}
