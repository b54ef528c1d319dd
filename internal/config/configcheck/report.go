package configcheck

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/display"
)

// MaxProblems is how many problems one error lists.
const MaxProblems = 100

// Error lists what is wrong with a config, in the file's order. It holds no secret.
type Error struct {
	File     string // empty if the input was no file
	Problems []Problem
	More     int // how many more there were than are listed
}

// Problem is one broken rule.
type Problem struct {
	Line   int    `json:"line,omitempty"`  // 0 if not known
	Field  string `json:"field,omitempty"` // such as routes.sms.connectors[0].rate
	Value  string `json:"value,omitempty"` // the start of the value, if it is safe to show
	Reason string `json:"reason"`
}

// Error gives a line for each problem: file:line: field: "value": reason.
func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems {
		parts := []string{e.File, p.Field, "", p.Reason}
		if p.Line > 0 && e.File != "" {
			parts[0] += ":" + strconv.Itoa(p.Line)
		}
		if p.Value != "" {
			parts[2] = strconv.Quote(p.Value)
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": "))
	}
	if e.More > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", e.More))
	}
	return strings.Join(lines, "\n")
}

// Report gathers problems, and remembers where each field was written.
type Report struct {
	err      Error
	lines    map[string]int
	silenced map[string]bool
}

func NewReport(file string) *Report {
	return &Report{err: Error{File: file}, lines: map[string]int{}, silenced: map[string]bool{}}
}

// Add records a problem, unless the field or one around it has one already:
// what follows from a first mistake is noise.
func (r *Report) Add(path, value, format string, args ...any) {
	line := 0
	for p := path; p != ""; p = p[:max(strings.LastIndexAny(p, ".["), 0)] {
		if r.silenced[p] {
			return
		}
		line = cmp.Or(line, r.lines[p])
	}
	r.silenced[path] = true
	r.AddAt(line, path, value, fmt.Sprintf(format, args...))
}

func (r *Report) AddAt(line int, path, value, reason string) {
	if r.Full() {
		r.err.More++
		return
	}
	r.err.Problems = append(r.err.Problems, Problem{line, display.Printable(path, 300), display.Printable(value, 80), display.Printable(reason, 600)})
}

func (r *Report) Full() bool { return len(r.err.Problems) == MaxProblems }

func (r *Report) Err() error {
	if len(r.err.Problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.err.Problems, func(a, b Problem) int { return a.Line - b.Line })
	return &r.err
}

// Line returns the line on which a field was written, and whether it was.
func (r *Report) Line(path string) (line int, written bool) {
	line, written = r.lines[path]
	return line, written
}

// SetLine records the line on which a field was written.
func (r *Report) SetLine(path string, line int) { r.lines[path] = line }

// Silence drops all later problems of a field, and of those within it.
func (r *Report) Silence(path string) { r.silenced[path] = true }

// NameRule says in words what [wire.ValidName] takes.
const NameRule = "a name is 1 to 64 letters, digits, _ or -"
