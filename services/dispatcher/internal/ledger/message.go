package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/journal"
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

// State is where a message stands. The numbers are stored.
type State uint8

// The states. A message in one of the first two is in the index; one in the others has ended.
const (
	Waiting State = iota
	Dead
	Delivered
	Expired
	Cancelled
	Dropped // it was dead
	states
)

// Public is the state as the API names it.
func (s State) Public() wire.MessageState {
	return [states]wire.MessageState{
		wire.MessageWaiting, wire.MessageDead, wire.MessageDelivered, wire.MessageExpired, wire.MessageCancelled, wire.MessageDead,
	}[s]
}

// Body says where a message's record lies.
type Body struct {
	Side         journal.Side
	Seq          uint64
	Offset, Size int
}

// Message is the index's entry for a waiting or dead message. A million are the normal case, so it is
// packed into 112 bytes, with what most messages lack behind a pointer. Only the ledger changes it.
type Message struct {
	Key   Key
	Route *Route
	To    string
	// Serial rises in order of arrival.
	Serial   uint64
	Accepted delayq.Instant
	// Bundle is set once the message is bound to the others of a request.
	Bundle *Bundle

	details *Details
	home    uint64 // the commit that holds its latest state

	// Next, Timer and Place belong to the schedule. The ledger neither reads nor stores them.
	Next  *Message
	Timer delayq.Handle

	bodyOffset, bodySize int32
	bodySide             journal.Side
	Priority             uint8
	State                State
	Place                uint8
	bodySeq              uint64
}

// Details are the facts that most messages lack.
type Details struct {
	Tag  string
	Cost int64 // 0 means 1
	// SendAt and ExpiresAt are the caller's; 0 for none.
	SendAt, ExpiresAt delayq.Instant
	// Joined means that SendAt has come, and the message has taken its place in the order of arrival.
	Joined bool
	// Attempts counts those spent, and RetryAt is when the next may start.
	Attempts int
	RetryAt  delayq.Instant
	Failure  *Failure
	// Unwanted means that it was cancelled after a request with it may have arrived.
	Unwanted bool
	// Reason and DiedAt are set while it is dead.
	Reason string
	DiedAt delayq.Instant
}

var noDetails Details

// Details must not be changed through the pointer.
func (m *Message) Details() *Details {
	if m.details == nil {
		return &noDetails
	}
	return m.details
}

// Cost is what the message counts for, where cost is counted.
func (m *Message) Cost() int64 { return max(m.Details().Cost, 1) }

// Body says where the message's record lies now.
func (m *Message) Body() Body {
	return Body{Side: m.bodySide, Seq: m.bodySeq, Offset: int(m.bodyOffset), Size: int(m.bodySize)}
}

func (m *Message) setBody(b Body) {
	m.bodySide, m.bodySeq, m.bodyOffset, m.bodySize = b.Side, b.Seq, int32(b.Offset), int32(b.Size)
}

// footprint is about the size of the record that holds the message's state.
func (m *Message) footprint() int {
	d := m.Details()
	return 56 + len(m.Route.Name) + len(m.To) + len(d.Tag) + len(d.Reason) + d.Failure.footprint()
}

// Bundle binds the messages of one request, so that it is repeated whole and under the same id.
type Bundle struct {
	// Number is never given to another bundle of this shard.
	Number uint64
	// Members are in order of arrival.
	Members []*Message
	// Fresh belongs to the schedule, and is not stored: the receiver is known not to have taken the bundle.
	Fresh bool
}

// Failure is a request that did not succeed. It never changes, and the request's members share it.
type Failure struct {
	At        delayq.Instant
	Connector string
	Status    int
	answer    unique.Handle[string] // a receiver that is in trouble gives the same one a million times
}

// NewFailure keeps no reference to answer.
func NewFailure(at delayq.Instant, connector string, status int, answer string) *Failure {
	return &Failure{At: at, Connector: connector, Status: status, answer: unique.Make(answer)}
}

// Public is the failure as the API shows it; nil for nil.
func (f *Failure) Public() *wire.Failure {
	if f == nil {
		return nil
	}
	return &wire.Failure{At: Time(f.At), Connector: f.Connector, Status: f.Status, Answer: f.answer.Value()}
}

func (f *Failure) footprint() int {
	if f == nil {
		return 0
	}
	return 16 + len(f.Connector) + len(f.answer.Value())
}

// Instant is t on the ledger's timeline, which is Unix time; 0 for the zero time.
func Instant(t time.Time) delayq.Instant { return delayq.Instant(record.Nanos(t)) }

// Time is the inverse of Instant. Never is the zero time too.
func Time(at delayq.Instant) time.Time {
	if at == delayq.Never {
		return time.Time{}
	}
	return record.FromNanos(int64(at))
}
