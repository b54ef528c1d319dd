package intake

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/problem"
	"github.com/sluice/sluice/services/ingest/internal/topics"
)

const (
	// maxMatches bounds the subscriptions that a batch's events match. The event that passes it is still taken whole.
	maxMatches = 1 << 20
	// maxFault bounds what a copy keeps of the error in its subscriber's `when`.
	maxFault = 256
)

// Fanout is what became of an event. It is final after Commit.
type Fanout struct {
	// Copies counts those that were accepted, and Skipped names the routes that had no room for theirs.
	Copies  int
	Skipped []string

	records []eventRecord
}

// eventRecord is one of an event's records, in its shard's buffer.
type eventRecord struct {
	shard, size int
	claims      []int32 // one for each copy
}

// events is what a batch keeps for its events. The zero value has had none.
type events struct {
	claimOf map[*topics.Subscriber]int32
	// matches counts the subscriptions matched, and extraBytes what records take beyond one payload for each event.
	matches, extraBytes int

	// The storage of these is used again.
	subscribers []*topics.Subscriber
	copies      []record.Copy
}

// Full reports whether the batch would refuse another event, as those that it has take all the memory that it may.
func (b *Batch) Full() bool {
	return b.events.matches >= maxMatches || int64(b.events.extraBytes) >= b.pool.in.env.Memory.Unstored
}

// event adds a record for each shard that has a subscriber.
func (b *Batch) event(m *wire.Message) error {
	if b.Full() {
		return b.Refuse(problem.New(wire.CodeTooLarge, "the events before this one make all the copies that one request may: send fewer at a time"))
	}
	b.stamp(m)
	subscribers, copies := b.match(m)
	if err := keepForwarded(m, subscribers, copies); err != nil {
		return b.Refuse(err)
	}
	fanout, ev := &Fanout{Copies: len(copies)}, record.TopicEvent{Message: *m}
	claims, encoded := make([]int32, len(copies)), b.encoded
	for from, end := 0, 0; from < len(copies); from = end {
		shard := subscribers[from].Shard
		for size := 0; end < len(copies) && subscribers[end].Shard == shard && size+ev.MemberSize(copies[end]) <= record.MaxEventMembers; end++ {
			size += ev.MemberSize(copies[end])
		}
		ev.Copies = copies[from:end]
		r := eventRecord{shard: shard, size: b.encodeEvent(shard, &ev), claims: claims[from:end]}
		for i, s := range subscribers[from:end] {
			// The record's bytes are shared out, as the claims must add up to what is written.
			r.claims[i] = b.claimCopy(s, m, (r.size+i)/len(r.claims))
		}
		fanout.records = append(fanout.records, r)
	}
	b.events.extraBytes += max(b.encoded-encoded-len(m.Payload), 0)
	b.Items = append(b.Items, Item{ID: m.ID, Event: fanout, claim: noClaim})
	return nil
}

// match returns the subscribers that get a copy, and the copy of each. Both are valid until the next call.
func (b *Batch) match(m *wire.Message) ([]*topics.Subscriber, []record.Copy) {
	e := &b.events
	e.subscribers, e.copies = b.pool.in.topics.Match(e.subscribers, m.Topic, m.Tenant), e.copies[:0]
	e.matches += len(e.subscribers)
	kept := e.subscribers[:0]
	for _, s := range e.subscribers {
		c := record.Copy{Route: s.Name}
		if wants, err := s.Wants(m); err != nil {
			c.Fault = wire.Clip("subscribe.when: "+err.Error(), maxFault)
		} else if !wants {
			continue
		}
		kept, e.copies = append(kept, s), append(e.copies, c)
	}
	return kept, e.copies
}

// keepForwarded drops the headers of m that no subscriber forwards, and withholds from each copy those that its own does not.
func keepForwarded(m *wire.Message, subscribers []*topics.Subscriber, copies []record.Copy) error {
	var kept wire.Headers
	for _, h := range m.Headers {
		if !slices.ContainsFunc(subscribers, func(s *topics.Subscriber) bool { return s.Forwards(h) }) {
			continue
		}
		kept = append(kept, h)
		if err := kept.CheckSize(); err != nil { // which leaves a bit of Withheld for each
			return err
		}
		for i, s := range subscribers {
			if !s.Forwards(h) {
				copies[i].Withheld |= 1 << (len(kept) - 1)
			}
		}
	}
	m.Headers = kept
	return nil
}

func (b *Batch) encodeEvent(shard int, ev *record.TopicEvent) (size int) {
	b.makeRoom(shard, len(ev.Payload))
	records := &b.parts[shard].records
	start := records.Len()
	ev.Encode(records)
	b.encoded += records.Len() - start
	return records.Len() - start
}

// claimCopy asks for room for a subscriber's copy of m, with its part of the record.
func (b *Batch) claimCopy(s *topics.Subscriber, m *wire.Message, bytes int) int32 {
	claim, known := b.events.claimOf[s]
	if !known {
		if b.events.claimOf == nil {
			b.events.claimOf = map[*topics.Subscriber]int32{}
		}
		claim = int32(len(b.claims))
		b.claims, b.routes = append(b.claims, admission.Claim{Name: s.Name, Shard: s.Shard, Subscriber: true}), append(b.routes, s.Route)
		b.events.claimOf[s] = claim
	}
	load := messageLoad(s.Name, m)
	load.Bytes = int64(bytes)
	b.claims[claim].Add(load)
	return claim
}

// refusalOfEvent returns why none of an event's copies may be stored, or nil.
func (b *Batch) refusalOfEvent(f *Fanout) *wire.Problem {
	for _, r := range f.records {
		for _, claim := range r.claims {
			if b.claims[claim].Refused() {
				return b.claims[claim].Refusal
			}
		}
	}
	return nil
}

// withSkips returns rec, which is r's, with the copies that admission skipped marked so. That never makes it longer.
func (b *Batch) withSkips(f *Fanout, r *eventRecord, rec record.Record) record.Record {
	if !slices.ContainsFunc(r.claims, func(claim int32) bool { return b.claims[claim].Skipped() }) {
		return rec
	}
	var ev record.TopicEvent
	_ = ev.Decode(rec, new(record.Decoder)) // the batch has just encoded it
	accepted := len(ev.Copies)
	for i, claim := range r.claims {
		if c := &b.claims[claim]; c.Skipped() {
			ev.Copies[i] = record.Copy{Route: c.Name, Skipped: true}
			f.Copies, f.Skipped, accepted = f.Copies-1, append(f.Skipped, c.Name), accepted-1
		}
	}
	if accepted == 0 {
		ev.Payload, ev.Headers = nil, nil
	}
	rec = ev.With(ev.Copies...)
	r.size = len(rec)
	return rec
}

// AppendMembers appends the members of a JSON object that tell of a stored item: its id, and an event's copies.
func (item Item) AppendMembers(out []byte) []byte {
	out = gjson.AppendJSONString(append(out, `"id":`...), item.ID)
	if item.Event == nil {
		return out
	}
	skipped, _ := json.Marshal(item.Skips()) // strings always encode
	return fmt.Appendf(out, `,"copies":%d,"skipped":%s`, item.Event.Copies, skipped)
}

// Skips lists the copies of an event that were skipped. It is not nil.
func (item Item) Skips() []wire.Skipped {
	skips := make([]wire.Skipped, len(item.Event.Skipped))
	for i, route := range item.Event.Skipped {
		skips[i] = wire.Skipped{ID: item.ID, Route: route}
	}
	return skips
}
