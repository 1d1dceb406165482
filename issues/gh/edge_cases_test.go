package gh

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestRunQuerySplitsBatchOnTimeout(t *testing.T) {
	for name, reply := range map[string]ghtest.FaultResponse{
		"502": {Status: 502, Body: "<html>"},
		"504": ghtest.RESTError(504, "We couldn't respond to your request in time."),
		"200": ghtest.GraphQLError("", "Something went wrong while executing your query. This may be the result of a timeout"),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			var numbers []int
			for range 31 {
				numbers = append(numbers, h.alice.CreateIssue("Title", ""))
			}
			h.FailRequests(func(q ghtest.Request) bool { return strings.Count(q.Body, "issue(number") > 8 }, ghtest.Unlimited, reply)
			found, _, err := h.client.LoadIssuesAndPulls(h.ctx, numbers, nil)
			requireNoError(t, err)
			assertEqual(t, len(found), len(numbers))
			h.assertRequestCount(2 + 4) // timeouts count against the rate limit, so no batch size may fail twice
		})
	}
}

func TestTokenExpiryIgnoresResponseTime(t *testing.T) {
	h := newHarness(t)
	h.AddInterceptor(func(w http.ResponseWriter, _ ghtest.Request, serve func(http.ResponseWriter)) {
		responseTime, _ := http.ParseTime(w.Header().Get("Date"))
		w.Header().Set("GitHub-Authentication-Token-Expiration", responseTime.Format("2006-01-02 15:04:05 -0700"))
		serve(w)
	})
	h.listRepository(issues.ListScope{})
	assertEqual(t, h.client.TokenExpiry(), time.Time{})
}

func TestRequestReviewsAddsUsersWhenTeamIsInaccessible(t *testing.T) {
	h := newHarness(t)
	n := h.openPull("afk/1")
	h.User("bob").GrantRole("write")
	requireError(t, h.client.RequestReviews(h.ctx, n, []string{"acme/core", "bob"}), nil, "cannot access teams", "`reviewers`")
	assertEqual(t, h.Pull(n).Reviewers, []string{"bob"})
}

func TestCheckWriteAccessLooksUpUnlistedUsers(t *testing.T) {
	bob := issues.Actor{Login: "bob"}
	t.Run("only users who labelled an issue, in a public repository", func(t *testing.T) {
		h := newHarness(t)
		member := h.User("bob").GrantRole("write")
		member.HideMembership()
		h.listRepository(issues.ListScope{})
		h.loadIssue(member.CreateIssue("Title", "", "afk"))
		h.assertWriteAccess(map[issues.Actor]bool{alice: true, bob: true, mallory: false})
		h.assertRequestCount(2 + 1 + 1)
	})
	t.Run("all users up to the limit, in a private repository", func(t *testing.T) {
		h := newHarnessWithConfig(t, ghtest.Config{Private: true})
		h.User("bob").GrantRole("write").HideMembership()
		h.listRepository(issues.ListScope{})
		expected := map[issues.Actor]bool{bob: true}
		for i := range 2 * maxUnlistedLookups {
			expected[issues.Actor{Login: fmt.Sprint("former", i)}] = false
		}
		h.assertWriteAccess(expected)
		h.assertRequestCount(1 + 1 + maxUnlistedLookups)
	})
}

func TestListRevisionsSortsByEditTime(t *testing.T) {
	original, edit := &editNode{Diff: "original", EditedAt: time.Unix(1, 0)}, &editNode{Diff: "edit", EditedAt: time.Unix(2, 0)}
	for _, listed := range [][]*editNode{{edit, original}, {original, edit}} {
		n := issueNode{IncludesCreatedEdit: true, UserContentEdits: connection[editNode]{Nodes: listed}}
		assertEqual(t, n.listRevisions()[0].Body, "original")
	}
}
