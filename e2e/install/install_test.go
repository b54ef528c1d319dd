//go:build install

// Package install runs Sluice as users get it, outside the checkout.
package install

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

const (
	checkout = "../.."
	owner    = "github.com/sluice"
	module   = owner + "/sluice"
	version  = "v0.999.0"
)

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestTheArchive(t *testing.T) {
	dist, home := t.TempDir(), t.TempDir()
	run(t, checkout, nil, "make", "dist", "DIST="+dist, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("sluice_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	harness.Must(t, err)
	sums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	harness.Must(t, err)
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); string(sums) != want {
		t.Errorf("checksums.txt has %q, want %q", sums, want)
	}

	run(t, home, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
	binary := filepath.Join(home, name, "sluice")
	info, err := buildinfo.ReadFile(binary)
	harness.Must(t, err)
	if built := info.String(); !strings.Contains(built, "CGO_ENABLED=0") || !strings.Contains(built, "-trimpath=true") {
		t.Errorf("the binary was built with cgo, or with this machine's paths:\n%s", built)
	}
	try(t, binary)
}

// fromGit returns an environment in which the module comes from a tagged clone of the last commit, and its dependencies from the module cache or proxy.
func fromGit(t *testing.T) (env []string) {
	home := t.TempDir()
	clone, gitConfig := filepath.Join(home, "sluice.git"), filepath.Join(home, "gitconfig")
	harness.Must(t, os.WriteFile(gitConfig, fmt.Appendf(nil, "[url %q]\n\tinsteadOf = https://%s\n", "file://"+clone, module), 0o600))
	env = []string{
		"GIT_CONFIG_GLOBAL=" + gitConfig, "GIT_CONFIG_NOSYSTEM=1",
		// Git may reach no host, and Go none but the proxy.
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + owner, "GONOPROXY=" + owner, "GOSUMDB=off",
		"GOPROXY=file://" + run(t, home, nil, "go", "env", "GOMODCACHE") + "/cache/download," +
			strings.TrimSuffix(strings.TrimSuffix(run(t, home, nil, "go", "env", "GOPROXY"), "direct"), ","),
		// The made-up version stays out of the real module cache. With -trimpath, packages that were compiled from that one are used again.
		"GOMODCACHE=" + filepath.Join(home, "modules"), "GOFLAGS=-modcacherw -trimpath",
	}
	run(t, checkout, nil, "git", "clone", "--quiet", "--bare", ".", clone)
	run(t, clone, env, "git", "tag", version)
	return env
}

func TestGoInstall(t *testing.T) {
	home := t.TempDir()
	run(t, home, append(fromGit(t), "CGO_ENABLED=0", "GOBIN="+home), "go", "install", module+"/cmd/sluice@"+version)
	try(t, filepath.Join(home, "sluice"))
}

// try runs the demo, and then a server with no config, each in an empty folder.
func try(t *testing.T, binary string) {
	if got := run(t, t.TempDir(), nil, binary, "version"); !strings.HasPrefix(got, "sluice "+version+" ") {
		t.Errorf("the version is %q, want %s", got, version)
	}
	run(t, t.TempDir(), nil, binary, "demo")

	address, err := harness.FreeAddress()
	harness.Must(t, err)
	s := &harness.Sluice{
		Process: harness.Process{Path: binary, Args: []string{"serve", "--http", address, "--nats-listen", "127.0.0.1:0"}, Dir: t.TempDir()},
		API:     harness.API{URL: "http://" + address},
	}
	harness.Must(t, s.Launch())
	t.Cleanup(s.Kill)
	harness.Must(t, s.WaitReady(t.Context()))
	send := s.CLI("send", "hello", "installed and running", "--wait")
	harness.Must(t, send.Launch())
	if err := send.Wait(); err != nil {
		t.Errorf("sluice send: %v\n%s", err, send.Log())
	}
	if err := s.Call(t.Context(), http.MethodGet, "/", nil, nil); err != nil {
		t.Errorf("the console: %v", err)
	}
	harness.Must(t, s.Stop())
	if !strings.Contains(s.Log(), "installed and running") {
		t.Errorf("the server did not print the message:\n%s", s.Log())
	}
}
