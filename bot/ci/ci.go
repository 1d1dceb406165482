// Package ci derives setup commands and checks from a repository's GitHub Actions workflows.
// It performs no I/O.
package ci

import (
	"fmt"
	"path"
	"slices"

	"github.com/afk/afk/bot/text"
)

const (
	maxFileBytes  = 512 << 10
	maxDepth      = 8     // of reusable workflows, composite actions and scripts
	maxExpansions = 20000 // jobs, matrix entries, steps and scripts of one workflow
)

// Tree is the content of the base commit.
type Tree struct {
	Paths []string
	Read  func(path string) ([]byte, error)
}

// Options describes the pull request for which workflows are evaluated.
type Options struct {
	BaseBranch string
	Repository string // owner/name
}

// Plan lists the steps that gate a pull request. Jobs are in execution order.
type Plan struct {
	Jobs           []Job
	Deferred       []DeferredStep
	Errors         []error // each is "file:line: message"
	ToolchainSteps []ToolchainStep
}

// Job is the runnable part of a CI job. It has at least one step that is not KindSetup.
type Job struct {
	Name     string
	Steps    []Step
	Services []Service
}

// Service is a service container that a job declares.
type Service struct {
	Name, Image, Options string
	Env                  map[string]string
	Ports                []string // "host:container" or "container"
}

// Kind is the purpose of a step.
type Kind string

// The kinds of step. KindStatic covers linters, formatters, type checks and generated code.
const (
	KindSetup  Kind = "setup"
	KindBuild  Kind = "build"
	KindTest   Kind = "test"
	KindStatic Kind = "static"
)

// Step is a command to run at the root of a checkout.
type Step struct {
	Name     string // unique in the plan
	Command  string // a script for bash -eo pipefail -c
	Kind     Kind
	Programs []string // must be on PATH; excludes what the job's own setup may install
	Prefetch bool     // downloads on demand, so it must run once on the base with network access

	// PlainInstall marks a setup step that only installs the declared dependencies of the project in Dir.
	PlainInstall bool
	Dir          string // the working directory, which Command already applies
}

// DeferredStep is a step that is left to CI. Name is empty if the whole job is.
type DeferredStep struct{ Job, Name, Reason string }

// ToolchainStep is a step that installs a toolchain or system packages. Either Uses or Run is set.
type ToolchainStep struct {
	Uses string
	With map[string]string
	Run  string
	// IsTranslated marks an action that a Step replaces. It is not to be run, but it names a tool that the Step needs.
	IsTranslated bool
}

// reader holds the state of one call of Read.
type reader struct {
	tree       Tree
	paths      map[string]bool
	options    Options
	contents   map[string]string
	makeRules  map[string][][]string
	candidates []*candidate
	errors     []error
	budget     int // remaining expansions
}

// Read plans the workflows in tree that run on a pull request from the same repository.
func Read(tree Tree, options Options) Plan {
	r := newReader(tree, options)
	var files []string
	for _, name := range tree.Paths {
		if path.Dir(name) == ".github/workflows" && text.ContainsWord(path.Ext(name), ".yml .yaml") {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	for _, name := range files {
		r.planWorkflowFile(name)
	}
	plan := mergeCandidates(r.candidates)
	plan.Errors = r.errors
	return plan
}

// ClassifyCommand returns the kind of a shell command that runs at the root of tree, or KindTest if it is not recognized.
func ClassifyCommand(tree Tree, command string) Kind {
	result, _ := newReader(tree, Options{}).analyzeStep(plannedStep{script: command, directory: "."})
	if result.kind == "" || result.hasUnknownCall && result.kind != KindTest {
		return KindTest
	}
	return result.kind
}

func newReader(tree Tree, options Options) *reader {
	r := &reader{tree: tree, options: options, paths: map[string]bool{}, budget: maxExpansions, contents: map[string]string{}, makeRules: map[string][][]string{}}
	for _, name := range tree.Paths {
		r.paths[name] = true
	}
	return r
}

func (r *reader) planWorkflowFile(name string) {
	var w workflow
	if !r.decodeFile(name, &w) || !w.runsOnPullRequest(r.options.BaseBranch) {
		return
	}
	previous := r.candidates
	r.budget = maxExpansions
	r.planWorkflow(&w, name, trimExtension(name), nil, 0)
	if r.budget < 0 {
		r.candidates = previous
		r.addError(name, 1, fmt.Sprintf("the workflow expands to more than %d jobs, steps and scripts", maxExpansions))
	}
}

func (r *reader) consumeBudget() bool {
	r.budget--
	return r.budget >= 0
}

func (r *reader) addError(file string, line int, message string) {
	err := fmt.Errorf("%s:%d: %s", file, max(line, 1), message)
	if !slices.ContainsFunc(r.errors, func(other error) bool { return other.Error() == err.Error() }) {
		r.errors = append(r.errors, err)
	}
}

// readFile returns the text of a file. Each call consumes budget by size, because the caller parses it.
func (r *reader) readFile(name string) (string, error) {
	if content, ok := r.contents[name]; ok {
		r.budget -= len(content) >> 12
		return content, nil
	}
	if !r.paths[name] {
		return "", fmt.Errorf("%s does not exist", name)
	}
	data, err := r.tree.Read(name)
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("the file has %d bytes; the limit is %d", len(data), maxFileBytes)
	}
	content, err := text.DecodeFile(data)
	if err != nil {
		return "", err
	}
	r.contents[name] = text.NormalizeNewlines(content)
	return r.contents[name], nil
}

func trimExtension(name string) string {
	base := path.Base(name)
	return base[:len(base)-len(path.Ext(base))]
}
