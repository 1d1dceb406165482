package followup_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const workflowPath = ".github/workflows/ci.yml"

func (s scenario) setBranchRules(rules ...ghtest.Rule) {
	s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.Rules = rules })
}

func TestPushRejectedForStaleWorkflowIsReappliedOnBase(t *testing.T) {
	runWithStaleWorkflow := func(t *testing.T, change fileMap) (s scenario, run *harness.JobRun) {
		s = newIssueScenario(t)
		s.Maintainer.CommitFiles("main", "Add CI", fileMap{workflowPath: "on: push"})
		s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.RejectStaleWorkflows = true })
		return s, s.runWithConcurrentAction(func() { s.Maintainer.CommitFiles("main", "Change CI", change) }, harness.FixScript+addExclamationScript+doneScript)
	}
	t.Run("base is merged", func(t *testing.T) {
		s, run := runWithStaleWorkflow(t, fileMap{workflowPath: "on: pull_request"})

		run.RequireStatus("pr")
		s.assertParents(s.GitHub.BranchTip("main"))
		s.assertFiles(fileMap{workflowPath: "on: pull_request", "greet.sh": exclamationGreeting})
		harness.AssertNotContains(t, s.getPull().Body, workflowPath)
	})
	t.Run("the base conflicts", func(t *testing.T) {
		s, run := runWithStaleWorkflow(t, fileMap{workflowPath: "on: pull_request", "greet.sh": maintainerGreeting + "\n"})
		run.RequireStatus("partial")

		s.runWithScript(resolveConflictScript + doneScript).RequireStatus("pr")

		s.assertFiles(fileMap{workflowPath: "on: pull_request", "greet.sh": mergedGreeting, "tests/hello_test.sh": "sh greet.sh | grep -q hello"})
	})
	t.Run("push is still rejected", func(t *testing.T) {
		s := newIssueScenario(t, "AFK_BASE=release")
		s.Maintainer.CommitFiles("release", "Its own CI", fileMap{workflowPath: "on: push"})
		s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.RejectStaleWorkflows = true })

		s.Run().RequireStatus("needs-human")

		harness.AssertContains(t, s.LastCommentBody(issueNumber), "may not change workflows", "git apply", "+"+fixedGreeting)
		assertEqual(t, "the tip", s.getBranchTip(), "")
		s.assertIdle()
	})
}

// newRejectedPushScenario returns a scenario whose follow-up push was rejected by a branch rule. Later agents give up immediately.
func newRejectedPushScenario(t *testing.T) scenario {
	t.Helper()
	s := newFeedbackScenario(t)
	s.setBranchRules(ghtest.Rule{Type: "update", BranchPattern: "afk/**"})
	s.runWithScript(addExclamationScript + doneScript).RequireStatus("error")
	s.setAgentScript("afk agent give-up --critique 'The work was done already.'")
	return s
}

func TestRejectedPushIsRetriedWithoutAgent(t *testing.T) {
	s := newRejectedPushScenario(t)
	before := s.getBranchTip()
	harness.AssertNotContains(t, s.Run("--issue=1").RequireStatus("error").Stdout, "Working on")
	harness.AssertContains(t, s.LastCommentBody(issueNumber), "Exempt `afk/**`", "Cannot update this protected ref", "refs/afk/saved/1/")
	s.AssertLabels(issueNumber, "afk", "afk:review")

	s.setBranchRules()
	harness.AssertNotContains(t, s.Run("--issue=1").RequireStatus("pr").Stdout, "Working on")

	s.assertParents(before)
	s.assertFiles(fileMap{"greet.sh": exclamationGreeting})
	harness.AssertContains(t, s.runGit("log", "-1", workBranch), "Fixes #1")
	harness.AssertContains(t, s.getPull().Body, s.getBranchTip()[:7])
	assertEqual(t, "comments", len(s.getPull().Comments), 2)
	s.assertIdle()
}

func TestSignCommitsSatisfiesSignatureRule(t *testing.T) {
	const submodule = "1111111111111111111111111111111111111111"
	s := newIssueScenario(t)
	s.setBranchRules(ghtest.Rule{Type: "required_signatures"})

	s.runWithScript(harness.FixScript + "chmod +x greet.sh; ln -s greet.sh hello\n" + doneScript).RequireStatus("error")

	harness.AssertContains(t, s.LastCommentBody(issueNumber), "verified signatures", "sign-commits: true")

	s.SetEnv("AFK_SIGN_COMMITS=true")
	harness.AssertNotContains(t, s.Run("--issue=1").RequireStatus("pr").Stdout, "Working on")

	first := s.getBranchTip()
	assertEqual(t, "verified", s.GitHub.IsVerified(first), true)
	harness.AssertContains(t, s.runGit("ls-tree", "--format=%(objectmode) %(path)", first), "100755 greet.sh", "120000 hello")
	harness.AssertContains(t, s.getPull().Body, first[:7])

	// An agent may not update a submodule, so the update must come from merging the base branch.
	base := s.Maintainer.CommitFiles("main", "Dear", fileMap{"greet.sh": maintainerGreeting + "\n", "vendor/lib": ghtest.SubmodulePrefix + submodule})
	s.runWithScript(resolveConflictScript + doneScript).RequireStatus("pr")

	s.assertParents(first, base)
	assertEqual(t, "verified", s.GitHub.IsVerified(s.getBranchTip()), true)
	assertEqual(t, "the submodule", s.runGit("rev-parse", workBranch+":vendor/lib"), submodule)
}
