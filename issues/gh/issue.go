package gh

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/afk/afk/issues"
)

// maxStoredRevisions is how many revisions GitHub retains: the original and the most recent.
const maxStoredRevisions = 100

const (
	blockerFields      = "number state repository {nameWithOwner}"
	labeledEventFields = " ... on LabeledEvent {id createdAt label {name} actor " + actorFields + "}"
	editMetadataFields = "editedAt deletedAt editor " + actorFields
)

var (
	timelineQuery = connectionQuery{
		field: "timelineItems", args: "itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT, CLOSED_EVENT]", firstPageSize: pageSize,
		selection: "__typename" + labeledEventFields +
			" ... on RenamedTitleEvent {createdAt previousTitle actor " + actorFields + "}" +
			" ... on ClosedEvent {createdAt actor " + actorFields + "}",
	}
	editsQuery     = connectionQuery{field: "userContentEdits", firstPageSize: 20, selection: "diff " + editMetadataFields}
	blockedByQuery = connectionQuery{field: "blockedBy", firstPageSize: 50, selection: blockerFields}
	subIssuesQuery = connectionQuery{field: "subIssues", firstPageSize: pageSize, selection: blockerFields}
)

func buildIssueFragment(supportsField func(field string) bool) string {
	return fmt.Sprintf("fragment issue on Issue {%s number title body state createdAt includesCreatedEdit author %s %s\n%s}", nodeFields, actorFields, labelsField,
		selectSupportedConnections(supportsField, timelineQuery, editsQuery, commentsQuery, blockedByQuery, subIssuesQuery))
}

func selectSupportedConnections(supportsField func(field string) bool, queries ...connectionQuery) string {
	var selection strings.Builder
	for _, query := range queries {
		if supportsField(query.field) {
			fmt.Fprintln(&selection, query)
		}
	}
	return selection.String()
}

type issueNode struct {
	node
	Number               int
	Title, Body, State   string
	CreatedAt            time.Time
	IncludesCreatedEdit  bool
	Author               actorNode
	Labels               labelsNode
	TimelineItems        connection[eventNode]
	UserContentEdits     connection[editNode]
	Comments             connection[commentNode]
	BlockedBy, SubIssues connection[blockerNode]
}

type eventNode struct {
	node
	CreatedAt     time.Time
	Actor         actorNode
	Label         struct{ Name string }
	PreviousTitle string
}

type editNode struct {
	Diff                string // the full text, despite the name
	EditedAt, DeletedAt time.Time
	Editor              actorNode
}

type blockerNode struct {
	Number     int
	State      string
	Repository struct{ NameWithOwner string }
}

func (n *issueNode) listNextPages(isIgnorable func(graphQLError) bool) []queryPart {
	return slices.Concat(
		n.TimelineItems.buildNextPageQuery(n.node, timelineQuery, nil),
		n.UserContentEdits.buildNextPageQuery(n.node, editsQuery, nil),
		n.Comments.buildNextPageQuery(n.node, commentsQuery, nil),
		n.BlockedBy.buildNextPageQuery(n.node, blockedByQuery, isIgnorable),
		n.SubIssues.buildNextPageQuery(n.node, subIssuesQuery, isIgnorable),
	)
}

func (n *issueNode) toIssue(viewer issues.Actor, repository string) issues.Issue {
	issue := issues.Issue{
		Number:        n.Number,
		Title:         n.Title,
		Body:          n.Body,
		Author:        n.Author.toActor(),
		CreatedAt:     n.CreatedAt,
		Open:          n.State == "OPEN",
		Labels:        n.Labels.toLabels(),
		BodyRevisions: n.listRevisions(),
		Comments:      convertComments(n.Comments, viewer),
		Blockers:      n.listBlockers(repository),
	}
	for e := range n.TimelineItems.iterateNodes {
		switch by := e.Actor.toActor(); e.Type {
		case "LabeledEvent":
			issue.LabelEvents = append(issue.LabelEvents, issues.LabelEvent{ID: e.ID, Label: e.Label.Name, Actor: by, CreatedAt: e.CreatedAt})
		case "RenamedTitleEvent":
			issue.RenameEvents = append(issue.RenameEvents, issues.RenameEvent{PreviousTitle: e.PreviousTitle, Actor: by, CreatedAt: e.CreatedAt})
		case "ClosedEvent":
			issue.ClosedBy, issue.ClosedAt = by, e.CreatedAt
		}
	}
	return issue
}

// listRevisions inserts a deleted revision at each gap in GitHub's edit history, so
// that an older body is never mistaken for the one that was current at a given time.
func (n *issueNode) listRevisions() (all []issues.BodyRevision) {
	for e := range n.UserContentEdits.iterateNodes {
		r := issues.BodyRevision{Deleted: !e.DeletedAt.IsZero(), Editor: e.Editor.toActor(), EditedAt: e.EditedAt}
		if !r.Deleted {
			r.Body = e.Diff
		}
		all = append(all, r)
	}
	slices.Reverse(all) // GitHub lists the newest first, but does not guarantee it
	slices.SortStableFunc(all, func(a, b issues.BodyRevision) int { return a.EditedAt.Compare(b.EditedAt) })
	gap := issues.BodyRevision{Deleted: true, EditedAt: n.CreatedAt}
	switch {
	case len(all) > 0 && !n.IncludesCreatedEdit:
		return slices.Insert(all, 0, gap)
	case len(all) >= maxStoredRevisions:
		gap.EditedAt = all[0].EditedAt
		return slices.Insert(all, 1, gap)
	}
	return all
}

func (n *issueNode) listBlockers(repository string) (refs []issues.Ref) {
	for _, l := range []connection[blockerNode]{n.BlockedBy, n.SubIssues} {
		for b := range l.iterateNodes {
			ref := issues.Ref{Repository: b.Repository.NameWithOwner, Number: b.Number}
			if strings.EqualFold(ref.Repository, repository) {
				ref.Repository = ""
			}
			if b.State == "OPEN" && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// WatchIssue returns a function that polls issue n and is not safe for concurrent use. A poll
// that finds no change uses no rate limit. A deleted or transferred issue is reported as not open.
func (c *Client) WatchIssue(n int) func(context.Context) (open bool, labels issues.Labels, err error) {
	var etag string
	var last github.Issue
	return func(ctx context.Context) (bool, issues.Labels, error) {
		req, err := c.newRepoRequest(http.MethodGet, fmt.Sprint("issues/", n), nil)
		if err != nil {
			return false, nil, err
		}
		if etag != "" {
			req.Header.Set("If-None-Match", etag)
		}
		var issue github.Issue
		resp, err := c.rest.Do(ctx, req, &issue)
		switch code := getStatusCode(err); {
		case code == http.StatusNotModified:
		case code == http.StatusNotFound, code == http.StatusGone:
			return false, nil, nil
		case err != nil:
			return false, nil, wrapError(err, fmt.Sprintf("read #%d", n), writeIssues)
		case issue.GetNumber() != n, last.GetID() != 0 && issue.GetID() != last.GetID():
			return false, nil, nil // the issue was transferred, and the redirect led to another issue
		default:
			etag, last = resp.Header.Get("ETag"), issue
		}
		return last.GetState() == "open", listLabelNames(last.Labels), nil
	}
}
