// Package records reads files of messages and ticket commands as people save them: JSON lines, a
// JSON array or CSV. Input is streamed, and memory does not grow with it. Whatever could be read in
// two ways is refused with an [*Error] that names the line and the fix.
//
// The package touches nothing but its input and temporary files. Its errors name the flags of the
// sluice command that set its options.
package records

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// maxRecord bounds one record as it is written in the file. It is also how much of the file's
// start is looked at to tell its format.
const maxRecord = 2 << 20

// Format is a kind of file. The zero value means that the name and content decide.
type Format string

// The formats. JSON covers both JSON lines and an array.
const (
	JSON Format = "json"
	CSV  Format = "csv"
)

// Source is a file, and what the user has said about it.
type Source struct {
	Name   string // for errors, and for its extension
	Input  io.Reader
	Format Format
	// HeaderLine is the line of a CSV's header; 0 has it found.
	HeaderLine int
	Dates      Dates
	// Note, if set, is told of each assumption that the user should know of.
	Note func(string)
}

// Error is a fault in a file. Line is 0 if it concerns the whole.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s, line %d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func (s *Source) errorf(line int, format string, args ...any) error {
	return &Error{s.Name, line, fmt.Errorf(format, args...)}
}

func (s *Source) notef(format string, args ...any) {
	if s.Note != nil {
		s.Note(s.Name + ": " + fmt.Sprintf(format, args...))
	}
}

// record is one JSON value or CSV row. It is valid until the next is read.
type record struct {
	line int
	json []byte // valid, and on one line
	// For a row, the header's names as the keys of json have them, and a cell for each.
	columns, cells []string
}

// get returns the field of that name or, failing that, one whose name differs only as [fold] allows.
func (r *record) get(name string) (value gjson.Result) {
	object := gjson.ParseBytes(r.json)
	if !object.IsObject() {
		return value
	}
	object.ForEach(func(key, v gjson.Result) bool {
		if key.Str == name {
			value = v
		}
		return !value.Exists()
	})
	if !value.Exists() {
		name = fold(name)
		object.ForEach(func(key, v gjson.Result) bool {
			if fold(key.Str) == name {
				value = v
			}
			return !value.Exists()
		})
	}
	return value
}

// fold drops from a name what people vary without meaning anything: case, spaces, - and _.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(name))
}

// layout is what the caller expects of a CSV's columns.
type layout struct {
	// required are columns that the header has, which tells it from a title.
	required []string
	// spellings replace the header's own, where they fold alike. The first match wins.
	spellings []string
}

// read yields the source's records. It ends at the first error, and no records at all is one.
func (s *Source) read(want layout) iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		next, err := s.open(want)
		for count := 0; err == nil; count++ {
			var r *record
			switch r, err = next(); {
			case errors.Is(err, io.EOF) && count > 0:
				return
			case err == nil && !yield(r, nil):
				return
			}
		}
		if errors.Is(err, io.EOF) {
			err = s.errorf(0, "holds no records")
		}
		yield(nil, err)
	}
}

func (s *Source) open(want layout) (next func() (*record, error), err error) {
	in, start, err := peek(UTF8(s.Input))
	if err == nil && endsLinesWithCR(start) {
		in, start, err = peek(&lfReader{in: in})
	}
	if err != nil {
		return nil, &Error{File: s.Name, Err: err}
	}
	text := bytes.TrimSpace(start)
	switch {
	case len(text) == 0 && len(start) < maxRecord:
		return nil, io.EOF
	case bytes.HasPrefix(text, []byte("PK\x03\x04")), bytes.HasPrefix(text, []byte("\xd0\xcf\x11\xe0")):
		return nil, s.errorf(0, `is a workbook or an archive; save the sheet as "CSV UTF-8"`)
	case bytes.HasPrefix(text, []byte("\x1f\x8b")):
		return nil, s.errorf(0, "is compressed; unpack it with gunzip")
	case bytes.HasPrefix(text, []byte(`{\rtf`)):
		return nil, s.errorf(0, "is rich text; save it as plain text (in TextEdit, Format > Make Plain Text)")
	case s.Format == "" && markup.Match(text):
		return nil, s.errorf(0, `is a web page or XML; download it again, or open it and save it as "CSV UTF-8"`)
	case bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0:
		return nil, s.errorf(0, "is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
	case bytes.HasPrefix(text, []byte("```")):
		return nil, s.errorf(1, "is a Markdown code fence; delete it, and the one at the end")
	case s.format(text) == JSON:
		return newJSONReader(s, in, text).next, nil
	case s.declared() == "" && len(want.required) == 0 && startsWithScalar(text):
		return nil, s.errorf(0, "could be JSON lines, or a CSV whose first line is its header; say which with --format json or --format csv")
	}
	t, err := newCSVReader(s, in, start, want)
	if err != nil {
		return nil, err
	}
	return t.next, nil
}

// markup matches what a download gives in place of a file, such as a page to sign in, and what some programs call a workbook.
var markup = regexp.MustCompile(`(?i)^<(!doctype|html|table|\?xml)[\s>]`)

// UTF8 follows and drops a byte-order mark. Text without one is left as it is.
func UTF8(in io.Reader) io.Reader {
	return transform.NewReader(in, textunicode.BOMOverride(transform.Nop))
}

// peek returns a reader of all the input, and the input's first maxRecord bytes.
func peek(input io.Reader) (in *bufio.Reader, start []byte, err error) {
	in = bufio.NewReaderSize(input, maxRecord)
	if start, err = in.Peek(maxRecord); errors.Is(err, io.EOF) {
		err = nil
	}
	return in, start, err
}

// declared is the format that the user or the file's name gives, if any.
func (s *Source) declared() Format {
	byName := map[string]Format{".json": JSON, ".jsonl": JSON, ".ndjson": JSON, ".csv": CSV, ".tsv": CSV}
	return cmp.Or(s.Format, byName[strings.ToLower(filepath.Ext(s.Name))])
}

func (s *Source) format(text []byte) Format {
	if s.Format == "" && bytes.HasPrefix(text, []byte("{")) || s.declared() == "" && bytes.HasPrefix(text, []byte("[")) {
		return JSON
	}
	return cmp.Or(s.declared(), CSV)
}

// startsWithScalar reports whether the first line of text, which starts no object or array, is a JSON value.
func startsWithScalar(text []byte) bool {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return gjson.ValidBytes(line)
}

// checkEncoding refuses text in a legacy code page: nothing in such a file says which.
func (s *Source) checkEncoding(line int, text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	return s.errorf(line, `%.60q is not UTF-8, so the file is in a legacy code page; save it again as UTF-8 (in Excel, "CSV UTF-8")`, text)
}
