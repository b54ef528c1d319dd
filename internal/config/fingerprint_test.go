package config_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

const fingerprinted = `
routes:
  r:
    connectors:
      - name: a
        rate: 30/s
        quota: [100/d]
        counts: cost
        max_in_flight: 3
        throttles: connector
        http:
          url: https://example.com/{{.to}}
          method: PUT
          headers: { B: two, A: { env: ONE } }
          json: { n: 1 }
          basic_auth: { user: u, password: p }
          timeout: 90s
          outcomes: [{ status: 403, body_matches: x, then: throttled, hold: 1m }]
`

func fingerprints(text string) (whole, target uint64) {
	c := &ct.Must(configfile.Parse("test", []byte(text))).Routes["r"].Connectors[0]
	return c.Fingerprint(), c.TargetFingerprint()
}

// Stores hold fingerprints. If these change, an upgrade enables what was disabled.
func TestFingerprintsAreTheSameInEveryVersion(t *testing.T) {
	if whole, target := fingerprints(fingerprinted); whole != 0xb32c37bb5ef62c1e || target != 0xd6e1cbf3fe0e37d7 {
		t.Errorf("got %#x and %#x", whole, target)
	}
}

func TestWhatChangesAFingerprint(t *testing.T) {
	whole, target := fingerprints(fingerprinted)
	for _, tc := range []struct {
		from, to      string
		whole, target bool
	}{
		{"90s", "1m30s", false, false},
		{"B: two, A: { env: ONE }", "A: { env: ONE }, B: two", false, false},
		{"name: a", "name: b", true, false},
		{"30/s", "31/s", true, false},
		{"password: p", "password: q", true, true},
		{"example.com", "example.org", true, true},
	} {
		w, tg := fingerprints(strings.Replace(fingerprinted, tc.from, tc.to, 1))
		if (w != whole) != tc.whole || (tg != target) != tc.target {
			t.Errorf("%q to %q: whole changed %t, target changed %t", tc.from, tc.to, w != whole, tg != target)
		}
	}
}
