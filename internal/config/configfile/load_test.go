package configfile_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

func TestEachMistakeGetsOneClearProblem(t *testing.T) {
	for _, c := range [][3]string{ // replace this, by that, and expect
		{"    rate: 60/s", "    rte: 60/s", `f:4: routes.sms.rte: unknown key; did you mean "rate"?`},
		{"rate: 60/s", "rate: 60", `f:4: routes.sms.rate: "60": a rate needs a period`},
		{"policies:", "limits: { a: { quota: [5/s,1,000,000/d] } }\npolicies:", `quota[1]: "1,000,000/d": a rate has no separators between thousands: write 1000000/d`},
		{"policies:", "limits: { a: { quota: [20, 100/d] } }\npolicies:", `"20": a rate needs a period`},
		{"rate: 60/s", "rate:", `f:4: routes.sms.rate: has no value`},
		{"rate: 60/s", "rate: 60/s\n    rate: 1/s", `f:5: routes.sms.rate: this key appears twice`},
		{"    rate: 60/s", "\trate: 60/s", `f:4: this line is indented with a tab`},
		{"ttl: 24h", "ttl: 24", `"24": a duration needs a unit`},
		{"ttl: 24h", "ttl: 0s", `must be above zero`},
		{"counts: cost", "counts: costs", `did you mean "cost"?`},
		{"standby: true", "standby: maybe", `true or false`},
		{"max_messages: 200", "max_messages: 10001", `from 1 to 10000`},
		{"max_bytes: 1MiB", "max_bytes: 1GiB", `at most 8MiB`},
		{"timeout: 5s", "timeout: 1h", `at most 10m`},
		{"  crm:", "  c.rm:", `"c.rm": a name is`},
		{"name: carrier-b", "name: carrier-a", `f:18: routes.sms.connectors[1].name: "carrier-a": another connector`},
		{"counts: cost", "standby: true", `must not be a standby`},
		{"name: log, stdout: {}", "name: log", `exactly one of http, slack, smtp, nats, stdout`},
		{"name: log, stdout: {}", "name: log, stdot: {}", `did you mean "stdout"?`},
		{"name: log, stdout", "stdout", `connectors[2].name: is required`},
		{"- name: relay\n        smtp", "name: relay\n      smtp", `start each entry with a dash`},
		{"calendar: office,", "calendar: ofice,", `"ofice": no such calendar; did you mean "office"?`},
		{"route: mail", "route: email", `levels[1].notify[0].route: "email": no such route; did you mean "mail"?`},
		{"on_due: orders", "on_due: order", `no such route`},
		{"after: 16h", "after: 4h", `later than the level before`},
		{"name: high", "name: medium", `another level`},
		{"{{.summary}}", "{{.summaryy}}", `did you mean .summary?`},
		{"{{.payload.text}}", "{{.text}}", `did you mean .payload.text?`},
		{"rate: 60/s", "rate:\u00a060/s", `f:4: this line has a non-breaking space`},
		{"# Every", "```yaml\n# Every", `f:1: this line is a Markdown fence`},
		{`To: "{{.to}}"`, `To: {{.to}}`, `put a template in quotes`},
		{`To: "{{.to}}"`, `To: "{{.to"`, `form.To: bad template`},
		{`json: { allOrNone: true, records: "{{.payloads}}" }`, `json: '{"key": "SECRET"}'`, `write the body as a mapping`},
		{"crm.example/{{.to}}", "SECRET{{.to}}", `host cannot be a template`},
		{`\s*"1"`, `(`, `missing closing )`},
		{"then: throttled", "then: dead", `only with then: throttled`},
		{"orders.ship", "sluice.send.orders", `belong to Sluice`},
		{"orders.ship", "$JS.API.STREAM.DELETE.X", `belong to NATS`},
		{"orders.ship", "orders.*", `wildcards`},
		{"stream: ORDERS", "stream: a.b", `a stream's name`},
		{", key: key.pem", "", `cert and key go together`},
		{"from: app@example.com", "from: app", `must be one address`},
		{"Europe/Berlin", "Berlin", `calendars.office.zone: "Berlin" is not a time zone`},
		{"[2027-01-01]", "[01/02/2027]", `holidays[0]`},
		{"calendars:", "---\ncalendars:", `second YAML document`},
		{"Büro", "B\xfcro", `save the file as UTF-8`},
		{"to: 007", "to: “007”", `curly quotes`},
		{"Büro", "B\x1bro", `a control character`},
		{"/run/secrets/b-url", `"C:\Users\me"`, `f:22: a backslash between double quotes`},
		{"/run/secrets/b-url", `"C:\new\token"`, `write each backslash twice`},
		{`json: { allOrNone: true, records: "{{.payloads}}" }`, "json:\n            channel: #ops\n            none: # on purpose", `json.channel: would be sent as null`},

		// Secrets in the wrong place or shape.
		{"whsec_SECRET88", "whsec_SECRET!", `whsec_ and then base64`},
		{"password: SECRET12", "password:SECRET12", `space after each colon`},
		{"password: SECRET12", "password: a,SECRET12", `a comma in quotes`},
		{"password: SECRET12", "pasword: SECRET12", `did you mean "password"?`},
		{"SECRET14", "*SECRET14", `starts with * in quotes`},
		{"SECRET14", "!SECRET14", `starts with ! in quotes`},
		{"SECRET14", "'SECRET14", `not valid YAML`},
		{"SECRET14", "[SECRET14]", `must be text, { env: NAME }`},
		{"SECRET14", "{ env: a-SECRET }", `name of a variable`},
		{"SECRET14", "${KEY}", `not expanded`},
		{"{ user: SECRET4, password: { env: A_PASSWORD } }", "a:SECRET", `with the keys {user, password}`},
		{"Authorization: Bearer SECRET6", `"Authorization: SECRET": x`, `a header's name`},
		{"Authorization: Bearer SECRET6", `webhook-id: SECRET`, `sets this header itself`},
		{"smtp.example:587", "smtp://a:SECRET@h", `host:port`},
		{"policies:", "policies:\n  a: { routing_key: SECRET14, levels: [{ after: 1s, name: a }] }", `has the same key`},
	} {
		t.Run(c[1], func(t *testing.T) {
			_, err := configfile.Parse("f", []byte(strings.Replace(ct.Full, c[0], c[1], 1)))
			ct.WantError(t, err, c[2])
			if e, ok := errors.AsType[*configcheck.Error](err); !ok || len(e.Problems) != 1 || e.Problems[0].Line == 0 {
				t.Errorf("want one problem, with a line: %v", err)
			}
		})
	}
}

