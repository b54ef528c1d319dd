package configcheck_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configtest"
)

func TestMistakesInPeopleSchedulesAndSLAsAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"{route: sms, after", "{route: smss, after", `people.bo[0].route`},
		{"[{route: sms, after: 5m}]", "[]", "people.bo: needs 1 to 8 steps"},
		{"[ann, bo]", "[ann, bob]", `no such person; did you mean "bo"?`},
		{"Europe/Berlin", "Berlin", "is not a time zone"},
		{"09:00\"", "09:00Z\"", "write it with no zone"},
		{", every: 7d", "", "every: is required"},
		{"7d", "90s", "whole number of minutes"},
		{"every: 7d", "every: 7d, until: 2026-01-01", "must be after from"},
		{"every: 7d", "every: 7d, calendar: office", "no such calendar"},
		{"{schedule: primary}", "{schedule: primry}", `did you mean "primary"?`},
		{"{schedule: primary}", "{schedule: primary, person: bo}", "exactly one of route, person, schedule"},
		{"{schedule: primary}", "{person: bo, to: x}", "goes only with route"},
		{"{schedule: primary}", "{person: bo, when: critical}", "must be a template"},
		{"{schedule: primary}", `{person: bo, when: "{{.severity}}"}`, "did you mean .data.severity?"},
		{"{schedule: primary}", strings.Repeat("{schedule: primary},", 26), "can make 208 notices"},
		{"name: a, notify", "name: a, breach: true, notify", "the level a is the breach already"},
		{"on_change: sms", "on_change: app", "no such route"},
	} {
		if _, err := configfile.Parse("test", []byte(strings.Replace(configtest.OnCall, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestMistakesInLimitsAreNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		`limits: { l: {} }`:                                                    "needs a rate",
		`limits: { l: { rate: 1/s, reserve: 5 } }`:                             "no quota here",
		`limits: { l: { quota: [5/d], reserve: 5 } }`:                          "leaves nothing of the quota 5/d",
		`limits: { l: { quota: [5/d], reserve: 100% } }`:                       "not a reserve",
		`limits: { l: { quota: [5/d], reserve: -1 } }`:                         "not a reserve",
		`routes: { r: { connectors: [{ name: a, reserve: 1, stdout: {} }] } }`: "connectors[0].reserve",
		`{ limits: { twilio: { rate: 1/s } }, routes: { r: { connectors: [{ name: a, limit: twilo, stdout: {} }] } } }`: "twilio",
	} {
		if _, err := configfile.Parse("test", []byte(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}
