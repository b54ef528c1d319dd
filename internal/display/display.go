// Package display makes text from outside safe to show in a log, an error or a terminal.
package display

import (
	"unicode"
)

// Printable cuts s to limit characters, and keeps it from driving a terminal.
func Printable(s string, limit int) string {
	var out []rune
	for _, r := range s {
		if len(out) == limit {
			return string(out) + "..."
		}
		if !unicode.IsPrint(r) {
			r = unicode.ReplacementChar
		}
		out = append(out, r)
	}
	return string(out)
}
