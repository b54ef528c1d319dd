// Package event is the dispatcher's journal: every change to a route is one of these events, committed with the
// change. The package does no I/O.
//
// The journal is cut at its head, so recovery starts anywhere. Each thing therefore has a full record: an event
// that states it whole. Later events change it, and the cleaner writes a new full record before the latest is cut.
//
// Events hold two kinds of instant. Those of messages are wall-clock times, in Unix nanoseconds. Those of limits,
// holds and health are steady times, on a timeline that no change of clock or owner moves: see [Clock].
package event

import (
	"fmt"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// The kinds. Those from 32 to 37 were format 1's.
const (
	kindClock record.Kind = 40 + iota
	kindAdmitted
	kindUpdated
	kindBound
	kindAttempted
	kindEnded
	kindTotals
	kindHealth
	kindHold
	kindJob
	kindSpending
	kindSpend
	kindReport
	kindHealthReport
	kindReporting
)

// Event is one record of the journal.
type Event interface {
	kind() record.Kind
	fields(record.Codec)
}

// Encode appends the record of an event of that route.
func Encode(e *record.Encoder, route string, event Event) {
	start := e.Begin(event.kind())
	e.Text(route)
	event.fields(record.Writing(e))
	e.End(start)
}

// Decode reads an event, using d. Its strings are slices of rec.
func Decode(rec record.Record, d *record.Decoder) (route string, event Event, err error) {
	switch rec.Kind() {
	case kindClock:
		event = new(Clock)
	case kindAdmitted:
		event = new(Admitted)
	case kindUpdated:
		event = new(Updated)
	case kindBound:
		event = new(Bound)
	case kindAttempted:
		event = new(Attempted)
	case kindEnded:
		event = new(Ended)
	case kindTotals:
		event = new(Totals)
	case kindReporting:
		event = new(Reporting)
	case kindHealth:
		event = new(Health)
	case kindHold:
		event = new(Hold)
	case kindJob:
		event = new(Job)
	case kindSpending:
		event = new(Spending)
	case kindSpend:
		event = new(Spend)
	case kindReport:
		event = new(Report)
	case kindHealthReport:
		event = new(HealthReport)
	default:
		return "", nil, fmt.Errorf("%w: unknown kind %d", record.ErrCorrupt, rec.Kind())
	}
	route, err = decodeInto(event, rec, d)
	return route, event, err
}

func decodeInto(event Event, rec record.Record, d *record.Decoder) (route string, err error) {
	route = d.Reset(rec.Body()).Text()
	event.fields(record.Reading(d))
	return route, d.Err()
}

// Clock begins each commit, and belongs to no route. It gives the steady and the wall-clock time at which the commit was
// begun. A new owner carries the timeline on from the last one, by the time that the store says has passed since that commit.
type Clock struct {
	Now, Wall delayq.Instant
	// BundleBase is above the number of every bundle of the store from which this one was imported; 0 if it was not.
	BundleBase uint64
}

func (*Clock) kind() record.Kind { return kindClock }

func (e *Clock) fields(c record.Codec) {
	record.Number(c, &e.Now)
	record.Number(c, &e.Wall)
	record.OptionalNumber(c, 1, &e.BundleBase)
}
