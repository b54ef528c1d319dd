//go:build install

package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// newModule returns the folder of a user's module, which has the examples that docs/testing.md and docs/client.md show.
func newModule(t *testing.T) string {
	dir := t.TempDir()
	for _, example := range []string{"outagetest", "send"} {
		harness.Must(t, os.CopyFS(filepath.Join(dir, example), os.DirFS(filepath.Join(checkout, "examples", example))))
	}
	run(t, dir, nil, "go", "mod", "init", "example.com/shop")
	return dir
}

func testModule(t *testing.T, dir string, env []string) {
	if out := run(t, dir, env, "go", "test", "-count=1", "./..."); strings.Count(out, "ok ") != 2 {
		t.Errorf("want the tests of both examples to have run:\n%s", out)
	}
	if deps := run(t, dir, env, "go", "list", "-deps", "./send"); strings.Contains(deps, "nats-io") {
		t.Errorf("a program that uses the client links NATS:\n%s", deps)
	}
}

func TestThePackagesThroughAWorkspace(t *testing.T) {
	sluice, err := filepath.Abs(checkout)
	harness.Must(t, err)
	dir, env := newModule(t), []string{"GOFLAGS=-trimpath"}
	run(t, dir, env, "go", "work", "init", ".", sluice)
	testModule(t, dir, env)
	if got := run(t, dir, env, "go", "run", module+"/cmd/sluice", "version"); !strings.HasPrefix(got, "sluice ") {
		t.Errorf("the checkout's command printed %q", got)
	}
}

func TestThePackagesThroughAGitURL(t *testing.T) {
	dir, env := newModule(t), fromGit(t)
	run(t, dir, env, "go", "get", module+"/pkg/sluicetest@"+version)
	testModule(t, dir, env)
}
