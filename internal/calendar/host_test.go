package calendar

import (
	"os"
	"os/exec"
	"testing"
)

// Chile's clocks skip the midnight that starts 7 September 2031, which is Brazil's Independence Day.
func TestPublicHolidaysDoNotFollowTheHostsZone(t *testing.T) {
	const hostZone = "America/Santiago"
	if os.Getenv("TZ") != hostZone {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ="+hostZone)
		if out, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	c, err := New(Spec{Hours: map[string][]string{"mon-sun": {"09:00-17:00"}}, PublicHolidays: []string{"BR"}})
	if err != nil {
		t.Fatal(err)
	}
	for at, want := range map[string]bool{"2031-09-06 12:00": true, "2031-09-07 12:00": false} {
		if open, _ := c.Open(utc(at)); open != want {
			t.Errorf("at %s open is %v, want %v", at, open, want)
		}
	}
}
