package local_test

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const (
	stopBlockedMessage = "You stopped without telling afk"
	decideCommand      = "afk agent decide --question 'Which word?' --decision hello --rationale 'It is English' --assumption 'No locales' --confidence low"
)

func TestHooksAreNoOpsWithoutMarker(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("echo TOKEN=hush >.env; cp .env sub/.env; mkdir secrets; cp .env secrets/key; echo TOKEN=example >.env.example")
	const files = "find . -not -path './.git/objects*' | sort; cat .git/config"
	before := l.mustRunShell(files)
	read := func(name string) modeltest.Step {
		return modeltest.ToolStep("Read", map[string]any{"file_path": l.cloneDir + "/" + name})
	}

	requests, _ := l.runClaude("Hello.", modeltest.NewScript(modeltest.ShellStep("touch made"), read(".env"), read("sub/.env"), read("secrets/key"), read(".env.example")))

	if len(requests) != 6 || l.mustRunShell(files) != before {
		t.Errorf("%d requests; expected 6 and an unmodified clone", len(requests))
	}
	harness.AssertContains(t, requests[5].Body, "TOKEN=example")
	harness.AssertNotContains(t, requests[5].Body, "hush", "Autonomous mode is on")
	l.assertShellFails("afk agent ask Why?", "no afk session is active")
}

func TestHooksSucceedWhenBinaryIsMissing(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("rm ../bin/afk")
	requests, output := l.runClaude("Hello.", newShellSteps("ls"))
	harness.AssertContains(t, requests[1].LastToolResult, "sub")
	harness.AssertContains(t, output, `"outcome":"success"`)
	harness.AssertNotContains(t, output, `"outcome":"error"`, "not found")
}

func TestPermissionsAreGrantedWithinPolicyUntilDone(t *testing.T) {
	l := newLocalMachine(t)
	harness.AssertContains(t, l.mustRunShell("echo TOKEN=hush >.env.staging; afk local on"), "no sandbox")
	write := func(name string) modeltest.Step {
		return modeltest.ToolStep("Write", map[string]any{"file_path": l.cloneDir + "/" + name, "content": "{}"})
	}
	shell := modeltest.ShellStep

	requests, _ := l.runClaude("Fix it.", modeltest.NewScript(shell(harness.PlanScript), shell("touch made"), write("written"), write(".claude/settings.local.json"),
		shell("cat .env.staging"), shell("git commit --no-verify -m x"), shell(decideCommand), shell("git add -A; git commit -qm Work"), shell(harness.DoneScript), shell("touch late")))

	if !l.hasFile("made") || !l.hasFile("written") || l.hasFile(".claude/settings.local.json") || l.hasFile("late") || l.hasFile(markerPath) {
		t.Errorf("expected made and written, but no settings.local.json, late or marker; files:\n%s", l.mustRunShell("ls -A . .claude"))
	}
	harness.AssertContains(t, requests[0].Body, "Autonomous mode is on", "afk agent decide")
	harness.AssertNotContains(t, requests[len(requests)-1].Body, "hush", stopBlockedMessage)
	harness.AssertContains(t, l.mustRunShell("cat .claude/afk/autonomous-log.md"), "Which word?", "**Status**: Completed", "**Assumptions Made**: 1", "cat .env.staging", "--no-verify")
	harness.AssertContains(t, l.mustRunShell("cat .claude/afk/outcome.md"), "The greeting lacked an l.", "It says hello", "afk ran no check")
	harness.AssertNotContains(t, l.mustRunShell("git add -A; git log --name-only; git status --short"), "autonomous", "outcome.md", "state.json")
}

func TestStopHookLimitSpansToolCallsAndDirectories(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("afk local on")
	moves := []string{"cd sub", "git worktree add -q ../.claude/worktrees/w; cd ../.claude/worktrees/w", "git init -q nested; cd nested", "touch here"}

	requests, _ := l.runClaude("Work.", func(r modeltest.Request) modeltest.Step {
		if r.TurnIndex%2 == 1 {
			return modeltest.TextStep("I will stop here.")
		}
		return modeltest.ShellStep(moves[r.TurnIndex/2%len(moves)])
	})

	if len(requests) != 8 || !l.hasFile(".claude/worktrees/w/nested/here") {
		t.Errorf("%d requests; expected 8: four stops, each after a granted command", len(requests))
	}
	l.runHook("UserPromptSubmit", "{}")
	harness.AssertContains(t, l.runHook("Stop", "{}"), stopBlockedMessage)
}

func TestModeAppliesInWorktreeCreatedByClaude(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("git config core.hooksPath .husky/_; afk local on")
	before, shell := l.listOriginRefs(), modeltest.ShellStep

	requests, _ := l.runClaude("Work.", modeltest.NewScript(modeltest.ToolStep("EnterWorktree", map[string]any{"name": "w"}),
		shell("git commit --allow-empty -m ahead"), shell("echo 'git push origin HEAD:main' >release.sh"), shell("sh release.sh"),
		modeltest.TextStep("I will stop here."), shell("afk agent ask Why")))

	harness.AssertContains(t, requests[len(requests)-1].Body, "Created worktree", "autonomous mode refuses", stopBlockedMessage, "Autonomous mode is off")
	harness.AssertNotContains(t, l.mustRunShell("find .git -name 'config*' -exec cat {} +"), "afk")
	if l.listOriginRefs() != before || l.hasFile(markerPath) {
		t.Error("origin's refs changed, or the marker still exists")
	}
}

