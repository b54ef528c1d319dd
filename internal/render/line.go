package render

import (
	"strings"
	"unicode"
)

// OneLine returns valid UTF-8 in which each character that acts on a terminal or a header is a space.
func OneLine(s string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if IsControl(r) {
			return ' '
		}
		return r
	}, s))
}

// IsControl reports whether r acts on a terminal, breaks a line or changes the direction of text.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}
