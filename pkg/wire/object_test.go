package wire

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// The twin is encoding/json.
func FuzzEachFieldTakesExactlyTheObjects(f *testing.F) {
	for _, object := range []string{`{}`, ` {"a": [1, {"b": null}], "\u0063": "\"\n"} `, `{"a":01}`, `{"a":1,}`, "{\"a\":\"\t\"}", "{\"\t\":1}", `{"a":"\x"}`, `[]`, ``} {
		for _, after := range []string{"", "\n", "}", ",", "-", "1", "t", "n", `"`, `"\`, "[", "{", "\x00"} {
			f.Add([]byte(object + after))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want := json.Valid(data) && utf8.Valid(data) && !tooDeep(data) && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{"))
		err := eachField(data, func(_ string, v gjson.Result) error {
			if !json.Valid([]byte(v.Raw)) {
				t.Errorf("%q has the value %q", data, v.Raw)
			}
			return nil
		})
		if wrong, _ := err.(*FieldError); (err == nil || wrong.Reason == errTwice.Error()) != want { //nolint:errorlint // it is never wrapped
			t.Errorf("%q: %v", data, err)
		}
	})
}
