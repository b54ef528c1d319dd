package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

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
