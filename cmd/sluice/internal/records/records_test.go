package records

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

func source(text string) *Source {
	return &Source{Name: "in", Input: strings.NewReader(text), Dates: Dates{Zone: time.UTC}}
}

// mailing takes fields and their templates in turn.
func mailing(t testing.TB, pairs ...string) Mailing {
	t.Helper()
	m := Mailing{Message: wire.Message{Route: "sms"}, Templates: map[Field]*render.Template{}}
	for pair := range slices.Chunk(pairs, 2) {
		template, err := render.Text(pair[1])
		if err != nil {
			t.Fatal(err)
		}
		m.Templates[Field(pair[0])] = template
	}
	return m
}

// messages returns what a server would read from the spool.
func messages(src *Source, m Mailing) (all []wire.Message, err error) {
	spool, _, err := Messages(src, m)
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	for batch, err := range spool.Batches() {
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(batch.Body) {
			msg, err := wire.ParseMessage(line)
			if err != nil {
				return nil, fmt.Errorf("spooled %s: %w", line, err)
			}
			all = append(all, msg)
		}
	}
	return all, nil
}

func mustMessages(t *testing.T, text string, m Mailing) []wire.Message {
	t.Helper()
	all, err := messages(source(text), m)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func payloads(all []wire.Message) (texts []string) {
	for _, m := range all {
		texts = append(texts, string(m.Payload))
	}
	return texts
}

const people = "Phone,Name,Code\n+15550100,Zoë,007\n+15550101,\"Lee, Bo\",1.50\n"

func TestCSVAsPeopleSaveIt(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(people)
		return text
	}
	_, rows, _ := strings.Cut(people, "\n")
	saved := map[string]string{
		"byte-order mark":         "\ufeff" + people,
		"UTF-16LE":                utf16(unicode.LittleEndian),
		"UTF-16BE":                utf16(unicode.BigEndian),
		"CRLF":                    strings.ReplaceAll(people, "\n", "\r\n"),
		"CR":                      strings.ReplaceAll(people, "\n", "\r"),
		"CR, and LF at the end":   strings.Replace(people, "\n", "\r", 2),
		"CR, and CRLF at the end": strings.ReplaceAll(people, "\n", "\r") + "\n",
		"CR twice before LF":      "Phone,Name,\"Code\"\r\r\n+15550100,Zoë,\"007\"\r\r\n+15550101,\"Lee, Bo\",1.50\r\r\n",
		"CR before a column":      "Phone,Name\r,Code\n+15550100,Zoë\r,007\n+15550101,\"Lee, Bo\"\r,1.50\n",
		"spaces after quotes":     "\"Phone\" ,Name,Code\n+15550100,Zoë,\"007\" \n+15550101,\"Lee, Bo\"\t ,1.50\n",
		"joined, with marks":      "\ufeff\ufeff\"Phone\",Name,Code\n+15550100,Zoë,007\n\ufeff\"+15550101\",\"Lee, Bo\",1.50\n\x1a",
		"Markdown":                "| Phone | Name | Code |\n|---|:--|--:|\n| +15550100 | Zoë | 007 |\n| +15550101 | Lee, Bo | 1.50 |\n",
		"underlined header":       "Phone,Name,Code\n-----,----,----\n" + rows,
		"no last line end":        strings.TrimSpace(people),
		"semicolons":              "Phone;Name;Code\n+15550100;Zoë;007\n+15550101;Lee, Bo;1.50\n",
		"tabs":                    "Phone\tName\tCode\n+15550100\tZoë\t007\n+15550101\tLee, Bo\t1.50\n",
		"sep line":                "sep=;\nPhone;Name;Code\n+15550100;Zoë;007\n+15550101;Lee, Bo;1.50\n",
		"empty rows":              "\n" + strings.ReplaceAll(people, "\n", "\n\n  \n") + ",,\n,,\n",
		"title":                   "Spring campaign\n" + people,
		"title with a quote":      "The \"spring\" campaign\n\n" + people,
		"padded title":            "Spring campaign,,\n,,\n" + people,
		"comments":                "# Exported: 2027-01-01\n# By: the CRM, v2\n" + people,
		"spaces":                  " Phone , Name , Code \n +15550100 , Zoë, 007\n+15550101, \"Lee, Bo\", 1.50\n",
		"trailing separators":     strings.ReplaceAll(people, "\n", ",\n"),
		"decomposed accents":      strings.ReplaceAll(people, "ë", "e\u0308"),
		"quotes on every field":   "\"Phone\",\"Name\",\"Code\"\n" + rows,
	}
	for _, m := range []Mailing{mailing(t), mailing(t, "to", "{{.Phone}}")} {
		want := mustMessages(t, people, m)
		if diff := cmp.Diff([]string{`{"Phone":"+15550100","Name":"Zoë","Code":"007"}`, `{"Phone":"+15550101","Name":"Lee, Bo","Code":"1.50"}`}, payloads(want)); diff != "" {
			t.Fatal(diff)
		}
		for name, text := range saved {
			got, err := messages(source(text), m)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s, with %d templates: %v\n%s", name, len(m.Templates), err, diff)
			}
		}
	}
}

