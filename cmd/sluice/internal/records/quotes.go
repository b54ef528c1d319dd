package records

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// byteOrderMark stands within a file that was joined from several.
const byteOrderMark = '\ufeff'

// quoteError reports a cell that starts with a quote, and does not end with one.
type quoteError struct{ line int }

func (*quoteError) Error() string { return "a quote is out of place, or never closes" }

// quoteFilter prepares a CSV for a csv.Reader that has LazyQuotes, for a cell such as 5'10". It drops the space before a cell
// and after a closing quote, which would hide the quotes from that reader. If strict, it fails at a cell that starts with a quote
// and is not quoted properly, so that the rows after an open quote are not taken for one cell.
type quoteFilter struct {
	transform.NopResetter
	separator rune
	strict    bool
	state     cellState
	line      int // counts from 1
	rowLine   int // where the row began
}

type cellState uint8

const (
	cellStart cellState = iota
	unquoted
	quoted
	afterQuote // in a quoted cell: its end, or the first of two
	afterCell  // in the space after a closing quote
)

// Transform implements [transform.Transformer]. Bytes that are not UTF-8 pass as they are.
func (q *quoteFilter) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if !atEOF && !utf8.FullRune(src[read:]) {
			return written, read, transform.ErrShortSrc
		}
		c, size := utf8.DecodeRune(src[read:])
		if written+size > len(dst) {
			return written, read, transform.ErrShortDst
		}
		keep, misplaced := q.step(c)
		if misplaced && q.strict {
			return written, read, &quoteError{q.rowLine}
		}
		if keep {
			written += copy(dst[written:], src[read:read+size])
		}
		read += size
	}
	if atEOF && q.state == quoted && q.strict {
		err = &quoteError{q.rowLine}
	}
	return written, read, err
}

// step takes one character.
func (q *quoteFilter) step(c rune) (keep, misplaced bool) {
	if c == '\n' {
		q.line++
	}
	switch {
	case q.state == quoted:
		if c == '"' {
			q.state = afterQuote
		}
	case c == '\n':
		q.state, q.rowLine = cellStart, q.line
	case c == q.separator:
		q.state = cellStart
	case q.state == unquoted:
	case c == ' ' && q.state == cellStart && q.separator == '\t': // nobody puts a space between a tab and a quoted cell
		q.state = unquoted
	case unicode.IsSpace(c) || c == byteOrderMark:
		if q.state == afterQuote {
			q.state = afterCell
		}
		return false, false
	case c == '"' && q.state != afterCell:
		q.state = quoted
	case q.state == cellStart:
		q.state = unquoted
	default:
		q.state = quoted // as the csv.Reader takes it
		return true, true
	}
	return true, false
}
