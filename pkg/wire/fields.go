package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/go-faster/jx"
	fastutf8 "github.com/segmentio/asm/utf8"
	"github.com/tidwall/gjson"
)

// MaxNesting is how deep arrays and objects may lie within each other.
const MaxNesting = 500

// FieldError says what is wrong with a message or command. Field is empty when it is the whole.
type FieldError struct{ Field, Reason string }

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Reason
	}
	return e.Field + ": " + e.Reason
}

// CheckJSON returns nil if data is one JSON value, in UTF-8 and within [MaxNesting].
func CheckJSON(data []byte) error {
	if !fastutf8.Valid(data) {
		return errors.New("not valid UTF-8")
	}
	// gjson recurses without limit, so the depth is bounded first.
	if tooDeep(data) {
		return fmt.Errorf("nested more than %d levels deep", MaxNesting)
	}
	if !gjson.ValidBytes(data) {
		var syntax *json.SyntaxError
		if err := json.Unmarshal(data, new(json.RawMessage)); errors.As(err, &syntax) {
			return fmt.Errorf("not valid JSON: %w, at byte %d", err, syntax.Offset)
		}
		return errors.New("not valid JSON")
	}
	return nil
}

func tooDeep(data []byte) bool {
	if len(data) <= MaxNesting || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= MaxNesting {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			if depth++; depth > MaxNesting {
				return true
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return false
}

// eachField checks that data is one JSON object, and hands over its fields, in one pass. Any error comes back as
// a *FieldError that names the field.
func eachField(data []byte, set func(name string, v gjson.Result) error) error {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	if !fastutf8.Valid(data) || tooDeep(data) || d.Next() != jx.Object {
		return notAnObject(data)
	}
	var failed error
	seen := make([]string, 0, 16) // short, as the first unknown name ends the list
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		value, err := d.Raw()
		if err != nil || failed != nil {
			return err
		}
		name, wrong := bytesText(key), errTwice
		if !slices.Contains(seen, name) {
			seen = append(seen, name)
			wrong = set(name, valueOf(bytesText(value)))
		}
		if wrong != nil {
			failed = &FieldError{Field: Clip(name, 64), Reason: wrong.Error()}
		}
		return nil
	})
	if err != nil || d.Skip() != io.EOF { //nolint:errorlint // a wrapped one is for text that follows, and is cut short
		return notAnObject(data)
	}
	return failed
}

// valueOf reads valid JSON. A string with no escapes may be a long payload, and is not looked through again.
func valueOf(raw string) gjson.Result {
	if raw[0] == '"' && !strings.Contains(raw, `\`) {
		return gjson.Result{Type: gjson.String, Raw: raw, Str: raw[1 : len(raw)-1]}
	}
	return gjson.Parse(raw)
}

// notAnObject says why data is not one JSON object.
func notAnObject(data []byte) error {
	if err := CheckJSON(data); err != nil {
		return &FieldError{Reason: err.Error()}
	}
	return &FieldError{Reason: "must be a JSON object"}
}

var errTwice = errors.New("is given twice")

func unknownField(known string) error { return errors.New("unknown field; the fields are " + known) }

// textField takes a string, or a number as it was written. In every field, null means absent.
func textField(v gjson.Result) (string, error) {
	switch v.Type {
	case gjson.String, gjson.Null:
		return v.Str, nil
	case gjson.Number:
		return v.Raw, nil
	default:
		return "", errors.New("must be a string")
	}
}

func intField(v gjson.Result, least, most int64) (int64, error) {
	if v.Type == gjson.Null {
		return 0, nil
	}
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil || n < least || n > most {
		return 0, outOfRange(least, most)
	}
	return n, nil
}

func outOfRange(least, most int64) error {
	return fmt.Errorf("must be a whole number from %d to %d", least, most)
}

func timeField(v gjson.Result) (time.Time, error) {
	if v.Type == gjson.Null {
		return time.Time{}, nil
	}
	return ParseTime(v.String())
}

func rawField(v gjson.Result) json.RawMessage {
	if v.Type == gjson.Null {
		return nil
	}
	return textBytes(v.Raw)
}

// ParseTime reads a time in RFC 3339.
func ParseTime(s string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, s)
	if err != nil {
		return t, fmt.Errorf("%q is not a time with a zone, such as 2027-03-01T09:00:00Z", Clip(s, 64))
	}
	return t.UTC(), nil
}

// Times are stored as Unix nanoseconds. This range leaves room to add any delay to one.
var earliest, latest = time.Unix(0, 0), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// CheckTime refuses a time that cannot be stored. An error is a [*FieldError].
func CheckTime(field string, t time.Time) error {
	if !t.IsZero() && (!t.After(earliest) || !t.Before(latest)) {
		return &FieldError{field, "must lie between the years 1970 and 2200"}
	}
	return nil
}

// CheckName refuses a name that is not a [ValidName]. An error is a [*FieldError], and quotes the name so that a stray space shows.
func CheckName(field, name string) error {
	if ValidName(name) {
		return nil
	}
	return &FieldError{field, fmt.Sprintf("must be 1 to 64 letters, digits, - or _, not %q", Clip(name, 80))}
}

// CheckText checks an id, to, tag or key. An error is a [*FieldError].
func CheckText(field, s string) error {
	if len(s) > MaxText && utf8.RuneCountInString(s) > MaxText {
		return &FieldError{field, fmt.Sprintf("is longer than %d characters", MaxText)}
	}
	if !utf8.ValidString(s) {
		return &FieldError{field, "is not valid UTF-8"}
	}
	return nil
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Clip returns at most the first n bytes of s, as valid UTF-8.
func Clip(s string, n int) string { return strings.ToValidUTF8(s[:min(len(s), n)], "") }

// bytesText and textBytes view the same memory under the other type. It must never change.
func bytesText(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
func textBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
