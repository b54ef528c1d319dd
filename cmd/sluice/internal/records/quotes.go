package records

import (
	"errors"
	"io"
	"unicode"
	"unicode/utf8"
)

// quoteError reports a cell that starts with a quote, and does not end with one.
type quoteError struct{ line int }

func (*quoteError) Error() string { return "a quote is out of place, or never closes" }

// quoteChecker passes a CSV through, up to a cell that starts with a quote and is not quoted properly. With it, a
// csv.Reader can have LazyQuotes for a cell such as 5'10", and yet not take the rows after an open quote for one cell.
type quoteChecker struct {
	in        io.Reader
	separator byte
	state     cellState
	line      int    // counts from 1
	rowLine   int    // where the row began
	partial   []byte // the first bytes of a character at a cell's start, which may be a space
	failed    error
}

type cellState uint8

const (
	cellStart cellState = iota
	unquoted
	quoted
	afterQuote // in a quoted cell: its end, or the first of two
	afterQuoteReturn
)

func (q *quoteChecker) Read(p []byte) (int, error) {
	if q.failed != nil {
		return 0, q.failed
	}
	n, err := q.in.Read(p)
	for i, c := range p[:n] {
		if !q.step(c) {
			q.failed = &quoteError{q.rowLine}
			return i, q.failed
		}
	}
	if errors.Is(err, io.EOF) && q.state == quoted {
		q.failed = &quoteError{q.rowLine}
		return n, q.failed
	}
	return n, err
}

// step takes one byte, and reports whether it may stand there.
func (q *quoteChecker) step(c byte) bool {
	if c == '\n' {
		q.line++
	}
	switch {
	case q.state == quoted:
		if c == '"' {
			q.state = afterQuote
		}
	case c == '\n':
		q.state, q.rowLine, q.partial = cellStart, q.line, q.partial[:0]
	case q.state == afterQuoteReturn:
		return false
	case c == q.separator:
		q.state, q.partial = cellStart, q.partial[:0]
	case q.state == unquoted:
	case c == '"':
		q.state = quoted
	case q.state == afterQuote:
		q.state = afterQuoteReturn
		return c == '\r'
	default:
		q.startCell(c)
	}
	return true
}

// startCell passes over leading space as the csv.Reader does, which is unless tabs separate the cells.
func (q *quoteChecker) startCell(c byte) {
	if q.partial = append(q.partial, c); !utf8.FullRune(q.partial) {
		return
	}
	if r, _ := utf8.DecodeRune(q.partial); q.separator == '\t' || !unicode.IsSpace(r) {
		q.state = unquoted
	}
	q.partial = q.partial[:0]
}
