package operations

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// store is the flags that name one: --data or --nats, with its value, and any others.
type store []string

func newFolder(t *testing.T) store { return store{"--data", filepath.Join(t.TempDir(), "data")} }

func (j *joined) store(user string) store {
	return store{"--nats", j.url(user), "--nats-monitor", j.each(func(n *node) string { return "http://" + n.monitor.String() })}
}

func storeOf(s *harness.Sluice) store {
	i := max(slices.Index(s.Args, "--data"), slices.Index(s.Args, "--nats"))
	return slices.Clone(s.Args[i : i+2])
}

// command starts one of this release's, on a store.
func command(t *testing.T, name string, on store, args ...string) *harness.Process {
	t.Helper()
	binary, err := harness.Binary()
	harness.Must(t, err)
	p := &harness.Process{Path: binary, Args: slices.Concat([]string{name}, on, args), Dir: t.TempDir()}
	harness.Must(t, p.Launch())
	t.Cleanup(p.Kill)
	return p
}

// ends waits for a command, and checks whether it succeeded and that it printed each of those.
func ends(t *testing.T, p *harness.Process, well bool, saying ...string) {
	t.Helper()
	select {
	case <-p.Done():
	case <-patient(t).Done():
		t.Fatalf("sluice %q is still running:\n%s", p.Args, p.Log())
	}
	if err := p.Wait(); (err == nil) != well || strings.Contains(p.Log(), "goroutine ") {
		t.Fatalf("sluice %q ended with the error %v:\n%s", p.Args, err, p.Log())
	}
	for _, text := range saying {
		if !strings.Contains(p.Log(), text) {
			t.Errorf("sluice %q does not say %q:\n%s", p.Args, text, p.Log())
		}
	}
}

func succeeds(t *testing.T, p *harness.Process, saying ...string) {
	t.Helper()
	ends(t, p, true, saying...)
}

func fails(t *testing.T, p *harness.Process, saying ...string) {
	t.Helper()
	ends(t, p, false, saying...)
}

// export writes the store of a process that has ended to a new file.
func export(t *testing.T, s *harness.Sluice, saying ...string) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "store.sluice")
	succeeds(t, command(t, "export", storeOf(s), file), saying...)
	return file
}

// repoint has a process that has ended run this release's four services next time, on another store and with no
// config file. Its ports stay, so links lead to it.
func repoint(t *testing.T, s *harness.Sluice, to store) {
	t.Helper()
	args := []string{"serve", "--http", strings.TrimPrefix(s.URL, "http://"), "--max-store", "1GiB"}
	if to[0] == "--nats" {
		s.NATSURL = to[1]
	} else {
		if !slices.Contains(s.Args, "--nats-listen") {
			address, err := harness.FreeAddress()
			harness.Must(t, err)
			s.NATSURL = "nats://" + address
		}
		s.Data, args = to[1], append(args, "--nats-listen", strings.TrimPrefix(s.NATSURL, "nats://"))
	}
	var err error
	s.Path, err = harness.Binary()
	harness.Must(t, err)
	s.Args = slices.Concat(args, to)
	t.Cleanup(s.Kill) // before the store is removed
}

// move exports, imports with those flags, and repoints. It returns what the import printed.
func move(t *testing.T, s *harness.Sluice, to store, flags ...string) string {
	t.Helper()
	importing := command(t, "import", to, append(flags, export(t, s))...)
	succeeds(t, importing)
	repoint(t, s, to)
	return importing.Log()
}

func TestMoveToMoreShards(t *testing.T) {
	t.Parallel()
	w := newWork(t)
	s := harness.Serve(t, harness.Options{Config: w.config, Args: []string{"--shards", "1"}})
	w.fill(s)
	fails(t, command(t, "export", storeOf(s), "store.sluice"), "in use")
	s.Kill()

	file := export(t, s, "51 waiting messages", "1 dead letter", "2 remembered ids", "1 ticket", "1 due event")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, with the error %v; want the mode 0600", info, err)
	}
	fails(t, command(t, "import", storeOf(s), file), "needs an empty one")
	to := newFolder(t)
	succeeds(t, command(t, "import", to, "--shards", "3", file), "3 shards", "starts at the sequence 2")
	repoint(t, s, to)
	w.check(s)
	if status, err := s.Status(w.ctx); err != nil || status.Shards != 3 {
		t.Errorf("the store has %d shards, with the error %v", status.Shards, err)
	}
}

func TestImportOfAFileThatIsNotWholeMakesNoStore(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.Options{Args: []string{"--shards", "1"}})
	harness.Must(t, s.Stop())
	file := export(t, s)
	whole, err := os.ReadFile(file)
	harness.Must(t, err)
	for saying, data := range map[string][]byte{
		"cut short":      whole[:len(whole)-1],
		"is damaged":     bytes.Replace(whole, []byte("hello"), []byte("jello"), 1),
		"after its end":  append(slices.Clone(whole), '\n'),
		"upgrade it":     bytes.Replace(whole, []byte("export 1"), []byte("export 2"), 1),
		"not a file tha": []byte("routes: {}\n"),
	} {
		harness.Must(t, os.WriteFile(file, data, 0o600))
		to := newFolder(t)
		fails(t, command(t, "import", to, file), saying)
		if _, err := os.Stat(to[1]); err == nil {
			t.Errorf("%s: the folder was made", saying)
		}
	}
}

func TestExportReplacesNothingButAnExport(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.Options{Config: "routes: { a: { connectors: [{ name: a, stdout: {} }] } }", Args: []string{"--shards", "1"}})
	harness.Must(t, s.Stop())
	fails(t, command(t, "export", storeOf(s), s.ConfigFile), "is not an earlier export")

	file := export(t, s)
	fails(t, command(t, "export", newFolder(t), file), "no Sluice store")
	fails(t, command(t, "export", storeOf(s), "--namespace", "other", file), "no Sluice store")
	if left, err := os.ReadDir(filepath.Dir(file)); err != nil || len(left) != 1 {
		t.Errorf("the folder holds %v, with the error %v", left, err)
	}
	succeeds(t, command(t, "import", newFolder(t), file))
	succeeds(t, command(t, "export", storeOf(s), file))
}
