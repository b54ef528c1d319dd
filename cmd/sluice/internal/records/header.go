package records

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// sampleRows is how many rows are looked at to find the separator and the header.
const sampleRows = 100

// separators are those that a CSV may have. The first wins a tie.
const separators = ",;\t|"

// header says where a CSV's table begins.
type header struct {
	separator rune
	line      int
	names     []string // up to the last column that has one
}

var (
	separatorHint = regexp.MustCompile(`^"?(?i:sep)=([,;\t|])"?[,;\t| ]*\r?\n`)
	// contact matches a phone number or a mail address, which no one would name a column.
	contact = regexp.MustCompile(`^(\+?\(?\d[\d ()]{6,}|\+\d[\d ().-]{6,}|[^@\s]+@[^@\s]+\.\w+)$`)
	// likelyValue matches what is much likelier to be a value than a column's name.
	likelyValue = regexp.MustCompile(`^[-+(]?\d|@|\d{3}`)
)

// findHeader finds the separator and the header in the start of a file.
func findHeader(src *Source, start []byte, required []string) (header, error) {
	candidates, from := separators, 1
	if hint := separatorHint.FindSubmatch(start); hint != nil {
		candidates, from = string(hint[1]), 2
	}
	from = max(from, src.HeaderLine)

	var best sample
	for _, separator := range candidates {
		if s := takeSample(start, separator, from, required); best.separator == 0 || s.betterThan(best) {
			best = s
		}
	}
	if len(best.rows) == 0 {
		return header{}, src.errorf(0, "has no header from line %d on", from)
	}
	at := best.named
	switch {
	case src.HeaderLine > 0:
		at = 0
	case at < 0:
		var sure bool
		if at, sure = best.guessHeader(); !sure {
			return header{}, src.errorf(best.rows[0].line, "this may be the header, or a title above the header on line %d; say which with --header-line, "+
				"and if it is the header, quote the cells that contain %q", best.rows[at].line, best.separator)
		}
		if i := slices.IndexFunc(best.rows[at].cells, contact.MatchString); i >= 0 {
			return header{}, src.errorf(best.rows[at].line, "%.40q is a value, so the file seems to have no header; add a first line that names the columns", best.rows[at].cells[i])
		}
	}
	h := header{best.separator, best.rows[at].line, best.rows[at].cells}
	for h.names[len(h.names)-1] == "" {
		h.names = h.names[:len(h.names)-1]
	}
	if at > 0 && src.HeaderLine == 0 {
		src.notef("the header is on line %d; what stands above it is left out", h.line)
	}
	return h, nil
}

// sample is the first rows of a file, as one separator splits them.
type sample struct {
	separator rune
	rows      []row
	// width is the commonest number of cells, and agreeing how many rows have it.
	width, agreeing int
	// named is the first row that has every required column, or -1.
	named int
}

func takeSample(start []byte, separator rune, from int, required []string) sample {
	s := sample{separator: separator, named: -1}
	rows := newRows(bytes.NewReader(start), separator, from, false) // a fault is for the real reading to report
	widths := map[int]int{}
	for len(s.rows) < sampleRows {
		r, err := rows.next()
		if err != nil {
			break
		}
		r.cells = slices.Clone(r.cells)
		s.rows = append(s.rows, r)
		if !r.isComment() || r.hasColumns(required) {
			widths[len(r.cells)]++
			if widths[len(r.cells)] >= s.agreeing {
				s.width, s.agreeing = len(r.cells), widths[len(r.cells)]
			}
		}
	}
	// A title can be a column's name and no more, as "Phone" is above "Phone,Name".
	for i, r := range s.rows {
		if r.hasColumns(required) && (s.named < 0 || s.rows[s.named].filled() == 1 && r.filled() > 1) {
			s.named = i
		}
	}
	return s
}

// agreeingShare is how many in a thousand of the sample's lines are in rows of the usual width. It counts lines, as
// the wrong separator makes many rows of one whose quoted cells have line breaks.
func (s sample) agreeingShare() int {
	var agreeing, all int
	for _, r := range s.rows {
		lines := 1 + strings.Count(strings.Join(r.cells, ""), "\n")
		all += lines
		if len(r.cells) == s.width {
			agreeing += lines
		}
	}
	return 1000 * agreeing / all
}

// betterThan reports whether s's separator explains the file better than other's.
func (s sample) betterThan(other sample) bool {
	score := func(s sample) []int {
		var named, split int
		if s.named >= 0 {
			named = len(s.rows[s.named].cells)
		}
		if s.width > 1 {
			split = s.agreeingShare()
		} else if len(s.rows) > 0 && len(s.rows[0].cells) > 1 {
			split = 1 // a header above rows that are too short
		}
		return []int{named, split, s.width}
	}
	return slices.Compare(score(s), score(other)) > 0
}

// guessHeader passes over comments and titles, which are rows with one cell. As the header of a
// single column looks just like a title, it is sure only if something else sets the title apart.
func (s sample) guessHeader() (at int, sure bool) {
	first := max(0, slices.IndexFunc(s.rows, func(r row) bool { return !r.isComment() }))
	if first > 0 && s.rows[first-1].filled() >= max(2, s.width) {
		return first - 1, true // as in "#,Name"
	}
	apart := func(i int) bool { return s.rows[i].line > s.rows[i-1].line+1 }
	at = slices.IndexFunc(s.rows[first:], func(r row) bool { return r.filled() > 1 }) + first
	switch {
	case s.width == 1 && at != first && first+1 < len(s.rows) && apart(first+1) && s.looksLikeHeader(first+1):
		return first + 1, true
	case s.width == 1 || at <= first:
		return first, true
	}
	return at, s.looksLikeHeader(at) || apart(at) && !slices.ContainsFunc(s.rows[at].cells, likelyValue.MatchString)
}

// looksLikeHeader reports whether row i has only names, and the row below it a value.
func (s sample) looksLikeHeader(i int) bool {
	return i+1 < len(s.rows) && !slices.ContainsFunc(s.rows[i].cells, likelyValue.MatchString) &&
		slices.ContainsFunc(s.rows[i+1].cells, likelyValue.MatchString)
}

func (r row) isComment() bool { return strings.HasPrefix(r.cells[0], "#") }

func (r row) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// hasColumns reports whether there are columns to look for, and the row has them all.
func (r row) hasColumns(columns []string) bool {
	for _, column := range columns {
		column = fold(column)
		if !slices.ContainsFunc(r.cells, func(cell string) bool { return fold(cell) == column }) {
			return false
		}
	}
	return len(columns) > 0
}
