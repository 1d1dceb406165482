package gh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

var (
	reviewsQuery        = connectionQuery{field: "reviews", firstPageSize: pageSize, selection: commentFields + " state submittedAt"}
	inlineCommentsQuery = connectionQuery{field: "comments", firstPageSize: 30, selection: commentFields + " state diffHunk"}
)

// threadsQuery uses a small first page: each thread has a nested connection, so GitHub charges for every requested thread.
var threadsQuery = connectionQuery{field: "reviewThreads", firstPageSize: 20, selection: nodeFields +
	" path line originalLine startLine originalStartLine subjectType isResolved " + inlineCommentsQuery.String()}

func buildPullFragment() string {
	commit := fmt.Sprint(nodeFields, " oid ", contextsQuery)
	return fmt.Sprintf(`fragment pull on PullRequest {
%s number url title body state closedAt isDraft mergeable headRefOid baseRefName %s
%s
%s
%s
commits(last: 1) {nodes {commit {%s %s}}}
baseRef {target {... on Commit {%[6]s}}}}`,
		nodeFields, labelsField, commentsQuery, reviewsQuery, threadsQuery, commit, checkSuitesQuery)
}

type pullNode struct {
	node
	Number                             int
	URL, Title, Body, State, Mergeable string
	HeadRefOid, BaseRefName            string
	ClosedAt                           time.Time
	IsDraft                            bool
	Labels                             labelsNode
	Comments                           connection[commentNode]
	Reviews                            connection[commentNode]
	ReviewThreads                      connection[threadNode]
	Commits                            connection[struct{ Commit commitNode }]
	BaseRef                            struct{ Target commitNode }
}

type threadNode struct {
	node
	Path, SubjectType            string
	Line, OriginalLine           int
	StartLine, OriginalStartLine int
	IsResolved                   bool
	Comments                     connection[commentNode]
}

func (n *pullNode) listNextPages() []queryPart {
	parts := slices.Concat(
		n.Comments.buildNextPageQuery(n.node, commentsQuery, nil),
		n.Reviews.buildNextPageQuery(n.node, reviewsQuery, nil),
		n.ReviewThreads.buildNextPageQuery(n.node, threadsQuery, nil),
	)
	for t := range n.ReviewThreads.iterateNodes {
		parts = append(parts, t.Comments.buildNextPageQuery(t.node, inlineCommentsQuery, nil)...)
	}
	return parts
}

// listNextCheckPages skips pages that affect no decision. The base commit can have
// many checks, since every run triggered by an issue or a schedule adds its jobs there.
func (n *pullNode) listNextCheckPages(isIgnorable func(graphQLError) bool) []queryPart {
	if n.State != "OPEN" {
		return nil
	}
	parts := n.findHeadCommit().listNextPages(isIgnorable)
	if slices.ContainsFunc(n.findHeadCommit().listChecks(), func(c issues.Check) bool { return c.State == issues.CheckFailed }) {
		parts = append(parts, n.BaseRef.Target.listNextPages(isIgnorable)...)
	}
	return parts
}

// findHeadCommit returns an empty node just after a push, while GitHub still lists the previous commit.
func (n *pullNode) findHeadCommit() *commitNode {
	for last := range n.Commits.iterateNodes {
		if last.Commit.Oid == n.HeadRefOid {
			return &last.Commit
		}
	}
	return &commitNode{}
}

func (n *pullNode) toPull(viewer issues.Actor, checksHidden bool, now time.Time) issues.Pull {
	p := issues.Pull{
		Number:       n.Number,
		NodeID:       n.ID,
		URL:          n.URL,
		Title:        n.Title,
		Body:         n.Body,
		State:        issues.PullState(strings.ToLower(n.State)),
		ClosedAt:     n.ClosedAt,
		FetchedAt:    now,
		Draft:        n.IsDraft,
		BaseBranch:   n.BaseRefName,
		HeadCommit:   n.HeadRefOid,
		BaseCommit:   n.BaseRef.Target.Oid,
		HasConflicts: n.Mergeable == "CONFLICTING",
		Labels:       n.Labels.toLabels(),
		Comments:     convertComments(n.Comments, viewer),
		Reviews:      n.listReviews(viewer),
		Checks:       n.findHeadCommit().listChecks(),
		BaseChecks:   n.BaseRef.Target.listChecks(),
	}
	for t := range n.ReviewThreads.iterateNodes {
		if thread := t.toThread(viewer); len(thread.Comments) > 0 {
			p.Threads = append(p.Threads, thread)
		}
	}
	if checksHidden {
		p.ChecksHiddenReason = hiddenChecksMessage
	}
	return p
}

func (n *pullNode) listReviews(viewer issues.Actor) (all []issues.Review) {
	for r := range n.Reviews.iterateNodes {
		if r.State != "PENDING" {
			all = append(all, issues.Review{Comment: r.toComment(viewer), State: r.State})
		}
	}
	slices.SortStableFunc(all, func(a, b issues.Review) int { return a.PublishedAt.Compare(b.PublishedAt) })
	return all
}

func (n *threadNode) toThread(viewer issues.Actor) issues.ReviewThread {
	t := issues.ReviewThread{Path: n.Path, Resolved: n.IsResolved}
	switch {
	case n.SubjectType == "FILE":
	case n.Line != 0:
		t.StartLine, t.Line = n.StartLine, n.Line
	default:
		t.StartLine, t.Line = n.OriginalStartLine, n.OriginalLine
	}
	for c := range n.Comments.iterateNodes {
		if c.State != "PENDING" {
			t.DiffHunk = cmp.Or(t.DiffHunk, c.DiffHunk)
			t.Comments = append(t.Comments, c.toComment(viewer))
		}
	}
	return t
}
