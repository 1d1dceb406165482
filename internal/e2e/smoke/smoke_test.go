// Package smoke_test tests the path from a labeled issue to a pull request.
package smoke_test

import (
	"slices"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

func TestLabeledIssueBecomesPullRequest(t *testing.T) {
	for _, agent := range []string{"command", "claude", "codex"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, harness.SampleProject())
			if agent != "command" {
				h.UseAgentCLI(agent, []string{harness.PlanScript, harness.FixScript, harness.DoneScript}, []string{harness.ApproveScript})
			}
			n := h.CreateIssue()

			run := h.Run().RequireStatus("pr")

			pull := h.RequireSinglePull()
			if pull.Draft || pull.Branch != "afk/1-fix-the-greeting" || !slices.Equal(pull.Reviewers, []string{"maintainer"}) {
				t.Errorf("pull request = %+v; expected it ready, on the work branch, with the maintainer as reviewer", pull)
			}
			harness.AssertContains(t, pull.Body, "Fixes #1", "fail without the change", "make -B test")
			harness.AssertContains(t, h.LastCommentBody(n), "Pull request #2 is ready", "Total Decisions")
			h.AssertLabels(n, "afk", "afk:review")
			if requests := h.GitHub.Requests(ghtest.Request.IsAPI); len(requests) > 14 || !run.EndsWithSentinel() {
				t.Errorf("finished = %v, requests = %v; expected true and at most 14 requests", run.EndsWithSentinel(), requests)
			}

			writes := len(h.GitHub.Requests(ghtest.IsWrite))
			if run := h.Run().RequireStatus("idle"); !run.EndsWithSentinel() || len(h.GitHub.Requests(ghtest.IsWrite)) != writes {
				t.Errorf("the second run made a write request or omitted the sentinel")
			}
		})
	}
}
