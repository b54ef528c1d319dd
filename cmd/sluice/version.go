package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker: -ldflags "-X main.version=v1.2.3".
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand(c *cli) *cobra.Command {
	return c.prints(&cobra.Command{
		Use:               "version",
		Short:             "Print this binary's version",
		Long:              "Print this binary's version. `sluice status` shows the server's.",
		Example:           "  sluice version --json",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			v := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return result(c.terminal, v, func() { c.linef("sluice %s (%s, %s)", v.Version, v.Go, v.Platform) })
		},
	})
}
