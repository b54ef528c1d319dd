package jsonscan

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestWhereTheSearchStopsInBrokenText(t *testing.T) {
	for text, want := range map[string]string{
		"{\"a\":1\n{\"b\":2}": "{\"a\":1\n",
		"{\"a\":\"x\\\n\"}":   "{\"a\":\"x\\",
		"\"open\n\"next\"":    "\"open",
		`[{"a":"]"}`:          `[{"a":"]"}`,
		"12":                  "12",
	} {
		if end, closed := ValueEnd([]byte(text), 0); closed || text[:end] != want {
			t.Errorf("%q stops after %q, closed %t", text, text[:end], closed)
		}
	}
}

// FuzzValueEnd holds that a valid value ends where encoding/json says, whatever follows its separator.
func FuzzValueEnd(f *testing.F) {
	for _, value := range []string{`{"a":["}\"\\",{}]}`, `"]"`, `-1e5`, `null`, "[\n[] ]", `{"a`} {
		f.Add(value, `{"b":2}`)
	}
	f.Fuzz(func(t *testing.T, value, rest string) {
		value = strings.Trim(value, " \t\r\n")
		text := []byte("[" + value + "," + rest)
		end, closed := ValueEnd(text, 1)
		if end < 1 || end > len(text) || json.Valid([]byte(value)) && (!closed || end != 1+len(value)) {
			t.Errorf("%q ends at %d, closed %t", text, end, closed)
		}
	})
}
