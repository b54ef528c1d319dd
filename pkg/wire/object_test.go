package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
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

// The twin is encoding/base64.
func FuzzBase64Field(f *testing.F) {
	long := strings.Repeat("QUJD", 40)
	for _, text := range []string{"", "QQ==", "QQ", long, long + "QQ==", long + "\n" + long, long + "-_" + long + "AA", "é" + long, "QQ==" + long, " " + long} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, wrong := base64.StdEncoding.DecodeString(text)
		got, err := base64Field(gjson.Result{Type: gjson.String, Str: text})
		if (err == nil) != (wrong == nil) || err == nil && (got == nil || !bytes.Equal(got, want)) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	})
}
