package gh

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestLoadPull(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.alice.AddLabels(n, "afk:review")
	h.alice.SetDraft(n, true)
	comment := h.alice.AddComment(n, "Thanks")
	review, inline := h.alice.AddReview(n, "CHANGES_REQUESTED", "Nearly",
		ghtest.InlineComment{Path: "README.md", Line: 2, Body: "Why?"}, ghtest.InlineComment{Path: "README.md", Body: "Rename it"})
	reply := h.User("mallory").ReplyToThread(inline[0], "Because")
	h.alice.ResolveThread(inline[1])
	h.User("github-actions[bot]").AddReview(n, "PENDING", "Unsent", ghtest.InlineComment{Path: "README.md", Line: 1, Body: "Unsent"})
	head := h.alice.CommitFiles("afk/1", "Outdate the thread", map[string]string{"README.md": "other\n"})
	base := h.alice.CommitFiles("main", "Conflict", map[string]string{"README.md": "bye\n"})

	got := h.loadPull(n)
	assertEqual(t, got, issues.Pull{
		Number: n, Title: "Title", Body: "Body", State: issues.PullOpen, Draft: true,
		BaseBranch: "main", HeadCommit: head, BaseCommit: base, HasConflicts: true, Labels: issues.Labels{"afk:review"},
		Comments: []issues.Comment{{ID: comment, Author: alice, Body: "Thanks"}},
		Threads: []issues.ReviewThread{
			{Path: "README.md", Line: 2, Comments: []issues.Comment{{ID: inline[0], Author: alice, Body: "Why?"}, {ID: reply, Author: mallory, Body: "Because"}}},
			{Path: "README.md", Resolved: true, Comments: []issues.Comment{{ID: inline[1], Author: alice, Body: "Rename it"}}},
		},
	}, ignoreFields("URL", "NodeID", "DiffHunk", "Reviews"))
	assertEqual(t, got.Reviews[0], issues.Review{ID: review, Author: alice, Body: "Nearly", State: "CHANGES_REQUESTED"}, ignoreFields("URL"))
	for _, review := range got.Reviews {
		assertEqual(t, review.Body == "Unsent", false)
	}
	assertEqual(t, strings.Contains(got.Threads[0].DiffHunk, "+afk/1"), true)

	h.UpdateSettings(func(s *ghtest.Settings) { s.MergeableUnknown = true })
	assertEqual(t, h.loadPull(n).HasConflicts, false)
}

func TestLoadAndFindAgreeOnClosedPulls(t *testing.T) {
	h := newHarness(t)
	merged, closed := h.openPull("afk/1"), h.openPull("afk/2")
	requireNoError(t, h.alice.MergePull(merged))
	h.alice.DeleteBranch("afk/2")
	for n, expected := range map[int]issues.PullState{merged: issues.PullMerged, closed: issues.PullClosed} {
		loaded := h.loadPull(n)
		found, err := h.client.FindPull(h.ctx, h.Pull(n).Branch)
		requireNoError(t, err)
		assertEqual(t, loaded.State, expected)
		assertEqual(t, loaded.ClosedAt.IsZero(), false)
		loaded.BaseCommit, loaded.HasConflicts, loaded.FetchedAt = "", false, time.Time{}
		assertEqual(t, found, loaded)
	}
}

func TestLoadReturnsLatestChecks(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.SetCommitStatus("afk/1", "deploy", "error", "No room")
	h.AddCheck(ghtest.Check{Commit: "afk/1", Name: "coverage", State: "neutral", Summary: "80%"})
	first := h.SetRun(ghtest.WorkflowRun{Commit: "afk/1"})
	h.AddCheck(ghtest.Check{RunID: first, Name: "test", State: "cancelled"})
	second := h.SetRun(ghtest.WorkflowRun{Commit: "afk/1"})
	test := h.AddCheck(ghtest.Check{RunID: second, Name: "test", State: "timed_out"})
	other := h.SetRun(ghtest.WorkflowRun{Commit: "afk/1", Workflow: "afk", Event: "pull_request_review"})
	own := h.AddCheck(ghtest.Check{RunID: other, Name: "test", State: "in_progress"})
	onBase := h.SetRun(ghtest.WorkflowRun{Event: "push"})
	stopped := h.AddCheck(ghtest.Check{RunID: onBase, Name: "test", State: "cancelled"})

	got := h.loadPull(n)
	assertEqual(t, got.Checks, []issues.Check{
		{Name: "deploy", State: issues.CheckFailed, Summary: "No room"},
		{Name: "coverage", State: issues.CheckPassed, Summary: "80%"},
		{Name: "test", State: issues.CheckFailed, Workflow: "CI", Event: "pull_request", RunID: second, JobID: test},
		{Name: "test", State: issues.CheckRunning, Workflow: "afk", Event: "pull_request_review", RunID: other, JobID: own},
	}, ignoreFields("URL"))
	assertEqual(t, got.BaseChecks, []issues.Check{
		{Name: "test", State: issues.CheckCancelled, Workflow: "CI", Event: "push", RunID: onBase, JobID: stopped},
	}, ignoreFields("URL"))
}

func TestLoadIgnoresChecksOfPreviousCommit(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.SetCommitStatus("afk/1", "test", "failure", "")
	h.rewriteResponses(`"headRefOid":"`+h.BranchTip("afk/1"), `"headRefOid":"newer`)
	assertEqual(t, len(h.loadPull(n).Checks), 0)
}

