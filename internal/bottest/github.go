package bottest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afk/afk/issues"
)

// The accounts of a GitHub. Only Maintainer has write access.
var (
	Maintainer = issues.Actor{Login: "maintainer"}
	Outsider   = issues.Actor{Login: "outsider"}
	Viewer     = issues.Actor{Login: "afk", IsBot: true}
)

// GitHub is an in-memory implementation of the interfaces that bot's packages declare.
// Tests set and read its fields between calls.
type GitHub struct {
	Issues       map[int]*issues.Issue
	Pulls        map[int]*issues.Pull
	Errors       map[string]error // by method name
	Calls        []string         // the method names, in order
	EndedRuns    map[int64]bool
	Expiry       time.Time
	SignedCommit string // the result of CreateSignedCommit

	mu           sync.Mutex
	url, token   string
	pullsByHead  map[string]int
	commentCount int64
}

// NewGitHub returns a GitHub without issues and without a git server.
func NewGitHub() *GitHub {
	return &GitHub{
		Issues: map[int]*issues.Issue{}, Pulls: map[int]*issues.Pull{}, Errors: map[string]error{},
		EndedRuns: map[int64]bool{}, pullsByHead: map[string]int{},
	}
}

// AddIssue adds an open issue by Maintainer, who has applied each label. Later issues are newer.
func (g *GitHub) AddIssue(body string, labels ...string) *issues.Issue {
	number := g.getNextNumber()
	issue := &issues.Issue{Number: number, Title: "Fix it", Body: body, Author: Maintainer, Open: true, Labels: labels, CreatedAt: time.Unix(int64(number), 0)}
	for _, label := range labels {
		issue.LabelEvents = append(issue.LabelEvents, issues.LabelEvent{ID: "labeling-" + label, Label: label, Actor: Maintainer, CreatedAt: issue.CreatedAt})
	}
	g.Issues[number] = issue
	return issue
}

// CountCalls returns how often method was called.
func (g *GitHub) CountCalls(method string) int {
	return len(slices.DeleteFunc(slices.Clone(g.Calls), func(name string) bool { return name != method }))
}

func (g *GitHub) getNextNumber() int { return len(g.Issues) + len(g.Pulls) + 1 }

// serveCall records a call of method, and runs serve unless Errors has an error for it.
func (g *GitHub) serveCall(method string, serve func()) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Calls = append(g.Calls, method); g.Errors[method] == nil {
		serve()
	}
	return g.Errors[method]
}

func (g *GitHub) getConversation(number int) (*issues.Labels, *[]issues.Comment) {
	if pull := g.Pulls[number]; pull != nil {
		return &pull.Labels, &pull.Comments
	}
	return &g.Issues[number].Labels, &g.Issues[number].Comments
}

func (g *GitHub) appendComment(comments *[]issues.Comment, body string) issues.Comment {
	g.commentCount++
	comment := issues.Comment{ID: 1000 + g.commentCount, Author: Viewer, AuthoredByViewer: true, Body: body}
	*comments = append(slices.Clip(*comments), comment)
	return comment
}

// GetToken returns the git server's token.
func (g *GitHub) GetToken(context.Context) (string, error) { return g.token, nil }

// InvalidateToken has no effect, because the token is fixed.
func (*GitHub) InvalidateToken(string) {}

// TokenExpiry returns Expiry.
func (g *GitHub) TokenExpiry() time.Time { return g.Expiry }

// Now returns the local time.
func (*GitHub) Now() time.Time { return time.Now() }

// ListRepository lists the open issues in scope, and all pull requests.
func (g *GitHub) ListRepository(_ context.Context, scope issues.ListScope) (listing issues.RepositoryListing, err error) {
	err = g.serveCall("ListRepository", func() {
		listing.Repository, listing.Viewer = issues.Repository{Owner: "acme", Name: "widgets", URL: g.url, DefaultBranch: "main"}, Viewer
		for _, number := range slices.Sorted(maps.Keys(g.Issues)) {
			if issue := g.Issues[number]; issue.Open && (scope.IssueLabels == nil || slices.ContainsFunc(scope.IssueLabels, issue.Labels.Has)) {
				listing.OpenIssues = append(listing.OpenIssues, issues.IssueSummary{Number: number, CreatedAt: issue.CreatedAt, Labels: issue.Labels})
			}
		}
		for branch := range g.pullsByHead {
			listing.PullBranches = append(listing.PullBranches, branch)
		}
	})
	return listing, err
}

// LoadIssuesAndPulls returns copies of those that exist.
func (g *GitHub) LoadIssuesAndPulls(_ context.Context, issueNumbers, pullNumbers []int) (loadedIssues map[int]issues.Issue, loadedPulls map[int]issues.Pull, err error) {
	err = g.serveCall("LoadIssuesAndPulls", func() {
		loadedIssues, loadedPulls = copyValues(g.Issues, issueNumbers), copyValues(g.Pulls, pullNumbers)
	})
	return loadedIssues, loadedPulls, err
}

// LoadDigests returns complete copies of those that exist.
func (g *GitHub) LoadDigests(_ context.Context, issueNumbers, pullNumbers []int) (digests map[int]issues.IssueDigest, pulls map[int]issues.Pull, err error) {
	err = g.serveCall("LoadDigests", func() {
		digests, pulls = map[int]issues.IssueDigest{}, copyValues(g.Pulls, pullNumbers)
		for number, issue := range copyValues(g.Issues, issueNumbers) {
			digests[number] = issues.IssueDigest{Issue: issue, HasAllLabelEvents: true, HasAllComments: true}
		}
	})
	return digests, pulls, err
}

