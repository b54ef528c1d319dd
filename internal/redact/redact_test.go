package redact

import (
	"flag"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/display"
)

// Properties are checked on the same inputs at each run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestALineIsBoundedTextWithNoPartOfASecret(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z]{3}[A-Z/+=&]{0,40}`).Draw(t, "secret")
		filler := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "\xff", "\x1b", "\n", strings.Repeat("b", 100)}), 0, 30)
		text := ""
		for range 3 {
			text += strings.Join(filler.Draw(t, "filler"), "") + rapid.SampledFrom([]string{secret, url.QueryEscape(secret)}).Draw(t, "echo")
		}
		got := Redactor{}.With(secret).Line([]byte(text), 512)
		if len(got) > 512 || !utf8.ValidString(got) || strings.ContainsFunc(got, display.IsControl) || strings.ToLower(got) != got {
			t.Fatalf("%q", got)
		}
	})
}

func TestALineKeepsWhatIsNotSecret(t *testing.T) {
	got := Redactor{}.With("sk_live_0123456789", "x").Line([]byte("key sk_live_0123*** has expired\n"), 512)
	if want := "key [secret]*** has expired"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMask(t *testing.T) {
	for _, tc := range []struct{ name, template, want, secrets string }{
		{"Authorization", "Token abc", "[secret]", "[abc Token abc]"},
		{"X-Api-Key", "abc-{{.id}}", "[secret]{{.id}}", "[abc-]"},
		{"", "/in?api_key=a%2Fb&to={{.to}}&key={{.id}}", "/in?api_key=[secret]&to={{.to}}&key={{.id}}", "[a/b a%2Fb]"},
		{"note", "id 0123456789abcdefghij!", "id [secret]!", "[0123456789abcdefghij]"},
		{"note", "a_long_word_that_has_no_digit", "a_long_word_that_has_no_digit", "[]"},
		{"author", "Ann", "Ann", "[]"},
		{"author_token", "abc", "[secret]", "[abc]"},
		{"assignee", "Ann", "Ann", "[]"},
		{"Idempotency-Key", "a-{{.id}}", "a-{{.id}}", "[]"},
	} {
		if got, secrets := Mask(tc.name, tc.template); got != tc.want || fmt.Sprint(secrets) != tc.secrets {
			t.Errorf("%s: %s: got %s and %q", tc.name, tc.template, got, secrets)
		}
	}
}

func TestMaskJSON(t *testing.T) {
	got, secrets := MaskJSON([]byte(`{"api_key":"k1","list":[1.50,{"auth":{"user":"k2","pin":333,"on":true}}],"token":"{{.id}}","note":"shown","none":[]}`))
	want := `{"api_key":"[secret]","list":[1.50,{"auth":{"user":"[secret]","pin":"[secret]","on":true}}],"token":"{{.id}}","note":"shown","none":[]}`
	if string(got) != want || fmt.Sprint(secrets) != "[k1 k2 333]" {
		t.Errorf("got %s and %q", got, secrets)
	}
	if got, _ := MaskJSON(nil); got != nil {
		t.Errorf("no body became %q", got)
	}
}
