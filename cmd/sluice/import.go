package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/app"
)

func importCommand(c *cli) *cobra.Command {
	o := app.Defaults()
	var configFile string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Load an exported file into an empty store",
		Long: `Load what ` + "`sluice export`" + ` wrote into an empty store, which may have another number of shards, or be
in another NATS. With --config it also applies that file, and puts routes that share a limit on one shard.
Like serve, it refuses a NATS that it cannot confirm to fsync, unless --accept-no-fsync is given.
No service starts on the store until the import has finished. If it is cut short, run it again.`,
		Example: `  sluice import --data /var/lib/sluice-new --shards 16 store.sluice
  sluice import --nats nats://nats-1:4222 --nats-creds sluice.creds --nats-system sys.creds store.sluice
  sluice import --config sluice.yaml store.sluice`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := prepareTransfer(cmd, c.terminal, &o); err != nil {
				return err
			}
			if configFile != "" {
				if o.Config, err = loadConfig(configFile); err != nil {
					return err
				}
			}
			imported, err := importFile(cmd.Context(), c.terminal, o, args[0])
			if err != nil {
				return err
			}
			return result(c.terminal, imported, func() {
				c.linef("Imported into %s:", counted(imported.Shards, "shard"))
				showSummary(c.terminal, imported.Summary)
				if configFile != "" {
					c.linef("Applied %s from %s.", counted(len(imported.Changes), "change"), configFile)
				}
				for _, note := range imported.Notes {
					c.linef("%s", note)
				}
				c.linef("Fsync is %s.", fsyncMeaning[string(imported.Fsync)])
				c.linef("Start Sluice on this store, and never again on the old one, which would send the same messages.")
			})
		},
	}
	cmd.Flags().StringVarP(&configFile, "config", "c", "", "a config `file` to apply, by whose limits the routes are placed")
	storeFlags(cmd, &o, "shards")
	cmd.Flags().Lookup("shards").Usage = "the `number` of shards (default: as many as the exported store had) [$SLUICE_SHARDS]"
	return c.prints(cmd)
}

func importFile(ctx context.Context, term *terminal, o app.Options, path string) (app.Imported, error) {
	info, err := os.Stat(path)
	if path == "-" || err == nil && !info.Mode().IsRegular() {
		return app.Imported{}, misuse("an import checks its file before it loads it, so it needs a plain file, which %s is not", path)
	}
	in, err := os.Open(path)
	if err != nil {
		return app.Imported{}, err
	}
	defer in.Close()
	progress, done := percentBar(term, "Importing")
	defer done()
	f, err := app.OpenExport(ctx, in, info.Size())
	if err != nil {
		return app.Imported{}, fmt.Errorf("%s: %w", path, err)
	}
	return app.Import(ctx, o, f, progress)
}
