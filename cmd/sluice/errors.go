package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	exitFailure = 1
	exitMisuse  = 2
)

// misuseError is a fault in the command line itself.
type misuseError struct{ error }

func misuse(format string, args ...any) error { return misuseError{fmt.Errorf(format, args...)} }

// advisedError is an error with what to do about it.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

func advise(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return advisedError{err, fmt.Sprintf(format, args...)}
}

// failure is how --json shows an error, on standard error.
type failure struct {
	Error    string               `json:"error"`
	Advice   []string             `json:"advice,omitempty"`
	Code     wire.ProblemCode     `json:"code,omitempty"`
	Line     int                  `json:"line,omitempty"`
	Problems []wire.ConfigProblem `json:"problems,omitempty"`
}

// reportError tells the user of an error and what to do next, and returns the exit status.
func reportError(ctx context.Context, term *terminal, cmd *cobra.Command, err error) int {
	f, status := failure{Error: err.Error()}, exitFailure
	if _, ok := errors.AsType[misuseError](err); ok {
		status, f.Advice = exitMisuse, []string{fmt.Sprintf("See `%s --help`.", cmd.CommandPath())}
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		f.Error = "interrupted"
	}
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		f.Code, f.Problems = problem.Code, problem.Problems
		if advice := adviceByCode[problem.Code]; advice != "" {
			f.Advice = append(f.Advice, advice)
		}
	}
	if _, ok := errors.AsType[*client.UnreachableError](err); ok && !errors.Is(err, client.ErrUnconfirmed) {
		f.Advice = append(f.Advice, "Start a server with `sluice serve`, or name a running one with --server or $SLUICE_SERVER.")
	}
	if fault, ok := errors.AsType[*records.Error](err); ok {
		f.Line = fault.Line
	}
	if fault, ok := errors.AsType[*configcheck.Error](err); ok {
		for _, p := range fault.Problems {
			f.Problems = append(f.Problems, wire.ConfigProblem(p))
		}
	}
	if advised, ok := errors.AsType[advisedError](err); ok {
		f.Advice = append(f.Advice, advised.advice)
	}

	if term.json {
		_ = writeJSON(term.stderr, f) // there is nowhere left to report to
		return status
	}
	lines := strings.Split(f.Error, "\n")
	for i := range lines {
		lines[i] = display.Escape(lines[i])
	}
	fmt.Fprintln(term.stderr, "sluice: "+strings.Join(lines, "\n        "))
	for _, advice := range f.Advice {
		fmt.Fprintln(term.stderr, display.Escape(advice))
	}
	return status
}

const makeRoom = "It has room again once messages leave. See what holds them with `sluice status`; `sluice cancel` and `sluice dead drop` free space too."

var adviceByCode = map[wire.ProblemCode]string{
	wire.CodeUnauthorized:  "Give the server's token with --token or $SLUICE_TOKEN.",
	wire.CodeUnknownRoute:  "`sluice status` lists the routes. To add one, edit the config and run `sluice apply`.",
	wire.CodeUnknownPolicy: "`sluice status` lists the policies. To add one, edit the config and run `sluice apply`.",
	wire.CodeRouteFull:     makeRoom,
	wire.CodeStoreFull:     makeRoom,
	wire.CodeMemoryFull:    makeRoom,
	wire.CodeUnavailable:   "`sluice status` shows which services are running.",
}

// hasCode reports whether err is a refusal by the server for that cause.
func hasCode(err error, code wire.ProblemCode) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Code == code
}

// loadConfig reads and checks a config file.
func loadConfig(path string) (*config.Config, error) {
	cfg, err := configfile.Load(path)
	return cfg, adviseConfig(err)
}

func adviseConfig(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return advise(err, "Write a starter with `sluice init`, or name another file with --config.")
	}
	return err
}