func TestLoadReportsRunsAwaitingApproval(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	assertEqual(t, len(h.loadPull(n).Checks), 0)

	awaitingRun := h.SetRun(ghtest.WorkflowRun{Commit: "afk/1", State: "action_required"})
	assertEqual(t, h.loadPull(n).Checks, []issues.Check{
		{Name: "CI", State: issues.CheckAwaitingApproval, Workflow: "CI", Event: "pull_request", RunID: awaitingRun},
	}, ignoreFields("URL"))

	h.AddCheck(ghtest.Check{RunID: h.SetRun(ghtest.WorkflowRun{Commit: "afk/1"}), Name: "test", State: "success"})
	got := h.loadPull(n).Checks
	assertEqual(t, len(got), 1)
	assertEqual(t, got[0].State, issues.CheckPassed)
}

func TestLoadReturnsReviewsWhenChecksAreForbidden(t *testing.T) {
	h := newHarnessWithConfig(t, ghtest.Config{Private: true})
	n := h.openPull("afk/1")
	h.alice.AddReview(n, "COMMENTED", "Hello")
	h.AddCheck(ghtest.Check{Commit: "afk/1", Name: "test", State: "failure", Workflow: "CI"})
	h.setJobPermissions(map[string]string{"contents": "write", "issues": "write", "pull-requests": "write"})
	got := h.loadPull(n)
	assertEqual(t, len(got.Reviews), 1)
	assertEqual(t, strings.Contains(got.ChecksHiddenReason, "`checks: read`"), true)
	h.assertLogged("`checks: read`")
}

func TestLoadPaginatesPullConnections(t *testing.T) {
	h := newHarness(t)
	n, other := h.openPull("afk/1"), h.openPull("afk/2")
	var threads []ghtest.InlineComment
	for range 25 {
		threads = append(threads, ghtest.InlineComment{Path: "README.md", Line: 2, Body: "Why?"})
	}
	_, ids := h.alice.AddReview(n, "COMMENTED", "", threads...)
	for i := range 120 {
		h.AddCheck(ghtest.Check{Name: fmt.Sprint("base ", i), State: "success"})
		if i < 40 {
			h.alice.ReplyToThread(ids[24], "More")
		}
	}
	assertEqual(t, len(h.loadPull(other).BaseChecks), pageSize)
	h.SetCommitStatus("afk/1", "test", "failure", "")
	h.SetCommitStatus("afk/2", "test", "failure", "")
	_, pulls, err := h.client.LoadIssuesAndPulls(h.ctx, nil, []int{n, other})
	requireNoError(t, err)
	got := pulls[n]
	assertEqual(t, []int{len(got.Threads), len(got.Threads[24].Comments), len(got.BaseChecks), len(pulls[other].BaseChecks)}, []int{25, 41, 120, 120})
	h.assertRequestCount(1 + 3)
	assertEqual(t, strings.Count(h.Requests(ghtest.Request.IsAPI)[2].Body, "contexts("), 1) // the base is shared
}

func TestTwentyUnchangedPullsCostThreeRequests(t *testing.T) {
	h := newHarness(t)
	h.createBranch("work")
	var labelers []issues.Actor
	var pullNumbers []int
	for i := range 20 {
		branch, login := fmt.Sprint("afk/", i), fmt.Sprint("user", i)
		h.User(login).GrantRole("write").CreateIssue("Title", "", "afk")
		h.alice.SetBranch(branch, "work")
		pullNumbers = append(pullNumbers, h.alice.OpenPull(branch, "Title", ""))
		h.alice.AddLabels(pullNumbers[i], "afk:review")
		labelers = append(labelers, issues.Actor{Login: login})
	}
	s := h.listRepository(labelledScope)
	assertEqual(t, len(s.PullBranches), 20)
	found, pulls, err := h.client.LoadIssuesAndPulls(h.ctx, listIssueNumbers(s), pullNumbers)
	requireNoError(t, err)
	_, err = h.client.CheckWriteAccess(h.ctx, labelers)
	requireNoError(t, err)
	assertEqual(t, []int{len(found), len(pulls)}, []int{20, 20})
	h.assertRequestCount(3)
	assertEqual(t, h.GraphQLPoints(), 9)
}

func TestLoadRefetchesUnknownMergeableState(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.alice.CommitFiles("main", "Clash", map[string]string{"README.md": "goodbye\n"})
	h.UpdateSettings(func(s *ghtest.Settings) { s.MergeableUnknown = true })
	h.BeforeNextRequest(ghtest.MatchGraphQL("{headRefOid mergeable}"), func() { h.UpdateSettings(func(s *ghtest.Settings) { s.MergeableUnknown = false }) })

	assertEqual(t, h.loadPull(n).HasConflicts, true)
	assertEqual(t, h.loadPull(n).HasConflicts, true)
	assertEqual(t, h.waits, []time.Duration{mergeableRetryDelay})
}

func TestPullFetchedAtUsesServerClock(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.ShiftClock(-48 * time.Hour)
	before := h.Now().Add(-time.Second)
	if seen := h.loadPull(n).FetchedAt; seen.Before(before) || seen.After(h.Now()) {
		t.Errorf("FetchedAt = %v; expected GitHub's time %v", seen, h.Now())
	}
}
