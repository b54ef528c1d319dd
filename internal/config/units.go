package config

import (
	"cmp"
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

	// groupedPattern matches a number with separators between its thousands, and decimalComma one such as 0,5.
	groupedPattern = regexp.MustCompile(`^[1-9][0-9]{0,2}(?:[.,'_ \x{a0}\x{202f}][0-9]{3})+$`)
	decimalComma   = regexp.MustCompile(`^[0-9]+,[0-9]+$`)
	// twoWayPattern matches a number whose point is a decimal point in some countries, and sets off thousands in others.
	twoWayPattern = regexp.MustCompile(`^([1-9][0-9]{0,2})\.([0-9]{3})( ?[^0-9.]*)$`)

	timeUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day,
	}
	periodWords = map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d"}
)

// checkOneWay refuses a number such as 20.000, with any unit after it. period follows both in the advice.
func checkOneWay(amount, period string) error {
	m := twoWayPattern.FindStringSubmatch(amount)
	if m == nil {
		return nil
	}
	whole, decimals, unit := m[1], m[2], m[3]+period
	fraction := strings.TrimSuffix(strings.TrimRight(whole+"."+decimals, "0"), ".")
	if fraction == whole+"."+decimals {
		fraction += "0"
	}
	return fmt.Errorf("the point can be read in two ways: write %s%s or %s%s", whole+decimals, unit, fraction, unit)
}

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
	// 1.234s is how String writes a fraction, so it must be read as one. 3.600s is not.
	if *d, err = ParseDuration(string(text)); err == nil && strings.HasSuffix(strings.TrimRightFunc(string(text), isNotDigit), "0") {
		return checkOneWay(string(text), "")
	}
	return err
}

func isNotDigit(r rune) bool { return r < '0' || r > '9' }

// Rate is a limit of N in any period of length Per. The zero Rate is no limit.
// It converts to delayq.Rate.
type Rate struct {
	N   int64
	Per time.Duration
}

// ParseRate reads 50/s, 1200/m or 100/10s. A fraction becomes a whole number
// over a longer period: 0.5/s is 1/2s.
func ParseRate(s string) (Rate, error) {
	count, period, found := strings.Cut(s, "/")
	count, period = strings.TrimSpace(count), strings.TrimSpace(period)
	switch {
	case len(s) > maxUnitText:
		return Rate{}, errNotARate
	case !numberPattern.MatchString(count):
		return Rate{}, explainCount(count, cmp.Or(period, "s"))
	case !found:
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
	// Three decimals make sense only for a pace by the second, such as 1.667/s.
	if err := checkOneWay(count, "/"+Rate{1, per.Std()}.period()); err != nil && (per.Std() > time.Second || strings.HasSuffix(count, "0")) {
		return Rate{}, err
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

var errNotARate = errors.New("not a rate: write one like 50/s, 1200/m, 20000/d or 100/10s")

// explainCount says how to write a rate whose count is not a plain number.
func explainCount(count, period string) error {
	switch {
	case groupedPattern.MatchString(count):
		return fmt.Errorf("a rate has no separators between thousands: write %s/%s", strings.Join(strings.FieldsFunc(count, isNotDigit), ""), period)
	case decimalComma.MatchString(count):
		return fmt.Errorf("a fraction has a point: write %s/%s", strings.Replace(count, ",", ".", 1), period)
	}
	return errNotARate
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
	return strconv.FormatInt(r.N, 10) + "/" + r.period()
}

// period returns what follows the slash: m, or 10s.
func (r Rate) period() string {
	period := Duration(r.Per).String()
	if timeUnits[period[1:]] == r.Per {
		return period[1:]
	}
	return period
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

// ParseSize reads a size of at most 1 PiB.
func ParseSize(s string) (Size, error) {
	s = strings.TrimSpace(s)
	// The pattern keeps out "1,5MB", whose comma the library would drop.
	if len(s) <= maxUnitText && sizePattern.MatchString(s) {
		if n, err := humanize.ParseBytes(s); err == nil && n <= humanize.PiByte {
			return Size(n), checkOneWay(s, "")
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
