package display

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEachForm(t *testing.T) {
	for i, c := range [][2]string{
		{OneLine(" a\r\nb\u202ec\xff\x1b"), "a  b c\uFFFD"},
		{Escape("é\x1b[2J\u2028\xff"), `é\x1b[2J\u2028` + "\uFFFD"},
		{string(EscapeJSON([]byte("{\"é\u009b\":\n1}"))), "{\"é\\u009b\":\n1}"},
		{Printable("a\u00a0b\ncd", 4), "a\uFFFDb\uFFFD..."},
		{Prefix("äöü", 2), "äö"},
		{Prefix("äöü", 0), ""},
		{Truncate("äöü", 3), "äöü"},
		{Truncate("äöü", 2), "äö..."},
		{Fit("äöü", 3), "äöü"},
		{Fit("äöü", 2), "ä…"},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %q", i, c[0], c[1])
		}
	}
}

func FuzzNoControlCharacterGetsThrough(f *testing.F) {
	f.Add("a\x1b\u202e\u2029\u0085\xffé", uint8(3))
	f.Fuzz(func(t *testing.T, s string, n uint8) {
		limit := int(n) + 1
		quoted, _ := json.Marshal(s)
		escaped := EscapeJSON(quoted)
		for _, shown := range []string{OneLine(s), Escape(s), Printable(s, limit), string(escaped)} {
			if strings.ContainsFunc(shown, IsControl) || !utf8.ValidString(shown) {
				t.Errorf("%q is shown as %q", s, shown)
			}
		}
		var before, after string
		if json.Unmarshal(quoted, &before) != nil || json.Unmarshal(escaped, &after) != nil || before != after {
			t.Errorf("%s became %s", quoted, escaped)
		}
		if fitted := Fit(s, limit); utf8.RuneCountInString(fitted) > limit {
			t.Errorf("%q is over %d characters", fitted, limit)
		}
	})
}
