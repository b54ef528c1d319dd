package answer

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// retryAfter returns the wait that Retry-After asks for, or 0 if it is absent, past or junk.
func retryAfter(h http.Header, now time.Time) time.Duration {
	value := h.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return until(date, h, now)
	}
	return seconds(value)
}

// allowanceHeaders are the families of headers that give a number remaining and a reset, in canonical form.
var allowanceHeaders = []struct{ remaining, resetAfter, reset string }{
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset-After", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset-After", "X-Rate-Limit-Reset"},
	{"Ratelimit-Remaining", "Ratelimit-Reset-After", "Ratelimit-Reset"},
}

var (
	quoted = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	// RateLimit is a list of `"name";r=50;t=30`, or in earlier drafts `limit=100, remaining=50, reset=30`.
	policyRemaining, policyReset = regexp.MustCompile(`;\s*r=(\d+)`), regexp.MustCompile(`;\s*t=([\d.]+)`)
	draftRemaining, draftReset   = regexp.MustCompile(`\bremaining=(\d+)`), regexp.MustCompile(`\breset=([\d.]+)`)
)

// readAllowance returns the limit with the least remaining, and of equal ones that which resets last.
// Its Reset is 0 if the answer gives none that can be used.
func readAllowance(h http.Header, now time.Time) (tightest connector.Allowance) {
	consider := func(remaining string, reset time.Duration) {
		n, ok := number(remaining)
		left := connector.Allowance{Known: true, Remaining: int64(min(n, 1<<53)), Reset: reset}
		if ok && (!tightest.Known || cmp.Or(cmp.Compare(left.Remaining, tightest.Remaining), cmp.Compare(tightest.Reset, reset)) < 0) {
			tightest = left
		}
	}
	for _, names := range allowanceHeaders {
		if remaining := h[names.remaining]; len(remaining) > 0 {
			consider(remaining[0], cmp.Or(seconds(h.Get(names.resetAfter)), readReset(h.Get(names.reset), h, now)))
		}
	}
	for _, line := range h["Ratelimit"] {
		line = quoted.ReplaceAllString(line, "")
		consider(submatch(draftRemaining, line), seconds(submatch(draftReset, line)))
		for policy := range strings.SplitSeq(line, ",") {
			consider(submatch(policyRemaining, policy), seconds(submatch(policyReset, policy)))
		}
	}
	return tightest
}

func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// readReset reads a header that providers fill with a wait in seconds, a Unix time in seconds or milliseconds, or a date.
func readReset(value string, h http.Header, now time.Time) time.Duration {
	const unixSeconds, unixMillis = 1e9, 1e12 // both in 2001
	switch n, isNumber := number(value); {
	case n >= unixMillis:
		return until(time.UnixMilli(int64(min(n, 1<<53))), h, now)
	case n >= unixSeconds:
		return until(time.UnixMilli(int64(n*1000)), h, now)
	case isNumber:
		return seconds(value)
	}
	date, err := time.Parse(time.RFC3339, value)
	if err != nil {
		date, _ = http.ParseTime(value)
	}
	return until(date, h, now)
}

// until returns the wait for a time on the receiver's clock, which need not agree with ours.
func until(t time.Time, h http.Header, now time.Time) time.Duration {
	if theirs, err := http.ParseTime(h.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(t.Sub(now), 0), connector.MaxHold)
}

// seconds reads a wait, or returns 0.
func seconds(value string) time.Duration {
	n, _ := number(value)
	return time.Duration(min(n, connector.MaxHold.Seconds()) * float64(time.Second))
}

// number reads digits with an optional fraction. One that is too large is infinite.
func number(value string) (float64, bool) {
	if strings.Trim(value, "0123456789.") != "" { // ParseFloat also reads signs, "inf" and "nan"
		return 0, false
	}
	n, err := strconv.ParseFloat(value, 64)
	return n, !errors.Is(err, strconv.ErrSyntax)
}
