package gh

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

var labelledScope = issues.ListScope{IssueLabels: []string{"afk", "afk:working"}, PullLabel: "afk:review"}

func TestListRepositoryCostsOneRequestAndOnePoint(t *testing.T) {
	h := newHarnessWithConfig(t, ghtest.Config{DefaultBranch: "trunk", Private: true})
	h.alice.CommitFiles("trunk", "Start", map[string]string{"a": "a"})
	first, second := h.alice.CreateIssue("One", "", "afk", "P1"), h.alice.CreateIssue("Two", "", "afk:working")
	h.alice.CreateIssue("Unlabelled", "")
	h.alice.CloseIssue(h.alice.CreateIssue("Closed", "", "afk"))
	var pulls []int
	for _, branch := range []string{"afk/1", "afk/2", "other"} {
		h.alice.CommitFiles(branch, "Work", map[string]string{"a": branch})
		pulls = append(pulls, h.alice.OpenPull(branch, "Title", ""))
	}
	for _, n := range []int{pulls[0], pulls[1], h.User("mallory").OpenPullFromFork("afk/1", "afk/1", "Fork")} {
		h.alice.AddLabels(n, "afk:review")
	}
	h.alice.CloseIssue(pulls[1])

	assertEqual(t, h.listRepository(labelledScope), issues.RepositoryListing{
		Repository:   issues.Repository{Owner: "acme", Name: "widgets", URL: h.URL + "/acme/widgets", DefaultBranch: "trunk", Private: true},
		Viewer:       actions,
		OpenIssues:   []issues.IssueSummary{{Number: first, Labels: issues.Labels{"afk", "P1"}}, {Number: second, Labels: issues.Labels{"afk:working"}}},
		PullBranches: []string{"afk/1", "afk/2"},
	}, ignoreFields())
	h.assertRequestCount(1)
	assertEqual(t, h.GraphQLPoints(), 1)

	assertEqual(t, len(h.listRepository(issues.ListScope{}).OpenIssues), 3)
	assertEqual(t, len(h.listRepository(issues.ListScope{IssueLabels: []string{}}).OpenIssues), 0)
}

func TestListRepositoryHandlesEmptyRepository(t *testing.T) {
	h := newHarness(t)
	s := h.listRepository(labelledScope)
	assertEqual(t, s.Repository.DefaultBranch, "")
	assertEqual(t, len(s.OpenIssues)+len(s.PullBranches), 0)
}

func TestListRepositoryIgnoresLabelCase(t *testing.T) {
	for spelling, requests := range map[string]int{"AFK": 1, "Afk": 2} {
		t.Run(spelling, func(t *testing.T) {
			h := newHarness(t)
			h.alice.CreateIssue("Title", "", spelling)
			assertEqual(t, len(h.listRepository(labelledScope).OpenIssues), 1)
			h.assertRequestCount(requests)
			// The query has the exact letter case, so a case-sensitive filter would match too.
			assertEqual(t, len(h.Requests(func(req ghtest.Request) bool { return strings.Contains(req.Body, `\"`+spelling+`\",`) })), 1)
		})
	}
}

func TestListRepositoryPaginatesFromBothEnds(t *testing.T) {
	for count, requests := range map[int]int{100: 1, 101: 2, 201: 2, 300: 2, 301: 3, 1000: 6} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			h := newHarness(t)
			var expected []int
			for range count {
				expected = append(expected, h.alice.CreateIssue("Title", "", "afk"))
			}
			assertEqual(t, listIssueNumbers(h.listRepository(labelledScope)), expected)
			h.assertRequestCount(requests)
			assertEqual(t, h.GraphQLPoints(), (count+pageSize-1)/pageSize)
		})
	}
}

func TestListRepositoryToleratesConcurrentCloses(t *testing.T) {
	h := newHarness(t)
	for range 550 {
		h.alice.CreateIssue("Title", "", "afk")
	}
	seen := 0
	h.AddInterceptor(func(w http.ResponseWriter, _ ghtest.Request, serve func(http.ResponseWriter)) {
		if seen++; seen == 2 {
			for n := 1; n <= 60; n++ {
				h.alice.CloseIssue(n)
			}
		}
		serve(w)
	})
	assertEqual(t, len(h.listRepository(labelledScope).OpenIssues), 550)
}

func TestListRepositoryAddsDigestsOnlyIfEfficient(t *testing.T) {
	for name, c := range map[string]struct {
		minCount, expectedDigests, expectedRequests int
		timesOut                                    bool
	}{
		"at MinDigestCount":    {minCount: 110, expectedDigests: 110, expectedRequests: 2},
		"below MinDigestCount": {minCount: 111, expectedRequests: 2},
		"timeout":              {timesOut: true, expectedRequests: 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newHarness(t)
			r.alice.CreateIssue("Title", "", "afk")
			for range 110 {
				r.alice.CreateIssue("Title", "", "afk", "stuck")
			}
			if c.timesOut {
				r.FailRequests(ghtest.MatchGraphQL("timelineItems"), ghtest.Unlimited, ghtest.RESTError(504, "Timeout"))
			}

			listed := r.listRepository(issues.ListScope{IssueLabels: []string{"afk"}, DigestLabels: []string{"stuck"}, MinDigestCount: c.minCount}).OpenIssues

			assertEqual(t, len(listed), 111)
			assertEqual(t, len(slices.DeleteFunc(listed, func(issue issues.IssueSummary) bool { return issue.Digest == nil })), c.expectedDigests)
			r.assertRequestCount(c.expectedRequests)
		})
	}
}

func TestLoadDigestsSupportsServerWithoutDependencies(t *testing.T) {
	r := newHarness(t)
	r.UpdateSettings(func(s *ghtest.Settings) { s.DisableIssueDependencies = true })
	n := r.alice.CreateIssue("Title", "Body")

	digests, _, err := r.client.LoadDigests(r.ctx, []int{n, 99}, nil)

	requireNoError(t, err)
	assertEqual(t, len(digests), 1)
	assertEqual(t, digests[n].Issue.Body, "Body")
}

func BenchmarkListRepository(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s, err := ghtest.Start(ghtest.Config{})
			requireNoError(b, err)
			defer s.Close()
			for range count {
				s.User("alice").CreateIssue("Title", "", "afk")
			}
			c, err := New(Config{Owner: "acme", Name: "widgets", APIURL: s.APIURL, GraphQLURL: s.GraphQLURL, Token: s.Token})
			requireNoError(b, err)
			for b.Loop() {
				_, err := c.ListRepository(b.Context(), labelledScope)
				requireNoError(b, err)
			}
			b.ReportMetric(float64(len(s.Requests()))/float64(b.N), "requests/op")
			b.ReportMetric(float64(s.GraphQLPoints())/float64(b.N), "points/op")
		})
	}
}

func listIssueNumbers(s issues.RepositoryListing) (all []int) {
	for _, h := range s.OpenIssues {
		all = append(all, h.Number)
	}
	return all
}
