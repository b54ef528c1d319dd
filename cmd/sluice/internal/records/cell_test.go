package records

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"
)

// Properties are checked on the same inputs at each run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestWhatIsAddedAroundAValueIsRemoved(t *testing.T) {
	for cell, want := range map[string]string{
		"'+15550100": "+15550100", "'007": "007", "'-5": "-5", "'@ann": "@ann", "'=1+1": "=1+1", "'- it's on": "- it's on",
		`="007"`: "007", `"=""+15550100"""`: "+15550100", "'ann@example.com'": "ann@example.com", "\t+15550100": "+15550100",
		"\u202a+15550100\u202c": "+15550100", "\u200e'+15550100\u200b": "+15550100", "'\u202d+1\u00a0(555)\u00a0010\u20110100\u202c": "+1 (555) 010-0100",
		`5'10" tall`: `5'10" tall`, `say "hi"`: `say "hi"`,
		// These are the value's own.
		"'90s": "'90s", "'tis": "'tis", "'+' adds": "'+' adds", "'-n'": "'-n'", "=A1": "=A1", "1\u00a0000\u00a0000": "1\u00a0000\u00a0000", "שלום!\u200f": "שלום!\u200f",
	} {
		got := mustMessages(t, "n,value,more\n1,"+cell+",x\n", mailing(t, "to", "{{.value}}", "tag", "{{.n}}"))
		if len(got) != 1 || got[0].To != want || gjson.GetBytes(got[0].Payload, "value").Str != want {
			t.Errorf("%+q became %+q, want %+q", cell, payloads(got), want)
		}
	}
}

func TestABadQuoteOrAHiddenCharacterIsRefusedByLine(t *testing.T) {
	for rows, want := range map[string]string{
		"1,5\"\n\n2,\"open\n3,b\n":    "line 4: a quote",
		"1,\"a\nb\"\n2,\"Bob\" Roe\n": "line 4: a quote",
		"1,\u00a0\"open\n2,\"b\"\n":   "line 2: a quote",
		"1,a\n+1555\u200e0100,b\n":    "line 3: --to: n is",
	} {
		if _, err := messages(source("n,value\n"+rows), mailing(t, "to", "{{.n}}")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", rows, err, want)
		}
	}
}

// But for a quote within an unquoted cell and space after a quoted one, rows must be judged as by a strict reader.
func TestQuotesAreJudgedAsByAStrictReader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{`"`, `"`, ",", "\t", " ", "\u00a0", "\n", "\r\n", "\r", "a", "é"})).Draw(t, "text"), "")
		separator := rapid.SampledFrom([]rune{',', '\t'}).Draw(t, "separator")
		if separator == '\t' { // there a space starts an unquoted cell, whose quotes a strict reader refuses
			text = strings.ReplaceAll(text, " ", "\u00a0")
		}
		withoutSpace := strings.NewReplacer(string(separator), string(separator), "\t", "", " ", "", "\u00a0", "", "\r", "").Replace
		readStrictly := func(text string) ([][]string, error) {
			r := csv.NewReader(strings.NewReader(text))
			r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
			return r.ReadAll()
		}
		rows := newRows(iotest.OneByteReader(strings.NewReader(text)), separator, 1, true)
		rows.in.left = maxRecord
		got, err := rows.csv.ReadAll()
		want, strict := readStrictly(text)
		if err == nil && strict != nil {
			want, strict = readStrictly(withoutSpace(text))
		}
		shown := func(rows [][]string) (lines []string) {
			for _, row := range rows {
				if line := withoutSpace(strings.Join(row, "|")); line != "" {
					lines = append(lines, line)
				}
			}
			return lines
		}
		if !errors.Is(strict, csv.ErrBareQuote) && ((err == nil) != (strict == nil) || !slices.Equal(shown(got), shown(want))) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, strict)
		}
	})
}
