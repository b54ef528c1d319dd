package configfile_test

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
	"github.com/sluice/sluice/internal/config/document"
)

var update = flag.Bool("update", false, "rewrite docs/sluice.schema.json")

const schemaPath = "../../../docs/sluice.schema.json"

func TestThePublishedSchemaFollowsTheTypes(t *testing.T) {
	if *update {
		if err := os.WriteFile(schemaPath, configfile.Schema(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(ct.Must(os.ReadFile(schemaPath)), configfile.Schema()) {
		t.Error("out of date: run go test ./internal/config/configfile -run Schema -update")
	}
}

func schemaCheck(t *testing.T) func(yaml string) error {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("config.json", ct.Must(jsonschema.UnmarshalJSON(bytes.NewReader(configfile.Schema())))); err != nil {
		t.Fatal(err)
	}
	compiled := ct.Must(compiler.Compile("config.json"))
	return func(yaml string) error {
		doc := document.ReadYAML([]byte(yaml), func(_ int, reason string) { t.Error(reason) }).JSON()
		return compiled.Validate(ct.Must(jsonschema.UnmarshalJSON(bytes.NewReader(doc))))
	}
}

// documentedConfigs returns each YAML block of the manual that is a whole config.
func documentedConfigs() map[string]string {
	block, whole := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile(`(?m)^(routes|policies|calendars):`)
	configs := map[string]string{}
	for _, page := range ct.Must(filepath.Glob("../../../docs/*.md")) {
		for i, match := range block.FindAllStringSubmatch(string(ct.Must(os.ReadFile(page))), -1) {
			if whole.MatchString(match[1]) {
				configs[document.Item(filepath.Base(page), i)] = match[1]
			}
		}
	}
	return configs
}

func TestEveryExampleLoadsAndFitsTheSchema(t *testing.T) {
	commentedOut := regexp.MustCompile(`(?m)^( *)# ( +\S|\w+:( |$))`)
	examples := map[string]string{
		"full": ct.Full, "starter": configfile.Starter,
		"starter, uncommented": commentedOut.ReplaceAllString(configfile.Starter[strings.Index(configfile.Starter, "\nroutes:")+1:], "$1$2"),
	}
	maps.Copy(examples, documentedConfigs())
	check := schemaCheck(t)
	for name, text := range examples {
		if _, err := configfile.Parse(name, []byte(text)); err != nil {
			t.Error(err)
		} else if err := check(text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	check := schemaCheck(t)
	for good, bad := range map[string]string{
		"ttl:": "tll:", "60/s": "fast", "24h": "24", "counts: cost": "counts: x", "flips: 2": "flips: 65", ", stdout: {}": "", "env:": "evn:",
	} {
		if check(strings.Replace(ct.Full, good, bad, 1)) == nil {
			t.Errorf("accepts %q for %q", bad, good)
		}
	}
}

func TestTheReferenceNamesEveryKey(t *testing.T) {
	page := string(ct.Must(os.ReadFile("../../../docs/config.md")))
	for _, match := range regexp.MustCompile(`"(\w+)": \{\s+"description"`).FindAllSubmatch(configfile.Schema(), -1) {
		if key := string(match[1]); !regexp.MustCompile("[`.]" + key + "`").MatchString(page) {
			t.Errorf("docs/config.md does not name %s", key)
		}
	}
}
