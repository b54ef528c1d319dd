package render

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const payload = `{"text":"a \"b\" é","n":1000000,"big":12345678901234567890123,"price":1.50,"zero":0.00,"no":false,
	"nil":null,"tags":["x","y",3],"none":[ ],"obj":{"z":1,"a":2},"first name":"Ann","crlf":"a\r\nX-Evil: 1"}`

func message(to string) Data {
	return Fields(String("id", "m1"), String("to", to), Raw("payload", []byte(payload)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got error %v, want one with %q", name, err, want)
	}
}

func TestText(t *testing.T) {
	for src, want := range map[string]string{
		``:                           ``,
		`{{.to}}: {{.payload.text}}`: `+1555: a "b" é`,
		`{{.payload.n}} {{.payload.big}} {{.payload.price}}`:                                `1000000 12345678901234567890123 1.50`,
		`{{.payload.obj}} {{json .payload.text}} {{json .payload.nil}}`:                     `{"z":1,"a":2} "a \"b\" é" null`,
		`{{trimPrefix "+" .to}} {{.to | trimSuffix "5"}} {{trim " a "}}`:                    `1555 +155 a`,
		`{{.payload.x.y | default "-"}} {{default 1 .payload.nil}}`:                         `- 1`,
		`{{default 1 .payload.zero}} {{default 1 .payload.no}} {{default 1 ""}}`:            `0.00 false 1`,
		`{{upper .payload.text}} {{lower "A"}} {{base64 "a"}} {{html "<"}}`:                 `A "B" É a YQ== &lt;`,
		`{{join ", " .payload.tags}} {{split "," "a,b" | join "+"}}`:                        `x, y, 3 a+b`,
		`{{truncate 2 "ééé"}}{{truncate 9 "a"}} {{len "ééé"}} {{len .payload.obj}}`:         `ééa 3 2`,
		`{{index .payload "first name"}} {{index .payload "tags" 1}} {{index . "id"}}`:      `Ann y m1`,
		`{{if .payload.zero}}a{{else if .payload.none}}b{{else if .gone}}c{{else}}d{{end}}`: `d`,
		`{{range $k, $v := .payload.obj}}{{$k}}={{$v}}{{$.id}} {{end}}`:                     `z=1m1 a=2m1 `,
		`{{eq .payload.price 1.5}} {{eq .payload.big 12345678901234567890124.0}}`:           `true false`,
		`{{gt .payload.n 9}} {{lt "10" "9"}} {{eq .payload.nil nil}} {{ge 1e3 999}}`:        `true true true true`,
		`{{printf "%.2f %05d %v %s 5%%" .payload.price 42 .payload.n .to}}`:                 `1.50 00042 1000000 +1555 5%`,
		`{{replace "5" "" .to}} {{contains "55" .to}} {{hasPrefix "+" .to}}`:                `+1 true true`,
		`{{slice .to 1}} {{slice "éab" 0 2}} {{slice .id 1 9}}{{slice .id 7}}`:              `1555 éa 1`,
		`{{slice .payload.tags 1}} {{slice .payload.tags 0 1}} {{slice .payload.tags 0 0}}`: `["y",3] ["x"] []`,
		`{{println .id 1}}{{println}}{{js "<'"}}`:                                           "m1 1\n\n\\u003C\\'",
		`{{and .gone (upper .gone) | not}} {{or .gone .id}}`:                                `true m1`,
	} {
		if got, err := must(Text(src)).Render(message("+1555")); got != want || err != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", src, got, err, want)
		}
	}
}

func TestAMissingFieldIsNamed(t *testing.T) {
	for src, want := range map[string]MissingError{
		`{{.payload.txt}}`:               {Field: ".payload.txt"},
		`{{.payload.text.more}}`:         {Field: ".payload.text.more"},
		`{{.payload.txt | upper}}`:       {Field: ".payload.txt"},
		`{{eq .payload.txt "a"}}`:        {Field: ".payload.txt"},
		`{{range .messages}}{{end}}`:     {Field: ".messages"},
		`{{index .payload "last name"}}`: {Field: `index .payload "last name"`},
		`{{.payload.nil}}`:               {Field: ".payload.nil", Null: true},
	} {
		out, err := must(Text("before "+src)).Append([]byte("kept"), message("x"))
		if got, ok := errors.AsType[*MissingError](err); !ok || *got != want || string(out) != "kept" {
			t.Errorf("%s: got %q, %v; want %v", src, out, err, &want)
		}
	}
}

