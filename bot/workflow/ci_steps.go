package workflow

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/text"
)

var (
	actionPattern    = text.NewLazyRegexp(`^\w[\w.-]*/[\w./-]+@[\w./-]+$`)
	commitRefPattern = text.NewLazyRegexp(`@[0-9a-f]{40}\b`)
	inputNamePattern = text.NewLazyRegexp(`^[a-z][\w-]*$`)
	// These inputs restore caches that the sandbox cannot read, install dependencies outside it, or configure credentials.
	omittedInputPattern = text.NewLazyRegexp(`cache|run_install|token|secret|password|passphrase|credential|auth|key$|^(server-|gpg-|registry-url$|source-url$|scope$)`)
	versionInputPattern = text.NewLazyRegexp(`version|^(tool|toolchain|global-json-file)$`)
	// Variables and downloaded files come from parts of the CI job that are not copied.
	jobDependencyPattern = text.NewLazyRegexp("[$`<*]|\\./|\\.deb\\b")
)

func getActionName(uses string) string {
	name, _, _ := strings.Cut(strings.ToLower(uses), "@")
	return name
}

// copyCISteps returns CI's toolchain steps without expressions, credentials or caches, and a note on each that needs the user's attention.
func (w Workflow) copyCISteps() (steps []jobStep, notes []string) {
	for _, step := range w.CIPlan.ToolchainSteps {
		switch {
		case step.IsTranslated:
		case step.Run == "":
			copied, ok := w.copyActionStep(step)
			if !ok {
				continue
			}
			steps = append(steps, copied)
			if !strings.HasPrefix(step.Uses, "actions/") && !commitRefPattern().MatchString(copied.firstLine) {
				notes = append(notes, "Review "+step.Uses+", copied from CI, and pin it to a commit: it now runs in a job with write access and the model's key.")
			}
		case jobDependencyPattern().MatchString(step.Run):
			notes = append(notes, "This command from CI uses its job's variables or files, so it was not copied. Add it before afk's step if the checks need it: "+
				text.Truncate(text.CollapseWhitespace(step.Run), 200))
		default:
			steps = append(steps, buildRunStep(step.Run))
		}
	}
	return steps, notes
}

// ListManualSteps returns what the user should do about CI's toolchain steps.
func (w Workflow) ListManualSteps() []string {
	_, notes := w.copyCISteps()
	return notes
}

// copyActionStep reports false if the step cannot work in afk's job, or adds nothing to the detected step.
func (w Workflow) copyActionStep(step ci.ToolchainStep) (jobStep, bool) {
	s, inputs, hasVersion := jobStep{firstLine: "uses: " + step.Uses, action: getActionName(step.Uses)}, map[string]string{}, false
	for name, value := range step.With {
		name = strings.ToLower(name)
		if !inputNamePattern().MatchString(name) || omittedInputPattern().MatchString(name) || strings.Contains(value, "${{") {
			continue
		}
		isFile := slices.Contains(w.Tree.Paths, path.Clean(value))
		if strings.HasSuffix(name, "-file") && !isFile {
			return s, false
		}
		inputs[name], s.needsCheckout, hasVersion = quoteYAMLValue(value), s.needsCheckout || isFile, hasVersion || versionInputPattern().MatchString(name)
	}
	s.needsCheckout = s.needsCheckout || !hasVersion // the action then reads the version from the repository
	if setup, isKnown := findSetupStep(s.action); isKnown {
		if !hasVersion {
			return s, false
		}
		s.firstLine = "uses: " + setup.Action // its Inputs are valid for this version
		for _, input := range setup.Inputs {
			name, value, _ := strings.Cut(input, ": ")
			inputs[name] = cmp.Or(inputs[name], value)
		}
	}
	if s.action == "actions-rust-lang/setup-rust-toolchain" { // its cache is on by default, and needs a checkout
		inputs["cache"] = "false"
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		s.inputs = append(s.inputs, name+": "+inputs[name])
	}
	return s, actionPattern().MatchString(step.Uses)
}

// findSetupStep returns afk's pinned version of action.
func findSetupStep(action string) (ecosystem.SetupStep, bool) {
	for _, e := range ecosystem.List() {
		for _, setup := range e.SetupSteps {
			if getActionName(setup.Action) == action {
				return setup, true
			}
		}
	}
	return ecosystem.SetupStep{}, false
}

// buildRunStep formats a script of several lines as a block scalar, if it has no character that needs an escape.
func buildRunStep(script string) jobStep {
	script = strings.TrimSpace(script)
	if !strings.Contains(script, "\n") || strings.ContainsFunc(script, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		return jobStep{firstLine: "run: " + quoteYAMLValue(script)}
	}
	s := jobStep{firstLine: "run: |"}
	for line := range strings.SplitSeq(script, "\n") {
		s.extraLines = append(s.extraLines, "  "+line)
	}
	return s
}
