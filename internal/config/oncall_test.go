package config

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const onCallConfig = `
routes: {sms: {connectors: [{name: a, stdout: {}}]}}
people:
  ann: [{route: sms, to: "+15550101"}]
  bo: [{route: sms, after: 5m}]
schedules:
  primary: {zone: Europe/Berlin, layers: [{people: [ann, bo], from: "2027-01-04 09:00", every: 7d}]}
policies:
  p: {on_change: sms, levels: [{after: 0s, name: a, notify: [{schedule: primary}]}, {after: 1h, name: b, breach: true}]}
`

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
		if _, err := Parse("test", []byte(strings.Replace(onCallConfig, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestOverridesAreBoundedAndReachEveryReplica(t *testing.T) {
	kv := bucket(t)
	writer, now := open(t, kv), time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	must(writer.Apply(t.Context(), must(Parse("test", []byte(onCallConfig))), nil))
	hour := func(i int) wire.Override {
		return wire.Override{Person: "bo", From: now.Add(time.Duration(i) * time.Hour), Until: now.Add(time.Duration(i+1) * time.Hour)}
	}
	for i := range MaxOverrides {
		must(writer.AddOverride(t.Context(), "primary", hour(i), now))
	}
	if _, err := writer.AddOverride(t.Context(), "primary", hour(MaxOverrides), now); !errors.Is(err, ErrConflict) {
		t.Errorf("one too many gives %v", err)
	}
	added := must(writer.AddOverride(t.Context(), "primary", hour(MaxOverrides), now.Add(time.Hour)))
	reader := open(t, kv)
	if s := reader.Current(); len(s.Overrides("primary")) != MaxOverrides || s.OnCall("primary").At(added.From).Override != added.ID {
		t.Errorf("another replica has %d, and %+v", len(s.Overrides("primary")), s.OnCall("primary").At(added.From))
	}
	withoutBo := strings.NewReplacer("[ann, bo]", "[ann]", "  bo:", "  cy:").Replace(onCallConfig)
	must(writer.Apply(t.Context(), must(Parse("test", []byte(withoutBo))), nil))
	if got := synced(t, reader).OnCall("primary").At(added.From); got.Person != "ann" {
		t.Errorf("with bo gone, got %+v", got)
	}
}