func TestBadTemplates(t *testing.T) {
	for src, want := range map[string]string{
		`{{.to`:                          "unclosed action",
		`{{to}}`:                         "{{.to}}",
		`{{.payload.first-name}}`:        "index",
		`{{trimPrefix .to}}`:             "trimPrefix PART TEXT",
		`{{.to .id}}`:                    "not a function",
		`{{upper lower}}`:                "lower TEXT",
		`{{define "a"}}x{{end}}`:         "not available",
		`{{template ""}}`:                "not available",
		`{{0x10}}`:                       "as in JSON",
		strings.Repeat("x", MaxSource+1): "at most",
	} {
		_, err := Text(src)
		wantError(t, src, err, want)
	}
	for src, want := range map[string]string{
		`{{range 1000000000}}{{end}}`: "needs a list",
		`{{printf "%999999d" 1}}`:     "widths up to",
		`{{printf "%d" .to}}`:         "does not suit",
		`{{printf "%d %d" 1}}`:        "more verbs",
		`{{lt 1 "2"}}`:                "cannot compare",
		`{{number .to}}`:              "not a number",
	} {
		_, err := must(Text(src)).Render(message("x"))
		wantError(t, src, err, want)
	}
}

func TestRunawayTemplatesStop(t *testing.T) {
	data := Object([]byte(`{"l":[` + strings.Repeat("1,", 999) + `1],"s":"` + strings.Repeat("x", 4000) + `"}`))
	for src, want := range map[string]error{
		strings.Repeat(`{{range $.l}}`, 9) + strings.Repeat(`{{end}}`, 9): ErrTooSlow,
		`{{range .l}}{{$.s}}{{end}}`:                                      ErrTooLarge,
		`{{$x := .s}}{{range .l}}{{$x = print $x $x}}{{end}}`:             ErrTooLarge,
		`{{$x := .s}}{{range .l}}{{$x = json $x}}{{end}}`:                 ErrTooLarge,
		`{{replace "x" .s .s}}`:                                           ErrTooLarge,
		`{{join .s .l}}`:                                                  ErrTooLarge,
	} {
		if _, err := must(Text(src)).Render(data); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", src, err, want)
		}
	}
}

func TestTheLargestBundleFitsTheBudget(t *testing.T) {
	const item = `{"id":"1","payload":{"a":1}}`
	data := Fields(Raw("messages", []byte("["+strings.Repeat(item+",", 9999)+item+"]")))
	got, err := must(Text(`{{range $i, $m := .messages}}{{if $i}},{{end}}{{upper .id}}={{$m.payload.a}}{{end}}`)).Render(data)
	if want := strings.Repeat("1=1,", 9999) + "1=1"; got != want {
		t.Errorf("got %d bytes, %v; want %d", len(got), err, len(want))
	}
}

func TestURL(t *testing.T) {
	tmpl := must(URL(`https://h.example/u/{{.to}}/x?to={{.to}}`))
	if got, _ := tmpl.Render(message("../a b?&#")); got != `https://h.example/u/..%2Fa%20b%3F&%23/x?to=..%2Fa+b%3F%26%23` {
		t.Errorf("got %s", got)
	}
	for src, to := range map[string]string{"/{{.to}}": "..", "/{{.to}}/": ".", "/a/{{.to}}?b": "", "/%2e{{.to}}": ".", "/{{.to}}{{.to}}": "."} {
		_, err := must(URL("http://h" + src)).Render(message(to))
		wantError(t, src, err, "another resource")
	}
	for src, want := range map[string]string{
		"ftp://h/SECRET":                    "must start with",
		"{{.to}}":                           "must start with",
		"https://SECRET{{.to}}":             "host cannot be a template",
		"https://{{.to}}.example/SECRET":    "host cannot be a template",
		"https:///SECRET":                   "host",
		"https://h:99999/SECRET":            "port",
		"https://h/SECRET%{{.to}}":          "hex digits",
		"https://h/SECRET x":                "%20",
		"https://h/SECRET?{{urlquery .to}}": "escaped already",
	} {
		_, err := URL(src)
		wantError(t, src, err, want)
		if strings.Contains(fmt.Sprint(err), "SECRET") {
			t.Errorf("the error quotes the URL: %v", err)
		}
	}
}

