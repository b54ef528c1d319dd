package slab

// Strings keeps short strings with no pointers, each as a chain of cells. It is for a million strings that differ, where
// [Texts] is for a few that repeat.
type Strings struct{ cells Slab[cell] }

const cellBytes = 12

type cell struct {
	bytes [cellBytes]byte
	next  ID
}

// String names one of [Strings]. The zero value is the empty string.
type String struct {
	first ID
	len   uint32
}

// Len is its length in bytes.
func (s String) Len() int { return int(s.len) }

// Add keeps a copy of text, until Free.
func (ss *Strings) Add(text string) String {
	s := String{len: uint32(len(text))}
	for link := &s.first; text != ""; {
		id, c := ss.cells.New()
		text = text[copy(c.bytes[:], text):]
		*link, link = id, &c.next
	}
	return s
}

// Append appends a string's bytes to dst.
func (ss *Strings) Append(dst []byte, s String) []byte {
	for id, left := s.first, s.Len(); left > 0; left -= cellBytes {
		c := ss.cells.At(id)
		dst, id = append(dst, c.bytes[:min(left, cellBytes)]...), c.next
	}
	return dst
}

// usualLength is that of a string which takes no allocation to look at.
const usualLength = 64

// Get returns a copy of a string.
func (ss *Strings) Get(s String) string { return string(ss.Append(make([]byte, 0, usualLength), s)) }

// Equal reports whether s is that text.
func (ss *Strings) Equal(s String, text string) bool {
	return s.Len() == len(text) && string(ss.Append(make([]byte, 0, usualLength), s)) == text
}

// Free lets go of a string.
func (ss *Strings) Free(s String) {
	for id := s.first; id != 0; {
		next := ss.cells.At(id).next
		ss.cells.Free(id)
		id = next
	}
}
