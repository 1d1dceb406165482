package gh

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestLoadIssueIncludesEditHistory(t *testing.T) {
	h := newHarness(t)
	outsider := h.User("mallory")
	n := outsider.CreateIssue("Old title", "original")
	h.alice.AddLabels(n, "afk")
	outsider.EditBody(n, "second")
	outsider.EditBody(n, "third")
	outsider.DeleteRevision(n, 1)
	outsider.SetTitle(n, "New title")
	edited, hidden := h.alice.AddComment(n, "first"), outsider.AddComment(n, "spam")
	outsider.EditComment(edited, "changed")
	h.alice.HideComment(hidden)
	ownComment, err := h.client.CreateComment(h.ctx, n, "ours", "")
	requireNoError(t, err)
	outsider.CloseIssue(n)
	outsider.ReopenIssue(n)
	h.alice.CloseIssue(n)

	got := h.loadIssue(n)
	assertEqual(t, got, issues.Issue{
		Number: n, Title: "New title", Body: "third", Author: mallory, ClosedBy: alice, Labels: issues.Labels{"afk"},
		LabelEvents:   []issues.LabelEvent{{ID: got.LabelEvents[0].ID, Label: "afk", Actor: alice}},
		RenameEvents:  []issues.RenameEvent{{PreviousTitle: "Old title", Actor: mallory}},
		BodyRevisions: []issues.BodyRevision{{Body: "original", Editor: mallory}, {Deleted: true, Editor: mallory}, {Body: "third", Editor: mallory}},
		Comments: []issues.Comment{
			{ID: edited, Author: alice, Editor: &mallory, Body: "changed"},
			{ID: hidden, Author: mallory, Minimized: true, Body: "spam"},
			{ID: ownComment.ID, Author: actions, AuthoredByViewer: true, Body: "ours"},
		},
	}, ignoreFields("URL"))
	assertEqual(t, got.Comments[2], ownComment) // REST and GraphQL agree
	label := got.LabelEvents[0]
	assertEqual(t, label.ID != "" && got.BodyRevisions[0].EditedAt.Before(label.CreatedAt) && label.CreatedAt.Before(got.BodyRevisions[1].EditedAt), true)
}

func TestLoadMarksHistoryGapAsDeletedRevision(t *testing.T) {
	t.Run("pruned edits", func(t *testing.T) {
		h := newHarness(t)
		n := h.alice.CreateIssue("Title", "original")
		for i := range maxStoredRevisions - 1 {
			h.alice.EditBody(n, fmt.Sprint(i))
		}
		got := h.loadIssue(n).BodyRevisions
		assertEqual(t, got[:3], []issues.BodyRevision{{Body: "original", Editor: alice}, {Deleted: true}, {Body: "0", Editor: alice}}, ignoreFields())
		assertEqual(t, got[1].EditedAt, got[0].EditedAt)
		assertEqual(t, len(got), maxStoredRevisions+1)
	})
	t.Run("no original", func(t *testing.T) {
		h := newHarness(t)
		n := h.alice.CreateIssue("Title", "not the original")
		h.alice.EditBody(n, "later")
		h.rewriteResponses(`"includesCreatedEdit":true`, `"includesCreatedEdit":false`)
		got := h.loadIssue(n)
		assertEqual(t, got.BodyRevisions[0], issues.BodyRevision{Deleted: true, EditedAt: got.CreatedAt})
	})
}

func TestLoadAcceptsNullBody(t *testing.T) {
	h := newHarness(t)
	n, pull := h.alice.CreateIssue("Title", ""), h.openPull("afk/1")
	h.alice.AddReview(pull, "COMMENTED", "", ghtest.InlineComment{Path: "README.md", Line: 2, Body: "Why?"})
	h.rewriteResponses(`"body":""`, `"body":null`)
	assertEqual(t, h.loadIssue(n).Title, "Title")
	got := h.loadPull(pull)
	assertEqual(t, got.Reviews[0].Body, "")
	assertEqual(t, got.Threads[0].Comments[0].Body, "Why?")
}

func TestLoadReturnsZeroActorForDeletedAccount(t *testing.T) {
	h := newHarness(t)
	deletedUser := h.User("gone").GrantRole("admin")
	n := deletedUser.CreateIssue("Title", "", "afk")
	deletedUser.EditComment(deletedUser.AddComment(n, "Hello"), "Edited")
	deletedUser.DeleteAccount()
	got := h.loadIssue(n)
	assertEqual(t, []issues.Actor{got.Author, got.LabelEvents[0].Actor}, []issues.Actor{{}, {}})
	assertEqual(t, got.Comments, []issues.Comment{{Editor: &issues.Actor{}, Body: "Edited"}}, ignoreFields("ID", "URL"))
}

