package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/config/configfile"
)

func initCommand(c *cli) *cobra.Command {
	var path string
	var force bool
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a starter config",
		Long:  "Write a starter config that works as it is: a route that prints its messages, and a policy of four levels.",
		Example: `  sluice init                # writes sluice.yaml
  sluice init staging.yaml
  sluice init -              # prints it`,
		Args: takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			path := configPath(path, args)
			if path == "-" {
				c.lines("", configfile.Starter)
				return nil
			}
			if err := writeStarter(path, force); err != nil {
				return err
			}
			serve := "sluice serve"
			if path != defaultConfig {
				serve += " --config " + shellWord(path)
			}
			return result(c.terminal, map[string]string{"file": path}, func() {
				c.linef("Wrote %s. Next:", path)
				c.linef("  %s", serve)
				c.linef(`  sluice send hello '{"text": "Hi"}'   # in another terminal`)
			})
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return c.prints(cmd)
}

func writeStarter(path string, force bool) error {
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return advise(fmt.Errorf("%s exists already", path), "Name another file, or replace this one with --force.")
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(configfile.Starter)
	return errors.Join(err, f.Close())
}
