package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/pkg/wire"
)

// jsonReader reads JSON values one after another, or the members of one array. It only finds where
// each begins and ends, and on which line; [wire.CheckJSON] judges them.
type jsonReader struct {
	src    *Source
	in     *bufio.Reader
	line   int
	expect expectation
	record record
}

type expectation uint8

const (
	anyValue expectation = iota // not an array
	arrayStart
	member // or the array's end, so a trailing comma does no harm
	comma
	nothing
)

func newJSONReader(src *Source, in *bufio.Reader, start []byte) *jsonReader {
	v := &jsonReader{src: src, in: in, line: 1}
	// An array that ends on its first line and has more after it is the first of several payloads.
	first, _, more := bytes.Cut(start, []byte("\n"))
	if bytes.HasPrefix(start, []byte("[")) && (!more || wire.CheckJSON(first) != nil) {
		v.expect = arrayStart
	}
	noteWrappedList(src, start)
	return v
}

// noteWrappedList tells of a file such as {"data": [{...}, {...}]}. It may be one payload, or an API's wrapper around many.
func noteWrappedList(src *Source, text []byte) {
	if !bytes.HasPrefix(text, []byte("{")) || !gjson.ValidBytes(text) {
		return
	}
	for key, value := range gjson.ParseBytes(text).ForEach {
		if value.IsArray() && value.Get("0").IsObject() {
			src.notef(`the whole file is one object, and so one record; if the records are the %d in %.60[2]q, take them out first, as with: jq '.%.60[2]q'`,
				value.Get("#").Int(), key.Str)
			return
		}
	}
}

func (v *jsonReader) next() (*record, error) {
	for {
		c, _, err := v.in.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && (v.expect == member || v.expect == comma):
			return nil, v.src.errorf(v.line, "the array has no closing ]; the file may have been cut short")
		case err != nil:
			return nil, err
		case c == '\n':
			v.line++
		case unicode.IsSpace(c), c == byteOrderMark:
		case c == '/' || c == '#':
			return nil, v.src.errorf(v.line, "JSON has no comments; delete this one")
		case v.expect == anyValue && c == ',':
			return nil, v.src.errorf(v.line, "a comma follows a record; delete those between records, or put [ and ] around them all")
		case v.expect == arrayStart, v.expect == comma && c == ',':
			v.expect = member
		case (v.expect == member || v.expect == comma) && c == ']':
			v.expect = nothing
		case v.expect == comma:
			return nil, v.src.errorf(v.line, "a comma is missing between two members of the array")
		case v.expect == nothing:
			return nil, v.src.errorf(v.line, "more follows the end of the array; write one array, or one value a line")
		default:
			if v.expect == member {
				v.expect = comma
			}
			return v.value()
		}
	}
}

func (v *jsonReader) value() (*record, error) {
	r := &v.record
	r.line = v.line
	if err := v.scan(); err != nil {
		return nil, err
	}
	if err := wire.CheckJSON(r.json); err != nil {
		if !utf8.Valid(r.json) {
			return nil, v.src.checkEncoding(r.line, string(r.json))
		}
		return nil, &Error{v.src.Name, r.line, err}
	}
	if bytes.ContainsAny(r.json, "\r\n") {
		var compact bytes.Buffer
		if err := json.Compact(&compact, r.json); err != nil {
			return nil, &Error{v.src.Name, r.line, err}
		}
		r.json = compact.Bytes()
	}
	return r, nil
}

// scan reads the value whose first character has just been read.
func (v *jsonReader) scan() error {
	if err := v.in.UnreadRune(); err != nil {
		return err
	}
	// The window doubles until it holds the value's end, so the work is linear.
	for size := max(v.in.Buffered(), 1); ; size = min(2*size, maxRecord) {
		window, err := v.in.Peek(size)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		end, closed := jsonscan.ValueEnd(window, 0)
		if end == len(window) && !closed && err == nil {
			if size < maxRecord {
				continue
			}
			return v.src.errorf(v.record.line, "this value has no end, or is far over the limit of %d KiB", wire.MaxPayload>>10)
		}
		if end < len(window) && (!closed || end == 0) {
			end++ // the byte at fault, so that the error can name it
		}
		v.record.json = append(v.record.json[:0], window[:end]...)
		v.line += bytes.Count(v.record.json, []byte("\n"))
		_, err = v.in.Discard(end)
		return err
	}
}
