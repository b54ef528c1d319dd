// Package display makes text from outside safe and short enough to show: in a log, an error, a header or a terminal.
// Its lengths count characters. [wire.Clip] counts bytes.
package display

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsControl reports whether r acts on a terminal, breaks a line or changes the direction of text.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// OneLine returns valid UTF-8 with a space for each control character, and none at either end.
func OneLine(s string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if IsControl(r) {
			return ' '
		}
		return r
	}, s))
}

// Escape returns valid UTF-8 in which each control character is spelt out, as in \x1b.
func Escape(s string) string {
	if !strings.ContainsFunc(s, IsControl) && utf8.ValidString(s) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// EscapeJSON escapes the control characters that JSON allows in its strings, which changes no value.
// If there are none, it returns text itself.
func EscapeJSON(text []byte) []byte {
	allowedInJSON := func(r rune) bool { return r > '~' && IsControl(r) }
	if !bytes.ContainsFunc(text, allowedInJSON) {
		return text
	}
	var out []byte
	for _, r := range string(text) {
		if allowedInJSON(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// Printable is [Truncate], with U+FFFD for each character that cannot be seen. Unlike [OneLine] it shows where
// one stood, even a non-breaking space, so it suits an error that quotes its input.
func Printable(s string, limit int) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, Truncate(s, limit))
}

// Prefix returns the first n characters of s, or all if it has fewer.
func Prefix(s string, n int) string {
	for i := range s {
		n--
		if n < 0 {
			return s[:i]
		}
	}
	return s
}

// Truncate is [Prefix], followed by "..." if anything was cut. The mark is ASCII, so it keeps an SMS in its 7-bit alphabet.
func Truncate(s string, n int) string {
	if start := Prefix(s, n); len(start) < len(s) {
		return start + "..."
	}
	return s
}

// Fit is for a hard limit: it returns at most limit characters, of which the last is "…" if anything was cut.
func Fit(s string, limit int) string {
	if len(Prefix(s, limit)) < len(s) {
		return Prefix(s, limit-1) + "…"
	}
	return s
}