func TestLoadReturnsZeroActorForMannequin(t *testing.T) {
	h := newHarness(t)
	n := h.alice.CreateIssue("Title", "")
	h.rewriteResponses(`"User"`, `"Mannequin"`)
	assertEqual(t, h.loadIssue(n).Author, issues.Actor{})
}

func TestLoadDistinguishesBotFromSameNamedUser(t *testing.T) {
	h := newHarness(t)
	n := h.alice.CreateIssue("Title", "")
	h.User("github-actions[bot]").AddComment(n, "bot")
	h.User("github-actions").AddComment(n, "person")
	h.rewriteResponses(`"viewerDidAuthor":true`, `"viewerDidAuthor":false`)
	assertEqual(t, h.loadIssue(n).Comments, []issues.Comment{
		{Author: actions, AuthoredByViewer: true, Body: "bot"},
		{Author: issues.Actor{Login: "github-actions"}, Body: "person"},
	}, ignoreFields("ID", "URL"))
}

func TestLoadListsOpenBlockers(t *testing.T) {
	h := newHarness(t)
	n, open, closed, child := h.alice.CreateIssue("Title", ""), h.alice.CreateIssue("Open", ""), h.alice.CreateIssue("Closed", ""), h.alice.CreateIssue("Child", "")
	h.alice.CloseIssue(closed)
	h.SetExternalIssue("acme/gadgets", 7, true)
	h.alice.AddBlocker(n, open)
	h.alice.AddBlocker(n, closed)
	h.alice.AddExternalBlocker(n, "acme/gadgets", 7)
	h.alice.AddSubIssue(n, open)
	h.alice.AddSubIssue(n, child)
	got := map[issues.Ref]int{}
	for _, ref := range h.loadIssue(n).Blockers {
		got[ref]++
	}
	assertEqual(t, got, map[issues.Ref]int{{Number: open}: 1, {Number: child}: 1, {Repository: "acme/gadgets", Number: 7}: 1})
}

func TestLoadCachesUnsupportedFields(t *testing.T) {
	h := newHarnessWithConfig(t, ghtest.Config{Enterprise: true})
	h.UpdateSettings(func(s *ghtest.Settings) { s.DisableIssueDependencies = true })
	n := h.alice.CreateIssue("Title", "")
	assertEqual(t, h.loadIssue(n).Title, "Title")
	initialRequestCount := len(h.Requests())
	assertEqual(t, h.loadIssue(n).Title, "Title")
	h.assertRequestCount(initialRequestCount + 1)

	h.reconnectClient(func(*Config) {})
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 200, Body: `{"errors": [
		{"message": "Field 'blockedBy' doesn't exist on type 'Issue'"}, {"message": "Field 'subIssues' doesn't exist on type 'Issue'"}]}`})
	assertEqual(t, h.loadIssue(n).Title, "Title")
	h.assertRequestCount(initialRequestCount + 3) // one error response reports both fields
}

func TestLoadOmitsMissingNumbers(t *testing.T) {
	h := newHarness(t)
	n, pull := h.alice.CreateIssue("Title", ""), h.openPull("afk/1")
	requested := []int{n, n, pull, 99, 0, -1, math.MaxInt32 + 1}
	found, pulls, err := h.client.LoadIssuesAndPulls(h.ctx, requested, requested)
	requireNoError(t, err)
	assertEqual(t, []int{len(found), found[n].Number, len(pulls), pulls[pull].Number}, []int{1, n, 1, pull})
	_, _, err = h.client.LoadIssuesAndPulls(h.ctx, nil, nil)
	requireNoError(t, err)
	h.assertRequestCount(1)
}

func TestGraphQLErrorsFailTheRequest(t *testing.T) {
	h := newHarness(t)
	n, pull := h.alice.CreateIssue("Title", ""), h.loadPull(h.openPull("afk/1"))
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.GraphQLError("FORBIDDEN", "Resource not accessible by integration"))
	requireError(t, h.client.SetDraft(h.ctx, pull.NodeID, true), nil, "not accessible", "`pull-requests: write`")

	// Data that is accompanied by an error is incomplete.
	h.rewriteResponses(`{"data":`, `{"errors":[{"type":"FORBIDDEN","message":"No","path":["p1","issue","timelineItems"]}],"data":`)
	_, _, err := h.client.LoadIssuesAndPulls(h.ctx, []int{n}, nil)
	requireError(t, err, nil, "`issues: write`")
}

