package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/sluice/sluice/pkg/wire"
)

// values reads JSON values one after another, or the members of one array. It only finds where
// each begins and ends, and on which line; [wire.CheckJSON] judges them.
type values struct {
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

func newValues(src *Source, in *bufio.Reader, start []byte) *values {
	v := &values{src: src, in: in, line: 1}
	// An array that ends on its first line and has more after it is the first of several payloads.
	first, _, more := bytes.Cut(start, []byte("\n"))
	if bytes.HasPrefix(start, []byte("[")) && (!more || wire.CheckJSON(first) != nil) {
		v.expect = arrayStart
	}
	return v
}

func (v *values) next() (*record, error) {
	for {
		c, err := v.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && (v.expect == member || v.expect == comma):
			return nil, v.src.errorf(v.line, "the array has no closing ]; the file may have been cut short")
		case err != nil:
			return nil, err
		case c == '\n':
			v.line++
		case isSpace(c):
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
			return v.value(c)
		}
	}
}

func (v *values) value(first byte) (*record, error) {
	r := &v.record
	r.line = v.line
	if err := v.scan(first); err != nil {
		return nil, err
	}
	if err := wire.CheckJSON(r.json); err != nil {
		switch {
		case !utf8.Valid(r.json):
			return nil, v.src.checkEncoding(r.line, string(r.json))
		case first == '/' || first == '#':
			return nil, v.src.errorf(r.line, "JSON has no comments; delete this one")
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

// scan reads up to the end of the value that begins with c.
func (v *values) scan(c byte) error {
	text := v.record.json[:0]
	defer func() { v.record.json = text }()
	depth, quoted, escaped := 0, false, false
	for {
		if text = append(text, c); len(text) > maxRecord {
			return v.src.errorf(v.record.line, "this value has no end, or is far over the limit of %d KiB", wire.MaxPayload>>10)
		}
		switch {
		case c == '\n' && quoted:
			return nil // the string was left open, and the next line is no part of it
		case c == '\n':
			v.line++
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		last := c
		var err error
		if c, err = v.in.ReadByte(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if depth <= 0 && !quoted && (last == '}' || last == ']' || isSpace(c) || v.expect == comma && (c == ',' || c == ']')) {
			return v.in.UnreadByte()
		}
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