func TestColumnsTakeTheSpellingOfWhatReadsThem(t *testing.T) {
	m := mailing(t, "to", "{{.Phone}}", "tag", "{{.first_name}}{{.TEXT}}")
	m.Reads = []string{"text"}
	got := mustMessages(t, "Report:,2027\n PHONE ,First Name,Text,Other\n+1555,Ann,Hi,x\n", m)[0]
	if want := `{"Phone":"+1555","first_name":"Ann","text":"Hi","Other":"x"}`; string(got.Payload) != want || got.To != "+1555" || got.Tag != "AnnHi" {
		t.Errorf("got %s for %q with tag %q, want %s", got.Payload, got.To, got.Tag, want)
	}
}

func TestPayloads(t *testing.T) {
	for text, want := range map[string][]string{
		"{\"a\": 1.0}\r\n\r\n{\"a\":\"}\\\"<\"}":      {`{"a": 1.0}`, `{"a":"}\"<"}`},
		"[\n {\n  \"a\": [1, 2]\n },\n \"b\",3,\n]\n": {`{"a":[1,2]}`, `"b"`, `3`},
		"[{\"a\":1},{\"a\":2}]\n":                     {`{"a":1}`, `{"a":2}`},
		"[1,2]\n[3]\n":                                {`[1,2]`, `[3]`},
		"{\n\"a\":1}{\"a\":2}":                        {`{"a":1}`, `{"a":2}`},
		"text\nHello; you\nHi\nHey\n":                 {`{"text":"Hello; you"}`, `{"text":"Hi"}`, `{"text":"Hey"}`},
		"List\n\nPhone\n+15550100\n":                  {`{"Phone":"+15550100"}`},
		"a,b\r1,\"x\ny\nz\n\"\"\"\r,\"p\rq\"\r":       {`{"a":"1","b":"x\ny\nz\n\""}`, `{"a":"","b":"p\nq"}`},
		"a,b\n1,x\ry\rz\n":                            {`{"a":"1","b":"x\u000dy\u000dz"}`},
		"a\tb\n1\t \"\n2\t \"Hi\" she said\n":         {`{"a":"1","b":"\""}`, `{"a":"2","b":"\"Hi\" she said"}`},
		"a,b\n(2 rows),1\n":                           {`{"a":"(2 rows)","b":"1"}`},
		"a,b\n1,\"x\ry\rz\rw\"\n":                     {`{"a":"1","b":"x\u000dy\u000dz\u000dw"}`},
		"{\"a\":1}\n\ufeff{\"a\":2}\n":                {`{"a":1}`, `{"a":2}`},
		"#,Name\n1,Ann\n":                             {`{"#":"1","Name":"Ann"}`},
		"Channel,Text\n#ops,Hi\n":                     {`{"Channel":"#ops","Text":"Hi"}`},
		"a\tb\tc\n\t\tz\n":                            {`{"a":"","b":"","c":"z"}`},
	} {
		got, err := messages(source(text), mailing(t))
		if diff := cmp.Diff(want, payloads(got)); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestFaultsNameTheLineAndTheCure(t *testing.T) {
	to := []string{"to", "{{.Phone}}"}
	for _, c := range []struct {
		text      string
		templates []string
		line      int
		want      string
	}{
		{"", nil, 0, "no records"},
		{"Phone,Name\n", nil, 0, "no records"},
		{"[]", nil, 0, "no records"},
		{"PK\x03\x04...", nil, 0, "CSV UTF-8"},
		{"\x1f\x8b\x08\x08", nil, 0, "compressed"},
		{`{\rtf1\ansi Phone}`, nil, 0, "rich text"},
		{"<!DOCTYPE html>\n<html>\n<p>Sign in</p>\n", nil, 0, "web page"},
		{"Phone\n-----\n+15550100\n\n(1 rows affected)\n", nil, 5, "counts the rows"},
		{"\"a\",\"b\"\n1,2\n\ufeff\"a\",\"b\"\n3,4\n", nil, 3, "repeats the header"},
		{"a,b\n1,2\n3,\"x\" \"y\"\n", nil, 3, "quote"},
		{"Phone,Name\r1,\"A\nB\"\r,Bo\r", to, 4, "Phone is empty"},
		{"{\"Phone\":\"1\"}\r{}\r", to, 2, ".Phone is missing"},
		{"{}\n{},\n{}", nil, 2, "a comma follows"},
		{"[{},\n{} // last\n]", nil, 2, "no comments"},
		{"P\x00h\x00", nil, 0, "UTF-16"},
		{"Phone,Name\n1,Ann\n2,Zo\xeb\n", nil, 3, "legacy code page"},
		{"Phone,Name\r1,Ann\r2,Zo\xeb\r", nil, 3, "legacy code page"},
		{"{}\n{\"a\":\"Zo\xeb\"}\n", nil, 2, "legacy code page"},
		{"Title\n\nPhone,Name\n4.47E+11,Ann\n", to, 4, "format the column as text"},
		{"Phone;Name\n4,47E+11;Ann\n", []string{"to", "+{{.Phone}}"}, 2, "format the column as text"},
		{`{"Phone":4.47e+11}`, to, 1, "saved as a number"},
		{"Phone,Name\n1,\"A\nB\"\n,Bo\n", to, 4, "Phone is empty"},
		{"Phone,Name\n,Bo\n", []string{"id", "spring-{{.Phone}}"}, 2, "Phone is empty"},
		{"Phone,Name\n1,Ann\n#N/A,Bo\n", to, 3, `Phone is "#N/A", which stands for a missing value`},
		{"Phone,Name\n#REF!,Ann\n", []string{"id", "spring-{{.Phone}}"}, 2, "missing value"},
		{"Phone,Name\n#ops,Ann\nNull,Bo\nNULL,Cy\n", to, 4, "missing value"},
		{`{"Phone":null}`, []string{"id", "spring-{{.Phone}}"}, 1, "Phone is"},
		{`{"Phone":"N/A"}`, to, 1, "missing value"},
		{"Tel,Name\n1,Bo\n", to, 2, "the columns are Tel, Name"},
		{"{\"Phone\":\"1\"}\n{}", to, 2, ".Phone is missing"},
		{"+15550100,Ann\n+15550101,Bo\n", nil, 1, "no header"},
		{"text\nHello, you\nHi, all\n", nil, 1, "--header-line"},
		{"a,b\n1,2\n1,2,3\n", nil, 3, "no name in the header"},
		{"a,b\n1,2\nPage 1\n", nil, 3, "1 of the header's 2"},
		{"a,b\n1,2\nA,B\n", nil, 3, "repeats the header"},
		{"a,b\nx,2\nTotal,2\n", nil, 3, "totals"},
		{"a, A\n1,2\n", nil, 1, "two columns"},
		{"a,b\n1,2\n\"3,4\n5,6\n", nil, 3, "quote"},
		{"a,b\n1,2\n\"3" + strings.Repeat("4,5\n", maxRecord), nil, 3, "never closes"},
		{"a,when\n1,03/04/2027\n", []string{"send-at", "{{.when}}"}, 2, "--date-order"},
		{"a,p\n1,5\n", []string{"priority", "{{.p}}"}, 2, "from 1 to 4"},
		{"{}\n\n{\"a\":}\n", nil, 3, "not valid JSON"},
		{"{}\nnull", nil, 2, "null"},
		{"[{},\n{}", nil, 2, "cut short"},
		{"[{}\n{}]", nil, 2, "comma"},
		{`{"a":"` + strings.Repeat("x", wire.MaxPayload) + `"}`, nil, 1, "the limit"},
		{`{"a":` + strings.Repeat("[", 2*maxRecord), nil, 1, "no end"},
	} {
		_, err := messages(source(c.text), mailing(t, c.templates...))
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != c.line || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want line %d and %q", c.text, err, c.line, c.want)
		}
	}
}

func TestARowThatLooksCommentedOutGetsOneNote(t *testing.T) {
	var notes []string
	src := source("Name,Channel\n#1,ops\n# Bo,dev\n# Cy,dev\n")
	src.Note = func(note string) { notes = append(notes, note) }
	got, err := messages(src, mailing(t))
	if err != nil || len(got) != 3 || len(notes) != 1 || !strings.Contains(notes[0], "line 3 starts with #") {
		t.Errorf("got %d messages, the notes %q and %v", len(got), notes, err)
	}
}

func TestHeaderLineSettlesADoubt(t *testing.T) {
	src := source("Greetings\nWord,Name\nHi,Ann\n")
	src.HeaderLine = 2
	got, err := messages(src, mailing(t))
	if diff := cmp.Diff([]string{`{"Word":"Hi","Name":"Ann"}`}, payloads(got)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestMadeUpIDs(t *testing.T) {
	ids := func(text, run string) (ids []string) {
		m := mailing(t)
		m.Run = run
		for _, msg := range mustMessages(t, text, m) {
			ids = append(ids, msg.ID)
		}
		return ids
	}
	first := ids("a\nx\nx\n", "")
	if again := ids("A\r\nx\r\nx", ""); !slices.Equal(first, again) {
		t.Errorf("the same records got %q, then %q", first, again)
	}
	if one, other := ids("a,b\nx,y\n", ""), ids("b,a\ny,x\n", ""); !slices.Equal(one, other) {
		t.Errorf("the order of the columns changed %q to %q", one, other)
	}
	all := slices.Concat(first, ids("a\nx\nx\n", "second"), ids("a\nx\ny\n", ""), ids("b\nx\nx\n", ""))
	if len(slices.Compact(slices.Sorted(slices.Values(all)))) != 8 {
		t.Errorf("ids are shared: %q", all)
	}
}

func TestRepeatsAreCountedAndBatchesKeepOrder(t *testing.T) {
	const distinct, total = 50_000, 50_003 // enough to fill blocks of every bucket
	var text strings.Builder
	text.WriteString("to,n\n")
	for i := range total {
		fmt.Fprintf(&text, "%d,%d\n", i%distinct%2, i%distinct/2)
	}
	spool, repeats, err := Messages(source(text.String()), mailing(t, "to", "{{.to}}", "id", "{{.n}}"))
	if err != nil {
		t.Fatal(err)
	}
	defer spool.Close()
	if want := (Repeats{Count: 3, Line: distinct + 2, Of: 2}); repeats != want {
		t.Errorf("got %+v, want %+v", repeats, want)
	}
	next := 2
	for batch, err := range spool.Batches() {
		if err != nil || len(batch.Lines) > maxBatchItems || bytes.Count(batch.Body, []byte("\n")) != len(batch.Lines) || batch.Lines[0] != next {
			t.Fatalf("the batch from line %d is wrong: %v", next, err)
		}
		next += len(batch.Lines)
	}
	if next != total+2 {
		t.Errorf("the batches end before line %d", next)
	}
}

func TestLargePayloadsStayUnderTheRequestLimit(t *testing.T) {
	line := `{"a":"` + strings.Repeat("x", wire.MaxPayload-10) + "\"}\n"
	spool, _, err := Messages(source(strings.Repeat(line, 8)), mailing(t))
	if err != nil {
		t.Fatal(err)
	}
	defer spool.Close()
	for batch, err := range spool.Batches() {
		if err != nil || len(batch.Body) > maxBatchBytes+maxRecord {
			t.Fatal("a batch is too large", err)
		}
	}
}

func TestCellsSurviveAnySeparator(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.StringMatching("x[a-z0-9,;|\t\n\"\\\\ é<\x1b]{0,8}y")
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 5).Draw(t, "rows")
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune{',', ';', '\t', '|'}).Draw(t, "separator")
		if err := w.WriteAll(append([][]string{{"a", "b", "c"}}, rows...)); err != nil {
			t.Fatal(err)
		}
		got, err := messages(source(text.String()), Mailing{Message: wire.Message{Route: "r"}})
		if err != nil || len(got) != len(rows) {
			t.Fatalf("%q gave %d messages: %v", text.String(), len(got), err)
		}
		for i, m := range got {
			var p struct{ A, B, C string }
			if err := json.Unmarshal(m.Payload, &p); err != nil || !slices.Equal(rows[i], []string{p.A, p.B, p.C}) {
				t.Fatalf("%q became %s", rows[i], m.Payload)
			}
		}
	})
}

