package records

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"github.com/sluice/sluice/pkg/wire"
)

var (
	// underline matches the joined cells of the row that Markdown and SQL clients put under a header.
	underline = regexp.MustCompile(`^[-:+]*---[-:+]*$`)
	// rowCount matches the last line of what SQL clients print.
	rowCount = regexp.MustCompile(`^\(\d+ rows?( affected)?\)$`)
	// commentedOut leaves out channels and numbers, such as #ops and #17.
	commentedOut = regexp.MustCompile(`^#[ +]`)
)

// csvReader reads a CSV's rows as objects. Every cell is text, so +1555 and 007 stay as they are.
type csvReader struct {
	src    *Source
	rows   *rows
	header header
	keys   [][]byte // for each column, its name as JSON and a colon; nil if it has none
	// total is the line of the latest row, if that would be a row of totals were it the last.
	total         int
	toldOfComment bool
	record        record
}

func newCSVReader(src *Source, in io.Reader, start []byte, want layout) (*csvReader, error) {
	h, err := findHeader(src, start, want.required)
	if err != nil {
		return nil, err
	}
	t := &csvReader{src: src, header: h, rows: newRows(in, h.separator, h.line, true)}
	if _, err := t.row(); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, name := range h.names {
		folded := fold(name)
		if name == "" {
			t.keys = append(t.keys, nil)
			continue
		}
		if seen[folded] {
			return nil, src.errorf(h.line, "two columns are named %.60q; rename one", name)
		}
		seen[folded] = true
		if i := slices.IndexFunc(want.spellings, func(s string) bool { return fold(s) == folded }); i >= 0 {
			name = want.spellings[i]
		}
		t.record.columns = append(t.record.columns, name)
		t.keys = append(t.keys, append(AppendString(nil, name), ':'))
	}
	return t, nil
}

// row returns the next row that is not empty.
func (t *csvReader) row() (row, error) {
	r, err := t.rows.next()
	var syntax *quoteError
	switch {
	case errors.Is(err, errRowTooLong):
		return r, t.src.errorf(r.line, "this row has a quote that never closes, or is far over the limit of %d KiB", wire.MaxPayload>>10)
	case errors.As(err, &syntax):
		return r, t.src.errorf(r.line, `a quote is out of place, or never closes; put the whole cell in quotes and double those within it, as in "a 5"" nail"`)
	case err != nil:
		return r, err
	}
	for _, cell := range r.cells {
		if err := t.src.checkEncoding(r.line, cell); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (t *csvReader) next() (*record, error) {
	row, err := t.row()
	if err == nil && row.line == t.header.line+1 && underline.MatchString(strings.Join(row.cells, "")) {
		t.src.notef("line %d only underlines the header, and is left out", row.line)
		row, err = t.row()
	}
	if errors.Is(err, io.EOF) && t.total > 0 {
		return nil, t.src.errorf(t.total, "the last row looks like a row of totals; delete it or, if it is a record, move it up")
	}
	if err != nil {
		return nil, err
	}
	if rowCount.MatchString(strings.Join(row.cells, "")) {
		return nil, t.src.errorf(row.line, "%q counts the rows, and is no record; delete it", row.cells[0])
	}
	if len(row.cells) < len(t.keys) {
		return nil, t.src.errorf(row.line, "has cells for %d of the header's %d columns; add a %q for each empty one, or delete the row",
			len(row.cells), len(t.keys), t.header.separator)
	}
	r := &t.record
	r.line, r.cells, r.json = row.line, r.cells[:0], append(r.json[:0], '{')
	for i, cell := range row.cells {
		switch {
		case i < len(t.keys) && t.keys[i] != nil:
			r.cells = append(r.cells, cell)
			r.json = append(AppendString(append(r.json, t.keys[i]...), cell), ',')
		case cell != "":
			return nil, t.src.errorf(row.line, "column %d holds %.40q but has no name in the header on line %d; "+
				"name it, quote a cell that contains %q, or give the header's line with --header-line", i+1, cell, t.header.line, t.header.separator)
		}
	}
	r.json[len(r.json)-1] = '}'
	if slices.EqualFunc(row.cells[:len(t.keys)], t.header.names, strings.EqualFold) {
		return nil, t.src.errorf(row.line, "repeats the header, as when two files are joined; delete it")
	}
	if !t.toldOfComment && commentedOut.MatchString(row.cells[0]) {
		t.toldOfComment = true
		t.src.notef("line %d starts with #, but below the header that makes no comment: it is a record like any other", row.line)
	}
	t.total = 0
	if len(row.cells) > 1 && isTotal(row.cells[0]) {
		t.total = row.line
	}
	return r, nil
}

func isTotal(cell string) bool {
	cell = strings.TrimSuffix(cell, ":")
	return strings.EqualFold(cell, "total") || strings.EqualFold(cell, "totals") || strings.EqualFold(cell, "grand total")
}

// row is a line of a CSV, or several if a quoted cell spans them. Its cells have been through [cleanCell].
type row struct {
	line  int
	cells []string
}

// rows reads the rows that are not empty, from a given line on.
type rows struct {
	in      *boundedReader
	csv     *csv.Reader
	skipped int
	last    int
}

// newRows takes a quote within an unquoted cell as it is. If strict, a cell that starts with one must be quoted properly.
func newRows(in io.Reader, separator rune, from int, strict bool) *rows {
	r := &rows{in: &boundedReader{in: in, skip: from - 1}, skipped: from - 1, last: from - 1}
	r.csv = csv.NewReader(transform.NewReader(r.in, &quoteFilter{separator: separator, strict: strict, line: from, rowLine: from}))
	r.csv.Comma, r.csv.FieldsPerRecord, r.csv.ReuseRecord, r.csv.LazyQuotes = separator, -1, true, true
	return r
}

// next returns a row that is valid until the next call. With an error, it has only its line.
func (r *rows) next() (row, error) {
	for {
		r.in.left = maxRecord
		cells, err := r.csv.Read()
		if syntax, ok := errors.AsType[*quoteError](err); ok {
			return row{line: syntax.line}, err
		} else if err != nil {
			return row{line: r.last + 1}, err
		}
		line, _ := r.csv.FieldPos(0)
		r.last = r.skipped + line
		empty := true
		for i, cell := range cells {
			cells[i] = cleanCell(cell)
			empty = empty && cells[i] == ""
		}
		if !empty {
			return row{r.last, cells}, nil
		}
	}
}

var errRowTooLong = errors.New("row too long")

// boundedReader drops the first skip lines, which need not be CSV, and fails once it has given left
// bytes: a csv.Reader would hold all that follows an open quote.
type boundedReader struct {
	in         io.Reader
	skip, left int
}

func (r *boundedReader) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, errRowTooLong
	}
	n, err := r.in.Read(p)
	kept := p[:n]
	for r.skip > 0 && len(kept) > 0 {
		var ended bool
		if _, kept, ended = bytes.Cut(kept, []byte("\n")); ended {
			r.skip--
		}
	}
	r.left -= len(kept)
	return copy(p, kept), err
}

// AppendString appends valid UTF-8 as a JSON string, escaping no more than JSON demands.
func AppendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
