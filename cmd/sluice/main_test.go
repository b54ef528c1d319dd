package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"sluice": main}) }

// TestScripts runs testdata/*.txtar. Besides testscript's own commands, a script has:
//
//	serve ARG...             start a server on free ports, and point $SLUICE_SERVER at it
//	terminate                stop it with SIGTERM; stdout is then its log
//	exits N COMMAND...       run a command that must exit with N
//	eventually RE COMMAND... run a command until its stdout matches
//	expand FILE              replace $RECEIVER and the like in a file
//	received                 put on stdout the bodies that $RECEIVER has taken
//	mend                     have $RECEIVER/broken stop answering 400
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := &world{}
			receiver := httptest.NewServer(w)
			env.Defer(receiver.Close)
			env.Values[worldKey{}] = w
			env.Setenv("RECEIVER", receiver.URL)
			env.Setenv("SLUICE_SERVER", "http://127.0.0.1:0") // nothing can listen there
			env.Setenv("TZ", "UTC")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": scripted((*world).serve), "terminate": scripted((*world).terminate),
			"received": scripted((*world).received), "mend": scripted((*world).mend),
			"exits": exits, "eventually": eventually, "expand": expand,
		},
	})
}

const scriptPatience = time.Minute

type worldKey struct{}

// world is one script's server and receiver.
type world struct {
	server *exec.Cmd
	log    chan string // gets all of it, once the server has ended

	mu     sync.Mutex
	bodies []string
	mended bool
}

func scripted(f func(*world, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) { f(ts.Value(worldKey{}).(*world), ts, args) }
}

func (w *world) ServeHTTP(answer http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.URL.Path == "/broken" && !w.mended {
		http.Error(answer, "no such \x1b[2Jnumber", http.StatusBadRequest)
		return
	}
	w.bodies = append(w.bodies, string(body))
}

func (w *world) received(ts *testscript.TestScript, _ []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintln(ts.Stdout(), strings.Join(w.bodies, "\n"))
}

func (w *world) mend(*testscript.TestScript, []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mended = true
}

func (w *world) serve(ts *testscript.TestScript, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*scriptPatience)
	server := exec.CommandContext(ctx, "sluice", append([]string{"serve", "--http=127.0.0.1:0", "--nats-listen=127.0.0.1:0", "--shards=2", "--log-format=json"}, args...)...)
	server.Dir, server.Env = ts.MkAbs("."), []string{"GORACE=atexit_sleep_ms=0", "SLUICE_SEND_TOKEN=" + ts.Getenv("SLUICE_SEND_TOKEN")}
	stderr, err := server.StderrPipe()
	ts.Check(err)
	ts.Check(server.Start())
	ts.Defer(func() { cancel(); _ = server.Wait() })

	ready, whole := make(chan string, 1), make(chan string, 1)
	go func() {
		var log strings.Builder
		for lines := bufio.NewScanner(stderr); lines.Scan(); log.WriteString(lines.Text() + "\n") {
			if gjson.Get(lines.Text(), "msg").Str == "ready" {
				ready <- gjson.Get(lines.Text(), "url").Str
			}
		}
		whole <- log.String()
	}()
	select {
	case url := <-ready:
		w.server, w.log = server, whole
		ts.Setenv("SLUICE_SERVER", url)
	case log := <-whole:
		ts.Fatalf("the server ended:\n%s", log)
	}
}

func (w *world) terminate(ts *testscript.TestScript, _ []string) {
	ts.Check(w.server.Process.Signal(syscall.SIGTERM))
	fmt.Fprint(ts.Stdout(), <-w.log)
	ts.Check(w.server.Wait())
	ts.Setenv("SLUICE_SERVER", "http://127.0.0.1:0")
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func eventually(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(scriptPatience); ts.Exec(args[1], args[2:]...) != nil || !want.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(deadline) {
			ts.Fatalf("stdout never matched %s", want)
		}
	}
}

func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

func TestEveryCommandHasExamplesAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		if !strings.Contains(string(manual), cmd.Name()) {
			t.Errorf("the manual does not name %s", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if cmd.Name() != "serve" {
				return
			}
			if !strings.Contains(string(manual), "`--"+flag.Name+"`") || flag.Annotations[variableAnnotation] == nil {
				t.Errorf("serve --%s needs a variable, and a place in the manual", flag.Name)
			}
		})
		for _, sub := range cmd.Commands() {
			if sub.Name() != "completion" {
				visit(sub)
			}
		}
	}
	visit(rootCommand(newCLI(os.Stdin, os.Stdout, os.Stderr)))
}