func TestAllProblemsAtOnceInOrder(t *testing.T) {
	_, err := configfile.Parse("f", []byte("policies:\n  p: { on_due: x, levels: [] }\nroutes:\n  r:\n    ttl: 5\n"))
	want := `f:2: policies.p.levels: needs at least 1
f:2: policies.p.on_due: "x": no such route; did you mean "r"?
f:4: routes.r.connectors: is required
f:5: routes.r.ttl: "5": a duration needs a unit: write 5s, 5m, 5h or 5d`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := ct.Full
	utf16 := func(e unicode.Endianness) string {
		return ct.Must(unicode.UTF16(e, unicode.UseBOM).NewEncoder().String(text))
	}
	for name, saved := range map[string]string{
		"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"markers": "---\n" + text + "---\n", "JSON": string(config.Encode(ct.Parsed(text)).JSON()),
		"spellings": strings.NewReplacer("standby: true", "standby: Yes", "PATCH", "patch", "stdout: {}", "stdout", "[20000/d]", "20000/day").Replace(text),
		"anchors":   "x-base: &base { rate: 60/s, give_up_after: 9d }\n" + strings.Replace(text, "rate: 60/s", "<<: *base", 1),
	} {
		if cfg, err := configfile.Parse("f", []byte(saved)); err != nil || !reflect.DeepEqual(cfg, ct.Parsed(text)) {
			t.Errorf("%s: %v; %v", name, err, configdiff.Diff(ct.Parsed(text), cfg))
		}
	}
}

