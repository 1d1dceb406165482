package gh

import (
	"context"
	"fmt"

	"github.com/afk/afk/issues"
)

const (
	maxDigestsPerQuery = 250

	recentLabelEventsField = "timelineItems(last: 30, itemTypes: [LABELED_EVENT]) {pageInfo {hasPreviousPage} nodes {__typename" + labeledEventFields + "}}"
	recentCommentsField    = "comments(last: 20) {pageInfo {hasPreviousPage} nodes {" + commentMetadataFields + "}}"

	listedDigestFields = "state author " + actorFields + " " + recentLabelEventsField + " " + recentCommentsField
	pullDigestFragment = "fragment pullDigest on PullRequest {number state closedAt " + labelsField + "}"
)

var editMetadataQuery = connectionQuery{field: editsQuery.field, firstPageSize: editsQuery.firstPageSize, selection: editMetadataFields}

// LoadDigests returns digests with the current body, its editors and the blockers, but without comments.
// Of each pull request it returns only the number, state, close time and labels. The result omits
// an item that does not exist or is too large, and an issue whose edits exceed one page.
func (c *Client) LoadDigests(ctx context.Context, issueNumbers, pullNumbers []int) (map[int]issues.IssueDigest, map[int]issues.Pull, error) {
	issueFragment := fmt.Sprintf("fragment issueDigest on Issue {number body state createdAt includesCreatedEdit author %s %s\n%s}",
		actorFields, recentLabelEventsField, selectSupportedConnections(c.supportsField, editMetadataQuery, blockedByQuery, subIssuesQuery))
	issueItems, issueParts := c.buildItemParts("issue", "issueDigest", issueFragment, filterValidNumbers(issueNumbers))
	pullItems, pullParts := c.buildItemParts("pullRequest", "pullDigest", pullDigestFragment, filterValidNumbers(pullNumbers))
	err := c.runQueryInBatches(ctx, maxDigestsPerQuery, append(issueParts, pullParts...))
	if c.recordUnsupportedFields(err) {
		return c.LoadDigests(ctx, issueNumbers, pullNumbers)
	} else if err != nil {
		return nil, nil, wrapError(err, "read the issues and pull requests", writeIssuesAndPulls)
	}
	digests, pulls := map[int]issues.IssueDigest{}, map[int]issues.Pull{}
	for _, item := range issueItems {
		if item.Issue != nil && !item.Issue.UserContentEdits.PageInfo.HasNextPage {
			digests[item.number] = c.buildDigest(item.Issue, issues.Actor{}, false)
		}
	}
	for _, item := range pullItems {
		if item.PullRequest != nil {
			pulls[item.number] = item.PullRequest.toPull(issues.Actor{}, false, c.Now())
		}
	}
	return digests, pulls, nil
}

// buildDigest converts n. hasComments is true if its query selected recentCommentsField.
func (c *Client) buildDigest(n *issueNode, viewer issues.Actor, hasComments bool) issues.IssueDigest {
	owner, name := c.getOwnerAndName()
	digest := issues.IssueDigest{
		Issue:             n.toIssue(viewer, owner+"/"+name),
		HasAllLabelEvents: !n.TimelineItems.PageInfo.HasPreviousPage,
		HasAllComments:    hasComments && !n.Comments.PageInfo.HasPreviousPage,
	}
	c.recordLabelers(digest.Issue)
	return digest
}
