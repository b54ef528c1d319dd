package render

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"math"
	"math/big"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/display"
)

// function is something that a template can call. The value worked on comes
// last, so that it can be piped in.
type function struct {
	usage    string
	args     int // how many it takes; if variadic, the fewest
	variadic bool
	// accepts is the lowest kind of argument allowed: missing, null, or
	// boolean for one that must be present.
	accepts kind
	// shortCircuits, if set, picks an argument as the result before the rest are evaluated.
	shortCircuits func(value) bool
	// call must not build text of more than about limit bytes.
	call func(args []value, limit int) (value, error)
}

var functions = map[string]function{
	"and":     {usage: "A B...", args: 1, variadic: true, shortCircuits: func(v value) bool { return !v.truthy() }, call: last},
	"or":      {usage: "A B...", args: 1, variadic: true, shortCircuits: value.truthy, call: last},
	"not":     {usage: "VALUE", args: 1, call: func(a []value, _ int) (value, error) { return boolValue(!a[0].truthy()), nil }},
	"default": {usage: "FALLBACK VALUE", args: 2, call: fallback},

	"eq": {usage: "A B...", args: 2, variadic: true, accepts: null, call: equalsAny},
	"ne": {usage: "A B", args: 2, accepts: null, call: func(a []value, _ int) (value, error) { return boolValue(!equal(a[0], a[1])), nil }},
	"lt": ordering(func(c int) bool { return c < 0 }),
	"le": ordering(func(c int) bool { return c <= 0 }),
	"gt": ordering(func(c int) bool { return c > 0 }),
	"ge": ordering(func(c int) bool { return c >= 0 }),

	"index":   {usage: "VALUE KEY...", args: 2, variadic: true, call: index},
	"slice":   {usage: "VALUE [FROM [TO]]", args: 1, variadic: true, accepts: boolean, call: slice},
	"len":     {usage: "VALUE", args: 1, accepts: boolean, call: length},
	"join":    {usage: "SEPARATOR LIST", args: 2, accepts: boolean, call: join},
	"split":   {usage: "SEPARATOR TEXT", args: 2, accepts: boolean, call: split},
	"mergeBy": {usage: "FIELD LIST", args: 2, accepts: boolean, call: mergeBy},
	"json":    {usage: "VALUE", args: 1, accepts: null, call: func(a []value, _ int) (value, error) { return textValue(string(a[0].appendJSON(nil))), nil }},
	"number":  {usage: "TEXT", args: 1, accepts: boolean, call: toNumber},

	"print":    {usage: "VALUE...", args: 1, variadic: true, accepts: boolean, call: sprint},
	"println":  {usage: "VALUE...", variadic: true, accepts: boolean, call: sprintln},
	"printf":   {usage: "FORMAT VALUE...", args: 1, variadic: true, accepts: boolean, call: printf},
	"replace":  {usage: "OLD NEW TEXT", args: 3, accepts: boolean, call: replace},
	"truncate": {usage: "LENGTH TEXT", args: 2, accepts: boolean, call: truncate},

	"upper":    mapping(strings.ToUpper),
	"lower":    mapping(strings.ToLower),
	"trim":     mapping(strings.TrimSpace),
	"html":     mapping(html.EscapeString),
	"js":       mapping(template.JSEscapeString),
	"urlquery": mapping(url.QueryEscape),
	"base64":   mapping(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),

	"trimPrefix": withPart(strings.TrimPrefix, textValue),
	"trimSuffix": withPart(strings.TrimSuffix, textValue),
	"hasPrefix":  withPart(strings.HasPrefix, boolValue),
	"hasSuffix":  withPart(strings.HasSuffix, boolValue),
	"contains":   withPart(strings.Contains, boolValue),
}

func mapping(f func(string) string) function {
	return function{usage: "TEXT", args: 1, accepts: boolean, call: func(a []value, _ int) (value, error) {
		return textValue(f(a[0].text)), nil
	}}
}

func withPart[T any](f func(text, part string) T, wrap func(T) value) function {
	return function{usage: "PART TEXT", args: 2, accepts: boolean, call: func(a []value, _ int) (value, error) {
		return wrap(f(a[1].text, a[0].text)), nil
	}}
}

