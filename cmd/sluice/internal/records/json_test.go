package records

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

// FuzzJSONLinesAndArraysAgree holds that valid values come out the same however a file lists them.
func FuzzJSONLinesAndArraysAgree(f *testing.F) {
	f.Add(`{"a":"}\"\\"}`, `17`)
	f.Add("{\n \"a\": [\n  {}\n ]\n}", `"],"`)
	f.Add(`true`, `[1, [2]]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		compact := func(text []byte) string {
			var out bytes.Buffer
			_ = json.Compact(&out, text)
			return out.String()
		}
		if wire.CheckJSON([]byte("[["+first+"],["+second+"]]")) != nil || !json.Valid([]byte(first)) || !json.Valid([]byte(second)) {
			return
		}
		want := []string{"{}", compact([]byte(first)), compact([]byte(second))}
		for _, text := range []string{"{}\n" + first + "\r\n" + second, "[{}," + first + "," + second + "]", "[\n{},\n" + first + " ,\n" + second + ",\n]\n"} {
			var got []string
			for r, err := range source(text).read(layout{}) {
				if err != nil {
					t.Fatalf("%q: %v", text, err)
				}
				got = append(got, compact(r.json))
			}
			if !slices.Equal(got, want) {
				t.Errorf("%q gives %q", text, got)
			}
		}
	})
}

func TestValuesAcrossTheBuffersEndKeepTheirLines(t *testing.T) {
	const value = "{\"text\":\n\"0123456789\"}\n1234567\n"
	lines, count := []int{1, 3}, 0
	for r, err := range source(strings.Repeat(value, maxRecord/len(value)+9)).read(layout{}) {
		if want := []string{`{"text":"0123456789"}`, "1234567"}[count%2]; err != nil || string(r.json) != want || r.line != count/2*3+lines[count%2] {
			t.Fatalf("value %d: %+v, %v", count, r, err)
		}
		count++
	}
	if count != 2*(maxRecord/len(value)+9) {
		t.Errorf("read %d values", count)
	}
}
