// Package redact keeps secrets out of what Sluice shows and stores: answers, errors and previews of requests.
//
// A [Redactor] masks values that are known to be secret. [Mask] and [MaskJSON] find the secrets in a config's
// plain text by their names and their looks. The package does no I/O.
package redact

import (
	"encoding/binary"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// runLength bytes in a row that also stand in a secret are masked, so that a secret is caught even
	// when a receiver echoes only a part of it, or the answer is cut in its middle.
	runLength = 8
	// minSecret keeps a placeholder, such as the password "x" beside an API key, from garbling every answer.
	minSecret = 3
)

// Redactor masks known secrets. It never changes once made. The zero value knows no secret.
type Redactor struct {
	runs  []uint64 // every runLength bytes of every secret, sorted
	short []string // secrets of fewer bytes than that
}

// With returns a Redactor that also knows these secrets, as they are and as receivers escape them.
func (r Redactor) With(secrets ...string) Redactor {
	r = Redactor{slices.Clone(r.runs), slices.Clone(r.short)}
	for _, secret := range secrets {
		if len(secret) < minSecret {
			continue
		}
		quoted, _ := json.Marshal(secret)
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, form := range []string{
			secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
			inJSON, strings.ReplaceAll(inJSON, "/", `\/`),
		} {
			if len(form) < runLength && !slices.Contains(r.short, form) {
				r.short = append(r.short, form)
			}
			for rest := []byte(form); len(rest) >= runLength; rest = rest[1:] {
				r.runs = append(r.runs, binary.BigEndian.Uint64(rest))
			}
		}
	}
	slices.Sort(r.runs)
	r.runs = slices.Clone(slices.Compact(r.runs))
	return r
}

// Line returns the start of text as one line of valid UTF-8, at most limit bytes long, with the secrets masked.
func (r Redactor) Line(text []byte, limit int) string {
	line := display.OneLine(string(r.mask(text, min(len(text), limit))))
	return wire.Clip(line, limit)
}

// Text returns all of text, with the secrets masked.
func (r Redactor) Text(text string) string { return string(r.mask([]byte(text), len(text))) }

// mask returns the first end bytes of text, masked. It looks past them to recognise a secret that they cut.
func (r Redactor) mask(text []byte, end int) (out []byte) {
	if len(r.runs) == 0 && len(r.short) == 0 {
		return text[:end]
	}
	maskedTo := -1 // the end of the latest secret
	for i := range end {
		if n := r.secretAt(text[i:]); n > 0 {
			if i > maskedTo {
				out = append(out, wire.Masked...)
			}
			maskedTo = max(maskedTo, i+n)
		}
		if i >= maskedTo {
			out = append(out, text[i])
		}
	}
	return out
}

// secretAt returns how many bytes at the start of text belong to a secret.
func (r Redactor) secretAt(text []byte) (n int) {
	if len(text) >= runLength {
		if _, found := slices.BinarySearch(r.runs, binary.BigEndian.Uint64(text)); found {
			return runLength
		}
	}
	for _, secret := range r.short {
		if len(text) >= len(secret) && string(text[:len(secret)]) == secret {
			n = max(n, len(secret))
		}
	}
	return n
}
