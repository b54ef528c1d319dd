package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

const (
	seed = 0x51c1ce
	// variedBytes of payloads go by before one comes again. That is past what a pack, or any compressor of one, can see.
	variedBytes = 8 << 20
)

var (
	fieldNames = []string{
		"id", "account_id", "name", "email", "status", "amount", "currency", "quantity", "created_at", "updated_at", "description", "tags",
		"customer", "address", "lines", "metadata", "url", "sku", "score", "active", "parent", "locale", "comment", "total",
	}
	plainWords = []string{
		"order", "paid", "invoice", "the", "of", "shipping", "delayed", "customer", "refund", "pending", "warehouse", "blue", "large", "thanks",
		"please", "deliver", "after", "noon", "street", "north", "account", "trial", "renewal", "failed", "card", "with", "and", "ticket",
	}
	// rareWords are as they stand within a JSON string.
	rareWords = []string{"Zürich", "São Paulo", "東京", "Привет", "naïve", "€20", "🎉", `caf\u00e9`, `\"urgent\"`, `line\nbreak`, `C:\\temp`, `a\tb`, "<b>R&D</b>"}
)

// varied is work whose payloads are like an application's: nested objects of ids, times, numbers and text.
func varied(messages, size int) work {
	w := usual(messages).withSize(size)
	w.bodies = sync.OnceValue(func() [][]byte {
		g := generator{rand.New(rand.NewPCG(seed, uint64(size)))}
		bodies := make([][]byte, min(messages, variedBytes/size))
		for i := range bodies {
			bodies[i] = g.body(size - emptySize + len(`"}`))
		}
		return bodies
	})
	return w
}

type generator struct{ *rand.Rand }

func (g generator) pick(words []string) string { return words[g.IntN(len(words))] }

// body is the rest of a payload after its number, in exactly that many bytes.
func (g generator) body(size int) []byte {
	const note, end, maxMisfits = `],"note":"`, `"}`, 12
	b := fmt.Appendf(make([]byte, 0, size), `","type":"%s.%s","items":[`, g.pick(plainWords), g.pick(plainWords))
	for misfits, comma := 0, ""; misfits < maxMisfits; {
		if longer := g.appendObject(append(b, comma...), 2); len(longer)+len(note)+len(end) <= size {
			b, comma = longer, ","
		} else {
			misfits++
		}
	}
	for b = append(b, note...); len(b) < size; {
		b = append(append(b, g.pick(plainWords)...), ' ')
	}
	return append(b[:size-len(end)], end...)
}

// appendObject writes two to six fields, which nest no deeper than depth.
func (g generator) appendObject(b []byte, depth int) []byte {
	first, separator := g.IntN(len(fieldNames)), byte('{')
	for i := range 2 + g.IntN(5) {
		b = strconv.AppendQuote(append(b, separator), fieldNames[(first+5*i)%len(fieldNames)])
		b, separator = g.appendValue(append(b, ':'), depth), ','
	}
	return append(b, '}')
}

func (g generator) appendValue(b []byte, depth int) []byte {
	switch kind := g.IntN(10 + 2*min(depth, 1)); kind {
	case 0:
		return append(appendUUID(append(b, '"'), g), '"')
	case 1:
		return time.Unix(1_790_000_000+g.Int64N(30_000_000), 0).UTC().AppendFormat(b, `"`+time.RFC3339+`"`)
	case 2, 3:
		return strconv.AppendInt(b, g.Int64N(10<<g.IntN(24)), 10)
	case 4:
		return strconv.AppendFloat(b, g.NormFloat64()*500, 'f', 2, 64)
	case 5:
		return append(b, g.pick([]string{"true", "false", "null"})...)
	case 6, 7:
		return g.appendText(b, 1)
	case 8, 9:
		return g.appendText(b, 2+g.IntN(8))
	case 10:
		return g.appendObject(b, depth-1)
	}
	b = g.appendValue(append(b, '['), depth-1)
	for range g.IntN(4) {
		b = g.appendValue(append(b, ','), depth-1)
	}
	return append(b, ']')
}

// appendText writes a string, in which one word in eight has an escape or is not ASCII.
func (g generator) appendText(b []byte, words int) []byte {
	separator := byte('"')
	for range words {
		from := plainWords
		if g.IntN(8) == 0 {
			from = rareWords
		}
		b, separator = append(append(b, separator), g.pick(from)...), ' '
	}
	return append(b, '"')
}

func appendUUID(b []byte, random rand.Source) []byte {
	x, y := random.Uint64(), random.Uint64()
	return fmt.Appendf(b, "%08x-%04x-4%03x-a%03x-%012x", x>>32, x>>16&0xffff, x&0xfff, y>>52, y&(1<<48-1))
}
