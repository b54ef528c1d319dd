// Package oncall says who is on call. That is a pure function of a schedule's layers, its overrides and the
// time: the package does no I/O and reads no clock.
package oncall

import (
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// Horizon is how far ahead the end of a shift is looked for.
const Horizon = 400 * 24 * time.Hour

// never is later than any time that is asked about.
var never = time.Date(2261, 1, 1, 0, 0, 0, 0, time.UTC)

// Schedule is immutable, and safe for concurrent use.
type Schedule struct {
	// Layers are in rising order of precedence, and so are Overrides, which come above them all.
	Layers    []*Layer
	Overrides []wire.Override
}

// At returns who is on call at t, which is nobody if Person is empty. Until is the first time at which that may
// change, and From is t.
func (s *Schedule) At(t time.Time) wire.Shift {
	shift := wire.Shift{From: t, Until: never}
	endBy := func(end time.Time) {
		if end.Before(shift.Until) {
			shift.Until = end
		}
	}
	for _, o := range slices.Backward(s.Overrides) {
		if t.Before(o.From) {
			endBy(o.From)
		} else if t.Before(o.Until) {
			endBy(o.Until)
			shift.Person, shift.Override = o.Person, o.ID
			return shift
		}
	}
	for _, layer := range slices.Backward(s.Layers) {
		person, until := layer.at(t)
		endBy(until)
		if person != "" {
			shift.Person = person
			break
		}
	}
	return shift
}

// Shifts yields, in UTC, the shifts and the gaps that fill the time from from to until. The first and the last are
// cut to fit.
func (s *Schedule) Shifts(from, until time.Time) iter.Seq[wire.Shift] {
	return func(yield func(wire.Shift) bool) {
		for from.Before(until) {
			shift := s.At(from)
			for shift.Until.Before(until) {
				next := s.At(shift.Until)
				if next.Person != shift.Person || next.Override != shift.Override {
					break
				}
				shift.Until = next.Until
			}
			if shift.Until.After(until) {
				shift.Until = until
			}
			shift.From, shift.Until, from = shift.From.UTC(), shift.Until.UTC(), shift.Until
			if !yield(shift) {
				return
			}
		}
	}
}

// OnCall returns who is on call at t, until when, and who follows.
func (s *Schedule) OnCall(t time.Time) (now wire.OnCall) {
	for shift := range s.Shifts(t, t.Add(Horizon)) {
		if shift.From.Equal(t) {
			now.Person = shift.Person
		} else if shift.Person != now.Person {
			now.Until, now.Next = shift.From, shift.Person
			break
		}
	}
	return now
}
