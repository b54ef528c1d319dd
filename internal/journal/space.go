package journal

// Space counts, for each entry of a log, the bytes that the stage still needs. The log is cut up to the
// first entry that holds any, and cleaned when over half of the rest is garbage.
type Space struct {
	first   uint64
	entries []usage // entries[i] is entry first+i
	size    int64
	live    int64
}

type usage struct{ size, live int32 }

// entryOverhead is about what the store adds to an entry, so that many tiny ones count as garbage too.
const entryOverhead = 96

// Hold records that n more bytes of entry seq are needed. Entries already cut are ignored, as recovery
// meets old records that point at them.
func (s *Space) Hold(seq uint64, n int) {
	if seq >= s.first {
		s.at(seq).live += int32(n)
		s.live += int64(n)
	}
}

// Release undoes a Hold. Call it after the [Journal.Write] of the step that makes those bytes garbage,
// or a commit could give them up without holding that step.
func (s *Space) Release(seq uint64, n int) { s.Hold(seq, -n) }

// Plausible reports whether the log can have that entry. The account takes memory for every entry up to the highest held.
func (s *Space) Plausible(seq uint64) bool {
	return seq < s.first+uint64(len(s.entries))+maxStaleEntries
}

// Live is the number of bytes held.
func (s *Space) Live() int64 { return s.live }

func (s *Space) at(seq uint64) *usage {
	for uint64(len(s.entries)) <= seq-s.first {
		s.entries = append(s.entries, usage{})
	}
	return &s.entries[seq-s.first]
}

func (s *Space) stored(seq uint64, size int) {
	u := s.at(seq)
	s.size += int64(size+entryOverhead) - int64(u.size)
	u.size = int32(size + entryOverhead)
}

// assume takes each entry before end to be of the log's average size.
func (s *Space) assume(x Extent, end uint64) {
	for seq := s.first; seq < end; seq++ {
		s.stored(seq, int(x.Bytes/int64(max(x.Entries, 1))))
	}
}

// bytes is the size of the entries from first up to end, which have all been stored and not trimmed.
func (s *Space) bytes(first, end uint64) (n int64) {
	for seq := first; seq < end; seq++ {
		n += int64(s.at(seq).size - entryOverhead)
	}
	return n
}

func (s *Space) held(seq uint64) bool { return seq >= s.first && s.at(seq).live != 0 }

// trim forgets the leading entries that hold nothing, up to but not including keep, and returns the first one left.
func (s *Space) trim(keep uint64) uint64 {
	for s.first < keep && s.at(s.first).live == 0 {
		s.size -= int64(s.entries[0].size)
		s.entries = s.entries[1:]
		s.first++
	}
	return s.first
}

// Bounds on one step of the cleaner.
const (
	cleanStepBytes   = 1 << 20
	cleanStepEntries = 64
)

// oldest returns the next entries to clean, all before end; none unless garbage outweighs both the allowance and what is live.
func (s *Space) oldest(end uint64, garbageAllowance int64) []uint64 {
	if s.size-s.live <= max(s.live, garbageAllowance) {
		return nil
	}
	var seqs []uint64
	bytes := 0
	for i, u := range s.entries {
		seq := s.first + uint64(i)
		if seq >= end || bytes >= cleanStepBytes || len(seqs) == cleanStepEntries {
			break
		}
		if u.live != 0 {
			seqs = append(seqs, seq)
			bytes += int(u.size)
		}
	}
	return seqs
}
