package main

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/pkg/client"
)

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
			c.notef("%s; trying again", strings.ReplaceAll(cause.Error(), "\n", "; "))
		}
	}
	if c.api, err = client.New(c.server, c.options); err != nil {
		return misuseError{err}
	}
	return nil
}

// patient returns the client with a longer default for --timeout.
func (c *cli) patient(cmd *cobra.Command, timeout time.Duration) *client.Client {
	if cmd.Flags().Changed("timeout") {
		return c.api
	}
	return c.api.WithTimeout(timeout)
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
