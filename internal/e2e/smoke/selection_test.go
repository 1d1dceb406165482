package smoke_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func newProjectHarness(t *testing.T) *harness.Harness {
	t.Parallel()
	return harness.New(t, ghtest.Config{}, harness.SampleProject())
}

func TestEventIssuePrecedesOldestIssue(t *testing.T) {
	h := newProjectHarness(t)
	oldest, _, newest := h.CreateIssue(), h.CreateIssue(), h.CreateIssue()

	run := h.PrepareCommand("run").WithEvent(`{"issue": {"number": %d}}`, newest)
	outputs := run.Start().Wait().RequireStatus("pr").ReadOutputs()
	if outputs["issue"] != fmt.Sprint(newest) || outputs["remaining"] != "2" || run.EndsWithSentinel() {
		t.Errorf("outputs = %v, finished = %v; expected the newest issue, remaining=2 and false", outputs, run.EndsWithSentinel())
	}
	if got := h.Run().RequireStatus("pr").ReadOutputs()["issue"]; got != fmt.Sprint(oldest) {
		t.Errorf("second run selected #%s; expected #%d", got, oldest)
	}
}

func TestEmptyQueueCostsOneRequest(t *testing.T) {
	h := newProjectHarness(t)
	h.Maintainer.CreateIssue("Not for afk", "", "bug")
	if run := h.Run().RequireStatus("idle"); !run.EndsWithSentinel() || len(h.GitHub.Requests()) != 1 {
		t.Errorf("finished = %v, requests = %v; expected true and one request", run.EndsWithSentinel(), h.GitHub.Requests())
	}
}

func TestLabelRequiresWriteAccess(t *testing.T) {
	h := newProjectHarness(t)
	h.GitHub.User("triager").GrantRole("triage").CreateIssue("By a triager", "", "afk")
	h.GitHub.User("outsider").CreateIssue("By an issue form", "", "afk")
	h.GitHub.User("gone").GrantRole("write").CreateIssue("By a deleted account", "", "afk")
	h.GitHub.User("gone").DeleteAccount()

	run := h.Run().RequireStatus("idle")

	harness.AssertContains(t, run.Stdout, "triager labelled it without write access")
	if writes := h.GitHub.Requests(ghtest.IsWrite); len(writes) > 0 {
		t.Errorf("writes = %v; expected none", writes)
	}
}

func TestTrustedBotsMatchesOnlyListedBotAccount(t *testing.T) {
	h := newProjectHarness(t)
	h.GitHub.User("helper").CreateIssue("By a person with the bot's bare name", "", "afk")
	h.GitHub.User("other[bot]").CreateIssue("By a bot that is not listed", "", "afk")
	byBot := h.GitHub.User("helper[bot]").CreateIssue("By the listed bot", "", "afk")
	h.Run().RequireStatus("idle")

	run := h.Run("--trusted-bots", "Helper[bot]", "--loop").RequireStatus("pr")

	if h.RequireSinglePull(); run.ReadOutputs()["issue"] != fmt.Sprint(byBot) {
		t.Errorf("selected #%s; expected #%d", run.ReadOutputs()["issue"], byBot)
	}
}

func TestLabelerIsAuthorizedInsteadOfWorkflowActor(t *testing.T) {
	h := newProjectHarness(t)
	h.Maintainer.AddLabels(h.GitHub.User("outsider").CreateIssue("Fix the greeting", "It says helo."), "afk")
	h.SetEnv("GITHUB_ACTOR=unknown[bot]", "GITHUB_EVENT_NAME=schedule")
	h.Run().RequireStatus("pr")
}

func TestRunAcceptsUppercaseLabelAndEmptyBody(t *testing.T) {
	h := newProjectHarness(t)
	n := h.Maintainer.CreateIssue("Fix the greeting", "", "AFK")
	h.Run().RequireStatus("pr")
	h.AssertLabels(n, "AFK", "afk:review")
}

func TestBranchNameIsValidForAnyTitle(t *testing.T) {
	h := newProjectHarness(t)
	expected := map[string]string{
		"fix: a/b..c ~^ [x].lock": "afk/1-fix-a-b-c-x-lock", "？？ :: ...": "afk/2-issue", strings.Repeat("long ", 50): "afk/3-" + strings.Repeat("long-", 7) + "long",
	}
	for _, title := range []string{"fix: a/b..c ~^ [x].lock", "？？ :: ...", strings.Repeat("long ", 50)} {
		h.Maintainer.CreateIssue(title, "", "afk")
	}
	h.Run("--loop").RequireStatus("pr")
	for title, branch := range expected {
		if h.GitHub.BranchTip(branch) == "" {
			t.Errorf("no branch %s for %q", branch, title)
		}
	}
}

func TestDryRunPrintsPromptWithoutWrites(t *testing.T) {
	h := newProjectHarness(t)
	const instructions = "Use tabs.\n\n  <!-- even this stays -->  \n@README.md\n"
	for i := range 6 {
		h.Maintainer.CommitFiles("main", fmt.Sprint("Commit number ", i), map[string]string{"ralph/prompt.md": fmt.Sprint("the second choice ", i), "afk/ralph/prompt.md": instructions})
	}
	n := h.CreateIssue()
	h.Maintainer.AddComment(n, "A writer's remark.")
	h.GitHub.User("outsider").AddComment(n, "An outsider's remark.")
	h.GitHub.User("gone").GrantRole("write").AddComment(n, "A deleted account's remark.")
	h.GitHub.User("gone").DeleteAccount()
	h.UseCommandAgent("echo the agent ran", "")

	run := h.Run("--dry-run").RequireStatus("idle")

	harness.AssertContains(t, run.Stdout, "would pick #1", "working unattended", instructions, "Commit number 5", "Commit number 1", "It says helo.", "A writer's remark.")
	harness.AssertNotContains(t, run.Stdout, "Commit number 0", "the second choice", "outsider's remark", "deleted account's", "the agent ran")
	if writes := h.GitHub.Requests(ghtest.IsWrite); len(writes) > 0 || run.EndsWithSentinel() {
		t.Errorf("writes = %v, finished = %v; expected none, false", writes, run.EndsWithSentinel())
	}
}

func TestIssuesAndCommentsArePaginated(t *testing.T) {
	h := newProjectHarness(t)
	outsider := h.GitHub.User("outsider")
	for range 230 {
		outsider.CreateIssue("Not approved", "", "afk")
	}
	n := h.CreateIssue()
	for i := range 230 {
		h.Maintainer.AddComment(n, fmt.Sprintf("Remark %d.", i))
	}
	h.UseCommandAgent(`grep -c '^Remark' "$AFK_PROMPT_FILE"`+"\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	harness.AssertContains(t, h.Run().RequireStatus("pr").Stdout, "| 230\n")
}
