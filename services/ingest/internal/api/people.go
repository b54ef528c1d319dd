package api

import (
	"fmt"
	"net/http"

	ics "github.com/arran4/golang-ical"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// A person's calendar reaches this far back and ahead.
const calendarBack, calendarAhead = 30 * day, 180 * day

func (a *onCallAPI) listPeople(c *call) error {
	list := wire.PersonList{People: []wire.Person{}}
	for _, name := range a.env.Config.Current().PersonNames() {
		list.People = append(list.People, wire.Person{Name: name, CalendarURL: acklink.CalendarURL(a.env.PublicURL(), a.env.Broker.Key, name)})
	}
	return answer(c, http.StatusOK, list)
}

// getCalendar gives a person's shifts in every schedule, as iCalendar.
func (a *onCallAPI) getCalendar(c *call) error {
	person, cfg := c.r.PathValue("person"), a.env.Config.Current()
	if !acklink.VerifyCalendar(a.env.Broker.Key, person, c.r.PathValue("file")) || cfg.Person(person) == nil {
		return problem.New(wire.CodeNotFound, "this link is incomplete, or its person has been removed")
	}
	calendar := ics.NewCalendarFor("Sluice")
	calendar.SetMethod(ics.MethodPublish)
	calendar.SetName("On call: " + person)
	calendar.SetRefreshInterval("PT1H")
	now, events := a.env.Clock.Now(), 0
	today := now.Truncate(day)
	for name := range cfg.Schedules() {
		for shift := range cfg.OnCall(name).Shifts(today.Add(-calendarBack), today.Add(calendarAhead)) {
			if shift.Person != person {
				continue
			}
			events++
			if events > wire.MaxShifts {
				break
			}
			event := calendar.AddEvent(fmt.Sprintf("%s.%s.%d@%s", person, name, shift.From.Unix(), a.env.Broker.Namespace))
			event.SetDtStampTime(now)
			event.SetStartAt(shift.From)
			event.SetEndAt(shift.Until)
			event.SetSummary("On call: " + name)
			event.SetTimeTransparency(ics.TransparencyTransparent)
		}
	}
	c.send(http.StatusOK, "text/calendar; charset=utf-8", []byte(calendar.Serialize(ics.WithNewLineWindows)))
	return nil
}
