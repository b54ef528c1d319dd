package event

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Reports change nothing. Each is committed with the change that it tells of, for those who follow the journal:
// history, on_end, on_health, the events on NATS, the metrics and the log.

// IsReport reports whether records of that kind hold a [Report] or a [HealthReport].
func IsReport(kind record.Kind) bool { return kind == kindReport || kind == kindHealthReport }

// Report tells of one request, or of an ending without one.
type Report struct {
	At       delayq.Instant
	Outcome  wire.Outcome
	To       string
	Messages []ReportedMessage
	// Attempts counts those that the messages have now spent, and Reason is why they died.
	Attempts int
	Reason   string

	// Connector is "" if there was no request.
	Connector, WebhookID string
	Status               int
	Answer               string
	// Captured is a JSON object, or empty.
	Captured string
	// Written says that the request reached the wire, and Took how long its answer then took.
	Written bool
	Took    time.Duration
	// Waited is from when its first message could have left.
	Waited time.Duration

	Keep Keep
	// Notice is for the first message. The numbers of the rest follow on.
	Notice Notice
}

// ReportedMessage is one message of a [Report]. It has its ID and Tag, or else says where its body lies, which holds them.
type ReportedMessage struct {
	ID, Tag string
	Side    uint8
	Body    record.Location
}

// Keep says what history keeps of a [Report]. The numbers are stored.
type Keep uint8

// What history keeps.
const (
	KeepNothing Keep = iota
	KeepEntry
	KeepPayloads // and the entry
)

// Readers are a route's settings for history and on_end.
type Readers struct {
	Keep      Keep
	Route, To string
	// States has the bit 1<<s for each [State] s that Route is told of.
	States uint8
}

// Tells reports whether on_end is told of messages with that outcome.
func (r *Readers) Tells(o wire.Outcome) bool {
	for state := Dead; r.States>>state != 0 && state < Dropped; state++ {
		if state.Outcome() == o {
			return r.States&(1<<state) != 0
		}
	}
	return false
}

// Notice says that a message about the report is to be sent. The zero value is none.
type Notice struct {
	Route, To string
	// Shard is the route's, and Number rises from 1 among the notices that this journal has for that shard.
	Shard  int
	Number uint64
}

// fields takes four tags, from first on.
func (n *Notice) fields(c record.Codec, first uint8) {
	if c.Optional(first, n.Route != "") {
		c.Text(&n.Route)
		c.OptionalText(first+1, &n.To)
		record.OptionalNumber(c, first+2, &n.Shard)
		record.OptionalNumber(c, first+3, &n.Number)
	}
}

func (*Report) kind() record.Kind { return kindReport }

func (e *Report) fields(c record.Codec) {
	record.Number(c, &e.At)
	outcome := slices.Index(outcomes, e.Outcome)
	record.Number(c, &outcome)
	c.Check(outcome >= 0 && outcome < len(outcomes), "the outcome is unknown")
	if outcome >= 0 && outcome < len(outcomes) {
		e.Outcome = outcomes[outcome]
	}
	c.Text(&e.To)
	record.List(c, &e.Messages, (*ReportedMessage).fields)
	record.Number(c, &e.Attempts)
	record.Number(c, &e.Keep)
	c.OptionalText(1, &e.Connector)
	webhookIDFields(c, 2, &e.WebhookID)
	record.OptionalNumber(c, 4, &e.Status)
	e.Written = c.Optional(5, e.Written)
	if e.Written {
		durationField(c, &e.Took, time.Microsecond)
	}
	if c.Optional(6, e.Waited > 0) {
		durationField(c, &e.Waited, time.Millisecond)
	}
	c.OptionalText(7, &e.Answer)
	c.OptionalText(8, &e.Captured)
	c.OptionalText(9, &e.Reason)
	e.Notice.fields(c, 10)
}

// durationField rounds up to whole units.
func durationField(c record.Codec, d *time.Duration, unit time.Duration) {
	units := int64((*d + unit - 1) / unit)
	record.Number(c, &units)
	*d = time.Duration(units) * unit
}

// outcomes are stored by their index, so new ones go at the end.
var outcomes = []wire.Outcome{
	wire.OutcomeDelivered, wire.OutcomeThrottled, wire.OutcomeRetry, wire.OutcomeDead, wire.OutcomeCancelled, wire.OutcomeExpired, wire.OutcomeDropped,
	wire.OutcomeSkipped,
}

func (m *ReportedMessage) fields(c record.Codec) {
	c.Text(&m.ID)
	if m.ID == "" {
		record.Number(c, &m.Side)
		record.Number(c, &m.Body.Seq)
		record.Number(c, &m.Body.Offset)
		record.Number(c, &m.Body.Size)
		c.Check(m.Side < sides, "a body's side is unknown")
		return
	}
	c.Text(&m.Tag)
}

// Decode reads rec if it holds a report, and says whether it does. It reuses the storage of e.Messages, and the strings are slices of rec.
func (e *Report) Decode(rec record.Record, d *record.Decoder) (route string, ok bool, err error) {
	if rec.Kind() != kindReport {
		return "", false, nil
	}
	*e = Report{Messages: e.Messages}
	route, err = decodeInto(e, rec, d)
	return route, true, err
}

// IDs lists the messages' ids.
func (e *Report) IDs() []string {
	ids := make([]string, len(e.Messages))
	for i := range e.Messages {
		ids[i] = e.Messages[i].ID
	}
	return ids
}

// HealthReport tells that a connector is down, up again, disabled or out of quota.
type HealthReport struct {
	At        delayq.Instant
	Connector string
	State     wire.ConnectorState
	// Failure is the answer that led to this, if one did. Until is when the quota has room again.
	Failure *Failure
	Until   delayq.Instant
	Notice  Notice
}

func (*HealthReport) kind() record.Kind { return kindHealthReport }

func (e *HealthReport) fields(c record.Codec) {
	record.Number(c, &e.At)
	c.Text(&e.Connector)
	c.Text((*string)(&e.State))
	failureFields(c, 1, &e.Failure)
	record.OptionalNumber(c, 5, &e.Until)
	e.Notice.fields(c, 6)
}
