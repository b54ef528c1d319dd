package answer

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// RetryAfter returns the wait that an answer's Retry-After asks for, or 0 if it is absent, past or junk.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if until, err := http.ParseTime(value); err == nil {
		// The date is on the receiver's clock, which need not agree with ours.
		if theirs, err := http.ParseTime(h.Get("Date")); err == nil {
			now = theirs
		}
		return min(max(until.Sub(now), 0), connector.MaxHold)
	}
	if strings.Trim(value, "0123456789.") != "" { // ParseFloat also reads signs, "inf" and "nan"
		return 0
	}
	seconds, err := strconv.ParseFloat(value, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0
	}
	return time.Duration(min(seconds, connector.MaxHold.Seconds()) * float64(time.Second))
}
