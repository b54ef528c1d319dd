package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/render"
)

func payloadFields(t *testing.T, connector string) (read, required []string) {
	t.Helper()
	cfg, err := configfile.Parse("test", []byte("routes: { r: { bundle: {}, connectors: [{ name: c, "+connector+" }] } }"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Routes["r"].PayloadFields()
}

func TestPayloadFieldsOfATemplate(t *testing.T) {
	for src, want := range map[string]string{
		`.payload.not {{.to}} {{.payload}}`:                                   "[] []",
		`{{.payload.b}} {{.payload.a.deep}} {{.payload.b}}`:                   "[a b] [a b]",
		`{{index .payload "first-name"}} {{index . "payload" "a"}}`:           "[a first-name] [a first-name]",
		`{{index .payload .payload.a "no"}}`:                                  "[a] []",
		`{{(.payload).a}} {{$.payload.b}}`:                                    "[a b] [a]",
		`{{.payload.a | upper}} {{truncate 5 .payload.b}}`:                    "[a b] [a b]",
		`{{.payload.a | default "x" | upper}} {{default "" .payload.b}}`:      "[a b] []",
		`{{or .payload.a (upper .payload.b)}}`:                                "[a b] []",
		`{{if .payload.a}}{{.payload.b}}{{else}}{{.payload.c}}{{end}}`:        "[a b c] []",
		`{{with .payload}}{{.a}}{{end}} {{with .payload.b}}{{.no}}{{end}}`:    "[a b] []",
		`{{$p := .payload}}{{with $p := .to}}{{$p.no}}{{end}}{{$p.a}}`:        "[a] []",
		`{{range .payloads}}{{.a}}{{end}} {{range .payload}}{{.no}}{{end}}`:   "[a] []",
		`{{range $i, $m := .messages}}{{$m.payload.a}}{{$m.id}}{{$i}}{{end}}`: "[a] []",
	} {
		read, required := payloadFields(t, fmt.Sprintf(`http: { url: "https://a.example", form: { f: %q } }`, src))
		if got := fmt.Sprint(read, required); got != want {
			t.Errorf("%s: got %s, want %s", src, got, want)
		}
		template, _ := render.Text(src)
		for _, absent := range required {
			payload := "{"
			for _, name := range slices.DeleteFunc(slices.Clone(read), func(name string) bool { return name == absent }) {
				payload += fmt.Sprintf(`%q:{"deep":1},`, name)
			}
			_, err := template.Render(render.Fields(render.Raw("payload", []byte(payload+`"other":1}`))))
			if !strings.Contains(fmt.Sprint(err), "missing") {
				t.Errorf("%s without %s: %v", src, absent, err)
			}
		}
	}
}

func TestPayloadFieldsOfAConnector(t *testing.T) {
	for connector, want := range map[string]string{
		`http: { url: "https://a.example/{{.payload.u}}", headers: { H: "{{.payload.h}}", K: { env: K } }, json: [{ k: "{{.payload.j}}" }] }`: "[h j u] [h j u]",
		`slack: { url: { env: URL } }`:                                                 "[text] []",
		`smtp: { address: "a.example:25", from: a@a.example }`:                         "[attachments bcc cc headers html reply_to subject text] []",
		`smtp: { address: "a.example:25", from: a@a.example, text: "{{.payload.n}}" }`: "[attachments bcc cc headers html n reply_to subject] [n]",
		`stdout: {}`: "[] []",
	} {
		if got := fmt.Sprint(payloadFields(t, connector)); got != want {
			t.Errorf("%s: got %s, want %s", connector, got, want)
		}
	}
}