func ordering(holds func(int) bool) function {
	return function{usage: "A B", args: 2, accepts: boolean, call: func(a []value, _ int) (value, error) {
		switch {
		case a[0].kind == number && a[1].kind == number:
			return boolValue(holds(compareNumbers(a[0].text, a[1].text))), nil
		case a[0].kind == str && a[1].kind == str:
			return boolValue(holds(strings.Compare(a[0].text, a[1].text))), nil
		}
		return value{}, fmt.Errorf("cannot compare %s with %s", a[0].kind, a[1].kind)
	}}
}

// compareNumbers is exact, except for numbers so long, or with an exponent,
// that exact arithmetic could take any time.
func compareNumbers(a, b string) int {
	const maxExact = 100
	if len(a)+len(b) <= maxExact && !strings.ContainsAny(a+b, "eE") {
		x, okX := new(big.Rat).SetString(a)
		y, okY := new(big.Rat).SetString(b)
		if okX && okY {
			return x.Cmp(y)
		}
	}
	x, _ := strconv.ParseFloat(a, 64) // out of range gives an infinity, which still compares
	y, _ := strconv.ParseFloat(b, 64)
	return cmp.Compare(x, y)
}

func equal(a, b value) bool {
	return a == b || a.kind == number && b.kind == number && compareNumbers(a.text, b.text) == 0
}

func equalsAny(a []value, _ int) (value, error) {
	for _, other := range a[1:] {
		if equal(a[0], other) {
			return boolValue(true), nil
		}
	}
	return boolValue(false), nil
}

func last(a []value, _ int) (value, error) { return a[len(a)-1], nil }

// fallback keeps 0 and false, which are answers, not gaps.
func fallback(a []value, _ int) (value, error) {
	if a[1].kind <= null || a[1] == textValue("") {
		return a[0], nil
	}
	return a[1], nil
}

func index(a []value, _ int) (value, error) {
	const maxKeys = 16 // each key scans the value again
	if len(a) > 1+maxKeys {
		return value{}, fmt.Errorf("at most %d keys", maxKeys)
	}
	v := a[0]
	for _, want := range a[1:] {
		var found value
		if want.kind > null && (v.kind == array || v.kind == object) {
			found = v.member(want.text)
		}
		v = found
	}
	return v, nil
}

// slice counts the characters of text, so that it never cuts one in two. A bound past the end means the end.
func slice(a []value, _ int) (value, error) {
	bounds := [2]int{0, math.MaxInt}
	for i, bound := range a[1:] {
		n, err := strconv.Atoi(bound.text)
		if err != nil || n < bounds[0] || i >= len(bounds) {
			return value{}, errors.New("takes up to two whole numbers, rising from 0")
		}
		bounds[i] = n
	}
	switch v := a[0]; v.kind {
	case str:
		rest := v.text[len(display.Prefix(v.text, bounds[0])):]
		return textValue(display.Prefix(rest, bounds[1]-bounds[0])), nil
	case array:
		out, i := []byte{'['}, 0
		v.each(func(_, member value) bool {
			if i >= bounds[0] && i < bounds[1] {
				out = append(member.appendJSON(out), ',')
			}
			i++
			return i < bounds[1]
		})
		return value{kind: array, text: strings.TrimSuffix(string(out), ",") + "]"}, nil
	}
	return value{}, fmt.Errorf("needs text or a list, not %s", a[0].kind)
}

func length(a []value, _ int) (value, error) {
	switch a[0].kind {
	case str:
		return intValue(utf8.RuneCountInString(a[0].text)), nil
	case array, object:
		n := 0
		a[0].each(func(_, _ value) bool { n++; return true })
		return intValue(n), nil
	}
	return value{}, fmt.Errorf("%s has no length", a[0].kind)
}

