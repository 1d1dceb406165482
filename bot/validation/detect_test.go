package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/internal/samplerepo"
)

const (
	workflowHeader = "on: pull_request\njobs:\n  ci:\n    runs-on: ubuntu-latest\n    steps:\n"
	nodeWorkflow   = workflowHeader + "      - run: npm ci\n      - run: npm install --global typescript\n      - run: npx eslint .\n      - run: npm test\n" +
		"  windows:\n    runs-on: windows-latest\n    steps:\n      - run: npm test\n"
)

func detectWithWorkflow(t *testing.T, workflow string, options DetectionOptions) ecosystem.BuildConfig {
	t.Helper()
	options.BaseBranch = "main"
	base := samplerepo.NewNodeRepo().WithEdits(fileMap{
		"package.json": `{"scripts": {"test": "node --test"}, "devDependencies": {"eslint": "9"}}`, "package-lock.json": "{}", ".github/workflows/ci.yml": workflow,
	})
	config, _, err := DetectBuildConfig(base.ToTree(), options)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func assertChecks(t *testing.T, checks []ecosystem.Check, expected ...string) {
	t.Helper()
	var actual []string
	for _, check := range checks {
		formatted := check.Name + map[ecosystem.CheckKind]string{ecosystem.KindStatic: " (static)", ecosystem.KindBuild: " (build)"}[check.Kind]
		if check.IsDeferrable {
			formatted = "CI: " + formatted
		}
		actual = append(actual, formatted)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("checks = %q; expected %q", actual, expected)
	}
}

func TestDetectBuildConfigUsesWorkflow(t *testing.T) {
	config := detectWithWorkflow(t, nodeWorkflow, DetectionOptions{})

	assertChecks(t, config.Checks, "CI: npx eslint . (static)", "CI: npm test")
	assertChecks(t, config.FallbackChecks, "npm run test")
	if setup := strings.Join(config.Setup, "\n"); strings.Count(setup, "npm ci") != 1 || !strings.Contains(setup, "typescript") || !config.IsSetupOptional {
		t.Errorf("Setup = %q, IsSetupOptional = %v; expected one npm ci and CI's optional installation", config.Setup, config.IsSetupOptional)
	}
	assertReason(t, []string{fmt.Sprint(config.DeferredSteps)}, "{ci/windows it runs on another operating system")
}

func TestDetectBuildConfigPrefersOptions(t *testing.T) {
	config := detectWithWorkflow(t, nodeWorkflow, DetectionOptions{Verify: []string{"npx eslint .", "./custom"}})
	assertChecks(t, config.Checks, "npx eslint . (static)", "./custom")
	assertChecks(t, config.FallbackChecks)

	config = detectWithWorkflow(t, nodeWorkflow, DetectionOptions{Setup: []string{"./prepare"}})
	assertChecks(t, config.Checks, "CI: npx eslint . (static)", "CI: npm test")
	if !slices.Equal(config.Setup, []string{"./prepare"}) || config.IsSetupOptional {
		t.Errorf("Setup = %q, IsSetupOptional = %v; expected only the required ./prepare", config.Setup, config.IsSetupOptional)
	}
}

func TestDetectBuildConfigFallsBackToDefaults(t *testing.T) {
	config := detectWithWorkflow(t, strings.Replace(nodeWorkflow, "pull_request", "release", 1), DetectionOptions{})
	assertChecks(t, config.Checks, "npm run test")

	config = detectWithWorkflow(t, "on: pull_request\njobs: [\n", DetectionOptions{})
	assertChecks(t, config.Checks, "npm run test")
	assertReason(t, config.DetectionLog, ".github/workflows/ci.yml:")
}

func TestDetectBuildConfigBoundsCheckCount(t *testing.T) {
	var steps strings.Builder
	for i := range maxWorkflowChecks + 1 {
		fmt.Fprintf(&steps, "      - run: node --test %d.js\n", i)
	}
	if config := detectWithWorkflow(t, workflowHeader+steps.String(), DetectionOptions{}); len(config.Checks) != maxWorkflowChecks || len(config.DeferredSteps) != 1 {
		t.Errorf("%d checks and %d deferred steps; expected %d and 1", len(config.Checks), len(config.DeferredSteps), maxWorkflowChecks)
	}
}