// FuzzRead holds that any bytes give either a fault in the file or what a server takes.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{people, "T\n\nkey;at\nk;1 Jan 2027 9:00 pm\n", `[{"action":"open","key":"k","data":{}}]`, "key,data,x\nk,\"{\"\"a\"\":1}\",y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := messages(source(text), mailing(t))
		errs := []error{err}
		for _, err := range (Tickets{Policy: "p"}).Commands(source(text)) {
			errs = append(errs, err)
		}
		for _, err := range errs {
			if _, inFile := errors.AsType[*Error](err); err != nil && !inFile {
				t.Fatal(err)
			}
		}
	})
}

func BenchmarkMessages(b *testing.B) {
	const rows = 100_000
	var text bytes.Buffer
	text.WriteString("Phone,Name,Text\n")
	for i := range rows {
		fmt.Fprintf(&text, "+1555%07d,Ann Lee,%s\n", i, strings.Repeat("word ", 30))
	}
	m := mailing(b, "to", "{{.Phone}}", "id", "spring-{{.Phone}}")
	for b.Loop() {
		spool, _, err := Messages(&Source{Input: bytes.NewReader(text.Bytes())}, m)
		if err != nil {
			b.Fatal(err)
		}
		spool.Close()
	}
	b.ReportMetric(rows*float64(b.N)/b.Elapsed().Seconds(), "records/s")
}

func TestTabsAndLineBreaksInQuotedCellsDoNotChooseTheSeparator(t *testing.T) {
	got, err := messages(source("a,b,c\nxy,\"x\t\n\ty\",\"x\n\ty\"\n"), Mailing{Message: wire.Message{Route: "r"}})
	if err != nil || len(got) != 1 {
		t.Errorf("got %d messages: %v", len(got), err)
	}
}
