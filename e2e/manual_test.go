package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

var (
	fenced    = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	ourConfig = regexp.MustCompile(`(?m)^(routes|policies|calendars):`)
	link      = regexp.MustCompile(`\[[^\]]*\]\(([^)#\s]*)(?:#([^)\s]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/guides/*.md", "../examples/*.md"} {
		paths, err := filepath.Glob(pattern)
		harness.Must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			harness.Must(t, err)
			pages[path] = string(text)
		}
	}
	return pages
}

func TestEveryConfigInTheManualIsValid(t *testing.T) {
	t.Parallel()
	binary, err := harness.Binary()
	harness.Must(t, err)
	dir, checked := t.TempDir(), 0
	for path, text := range manual(t) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			if block[1] != "yaml" || !ourConfig.MatchString(block[2]) {
				continue
			}
			harness.Must(t, os.WriteFile(filepath.Join(dir, "sluice.yaml"), []byte(block[2]), 0o600))
			check := &harness.Process{Path: binary, Args: []string{"check"}, Dir: dir}
			harness.Must(t, check.Launch())
			if checked++; check.Wait() != nil {
				t.Errorf("%s: %s\n%s", path, check.Log(), block[2])
			}
		}
	}
	if checked == 0 {
		t.Error("the manual shows no config")
	}
}

func TestTheManualsLinksResolve(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target, anchor := path, match[2]
			if strings.Contains(match[1], "://") {
				continue
			} else if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s leads nowhere", path, match[0])
			}
		}
	}
}

func anchors(page string) (slugs []string) {
	for _, title := range heading.FindAllStringSubmatch(page, -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return slugs
}
