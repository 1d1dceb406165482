package followup_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
)

const (
	fixedGreeting       = `echo hello "$1"`
	exclamationGreeting = `echo hello "$1"!`
	maintainerGreeting  = `echo hello dear "$1"`
	mergedGreeting      = `echo hello dear "$1"!`

	resolveConflictScript = "cat greet.sh; echo '" + mergedGreeting + "' >greet.sh\n"
)

func newFeedbackScenario(t *testing.T, env ...string) scenario {
	t.Helper()
	s := newOpenPullScenario(t, env...)
	s.Maintainer.AddComment(pullNumber, "Warmer, please.")
	return s
}

func TestUserCommitsBeforeAndDuringRunArePreserved(t *testing.T) {
	s := newFeedbackScenario(t)
	s.Maintainer.CommitFiles(workBranch, "Before", fileMap{"before": "1"})
	var concurrentCommit string

	run := s.runWithConcurrentAction(func() { concurrentCommit = s.Maintainer.CommitFiles(workBranch, "During", fileMap{"during": "2"}) }, "test -e before && "+addExclamationScript+doneScript).RequireStatus("pr")

	s.assertParents(concurrentCommit)
	s.assertFiles(fileMap{"before": "1", "during": "2", "greet.sh": exclamationGreeting})
	harness.AssertContains(t, run.Stdout, "the checks run again")
	harness.AssertContains(t, s.getPull().Body, s.getBranchTip()[:7], "`during`")
}

func TestConflictingConcurrentCommitIsResolvedNextIteration(t *testing.T) {
	s := newFeedbackScenario(t)
	var concurrentCommit string

	s.runWithConcurrentAction(func() {
		concurrentCommit = s.Maintainer.CommitFiles(workBranch, "Dear", fileMap{"greet.sh": maintainerGreeting + "\n"})
	}, addExclamationScript+addNoteScript+doneScript).RequireStatus("partial")

	assertEqual(t, "the tip", s.getBranchTip(), concurrentCommit)
	assertEqual(t, "comments, with no reply yet", len(s.getPull().Comments), 1)

	run := s.runWithScript(resolveConflictScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "<<<<<<<", "Warmer, please.")
	s.assertParents(concurrentCommit)
	s.assertFiles(fileMap{"greet.sh": mergedGreeting, "NOTES": "more"})
	assertEqual(t, "comments", len(s.getPull().Comments), 2)
	s.assertIdle()
}

func TestPullClosedDuringRunIsNotUpdated(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(scenario)
		outcome string
	}{
		"merged":         {func(s scenario) { assertEqual(s.t, "merging", s.Maintainer.MergePull(pullNumber), nil) }, "merged"},
		"branch deleted": {func(s scenario) { s.Maintainer.DeleteBranch(workBranch) }, "closed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFeedbackScenario(t)
			var tipAtClose string

			s.runWithConcurrentAction(func() { c.end(s); tipAtClose = s.getBranchTip() }, addExclamationScript+doneScript).RequireStatus("idle")

			assertEqual(t, "the tip", s.getBranchTip(), tipAtClose)
			assertEqual(t, "comments", len(s.RequireSinglePull().Comments), 1)
			s.assertResolved(c.outcome == "closed")
			s.findEpisode(c.outcome)
		})
	}
}

func TestBaseConflictIsMergedNextIteration(t *testing.T) {
	s := newIssueScenario(t)
	start := s.GitHub.BranchTip("main")
	var base string

	s.runWithConcurrentAction(func() {
		base = s.Maintainer.CommitFiles("main", "Dear", fileMap{"greet.sh": maintainerGreeting + "\n", ".github/CODEOWNERS": "* @maintainer"})
	}, harness.FixScript+addExclamationScript+doneScript).RequireStatus("pr")

	s.assertParents(start)
	first := s.getBranchTip()

	run := s.runWithScript(resolveConflictScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "<<<<<<<", maintainerGreeting, exclamationGreeting)
	s.assertParents(first, base)
	s.assertFiles(fileMap{"greet.sh": mergedGreeting, ".github/CODEOWNERS": "* @maintainer"})
	harness.AssertNotContains(t, s.getPull().Body+s.LastCommentBody(issueNumber), "CODEOWNERS") // the base changed it, not the agent
	s.assertIdle()
	s.requireNoError(s.Maintainer.MergePull(pullNumber))
}

// newConflictScenario returns a scenario whose base branch has changed the line that afk fixed.
func newConflictScenario(t *testing.T, env ...string) (s scenario, base string) {
	t.Helper()
	s = newOpenPullScenario(t, env...)
	return s, s.Maintainer.CommitFiles("main", "Dear", fileMap{"greet.sh": maintainerGreeting + "\n"})
}

func TestConflictMarkersAreNeverPublished(t *testing.T) {
	s, base := newConflictScenario(t)
	before := s.getBranchTip()

	s.SetEnv("AFK_VERIFY=true") // so that only the gate can reject the markers
	s.runWithScript(addNoteScript + doneScript).RequireStatus("needs-human")

	assertEqual(t, "the tip", s.getBranchTip(), before)
	harness.AssertContains(t, s.LastCommentBody(issueNumber), "conflict markers")
	s.assertIdle()

	s.SetEnv("AFK_VERIFY=")
	s.Maintainer.AddComment(issueNumber, "Keep both.")
	s.runWithScript(resolveConflictScript + doneScript).RequireStatus("pr")

	s.assertParents(before, base)
	s.assertFiles(fileMap{"greet.sh": mergedGreeting})
}

func TestCommitDuringConflictResolutionIsPreserved(t *testing.T) {
	s, base := newConflictScenario(t)
	var concurrentCommit string
	s.runWithConcurrentAction(func() { concurrentCommit = s.Maintainer.CommitFiles(workBranch, "During", fileMap{"NOTES": "mine\n"}) }, resolveConflictScript+addNoteScript+doneScript).RequireStatus("partial")

	s.runWithScript("echo ours >NOTES\n" + doneScript).RequireStatus("pr") // the first conflict stays resolved

	s.assertParents(concurrentCommit, base)
	s.assertFiles(fileMap{"greet.sh": mergedGreeting, "NOTES": "ours"})
}
