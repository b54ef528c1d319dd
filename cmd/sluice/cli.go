package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/pkg/client"
)

const defaultConfig = "sluice.yaml"

// cli is what the commands share: the terminal, and the server that the flags name.
type cli struct {
	*terminal
	stdin   *os.File
	server  string
	options client.Options
	api     *client.Client // set by connect
}

func newCLI(stdin, stdout, stderr *os.File) *cli {
	return &cli{terminal: newTerminal(stdout, stderr), stdin: stdin, options: client.Options{FailFast: true}}
}

func (c *cli) finish() error {
	if c.api != nil {
		c.api.Close()
	}
	return c.out.Flush()
}

// talks makes cmd a client: it gets the client's flags, and c.api is set when it runs.
func (c *cli) talks(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.server, "server", "http://"+app.Defaults().HTTP, "`URL` of the server")
	flags.StringVar(&c.options.Token, "token", "", "the server's `token`, if it has one")
	flags.DurationVar(&c.options.Timeout, "timeout", 15*time.Second, "how long to keep trying one request")
	fromEnvironment(flags, "server", "token", "timeout")
	cmd.PreRunE = func(*cobra.Command, []string) error { return c.connect() }
	return c.prints(cmd)
}

// prints gives cmd the --json flag.
func (c *cli) prints(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON, for programs")
	return cmd
}

func (c *cli) connect() (err error) {
	if c.options.Timeout <= 0 {
		return misuse("--timeout must be above 0, as in --timeout 30s")
	}
	var mu sync.Mutex
	var told time.Time
	c.options.OnRetry = func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(told) > 10*time.Second {
			told = time.Now()
			c.notef("%v; trying again", cause)
		}
	}
	if c.api, err = client.New(c.server, c.options); err != nil {
		return misuseError{err}
	}
	return nil
}

// configFlag adds --config. Its value is empty unless it is given.
func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVarP(path, "config", "c", "", "the config `file` (default "+defaultConfig+")")
	fromEnvironment(cmd.Flags(), "config")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json") // fails only for an unknown flag
}

// configPath is the file that an argument or --config names, or else the default.
func configPath(flag string, args []string) string {
	if len(args) > 0 {
		return args[0]
	}
	return cmp.Or(flag, defaultConfig)
}

// open opens a file, or for "-" standard input, and returns its name for errors.
func (c *cli) open(path string) (in io.ReadCloser, name string, err error) {
	if path == "-" {
		// A read of a pipe or a terminal cannot be interrupted, so a copy waits in its place.
		r, w := io.Pipe()
		go func() {
			_, err := io.Copy(w, c.stdin)
			w.CloseWithError(err)
		}()
		return r, "standard input", nil
	}
	in, err = os.Open(path)
	return in, path, err
}

const variableAnnotation = "variable"

// fromEnvironment lets a SLUICE_* variable stand in for each of the flags. The variable is read when
// the command runs, never as the flag's default, which --help would show.
func fromEnvironment(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag, variable := flags.Lookup(name), "SLUICE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag.Usage += " [$" + variable + "]"
		_ = flags.SetAnnotation(name, variableAnnotation, []string{variable}) // the flag exists
	}
}

func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if cause := flags.Set(flag.Name, value); cause != nil {
					err = errors.Join(err, misuse("$%s: %v", variable, cause))
				}
			}
		}
	})
	return err
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: refuseUnknown, SuggestionsMinimumDistance: 2}
	cmd.FParseErrWhitelist.UnknownFlags = true // the fault to report is the command's name
	// Unless it is known to take no value, a --json ahead of the command would swallow the command's name.
	cmd.Flags().Bool("json", false, "")
	cmd.Flags().Lookup("json").Hidden = true
	cmd.AddCommand(commands...)
	return cmd
}

func refuseUnknown(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	switch {
	case len(args) == 0 && !cmd.HasParent() && len(os.Args) == 1:
		return cmd.Help()
	case len(args) == 0:
		return misuse("%s needs a command: %s", cmd.CommandPath(), strings.Join(names, ", "))
	}
	if alike := cmd.SuggestionsFor(args[0]); len(alike) > 0 {
		return misuse("%s has no command %q; did you mean %q?", cmd.CommandPath(), args[0], alike[0])
	}
	return misuse("%s has no command %q; it has %s", cmd.CommandPath(), args[0], strings.Join(names, ", "))
}

// takes checks the number of arguments, and that none is empty, as an unset shell variable would be.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch usage := strings.TrimSuffix(cmd.UseLine(), " [flags]"); {
		case len(args) < least:
			return misuse("too few arguments; write: %s", usage)
		case len(args) > most:
			return misuse("%q is one argument too many; quote text that has spaces, and write: %s", args[most], usage)
		case slices.Contains(args, ""):
			return misuse("argument %d is empty; write: %s", slices.Index(args, "")+1, usage)
		}
		return nil
	}
}

// choice is a flag with one of a few values.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, allowed ...T) {
	flag := choice[T]{value, allowed}
	cmd.Flags().Var(flag, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(flag.names(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (c choice[T]) names() (names []string) {
	for _, name := range c.allowed {
		names = append(names, string(name))
	}
	return names
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.names(), "|") }

func (c choice[T]) Set(text string) error {
	if *c.value = T(strings.ToLower(text)); !slices.Contains(c.allowed, *c.value) {
		return fmt.Errorf("must be one of %s", strings.Join(c.names(), ", "))
	}
	return nil
}
