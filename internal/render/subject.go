package render

import (
	"fmt"
	"strings"
	"unicode"
)

// Subject compiles a template for a NATS subject. A value stays within one token: its dots, wildcards, spaces,
// control characters, $ and % are percent-encoded. An empty value can leave a token empty, which the caller must refuse.
func Subject(src string) (*Template, error) { return compile(src, inSubject) }

func breaksSubject(r rune) bool {
	return r == '*' || r == '>' || unicode.IsSpace(r) || unicode.IsControl(r)
}

func appendToken(dst []byte, text string) []byte {
	for _, r := range text {
		if !breaksSubject(r) && !strings.ContainsRune(".$%", r) {
			dst = append(dst, string(r)...)
			continue
		}
		for _, b := range []byte(string(r)) {
			dst = fmt.Appendf(dst, "%%%02X", b)
		}
	}
	return dst
}
