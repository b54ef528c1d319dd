package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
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
	for advised, ok := errors.AsType[advisedError](err); ok; advised, ok = errors.AsType[advisedError](advised.error) {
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
	wire.CodeUnauthorized: "Give the server's token with --token or $SLUICE_TOKEN.",
	wire.CodeRouteFull:    makeRoom,
	wire.CodeStoreFull:    makeRoom,
	wire.CodeMemoryFull:   makeRoom,
	wire.CodeUnavailable:  "`sluice status` shows which services are running.",
}

// adviseUnknownName says how to list and add routes or policies, as far as the token may.
func (c *cli) adviseUnknownName(ctx context.Context, err error) error {
	isRoute := hasCode(err, wire.CodeUnknownRoute)
	if c.api == nil || !isRoute && !hasCode(err, wire.CodeUnknownPolicy) {
		return err
	}
	kinds := "policies"
	if isRoute {
		kinds = "routes"
	}
	switch token, unknown := c.api.WithTimeout(glance).Tokens.Current(ctx); {
	case unknown != nil:
		return err
	case !token.Narrowed() && len(token.May) == len(wire.Permissions()):
		return advise(err, "`sluice status` lists the %s. To add one, edit the config and run `sluice apply`.", kinds)
	case isRoute && slices.Contains(token.May, wire.MayRead):
		return advise(err, "`sluice route list` lists the routes that this token reaches.")
	}
	return advise(err, "`sluice token show` says what this token may do.")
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
