package workflow

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/ecosystem"
)

type parsedStep struct {
	Uses, Run string
	With      map[string]string
}

// parseToolchainSteps returns the steps before afk's own, without commit pins.
func parseToolchainSteps(t *testing.T, w Workflow) []parsedStep {
	t.Helper()
	var parsed struct {
		Jobs map[string]struct{ Steps []parsedStep }
	}
	if err := yaml.Unmarshal([]byte(w.String()), &parsed); err != nil {
		t.Fatalf("%v in:\n%s", err, w)
	}
	steps := parsed.Jobs["afk"].Steps
	for i := range steps {
		steps[i].Uses = commitRefPattern().ReplaceAllString(steps[i].Uses, "")
	}
	return append([]parsedStep(nil), steps[:len(steps)-1]...)
}

// newWorkflowFromCI returns the workflow for a Go project whose CI job has the given services and steps, in flow style.
func newWorkflowFromCI(t *testing.T, services, steps string) Workflow {
	t.Helper()
	tree := newTree(map[string]string{"go.mod": "module m\ngo 1.27\n", ".ruby-version": "4.0", workflowsDir + "/ci.yml": "on: pull_request\njobs: {a: {runs-on: ubuntu-latest, " +
		"services: {" + services + "}, steps: [" + steps + "{run: go test ./...}]}}"})
	plan := ci.Read(ci.Tree(tree), ci.Options{BaseBranch: "main"})
	if len(plan.Errors) > 0 || len(plan.Jobs) != 1 {
		t.Fatalf("plan = %+v; expected one job and no error", plan)
	}
	return Workflow{Tree: tree, CIPlan: plan, RunnerLabel: "ubuntu-latest"}
}

func TestWorkflowCopiesToolchainStepsFromCI(t *testing.T) {
	type inputs = map[string]string
	checkout := parsedStep{Uses: "actions/checkout", With: inputs{"ref": "${{ github.event.repository.default_branch }}", "persist-credentials": "false"}}
	detected := parsedStep{Uses: "actions/setup-go", With: inputs{"go-version-file": "go.mod", "cache": "false"}}
	const goInstall = `GOTOOLCHAIN=auto GOBIN="$HOME/.local/bin" go install `
	for name, c := range map[string]struct {
		step         string
		expected     []parsedStep
		expectedNote string
	}{
		"a version replaces the detected step": {"{uses: actions/setup-go@v3, with: {go-version: 1.20, cache: true, token: abc}}",
			[]parsedStep{{Uses: "actions/setup-go", With: inputs{"go-version": "1.20", "cache": "false"}}}, ""},
		"a secret version":       {"{uses: actions/setup-go@v6, with: {go-version: '${{ secrets.V }}'}}", []parsedStep{checkout, detected}, ""},
		"a missing version file": {"{uses: actions/setup-go@v6, with: {go-version-file: src/go.mod}}", []parsedStep{checkout, detected}, ""},
		"a version file": {"{uses: actions/setup-go@v6, with: {go-version-file: ./go.mod}}",
			[]parsedStep{checkout, {Uses: "actions/setup-go", With: inputs{"go-version-file": "./go.mod", "cache": "false"}}}, ""},
		"a third-party action": {"{uses: pnpm/action-setup@v4, with: {version: 10, run_install: true}}",
			[]parsedStep{checkout, {Uses: "pnpm/action-setup@v4", With: inputs{"version": "10"}}, detected}, "Review pnpm/action-setup@v4"},
		"apt":                 {"{run: sudo apt-get install -y jq}", []parsedStep{checkout, {Run: "sudo apt-get install -y jq"}, detected}, ""},
		"apt with a variable": {"{run: sudo apt-get install -y $PACKAGES}", []parsedStep{checkout, detected}, "$PACKAGES"},
		"a Python linter":     {"{uses: astral-sh/ruff-action@v3, with: {version: 0.9.1}}", []parsedStep{checkout, detected, {Run: "pipx install ruff==0.9.1"}}, ""},
		"a version range":     {"{uses: psf/black@stable, with: {version: '~= 22.0; id'}}", []parsedStep{checkout, detected, {Run: "pipx install black"}}, ""},
		"golangci-lint 1": {"{uses: golangci/golangci-lint-action@v6}",
			[]parsedStep{checkout, detected, {Run: goInstall + "github.com/golangci/golangci-lint/cmd/golangci-lint@latest"}}, ""},
		"golangci-lint 2": {"{uses: golangci/golangci-lint-action@v8, with: {version: v2.1}}",
			[]parsedStep{checkout, detected, {Run: goInstall + "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.1"}}, ""},
		"an action that needs no tool": {"{uses: nick-fields/retry@v3, with: {command: go vet ./...}}", []parsedStep{checkout, detected}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkflowFromCI(t, "", c.step+", ")
			w.Toolchains = []ecosystem.Toolchain{{Name: "go", VersionFile: "go.mod"}}
			if diff := cmp.Diff(c.expected, parseToolchainSteps(t, w)); diff != "" {
				t.Errorf("-expected +got:\n%s", diff)
			}
			if notes := strings.Join(w.ListManualSteps(), "\n"); !strings.Contains(notes, c.expectedNote) || c.expectedNote == "" && notes != "" {
				t.Errorf("manual steps = %q; expected %q", notes, c.expectedNote)
			}
		})
	}
}

func TestWorkflowInstallsServersThatRunnerLacks(t *testing.T) {
	w := newWorkflowFromCI(t, "a: {image: 'docker.io/library/postgres:18@sha256:00'}, b: {image: mariadb}, c: {image: 'valkey/valkey:9'}, d: {image: mongo}", "")
	for label, expected := range map[string]string{"ubuntu-latest": "redis-server;", "ubuntu-24.04-arm": "postgresql;default-mysql-server;redis-server;"} {
		w.RunnerLabel = label
		packages := ""
		for _, step := range parseToolchainSteps(t, w) {
			_, name, _ := strings.Cut(step.Run, "install -y ")
			packages += strings.TrimSuffix(name, " }")
		}
		if packages != expected {
			t.Errorf("runner %s installs %q; expected %q", label, packages, expected)
		}
	}
}

func FuzzCopiedStepsAreInert(f *testing.F) {
	for _, value := range []string{"1.10", "a\n  b\n\nc", "a\n\tb\r", "${{ secrets.X }}", "a/b@c\n      - run: id", "a: b #c", "null", "<steps>\n"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) || strings.TrimSpace(value) == "" {
			return
		}
		for _, step := range []ci.ToolchainStep{
			{Run: value}, {Uses: value}, {Uses: "a/setup-b@v1", With: map[string]string{"b": value, value: "c"}},
			{Uses: "psf/black@stable", With: map[string]string{"version": value}, IsTranslated: true},
		} {
			w := Workflow{Base: "main", CIPlan: ci.Plan{ToolchainSteps: []ci.ToolchainStep{step}}}
			steps := parseToolchainSteps(t, w)
			if len(steps) > 2 || strings.Contains(w.String(), "${{") {
				t.Fatalf("%+v added a step or an expression:\n%s", step, w)
			}
			if step.Run != "" && len(steps) > 0 && strings.TrimSpace(steps[0].Run) != strings.TrimSpace(value) {
				t.Errorf("run = %q; expected %q", steps[0].Run, value)
			}
		}
	})
}
