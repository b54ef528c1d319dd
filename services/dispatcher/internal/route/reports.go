package route

import (
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// reports makes the reports of a route's requests and endings, and says in each who is to read it.
//
// The readers are stored, so that a removed route's backlog is still reported. They outlast the backlog too, for as long as
// ids are remembered, since messages that were accepted before the removal may still be on their way.
type reports struct {
	tx    *Tx
	index *index
	state *state

	readers event.Readers
}

// defaultReaders are those of a route that has no settings for history or on_end. They are not stored.
var defaultReaders = event.Readers{Keep: event.KeepEntry}

func (rs *reports) stored() *event.Reporting {
	return factOf[*event.Reporting](&rs.state.facts, new(event.Reporting).Name())
}

// start ends recovery.
func (rs *reports) start() {
	rs.readers = defaultReaders
	if stored := rs.stored(); stored != nil {
		rs.readers = stored.Readers
	}
}

func (rs *reports) configure(cfg *config.Route) {
	rs.readers = event.Readers{}
	switch entries, payloads := cfg.Keeps(); {
	case payloads:
		rs.readers.Keep = event.KeepPayloads
	case entries:
		rs.readers.Keep = event.KeepEntry
	}
	if target := cfg.OnEnd; target != nil {
		rs.readers.Route, rs.readers.To = target.Route, target.To
		for state := event.Dead; state < event.Dropped; state++ {
			if target.Wants(state.Public()) {
				rs.readers.States |= 1 << state
			}
		}
	}
	rs.keep()
}

// keep has the readers stored until the route retires.
func (rs *reports) keep() {
	switch stored, wanted := rs.stored(), (event.Reporting{Readers: rs.readers, Until: delayq.Never}); {
	case rs.readers != defaultReaders && (stored == nil || *stored != wanted):
		rs.state.emit(&event.Reporting{Readers: rs.readers, Until: delayq.Never})
	case rs.readers == defaultReaders && stored != nil:
		rs.state.emit(&event.Reporting{})
	}
}

// retire is for a route that is removed and empty.
func (rs *reports) retire() {
	if stored := rs.stored(); stored != nil && stored.Until == delayq.Never {
		rs.state.emit(&event.Reporting{Readers: rs.readers, Until: rs.tx.Now.Add(rs.state.env.IDs.Window())})
	}
}

// request is one that has been made, and what became of it.
type request struct {
	attempt *Attempt
	result  *Result
	outcome wire.Outcome
}

// ofRequest returns the report of a request after which its messages have spent that many attempts.
// Its storage is used again.
func (rs *reports) ofRequest(q request, attempts int, reason string) *event.Report {
	a, res := q.attempt, q.result
	report := rs.ofMessages(a.members, res.IDs, q.outcome, attempts, reason)
	report.Connector, report.WebhookID, report.Status, report.Captured = a.ConnectorName, a.WebhookID, res.Status, res.Captured
	report.Waited = rs.tx.Wall.Sub(rs.index.arrived(a.members[0]))
	report.Answer = res.Detail
	if rs.index.tag(a.members[0]) == wire.TestTag { // whoever asked for the test reads its answer in history
		report.Keep = max(report.Keep, event.KeepEntry)
	}
	report.Written = res.Wrote != 0
	if report.Written {
		report.Took = rs.tx.Now.Sub(res.Wrote)
	}
	return report
}

// ofMessages returns a report about members, whose ids may not be known. Its storage is used again.
func (rs *reports) ofMessages(members []slab.ID, ids []string, outcome wire.Outcome, attempts int, reason string) *event.Report {
	report, size := &rs.state.env.report, 0
	*report = event.Report{At: rs.tx.Wall, Outcome: outcome, To: rs.state.to(members[0]), Messages: report.Messages[:0], Attempts: attempts, Reason: reason}
	for i, id := range ids {
		m := event.ReportedMessage{ID: id, Tag: rs.index.tag(members[i])}
		report.Messages, size = append(report.Messages, m), size+len(m.ID)+len(m.Tag)
	}
	rs.addReaders(report, len(members))
	if len(report.Messages) < len(members) || size > maxMentionBytes || report.Keep == event.KeepPayloads {
		report.Messages = report.Messages[:0]
		for _, id := range members {
			body := rs.index.at(id).body()
			report.Messages = append(report.Messages, event.ReportedMessage{Side: uint8(body.Side), Body: body.Location})
		}
	}
	return report
}

// addReaders says in a report about that many messages what history keeps of it, and whether on_end is told.
func (rs *reports) addReaders(report *event.Report, messages int) {
	_, ended := report.Outcome.Ending()
	report.Keep = rs.readers.Keep
	if !ended { // a payload is kept once, as its message ends
		report.Keep = min(report.Keep, event.KeepEntry)
	}
	if rs.readers.Tells(report.Outcome) {
		report.Notice = rs.tx.newNotices(rs.readers.Route, rs.readers.To, rs.state.env.ShardOf(rs.readers.Route), messages)
	}
}

// ofFaults returns a report for each message of an admission that is dead from the start.
func (rs *reports) ofFaults(e *event.Admitted) (reports []event.Event) {
	for i := range e.Messages {
		if m := &e.Messages[i]; m.DiedAt != 0 {
			report := &event.Report{At: m.DiedAt, Outcome: wire.OutcomeDead, To: e.To, Messages: []event.ReportedMessage{{Side: m.Side, Body: m.Body}}, Reason: m.Reason}
			rs.addReaders(report, 1)
			reports = append(reports, report)
		}
	}
	return reports
}

// ofSkip tells of a copy of an event that ingest did not accept.
func (rs *reports) ofSkip(to string, m *record.Member) *event.Report {
	report := &event.Report{At: rs.tx.Wall, Outcome: wire.OutcomeSkipped, To: to, Messages: []event.ReportedMessage{{ID: m.ID, Tag: m.Tag}}, Reason: wire.SkippedReason}
	rs.addReaders(report, 1)
	return report
}
