package event

import (
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// Admitted says that messages for one recipient have arrived, and is their full record.
type Admitted struct {
	To       string
	Messages []Message
	// Repeats counts those that came with them and were known already.
	Repeats int64
}

func (*Admitted) kind() record.Kind { return kindAdmitted }

func (e *Admitted) fields(c record.Codec) {
	c.Text(&e.To)
	record.List(c, &e.Messages, (*Message).fields)
	record.OptionalNumber(c, 1, &e.Repeats)
}

// Updated states a message anew, and is its full record: after a replay, say, or when the cleaner moves it.
type Updated struct {
	To string
	Message
}

func (*Updated) kind() record.Kind { return kindUpdated }

func (e *Updated) fields(c record.Codec) {
	c.Text(&e.To)
	e.Message.fields(c)
}

// Bound makes a bundle of messages, or with the number 0 dissolves the one that they are in.
type Bound struct {
	Bundle uint64
	Keys   []Key
}

func (*Bound) kind() record.Kind { return kindBound }

func (e *Bound) fields(c record.Codec) {
	record.Number(c, &e.Bundle)
	record.List(c, &e.Keys, (*Key).fields)
}

// Attempted says that messages wait on after a request, and how they now stand.
type Attempted struct {
	Keys     []Key
	Attempts int
	RetryAt  delayq.Instant
	FailedBy string
	Failure  *Failure
}

func (*Attempted) kind() record.Kind { return kindAttempted }

func (e *Attempted) fields(c record.Codec) {
	record.List(c, &e.Keys, (*Key).fields)
	record.Number(c, &e.Attempts)
	record.Number(c, &e.RetryAt)
	c.Text(&e.FailedBy)
	failureFields(c, 1, &e.Failure)
	c.Check(e.Attempts >= 0, "attempts are negative")
}

// Ended says that messages were delivered, died, expired, were cancelled or were dropped. But for dead letters,
// it is the full record of their remembered ids.
type Ended struct {
	Keys     []Key
	State    State
	At       delayq.Instant
	Attempts int
	// Restated means that this is only the cleaner writing the ids again.
	Restated bool
	// Reason is why they died.
	Reason  string
	Failure *Failure
}

func (*Ended) kind() record.Kind { return kindEnded }

func (e *Ended) fields(c record.Codec) {
	record.List(c, &e.Keys, (*Key).fields)
	record.Number(c, &e.State)
	record.Number(c, &e.At)
	record.Number(c, &e.Attempts)
	c.OptionalBool(1, &e.Restated)
	c.OptionalText(2, &e.Reason)
	failureFields(c, 3, &e.Failure)
	c.Check(e.State >= Dead && e.State <= Dropped && e.Attempts >= 0, "the state or the attempts are out of range")
}
