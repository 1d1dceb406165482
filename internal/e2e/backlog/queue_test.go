package backlog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestQueueOrdersByFeedbackEventAndPriority(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	asked, reviewed := b.createIssue("", "P3"), b.createIssue("", "P4")
	b.setAgentScriptFunc(func(n int) string { return map[int]string{asked: askScript, reviewed: doneScript}[n] })
	b.Run("--loop")
	b.setAgentScript(doneScript)
	b.Maintainer.AddComment(asked, "Say hello.")
	b.Maintainer.AddComment(b.RequireSinglePull().Number, "Add one more line.")
	older, event, urgent := b.createIssue(""), b.createIssue("", "P4"), b.createIssue("", "priority: critical")

	run := b.PrepareCommand("run", "--loop")
	run.Env = append(run.Env, "GITHUB_EVENT_NAME=issues")
	run.WithEvent(`{"issue": {"number": %d}}`, event)
	var listed []int
	for _, row := range b.listQueue() {
		listed = append(listed, row.Issue)
	}
	run.Start().Wait().RequireStatus("pr")

	if expected := []int{reviewed, asked, urgent, older, event}; !slices.Equal(listed, expected) || !run.EndsWithSentinel() {
		t.Errorf("afk queue = %v; expected %v; finished = %v", listed, expected, run.EndsWithSentinel())
	}
	b.assertTurnIssues(asked, reviewed, reviewed, asked, event, urgent, older)
}

func TestQueueReportsBlockingReasons(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	b.Maintainer.CreateIssue("Open", "")
	b.Maintainer.CloseIssue(b.Maintainer.CreateIssue("Closed", ""))
	b.GitHub.SetExternalIssue("acme/parts", 7, true)
	var expected []queueEntry
	add := func(reason, body string) int {
		expected = append(expected, queueEntry{Issue: b.createIssue(body), Ready: reason == "it is new", Reason: reason})
		return expected[len(expected)-1].Issue
	}
	add("it is new", "Like #1, but bigger.")
	add("it is new", "Blocked by #2")
	add("blocked by #1", "blocked BY #1")
	add("blocked by #1", "**Depends on:** #2, #1")
	add("blocked by #1", "## Blocked by\r\n\r\n- #2\r\n- #1\r\n\r\n## Notes\r\n\r\n- #3\r\n")
	add("blocked by #1", "Depends on "+b.GitHub.URL+"/acme/widgets/issues/1")
	add("blocked by acme/parts#7", "Blocked by acme/parts#7")
	b.Maintainer.AddBlocker(add("blocked by #1", ""), 1)
	b.Maintainer.AddSubIssue(add("blocked by #3", ""), 3)
	add("blocked in a cycle, #12 → #13 → #12; remove one of these dependencies", "Blocked by #13")
	b.Maintainer.AddBlocker(add("blocked in a cycle, #13 → #12 → #13; remove one of these dependencies", ""), 12)
	add("blocked by #12", "Blocked by #12")

	if diff := cmp.Diff(expected, b.listQueue()); diff != "" {
		t.Error(diff)
	}
	harness.AssertContains(t, b.RunCommand("queue").Stdout, "#3   ready    Change it  it is new\n", "#5   waiting  Change it  blocked by #1\n")
	if b.countWrites() > 0 {
		t.Error("afk queue made a write request")
	}

	run := b.Run("--loop").RequireStatus("pr")
	b.assertTurnIssues(3, 4)
	harness.AssertContains(t, run.ReadSummary(), "blocked in a cycle", "blocked by")
	if !run.EndsWithSentinel() {
		t.Error("sentinel is missing although only blocked issues remain")
	}
}

func TestQueueCommandReportsEmptyQueue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	harness.AssertContains(t, b.RunCommand("queue").Stdout, "The queue is empty.")
	harness.AssertContains(t, b.RunCommand("queue", "--json").Stdout, "[]")
}

func TestClosingBlockerUnblocksDependentIssue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	second, first := b.createIssue("Depends on #2"), b.createIssue("")

	if run := b.Run("--close", "pr").RequireStatus("pr"); run.EndsWithSentinel() || run.ReadOutputs()["remaining"] != "1" {
		t.Errorf("finished = %v, outputs = %v; expected false and remaining=1", run.EndsWithSentinel(), run.ReadOutputs())
	}
	b.Run().RequireStatus("pr")
	b.assertTurnIssues(first, second)
}

