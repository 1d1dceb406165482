// Package options defines the option table, from which the Action's inputs,
// the flags, the AFK_* variables and docs/options.md are derived.
package options

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// InputsVariable is the environment variable that holds the Action's inputs as a JSON object.
const InputsVariable = "AFK_INPUTS"

// Option is one row of the table.
type Option struct {
	Name               string
	Default            string
	DefaultDescription string // documents a default that is not a literal value
	Help               string
	Secret             bool     // has no flag, because other users can read a command line
	FallbackVariables  []string // conventional variables, read when no other source has a value

	variable string
	parser   valueParser
}

// VariableName returns the option's AFK_* environment variable.
func (o Option) VariableName() string {
	return cmp.Or(o.variable, "AFK_"+strings.ToUpper(strings.ReplaceAll(o.Name, "-", "_")))
}

// Kind returns the option's value type, such as "bool", "list" or "duration".
func (o Option) Kind() string { return o.parser.kind }

// Choices returns the allowed values of an enumerated option.
func (o Option) Choices() []string { return o.parser.choices }

// Parse reads each option from the first source that sets it: flags, the Action's
// inputs, environ, the default. On error it also returns the values that it
// parsed, so that the caller can still mask secrets.
func (c Catalog) Parse(flags map[string][]string, environ []string) (Options, error) {
	var o Options
	table := c.BuildTable(&o)
	inputs, err := parseInputs(Getenv(environ, InputsVariable), table)
	errs := []error{err}
	for _, option := range table {
		flagValues := flags[option.Name]
		if !option.parser.isRepeatable && len(flagValues) > 1 {
			flagValues = flagValues[len(flagValues)-1:]
		}
		sources := []string{strings.Join(flagValues, "\n"), inputs[option.Name], Getenv(environ, option.VariableName())}
		for _, name := range option.FallbackVariables {
			sources = append(sources, Getenv(environ, name))
		}
		if text := findFirstNonEmpty(append(sources, option.Default)); text != "" {
			errs = append(errs, option.setValue(text))
		}
	}
	if err := errors.Join(append(errs, checkMisspelledVariables(environ, table))...); err != nil {
		return o, err
	}
	return o, o.validateCombinations(c.CommandAgent)
}

func findFirstNonEmpty(sources []string) string {
	for _, text := range sources {
		// Each value of a repeated flag may start with a byte-order mark.
		if text = strings.TrimSpace(strings.ReplaceAll("\n"+text, "\n\ufeff", "\n")); text != "" {
			return strings.ReplaceAll(text, "\r\n", "\n")
		}
	}
	return ""
}

func (o Option) setValue(text string) error {
	err := o.parser.set(text)
	switch {
	case err == nil:
		return nil
	case o.Secret:
		return fmt.Errorf("option %s %w", o.Name, err)
	}
	return fmt.Errorf("option %s %w, not %.80q", o.Name, err, text)
}

func parseInputs(object string, table []Option) (map[string]string, error) {
	var rawInputs map[string]any
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(object, "{}")))
	decoder.UseNumber()
	if decoder.Decode(&rawInputs) != nil {
		return nil, errors.New(InputsVariable + " is not a JSON object; only the Action should set it")
	}
	inputs := map[string]string{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(rawInputs)) {
		if closest := findClosestName(strings.ToLower(name), table, func(o Option) string { return o.Name }); !strings.EqualFold(closest, name) {
			errs = append(errs, fmt.Errorf("unknown option %q; did you mean %s?", name, closest))
		} else if rawInputs[name] != nil {
			inputs[closest] = fmt.Sprint(rawInputs[name])
		}
	}
	return inputs, errors.Join(errs...)
}

// validateCombinations rejects inconsistent options.
func (o Options) validateCombinations(commandAgent string) error {
	switch {
	case (o.AppID == "") != (o.AppKey == ""):
		return errors.New("options app-id and app-private-key must be set together; check that the secret exists")
	case o.Agent == commandAgent && o.AgentCommand == "":
		return errors.New("option agent is command, so agent-command is required")
	case o.Agent != commandAgent && o.AgentCommand != "":
		return errors.New("option agent-command is set, so agent must be command")
	case o.Timeout > o.JobTimeout:
		return fmt.Errorf("option timeout (%s) exceeds job-timeout (%s), so no iteration could start", o.Timeout, o.JobTimeout)
	}
	return nil
}

// Secrets returns the values that must be masked in all output.
func (o Options) Secrets() []string {
	return slices.Concat([]string{o.GitHubToken, o.AppKey}, slices.Sorted(maps.Values(o.ModelKeys)), o.SetupSecrets())
}

// SetupSecrets returns the values of setup-env.
func (o Options) SetupSecrets() []string {
	values := make([]string, len(o.SetupEnv))
	for i, assignment := range o.SetupEnv {
		_, values[i], _ = strings.Cut(assignment, "=")
	}
	return values
}

// FormatAlternatives formats names as "`a`, `b` or `c`".
func FormatAlternatives(names []string) string {
	list := "`" + strings.Join(names, "`, `") + "`"
	if before, last, ok := strings.CutLast(list, ", "); ok {
		return before + " or " + last
	}
	return list
}

// Getenv returns the value of the first entry for name in environ.
func Getenv(environ []string, name string) string {
	for _, entry := range environ {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// checkMisspelledVariables rejects AFK_* variables that closely resemble an option. Others may be user-defined.
func checkMisspelledVariables(environ []string, table []Option) error {
	if Getenv(environ, "AFK_ROLE") != "" {
		return nil // an agent's environment, where afk sets other AFK_* variables
	}
	var errs []error
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "AFK_") {
			continue
		}
		closest := findClosestName(name, table, Option.VariableName)
		if name != closest && (levenshtein.ComputeDistance(name, closest) <= len(closest)/8 || name+"_USD" == closest || name == "AFK_PROMPT_FILE") {
			errs = append(errs, fmt.Errorf("unknown option %s; did you mean %s?", name, closest))
		}
	}
	return errors.Join(errs...)
}

func findClosestName(name string, table []Option, getName func(Option) string) string {
	return getName(slices.MinFunc(table, func(a, b Option) int {
		return levenshtein.ComputeDistance(name, getName(a)) - levenshtein.ComputeDistance(name, getName(b))
	}))
}
