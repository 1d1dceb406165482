package gh

import (
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

const marker = "<!-- afk:1 -->"

// unconfirmedWriteFaults inject failures after which the client cannot tell whether a write was applied.
var unconfirmedWriteFaults = map[string]func(*harness){
	"applied, response lost":         func(r *harness) { r.DropResponses(ghtest.IsWrite, 1) },
	"not applied, connection closed": func(r *harness) { r.DisconnectBeforeWrite(1, func() {}) },
	"not applied, 502":               func(r *harness) { r.FailRequests(ghtest.IsWrite, 2, ghtest.RESTError(502, "Bad gateway")) },
	"applied on the last attempt": func(r *harness) {
		r.FailRequests(ghtest.IsWrite, maxRetries, ghtest.RESTError(500, "Oops"))
		r.DropResponses(ghtest.IsWrite, 1)
	},
}

func TestUnconfirmedWritesAreNotDuplicated(t *testing.T) {
	for name, fault := range unconfirmedWriteFaults {
		t.Run("comment/"+name, func(t *testing.T) {
			h := newHarness(t)
			n := h.alice.CreateIssue("Title", "")
			h.User("mallory").AddComment(n, "Forged "+marker)
			fault(h)
			got, err := h.client.CreateComment(h.ctx, n, "Hello "+marker, marker)
			requireNoError(t, err)
			assertEqual(t, h.Issue(n).Comments[1:], []ghtest.Comment{{ID: got.ID, Author: "github-actions[bot]", Body: "Hello " + marker}})
		})
		t.Run("pull, comment and reply/"+name, func(t *testing.T) {
			h := newHarness(t)
			fault(h)
			pull, err := h.client.OpenPull(h.ctx, issues.PullOptions{Title: "Title", Branch: h.createBranch("afk/1"), Base: "main"})
			requireNoError(t, err)
			assertEqual(t, len(h.Pulls()), 1)

			fault(h)
			_, err = h.client.CreateComment(h.ctx, pull.Number, "Hello "+marker, marker)
			requireNoError(t, err)
			assertEqual(t, len(h.Pull(pull.Number).Comments), 1)

			inline := ghtest.InlineComment{Path: "README.md", Line: 2, Body: "Why?"}
			_, threadCommentIDs := h.alice.AddReview(pull.Number, "COMMENTED", "", inline, inline)
			for i, first := range threadCommentIDs { // one marker may serve several threads
				fault(h)
				got, err := h.client.CreateReply(h.ctx, pull.Number, first, "So "+marker, marker)
				requireNoError(t, err)
				assertEqual(t, h.Pull(pull.Number).Threads[i].Comments[1:], []ghtest.Comment{{ID: got.ID, Author: "github-actions[bot]", Body: "So " + marker}})
			}
		})
	}
}

func TestCreateCommentStopsWhenLookupFails(t *testing.T) {
	h := newHarness(t)
	n := h.alice.CreateIssue("Title", "")
	h.DropResponses(ghtest.IsWrite, 1)
	h.FailRequests(ghtest.MatchGraphQL("comments"), ghtest.Unlimited, ghtest.RESTError(503, "Down"))
	_, err := h.client.CreateComment(h.ctx, n, "Hello "+marker, marker)
	requireError(t, err, nil, "503 Down")
	assertEqual(t, len(h.Issue(n).Comments), 1)
}

func TestCreateCommentStopsAtRetryLimit(t *testing.T) {
	h := newHarness(t)
	h.FailRequests(ghtest.IsWrite, 20, ghtest.RESTError(503, "Down"))
	_, err := h.client.CreateComment(h.ctx, h.alice.CreateIssue("Title", ""), "Hello "+marker, marker)
	requireError(t, err, nil, "comment on #1", "503 Down")
	assertEqual(t, len(h.Requests(ghtest.IsWrite)), maxRetries+1)
}

func TestEachWriteIsOneRequest(t *testing.T) {
	h := newHarness(t)
	c, n := h.client, h.alice.CreateIssue("Title", "", "area/ui #1?")
	requireNoError(t, c.CreateLabel(h.ctx, "afk:working", "00ff00", "At work"))
	requireNoError(t, c.CreateLabel(h.ctx, "AFK:working", "ff0000", "Exists"))
	requireNoError(t, c.AddLabels(h.ctx, n, "afk:working"))
	requireNoError(t, c.RemoveLabel(h.ctx, n, "area/ui #1?"))
	requireNoError(t, c.RemoveLabel(h.ctx, n, "absent"))
	comment, err := c.CreateComment(h.ctx, n, "Hello", "")
	requireNoError(t, err)
	requireNoError(t, c.EditComment(h.ctx, comment.ID, "Edited"))
	requireNoError(t, c.CloseIssue(h.ctx, n))
	pull, err := c.OpenPull(h.ctx, issues.PullOptions{Title: "Title", Body: "Body", Branch: h.createBranch("afk/1"), Base: "main", Draft: true})
	requireNoError(t, err)
	assertEqual(t, []any{pull.Draft, pull.HeadCommit, pull.State}, []any{true, h.BranchTip("afk/1"), issues.PullOpen})
	requireNoError(t, c.EditPull(h.ctx, pull.Number, "New title", "New body"))
	requireNoError(t, c.SetDraft(h.ctx, pull.NodeID, false))
	h.assertRequestCount(11)
	assertEqual(t, len(h.waits), 0)

	assertEqual(t, h.Labels()[1], ghtest.Label{Name: "afk:working", Color: "00ff00", Description: "At work"})
	issue, got := h.Issue(n), h.Pull(pull.Number)
	assertEqual(t, []any{issue.Open, issue.Labels, issue.Comments[0].Body}, []any{false, []string{"afk:working"}, "Edited"})
	assertEqual(t, []any{got.Title, got.Body, got.Draft}, []any{"New title", "New body", false})
	requireNoError(t, c.SetDraft(h.ctx, pull.NodeID, true))
	assertEqual(t, h.Pull(pull.Number).Draft, true)
}

func TestWritesTolerateEventualConsistency(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	again, err := h.client.OpenPull(h.ctx, issues.PullOptions{Title: "Again", Branch: "afk/1", Base: "main"})
	requireNoError(t, err)
	assertEqual(t, []int{again.Number, len(h.Pulls())}, []int{n, 1})

	h.FailRequests(ghtest.IsWrite, 1, ghtest.RESTError(422, "Could not resolve to a node"))
	requireNoError(t, h.client.AddLabels(h.ctx, n, "afk:review"))
	assertEqual(t, h.Pull(n).Labels, []string{"afk:review"})

	h.FailRequests(ghtest.IsWrite, maxConsistencyRetries+1, ghtest.RESTError(422, "Never"))
	requireError(t, h.client.AddLabels(h.ctx, n, "other"), issues.ErrInvalidRequest, "Never")
}

func TestOpenPullReturnsErrPullsForbidden(t *testing.T) {
	h := newHarness(t)
	h.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
	_, err := h.client.OpenPull(h.ctx, issues.PullOptions{Title: "Title", Branch: h.createBranch("afk/1"), Base: "main"})
	requireError(t, err, issues.ErrPullsForbidden, `"Allow GitHub Actions to create and approve pull requests"`)
}

func TestDraftWritesReturnErrDraftsUnsupported(t *testing.T) {
	h := newHarness(t)
	h.UpdateSettings(func(s *ghtest.Settings) { s.DisableDrafts = true })
	_, err := h.client.OpenPull(h.ctx, issues.PullOptions{Title: "Title", Branch: h.createBranch("afk/1"), Base: "main", Draft: true})
	requireError(t, err, issues.ErrDraftsUnsupported)
	requireError(t, h.client.SetDraft(h.ctx, h.loadPull(h.openPull("afk/2")).NodeID, true), issues.ErrDraftsUnsupported)
}

func TestCreateCommentRejectsOversizedBody(t *testing.T) {
	h := newHarness(t)
	_, err := h.client.CreateComment(h.ctx, h.alice.CreateIssue("Title", ""), strings.Repeat("x", 300_000), "")
	requireError(t, err, issues.ErrInvalidRequest, "too long")
	h.assertRequestCount(1)
}

func TestAPIErrorsIncludeRemedy(t *testing.T) {
	h := newHarnessWithConfig(t, ghtest.Config{Private: true})
	n := h.alice.CreateIssue("Title", "")
	requireError(t, h.client.EditComment(h.ctx, 1, "Gone"), issues.ErrNotFound, "edit comment 1")
	h.FailRequests(ghtest.IsWrite, 1, ghtest.RESTError(403, "Unable to create comment because issue is locked."))
	_, err := h.client.CreateComment(h.ctx, n, "Hello", "")
	requireError(t, err, issues.ErrInvalidRequest, "locked")

	h.setJobPermissions(map[string]string{"contents": "read"})
	requireError(t, h.client.CloseIssue(h.ctx, n), nil, "close #1", "`issues: write`")
	_, err = h.client.OpenPull(h.ctx, issues.PullOptions{Title: "Title", Branch: "afk/1", Base: "main"})
	requireError(t, err, nil, "`pull-requests: write`")
	_, err = h.client.HasRunEnded(h.ctx, 1, 1)
	requireError(t, err, nil, "`actions: read`")
}

func TestFindPull(t *testing.T) {
	h := newHarness(t)
	h.alice.CloseIssue(h.openPull("afk/1"))
	newest := h.alice.OpenPull("afk/1", "Again", "")
	h.User("mallory").OpenPullFromFork("afk/1", "afk/1", "Fork")
	got, err := h.client.FindPull(h.ctx, "afk/1")
	requireNoError(t, err)
	assertEqual(t, got.Number, newest)

	h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 200, Body: `[
		{"number": 8, "head": {"ref": "other", "repo": {"id": 1}}, "base": {"repo": {"id": 1}}},
		{"number": 7, "head": {"ref": "afk/2", "repo": {"id": 2}}, "base": {"repo": {"id": 1}}}]`})
	_, err = h.client.FindPull(h.ctx, "afk/2")
	requireError(t, err, issues.ErrNotFound, "afk/2")
}

func TestRequestReviews(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.User("bob").GrantRole("write")
	h.reconnectClient(func(c *Config) { c.Token = h.alice.CreateToken(0) })
	h.listRepository(issues.ListScope{})
	requireNoError(t, h.client.RequestReviews(h.ctx, n, []string{"Alice", "helper[bot]"}))
	h.assertRequestCount(1)
	requireNoError(t, h.client.RequestReviews(h.ctx, n, []string{"alice", "bob", "acme/core"}))
	assertEqual(t, h.Pull(n).Reviewers, []string{"bob", "core"})
}
