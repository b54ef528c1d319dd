package ladder

import (
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/delayq"
)

// Outcomes is how a set's tickets had ended at one moment. It holds only records, which never change, so
// that a report can be worked out on another goroutine while levels go on firing.
type Outcomes struct{ resolved, reopened, archived []string }

// Outcomes returns those that are kept at now.
func (s *Set) Outcomes(now delayq.Instant) Outcomes {
	o := Outcomes{resolved: make([]string, 0, s.totals[resolved]), archived: make([]string, 0, len(s.archive.outcomes))}
	for _, g := range s.groups {
		for key, tree := range g.lists {
			if key.state == resolved {
				tree.Ascend(func(t *ticket) bool {
					o.resolved = append(o.resolved, t.Body)
					return true
				})
			}
		}
	}
	for t := range s.reopened {
		o.reopened = append(o.reopened, t.Body)
	}
	for _, a := range s.archive.outcomes {
		if a.expires > now {
			o.archived = append(o.archived, a.Body)
		}
	}
	return o
}

// All yields each outcome.
func (o Outcomes) All(yield func(sla.Outcome) bool) {
	var (
		d record.Decoder
		t ticketState
		a archived
	)
	for _, body := range o.resolved {
		t.status = status{}
		t.headFields(record.Reading(d.Reset(bytesOf(body))))
		if !yield(t.forReport(t.status.outcome())) {
			return
		}
	}
	for _, body := range o.reopened {
		t = ticketState{}
		t.fields(record.Reading(d.Reset(bytesOf(body))))
		for _, ended := range t.earlierOutcomes() {
			if !yield(t.forReport(ended)) {
				return
			}
		}
	}
	for _, body := range o.archived {
		var kept sla.Outcome
		a.fields(record.Reading(d.Reset(bytesOf(body))), &kept)
		if !yield(kept) {
			return
		}
	}
}