func join(a []value, limit int) (value, error) {
	if a[1].kind != array {
		return value{}, fmt.Errorf("needs a list, not %s", a[1].kind)
	}
	var out strings.Builder
	separator := ""
	a[1].each(func(_, member value) bool {
		out.WriteString(separator)
		out.WriteString(member.text)
		separator = a[0].text
		return out.Len() <= limit
	})
	return textValue(out.String()), nil
}

func split(a []value, limit int) (value, error) {
	out := []byte{'['}
	for part := range strings.SplitSeq(a[1].text, a[0].text) {
		if len(out) > 1 {
			out = append(out, ',')
		}
		if out = textValue(part).appendJSON(out); len(out) > limit {
			return value{}, ErrTooLarge
		}
	}
	return value{kind: array, text: string(append(out, ']'))}, nil
}

func toNumber(a []value, _ int) (value, error) {
	if text := strings.TrimSpace(a[0].text); isNumber(text) {
		return value{kind: number, text: text}, nil
	}
	return value{}, fmt.Errorf("%.40q is not a number", a[0].text)
}

// sprint is fmt.Sprint: a space goes between two values of which neither is text.
func sprint(a []value, limit int) (value, error) {
	var out strings.Builder
	for i := 0; i < len(a) && out.Len() <= limit; i++ {
		if i > 0 && a[i].kind != str && a[i-1].kind != str {
			out.WriteByte(' ')
		}
		out.WriteString(a[i].text)
	}
	return textValue(out.String()), nil
}

// sprintln is fmt.Sprintln.
func sprintln(a []value, limit int) (value, error) {
	var out strings.Builder
	for i := 0; i < len(a) && out.Len() <= limit; i++ {
		if i > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(a[i].text)
	}
	return textValue(out.String() + "\n"), nil
}

// verbPattern matches at every percent sign. Group 1 is empty unless the verb is allowed.
var verbPattern = regexp.MustCompile(`%(?:[-+# 0]{0,4}\d{0,3}(?:\.\d{1,3})?([svqdxXfeg%]))?`)

func printf(a []value, limit int) (value, error) {
	format, args := a[0].text, a[1:]
	var out []byte
	for len(out) <= limit {
		at := verbPattern.FindStringSubmatchIndex(format)
		if at == nil {
			if len(args) > 0 {
				return value{}, errors.New("more values than verbs")
			}
			return textValue(string(append(out, format...))), nil
		}
		out = append(out, format[:at[0]]...)
		verb := format[at[0]:at[1]]
		format = format[at[1]:]
		var err error
		switch {
		case at[2] < 0:
			return value{}, errors.New("the verbs are %s, %v, %q, %d, %x, %X, %f, %e, %g and %%, with widths up to 999")
		case verb[len(verb)-1] == '%':
			out = append(out, '%')
		case len(args) == 0:
			return value{}, errors.New("more verbs than values")
		default:
			if out, err = appendVerb(out, verb, args[0]); err != nil {
				return value{}, fmt.Errorf("%.40q does not suit %s", args[0].text, verb)
			}
			args = args[1:]
		}
	}
	return value{}, ErrTooLarge
}

func appendVerb(dst []byte, verb string, v value) ([]byte, error) {
	switch verb[len(verb)-1] {
	case 'd', 'x', 'X':
		n, err := strconv.ParseInt(v.text, 10, 64)
		return fmt.Appendf(dst, verb, n), err
	case 'f', 'e', 'g':
		f, err := strconv.ParseFloat(v.text, 64)
		return fmt.Appendf(dst, verb, f), err
	}
	return fmt.Appendf(dst, verb, v.text), nil
}

func replace(a []value, limit int) (value, error) {
	old, replacement, text := a[0].text, a[1].text, a[2].text
	if len(text)+strings.Count(text, old)*(len(replacement)-len(old)) > limit {
		return value{}, ErrTooLarge
	}
	return textValue(strings.ReplaceAll(text, old, replacement)), nil
}

// truncate counts characters, not bytes.
func truncate(a []value, _ int) (value, error) {
	n, err := strconv.Atoi(a[0].text)
	if err != nil || n < 0 {
		return value{}, errors.New("the length must be a whole number, 0 or more")
	}
	return textValue(display.Prefix(a[1].text, n)), nil
}
