// Package deploy tests the files in deploy/. The tag promtool adds the checks of the alert rules, and docker
// brings the Compose stack up.
package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	root       = "../.."
	rules      = "deploy/prometheus/alerts.yml"
	dashboard  = "deploy/grafana/dashboard.json"
	operations = "docs/operations.md"
)

func TestMain(m *testing.M) { harness.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	harness.Must(t, err)
	return string(text)
}

// all returns the first group of each match, sorted and without repeats.
func all(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// scrape returns the metrics of a Sluice on the stacks' config that has done a little of everything.
func scrape(t *testing.T) string {
	s, ctx := harness.Serve(t, harness.Options{Config: read(t, "deploy/sluice.yaml")}), harness.Patience(t)
	harness.Accept(t, s.API, harness.Message{Route: "hello", ID: "1"})
	if _, err := s.Send(ctx, harness.Message{Route: "nowhere"}); err == nil {
		t.Fatal("an unknown route was accepted")
	}
	_, err := s.WaitRoute(ctx, "hello", func(r wire.RouteStatus) bool { return r.Delivered == 1 })
	harness.Must(t, err)
	text, err := s.Metrics(ctx)
	harness.Must(t, err)
	return text
}

func TestMetricNamesAreThoseExported(t *testing.T) {
	metrics := scrape(t)
	families := all(`(?m)^# TYPE (\w+)`, metrics)
	series := all(`(?m)^(\w+)[{ ]`, metrics)
	const name = `\b((?:sluice|process)_[a-z_]*[a-z])\b`

	for _, file := range []string{rules, dashboard} {
		text := read(t, file)
		for _, used := range all(name, text) {
			if !slices.Contains(series, used) {
				t.Errorf("%s uses %s, which is not exported", file, used)
			}
		}
		for _, labels := range all(`by \(([^)]*)\)`, text) {
			for label := range strings.SplitSeq(labels, ", ") {
				if !regexp.MustCompile(`(?m)^sluice_\S*[{,]` + label + `="`).MatchString(metrics) {
					t.Errorf("%s groups by %s, which no metric has", file, label)
				}
			}
		}
	}

	pages, err := filepath.Glob(root + "/docs/*.md")
	harness.Must(t, err)
	var documented []string
	for _, page := range pages {
		text := read(t, "docs/"+filepath.Base(page))
		documented = append(documented, all("`"+name+"[`{]", text)...)
		for _, spelled := range all("`(sluice_\\w+\\{[a-z,]+\\})`", text) {
			family, labels, _ := strings.Cut(strings.TrimSuffix(spelled, "}"), "{")
			exported := all(`(\w+)="`, strings.Join(all(`(?m)^`+family+`(?:_count)?(\{.*\})`, metrics), ""))
			if !slices.Equal(all(`(\w+)`, labels), exported) {
				t.Errorf("%s shows %s, whose labels are %v", page, spelled, exported)
			}
		}
	}
	for _, shown := range documented {
		if !slices.Contains(families, shown) && !slices.Contains(series, shown) {
			t.Errorf("the docs show %s, which is not exported", shown)
		}
	}
	for _, family := range families {
		if strings.HasPrefix(family, "sluice_") && !slices.Contains(documented, family) {
			t.Errorf("%s is exported, but no page describes it", family)
		}
	}
}

func TestEachAlertIsExplainedAndTested(t *testing.T) {
	alerts := all(`alert: (\w+)`, read(t, rules))
	if explained := all("(?m)^\\| `(Sluice\\w+)`", read(t, operations)); !slices.Equal(explained, alerts) {
		t.Errorf("the page explains\n%v, but the alerts are\n%v", explained, alerts)
	}
	if fired := all(`alertname: (\w+)\s+exp_alerts`, read(t, "deploy/prometheus/alerts_test.yml")); !slices.Equal(fired, alerts) {
		t.Errorf("the rules' tests fire\n%v, but the alerts are\n%v", fired, alerts)
	}
}
