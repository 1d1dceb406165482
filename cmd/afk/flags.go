package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/options"
)

// flagValues are the options given as flags, by name.
type flagValues map[string][]string

// addOptionFlags adds flags to cmd for the named options, or for all options if names is empty.
func addOptionFlags(cmd *cobra.Command, names ...string) flagValues {
	values := flagValues{}
	for _, option := range agent.BuildCatalog().BuildTable(&options.Options{}) {
		if option.Secret || len(names) > 0 && !slices.Contains(names, option.Name) {
			continue
		}
		flag := cmd.Flags().VarPF(optionFlag{option, values}, option.Name, "", strings.ReplaceAll(option.Help, "`", "'"))
		if option.Kind() == "bool" {
			flag.NoOptDefVal = "true"
		}
		if choices := option.Choices(); choices != nil { // this fails only for a flag that does not exist
			_ = cmd.RegisterFlagCompletionFunc(option.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	return values
}

// optionFlag only collects text, so that a flag and a variable are parsed by the same code.
type optionFlag struct {
	option options.Option
	values flagValues
}

func (f optionFlag) Type() string   { return f.option.Kind() }
func (f optionFlag) String() string { return f.option.Default }

func (f optionFlag) Set(text string) error {
	f.values[f.option.Name] = append(f.values[f.option.Name], text)
	return nil
}
