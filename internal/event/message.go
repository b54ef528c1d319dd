package event

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Key stands for a message's route, to and id. It is a cryptographic hash, as ids may come from anyone.
type Key [16]byte

// KeyOf is part of the stored format.
func KeyOf(route, to, id string) Key {
	buf := make([]byte, 0, 192)
	buf = append(binary.AppendUvarint(buf, uint64(len(route))), route...)
	buf = append(binary.AppendUvarint(buf, uint64(len(to))), to...)
	sum := sha256.Sum256(append(buf, id...))
	return Key(sum[:])
}

func (k *Key) fields(c record.Codec) { c.Array(k[:]) }

// State is where a message stands. The numbers are stored.
type State uint8

// The states. A message in one of the first two keeps its payload; of the others only the ending is remembered.
const (
	Waiting State = iota
	Dead
	Delivered
	Expired
	Cancelled
	Dropped // it was dead
)

// Public is the state as the API names it.
func (s State) Public() wire.MessageState {
	return [...]wire.MessageState{
		wire.MessageWaiting, wire.MessageDead, wire.MessageDelivered, wire.MessageExpired, wire.MessageCancelled, wire.MessageDead,
	}[s]
}

// Outcome is that of a report which tells that messages have ended in this state.
func (s State) Outcome() wire.Outcome {
	if s == Dropped {
		return wire.OutcomeDropped
	}
	return wire.Outcome(s.Public())
}

// Message is the whole state of a waiting or dead message.
type Message struct {
	Key Key
	// Serial rises in the route's order of arrival.
	Serial   uint64
	Accepted delayq.Instant
	// Body is its record, in the log that Side numbers as the journal package does.
	Body     record.Location
	Side     uint8
	Priority uint8
	// Bundle is the number of the bundle that it is bound into, or 0.
	Bundle uint64
	Options
	Progress
}

// Options are what its sender may have asked for.
type Options struct {
	Tag               string
	Cost              int64 // 0 means 1
	SendAt, ExpiresAt delayq.Instant
	// Origin is the route that the message tells of, and whose share of the store it counts against.
	Origin string
	// ListSize is set if the body is a [record.TopicEvent], which other routes may share. It is what their list takes of it.
	ListSize int32
}

// Progress is what has happened to a message since it was admitted.
type Progress struct {
	// Joined means that its SendAt has come, and it has taken its place in the order of arrival.
	Joined bool
	// Attempts counts those spent, and RetryAt is when the next may start.
	Attempts int
	RetryAt  delayq.Instant
	Failure  *Failure // the last
	// FailedBy lists, with commas, the connectors on which it has spent an attempt.
	FailedBy string
	// Cancelling means that it was cancelled after a request with it may have arrived.
	Cancelling bool
	// DiedAt and Reason are set while it is dead.
	DiedAt delayq.Instant
	Reason string
}

func (m *Message) fields(c record.Codec) {
	m.Key.fields(c)
	record.Number(c, &m.Serial)
	record.Number(c, &m.Accepted)
	record.Number(c, &m.Side)
	record.Number(c, &m.Body.Seq)
	record.Number(c, &m.Body.Offset)
	record.Number(c, &m.Body.Size)
	record.Number(c, &m.Priority)
	record.OptionalNumber(c, 1, &m.Bundle)
	c.OptionalText(2, &m.Tag)
	record.OptionalNumber(c, 3, &m.Cost)
	record.OptionalNumber(c, 4, &m.SendAt)
	record.OptionalNumber(c, 5, &m.ExpiresAt)
	c.OptionalBool(6, &m.Joined)
	record.OptionalNumber(c, 7, &m.Attempts)
	record.OptionalNumber(c, 8, &m.RetryAt)
	c.OptionalText(9, &m.FailedBy)
	c.OptionalBool(10, &m.Cancelling)
	record.OptionalNumber(c, 11, &m.DiedAt)
	c.OptionalText(12, &m.Reason)
	failureFields(c, 13, &m.Failure)
	c.OptionalText(17, &m.Origin)
	record.OptionalNumber(c, 30, &m.ListSize)
	c.End()
	c.Check(m.Valid(), "a message's field is out of range")
}

// sides is how many logs a body can lie in.
const sides = 3

// Valid reports whether the fields that are used as indexes and sizes are in range.
func (m *Message) Valid() bool {
	return m.Side < sides && m.Priority >= wire.PriorityUrgent && m.Priority <= wire.PriorityLow && m.Attempts >= 0 &&
		uint(m.Body.Offset) <= math.MaxInt32 && uint(m.Body.Size) <= math.MaxInt32
}

// Failure is a request that did not succeed. It never changes, and the request's messages share it.
type Failure struct {
	At        delayq.Instant
	Connector string
	Status    int
	Answer    string
}

// failureFields takes four tags, from first on.
func failureFields(c record.Codec, first uint8, failure **Failure) {
	if !c.Optional(first, *failure != nil) {
		return
	}
	if *failure == nil {
		*failure = new(Failure)
	}
	f := *failure
	record.Number(c, &f.At)
	c.OptionalText(first+1, &f.Connector)
	record.OptionalNumber(c, first+2, &f.Status)
	c.OptionalText(first+3, &f.Answer)
}

// Size is about what a failure adds to an event; 0 for nil.
func (f *Failure) Size() int {
	if f == nil {
		return 0
	}
	return 24 + len(f.Connector) + len(f.Answer)
}

// Public is the failure as the API shows it; nil for nil.
func (f *Failure) Public() *wire.Failure {
	if f == nil {
		return nil
	}
	return &wire.Failure{At: record.TimeOf(f.At), Connector: f.Connector, Status: f.Status, Answer: f.Answer}
}
