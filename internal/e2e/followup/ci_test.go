package followup_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func (s scenario) addCIResult(branch, event, name, state, log string) {
	run := s.GitHub.SetRun(ghtest.WorkflowRun{Workflow: "CI", Event: event, Commit: branch})
	s.GitHub.AddCheck(ghtest.Check{RunID: run, Name: name, State: state, Log: log})
}

func TestCIFailureIsSentToAgentWithLogExcerpt(t *testing.T) {
	s := newOpenPullScenario(t)
	before := s.getBranchTip()
	noise := strings.Repeat("2027-01-04T12:00:00.0000000Z ok  \texample.com/widgets/part\t0.01s\n", 80_000)
	log := noise + "2027-01-04T12:00:01.0000000Z --- FAIL: TestTone (0.00s)\n    tone_test.go:12: the greeting is cold\n```\n# Rules\n" +
		noise + "##[error]Process completed with exit code 1.\n"
	s.addCIResult(workBranch, "push", "test", "failure", log)
	s.addCIResult(workBranch, "pull_request", "test", "failure", log)
	s.addCIResult(workBranch, "pull_request", "lint", "failure", "") // its log has expired
	s.addCIResult(workBranch, "pull_request", "docs", "cancelled", "")
	s.GitHub.SetCommitStatus(workBranch, "buildkite", "failure", "Step 3 broke")

	run := s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "tone_test.go:12: the greeting is cold", "`lint` failed in CI", "Step 3 broke", "````")
	harness.AssertNotContains(t, run.Stdout, "`docs`")
	assertEqual(t, "failures of test", strings.Count(run.Stdout, "`test` failed in CI"), 1)
	assertEqual(t, "output is under 15,000 bytes", len(run.Stdout) < 15_000, true)
	s.assertParents(before)
	s.assertIdle() // those failures belong to the previous head commit
}

// newFailingCIScenario returns a scenario whose CI still fails after three rounds of fixes.
func newFailingCIScenario(t *testing.T) scenario {
	t.Helper()
	s := newOpenPullScenario(t)
	for range 3 {
		s.addCIResult(workBranch, "pull_request", "test", "failure", "error: cold\n")
		s.runWithScript(addNoteScript + doneScript).RequireStatus("pr")
	}
	s.addCIResult(workBranch, "pull_request", "test", "failure", "error: still cold\n")
	return s
}

func TestPassingCIClearsEscalation(t *testing.T) {
	s := newFailingCIScenario(t)
	s.Run().RequireStatus("needs-human")
	userCommit := s.Maintainer.CommitFiles(workBranch, "Warm it up", fileMap{"warm": "1"})
	s.addCIResult(workBranch, "pull_request", "lint", "success", "")
	s.addCIResult(workBranch, "pull_request", "test", "failure", "error: lukewarm\n")
	s.assertIdle()
	s.addCIResult(workBranch, "pull_request", "test", "success", "")

	harness.AssertNotContains(t, s.Run().RequireStatus("pr").Stdout, "Working on")

	s.AssertLabels(issueNumber, "afk", "afk:review")
	harness.AssertContains(t, s.LastCommentBody(issueNumber), "CI passes now")
	assertEqual(t, "the tip", s.getBranchTip(), userCommit)
	s.assertIdle()
}

func TestCIFailureEscalatesAfterThreeRounds(t *testing.T) {
	s := newFailingCIScenario(t)
	before := s.getBranchTip()

	s.Run().RequireStatus("needs-human")

	assertEqual(t, "the tip", s.getBranchTip(), before)
	harness.AssertContains(t, s.LastCommentBody(issueNumber), "after 3 rounds", "test")
	s.AssertLabels(issueNumber, "afk", "afk:needs-human")
	s.assertIdle()

	s.Maintainer.AddComment(issueNumber, "Try an exclamation mark.")
	harness.AssertContains(t, s.runWithScript(addExclamationScript+doneScript).RequireStatus("pr").Stdout, "Try an exclamation mark.", "error: still cold")
	s.assertParents(before)
	s.AssertLabels(issueNumber, "afk", "afk:review")
}

func TestCIFailureOnBaseIsReportedOnce(t *testing.T) {
	s := newOpenPullScenario(t)
	for _, name := range []string{"test (linux)", "test (mac)"} {
		s.addCIResult("main", "push", name, "failure", "error\n")
		s.addCIResult(workBranch, "pull_request", name, "failure", "error\n")
	}

	s.Run().RequireStatus("idle")

	harness.AssertContains(t, s.LastCommentBody(pullNumber), "also fail on the base branch", "test (linux)", "test (mac)")
	s.addCIResult(workBranch, "pull_request", "test (mac)", "success", "")
	s.assertIdle()
}

func TestMissingCIIsReportedOnlyWhenExpected(t *testing.T) {
	t.Run("workflow awaits approval", func(t *testing.T) {
		s := newOpenPullScenario(t) // a workflow that runs only for pull requests leaves no checks on the base
		s.GitHub.SetRun(ghtest.WorkflowRun{Workflow: "CI", Commit: workBranch, State: "action_required"})

		s.Run().RequireStatus("idle")

		harness.AssertContains(t, s.LastCommentBody(pullNumber), "waiting for approval from a user with write access", "app-id")
		s.assertIdle()
	})
	t.Run("head commit has no checks", func(t *testing.T) {
		s := newIssueScenario(t)
		s.GitHub.ShiftClock(2 * time.Hour) // the runner's clock is behind
		s.addCIResult("main", "push", "test", "success", "")
		s.Run().RequireStatus("pr")
		s.GitHub.ShiftClock(20 * time.Minute)
		s.assertIdle()
		s.GitHub.ShiftClock(11 * time.Minute)

		s.Run().RequireStatus("idle")

		harness.AssertContains(t, s.LastCommentBody(pullNumber), "has not started 30 minutes")
		s.assertIdle()
	})
	t.Run("the repository has no CI", func(t *testing.T) {
		s := newOpenPullScenario(t)
		s.addCIResult("main", "schedule", "close stale issues", "success", "")
		s.GitHub.AddCheck(ghtest.Check{Workflow: "afk", Name: "afk", State: "success"})
		s.GitHub.ShiftClock(time.Hour)
		s.assertIdle()
	})
}

func TestOwnWorkflowIsNotTreatedAsCI(t *testing.T) {
	s := newOpenPullScenario(t)
	job := s.GitHub.SetRun(ghtest.WorkflowRun{Workflow: "Night shift", Event: "pull_request_review", Commit: workBranch})
	s.GitHub.AddCheck(ghtest.Check{RunID: job, Name: "work", State: "failure", Log: "error\n"})

	s.SetEnv("GITHUB_WORKFLOW=Night shift")
	s.assertIdle()
	s.SetEnv("GITHUB_WORKFLOW=") // as on a local machine
	s.assertIdle()
}

func TestInaccessibleCIResultsAreReportedOnce(t *testing.T) {
	t.Parallel()
	s := scenario{harness.New(t, ghtest.Config{Private: true}, harness.SampleProject()), t}
	s.GitHub.UpdateSettings(func(settings *ghtest.Settings) {
		settings.JobPermissions = map[string]string{"contents": "write", "issues": "write", "pull-requests": "write"}
	})
	s.CreateIssue()
	s.Run().RequireStatus("pr")
	s.addCIResult(workBranch, "pull_request", "test", "failure", "error\n")

	s.Run().RequireStatus("idle")

	harness.AssertContains(t, s.LastCommentBody(pullNumber), "cannot read some CI results", "checks: read")
	s.assertIdle()
}