func TestLoadBatchesPagesOfAllConnections(t *testing.T) {
	h := newHarness(t)
	a, b := h.alice.CreateIssue("A", ""), h.alice.CreateIssue("B", "")
	for i := range 500 {
		h.alice.AddComment(a, fmt.Sprint(i))
	}
	for i := range 150 {
		h.alice.SetTitle(b, fmt.Sprint(i))
	}
	found, _, err := h.client.LoadIssuesAndPulls(h.ctx, []int{a, b}, nil)
	requireNoError(t, err)
	assertEqual(t, []int{len(found[a].Comments), len(found[b].RenameEvents)}, []int{500, 150})
	for i, c := range found[a].Comments {
		assertEqual(t, c.Body, fmt.Sprint(i))
	}
	h.assertRequestCount(5)
}

func TestRepeatedLoadReturnsCurrentPages(t *testing.T) {
	r := newHarness(t)
	n := r.alice.CreateIssue("Title", "")
	var ids []int64
	for i := range 350 {
		ids = append(ids, r.alice.AddComment(n, fmt.Sprint(i)))
	}
	requestCount := 0
	load := func() (comments []issues.Comment) {
		t.Helper()
		comments = r.loadIssue(n).Comments
		var got []int64
		for _, c := range comments {
			got = append(got, c.ID)
		}
		assertEqual(t, got, ids)
		requestCount += 4 // one per page
		r.assertRequestCount(requestCount)
		return comments
	}
	load()
	r.alice.EditComment(ids[250], "edited")
	ids = append(ids, r.alice.AddComment(n, "new"))
	assertEqual(t, load()[250].Body, "edited")

	r.alice.DeleteComment(ids[150]) // moves the cursors of the last two pages
	ids = slices.Delete(ids, 150, 151)
	load()
}

func TestLoadSkipsOversizedIssue(t *testing.T) {
	for _, before := range []int{0, pageSize} {
		t.Run(fmt.Sprint(before, " comments before"), func(t *testing.T) {
			h := newHarness(t)
			huge, other := h.alice.CreateIssue("Huge", ""), h.alice.CreateIssue("Other", "")
			for range before {
				h.alice.AddComment(huge, "small")
			}
			h.alice.AddComment(huge, "PLACEHOLDER")
			h.rewriteResponses("PLACEHOLDER", strings.Repeat("x", maxResponseBytes))
			found, _, err := h.client.LoadIssuesAndPulls(h.ctx, []int{huge, other}, nil)
			requireNoError(t, err)
			assertEqual(t, []int{len(found), found[other].Number}, []int{1, other})
			h.assertLogged("#1 has more than 32 MiB")
		})
	}
}

func TestLoadSkipsIssueAbovePageLimit(t *testing.T) {
	h := newHarness(t)
	endless, other := h.alice.CreateIssue("Endless", ""), h.alice.CreateIssue("Other", "")
	for i := range maxPages*pageSize + 1 {
		h.alice.SetTitle(endless, fmt.Sprint(i))
	}
	found, _, err := h.client.LoadIssuesAndPulls(h.ctx, []int{endless, other}, nil)
	requireNoError(t, err)
	assertEqual(t, []int{len(found), found[other].Number}, []int{1, other})
	h.assertLogged("#1 has a list of more than")
}

func TestGetOpenStates(t *testing.T) {
	h := newHarness(t)
	open, closed, pull := h.alice.CreateIssue("Open", ""), h.alice.CreateIssue("Closed", ""), h.openPull("afk/1")
	h.alice.CloseIssue(closed)
	h.SetExternalIssue("acme/gadgets", 7, true)
	expected := map[issues.Ref]bool{
		{Number: open}: true, {Repository: "acme/widgets", Number: open}: true, {Number: pull}: true, {Number: closed}: false,
		{Repository: "acme/gadgets", Number: 7}: true, {Repository: "acme/secret", Number: 1}: false,
		{Repository: `x") {} \`, Number: 1}: false, {Number: math.MaxInt32 + 1}: false,
	}
	for n := 100; n < 300; n++ {
		expected[issues.Ref{Number: n}] = false
	}
	var refs []issues.Ref
	for ref := range expected {
		refs = append(refs, ref)
	}
	got, err := h.client.GetOpenStates(h.ctx, refs)
	requireNoError(t, err)
	for ref := range expected {
		assertEqual(t, got[ref], expected[ref])
	}
	h.assertRequestCount(1)
}
