package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sluice/sluice/internal/display"
)

// terminal is where all of a command's output goes: results to out, and notes and progress to stderr.
// Whatever passes through it is text, and can neither drive the terminal nor forge a line.
type terminal struct {
	out    *bufio.Writer // keeps its first error for the last flush
	stderr *os.File
	json   bool
	bar    *progressbar.ProgressBar // while one is shown
}

func newTerminal(stdout, stderr *os.File) *terminal {
	return &terminal{out: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr}
}

// linef prints one line of a result.
func (t *terminal) linef(format string, args ...any) {
	fmt.Fprintln(t.out, display.Escape(fmt.Sprintf(format, args...)))
}

// lines prints text that has line breaks of its own.
func (t *terminal) lines(indent, text string) {
	for line := range strings.Lines(text) {
		t.linef("%s%s", indent, strings.TrimRight(line, "\r\n"))
	}
}

// notef says something that is no part of the result.
func (t *terminal) notef(format string, args ...any) {
	_ = t.out.Flush()
	if t.bar != nil {
		_ = t.bar.Clear()
	}
	fmt.Fprintln(t.stderr, display.Escape(fmt.Sprintf(format, args...)))
}

// result prints value under --json, and otherwise calls show.
func result[T any](t *terminal, value T, show func()) error {
	if t.json {
		return writeJSON(t.out, value)
	}
	show()
	return nil
}

func writeJSON[T any](w io.Writer, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(display.EscapeJSON(text.Bytes()))
	return err
}

// table lines up rows of cells. Nothing is printed before end.
type table struct {
	w    *tabwriter.Writer
	head []string
	rows int
}

// table starts a table, whose head is printed only if it gets a row.
func (t *terminal) table(head ...string) *table {
	return &table{w: tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0), head: head}
}

func (t *table) row(cells ...string) {
	if t.rows++; t.rows == 1 && t.head != nil {
		fmt.Fprintln(t.w, strings.Join(t.head, "\t"))
	}
	for i, cell := range cells {
		cells[i] = cellText(cell)
	}
	fmt.Fprintln(t.w, strings.Join(cells, "\t"))
}

func cellText(cell string) string { return cmp.Or(display.Escape(cell), "-") }

// fact adds a label and its value, if it has one.
func (t *table) fact(label, value string) {
	if value != "" {
		t.row(label, value)
	}
}

func (t *table) end() { _ = t.w.Flush() } // an error stays with terminal.out

// section prints a table below an empty line, unless it has no rows.
func (t *terminal) section(rows int, head []string, fill func(*table)) {
	if rows > 0 {
		t.linef("")
		section := t.table(head...)
		fill(section)
		section.end()
	}
}

// growingTable is a table with no end. Each column is as wide as its widest cell so far.
type growingTable struct {
	*terminal
	head   []string
	widths []int
}

// add prints more rows, and before the first the head.
func (t *growingTable) add(rows [][]string) {
	if t.widths == nil && len(rows) > 0 {
		rows, t.widths = append([][]string{t.head}, rows...), make([]int, len(t.head))
	}
	for _, row := range rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cellText(cell)))
		}
	}
	for _, row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			fmt.Fprintf(t.out, "%-*s  ", t.widths[i], cellText(cell))
		}
		fmt.Fprintln(t.out, cellText(row[last]))
	}
}

// progress shows a bar, if stderr is a terminal, until done is called.
func (t *terminal) progress(label string, total int) (advance func(int), done func()) {
	if !term.IsTerminal(int(t.stderr.Fd())) {
		return func(int) {}, func() {}
	}
	bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(t.stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(30), progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true))
	t.bar = bar
	return func(n int) { _ = bar.Add(n) }, func() {
		_ = bar.Clear()
		t.bar = nil
	}
}

func count[T int | int64](n T) string { return humanize.Comma(int64(n)) }

// counted is a count with its noun: "1 message", "2,000 messages".
func counted[T int | int64](n T, noun string) string {
	switch stem, endsInY := strings.CutSuffix(noun, "y"); {
	case n == 1:
	case endsInY:
		noun = stem + "ies"
	default:
		noun += "s"
	}
	return count(n) + " " + noun
}

func perSecond(rate float64) string {
	if rate >= 100 {
		return count(int64(rate+0.5)) + "/s"
	}
	return humanize.FtoaWithDigits(rate, 2) + "/s"
}

// span shows a duration in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = d.Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// relative says how far t is from now; for the zero time, nothing.
func relative(t time.Time) string {
	switch ahead := time.Until(t); {
	case t.IsZero():
		return ""
	case ahead > 0:
		return "in " + span(ahead)
	default:
		return span(-ahead) + " ago"
	}
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// moment shows t in this machine's zone, and how far it is from now; for the zero time, nothing.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return localTime(t) + " (" + relative(t) + ")"
}

// brief cuts text to fit a table.
func brief(text string) string { return display.Truncate(text, 100) }

// shellWord quotes text for a command that the user is invited to paste.
func shellWord(text string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("+-./:@_", r)
	}
	if text != "" && strings.TrimFunc(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
