package transport

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// ASCIIDomain returns a name as DNS has it. One in ASCII is left alone: IDNA would refuse an underscore or an IPv6 address.
func ASCIIDomain(name string) (string, error) {
	if IsASCII(name) {
		return name, nil
	}
	return idna.Lookup.ToASCII(name)
}

// IsASCII reports whether s has no other characters.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
