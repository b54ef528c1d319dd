package config

import (
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/sluice/sluice/pkg/wire"
)

// Limit is an allowance that the connectors of several routes share, such as one account's at a provider.
type Limit struct {
	Rate        Rate    `json:"rate,omitzero" doc:"The pace, over all connectors that name the limit."`
	Quota       []Rate  `json:"quota,omitzero" rule:"max=8" doc:"Caps that are not paced, such as 20000/d."`
	Reserve     Reserve `json:"reserve,omitzero" doc:"This much of each quota, a number or a percentage, is for priority 1 alone."`
	Counts      Counts  `json:"counts,omitzero" rule:"enum=requests|cost" doc:"What rate and quota count. Default: requests."`
	MaxInFlight int     `json:"max_in_flight,omitzero" rule:"min=1,max=65536" doc:"The most requests at once. Absent: what the connectors allow."`
}

// Pace returns the connector's own limits, in the form of a shared one.
func (c *Connector) Pace() *Limit {
	return &Limit{Rate: c.EffectiveRate(), Quota: c.Quota, Reserve: c.Reserve, Counts: c.Counts, MaxInFlight: c.MaxInFlight}
}

// Limits yields the name of the limit of each connector that has one, after the connector's index.
func (r *Route) Limits() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i := range r.Connectors {
			if name := r.Connectors[i].Limit; name != "" && !yield(i, name) {
				return
			}
		}
	}
}

// Reserve is the part of a quota that is for priority 1 alone, written as 200 or 10%. At most one field is set.
type Reserve struct {
	N       int64
	Percent float64
}

// Of returns how much of a quota is reserved, rounded up.
func (r Reserve) Of(quota Rate) int64 {
	// A decimal such as 1.1 is not exact as a float, which must not push a whole result up to the next.
	const tolerance = 1e-15
	return r.N + int64(math.Ceil(float64(quota.N)*r.Percent/100*(1-tolerance)))
}

// String returns the form that UnmarshalText reads.
func (r Reserve) String() string {
	if r.Percent != 0 {
		return strconv.FormatFloat(r.Percent, 'f', -1, 64) + "%"
	}
	return strconv.FormatInt(r.N, 10)
}

// MarshalText implements encoding.TextMarshaler.
func (r Reserve) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Reserve) UnmarshalText(text []byte) (err error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	*r, number = (Reserve{}), strings.TrimSpace(number)
	if percent {
		r.Percent, err = strconv.ParseFloat(number, 64)
	} else {
		r.N, err = strconv.ParseInt(number, 10, 64)
	}
	if err != nil || !numberPattern.MatchString(number) || r.Percent >= 100 || r.N > maxRateN {
		return errors.New("not a reserve: write a whole number such as 200, or a percentage below 100 such as 10%")
	}
	return nil
}

// Limits finds a named limit, or returns nil.
type Limits func(name string) *Limit

// pacesOf returns all the limits that bind a connector: its own, and the one that it names.
func (find Limits) pacesOf(c *Connector) []*Limit {
	if shared := find(c.Limit); shared != nil {
		return []*Limit{c.Pace(), shared}
	}
	return []*Limit{c.Pace()}
}

// MaxCost returns the highest cost for which the quotas of some connector of the route can ever have room.
func (r *Route) MaxCost(limits Limits, urgent bool) (most int64) {
	for i := range r.Connectors {
		room := int64(wire.MaxCost)
		for _, l := range limits.pacesOf(&r.Connectors[i]) {
			for _, quota := range l.Quota {
				switch {
				case l.Counts != CountCost:
				case urgent:
					room = min(room, quota.N)
				default:
					room = min(room, quota.N-l.Reserve.Of(quota))
				}
			}
		}
		most = max(most, room)
	}
	return most
}
