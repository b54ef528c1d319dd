package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/cmd/sluice/internal/demo"
	"github.com/sluice/sluice/internal/config"
)

func demoCommand(c *cli) *cobra.Command {
	return c.prints(&cobra.Command{
		Use:   "demo",
		Short: "Watch the real pipeline work, for about 15 seconds",
		Long: `Run the real pipeline against built-in receivers, and print what they saw. It uses a temporary
folder and free loopback ports, needs no config, and leaves nothing behind.`,
		Example:           "  sluice demo",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options := demo.Options{Out: os.Stdout, Beat: time.Second, Serve: serveDemo}
			if c.json {
				options.Out = io.Discard
			}
			checks, err := demo.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(checks, func(check demo.Check) bool { return !check.Kept }) {
				err = advise(errors.New("what the receivers saw breaks a promise"), "That is a fault in Sluice: please report it, with this output.")
			}
			return errors.Join(err, result(c.terminal, map[string][]demo.Check{"checks": checks}, func() {
				c.lines("", "\nTo run your own:\n\n   sluice init\n   sluice serve\n   sluice send hello 'Hi there'   # in another terminal")
			}))
		},
	})
}

func serveDemo(ctx context.Context, cfg *config.Config, folder string) (url string, wait func() error, err error) {
	o := app.Defaults()
	o.Config, o.Data, o.HTTP, o.NATSListen, o.Version = cfg, folder, "127.0.0.1:0", "", buildVersion()
	o.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	running, err := app.Start(ctx, o)
	if err != nil {
		return "", nil, err
	}
	return running.URL(), running.Wait, nil
}
