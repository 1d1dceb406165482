package backlog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// expireBackoff moves the failure of each failing issue a day into the past.
func (b *backlogFixture) expireBackoff(numbers ...int) {
	for _, n := range numbers {
		b.backdateFailure(n, 24*time.Hour)
	}
}

// backdateFailure moves the failure of issue n into the past by elapsed, and reports whether it has one.
func (b *backlogFixture) backdateFailure(n int, elapsed time.Duration) bool {
	ref := fmt.Sprint("refs/afk/tasks/", n)
	if b.resolveRef(ref) == "" {
		return false
	}
	stored := readJSON[struct {
		Version int `json:"version"`
		task.Journal
	}](b, ref, "journal.json")
	if stored.Failure != nil {
		stored.Failure.At = stored.Failure.At.Add(-elapsed)
		data, _ := json.Marshal(stored)
		b.commitFileToRef(ref, "journal.json", string(data))
	}
	return stored.Failure != nil
}

// useModelBeforeScript makes the agent call the model with its prompt's issue number, and exit if the call fails.
func (b *backlogFixture) useModelBeforeScript(script func(modeltest.Request) modeltest.Step) {
	b.StartModel(script)
	b.setAgentScriptFunc(func(n int) string {
		return fmt.Sprintf(`curl -fsS "$ANTHROPIC_BASE_URL/v1/messages" -d '{"messages":[{"role":"user","content":"issue %d"}]}' || exit 1`, n) + "\n" + doneScript
	})
}

func TestPersistentTaskErrorBacksOffThenEscalates(t *testing.T) {
	t.Parallel()
	const bad, good = 1, 2
	for name, c := range map[string]struct {
		inject     func(*backlogFixture)
		turnIssues []int
		cause      string // in the last comment, if one can be posted
	}{
		"the model returns 500": {func(b *backlogFixture) {
			b.useModelBeforeScript(func(r modeltest.Request) modeltest.Step {
				if strings.Contains(r.Prompt, "issue 1") {
					return modeltest.Step{Status: 500, Text: "this conversation only", RetryAfter: "3600"} // too long to retry
				}
				return modeltest.TextStep("Fine.")
			})
		}, []int{bad, good, bad, bad}, "this conversation only"},
		"a ruleset rejects the commit message": {func(b *backlogFixture) {
			b.GitHub.UpdateSettings(func(s *ghtest.Settings) {
				s.Rules = []ghtest.Rule{{Type: "commit_message_pattern", Parameters: map[string]any{"pattern": "Fixes #1"}}}
			})
		}, []int{bad, good}, "Commit message must not contain"},
		"posting a comment returns 404": {func(b *backlogFixture) {
			b.GitHub.FailRequests(ghtest.MatchEndpoint("POST", "/issues/1/comments"), ghtest.Unlimited, ghtest.RESTError(http.StatusNotFound, "Not Found"))
		}, []int{bad, good}, ""},
		"reading the comments fails the batch": {func(b *backlogFixture) {
			b.GitHub.FailRequests(ghtest.MatchGraphQL("issue(number: 1)"), ghtest.Unlimited, ghtest.GraphQLError("NOT_FOUND", "Could not resolve the comments"))
		}, []int{good}, "Could not resolve the comments"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			b.createIssues(2)
			c.inject(b)

			if run := b.Run("--loop"); run.ExitCode != 2 || run.EndsWithSentinel() {
				t.Errorf("exit code = %d, finished = %v; expected 2, false", run.ExitCode, run.EndsWithSentinel())
			}
			b.AssertLabels(good, "afk", "afk:review")
			writeCount := b.countWrites()
			harness.AssertContains(t, b.Run("--loop").RequireStatus("limited").Stdout, "#1 is waiting", " UTC")
			if b.countWrites() != writeCount {
				t.Error("a run during the backoff made a write request")
			}
			b.expireBackoff(bad)
			b.Run().RequireStatus("error")
			b.AssertLabels(bad, "afk")
			b.expireBackoff(bad)
			if run := b.Run(); run.ExitCode != 0 {
				t.Errorf("exit code of the escalating run = %d; expected 0", run.ExitCode)
			}

			b.AssertLabels(bad, "afk", "afk:needs-human")
			if c.cause != "" {
				harness.AssertContains(t, b.LastCommentBody(bad), "Maintainer input required", c.cause)
			}
			b.assertTurnIssues(c.turnIssues...)
			b.assertIdle()
		})
	}
}

func TestFailureOfEveryTaskCountsAgainstNone(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	numbers := b.createIssues(2)
	b.setAgentScript(crashScript)

	for range task.MaxConsecutiveErrors {
		b.Run("--loop").RequireStatus("error")
		b.expireBackoff(numbers...)
	}

	b.assertTurnIssues(1, 2, 1, 2, 1, 2)
	for _, n := range numbers {
		b.AssertLabels(n, "afk")
	}
}

func TestRunOutlastsModelOutage(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	b.useModelBeforeScript(func(modeltest.Request) modeltest.Step {
		if len(b.Model.Requests()) == 1 {
			return modeltest.ErrorStep(529, "Overloaded")
		}
		return modeltest.TextStep("Fine.")
	})

	harness.AssertContains(t, b.Run().RequireStatus("pr").Stdout, "Retrying in")

	b.assertTurnIssues(n)
}

func TestFeedbackWaitsForMergeQueue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	b.Run().RequireStatus("pr")
	pull, other := b.RequireSinglePull(), b.createIssue("")
	b.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.QueuedBranches = []string{pull.Branch} })
	b.Maintainer.AddComment(pull.Number, "Add a line.")

	if run := b.Run("--loop"); run.ExitCode != 0 {
		t.Errorf("exit code = %d; expected 0", run.ExitCode)
	}
	b.AssertLabels(other, "afk", "afk:review")
	for range task.MaxConsecutiveErrors - 1 {
		b.expireBackoff(n)
		harness.AssertContains(t, b.Run().RequireStatus("limited").Stdout, "is in the merge queue; afk retries the push after")
	}
	b.AssertLabels(n, "afk", "afk:review")

	b.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.QueuedBranches = nil })
	b.expireBackoff(n)
	b.Run().RequireStatus("pr")

	b.assertTurnIssues(n, n, other)
	if b.GitHub.BranchTip(pull.Branch) == pull.Head || len(b.listMarkedComments(pull.Number, "queued")) != 1 {
		t.Error("expected a new commit, and one notice about the merge queue")
	}
}

func TestBudgetBoundsAllIterationsUntilMaintainerReplies(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	b.SetEnv("AFK_MAX_BUDGET_USD=2")
	b.StartModel(func(modeltest.Request) modeltest.Step {
		return modeltest.Step{Text: "Fine.", Usage: modeltest.Usage{Output: 50_000}} // $0.75
	})
	const callModel = `curl -fsS "$ANTHROPIC_BASE_URL/v1/messages" -d '{"model":"claude-sonnet-4-5"}' || exit 1` + "\n"
	b.setAgentScript(editScript + callModel + callModel + partialScript)

	b.Run("--loop").RequireStatus("needs-human")

	harness.AssertContains(t, b.LastCommentBody(n), "2.25", "max-budget-usd")
	if work, _ := b.GitHub.ReadFile("afk/1-change-it", "work-1.txt"); strings.Count(work, "\n") != 3 {
		t.Errorf("work file = %q; expected the three edits of both iterations", work)
	}
	b.assertIdle()

	b.Maintainer.AddComment(n, "Go on.")
	b.setAgentScript(callModel + callModel + doneScript)
	b.Run().RequireStatus("pr")
}
