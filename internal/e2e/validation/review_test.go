package validation_test

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
)

const requireNotesScript = "test -f NOTES || afk agent finding --severity high --file greet.sh --line 1 'It is not documented.'\n"

func TestReviewerReceivesDiffAndItsEditsAreDiscarded(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "")
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"afk agent finding --severity low 'The script has no licence.'\n"+harness.DoneScript,
		printPromptScript+"echo spoilt >greet.sh\n"+
			"afk agent finding --severity low 'A name may be empty.'\n"+
			"afk agent finding --severity medium --file greet.sh --line 1 'echo is not portable.'\n"+harness.ApproveScript)

	run := h.Run().RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "It says helo.", "- It says hello", `+echo hello "$1"`)
	assertFileContains(t, h, "greet.sh", "hello")
	harness.AssertContains(t, getReadyPullBody(t, h), "- **Medium** [`greet.sh:1`](", "/greet.sh#L1): echo is not portable.\n- **Low**: A name may be empty.", "It meets its criterion.",
		"reported by the agent itself**\n\n- **Low**: The script has no licence.")
	harness.AssertContains(t, h.LastCommentBody(1), "**Remediation Cycles**: 0")
}

func TestIncompleteReviewYieldsDraft(t *testing.T) {
	t.Parallel()
	for name, review := range map[string]string{
		"no final call": "echo Looks good.",
		"crash":         harness.ApproveScript + "echo '@maintainer <img src=x>' >&2; exit 1",
		"give-up":       "afk agent give-up --critique 'Too long.'",
		"partial":       "afk agent done --summary 'Fine so far.' --remaining 'The tests.'",
	} {
		t.Run(name, func(t *testing.T) {
			h := newParallelHarness(t, newShellProject(), "")
			h.UseCommandAgent(validFixScript, review)

			h.Run().RequireStatus("draft")

			harness.AssertContains(t, getDraftPullBody(t, h), "The review did not finish", "No second agent reviewed the change")
			harness.AssertNotContains(t, getDraftPullBody(t, h), "@maintainer", "<img", "&amp;")
		})
	}
}

func TestDisabledReviewIsNotedInPull(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "", "AFK_REVIEW=false")
	h.UseCommandAgent(validFixScript, requireNotesScript+harness.ApproveScript)

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, getReadyPullBody(t, h), "No second agent reviewed the change")
}

func TestClaudeResumesConversationToFixFinding(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "")
	h.UseAgentCLI("claude", nil, nil)
	shell := modeltest.ShellStep
	h.StartModel(modeltest.NewRoleScript(fixture.ReviewPromptMarker,
		[]modeltest.Step{shell(validFixScript), modeltest.TextStep("My first turn ends here."), shell("echo 'It greets.' >NOTES\n" + harness.DoneScript)},
		[]modeltest.Step{shell(requireNotesScript + harness.ApproveScript)}))

	h.Run().RequireStatus("pr")

	var resumed, lastReview modeltest.Request
	for _, request := range h.Model.Requests() {
		if strings.Contains(request.Prompt, fixture.ReviewPromptMarker) {
			lastReview = request
		} else if strings.Contains(request.Prompt, remediationPrompt) {
			resumed = request
		}
	}
	harness.AssertContains(t, resumed.Body, "My first turn ends here.", "It is not documented.", "`greet.sh`, line 1")
	harness.AssertContains(t, lastReview.Prompt, "returned for remediation", "It is not documented.")
	harness.AssertNotContains(t, lastReview.Body, "My first turn ends here.")
	harness.AssertContains(t, h.LastCommentBody(1), "a high finding: It is not documented.", "**Remediation Cycles**: 1")
}

func TestRemediationIsBoundedAndUnchangedTreeIsReviewedOnce(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "", "AFK_MAX_ATTEMPTS=1")
	h.UseCommandAgent("echo Working.\n"+validFixScript, "echo Reviewing.\n"+requireNotesScript+harness.ApproveScript)

	run := h.Run().RequireStatus("failed")

	if turns, reviews := strings.Count(run.Stdout, "Working."), strings.Count(run.Stdout, "Reviewing."); turns != 4 || reviews != 1 {
		t.Errorf("%d turns and %d reviews; expected 4 and 1", turns, reviews)
	}
	assertNoPull(t, h)
	harness.AssertContains(t, h.LastCommentBody(1), "It is not documented.", "**Remediation Cycles**: 3", "**Decision**: Reject")
}

func TestRemediationWithoutChangesIsReportedAsNotPassed(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt(remediationPrompt, "true", harness.PlanScript+breakTestScript+harness.DoneScript))

	h.Run().RequireStatus("partial")

	harness.AssertContains(t, getDraftPullBody(t, h), "fails with this change")
	harness.AssertContains(t, h.LastCommentBody(1), "**Re-validation**: Not passed")
}

func TestReviewPromptIncludesQuestionAndAnswer(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "")
	h.UseCommandAgent(branchOnPrompt("Take 2.", validFixScript, "afk agent ask --option hi --option hello 'Which word?'"), printPromptScript+harness.ApproveScript)
	h.Run().RequireStatus("needs-human")
	h.Maintainer.AddComment(1, "Take 2.")

	harness.AssertContains(t, h.Run().RequireStatus("pr").Stdout, "Take 2.", "Which word?", "2. hello")
}
