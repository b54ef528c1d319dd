package ladder

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// How long a ticket is kept after the command that resolved it, and one that has had commands but no open
// after the last of them.
const (
	Retention         = 30 * 24 * time.Hour
	UnopenedRetention = 7 * 24 * time.Hour
)

// ticket is one ticket of a [Set]. A shard holds a million, so it is kept as its record, beside the little
// that the indexes need. Each change decodes that into a [ticketState], and encodes it again.
type ticket struct {
	Record
	key      string       // a slice of the record
	group    *policyGroup // of the policy that it is under
	level    level
	openedAt delayq.Instant
	timer    delayq.Handle
	urgency  urgency
	state    state
}

// ticketState is all that a ticket's record holds. Its texts are slices of that record, or of a command.
type ticketState struct {
	// firstPolicy is the one that the first command named, and aliases are those to which the ticket has been moved.
	// With key, any of them finds the ticket.
	firstPolicy, key string
	aliases          []string

	timeline
	// summary and data are the latest that any command gave. They belong to the current opening only if the status has their digests.
	summary, data string
	// oldLabels has the [sla.Labels] of earlier data, so that the SLA report can still group earlier openings.
	oldLabels []labels

	progress
	// opening tells the ticket's openings apart: when the open was accepted, in Unix milliseconds, or else one more than the last.
	opening uint64
	// link is that of this opening, once it has been sent.
	link wire.TicketLink
	// seq and changeSeq count due events and change events.
	seq, changeSeq uint64
	// quietUntil is when a quiet open was accepted: what fell due by then makes no notices.
	quietUntil delayq.Instant
	// timeoutsAppliedTo is the time up to which acks and pauses that ran out have been ended.
	timeoutsAppliedTo delayq.Instant
	forgetAt          delayq.Instant
	notified          recipients
	source            wire.SourcePosition // of the last command that came from a source
}

// progress is how far the ticket has escalated. Only a new opening, a touch or a move resets it.
type progress struct {
	level level
	// firedElapsed is the time on the ticket's clock up to which levels and repeats have fired.
	firedElapsed time.Duration
	firedAt      delayq.Instant
	// uncovered says that the last level found nobody on call, so that the next is due at once.
	uncovered bool
}

type labels struct {
	data digest
	json string
}

// names lists the policies under which the ticket is found.
func (t *ticketState) names() []string { return append([]string{t.firstPolicy}, t.aliases...) }

func (t *ticketState) hasName(policy string) bool {
	return policy == t.firstPolicy || slices.Contains(t.aliases, policy)
}

// current is the status, with an ack or pause ended if its timer has fired.
func (t *ticketState) current(p *policy) status {
	s := t.status
	s.applyTimeout(p, t.timeoutsAppliedTo)
	return s
}

// texts returns the summary and data of the present opening.
func (t *ticketState) texts() (summary, data string) {
	if t.status.summary != 0 {
		summary = t.summary
	}
	if t.status.data != 0 {
		data = t.data
	}
	return summary, data
}

// updateTexts keeps a summary and data if they are the latest on the timeline. Of older data it keeps only the labels.
func (t *ticketState) updateTexts(summary, data digested) {
	latestSummary, latestData := t.latestTexts()
	if summary.text != "" && summary.digest == latestSummary {
		t.summary = summary.text
	}
	older := data.text
	if data.text != "" && data.digest == latestData {
		older, t.data = t.data, data.text
	}
	if older == "" || older == t.data {
		return
	}
	if old := (labels{digestOf(older), sla.Labels(older)}); old.json != "" && !slices.Contains(t.oldLabels, old) {
		t.oldLabels = append(t.oldLabels, old)
	}
}

// dropUnusedLabels keeps those that an outcome has, or could come to have when a late command arrives.
func (t *ticketState) dropUnusedLabels() {
	t.oldLabels = slices.DeleteFunc(t.oldLabels, func(l labels) bool {
		return l.data != t.base.data && !slices.ContainsFunc(t.entries, func(e entry) bool {
			return e.ended.data == l.data || e.dated && e.data == l.data
		})
	})
}

// forReport returns an outcome of this ticket with the data or labels that it had then.
func (t *ticketState) forReport(o outcome) sla.Outcome {
	full := sla.Outcome{Policy: o.policy, ResolvedAt: record.TimeOf(o.resolvedAt), Elapsed: o.elapsed, Breached: o.breached}
	if i := slices.IndexFunc(t.oldLabels, func(l labels) bool { return l.data == o.data }); i >= 0 {
		full.Data = t.oldLabels[i].json
	} else if o.data != 0 && (o.data == t.status.data || o.data == digestOf(t.data)) {
		full.Data = t.data
	}
	return full
}

const tagPrefix = "ticket-"

// identity is unique to one opening of a ticket, and holds none of the user's text.
type identity [sha256.Size]byte

func (t *ticketState) identity() identity {
	text := append(append(make([]byte, 0, 128), t.firstPolicy...), ' ')
	text = append(strconv.AppendUint(text, t.opening, 10), ' ')
	return sha256.Sum256(append(text, t.key...))
}

// tag marks the opening's notices, so that they can be withdrawn. Without its prefix it starts their ids.
func (id identity) tag() string { return tagPrefix + hex.EncodeToString(id[:12]) }

func (id identity) link(key string) wire.TicketLink {
	return protocol.NewTicketLink(key, binary.BigEndian.Uint32(id[12:]))
}
