package answer

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

var now = time.Unix(1_800_000_000, 0)

// header reads lines of "Name: value" between bars.
func header(lines string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "|") {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

func decide(j Classifier, a connector.Answer) connector.Outcome {
	out, _ := j.Decide(a, StatusKind(a, false), now)
	return out
}

func TestAllowance(t *testing.T) {
	for lines, want := range map[string]string{
		`RateLimit: "default";r=50;t=30`:                                                             "50 in 30s",
		`RateLimit: "day";r=900;t=3000, "a,b;r=0;t=1"; t=2; r=7;pk=:cj0w:`:                           "7 in 2s",
		`RateLimit: "a";r=0;t=1|RateLimit: "b";r=0;t=9`:                                              "0 in 9s",
		`RateLimit: limit=100, remaining=50, reset=30`:                                               "50 in 30s",
		`RateLimit-Remaining: 3|RateLimit-Reset: 10`:                                                 "3 in 10s",
		`X-RateLimit-Remaining: 1|X-RateLimit-Reset: 1800000060`:                                     "1 in 1m0s",
		`X-RateLimit-Remaining: 1|X-RateLimit-Reset: 1800000001500`:                                  "1 in 1.5s",
		`X-RateLimit-Remaining: 1|X-RateLimit-Reset: 2027-01-15T08:00:05Z`:                           "1 in 5s",
		`X-Rate-Limit-Remaining: 598.0|X-Rate-Limit-Reset: 20`:                                       "598 in 20s",
		`X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1800000060|X-RateLimit-Reset-After: 0.25`:       "0 in 250ms",
		`X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1799999950|Date: Fri, 15 Jan 2027 07:59:00 GMT`: "0 in 10s",
		`X-RateLimit-Remaining: 0|X-RateLimit-Reset: ` + strings.Repeat("9", 400):                    "0 in 1h0m0s",
		`X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1700000000`:                                     "",
		`X-RateLimit-Remaining: -1|X-RateLimit-Reset: 5`:                                             "",
		`X-RateLimit-Remaining: 5|X-RateLimit-Reset: soon`:                                           "",
		`X-RateLimit-Remaining: 5`:                                                                   "",
		`RateLimit: junk`:                                                                            "",
	} {
		got := ""
		if left := decide(Classifier{}, connector.Answer{Status: 200, Header: header(lines)}).Allowance; left.Known {
			got = fmt.Sprint(left.Remaining, " in ", left.Reset)
		}
		if got != want {
			t.Errorf("%.100s: got %q, want %q", lines, got, want)
		}
	}
}

func TestRateLimitHeadersThrottle(t *testing.T) {
	const spent = "X-RateLimit-Remaining: 0|X-RateLimit-Reset-After: 40"
	for _, tc := range []struct {
		status int
		lines  string
		kind   connector.Kind
		hold   time.Duration
	}{
		{403, spent, connector.Throttled, 40 * time.Second},
		{403, spent + "|Retry-After: 3", connector.Throttled, 3 * time.Second},
		{403, "X-RateLimit-Remaining: 0", connector.Throttled, 0},
		{403, "X-RateLimit-Remaining: 9|X-RateLimit-Reset-After: 40", connector.Fault, 0},
		{429, spent, connector.Throttled, 40 * time.Second},
		{429, "X-RateLimit-Remaining: 9|X-RateLimit-Reset-After: 40", connector.Throttled, 0},
		{500, spent, connector.Retry, 0},
		{502, "Retry-After: 3", connector.Throttled, 3 * time.Second},
		{200, spent + "|Retry-After: 3", connector.Delivered, 0},
		{404, "Retry-After: 3", connector.Retry, 0},
	} {
		if out := decide(Classifier{}, connector.Answer{Status: tc.status, Header: header(tc.lines)}); out.Kind != tc.kind || out.Hold != tc.hold {
			t.Errorf("%d with %s: %+v", tc.status, tc.lines, out)
		}
	}
}

func TestRulesMatchHeadersAndTimeOuts(t *testing.T) {
	j, err := NewClassifier([]config.Outcome{
		{Timeout: true, Then: config.ThenDead},
		{Status: 400, Header: map[string]string{"x-error": "^sender$", "X-Also": ""}, Then: config.ThenConnector},
		{Header: map[string]string{"X-Gone": ""}, BodyMatches: "^$", Then: config.ThenDisable},
	}, "", false)
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		connector.Answer
		want      connector.Kind
		needsRest bool
	}{
		{connector.Answer{Status: 400, Header: header("X-Error: other|X-Error: sender|X-Also: 1")}, connector.Fault, false},
		{connector.Answer{Status: 400, Header: header("X-Error: sender")}, connector.Dead, false},
		{connector.Answer{Status: 200, Header: header("X-Error: sender|X-Also: 1")}, connector.Delivered, false},
		{connector.Answer{Status: 200, Header: header("X-Gone: ")}, connector.Disable, true},
		{connector.Answer{Status: 200}, connector.Delivered, true},
	} {
		if got := decide(j, tc.Answer).Kind; got != tc.want || j.NeedsRest(tc.Answer) != tc.needsRest {
			t.Errorf("%+v: %s", tc, got)
		}
	}
	if got := decide(j, connector.Answer{TimedOut: true}).Kind; got != connector.Dead {
		t.Errorf("a time-out: %s", got)
	}
}
