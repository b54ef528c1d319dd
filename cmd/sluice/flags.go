package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const defaultConfig = "sluice.yaml"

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
