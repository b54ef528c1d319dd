package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
)

func applyCommand(c *cli) *cobra.Command {
	var path string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Update a running server's config",
		Long: `Check a config, make it that of a running server, and show the difference.

What the file leaves out is removed, except for routes that were made through the API.
A removed route keeps its backlog, and a policy with unresolved tickets cannot be removed.`,
		Example: `  sluice apply --dry-run
  sluice apply
  sluice apply staging.yaml --server https://sluice.staging.example`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := configPath(path, args)
			text, err := readConfig(path)
			if err != nil {
				return err
			}
			applied, err := c.api.Apply(cmd.Context(), path, text, dryRun)
			if err != nil {
				return err
			}
			return result(c.terminal, applied, func() {
				if len(applied.Changes) == 0 {
					c.linef("No changes: the server has this config already.")
					return
				}
				c.lines("", applied.Text)
				if dryRun {
					c.linef("Would apply %s. Leave out --dry-run to do so.", counted(len(applied.Changes), "change"))
				} else {
					c.linef("Applied %s.", counted(len(applied.Changes), "change"))
				}
			})
		},
	}
	configFlag(cmd, &path)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference")
	return c.talks(cmd)
}

// readConfig returns the text of a valid config. It reads the file once, as it may be a pipe.
func readConfig(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, adviseConfig(err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, config.MaxFileBytes+1))
	if err == nil {
		_, err = configfile.Parse(path, text)
	}
	return text, err
}
