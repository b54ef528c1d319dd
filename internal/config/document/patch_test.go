package document

import (
	"testing"
)

func TestMergePatch(t *testing.T) {
	read := func(text string) *Node {
		n, err := ReadJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	for _, c := range [][3]string{ // the target, the patch, and the result
		{`{"a":1,"b":2}`, `{"a":1.50,"c":"x"}`, `{"a":1.50,"b":2,"c":"x"}`},
		{`{"a":1,"b":null}`, `{"a":null,"c":null}`, `{"b":null}`},
		{`{"a":{"b":1,"c":2}}`, `{"a":{"b":null}}`, `{"a":{"c":2}}`},
		{`{"a":[1,2]}`, `{"a":[null]}`, `{"a":[null]}`},
		{`{"a":"text"}`, `{"a":{"b":{"c":null}}}`, `{"a":{"b":{}}}`},
		{`{"a":1}`, `[2]`, `[2]`},
	} {
		if got := string(MergePatch(read(c[0]), read(c[1])).JSON()); got != c[2] {
			t.Errorf("%s patched by %s is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
