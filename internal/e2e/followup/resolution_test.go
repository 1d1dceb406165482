package followup_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func (s scenario) assertResolved(issueOpen bool) {
	s.t.Helper()
	s.Run().RequireStatus("idle")
	s.AssertLabels(issueNumber, "afk")
	s.AssertLabels(pullNumber)
	assertEqual(s.t, "the issue is open", s.GitHub.Issue(issueNumber).Open, issueOpen)
}

func TestMergeRecordsRewardAndReviewComments(t *testing.T) {
	s := newOpenPullScenario(t)
	s.Maintainer.AddReview(pullNumber, "CHANGES_REQUESTED", "", ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "Greetings end with an exclamation mark here."})
	s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")
	s.requireNoError(s.Maintainer.MergePull(pullNumber))
	s.Maintainer.DeleteBranch(workBranch)

	s.assertResolved(false)

	e := s.findEpisode("merged")
	assertEqual(t, "reward exceeds the unmerged reward of 0.8", e.Reward > 0.8, true)
	assertEqual(t, "the review", e.Review, "greet.sh: Greetings end with an exclamation mark here.")
	s.assertIdle()

	s.Maintainer.CreateIssue("Fix the evening greeting", "It says helo too.", "afk")
	harness.AssertContains(t, s.Run("--dry-run").Stdout, "Greetings end with an exclamation mark here.")
}

func TestMergeToNonDefaultBaseClosesIssue(t *testing.T) {
	s := newIssueScenario(t, "AFK_BASE=develop")
	s.Maintainer.SetBranch("develop", "main")
	s.Run().RequireStatus("pr")
	s.Maintainer.AddComment(pullNumber, "Should it shout?")
	s.runWithScript("afk agent ask 'How loud?'").RequireStatus("needs-human")
	s.requireNoError(s.Maintainer.MergePull(pullNumber)) // without an answer

	s.assertResolved(false)
}

func TestMergedPartialPullContinuesInNewPull(t *testing.T) {
	s := newIssueScenario(t)
	s.runWithScript(harness.FixScript + "afk agent done --summary 'The spelling.' --remaining 'The punctuation.'").RequireStatus("partial")
	s.Maintainer.SetDraft(pullNumber, false)
	s.requireNoError(s.Maintainer.MergePull(pullNumber))

	run := s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "The punctuation.")
	s.assertParents(s.GitHub.BranchTip("main"))
	harness.AssertContains(t, s.GitHub.Pull(3).Body, "Fixes #1")
	s.AssertLabels(issueNumber, "afk", "afk:review")
	s.AssertLabels(pullNumber)
}

func TestPullIsTrackedAfterCloseOptionClosesIssue(t *testing.T) {
	s := newFeedbackScenario(t, "AFK_CLOSE=pr")
	assertEqual(t, "the issue is open", s.GitHub.Issue(issueNumber).Open, false)

	s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	s.assertFiles(fileMap{"greet.sh": exclamationGreeting})
	s.requireNoError(s.Maintainer.MergePull(pullNumber))
	s.assertResolved(false)
	harness.AssertContains(t, s.findEpisode("merged").Review, "Warmer, please.")
}

func TestPullClosedUnmergedRequiresNewLabel(t *testing.T) {
	s := newOpenPullScenario(t)
	s.Maintainer.AddComment(pullNumber, "We keep the typo, and document it.")
	s.GitHub.User("passer-by").AddComment(pullNumber, "Outside words.")
	s.Maintainer.CloseIssue(pullNumber)
	rejected := s.getBranchTip()

	s.assertResolved(true)

	harness.AssertContains(t, s.LastCommentBody(issueNumber), "closed without merging")
	e := s.findEpisode("closed")
	assertEqual(t, "the reward", e.Reward, 0)
	assertEqual(t, "the review", e.Review, "Closed unmerged. We keep the typo, and document it.")
	s.Maintainer.AddComment(issueNumber, "A pity.")
	s.assertIdle()

	s.Maintainer.RemoveLabels(issueNumber, "afk")
	s.Maintainer.AddLabels(issueNumber, "afk")
	run := s.runWithScript(addNoteScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "We keep the typo")
	s.assertParents(rejected)
	s.assertFiles(fileMap{"NOTES": "more", "greet.sh": `echo helo "$1"`, "tests/hello_test.sh": ""})
	if old, second := s.getPull(), s.GitHub.Pull(3); old.Open || !second.Open || len(second.Comments) > 0 {
		t.Errorf("old pull request open = %v, new = %+v; expected false, and a new open one without comments", old.Open, second)
	}
}

func TestQuestionDoesNotRestoreAbandonedWork(t *testing.T) {
	s := newOpenPullScenario(t, "AFK_MAX_ATTEMPTS=1")
	s.Maintainer.AddComment(pullNumber, "Warmer, please.")
	s.UseCommandAgent(addExclamationScript+"exit 127", harness.ApproveScript) // command not found
	s.Run().RequireStatus("error")
	s.Maintainer.CloseIssue(pullNumber)
	s.assertResolved(true)
	s.Maintainer.RemoveLabels(issueNumber, "afk")
	s.Maintainer.AddLabels(issueNumber, "afk")
	s.runWithScript("afk agent ask 'Only a note, then?'").RequireStatus("needs-human")
	s.Maintainer.AddComment(issueNumber, "Only a note.")

	s.runWithScript(addNoteScript + doneScript).RequireStatus("pr")

	s.assertFiles(fileMap{"NOTES": "more", "greet.sh": `echo helo "$1"`, "tests/hello_test.sh": ""})
}

func TestReopenedPullIsTrackedAgain(t *testing.T) {
	s := newOpenPullScenario(t)
	s.Maintainer.CloseIssue(pullNumber)
	s.assertResolved(true)
	s.Maintainer.ReopenIssue(pullNumber)

	s.Run().RequireStatus("idle")

	s.AssertLabels(issueNumber, "afk", "afk:review")
	s.AssertLabels(pullNumber, "afk:review")

	s.Maintainer.AddComment(pullNumber, "Warmer, please.")
	s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")
	s.requireNoError(s.Maintainer.MergePull(s.RequireSinglePull().Number))
	s.assertResolved(false)
	s.findEpisode("merged")
}
