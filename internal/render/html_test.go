package render

import "testing"

func TestAValueAddsNoAttributeAfterAQuotedAngleBracket(t *testing.T) {
	page, err := HTML(`<a title="a > b" alt = 'it"s' href={{.v}}>it's "{{.v}}"</a>`)
	if err != nil {
		t.Fatal(err)
	}
	got, err := page.Render(Fields(String("v", "x onclick=y")))
	if want := `<a title="a > b" alt = 'it"s' href=x&#32;onclick=y>it's "x onclick=y"</a>`; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
