package wire

import (
	"time"

	"github.com/tidwall/gjson"
)

// OnCall says who is on call for a schedule.
//
//	GET /v1/schedules/{schedule}?at=
type OnCall struct {
	// Person is empty if nobody is.
	Person string `json:"person"`
	// Until is when that changes; absent if not within 400 days. Next is who follows, unless it is nobody.
	Until time.Time `json:"until,omitzero"`
	Next  string    `json:"next,omitempty"`
}

// ScheduleList has every schedule, by name, with who is on call now.
//
//	GET /v1/schedules
type ScheduleList struct {
	Schedules []ScheduleStatus `json:"schedules"`
}

// ScheduleStatus is one schedule of a [ScheduleList].
type ScheduleStatus struct {
	Name string `json:"name"`
	Zone string `json:"zone"`
	OnCall
}

// Shift is a stretch of a schedule that is one person's. With no Person it is a gap.
type Shift struct {
	Person string    `json:"person"`
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`
	// Override is the id of the override that it comes from, if any.
	Override string `json:"override,omitempty"`
}

// ShiftList has a schedule's shifts and gaps, in order, with the first and last cut to the time asked for.
// It ends early after [MaxShifts].
//
//	GET /v1/schedules/{schedule}/shifts?from=&until=
type ShiftList struct {
	Zone   string  `json:"zone"`
	Shifts []Shift `json:"shifts"`
}

// MaxShifts is the most shifts in a [ShiftList].
const MaxShifts = 5000

// Override puts a person on call, in place of whoever the layers or an earlier override name.
//
//	POST   /v1/schedules/{schedule}/overrides         takes one without ID; From defaults to now
//	DELETE /v1/schedules/{schedule}/overrides/{id}    gives the one that it removed
type Override struct {
	ID     string    `json:"id,omitempty"`
	Person string    `json:"person"`
	From   time.Time `json:"from,omitzero"`
	Until  time.Time `json:"until"`
}

// ParseOverride reads and validates one JSON object. An error is a [*FieldError].
func ParseOverride(data []byte, now time.Time) (o Override, err error) {
	err = eachField(data, func(name string, v gjson.Result) (err error) {
		switch name {
		case "person":
			o.Person, err = textField(v)
		case "from":
			o.From, err = timeField(v)
		case "until":
			o.Until, err = timeField(v)
		default:
			err = unknownField("person, from and until")
		}
		return err
	})
	if o.From.IsZero() {
		o.From = now.UTC().Truncate(time.Second)
	}
	switch {
	case err != nil:
		return o, err
	case o.Person == "":
		return o, &FieldError{"person", "is required"}
	case o.Until.IsZero():
		return o, &FieldError{"until", "is required"}
	case !o.Until.After(o.From):
		return o, &FieldError{"until", "must be after from"}
	}
	return o, firstError(CheckTime("from", o.From), CheckTime("until", o.Until))
}

// OverrideList has a schedule's overrides, in the order in which they were added.
//
//	GET /v1/schedules/{schedule}/overrides
type OverrideList struct {
	Overrides []Override `json:"overrides"`
}

// PersonList has every person, by name.
//
//	GET /v1/people
type PersonList struct {
	People []Person `json:"people"`
}

// Person is someone who can be on call.
type Person struct {
	Name string `json:"name"`
	// CalendarURL is a signed link to their shifts as iCalendar. It needs no token.
	CalendarURL string `json:"calendar_url"`
}
