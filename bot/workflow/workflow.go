// Package workflow generates the workflow that runs afk and scans a repository's
// existing workflows. It performs no I/O.
package workflow

import (
	"cmp"
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/options"
)

// The workflow's path, the repository variable and secret that it reads, and the ref for source builds.
const (
	Path          = workflowsDir + "/afk.yml"
	AppIDVariable = "AFK_APP_ID"
	AppKeySecret  = "AFK_APP_PRIVATE_KEY"
	SourceRef     = "main"

	workflowsDir     = ".github/workflows"
	actionRepository = "afk/afk"
)

//go:embed template.yml
var workflowTemplate string

// Workflow holds the repository-specific parameters of the generated workflow.
type Workflow struct {
	options.Options
	Version     string // of the afk binary that generates it
	UsesApp     bool   // authenticate as a GitHub App
	RunnerLabel string

	Tree        ecosystem.Tree
	Toolchains  []ecosystem.Toolchain
	CIPlan      ci.Plan
	CIWorkflows []string // names of the workflows whose failures trigger afk
}

// String renders the workflow file.
func (w Workflow) String() string {
	var steps strings.Builder
	for _, s := range append(w.buildToolchainSteps(), w.buildAFKStep()) {
		steps.WriteString(s.String())
	}
	return strings.NewReplacer(
		"<ref>", w.ActionRef(), "<ci>\n", w.renderCITrigger(), "<label>", quoteExpressionLiteral(w.Label), "<runner>", quoteYAMLValue(w.RunnerLabel), "<steps>\n", steps.String(),
	).Replace(workflowTemplate)
}

// ActionRef returns the Action's ref for w.Version. The major tag tracks only full
// releases, and a source build, such as a Go pseudo-version, has no tag.
func (w Workflow) ActionRef() string {
	release := regexp.MustCompile(`^(v\d+)\.\d+\.\d+(-[0-9A-Za-z.]+)?$`).FindStringSubmatch(w.Version)
	switch {
	case release == nil:
		return SourceRef
	case release[2] != "":
		return w.Version
	}
	return release[1]
}

func (w Workflow) renderCITrigger() string {
	if len(w.CIWorkflows) == 0 {
		return ""
	}
	patterns := make([]string, len(w.CIWorkflows))
	for i, name := range w.CIWorkflows {
		patterns[i] = quoteWorkflowGlob(name)
	}
	return "  workflow_run:\n    workflows: [" + strings.Join(patterns, ", ") + "]\n    types: [completed]\n    branches: [\"afk/**\"]\n"
}

// ModelSecretName returns the name of the API key secret, or "" if the agent requires none.
func (w Workflow) ModelSecretName() string { return w.getDefaultProvider().KeyVariable }

func (w Workflow) getDefaultProvider() *model.Provider {
	if apis := agent.FindSpec(w.Agent).APIs; len(apis) > 0 {
		return model.ListProviders(apis...)[0]
	}
	return &model.Provider{}
}

func (w Workflow) buildAFKStep() jobStep {
	s := jobStep{firstLine: "uses: " + actionRepository + "@" + w.ActionRef()}
	if secret := w.ModelSecretName(); secret != "" {
		s.inputs = append(s.inputs, w.getDefaultProvider().KeyOption+": ${{ secrets."+secret+" }}")
	}
	if w.UsesApp {
		s.inputs = append(s.inputs, "app-id: ${{ vars."+AppIDVariable+" }}", "app-private-key: ${{ secrets."+AppKeySecret+" }}")
	}
	for _, input := range []struct{ name, value, defaultValue string }{
		{"label", w.Label, "afk"}, {"base", w.Base, ""},
		{"agent", w.Agent, agent.BuildCatalog().DefaultAgent}, {"agent-command", w.AgentCommand, ""}, {"model", w.Model, ""},
		{"setup", strings.Join(w.Setup, "\n"), ""}, {"verify", strings.Join(w.Verify, "\n"), ""},
	} {
		if cmp.Or(input.value, input.defaultValue) != input.defaultValue {
			s.inputs = append(s.inputs, input.name+": "+quoteYAMLValue(input.value))
		}
	}
	s.inputs = append(s.inputs, "loop: true")
	return s
}

// A jobStep holds the YAML lines of one step.
type jobStep struct {
	firstLine          string
	extraLines, inputs []string
	needsCheckout      bool
	action             string // the name of the action in CI that the step copies, if any
}

func (s jobStep) String() string {
	lines := slices.Concat([]string{"      - " + s.firstLine}, s.extraLines)
	if len(s.inputs) > 0 {
		lines = append(lines, "with:")
	}
	for _, input := range s.inputs {
		lines = append(lines, "  "+input)
	}
	return strings.Join(lines, "\n        ") + "\n"
}
