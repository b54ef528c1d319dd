package harness

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// format1Commit is the release that wrote store format 1.
const format1Commit = "f52dba6"

// format1Dir holds that release's source and binary, if this process built it.
var format1Dir string

var errNoHistory = errors.New("this needs git, and a clone whose history has the commit " + format1Commit)

var format1Built = sync.OnceValues(func() (path string, err error) {
	if path = os.Getenv("SLUICE_FORMAT1_BIN"); path != "" {
		return filepath.Abs(path)
	}
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return "", errNoHistory
	}
	archive, err := exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--format=zip", format1Commit).Output()
	if err != nil {
		return "", errNoHistory
	}
	source, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	if format1Dir, err = os.MkdirTemp("", "sluice-format1-"); err != nil {
		return "", err
	}
	if err := os.CopyFS(format1Dir, source); err != nil {
		return "", err
	}
	path = filepath.Join(format1Dir, "sluice")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/sluice")
	build.Dir, build.Env = format1Dir, append(os.Environ(), "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", format1Commit, err, out)
	}
	return path, nil
})

// Format1Binary returns $SLUICE_FORMAT1_BIN, or else builds the release that wrote store format 1, once, from the
// repository's history. Without that history it skips the test.
func Format1Binary(t testing.TB) string {
	t.Helper()
	path, err := format1Built()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	}
	Must(t, err)
	return path
}
