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