func TestJSONMayEscapeAnEmoji(t *testing.T) {
	const file = `{"routes": {"r": {"connectors": [{"name": "a", "http": {"url": "https://a.example", "json": {"text": "%s \\ud83d\\ude00"}}}]}}}`
	if changes := configdiff.Diff(ct.Parsed(fmt.Sprintf(file, "😀")), ct.Parsed(fmt.Sprintf(file, `\ud83d\uDE00`))); len(changes) > 0 {
		t.Error(changes)
	}
}

func TestSyntaxErrorsNameTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"routes:\r  r:\r\tttl: 1h\r":                  "f:3: this line is indented with a tab",
		"routes:\r  r:\r    ttl: \xfc\r":              "f:3: this is not UTF-8",
		"{\n\t\"routes\": {\"a\": \"b\" \"c\": 1}\n}": "f:2: not valid YAML: did not find expected ','",
		"// Ours\n{\n  \"routes\": {}\n}":             "f:1: // starts no comment",
	} {
		_, err := configfile.Parse("f", []byte(text))
		ct.WantError(t, err, want)
	}
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [a, a]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	many := ""
	for i := range 150 {
		many += fmt.Sprintf("k%d: 1\n", i)
	}
	for text, want := range map[string]string{
		"# nothing\n":              "no settings",
		"- a":                      "must be a mapping",
		bomb:                       "too many values",
		"routes: &a { r: *a }":     "holds itself",
		strings.Repeat("[", 1<<20): "depth",
		strings.Repeat("#", config.MaxFileBytes+1): "at most 4MiB",
		many: "and 50 more",
		strings.Replace(ct.Full, "SECRET14", strings.Repeat("x", config.MaxEntryBytes), 1): "larger than 256KiB",
	} {
		_, err := configfile.Parse("f", []byte(text))
		ct.WantError(t, err, want)
	}
}

func TestParseRoute(t *testing.T) {
	const ok = `{"rate": null, "connectors": [{"name": "a", "http": {"url": "https://h.example/SECRET"}}]}`
	route := ct.Must(configfile.ParseRoute("r", []byte(ok)))
	if !route.FromAPI || string(route.Redacted()) != `{"connectors":[{"name":"a","http":{"url":"https://h.example/[hidden]"}}]}` {
		t.Errorf("got %s", route.Redacted())
	}
	for body, want := range map[string]string{
		strings.Replace(ok, `"https://h.example/SECRET"`, `{"env": "HOME"}`, 1):    "connectors[0].http.url.env: only the config file",
		strings.Replace(ok, `"url"`, `"headers": {"X": {"file": "/f"}}, "url"`, 1): "headers.X.file: only the config file",
		strings.Replace(ok, `"url"`, `"tls": {"ca": "/f"}, "url"`, 1):              "tls: only the config file",
		strings.Replace(ok, `"rate": null`, `"source": {"stream": "S"}`, 1):        "source: only the config file",
		`{"connectors": [{"name": "a", "nats": {"subject": "x"}}]}`:                "nats: only the config file",
		strings.Replace(ok, `"rate": null`, `"FromAPI": false`, 1):                 "unknown key",
		string(route.Redacted()): "give the real value",
		`{"a": SECRET}`:          "not valid JSON at line 1",
		`null`:                   "has no value",
		strings.Repeat("[", 100) + strings.Repeat("]", 100): "nested",
		strings.Repeat("[", config.MaxEntryBytes+1):         "at most",
	} {
		_, err := configfile.ParseRoute("r", []byte(body))
		ct.WantError(t, err, want)
	}
	_, err := configfile.ParseRoute("a.b", []byte(ok))
	ct.WantError(t, err, "a name is")
}

// FuzzParse holds that whatever is accepted can be stored and read back unchanged.
func FuzzParse(f *testing.F) {
	f.Add(ct.Full)
	f.Add(configfile.Starter)
	f.Add("x-a: &a {name: a, stdout}\nroutes: {r: {connectors: [{<<: *a, quota: 1/d}]}}")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := configfile.Parse("f", []byte(text))
		if err != nil {
			return
		}
		again, err := configfile.Decode[config.Config](config.Encode(cfg).JSON(), false)
		if changes := configdiff.Diff(cfg, again); err != nil || len(changes) > 0 {
			t.Fatalf("%v; %v", err, changes)
		}
	})
}
