package api

import (
	"bytes"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// splitter finds the items of a body: one array, or objects one after another, each on its line, over
// several lines, or run together as curl -d leaves JSON lines. It only finds where they end, and leaves
// judging them to the parser. Its work is linear in the body, whatever that holds.
type splitter struct {
	data []byte
	pos  int
	// line is that of pos, and lineEnd the end of a line that has been searched for its end already.
	line, lineEnd int
	// No item that starts before unclosed spans lines: a search from an earlier one got that far in vain.
	unclosed int
}

// split calls parse and then take for each item. parse may be tried on more than one guess at an item,
// and take is given its last error and the item's line. An error from take, or in the frame of an array, ends it.
func split(body []byte, parse func(item []byte) error, take func(line int, err error) error) error {
	s := splitter{data: intake.TrimBOM(body), line: 1}
	if !s.skipSpace() {
		return problem.New(wire.CodeInvalid, "the body is empty: send one JSON object, an array of them, or one on each line")
	}
	if s.data[s.pos] == '[' {
		return s.array(parse, take)
	}
	for s.skipSpace() {
		line := s.line
		if err := take(line, s.object(parse)); err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) skipSpace() (more bool) {
	for ; s.pos < len(s.data); s.pos++ {
		switch s.data[s.pos] {
		case '\n':
			s.line++
		case ' ', '\t', '\r':
		default:
			return true
		}
	}
	return false
}

// cut returns the bytes up to end, and moves there.
func (s *splitter) cut(end int) []byte {
	item := s.data[s.pos:end]
	s.pos, s.line = end, s.line+bytes.Count(item, []byte("\n"))
	return item
}

// find returns where sep next stands, from that offset on, or else the end of the body.
func (s *splitter) find(from int, sep string) int {
	if i := bytes.Index(s.data[from:], []byte(sep)); i >= 0 {
		return from + i
	}
	return len(s.data)
}

func (s *splitter) object(parse func([]byte) error) error {
	if s.pos >= s.lineEnd {
		// Nearly always the line is the item, and then nothing but the parser need look at it.
		s.lineEnd = s.find(s.pos, "\n")
		if parse(s.data[s.pos:s.lineEnd]) == nil {
			s.pos = s.lineEnd
			return nil
		}
	}
	return parse(s.cut(s.objectEnd()))
}

// objectEnd gives a broken item no more than its line, so that it takes no other with it.
func (s *splitter) objectEnd() int {
	if s.data[s.pos] != '{' || s.pos < s.unclosed {
		return s.lineEnd
	}
	end, closed := jsonscan.ValueEnd(s.data, s.pos)
	if !closed {
		s.unclosed = end
		if len(bytes.TrimSpace(s.data[s.pos:s.lineEnd])) == 1 {
			return s.find(s.pos, "\n{") // pretty-printed: its other lines are no items
		}
		return s.lineEnd
	}
	if end > s.lineEnd {
		s.lineEnd = s.find(end, "\n")
	}
	if bytes.HasPrefix(bytes.TrimLeft(s.data[end:s.lineEnd], " \t\r"), []byte("{")) {
		return end
	}
	return s.lineEnd
}

func (s *splitter) array(parse func([]byte) error, take func(line int, err error) error) error {
	s.pos++
	for first := true; ; first = false {
		switch {
		case !s.skipSpace():
			return s.broken("the array is not closed")
		case s.data[s.pos] == ']':
			s.pos++
			if s.skipSpace() {
				return s.broken("text follows the array")
			}
			return nil
		case first:
		case s.data[s.pos] != ',':
			return s.broken("a comma or ] should follow the item before")
		default:
			s.pos++
			if !s.skipSpace() {
				return s.broken("the array is not closed")
			}
		}
		line := s.line
		end, closed := jsonscan.ValueEnd(s.data, s.pos)
		switch {
		case !closed:
			return s.broken("the item that starts here is not closed, or lacks a comma or a quote")
		case end == s.pos:
			return s.broken("there is a comma too many")
		}
		if err := take(line, parse(s.cut(end))); err != nil {
			return err
		}
	}
}

func (s *splitter) broken(reason string) error {
	p := problem.New(wire.CodeInvalid, "line %d: not valid JSON: %s", s.line, reason)
	p.Line = s.line
	return p
}
