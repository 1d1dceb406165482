package workflow

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
)

// checkoutAction is pinned to the commit of the tag in its comment.
const checkoutAction = "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1"

// buildToolchainSteps installs what CI installs, the versions that the repository pins, and tools that hosted runners lack.
func (w Workflow) buildToolchainSteps() []jobStep {
	steps, _ := w.copyCISteps()
	for _, toolchain := range w.Toolchains {
		if slices.ContainsFunc(steps, func(s jobStep) bool { return s.installsToolchain(toolchain.Name) }) {
			continue
		}
		for _, e := range ecosystem.List() {
			if setup, ok := e.SetupSteps[toolchain.Name]; ok && (!setup.NeedsVersionFile || w.hasPinnedVersion(toolchain, setup)) {
				steps = append(steps, buildInstallStep(toolchain, setup))
			}
		}
	}
	for _, step := range slices.Concat(w.buildLinterSteps(), w.buildServerSteps()) {
		if !slices.ContainsFunc(steps, func(s jobStep) bool { return s.firstLine == step.firstLine }) {
			steps = append(steps, step)
		}
	}
	if !slices.ContainsFunc(steps, func(s jobStep) bool { return s.needsCheckout }) {
		return steps
	}
	// By default, actions/checkout would check out the agent's branch when a review triggers the job.
	ref := "${{ github.event.repository.default_branch }}"
	if w.Base != "" {
		ref = quoteYAMLValue(w.Base)
	}
	return slices.Insert(steps, 0, jobStep{firstLine: "uses: " + checkoutAction, inputs: []string{"ref: " + ref, "persist-credentials: false"}})
}

// installsToolchain is false for Rust's actions, since rust-toolchain.toml overrides the version that they install.
func (s jobStep) installsToolchain(name string) bool {
	return path.Base(s.action) == "setup-"+name || path.Base(s.action) == "install-"+name
}

func buildInstallStep(t ecosystem.Toolchain, setup ecosystem.SetupStep) jobStep {
	s := jobStep{firstLine: "run: " + setup.Run, needsCheckout: setup.NeedsVersionFile}
	if setup.Action != "" {
		s.firstLine, s.inputs = "uses: "+setup.Action, append([]string{cmp.Or(setup.VersionInput, t.Name+"-version-file") + ": " + quoteYAMLValue(t.VersionFile)}, setup.Inputs...)
	} else if setup.NeedsVersionFile {
		s.extraLines = []string{"working-directory: " + quoteYAMLValue(path.Dir(t.VersionFile))}
	}
	return s
}

// hasPinnedVersion reports whether t.VersionFile specifies a version for t. The setup action fails if it does not.
func (w Workflow) hasPinnedVersion(t ecosystem.Toolchain, setup ecosystem.SetupStep) bool {
	if !slices.Contains(setup.OptionalVersionFiles, path.Base(t.VersionFile)) {
		return t.VersionFile != ""
	}
	return regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(t.Name) + `[ \t=]`).MatchString(readTextFile(w.Tree, t.VersionFile))
}
