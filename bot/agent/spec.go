package agent

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/options"
)

// A Spec describes one kind of agent. Each is one file, which appends it to specs.
type Spec struct {
	Name string
	APIs []*model.API // empty if the agent accepts any provider and requires none

	isDefault        bool
	instructionFiles []string // base names
	protectedPaths   []string // lower-case globs of its settings and hooks
	buildCommand     func(launchConfig) launchCommand

	// The remaining fields describe a CLI, which has hooks, resumes conversations and prints JSON lines.
	getRelease   func(platform string) pinnedRelease
	packageFile  string // marks the root of a custom build that has its executable in a subdirectory
	encodePrompt func(prompt string) (stdin string)
	parseEvent   func(line []byte) outputEvent
}

var specs []Spec

func (s Spec) isCLI() bool { return s.getRelease != nil }

// FindSpec returns the agent called name, or the zero Spec.
func FindSpec(name string) Spec {
	if i := slices.IndexFunc(specs, func(s Spec) bool { return s.Name == name }); i >= 0 {
		return specs[i]
	}
	return Spec{}
}

// SelectModel returns the first provider that s accepts and that has a key in o. It returns nil if s requires none.
func (s Spec) SelectModel(o options.Options, getenv func(string) string) (*model.Model, error) {
	var keyOptions []string
	for _, p := range model.ListProviders(s.APIs...) {
		if key := o.ModelKeys[p.KeyOption]; key != "" {
			return &model.Model{Provider: p, URL: cmp.Or(o.ModelURL, getenv(p.API.URLVariable)), Key: key}, nil
		}
		keyOptions = append(keyOptions, p.KeyOption)
	}
	if len(s.APIs) == 0 {
		return nil, nil
	}
	return nil, fmt.Errorf("there is no model key. Set %s, and check that the secret it names exists", options.FormatAlternatives(keyOptions))
}

// BuildCatalog returns the parts of the option table that depend on the agents and providers.
func BuildCatalog() (c options.Catalog) {
	for _, s := range specs {
		c.Agents = append(c.Agents, s.Name)
		if s.isDefault {
			c.DefaultAgent = s.Name
		}
		if !s.isCLI() {
			c.CommandAgent = s.Name
		}
	}
	for _, p := range model.ListProviders() {
		c.ModelKeyOptions = append(c.ModelKeyOptions, options.Option{Name: p.KeyOption, FallbackVariables: []string{p.KeyVariable}, Help: p.KeyHelp})
		if !slices.Contains(c.URLVariables, p.API.URLVariable) {
			c.URLVariables = append(c.URLVariables, p.API.URLVariable)
		}
	}
	return c
}

// IsInstructionFile reports whether any agent loads file as instructions.
func IsInstructionFile(file string) bool {
	matches := func(name string) bool { return strings.ToUpper(name) == strings.ToUpper(path.Base(file)) } //nolint:staticcheck // EqualFold misses the dotless i.
	return slices.ContainsFunc(specs, func(s Spec) bool { return slices.ContainsFunc(s.instructionFiles, matches) })
}

// ListProtectedPaths returns the globs of all agents' settings and hooks.
func ListProtectedPaths() (globs []string) {
	for _, s := range specs {
		globs = append(globs, s.protectedPaths...)
	}
	return globs
}