func TestHeader(t *testing.T) {
	if got, _ := must(Header(`v {{.payload.crlf}}`)).Render(message("")); got != "v a  X-Evil: 1" {
		t.Errorf("got %q", got)
	}
	_, err := Header("a\nb")
	wantError(t, "literal", err, "line break")
}

func TestBodies(t *testing.T) {
	for want, body := range map[string]*Body{
		`T+o=%2B1&B=%26+a+%22b%22+%C3%A9&k=%7B%7B`: must(Form([]FormField{
			{Name: "T o", Value: "{{.to}}"}, {Name: "B", Value: "& {{.payload.text}}"}, {Name: "k", Value: "{{", Literal: true},
		})),
		`{"z":1.50,"a":["1.50!",null,{"z":1,"a":2},"1",1,"1000000"],"{{k}}":1e3,"t":"a \"b\" é."}`: must(JSON([]byte(
			`{"z": "{{.payload.price}}", "a": ["{{.payload.price}}!", "{{.payload.nil}}", "{{ .payload.obj }}",
			"{{trimPrefix \"+\" .to}}", "{{trimPrefix \"+\" .to | number}}", "{{print .payload.n}}"], "{{k}}": 1e3, "t": "{{.payload.text}}."}`))),
		`["x","y",3]`: must(JSON([]byte(`"{{.payload.tags}}"`))),
	} {
		if got, err := body.Append(nil, message("+1")); string(got) != want {
			t.Errorf(" got %s, %v\nwant %s", got, err, want)
		}
	}
	_, err := must(JSON([]byte(`{"a":"{{.payload.gone}}"}`))).Append(nil, message(""))
	wantError(t, "missing", err, ".payload.gone is missing")
	_, err = JSON([]byte(`{"a":["{{"]}`))
	wantError(t, "bad", err, "a: 0: bad template")
}

func TestReads(t *testing.T) {
	tmpl := must(Text(`{{range .messages}}{{.payload}}{{.}}{{$.to}}{{else}}{{.id}}{{end}}`))
	if got := fmt.Sprint(tmpl.Fields()); got != "[id messages to]" || tmpl.Uses("payload") {
		t.Errorf("got %s", got)
	}
	if !must(JSON([]byte(`["{{.}}"]`))).Uses("payloads") {
		t.Error("dot reads every field")
	}
}

func BenchmarkPlainFields(b *testing.B) {
	tmpl, data, buf := must(Text(`{{.to}}: {{.payload.n}}`)), message("+1555"), make([]byte, 0, 64)
	b.ReportAllocs()
	for b.Loop() {
		must(tmpl.Append(buf, data))
	}
}

func TestHTMLValuesStayText(t *testing.T) {
	got, err := must(HTML(`<a title="{{.to}}" id={{.to}}>{{.to}}</a>`)).Render(message(`"><b x='&`))
	const escaped = `&#34;&gt;&lt;b&#32;x=&#39;&amp;`
	if want := `<a title="` + escaped + `" id=` + escaped + `>&#34;&gt;&lt;b x=&#39;&amp;</a>`; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	_, err = HTML(`{{html .to}}`)
	wantError(t, "escaped twice", err, "remove html")
}

func TestMergeBy(t *testing.T) {
	merge := must(Text(`{{mergeBy "k" .}}`))
	for list, want := range map[string]string{
		`[]`: `[]`,
		`[{"k":"a","x":1,"y":1.50},{"k":"b"},{"z":{"n":2},"k":"a","x":null}]`: `[{"k":"a","x":null,"y":1.50,"z":{"n":2}},{"k":"b"}]`,
		`[{"x":1},{"x":2},{"k":null},{"k":null},"s",7,{"k":1},{"k":"1"}]`:     `[{"x":1},{"x":2},{"k":null},{"k":null},"s",7,{"k":1},{"k":"1"}]`,
	} {
		if got, err := merge.Render(Object([]byte(list))); got != want || err != nil {
			t.Errorf("%s: got %s, %v", list, got, err)
		}
	}
	_, err := merge.Render(Object([]byte(`{}`)))
	wantError(t, "an object", err, "needs a list")
}
