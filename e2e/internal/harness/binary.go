// Package harness runs the real sluice binary as a child process, and records what it sends.
// It serves tests and main programs alike, and touches only loopback and temporary folders.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// buildDir holds the binary, if this process built one.
var buildDir string

var built = sync.OnceValues(func() (path string, err error) {
	if path = os.Getenv("SLUICE_BIN"); path != "" {
		return filepath.Abs(path)
	}
	if buildDir, err = os.MkdirTemp("", "sluice-bin-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "sluice")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/sluice/sluice/cmd/sluice")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sluice: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns $SLUICE_BIN, or else builds sluice, once, from the workspace around the working directory.
func Binary() (string, error) { return built() }

// RemoveBinary deletes what [Binary] and [Format1Binary] built. Call it as the program ends.
func RemoveBinary() {
	for _, dir := range []string{buildDir, format1Dir} {
		if dir != "" {
			os.RemoveAll(dir)
		}
	}
}
