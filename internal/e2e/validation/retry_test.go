package validation_test

import (
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
)

const (
	secondAttemptPrompt = "# Attempt 1 failed"
	firstApproach       = "Replace the script with a fixed greeting"
)

// buildRetryScript returns an agent script that breaks a test in attempt 1 and runs secondAttemptScript in attempt 2.
func buildRetryScript(secondAttemptScript string) string {
	return branchOnPrompt(secondAttemptPrompt, secondAttemptScript,
		buildPlanCommand(firstApproach)+breakTestScript+"echo junk >JUNK; echo junk >~/junk\nafk agent done --summary Done --critique 'Keep the argument.'\n")
}

func TestRetryStartsCleanAndRequiresNewApproach(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), buildRetryScript(printPromptScript+"test -e JUNK -o -e ~/junk && exit 1\n"+
		buildPlanCommand("Replacing the script with fixed greetings, carefully")+harness.DoneScript+
		buildPlanCommand(firstApproach+", but this time keep the name")+harness.FixScript+harness.DoneScript), "AFK_MAX_REMEDIATIONS=0")

	run := h.Run().RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "Critique: Keep the argument.", "`make -B test` failed:", "nearly repeats one that failed", "done needs an accepted plan")
	harness.AssertContains(t, h.LastCommentBody(1), "Retry after attempt 1", "this time keep the name")
	harness.AssertNotContains(t, getReadyPullBody(t, h), "JUNK")
}

func TestRepeatedFailedChangeIsNotRevalidated(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt(secondAttemptPrompt, buildPlanCommand("Hard-code it")+breakTestScript+harness.DoneScript,
		branchOnPrompt(remediationPrompt, "afk agent give-up --critique 'No idea.'", buildPlanCommand(firstApproach)+breakTestScript+harness.DoneScript)), "AFK_MAX_ATTEMPTS=2")

	run := h.Run().RequireStatus("failed")

	_, second, _ := strings.Cut(run.Stdout, "Attempt 2")
	harness.AssertNotContains(t, second, "$ make")
	harness.AssertContains(t, h.LastCommentBody(1), "identical to one that failed", "Output of <code>make -B test</code>")
}

func TestLastAttemptWithChangesIsPushed(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), buildRetryScript("afk agent give-up --critique 'No idea.'"), "AFK_MAX_ATTEMPTS=2", "AFK_MAX_REMEDIATIONS=0")

	h.Run().RequireStatus("failed")

	assertFileContains(t, h, "JUNK", "junk")
	harness.AssertNotContains(t, readTipMessage(h), "Fixes")
}

func TestResumeAfterQuestionDiscardsFailedAttempt(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt("Yes, keep it.", validFixScript, buildRetryScript("afk agent ask 'Keep the name?'")), "AFK_MAX_REMEDIATIONS=0")

	h.Run().RequireStatus("needs-human")
	h.Maintainer.AddComment(1, "Yes, keep it.")
	h.Run().RequireStatus("pr")

	harness.AssertNotContains(t, getReadyPullBody(t, h), "JUNK")
}

func TestIdleAgentFailsAfterMaxAttempts(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "echo Thinking.")

	run := h.Run().RequireStatus("failed")

	if n := strings.Count(run.Stdout, "Thinking."); n != 3*4 {
		t.Errorf("the agent ran %d times; expected 4 turns in each of 3 attempts", n)
	}
	assertNoPull(t, h)
}

func TestRetryRepeatingFailedPlanCountsAsFailedAttempt(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "set -e\n"+harness.PlanScript+breakTestScript+harness.DoneScript, "AFK_MAX_REMEDIATIONS=0")

	h.Run().RequireStatus("failed")

	harness.AssertContains(t, h.LastCommentBody(1), "failed after 3 attempts", "nearly repeats one that failed")
	assertFileContains(t, h, "greet.sh", "echo hello")
}
