// Package ledger is what is true of each message of a shard: an index of those that are waiting or dead,
// a memory of those that have ended, each route's counts, and what long limits have spent. It does no I/O
// and reads no clock.
//
// Every change is a record, which is written to the journal and then applied by the same function that
// recovery uses. The journal alone rebuilds the index; the input is only where bodies lie. Each thing has
// a home, the commit that holds its whole state, and the journal is never cut past a home.
package ledger

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/shrink"
)

// Retention says how long an ended message is remembered: until either bound is passed.
type Retention struct {
	For   time.Duration
	Count int
}

// DefaultRetention is a day, or a shard's last million.
func DefaultRetention() Retention { return Retention{For: 24 * time.Hour, Count: 1_000_000} }

// Ledger is one shard's truth.
type Ledger struct {
	journal  *journal.Journal
	messages map[Key]*Message
	peak     shrink.Peak // of messages
	routes   map[string]*Route
	bundles  map[uint64]*Bundle
	ended    memory
	meters   meters
	serial   uint64 // the highest given out
	bundle   uint64 // the last bundle number given out
	lastTo   string // shared by the messages of a bundle
	keys     []Key  // scratch
	decoder  record.Decoder
}

// New returns an empty ledger, ready for Restore.
func New(j *journal.Journal, keep Retention) *Ledger {
	return &Ledger{
		journal: j, messages: map[Key]*Message{}, routes: map[string]*Route{}, bundles: map[uint64]*Bundle{},
		ended:  memory{keep: keep, failures: map[Key]*Failure{}},
		meters: meters{histories: map[Meter]*history{}, quotas: map[Meter][]time.Duration{}},
	}
}

// Start ends recovery, and returns the waiting messages in order of arrival.
func (l *Ledger) Start(now delayq.Instant) []*Message {
	for _, name := range slices.Sorted(maps.Keys(l.routes)) {
		if r := l.routes[name]; r.home == 0 {
			l.ForgetRoute(r) // only records that have since been superseded named it
		}
	}
	for _, b := range l.bundles {
		slices.SortFunc(b.Members, bySerial)
	}
	l.meters.start(&l.journal.Own)
	l.ended.start(l.messages, &l.journal.Own)
	l.Forget(now)
	return l.inOrder(len(l.messages), func(m *Message) bool { return m.State == Waiting })
}

// Forget lets go of ended messages and spending that are too old to matter.
func (l *Ledger) Forget(now delayq.Instant) {
	l.ended.evict(now, &l.journal.Own)
	l.meters.evict(now, &l.journal.Own)
}

// Find returns a waiting or dead message, or nil.
func (l *Ledger) Find(k Key) *Message { return l.messages[k] }

// In returns a route's waiting or dead messages, in order of arrival. It may look at every message of the shard.
func (l *Ledger) In(r *Route, state State) []*Message {
	return l.inOrder(int(r.Counts[state]), func(m *Message) bool { return m.Route == r && m.State == state })
}

// inOrder returns the messages that match, of which there are at most n, in order of arrival.
func (l *Ledger) inOrder(n int, match func(*Message) bool) []*Message {
	// The serial is sorted beside the pointer, as following a million of them at each comparison is slow.
	type entry struct {
		serial  uint64
		message *Message
	}
	entries := make([]entry, 0, n)
	for _, m := range l.messages {
		if len(entries) == n {
			break
		}
		if match(m) {
			entries = append(entries, entry{m.Serial, m})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.serial, b.serial) })
	found := make([]*Message, len(entries))
	for i, e := range entries {
		found[i] = e.message
	}
	return found
}

// Routes yields every route of which the ledger knows.
func (l *Ledger) Routes() iter.Seq[*Route] { return maps.Values(l.routes) }

// Status tells what the ledger knows of a message, less its name; nil if nothing.
func (l *Ledger) Status(k Key) *wire.MessageStatus {
	m := l.messages[k]
	if m == nil {
		return l.ended.status(k)
	}
	d := m.Details()
	return &wire.MessageStatus{
		State: m.State.Public(), Attempts: d.Attempts, Priority: int(m.Priority), Tag: d.Tag, Reason: d.Reason,
		AcceptedAt: Time(m.Accepted), ExpiresAt: Time(d.ExpiresAt), EndedAt: Time(d.DiedAt), LastFailure: d.Failure.Public(),
	}
}

func bySerial(a, b *Message) int { return cmp.Compare(a.Serial, b.Serial) }

func (l *Ledger) space(side journal.Side) *journal.Space {
	return l.journal.Space(side)
}
