// Package configtest has the sample configs and assertions that the config packages' tests share.
package configtest

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
)

func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func WantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error: %v\nwant one with: %s", err, want)
	}
	WantNoSecret(t, fmt.Sprint(err))
}

func WantNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, "SECRET") {
		t.Errorf("shows a secret: %s", text)
	}
}

func Parsed(yaml string) *config.Config { return Must(configfile.Parse("f", []byte(yaml))) }

// Full is a config that uses most settings. Each of its secrets has the word SECRET in it.
//
//go:embed full.yaml
var Full string

// OnCall is a config with people, a schedule and a breach level.
const OnCall = `
routes: {sms: {connectors: [{name: a, stdout: {}}]}}
people:
  ann: [{route: sms, to: "+15550101"}]
  bo: [{route: sms, after: 5m}]
schedules:
  primary: {zone: Europe/Berlin, layers: [{people: [ann, bo], from: "2027-01-04 09:00", every: 7d}]}
policies:
  p: {on_change: sms, levels: [{after: 0s, name: a, notify: [{schedule: primary}]}, {after: 1h, name: b, breach: true}]}
`
