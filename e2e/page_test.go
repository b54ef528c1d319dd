package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
)

var (
	saveAs = regexp.MustCompile("Save this as `([\\w.-]+)`")
	// A shell command ends with its line, unless a quote is open or the line ends in a backslash.
	shellCommand = regexp.MustCompile(`(?m)^(?:[^\n'"\\#]|\\(?s:.)|'[^']*'|"[^"]*")+`)
	blanks       = regexp.MustCompile(` +`)
)

// reader follows a page of the manual as a user would, in a folder of its own. It acts on each fenced block:
//
//   - One after the words "Save this as `NAME`" is written to that file.
//   - The commands of an sh block are run in turn, and share what they export. `sluice serve` is left running.
//   - A text block is part of what the command before it prints, with "..." for any text. That command is run
//     until it does, so it must be safe to repeat.
type reader struct {
	t        *testing.T
	dir      string
	sections []section // those not yet followed
	// local has pairs of texts: one on the page, and what stands in for it here.
	local []string
	// env is the environment that the commands start with.
	env []string
	// server is the one that the commands talk to, which is the last that was started.
	server *harness.Sluice
}

type section struct{ title, text string }

// readPage prepares to follow a page, and fails the test unless all of its commands have been run by the end.
func readPage(t *testing.T, path string, local ...string) *reader {
	t.Helper()
	for _, tool := range []string{"sh", "curl"} {
		needs(t, tool)
	}
	text, err := os.ReadFile(filepath.Join("..", path))
	harness.Must(t, err)
	r := &reader{t: t, dir: t.TempDir(), local: local}
	for part := range strings.SplitSeq(string(text), "\n## ") {
		if title, _, _ := strings.Cut(part, "\n"); strings.Contains(part, "```sh\n") {
			r.sections = append(r.sections, section{strings.TrimPrefix(title, "# "), part})
		}
	}
	t.Cleanup(func() {
		if len(r.sections) > 0 && !t.Failed() {
			t.Errorf("the test does not follow %q", r.sections[0].title)
		}
	})

	sluice, err := harness.Binary()
	harness.Must(t, err)
	bin := filepath.Join(r.dir, "bin")
	harness.Must(t, os.Mkdir(bin, 0o700))
	harness.Must(t, os.Symlink(sluice, filepath.Join(bin, "sluice")))
	harness.Must(t, os.Symlink(natsCommand(t), filepath.Join(bin, "nats")))
	r.save(".curlrc", "fail\nsilent\nshow-error\n")
	r.save("exported.sh", "")
	r.env = []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + r.dir}
	return r
}

func needs(t *testing.T, tool string) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		t.Skipf("the page's commands need %s", tool)
	}
}

// follow acts on the next section that has commands, which must have that title. It returns all that they print.
func (r *reader) follow(title string) string {
	r.t.Helper()
	if len(r.sections) == 0 || r.sections[0].title != title {
		r.t.Fatalf("%q is not the page's next section with commands", title)
	}
	text := r.sections[0].text
	r.sections = r.sections[1:]

	var all, lastCommand, lastPrinted string
	proseBefore := fenced.Split(text, -1)
	for i, block := range fenced.FindAllStringSubmatch(text, -1) {
		language, content := block[1], block[2]
		switch name := saveAs.FindStringSubmatch(proseBefore[i]); {
		case name != nil:
			r.save(name[1], content)
		case language == "sh":
			for _, lastCommand = range shellCommand.FindAllString(content, -1) {
				lastPrinted = r.run(lastCommand)
				all += lastPrinted
			}
		case language == "text" && !shows(lastPrinted, content):
			r.await(lastCommand, content)
		}
	}
	return all
}

func (r *reader) save(name, content string) {
	harness.Must(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(r.localize(content)), 0o600))
}

func (r *reader) localize(text string) string { return strings.NewReplacer(r.local...).Replace(text) }