func copyValues[T any](all map[int]*T, numbers []int) map[int]T {
	copies := map[int]T{}
	for _, number := range numbers {
		if all[number] != nil {
			copies[number] = *all[number]
		}
	}
	return copies
}

// CheckWriteAccess reports that only Maintainer has write access.
func (g *GitHub) CheckWriteAccess(_ context.Context, actors []issues.Actor) (map[issues.Actor]bool, error) {
	found := map[issues.Actor]bool{}
	return found, g.serveCall("CheckWriteAccess", func() { found[Maintainer] = slices.Contains(actors, Maintainer) })
}

// GetOpenStates reports which of refs are open issues of this repository.
func (g *GitHub) GetOpenStates(_ context.Context, refs []issues.Ref) (map[issues.Ref]bool, error) {
	isOpen := map[issues.Ref]bool{}
	return isOpen, g.serveCall("GetOpenStates", func() {
		for _, ref := range refs {
			isOpen[ref] = ref.Repository == "" && g.Issues[ref.Number] != nil && g.Issues[ref.Number].Open
		}
	})
}

// HasRunEnded looks runID up in EndedRuns.
func (g *GitHub) HasRunEnded(_ context.Context, runID int64, _ int) (ended bool, err error) {
	err = g.serveCall("HasRunEnded", func() { ended = g.EndedRuns[runID] })
	return ended, err
}

// CreateSignedCommit returns SignedCommit.
func (g *GitHub) CreateSignedCommit(context.Context, string, string, []string) (string, error) {
	return g.SignedCommit, g.serveCall("CreateSignedCommit", func() {})
}

// CreateComment adds a comment even if one has the marker, so that tests detect a repeated call.
func (g *GitHub) CreateComment(_ context.Context, number int, body, _ string) (comment issues.Comment, err error) {
	err = g.serveCall("CreateComment", func() {
		_, comments := g.getConversation(number)
		comment = g.appendComment(comments, body)
	})
	return comment, err
}

// EditComment replaces the body of a comment on an issue.
func (g *GitHub) EditComment(_ context.Context, id int64, body string) error {
	return g.serveCall("EditComment", func() {
		for _, issue := range g.Issues {
			if i := slices.IndexFunc(issue.Comments, func(c issues.Comment) bool { return c.ID == id }); i >= 0 {
				issue.Comments = slices.Clone(issue.Comments)
				issue.Comments[i].Body = body
			}
		}
	})
}

// CreateReply adds a comment to the thread that starts with firstCommentID.
func (g *GitHub) CreateReply(_ context.Context, number int, firstCommentID int64, body, _ string) (comment issues.Comment, err error) {
	err = g.serveCall("CreateReply", func() {
		pull := g.Pulls[number]
		pull.Threads = slices.Clone(pull.Threads)
		i := slices.IndexFunc(pull.Threads, func(thread issues.ReviewThread) bool { return thread.Comments[0].ID == firstCommentID })
		comment = g.appendComment(&pull.Threads[i].Comments, body)
	})
	return comment, err
}

// CloseIssue closes an issue as Viewer.
func (g *GitHub) CloseIssue(_ context.Context, number int) error {
	return g.serveCall("CloseIssue", func() { g.Issues[number].Open, g.Issues[number].ClosedBy = false, Viewer })
}

// AddLabels labels an issue or pull request.
func (g *GitHub) AddLabels(_ context.Context, number int, added ...string) error {
	return g.serveCall("AddLabels", func() {
		labels, _ := g.getConversation(number)
		*labels = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(*labels), added...))))
	})
}

// RemoveLabel removes a label from an issue or pull request.
func (g *GitHub) RemoveLabel(_ context.Context, number int, label string) error {
	return g.serveCall("RemoveLabel", func() {
		labels, _ := g.getConversation(number)
		*labels = slices.DeleteFunc(slices.Clone(*labels), func(name string) bool { return strings.EqualFold(name, label) })
	})
}

// FindPull returns the latest pull request from branch.
func (g *GitHub) FindPull(_ context.Context, branch string) (pull issues.Pull, err error) {
	if g.pullsByHead[branch] == 0 {
		return pull, issues.ErrNotFound
	}
	err = g.serveCall("FindPull", func() { pull = *g.Pulls[g.pullsByHead[branch]] })
	return pull, err
}

// OpenPull opens a pull request even if the branch has one, so that tests detect a repeated call.
func (g *GitHub) OpenPull(_ context.Context, options issues.PullOptions) (pull issues.Pull, err error) {
	err = g.serveCall("OpenPull", func() {
		number := g.getNextNumber()
		pull = issues.Pull{
			Number: number, NodeID: fmt.Sprint(number), State: issues.PullOpen,
			Title: options.Title, Body: options.Body, Draft: options.Draft, BaseBranch: options.Base,
		}
		g.Pulls[number], g.pullsByHead[options.Branch] = new(pull), number
	})
	return pull, err
}

// EditPull replaces a pull request's title and body.
func (g *GitHub) EditPull(_ context.Context, number int, title, body string) error {
	return g.serveCall("EditPull", func() { g.Pulls[number].Title, g.Pulls[number].Body = title, body })
}

// SetDraft sets a pull request's draft state.
func (g *GitHub) SetDraft(_ context.Context, nodeID string, draft bool) error {
	return g.serveCall("SetDraft", func() {
		for _, pull := range g.Pulls {
			if pull.NodeID == nodeID {
				pull.Draft = draft
			}
		}
	})
}

// RequestReviews only records the call.
func (g *GitHub) RequestReviews(context.Context, int, []string) error {
	return g.serveCall("RequestReviews", func() {})
}
