package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/transfer"
)

func exportCommand(c *cli) *cobra.Command {
	o := app.Defaults()
	var salvage bool
	cmd := &cobra.Command{
		Use:   "export FILE",
		Short: "Write a stopped store to one file",
		Long: `Write everything that a store holds to one file, for ` + "`sluice import`" + `. Stop every Sluice process on the
store first. The store is left as it is. The file holds payloads and secrets, so only its owner may read it.`,
		Example: `  sluice export --data /var/lib/sluice store.sluice
  sluice export --nats nats://nats-1:4222 --nats-creds sluice.creds store.sluice
  sluice export --salvage rescued.sluice`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := prepareTransfer(cmd, c.terminal, &o); err != nil {
				return err
			}
			var summary transfer.Summary
			err := writeExport(args[0], func(out io.Writer) (err error) {
				progress, done := percentBar(c.terminal, "Exporting")
				defer done()
				summary, err = app.Export(cmd.Context(), o, out, salvage, progress)
				return err
			})
			if errors.Is(err, transfer.ErrDamaged) {
				return advise(err, "With --salvage it exports all that can be read, and lists what cannot.")
			} else if err != nil {
				return err
			}
			return result(c.terminal, summary, func() {
				c.linef("Exported to %s:", args[0])
				showSummary(c.terminal, summary)
			})
		},
	}
	cmd.Flags().BoolVar(&salvage, "salvage", false, "read past damage, and say what could not be read")
	storeFlags(cmd, &o)
	return c.prints(cmd)
}

// storeFlags gives cmd those of serve's flags that say where a store is and how to reach it, and the others named.
func storeFlags(cmd *cobra.Command, o *app.Options, others ...string) {
	serve := new(cobra.Command)
	serveFlags(serve, o)
	serve.Flags().SortFlags = false
	serve.Flags().VisitAll(func(flag *pflag.Flag) {
		name := flag.Name
		if strings.HasPrefix(name, "nats") && name != "nats-listen" ||
			slices.Contains(append(others, "data", "namespace", "js-domain", "replicas", "accept-no-fsync"), name) {
			cmd.Flags().AddFlag(flag)
			fromEnvironment(cmd.Flags(), name)
		}
	})
}

// prepareTransfer checks the flags of an export or an import, and has only warnings logged.
func prepareTransfer(cmd *cobra.Command, term *terminal, o *app.Options) error {
	// Either may come from the environment, where an image sets $SLUICE_DATA for all uses.
	if o.NATS != "" && cmd.Flags().Changed("data") && o.Data != os.Getenv("SLUICE_DATA") {
		return misuse("--data and --nats, or $SLUICE_NATS, name two stores: give one")
	}
	if err := o.Validate(); err != nil {
		return misuseError{err}
	}
	o.Log = logFlags{level: "warn"}.logger(term.stderr)
	return fitMemory(o)
}

// percentBar shows the progress of an export or an import, until done is called.
func percentBar(term *terminal, label string) (progress transfer.Progress, done func()) {
	advance, done := term.progress(label, 100)
	shown := 0
	return func(read, total int64) {
		if percent := int(min(100*read/max(total, 1), 99)); percent > shown {
			advance(percent - shown)
			shown = percent
		}
	}, done
}

func showSummary(term *terminal, s transfer.Summary) {
	for _, noun := range slices.Sorted(maps.Keys(s.Counts)) {
		term.linef("  %s", counted(s.Counts[noun], noun))
	}
	if len(s.Damage) > 0 {
		term.linef("The store was damaged, and the file lacks what could not be read:")
	}
	for _, finding := range s.Damage {
		term.linef("  %s", finding)
	}
}

// writeExport gives the file its name only once all of it is on disk. It replaces nothing but an earlier export.
func writeExport(path string, write func(io.Writer) error) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial") // with the mode 0600
	if err != nil {
		return fmt.Errorf("cannot make a file in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := write(partial); err != nil {
		return err
	}
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync() // not every system can sync a folder
		folder.Close()
	}
	return nil
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case path == "-" || err == nil && !info.Mode().IsRegular():
		return misuse("an export goes to a plain file, which %s is not", path)
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		return nil
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	if !transfer.IsExport(old) {
		return fmt.Errorf("%s exists, and is not an earlier export: give another name", path)
	}
	return nil
}
