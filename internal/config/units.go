package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	day = 24 * time.Hour

	// maxDuration keeps any time plus a few durations far from overflow.
	maxDuration = 3650 * day
	maxRateN    = 1_000_000_000_000
	maxRatePer  = 366 * day
	minRatePer  = time.Millisecond
	maxUnitText = 64
)

// The syntax of each unit, shared with the JSON Schema.
const (
	NumberSyntax   = `(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)`
	spanSyntax     = `(` + NumberSyntax + `) ?(ns|us|µs|ms|s|m|h|d)`
	DurationSyntax = `(?:` + spanSyntax + ` ?)+`
	SizeSyntax     = NumberSyntax + ` ?[A-Za-z]*`
)

var (
	numberPattern   = regexp.MustCompile(`^` + NumberSyntax + `$`)
	spanPattern     = regexp.MustCompile(spanSyntax)
	durationPattern = regexp.MustCompile(`^` + DurationSyntax + `$`)
	sizePattern     = regexp.MustCompile(`^` + SizeSyntax + `$`)

	timeUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day,
	}
	periodWords = map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d"}
)

// Duration is a length of time, written as in Go with d for 24 hours: 90s, 1h30m, 5d.
type Duration time.Duration

// ParseDuration reads a duration of at most ten years. Its errors do not repeat s.
func ParseDuration(s string) (Duration, error) {
	s = strings.TrimSpace(s)
	switch {
	case s == "0":
		return 0, nil
	case len(s) > maxUnitText:
		return 0, errors.New("too long for a duration")
	case numberPattern.MatchString(s):
		return 0, fmt.Errorf("a duration needs a unit: write %[1]ss, %[1]sm, %[1]sh or %[1]sd", s)
	case strings.HasPrefix(s, "-"):
		return 0, errors.New("a duration cannot be negative")
	case !durationPattern.MatchString(s):
		return 0, errors.New("not a duration: write one like 500ms, 30s, 10m, 1h30m or 5d")
	}
	sum := new(big.Rat)
	for _, span := range spanPattern.FindAllStringSubmatch(s, -1) {
		n, _ := new(big.Rat).SetString(span[1])
		sum.Add(sum, n.Mul(n, big.NewRat(int64(timeUnits[span[2]]), 1)))
	}
	if sum.Cmp(big.NewRat(int64(maxDuration), 1)) > 0 {
		return 0, fmt.Errorf("a duration is at most %s", Duration(maxDuration))
	}
	return Duration(new(big.Int).Quo(sum.Num(), sum.Denom()).Int64()), nil
}

// Std returns d as a time.Duration.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String returns the short form that ParseDuration reads: 1h30m, 5d.
func (d Duration) String() string {
	rest := d.Std()
	if rest <= 0 {
		return rest.String()
	}
	var s string
	for _, unit := range []string{"d", "h", "m"} {
		if n := rest / timeUnits[unit]; n > 0 {
			s += strconv.FormatInt(int64(n), 10) + unit
			rest %= timeUnits[unit]
		}
	}
	if rest > 0 {
		s += rest.String()
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// Rate is a limit of N in any period of length Per. The zero Rate is no limit.
// It converts to delayq.Rate.
type Rate struct {
	N   int64
	Per time.Duration
}

// ParseRate reads 50/s, 1200/m or 100/10s. A fraction becomes a whole number
// over a longer period: 0.5/s is 1/2s. Its errors do not repeat s.
func ParseRate(s string) (Rate, error) {
	count, period, found := strings.Cut(s, "/")
	count, period = strings.TrimSpace(count), strings.TrimSpace(period)
	if len(s) > maxUnitText || !numberPattern.MatchString(count) {
		return Rate{}, errors.New("not a rate: write one like 50/s, 1200/m, 20000/d or 100/10s")
	}
	if !found {
		return Rate{}, fmt.Errorf("a rate needs a period: write %[1]s/s, %[1]s/m, %[1]s/h or %[1]s/d", count)
	}
	if unit, ok := periodWords[period]; ok {
		period = unit
	}
	if _, ok := timeUnits[period]; ok {
		period = "1" + period
	}
	per, err := ParseDuration(period)
	if err != nil || per.Std() < minRatePer || per.Std() > maxRatePer {
		return Rate{}, errors.New("a rate's period is s, m, h, d or a duration from 1ms to 366d, such as 10s")
	}
	n, _ := new(big.Rat).SetString(count)
	if n.Sign() == 0 {
		return Rate{}, errors.New("a rate must be above zero: leave it out for no limit, or pause the route to stop it")
	}
	if n.Cmp(big.NewRat(maxRateN, 1)) > 0 {
		return Rate{}, fmt.Errorf("a rate counts at most %d", int64(maxRateN))
	}
	// Keep the whole part of the count, at least 1, and scale the period to
	// match, rounding up. The pace is the same and the window stays short.
	whole := max(new(big.Int).Quo(n.Num(), n.Denom()).Int64(), 1)
	scaled := new(big.Int).Mul(big.NewInt(whole), big.NewInt(int64(per)))
	scaled.Mul(scaled, n.Denom()).Add(scaled, n.Num()).Sub(scaled, big.NewInt(1)).Quo(scaled, n.Num())
	if !scaled.IsInt64() || scaled.Int64() > int64(maxRatePer) {
		return Rate{}, errors.New("a rate is at least 1/366d")
	}
	return Rate{N: whole, Per: max(time.Duration(scaled.Int64()), minRatePer)}, nil
}

// IsZero reports whether r is no limit.
func (r Rate) IsZero() bool { return r.N == 0 }

// PerSecond returns the mean rate, or 0 for no limit.
func (r Rate) PerSecond() float64 {
	if r.IsZero() {
		return 0
	}
	return float64(r.N) / r.Per.Seconds()
}

// String returns the form that ParseRate reads, or "" for no limit.
func (r Rate) String() string {
	if r.IsZero() {
		return ""
	}
	period := Duration(r.Per).String()
	if timeUnits[period[1:]] == r.Per {
		period = period[1:]
	}
	return strconv.FormatInt(r.N, 10) + "/" + period
}

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}

// Size is a number of bytes, written as 4096, 256KiB or 1MB.
type Size int64

// ParseSize reads a size of at most 1 PiB. Its errors do not repeat s.
func ParseSize(s string) (Size, error) {
	s = strings.TrimSpace(s)
	// The pattern keeps out "1,5MB", whose comma the library would drop.
	if len(s) <= maxUnitText && sizePattern.MatchString(s) {
		if n, err := humanize.ParseBytes(s); err == nil && n <= humanize.PiByte {
			return Size(n), nil
		}
	}
	return 0, errors.New("not a size: write one like 4096, 256KiB, 1MB or 10GiB, up to 1PiB")
}

// String returns the exact form that ParseSize reads.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s, units = s/1024, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSize(string(text))
	return err
}
