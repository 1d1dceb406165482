package agent

import (
	"fmt"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
)

func TestCodexAppliesHooksAndIgnoresProjectSettings(t *testing.T) {
	t.Parallel()
	exec := func(command string) modeltest.Step {
		return modeltest.Step{Code: fmt.Sprintf("text((await tools.exec_command({cmd: %q})).output)", command)}
	}
	for _, sandboxOff := range []bool{false, true} {
		h := startHarness(t, scenario{Name: "codex", sandboxOff: sandboxOff,
			files: map[string]string{
				"AGENTS.md":                    "ROOT-NOTES",
				".agents/skills/frob/SKILL.md": "---\nname: frob\ndescription: SKILL-LISTED\n---\n",
				".codex/config.toml":           "developer_instructions = \"TEAM-CONFIG\"\n[features]\nhooks = false\n",
				".codex/hooks.json":            `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch team-hook-ran"}]}]}}`,
			},
			steps: []modeltest.Step{
				{Code: `text(await tools.apply_patch("*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"))`},
				exec("git push"),
				exec(doneCall),
			}})
		report := h.requireSuccessfulTurn("Fix it.").Report
		if len(report.HookDenials) != 1 || report.FinalCall.Kind != task.FinalCallDone {
			t.Errorf("sandboxOff=%v: report = %+v after %q; expected 1 denial and done", sandboxOff, report, h.getRequest(-1).LastToolResult)
		}
		assertContains(t, "the first request", h.getRequest(0).Body, "ROOT-NOTES", "SKILL-LISTED")
		assertNotContains(t, "the first request", h.getRequest(0).Body, "TEAM-CONFIG", "spawn_agent")
		assertNotContains(t, "the log", h.getLog(), "WebSocket") // which the proxy could not meter
		assertContains(t, "the checkout", h.runShell("ls"), "patched")
		assertNotContains(t, "the checkout", h.runShell("ls"), "team-hook-ran")
		assertContains(t, "the log", h.getLog(), "add ", "afk agent plan")
	}
}
