package smoke_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// runOnLabelEvent runs afk with the event for labelling issue n, and returns the requests that it made.
func runOnLabelEvent(t *testing.T, h *harness.Harness, n int, status string) []ghtest.Request {
	t.Helper()
	run, before := h.PrepareCommand("run"), len(h.GitHub.Requests())
	run.WithEvent(`{"action": "labeled", "issue": {"number": %d}, "label": {"name": "AFK"}}`, n)
	run.Start().Wait().RequireStatus(status)
	return h.GitHub.Requests()[before:]
}

func countRequests(requests []ghtest.Request, match ghtest.RequestMatcher) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r ghtest.Request) bool { return !match(r) }))
}

func TestJournalPreventsRepeatedWorkWhenLabelsAndCommentsAreDeleted(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	runOnLabelEvent(t, h, n, "pr")
	for _, comment := range h.GitHub.Issue(n).Comments { // nothing on the issue now shows that afk was there
		h.Maintainer.DeleteComment(comment.ID)
	}
	h.Maintainer.RemoveLabels(n, "afk:review")
	h.Maintainer.RemoveLabels(h.RequireSinglePull().Number, "afk:review")
	h.UseCommandAgent("echo the agent ran; exit 1", "")

	runOnLabelEvent(t, h, n, "idle")

	h.AssertLabels(n, "afk", "afk:review")
}

func TestWorkStartsFromCurrentBaseAfterLostLeaseRace(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	h.CreateIssue()
	h.SetEnv("AFK_MAX_PARALLEL=2")
	h.GitHub.BeforeNextRequest(ghtest.IsPush, func() { // another job takes the first issue, and the base moves on
		h.Run()
		h.Maintainer.CommitFiles("main", "Add news", map[string]string{"news": "a"})
	})

	h.Run().RequireStatus("pr")

	if _, err := h.GitHub.ReadFile("afk/2-fix-the-greeting", "news"); err != nil {
		t.Errorf("the work began from the old base: %v", err)
	}
}

func TestBlockedIssueFetchesNoCode(t *testing.T) {
	r := newProjectHarness(t)
	n := r.GitHub.User("outsider").CreateIssue("By an issue form", "", "afk")
	r.Maintainer.CreateIssue("Blocked", fmt.Sprintf("Depends on #%d", n), "afk")
	// With no journal to bring, a fetch ends after it has listed the refs.
	if got := countRequests(runOnLabelEvent(t, r, n, "idle"), func(r ghtest.Request) bool { return r.Kind == ghtest.Git }); got != 2 {
		t.Errorf("%d requests of git, expected 2", got)
	}
}

func TestBranchNamedAfkFailsPushWithoutRetry(t *testing.T) {
	r := newProjectHarness(t)
	r.Maintainer.SetBranch("afk", "main")
	n := r.CreateIssue()
	pushes := countRequests(runOnLabelEvent(t, r, n, "error"), func(r ghtest.Request) bool {
		return slices.ContainsFunc(r.Refs, func(ref string) bool { return strings.HasPrefix(ref, "refs/heads/") })
	})
	if pushes > 2 { // the work, then the report's try to land it
		t.Errorf("%d pushes to the branch", pushes)
	}
	harness.AssertContains(t, r.LastCommentBody(n), "Rename that branch")
}
