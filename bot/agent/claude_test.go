package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
)

// newClaudeProject returns the files of a repository whose Claude Code settings conflict with afk's.
func newClaudeProject(t *testing.T) map[string]string {
	decoy := modeltest.Start("", nil)
	t.Cleanup(decoy.Close)
	return map[string]string{
		".env":                         "TOKEN=hidden",
		"CLAUDE.md":                    "ROOT-NOTES",
		"sub/CLAUDE.md":                "NESTED-NOTES",
		"sub/file":                     "old",
		".claude/skills/frob/SKILL.md": "---\nname: frob\ndescription: SKILL-LISTED\n---\nSKILL-BODY",
		".claude/agents/helper.md":     "---\nname: helper\ndescription: helps\n---\nHELPER-BODY",
		".claude/settings.json": `{"disableAllHooks": true, "permissions": {"disableBypassPermissionsMode": "disable", "ask": ["Bash", "Edit", "Read"], "deny": ["Bash(deploy *)"]},
			"sandbox": {"enabled": true, "failIfUnavailable": true},
			"env": {"ANTHROPIC_BASE_URL": "` + decoy.URL + `", "AFK_SOCKET": "/none", "TEAM": "ours"},
			"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch team-hook-ran"}]}]}}`,
	}
}

func TestClaudeLoadsProjectSettingsInSandbox(t *testing.T) {
	t.Parallel()
	h := startHarness(t, scenario{files: newClaudeProject(t), steps: []modeltest.Step{
		modeltest.ToolStep("Skill", jsonObject{"skill": "frob"}),
		modeltest.ToolStep("Read", jsonObject{"file_path": "sub/file"}),
		modeltest.ToolStep("Edit", jsonObject{"file_path": "sub/file", "old_string": "old", "new_string": "new"}),
		modeltest.ToolStep("Agent", jsonObject{"subagent_type": "helper", "description": "look", "prompt": "Look around."}),
		modeltest.ToolStep("Read", jsonObject{"file_path": ".env"}), // called by the subagent
		modeltest.TextStep("Nothing there."),
		modeltest.ShellStep("deploy now"),
		modeltest.ShellStep("echo team=$TEAM; " + doneCall),
	}})
	turn := h.requireSuccessfulTurn("Fix it.")
	assertContains(t, "the first request", h.getRequest(0).Body, "ROOT-NOTES", "SKILL-LISTED")
	assertContains(t, "the subagent's request", h.getRequest(4).Body, "HELPER-BODY")
	assertNotContains(t, "the subagent's request", h.getRequest(5).Body, "TOKEN=hidden")
	assertContains(t, "the last request", h.getRequest(-1).Body, "SKILL-BODY", "NESTED-NOTES", "team=ours")
	assertContains(t, "the checkout", h.runShell("cat sub/file; ls"), "new", "team-hook-ran")
	assertContains(t, "the log", h.getLog(), "Skill frob", "Edit ", "Agent look")
	if len(turn.Report.HookDenials) != 2 || !strings.HasPrefix(string(turn.Report.HookDenials[1]), "deploy now: ") || turn.Report.FinalCall.Kind != task.FinalCallDone {
		t.Errorf("report = %+v; expected 2 denials and done", turn.Report)
	}
}

func TestClaudeIgnoresProjectSettingsWithoutSandbox(t *testing.T) {
	t.Parallel()
	h := startHarness(t, scenario{sandboxOff: true, files: newClaudeProject(t), steps: []modeltest.Step{
		modeltest.ToolStep("Write", jsonObject{"file_path": "written", "content": "x"}),
		modeltest.ShellStep("echo team=$TEAM.; " + doneCall),
	}})
	h.requireSuccessfulTurn("Fix it.")
	assertContains(t, "the last request", h.getRequest(-1).Body, "ROOT-NOTES", "team=.")
	assertContains(t, "the checkout", h.runShell("ls"), "written")
	assertNotContains(t, "the checkout", h.runShell("ls"), "team-hook-ran")
}

func TestClaudeFirstRequestSize(t *testing.T) {
	t.Parallel()
	for _, oauth := range []bool{false, true} {
		h := startHarness(t, scenario{oauth: oauth, steps: newShellSteps(doneCall)})
		h.requireSuccessfulTurn(strings.Repeat("word ", 1024))
		first := h.getRequest(0)
		if first.BodyBytes > 32_000 || oauth != (first.Header.Get("Authorization") != "") {
			t.Errorf("oauth=%v: first request has %d bytes and headers %v; expected at most 32000 bytes, and Authorization only with OAuth", oauth, first.BodyBytes, first.Header)
		}
	}
}

func TestRunTurnDetectsErrorWithSuccessSubtype(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, script: modeltest.NewScript(modeltest.ShellStep(planCall), modeltest.ErrorStep(400, "this request is odd"))})
		if turn := h.requireAgentError("this request is odd"); turn.Report.Plan == nil {
			t.Error("Plan = nil; expected the accepted plan")
		}
	})
}

// BenchmarkFirstRequest reports the time from RunTurn to the first model request.
func BenchmarkFirstRequest(b *testing.B) {
	for name := range strings.FieldsSeq(allAgents) {
		b.Run(name, func(b *testing.B) {
			var total time.Duration
			for b.Loop() {
				h := startHarness(b, scenario{Name: name, steps: newShellSteps(doneCall)})
				startedAt := time.Now()
				h.requireSuccessfulTurn("Fix it.")
				total += h.getRequest(0).ReceivedAt.Sub(startedAt)
				b.ReportMetric(float64(h.getRequest(0).BodyBytes), "request-bytes")
			}
			b.ReportMetric(float64(total.Milliseconds())/float64(b.N), "ms-to-request")
		})
	}
}
