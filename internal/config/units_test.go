package config_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

// checkUnit takes cases from input to canonical form, or to "!" and part of the error.
func checkUnit[T fmt.Stringer](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for in, want := range cases {
		got, err := parse(in)
		if reason, bad := strings.CutPrefix(want, "!"); bad {
			ct.WantError(t, err, reason)
		} else if err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", in, got, err, want)
		}
	}
}

func TestUnits(t *testing.T) {
	checkUnit(t, config.ParseDuration, map[string]string{
		"0": "0s", "90s": "1m30s", "1h 30m": "1h30m", "1.5d": "1d12h", "500ms": "500ms", "24h": "1d", "10 s": "10s",
		"30": "!write 30s, 30m", "-1s": "!negative", "1w": "!not a duration", "1M": "!not a duration", "": "!not a duration",
		"99999999999999999999d": "!at most 3650d",
	})
	checkUnit(t, config.ParseRate, map[string]string{
		"50/s": "50/s", "1200 / min": "1200/m", "100/10s": "100/10s", "20000/d": "20000/d", "5/60s": "5/m",
		"0.5/s": "1/2s", "2.5/s": "2/800ms", "0.3/s": "1/3.333333334s", "1.0/h": "1/h",
		"50": "!write 50/s", "0/s": "!above zero", "-1/s": "!not a rate", "1/0s": "!period", "1/w": "!period",
		"20.000/d": "!write 20000/d or 20/d", "1.500/s": "!write 1500/s or 1.5/s", "1.234/min": "!write 1234/m or 1.2340/m",
		"1.125/s": "1/888.888889ms", "0.125/m": "1/8m", "1/1.234s": "1/1.234s",
		"1,000/s": "!write 1000/s", "1.000.000/d": "!write 1000000/d", "20 000/d": "!write 20000/d", "0,5/s": "!write 0.5/s",
		"0.0000001/d": "!at least", "99999999999999999999/s": "!at most",
	})
	checkUnit(t, config.ParseSize, map[string]string{
		"4096": "4KiB", "256KiB": "256KiB", "1MB": "1000000B", "1.5 MiB": "1536KiB", "1,5MB": "!not a size", "-1": "!not a size", "9EiB": "!not a size",
		"65.536": "!write 65536 or", "1.500 KB": "!write 1500 KB or 1.5 KB",
	})
	inConfig := func(s string) (d config.Duration, err error) {
		err = d.UnmarshalText([]byte(s))
		return d, err
	}
	checkUnit(t, inConfig, map[string]string{"86.400s": "!write 86400s or 86.4s", "1.234s": "1.234s", "0.500s": "500ms", "1.5s": "1.5s"})
}

func fuzzUnit[T interface {
	comparable
	fmt.Stringer
}](f *testing.F, parse func(string) (T, error), valid func(T) bool, seeds ...string) {
	for _, s := range seeds {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		v, err := parse(s)
		if err != nil {
			return
		}
		if again, err := parse(v.String()); !valid(v) || again != v || err != nil {
			t.Fatalf("%q gives %v, which reads back as %v, %v", s, v, again, err)
		}
	})
}

func FuzzDuration(f *testing.F) {
	fuzzUnit(f, config.ParseDuration, func(d config.Duration) bool { return d >= 0 }, "1d2h3m4.5s", ".5µs", "3650d")
}

func FuzzRate(f *testing.F) {
	fuzzUnit(f, config.ParseRate, func(r config.Rate) bool { return r.N > 0 && r.Per > 0 }, "50/s", "0.3/7m", "1.5/ms", "1/366d")
}

func FuzzSize(f *testing.F) {
	fuzzUnit(f, config.ParseSize, func(s config.Size) bool { return s >= 0 }, "0", "1.1kb", "1PiB")
}

func TestAFractionalRateIsNeverExceeded(t *testing.T) {
	for tenths := 1; tenths < 200; tenths++ {
		r := ct.Must(config.ParseRate(fmt.Sprintf("%d.%d/s", tenths/10, tenths%10)))
		if r.N*10*int64(time.Second) > int64(tenths)*int64(r.Per) || math.Abs(r.PerSecond()*10-float64(tenths)) > 1e-5 {
			t.Errorf("%d tenths a second became %v", tenths, r)
		}
	}
}

func FuzzReserve(f *testing.F) {
	parse := func(s string) (r config.Reserve, err error) {
		err = r.UnmarshalText([]byte(s))
		return r, err
	}
	withinQuota := func(r config.Reserve) bool {
		part := r.Of(config.Rate{N: 1000}) - r.N
		return r.N >= 0 && part >= 0 && part <= 1000
	}
	fuzzUnit(f, parse, withinQuota, "200", "10%", " .5 % ", "99.99%")
}

func TestAPercentageIsReservedExactly(t *testing.T) {
	for _, tc := range []struct {
		percent     float64
		quota, want int64
	}{{1.1, 3000, 33}, {2.2, 1500, 33}, {0.07, 10_000, 7}, {10, 1001, 101}, {0.001, 10, 1}} {
		if got := (config.Reserve{Percent: tc.percent}).Of(config.Rate{N: tc.quota}); got != tc.want {
			t.Errorf("%v%% of %d: got %d, want %d", tc.percent, tc.quota, got, tc.want)
		}
	}
}
