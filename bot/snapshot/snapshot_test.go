package snapshot_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

func TestFilterTrustedCommentsLooksUpPermissionsOnce(t *testing.T) {
	github := bottest.NewGitHub()
	loader := snapshot.Loader{GitHub: github, TrustedBots: []string{"critic"}}
	trusted := []issues.Comment{{Author: bottest.Maintainer}, {Author: issues.Actor{Login: "Critic", IsBot: true}}}
	comments := append([]issues.Comment{
		{Author: bottest.Outsider}, {Author: bottest.Maintainer, Editor: &bottest.Outsider},
		{Author: issues.Actor{Login: "critic"}}, {Author: issues.Actor{Login: "maintainer", IsBot: true}},
	}, trusted...)

	got, err := loader.FilterTrustedComments(t.Context(), task.Snapshot{}, comments)

	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "comments", got, trusted)
	bottest.AssertEqual(t, "calls", github.Calls, []string{"CheckWriteAccess"})

	github.Errors["CheckWriteAccess"] = errors.New("outage")
	if got, err := loader.FilterTrustedComments(t.Context(), task.Snapshot{}, comments); err == nil || got != nil {
		t.Errorf("comments, error = %v, %v; expected only an error", got, err)
	}
}

func TestActorWithoutLookupIsUntrustedAfterResolution(t *testing.T) {
	var isTrusted func(issues.Actor) bool
	err := snapshot.Loader{GitHub: bottest.NewGitHub()}.ResolvePermissions(t.Context(), func(f func(issues.Actor) bool) { isTrusted = f })

	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "trusted", isTrusted(bottest.Outsider), false)
}

func TestLoadClearsDeletedIssueButNotAfterError(t *testing.T) {
	github := bottest.NewGitHub()
	s, loader := bottest.NewSnapshot(github.AddIssue("")), snapshot.Loader{GitHub: github}
	clear(github.Issues)
	for _, err := range []error{errors.New("outage"), nil} {
		github.Errors["LoadIssuesAndPulls"] = err
		if got := loader.Load(t.Context(), &s); !errors.Is(got, err) || (s.Issue == nil) != (err == nil) {
			t.Errorf("error, issue = %v, %v; expected %v, and an issue only with an error", got, s.Issue, err)
		}
	}
}

// brokenIssuesGitHub fails each request that includes an issue up to lastBroken.
type brokenIssuesGitHub struct {
	*bottest.GitHub
	lastBroken, requestCount int
	err                      error
}

func (g *brokenIssuesGitHub) LoadIssuesAndPulls(ctx context.Context, issueNumbers, pullNumbers []int) (map[int]issues.Issue, map[int]issues.Pull, error) {
	if g.requestCount++; slices.Min(issueNumbers) <= g.lastBroken {
		return nil, nil, g.err
	}
	return g.GitHub.LoadIssuesAndPulls(ctx, issueNumbers, pullNumbers)
}

func TestLoadEachIsolatesBrokenIssues(t *testing.T) {
	for name, c := range map[string]struct {
		github          brokenIssuesGitHub
		isGlobal        bool
		maxRequestCount int
	}{
		"none":         {brokenIssuesGitHub{}, false, 1},
		"one":          {brokenIssuesGitHub{lastBroken: 1, err: issues.ErrNotFound}, false, 13},
		"ten":          {brokenIssuesGitHub{lastBroken: 10, err: issues.ErrNotFound}, false, 30},
		"all":          {brokenIssuesGitHub{lastBroken: 50, err: issues.ErrNotFound}, true, 8},
		"global error": {brokenIssuesGitHub{lastBroken: 1, err: issues.ErrAccessDenied}, true, 1},
	} {
		c.github.GitHub = bottest.NewGitHub()
		var snapshots []*task.Snapshot
		for range 50 {
			snapshots = append(snapshots, &task.Snapshot{Journal: task.Journal{Task: task.IssueKey(c.github.AddIssue("").Number)}})
		}

		err := snapshot.Loader{GitHub: &c.github}.LoadEach(t.Context(), snapshots...)

		if (err != nil) != c.isGlobal || c.github.requestCount > c.maxRequestCount {
			t.Errorf("%s: error = %v after %d requests; expected error=%v after at most %d", name, err, c.github.requestCount, c.isGlobal, c.maxRequestCount)
		}
		for i, s := range snapshots {
			if isBroken := i < c.github.lastBroken; err == nil && ((s.LoadErr != nil) != isBroken || (s.Issue == nil) != isBroken) {
				t.Errorf("%s: issue %d has LoadErr %v and Issue %v", name, i+1, s.LoadErr, s.Issue)
			}
		}
	}
}
