package history

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	pageBits = 5
	pages    = 1 << pageBits
	// A posting is 32 bits of a key, and 16 that count packs from the start of the segment.
	postingSize = 6
	// A segment ends when it has this many packs or bytes, or one of its pages is full.
	maxSegmentPacks = 1 << 16
	maxSegmentBytes = 64 << 20
	maxPageBytes    = 128 << 10
)

// key is the hash of a field and its value. It is part of the stored format.
type key uint64

// field is one that entries can be found by. The numbers are stored.
type field uint64

const (
	fieldRoute field = 1 + iota
	fieldTo
	fieldID
	fieldWebhookID
	fieldTag
	fieldOutcome
	// fieldPrefix is a route's name up to its first hyphen, which is the tenant's name if the route has a tenant.
	fieldPrefix
)

func keyOf(f field, value string) key {
	const mix = 0x9E3779B97F4A7C15
	return key(xxhash.Sum64String(value) ^ uint64(f)*mix)
}

func (k key) page() int { return int(k >> (64 - pageBits)) }

// keySet gathers the keys of one pack. It leaves out most repeats, and the rest do no harm.
type keySet struct {
	keys   []key
	recent [256]key
}

func (s *keySet) reset() { *s = keySet{keys: s.keys[:0]} }

func (s *keySet) add(f field, value string) {
	if value == "" {
		return
	}
	if k := keyOf(f, value); s.recent[uint8(k)] != k {
		s.recent[uint8(k)], s.keys = k, append(s.keys, k)
	}
}

// addOutcome leaves out the outcome that nearly every pack has.
func (s *keySet) addOutcome(o wire.Outcome) {
	if o != wire.OutcomeDelivered {
		s.add(fieldOutcome, string(o))
	}
}

func (s *keySet) addReport(route string, r *event.Report) {
	s.add(fieldRoute, route)
	if prefix, _, found := strings.Cut(route, "-"); found {
		s.add(fieldPrefix, prefix)
	}
	s.add(fieldTo, r.To)
	s.add(fieldWebhookID, r.WebhookID)
	s.addOutcome(r.Outcome)
	for i := range r.Messages {
		s.add(fieldID, r.Messages[i].ID)
		s.add(fieldTag, r.Messages[i].Tag)
	}
}

// keysOf returns the keys that every pack with a match has, those that fewest packs are likely to have first.
func keysOf(f protocol.HistoryRequest) []key {
	var s keySet
	s.add(fieldWebhookID, f.WebhookID)
	s.add(fieldID, f.ID)
	s.add(fieldTo, f.To)
	s.addOutcome(f.Outcome)
	s.add(fieldTag, f.Tag)
	s.add(fieldRoute, f.Route)
	s.add(fieldPrefix, f.Scope.Tenant)
	return s.keys
}

// page is the postings of a segment's keys that start with the same bits, in the order of their packs.
type page []byte

// find returns the packs that may have a key, as offsets in the segment, in rising order.
func (p page) find(k key) (offsets []uint16) {
	for ; len(p) >= postingSize; p = p[postingSize:] {
		if binary.LittleEndian.Uint32(p) == uint32(k) {
			offsets = append(offsets, binary.LittleEndian.Uint16(p[4:]))
		}
	}
	return slices.Compact(offsets)
}

// index is that of the last segment. Its pages only grow, so a copy of it may be read while it is added to.
type index [pages]page

func (x *index) add(offset uint16, keys []key) {
	for _, k := range keys {
		x[k.page()] = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(x[k.page()], uint32(k)), offset)
	}
}

func (x *index) longestPage() (bytes int) {
	for _, p := range x {
		bytes = max(bytes, len(p))
	}
	return bytes
}