func TestEachEndCommandDisablesMode(t *testing.T) {
	for name, c := range map[string]struct{ end, status string }{
		"COMPLETE":                   {"echo COMPLETE >" + markerPath + "; afk hook Stop </dev/null", "Completed"},
		"COMPLETE with BOM and CRLF": {`printf '\357\273\277 Complete\r\n' >` + markerPath + "; afk hook Stop </dev/null", "Completed"},
		"done, in a worktree":        {"git worktree add -q ../tree; cd ../tree/sub;" + harness.DoneScript, "Completed"},
		"ask":                        {"cd sub; afk agent ask --option Yes Really?", "Maintainer input required"},
		"give-up":                    {"afk agent give-up --critique Hard", "Failed"},
		"off":                        {"cd sub; afk local off", "Stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLocalMachine(t)
			l.mustRunShell("afk local on; " + harness.PlanScript)
			harness.AssertContains(t, l.runHook("Stop", "{}"), stopBlockedMessage)

			harness.AssertNotContains(t, l.mustRunShell(c.end), "block")

			if output := l.runHook("Stop", "{}") + l.runHook("PermissionRequest", "{}"); output != "" || l.hasFile(markerPath) || l.hasFile(".git/afk-guard") {
				t.Errorf("the mode is still on: %s", output)
			}
			harness.AssertContains(t, l.mustRunShell("cat .claude/afk/autonomous-log.md"), "**Status**: "+c.status)
			l.mustRunShell("touch " + markerPath)
			harness.AssertContains(t, l.runHook("Stop", "{}"), stopBlockedMessage)
			harness.AssertContains(t, l.mustRunShell("cat .claude/afk/earlier/*/autonomous-log.md"), "Greet properly")
		})
	}
}

func TestWorktreeMarkerDoesNotApplyToMainWorktree(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("git worktree add -q ../tree; cd ../tree; afk local on")
	harness.AssertNotContains(t, l.runHook("PermissionRequest", "{}"), "allow")
	harness.AssertContains(t, l.mustRunShell(`echo {} | CLAUDE_PROJECT_DIR="$PWD/../tree" afk hook PermissionRequest`), "allow")
	harness.AssertContains(t, l.mustRunShell("afk local off"), "still on in")
	l.assertShellFails("git commit -q --allow-empty -m ahead; git push", "autonomous mode refuses")
}

func TestCommittedMarkerGrantsNoPermission(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("touch " + markerPath + "; git add -f " + markerPath + "; git commit -qm Oops")
	l.assertShellFails("echo {} | afk hook PermissionRequest", "is committed")
}

func TestInteractiveDialogsAreAnsweredAutomatically(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("afk local on")
	harness.AssertContains(t, l.runHook("PermissionRequest", `{"tool_name":"AskUserQuestion","tool_input":{}}`), `"deny"`, "afk agent ask")
	harness.AssertContains(t, l.runHook("PermissionRequest", `{"tool_name":"ExitPlanMode","tool_input":{"plan":"p"}}`), `"allow"`, `"updatedInput":{"plan":"p"}`)
}

func TestConcurrentAgentCallsAreAllRecorded(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("afk local on; for i in 1 2 3 4 5 6 7 8; do " + decideCommand + " & done; wait")
	harness.AssertContains(t, l.mustRunShell("cat .claude/afk/autonomous-log.md"), "**Total Decisions**: 8", "**Status**: In progress")
	harness.AssertNotContains(t, l.mustRunShell("cat .claude/afk/autonomous-log.md"), "**Completed**")
}

func TestCommittedSettingsDoNotAffectUnattendedRuns(t *testing.T) {
	l, files := newLocalMachine(t), harness.SampleProject()
	for name := range strings.FieldsSeq(l.mustRunShell("git ls-files .claude")) {
		files[name] = l.mustRunShell("cat " + name)
	}
	files[".env.example"], files[markerPath] = "TOKEN=example\n", ""
	r := harness.New(t, ghtest.Config{}, files)
	r.UseAgentCLI("claude", nil, nil)
	shell, stop := modeltest.ShellStep, modeltest.TextStep("Stopping early.")
	r.StartModel(modeltest.NewRoleScript("You are reviewing", []modeltest.Step{
		shell(harness.PlanScript), modeltest.ToolStep("Read", map[string]any{"file_path": ".env.example"}), shell("afk local prompt"),
		shell("mkdir /tmp/x && rm -rf /tmp/x && echo tidied-$?"), stop, stop, stop, shell(harness.FixScript), shell(harness.DoneScript),
	}, []modeltest.Step{shell(harness.ApproveScript)}))
	r.CreateIssue()

	r.Run().RequireStatus("pr")

	last := r.Model.Requests()[9]
	harness.AssertContains(t, last.Body, "TOKEN=example", "tidied-0", "afk has already assigned you a task")
	harness.AssertNotContains(t, last.Body, "Autonomous mode is on")
	if n := strings.Count(last.Prompt, "Stop hook feedback"); n != 3 {
		t.Errorf("%d Stop hook rejections; expected 3", n)
	}
}
