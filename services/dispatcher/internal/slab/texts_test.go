package slab

import "testing"

func TestATextIsKeptOnceAndUntilItsLastUse(t *testing.T) {
	var texts Texts
	var a, b Text
	for _, step := range []struct {
		a, b string
		kept int
	}{{"x", "x", 1}, {"x", "y", 2}, {"", "y", 1}, {"y", "z", 2}, {"", "", 0}} {
		texts.Set(&a, step.a)
		texts.Set(&b, step.b)
		if texts.Get(a) != step.a || texts.Get(b) != step.b || texts.Len() != step.kept {
			t.Errorf("%+v: got %q and %q, of %d", step, texts.Get(a), texts.Get(b), texts.Len())
		}
	}
}

func TestStringsOfAnyLengthComeBack(t *testing.T) {
	var all Strings
	kept := map[string]String{}
	for text := ""; len(text) < 100; text += string(rune('a' + len(text)%26)) {
		kept[text] = all.Add(text)
	}
	for text, s := range kept {
		if all.Get(s) != text || !all.Equal(s, text) || text != "" && all.Equal(s, text[:len(text)-1]+"!") {
			t.Errorf("%q came back as %q", text, all.Get(s))
		}
		all.Free(s)
	}
	if all.cells.Len() != 0 {
		t.Errorf("%d cells are left", all.cells.Len())
	}
}
