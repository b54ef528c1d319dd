package config_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

// FuzzSchedule holds that a schedule which passes the checks can be run, and that its shifts fill the time with
// no overlap, each with the person who is on call at its two ends.
func FuzzSchedule(f *testing.F) {
	f.Add("Europe/Berlin", "2027-03-27 02:30", "2027-04-02", "1d", false, uint16(0))
	f.Add("Australia/Lord_Howe", "2027-1-4T09:00:30", "2199-01-01", "90m", true, uint16(88))
	f.Add("Pacific/Apia", "2011-12-29 12:00", "2012-01-09", "12h", false, uint16(0))
	f.Fuzz(func(t *testing.T, zone, from, until, every string, inOfficeHours bool, days uint16) {
		calendar := ""
		if inOfficeHours {
			calendar = "calendar: office"
		}
		cfg, err := configfile.Parse("f", fmt.Appendf(nil, `
routes: { sms: { connectors: [{ name: a, stdout }] } }
people: { ann: [{ route: sms }], bo: [{ route: sms }], cy: [{ route: sms }] }
calendars: { office: { zone: UTC, hours: { mon-fri: 09:00-17:00 } } }
schedules: { s: { zone: %q, layers: [{ people: [ann, bo, cy], from: %q, until: %q, every: %q, %s }] } }`, zone, from, until, every, calendar))
		if err != nil {
			return
		}
		schedule := ct.Must(config.NewSnapshot(cfg)).OnCall("s")
		if len(schedule.Layers) != 1 {
			t.Fatal("the layer was accepted, and cannot be used")
		}
		at := time.Unix(int64(schedule.Layers[0].From), 0).AddDate(0, 0, int(days%400)-1)
		end := at.AddDate(0, 0, 4)
		for shift := range schedule.Shifts(at, end) {
			if !shift.From.Equal(at) || !shift.Until.After(at) ||
				schedule.At(at).Person != shift.Person || schedule.At(shift.Until.Add(-time.Nanosecond)).Person != shift.Person {
				t.Fatalf("after %v comes %+v", at, shift)
			}
			at = shift.Until
		}
		if !at.Equal(end) {
			t.Errorf("the shifts end at %v, not %v", at, end)
		}
	})
}
