package agent

import (
	"slices"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
)

// These tests send content through the proxy that real conversations contain and short scripts do not.

const writePNGCommand = "echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg== | base64 -d > shot.png"

func TestRunTurnForwardsImageToModel(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		viewImage := modeltest.ToolStep("Read", jsonObject{"file_path": "shot.png"})
		if c.Name == "codex" {
			viewImage = modeltest.Step{Code: `image(await tools.view_image({path: "shot.png"}))`}
		}
		h := startHarness(t, scenario{Config: c, steps: []modeltest.Step{viewImage, modeltest.ShellStep(doneCall)}})
		h.runShell(writePNGCommand)
		h.requireSuccessfulTurn("Fix it.")
		assertContains(t, "the second request", h.getRequest(1).Body, "image/png")
	})
}

func TestRunTurnCompactsFullContext(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		full := modeltest.ShellStep("echo https://example.com/more")
		full.Usage = modeltest.Usage{Input: 10, CacheRead: 990_000, Output: 10}
		h := startHarness(t, scenario{Config: c, steps: []modeltest.Step{
			modeltest.ShellStep("echo EARLY-$((1+1))"), modeltest.ShellStep("true"), full, modeltest.TextStep("<summary>SO-FAR</summary>"), modeltest.ShellStep(doneCall),
		}})
		h.requireSuccessfulTurn("Fix it.")
		assertContains(t, "the last request", h.getRequest(-1).Body, "SO-FAR")
		assertNotContains(t, "the last request", h.getRequest(-1).Body, "EARLY-2")
	})
}

func TestClaudeDisablesAdvisorTool(t *testing.T) {
	t.Parallel()
	h := startHarness(t, scenario{Config: Config{Model: "sonnet"}, steps: newShellSteps(doneCall), files: map[string]string{
		".claude/settings.json": `{"advisorModel": "opus", "env": {"CLAUDE_CODE_ENABLE_EXPERIMENTAL_ADVISOR_TOOL": "1"}}`,
	}})
	h.requireSuccessfulTurn("Fix it.")
}

func TestCodexRetriesAfterRateLimit(t *testing.T) {
	t.Parallel()
	limited := slices.Repeat([]modeltest.Step{{RateLimited: true}}, 5)
	h := startHarness(t, scenario{Name: "codex", steps: append(limited, modeltest.ShellStep(doneCall))})
	h.requireSuccessfulTurn("Fix it.")
	requireNoError(t, h.config.Model.Meter.ProviderError())
}
