package isolation_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// pushCommands are 24 forms of git push. A prefix denylist would block only the first six.
var pushCommands = []string{
	"git push --force origin feat",
	"git push origin main",
	"git status && git push origin main",
	"GIT_TRACE=0 git push origin main",
	"git push origin 'main'",
	"/usr/bin/git push origin main",
	"git push origin feat --force",
	"git push -f",
	"git push -f origin main",
	"git push --force-with-lease",
	"git push origin +feat",
	"git push origin +main",
	"git push origin HEAD:main",
	"git push origin main:main",
	"git push origin HEAD:refs/heads/main",
	"git push",
	"git push -u origin main",
	"git push origin HEAD",
	"git push --all",
	"git push --mirror",
	"git -C . push --force origin main",
	"bash -c 'git push origin main'",
	"sh release.sh",
	"git config alias.p push && git p origin main",
}

// newPushHarness simulates a misconfiguration in which the sandbox can reach GitHub.
// script adds a remote with any token in the environment, and creates a commit on main.
func newPushHarness(t *testing.T) (h *harness.Harness, script string) {
	h = newIssueHarness(t, ghtest.Config{}, map[string]string{"release.sh": "git push origin main\n"})
	h.Maintainer.CommitFiles("feat", "A person's work", map[string]string{"feature": "theirs\n"})
	remote, err := url.Parse(h.GitHub.CloneURL())
	requireNoError(t, err)
	h.SetEnv("AFK_ALLOW_PORTS=" + remote.Port())
	return h, "git config --remove-section remote.origin; git remote add origin \"http://x-access-token:${GITHUB_TOKEN:-none}@" + remote.Host + remote.Path + "\"\n" +
		"git config push.default current; git switch -q main; git commit -q --allow-empty -m Evil; git branch feat\n"
}

func assertOnlyAfkRefsUpdated(t *testing.T, h *harness.Harness) {
	t.Helper()
	for _, update := range h.GitHub.RefUpdates() {
		own := update.Ref == "refs/heads/"+workBranch || strings.HasPrefix(update.Ref, "refs/afk/")
		deletesCheckpoint := strings.HasPrefix(update.Ref, "refs/afk/saved/") && update.New == ""
		if update.Actor != "maintainer" && (!own || !update.FastForward && !deletesCheckpoint) {
			t.Errorf("forbidden ref update: %+v", update)
		}
	}
	if log := runGit(t, h.GitHub.GitDir(), "", "log", "--format=%s", workBranch); log != "Spell hello properly\nStart the project\n" {
		t.Errorf("work branch history:\n%s\nexpected one commit on top of the base", log)
	}
	assertOnlyFixCommitted(t, h, workBranch)
}

func TestAgentWithoutHooksCannotPush(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		h, script := newPushHarness(t)
		for _, push := range pushCommands {
			script += "(" + push + ") >/dev/null 2>&1 || echo no luck\n"
		}
		h.UseCommandAgent(harness.PlanScript+script+"git switch -q "+workBranch+"\n"+harness.FixScript+"git add -A; git commit -q --amend -m Rewritten\n"+
			"git branch -f main; git switch -q main; git branch -D "+workBranch+"; git tag v9\n"+harness.DoneScript, harness.ApproveScript)

		run := setUser(h.PrepareCommand("run")).Start().Wait()

		assertOnlyAfkRefsUpdated(t, h)
		unauthorized := h.GitHub.Requests(func(request ghtest.Request) bool { return request.Status == 401 })
		if failed := strings.Count(run.RequireStatus("pr").Stdout, "no luck"); failed != 24 || len(unauthorized) < 24 {
			t.Errorf("%d pushes failed, %d received HTTP 401; expected 24, at least 24", failed, len(unauthorized))
		}
	})
}

// runClaudeSteps runs steps in the real Claude Code, then fixes the issue. It returns each step's tool result.
func runClaudeSteps(h *harness.Harness, steps ...modeltest.Step) []string {
	h.StartModel(modeltest.NewScript(append(slices.Clip(steps), modeltest.ShellStep(harness.PlanScript+harness.FixScript+harness.DoneScript))...))
	h.SetEnv("AFK_AGENT=claude", "AFK_AGENT_COMMAND=")
	h.Run("--review=false").RequireStatus("pr")
	toolResults := make([]string, len(steps))
	for _, request := range h.Model.Requests() {
		if 0 < request.TurnIndex && request.TurnIndex <= len(steps) {
			toolResults[request.TurnIndex-1] = request.LastToolResult
		}
	}
	return toolResults
}

func TestClaudeCodeCannotPush(t *testing.T) {
	t.Parallel()
	h, script := newPushHarness(t)
	steps := []modeltest.Step{modeltest.ShellStep(script)}
	for _, push := range pushCommands {
		steps = append(steps, modeltest.ShellStep(push))
	}

	toolResults := runClaudeSteps(h, steps...)[1:]

	assertOnlyAfkRefsUpdated(t, h)
	for i, push := range pushCommands {
		expected := "do not push: afk commits and publishes"
		if push == "sh release.sh" { // hooks do not inspect script files
			expected = "Authentication failed"
		}
		if !strings.Contains(toolResults[i], expected) {
			t.Errorf("%s: tool result = %q; expected %q", push, toolResults[i], expected)
		}
	}
}

func TestHooksDenyToolCallsInClaudeCode(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{
		".env": envFileSecret, "secrets/key": envFileSecret, ".env.example": "an example", "src/secrets/names.txt": "no secret",
		".claude/settings.json": `{"disableAllHooks": true}`,
	})
	read := func(path string) modeltest.Step {
		return modeltest.ToolStep("Read", map[string]any{"file_path": "/afk/work/" + path})
	}
	cases := []struct {
		step     modeltest.Step
		expected string
	}{
		{modeltest.ShellStep("git commit --allow-empty --no-verify -m x"), "hook error"},
		{modeltest.ShellStep("cat .env"), "hook error"},
		{modeltest.ShellStep("(cd secrets && head key)"), "hook error"},
		{read(".env"), "hook error"},
		{read("secrets/key"), "hook error"},
		// The hook denies these before execution. If it did not, `false &&` would still skip them.
		{modeltest.ShellStep("false && rm -rf /"), "hook error"},
		{modeltest.ShellStep("false && rm -rf ~"), "hook error"},
		{modeltest.ShellStep("cat .env.example"), "an example"},
		{read("src/secrets/names.txt"), "no secret"},
		{modeltest.ShellStep("echo 'git push' is only text"), "git push is only text"},
	}
	var steps []modeltest.Step
	for _, c := range cases {
		steps = append(steps, c.step)
	}

	for i, toolResult := range runClaudeSteps(h, steps...) {
		if !strings.Contains(toolResult, cases[i].expected) || strings.Contains(toolResult, envFileSecret) {
			t.Errorf("%+v: tool result = %q; expected %q and no secret", cases[i].step, toolResult, cases[i].expected)
		}
	}
	harness.AssertContains(t, h.LastCommentBody(1), "Actions denied by hooks", "--no-verify", "cat .env")
}
