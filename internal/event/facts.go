package event

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Fact is an event that states something whole about a route, other than a message, and is its full record. It replaces
// any earlier fact of the same name.
type Fact interface {
	Event
	Name() Name
	// Expires is the steady time from which the fact is not needed; 0 removes it at once.
	Expires() delayq.Instant
}

// Name tells a route's facts apart.
type Name struct {
	kind  record.Kind
	limit Limit // only its Name, but for a Spending
}

func named(kind record.Kind, name string) Name { return Name{kind, Limit{Name: name}} }

func expiresIf(gone bool) delayq.Instant {
	if gone {
		return 0
	}
	return delayq.Never
}

// Totals are a route's counts and switches, as of their place in the journal. Later events add to the counts.
type Totals struct {
	Delivered, Expired, Cancelled, Dropped, Repeats int64
	Paused                                          bool
	// Failing is how long the route has been free to send and has had only failures.
	Failing time.Duration
	// Removed means that the route has left the config and is empty.
	Removed bool
}

func (*Totals) kind() record.Kind         { return kindTotals }
func (*Totals) Name() Name                { return named(kindTotals, "") }
func (e *Totals) Expires() delayq.Instant { return expiresIf(e.Removed) }

func (e *Totals) fields(c record.Codec) {
	for _, count := range []*int64{&e.Delivered, &e.Expired, &e.Cancelled, &e.Dropped, &e.Repeats} {
		record.Number(c, count)
	}
	c.OptionalBool(1, &e.Paused)
	record.OptionalNumber(c, 2, &e.Failing)
	c.OptionalBool(3, &e.Removed)
}

// Reporting says who reads a route's reports, where that is not the default.
type Reporting struct {
	Readers
	Until delayq.Instant
}

func (*Reporting) kind() record.Kind         { return kindReporting }
func (*Reporting) Name() Name                { return named(kindReporting, "") }
func (e *Reporting) Expires() delayq.Instant { return e.Until }

func (e *Reporting) fields(c record.Codec) {
	record.Number(c, &e.Until)
	record.Number(c, &e.Keep)
	c.OptionalText(1, &e.Route)
	c.OptionalText(2, &e.To)
	record.OptionalNumber(c, 3, &e.States)
}

// Health is what a new owner must know of a connector.
type Health struct {
	Connector string
	// Settings is the fingerprint of its config. An edit undoes Disabled and DownSince.
	Settings uint64
	// Target is the fingerprint of where it sends, by which its limits follow a change of name. It is 0 without limits.
	Target    uint64
	Disabled  bool
	DownSince delayq.Instant
	HeldUntil delayq.Instant
	// Failure is the answer that led to this.
	Failure *Failure
	// QuotaReportedUntil is the time before which it is not reported again to be out of quota.
	QuotaReportedUntil delayq.Instant
}

// State is disabled, down or up.
func (e *Health) State() wire.ConnectorState {
	switch {
	case e.Disabled:
		return wire.ConnectorDisabled
	case e.DownSince != 0:
		return wire.ConnectorDown
	}
	return wire.ConnectorUp
}

func (*Health) kind() record.Kind { return kindHealth }
func (e *Health) Name() Name      { return named(kindHealth, e.Connector) }

func (e *Health) Expires() delayq.Instant {
	return max(e.HeldUntil, e.QuotaReportedUntil, expiresIf(e.Target == 0 && !e.Disabled && e.DownSince == 0))
}

func (e *Health) fields(c record.Codec) {
	c.Text(&e.Connector)
	record.Number(c, &e.Settings)
	record.OptionalNumber(c, 1, &e.Target)
	c.OptionalBool(2, &e.Disabled)
	record.OptionalNumber(c, 3, &e.DownSince)
	record.OptionalNumber(c, 4, &e.HeldUntil)
	failureFields(c, 5, &e.Failure)
	record.OptionalNumber(c, 9, &e.QuotaReportedUntil)
}

// Hold says that a recipient was throttled.
type Hold struct {
	To    string
	Until delayq.Instant
}

func (*Hold) kind() record.Kind         { return kindHold }
func (e *Hold) Name() Name              { return named(kindHold, e.To) }
func (e *Hold) Expires() delayq.Instant { return e.Until }

func (e *Hold) fields(c record.Codec) {
	c.Text(&e.To)
	record.Number(c, &e.Until)
}

// Action says what a [Job] does to each message that it covers. The numbers are stored.
type Action uint8

// The actions.
const (
	Cancel  Action = 1 + iota // waiting messages
	Replay                    // dead letters
	Drop                      // dead letters
	Retry                     // messages that wait for a retry are due
	GiveUp                    // waiting messages die
	Requeue                   // waiting messages take their places under edited settings
)

// Job is an operation on many messages that is under way. It covers those that match all that is set.
type Job struct {
	// Number rises in the order in which a route's jobs were begun.
	Number uint64
	Action Action
	// Through is the serial of the last message that it may cover, and At is when it was begun.
	Through uint64
	At      delayq.Instant
	Tag, To string
	// Since is included and Until is not. They bound when a dead letter died, and when a waiting message was
	// accepted; for GiveUp, when it could first have left.
	Since, Until delayq.Instant
	// Connector and FailedSince say where and when the last failure was.
	Connector   string
	FailedSince delayq.Instant
	// Reason and Failure are for GiveUp's dead letters.
	Reason  string
	Failure *Failure
	Done    bool
}

func (*Job) kind() record.Kind         { return kindJob }
func (e *Job) Name() Name              { return named(kindJob, strconv.FormatUint(e.Number, 10)) }
func (e *Job) Expires() delayq.Instant { return expiresIf(e.Done) }

func (e *Job) fields(c record.Codec) {
	record.Number(c, &e.Number)
	record.Number(c, &e.Action)
	record.Number(c, &e.Through)
	record.Number(c, &e.At)
	c.OptionalBool(1, &e.Done)
	c.OptionalText(2, &e.Tag)
	c.OptionalText(3, &e.To)
	record.OptionalNumber(c, 4, &e.Since)
	record.OptionalNumber(c, 5, &e.Until)
	c.OptionalText(6, &e.Connector)
	record.OptionalNumber(c, 7, &e.FailedSince)
	c.OptionalText(8, &e.Reason)
	failureFields(c, 9, &e.Failure)
	c.Check(e.Action >= Cancel && e.Action <= Requeue, "the action is unknown")
}
