package route

import (
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// configureReporting stores who is told of the route's endings, so that this outlasts its config for what becomes of its backlog.
func (r *Route) configureReporting() {
	var reporting event.Reporting
	switch entries, payloads := r.cfg.Keeps(); {
	case payloads:
		reporting.Keep = event.KeepPayloads
	case entries:
		reporting.Keep = event.KeepEntry
	}
	if target := r.cfg.OnEnd; target != nil {
		reporting.Route, reporting.To = target.Route, target.To
		for state := event.Dead; state < event.Dropped; state++ {
			if target.Wants(state.Public()) {
				reporting.States |= 1 << state
			}
		}
	}
	changed := reporting != r.totals.Reporting
	if r.totals.Reporting = reporting; changed && factOf[*event.Totals](&r.facts, r.totals.Name()) != nil {
		r.updateTotals(func(*event.Totals) {})
	}
}

// request is one that has been made, and what became of it.
type request struct {
	attempt *Attempt
	result  *Result
	outcome wire.Outcome
}

// requestReport returns the report of a request after which its messages have spent that many attempts.
// Its storage is used again.
func (r *Route) requestReport(q request, attempts int, reason string) *event.Report {
	a, res := q.attempt, q.result
	report := r.newReport(a.members, res.IDs, q.outcome, attempts, reason)
	report.Connector, report.WebhookID, report.Status, report.Captured = a.ConnectorName, a.WebhookID, res.Status, res.Captured
	report.Waited = r.tx.Wall.Sub(r.index.arrived(a.members[0]))
	if report.Answer = res.Detail; r.index.extra(a.members[0]).Tag == wire.TestTag { // whoever asked for the test reads its answer in history
		report.Keep = max(report.Keep, event.KeepEntry)
	}
	if report.Written = res.Wrote != 0; report.Written {
		report.Took = r.tx.Now.Sub(res.Wrote).Round(time.Microsecond)
	}
	return report
}

// newReport returns a report about members, whose ids may not be known. Its storage is used again.
func (r *Route) newReport(members []slab.ID, ids []string, outcome wire.Outcome, attempts int, reason string) *event.Report {
	report, size := &r.env.report, 0
	*report = event.Report{At: r.tx.Wall, Outcome: outcome, To: r.recipientOf(members[0]).Name, Messages: report.Messages[:0], Attempts: attempts, Reason: reason}
	for i, id := range ids {
		m := event.Mention{ID: id, Tag: r.index.extra(members[i]).Tag}
		report.Messages, size = append(report.Messages, m), size+len(m.ID)+len(m.Tag)
	}
	if r.addReaders(report, len(members)); len(report.Messages) < len(members) || size > maxMentionBytes || report.Keep == event.KeepPayloads {
		report.Messages = report.Messages[:0]
		for _, id := range members {
			body := r.index.at(id).body()
			report.Messages = append(report.Messages, event.Mention{Side: uint8(body.Side), Body: body.Location})
		}
	}
	return report
}

// addReaders says in a report about that many messages what history keeps of it, and whether on_end is told.
func (r *Route) addReaders(report *event.Report, messages int) {
	reporting := &r.totals.Reporting
	_, ended := report.Outcome.Ending()
	if report.Keep = reporting.Keep; !ended { // a payload is kept once, as its message ends
		report.Keep = min(report.Keep, event.KeepEntry)
	}
	if reporting.Tells(report.Outcome) {
		report.Notice = r.tx.newNotices(reporting.Route, reporting.To, r.env.ShardOf(reporting.Route), messages)
	}
}

// faultReports returns a report for each message of an admission that is dead from the start.
func (r *Route) faultReports(e *event.Admitted) (reports []event.Event) {
	for i := range e.Messages {
		if m := &e.Messages[i]; m.DiedAt != 0 {
			report := &event.Report{At: m.DiedAt, Outcome: wire.OutcomeDead, To: e.To, Messages: []event.Mention{{Side: m.Side, Body: m.Body}}, Reason: m.Reason}
			r.addReaders(report, 1)
			reports = append(reports, report)
		}
	}
	return reports
}

// skipReport tells of a copy of an event that ingest did not accept.
func (r *Route) skipReport(to string, m *record.Member) *event.Report {
	report := &event.Report{At: r.tx.Wall, Outcome: wire.OutcomeSkipped, To: to, Messages: []event.Mention{{ID: m.ID, Tag: m.Tag}}, Reason: wire.SkippedReason}
	r.addReaders(report, 1)
	return report
}

// healthReport tells of a connector's new state.
func (r *Route) healthReport(c *pooled, state wire.ConnectorState) *event.HealthReport {
	report := &event.HealthReport{At: r.tx.Wall, Connector: c.Name, State: state}
	switch state {
	case wire.ConnectorDown, wire.ConnectorDisabled:
		report.Failure = c.Value.lastFailure
	case wire.ConnectorOutOfQuota:
		if at := c.QuotaAt(pacer.Plain); at != delayq.Never {
			report.Until = r.tx.Wall.Add(at.Sub(r.tx.Now))
		}
	}
	if target := r.cfg.OnHealth; target != nil {
		report.Notice = r.tx.newNotices(target.Route, target.To, r.env.ShardOf(target.Route), 1)
	}
	return report
}
