package slab

import (
	"hash/maphash"
	"strings"
)

var textSeed = maphash.MakeSeed()

// HashOfText is a hash for a key that is any text.
func HashOfText(s string) uint32 { return uint32(maphash.String(textSeed, s)) }

// Text names a string in [Texts], so that a value which has one needs no pointer. 0 is the empty string.
type Text ID

// Texts keeps one copy of each string, for as long as it is in use.
type Texts struct {
	texts Slab[countedText]
	index Index
}

type countedText struct {
	text string
	uses int
}

// Get returns a string, which the caller may keep.
func (ts *Texts) Get(t Text) string {
	if t == 0 {
		return ""
	}
	return ts.texts.At(ID(t)).text
}

// Set makes t name a copy of s, in place of what it named. Set it to "" before letting go of it.
func (ts *Texts) Set(t *Text, s string) {
	old := ts.Get(*t)
	if old == s {
		return
	}
	if *t != 0 {
		counted := ts.texts.At(ID(*t))
		counted.uses--
		if counted.uses == 0 {
			ts.index.Remove(HashOfText(old), uint32(*t))
			ts.texts.Free(ID(*t))
		}
	}
	*t = 0
	if s != "" {
		*t = ts.use(s)
	}
}

func (ts *Texts) use(s string) Text {
	hash := HashOfText(s)
	found, ok := ts.index.Find(hash, func(t uint32) bool { return ts.Get(Text(t)) == s })
	id := ID(found)
	if !ok {
		id, _ = ts.texts.New()
		ts.texts.At(id).text = strings.Clone(s)
		ts.index.Add(hash, uint32(id))
	}
	ts.texts.At(id).uses++
	return Text(id)
}

// Len is the number of different strings.
func (ts *Texts) Len() int { return ts.texts.Len() }
