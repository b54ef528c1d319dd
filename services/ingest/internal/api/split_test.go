package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

// items shows each item as "line:item", or "line:bad" if it is not JSON.
func items(body string) (found []string, err error) {
	var item []byte
	err = split([]byte(body), func(data []byte) error {
		item = data
		return wire.CheckJSON(data)
	}, func(line int, err error) error {
		compact := bytes.NewBufferString("bad")
		if err == nil {
			compact.Reset()
			err = json.Compact(compact, item)
		} else {
			err = nil
		}
		found = append(found, fmt.Sprintf("%d:%s", line, compact))
		return err
	})
	return found, err
}

var bodyForms = map[string]string{
	`{"a":1}`: `1:{"a":1}`,
	"\uFEFF\r\n{\"a\":1}\r\n\r\n {\"b\":2}\r\n": `2:{"a":1} 4:{"b":2}`,
	"{\n  \"a\": {}\n}\n{\n\"b\":\n{}}":         `1:{"a":{}} 4:{"b":{}}`,
	"{\"a\":{}\n}":                              `1:{"a":{}}`,
	`{"a":"}{\"\\"}{"b":2} {"c":3}`:             `1:{"a":"}{\"\\"} 1:{"b":2} 1:{"c":3}`,
	"[]":                                        ``,
	"[\n {\"a\":\"],\"},\n 1 ,\"x\",[{}]\n]\n":  `2:{"a":"],"} 3:1 3:"x" 3:[{}]`,

	// A broken item takes no other with it.
	"{\"a\":1\n{\"b\":2}":                  `1:bad 2:{"b":2}`,
	"{\"a\":\n{\"b\":2}\n{\"c\":3}":        `1:bad 2:{"b":2} 3:{"c":3}`,
	"{\"a\":\"x\\\n{\"b\":2}":              `1:bad 2:{"b":2}`,
	"{\"a\":1},\nnonsense\n{\"b\":2}":      `1:bad 2:bad 3:{"b":2}`,
	"{\n \"a\": [\n  {\"b\":2}\n{\"c\":3}": `1:bad 4:{"c":3}`,
	"[{\"a\":x}, {\"b\":2}]":               `1:bad 1:{"b":2}`,
}

func TestSplit(t *testing.T) {
	for body, want := range bodyForms {
		if got, err := items(body); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gives %v, %v; want %s", body, got, err, want)
		}
	}
	for body, says := range map[string]string{
		"": "empty", "[": "not closed", "[{},": "not closed", "[{}\n{}]": "line 2: not valid JSON: a comma",
		"[{},]": "comma too many", "[{}]\n[{}]": "text follows", "[{\"a\":\"\n\"}]": "not closed", "[1": "not closed",
	} {
		if _, err := items(body); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gives %v, want %s", body, err, says)
		}
	}
}

// Were the search for an item's end to start afresh each time, these would take hours.
func TestSplitIsLinear(t *testing.T) {
	const n = 300_000
	for _, unit := range []string{"{\"a\":\n", "{}", "{\"a\":[\n{},\n", "{\n"} {
		body, parsed := []byte(strings.Repeat(unit, n)), 0
		err := split(body, func(item []byte) error {
			parsed += len(item)
			return errCursor
		}, func(int, error) error { return nil })
		if err != nil || parsed > 3*len(body) {
			t.Errorf("%q: parsed %d bytes of %d: %v", unit, parsed, len(body), err)
		}
	}
}

// FuzzSplit holds the splitter to encoding/json on every body that is wholly valid.
func FuzzSplit(f *testing.F) {
	for body := range bodyForms {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, err := items(body)
		if wire.CheckJSON([]byte("["+strings.ReplaceAll(body, "}\n{", "},{")+"]")) != nil {
			return
		}
		var values []json.RawMessage
		if json.Unmarshal([]byte(body), &values) != nil || values == nil {
			values = nil
			for decoder := json.NewDecoder(strings.NewReader(body)); decoder.More(); {
				var value json.RawMessage
				if decoder.Decode(&value) != nil || value[0] != '{' {
					return
				}
				values = append(values, value)
			}
		}
		if len(values) > 0 && (err != nil || !slices.EqualFunc(got, values, func(item string, value json.RawMessage) bool {
			var compact bytes.Buffer
			return json.Compact(&compact, value) == nil && strings.HasSuffix(item, ":"+compact.String())
		})) {
			t.Errorf("got %v, %v; want %s", got, err, values)
		}
	})
}