// run runs one command, and returns what it prints.
func (r *reader) run(command string) string {
	r.t.Helper()
	switch command = strings.TrimSpace(command); {
	case command == "make test":
		return ""
	case command == "make run":
		r.serve("sluice serve")
		return ""
	case strings.HasPrefix(command, "sluice serve"):
		r.serve(command)
		return ""
	}
	printed, err := r.try(command)
	harness.Must(r.t, err)
	return printed
}

func (r *reader) try(command string) (string, error) {
	script := ". ./exported.sh\n" + r.localize(command) + "\n"
	if assignment, ok := strings.CutPrefix(command, "export "); ok {
		name, _, _ := strings.Cut(assignment, "=")
		script += fmt.Sprintf(`echo "export %s='$%[1]s'" >> exported.sh`, name)
	}
	env := r.env
	if s := r.server; s != nil {
		script = strings.ReplaceAll(script, "localhost:8420", s.URL)
		env = slices.Concat(env, []string{"SLUICE_SERVER=" + s.URL, "NATS_URL=" + s.NATSURL})
	}
	cmd := exec.CommandContext(harness.Patience(r.t), "sh", "-euc", script)
	cmd.Dir, cmd.Env = r.dir, env
	printed, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, printed)
	}
	return string(printed), nil
}

// await runs a command until it prints what is wanted.
func (r *reader) await(command, want string) {
	r.t.Helper()
	harness.Must(r.t, harness.Poll(harness.Patience(r.t), func() error {
		printed, err := r.try(command)
		if err == nil && !shows(printed, want) {
			err = fmt.Errorf("%s prints\n%s\nand the page shows\n%s", command, printed, want)
		}
		return err
	}))
}

// shows reports whether printed has the text, whatever the width of its columns, and with anything in place of "...".
func shows(printed, text string) bool {
	printed = blanks.ReplaceAllString(printed, " ")
	for piece := range strings.SplitSeq(blanks.ReplaceAllString(text, " "), "...") {
		var found bool
		if _, printed, found = strings.Cut(printed, strings.TrimSpace(piece)); !found {
			return false
		}
	}
	return true
}

// serve starts a `sluice serve` on loopback ports of its own.
func (r *reader) serve(command string) {
	r.t.Helper()
	address, err := harness.FreeAddress()
	harness.Must(r.t, err)
	natsAddress, err := harness.FreeAddress()
	harness.Must(r.t, err)
	// The last --http wins over any on the page. A server that joins a NATS has none of its own to listen with.
	script := fmt.Sprintf(`. ./exported.sh; [ "${SLUICE_NATS-}" ] || export SLUICE_NATS_LISTEN=%s; exec %s --http %s`, natsAddress, r.localize(command), address)
	s := &harness.Sluice{
		Process: harness.Process{Path: "sh", Args: []string{"-euc", script}, Dir: r.dir, Env: r.env},
		API:     harness.API{URL: "http://" + address},
		NATSURL: "nats://" + natsAddress,
	}
	harness.Must(r.t, s.Launch())
	r.t.Cleanup(func() {
		if s.Kill(); r.t.Failed() {
			r.t.Logf("%s:\n%s", command, s.Log())
		}
	})
	harness.Must(r.t, s.WaitReady(r.t.Context()))
	r.server = s
}

// awaitLog waits until the server has printed each of the texts.
func (r *reader) awaitLog(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		harness.Must(r.t, r.server.Await(harness.Patience(r.t), func() error {
			if !strings.Contains(r.server.Log(), text) {
				return fmt.Errorf("the server has not printed %s", text)
			}
			return nil
		}))
	}
}

// awaitBody returns the first request whose body has the text, once there is one.
func awaitBody(t *testing.T, r *harness.Receiver, text string) harness.Request {
	t.Helper()
	has := func(q harness.Request) bool { return strings.Contains(string(q.Body), text) }
	requests, err := r.Wait(harness.Patience(t), func(all []harness.Request) bool { return slices.ContainsFunc(all, has) })
	if err != nil {
		t.Fatalf("no request has %s: %v", text, err)
	}
	return requests[slices.IndexFunc(requests, has)]
}
