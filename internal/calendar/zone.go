package calendar

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for hosts and images that have no zone files
)

// LoadZone returns the zone with an IANA name. The empty name is UTC.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local { // replicas must agree, whatever their hosts' zones
		return nil, fmt.Errorf("%q is not a time zone; write an IANA name such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// Resolve turns a reading of the local clock, given as if it were Unix time,
// into Unix time. The offset from before a nearby clock change gives both the
// first of two occurrences and, in a gap, the time moved forward by the gap.
// time.Date promises neither.
func Resolve(zone *time.Location, local int64) int64 {
	offset := func(unix int64) int64 {
		_, seconds := time.Unix(unix, 0).In(zone).Zone()
		return int64(seconds)
	}
	before, after := offset(local-daySeconds), offset(local+daySeconds)
	if before != after && offset(local-before) != before && offset(local-after) == after {
		return local - after
	}
	return local - before
}