func TestAllFlagSelectsUnlabeledIssuesByTrustedAuthors(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	b.GitHub.User("stranger").CreateIssue("Change it", "")
	n := b.Maintainer.CreateIssue("Change it", "")
	b.assertIdle()

	b.Run("--all", "--loop").RequireStatus("pr")

	b.assertTurnIssues(n)
	b.AssertLabels(n, "afk:review")
	b.assertIdle("--all")
}

func TestRepeatedIssueFlagRestrictsQueue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	b.createIssues(3)

	run := b.Run("--issue", "3", "--issue", "2", "--issue", "3", "--issue", "99", "--loop").RequireStatus("pr")

	b.assertTurnIssues(2, 3)
	harness.AssertContains(t, run.Stdout, "#99 is waiting: there is no such issue")
}

func TestLoopStopsAtIterationLimitOrJobTimeout(t *testing.T) {
	t.Parallel()
	for flags, expected := range map[string]int{
		"--loop --max-iterations 2":            2,
		"--loop --timeout 1h --job-timeout 1h": 1,
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			issues := b.createIssues(3)

			run := b.Run(strings.Fields(flags)...).RequireStatus("pr")

			b.assertTurnIssues(issues[:expected]...)
			if remaining := 3 - expected; run.ReadOutputs()["remaining"] != fmt.Sprint(remaining) || run.EndsWithSentinel() != (remaining == 0) {
				t.Errorf("finished = %v, outputs = %v; expected the sentinel only with remaining=0", run.EndsWithSentinel(), run.ReadOutputs())
			}
			if strings.Contains(flags, "job-timeout 1h") {
				harness.AssertContains(t, run.ReadSummary(), "could exceed job-timeout")
			}
		})
	}
}

func TestSentinelOmittedWhenIssueIsLabeledDuringRun(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	b.createIssue("")
	b.setAgentScriptFunc(func(int) string { b.createIssue(""); return doneScript })

	if run := b.Run().RequireStatus("pr"); run.EndsWithSentinel() {
		t.Error("the sentinel was printed")
	}
}

func TestPartialWorkEscalatesAfterFiveContinuations(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	b.setAgentScript(partialScript)
	if b.Run().RequireStatus("partial").EndsWithSentinel() {
		t.Error("the sentinel was printed although partial work remains")
	}

	b.Run("--loop").RequireStatus("needs-human")
	b.assertTurnIssues(n, n, n, n, n, n)
	b.assertIdle()

	b.setAgentScript(doneScript)
	b.Maintainer.AddComment(n, "Go on.")
	b.Run().RequireStatus("pr")
	b.AssertLabels(n, "afk", "afk:review")
}

func TestRelabelingRestartsFailedIssue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	failing, other := b.createIssue(""), b.createIssue("")
	b.setAgentScriptFunc(func(n int) string { return map[int]string{failing: giveUpScript, other: doneScript}[n] })
	if run := b.Run("--loop", "--max-attempts", "1"); run.ExitCode != 1 || !run.EndsWithSentinel() {
		t.Errorf("exit code = %d, finished = %v; expected 1, true", run.ExitCode, run.EndsWithSentinel())
	}
	b.AssertLabels(failing, "afk", "afk:failed")
	b.assertIdle()

	b.setAgentScript(doneScript)
	b.Maintainer.RemoveLabels(failing, "afk")
	b.Maintainer.AddLabels(failing, "afk")
	b.Run().RequireStatus("pr")

	b.assertTurnIssues(failing, other, failing)
	b.AssertLabels(failing, "afk", "afk:review")
}

func TestRequestCountIsBoundedWithThousandIssues(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	b.createIssues(600)
	urgent := b.createIssue("", "P0")
	b.createIssues(399)

	run := b.Run().RequireStatus("pr")

	b.assertTurnIssues(urgent)
	requests := b.GitHub.Requests(ghtest.Request.IsAPI)
	t.Logf("%d requests and %d points", len(requests), b.GitHub.GraphQLPoints())
	if len(requests) > 25 || run.ReadOutputs()["remaining"] != "999" {
		t.Errorf("remaining = %s, requests = %v; expected 999 and at most 25 requests", run.ReadOutputs()["remaining"], requests)
	}
}

func TestRequestCountIsBoundedForOneIssue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	for _, loop := range []string{"false", "true"} { // the second run also has an open pull request to check
		b.createIssue("")
		before := len(b.GitHub.Requests(ghtest.Request.IsAPI))

		run := b.Run("--loop=" + loop).RequireStatus("pr")

		requests := b.GitHub.Requests(ghtest.Request.IsAPI)[before:]
		if len(requests) > 14 || !run.EndsWithSentinel() {
			t.Errorf("finished = %v, requests = %v; expected true and at most 14 requests", run.EndsWithSentinel(), requests)
		}
	}
}
