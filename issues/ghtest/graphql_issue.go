package ghtest

import (
	"slices"
	"strconv"
	"strings"
)

// textNode returns the fields of GitHub's Comment interface.
func (q *queryExecutor) textNode(t *editableText) node {
	n := node{
		"databaseId": t.id, "fullDatabaseId": strconv.FormatInt(t.id, 10),
		"author": newLazyResolver(q.actorNode, t.author), "authorAssociation": t.author.authorAssociation(), "viewerDidAuthor": t.author == q.exchange.token.account,
		"body": t.body, "bodyHTML": newLazyResolver(q.server.renderMarkdown, t.body),
		"createdAt": newLazyResolver(formatTimestamp, t.createdAt), "publishedAt": newLazyResolver(formatTimestamp, t.createdAt), "updatedAt": newLazyResolver(formatTimestamp, t.updatedAt),
		"editor": nil, "lastEditedAt": nil, "includesCreatedEdit": t.revisions != nil,
		"userContentEdits": newConnectionResolver("UserContentEdit", reverseCopy(t.revisions), q.revisionNode),
	}
	if t.revisions != nil {
		last := t.revisions[len(t.revisions)-1]
		n["editor"], n["lastEditedAt"] = q.actorNode(last.editor), formatTimestamp(last.editedAt)
	}
	return n
}

// revisionNode sets "diff" to the full text, as GitHub does.
func (q *queryExecutor) revisionNode(r *revision) node {
	return node{
		"__typename": "UserContentEdit", "id": formatNodeID("UCE", r.id), "diff": ifElse[any](r.deletedBy == nil, r.body, nil),
		"editor": q.actorNode(r.editor), "editedAt": formatTimestamp(r.editedAt), "createdAt": formatTimestamp(r.editedAt),
		"deletedBy": q.actorNode(r.deletedBy), "deletedAt": formatTimestamp(r.deletedAt),
	}
}

func (q *queryExecutor) issueNode(i *issue) node {
	n := mergeFields(q.textNode(&i.editableText), node{
		"id": i.nodeID(), "number": i.number, "title": i.title, "url": newLazyResolver(q.server.issueURL, i),
		"state": i.graphQLState(), "closed": !i.isOpen(), "closedAt": formatTimestamp(i.closedAt), "locked": false,
		"labels":        newConnectionResolver("Label", i.labels, q.labelNode),
		"comments":      newConnectionResolver("IssueComment", i.comments, q.commentNode),
		"timelineItems": func(args fieldArguments) any { return q.timelineConnection(i, args) },
		"repository": func(fieldArguments) any {
			if i.externalRepository != "" {
				return q.externalRepositoryNode(i.externalRepository)
			}
			return q.repositoryNode()
		},
	})
	if i.pull != nil {
		return mergeFields(n, q.pullNode(i))
	}
	return mergeFields(n, node{
		"__typename": "Issue", "stateReason": nullIfZero(strings.ToUpper(i.stateReason)),
		"blockedBy": newConnectionResolver("Issue", i.blockers, q.issueNode),
		"subIssues": newConnectionResolver("Issue", i.subIssues, q.issueNode),
		"parent":    newLazyResolver(q.nullableIssueNode, i.parent),
		"issueDependenciesSummary": func(fieldArguments) any {
			return node{"__typename": "IssueDependenciesSummary", "blockedBy": countOpen(i.blockers), "totalBlockedBy": len(i.blockers)}
		},
		"subIssuesSummary": func(fieldArguments) any {
			return node{"__typename": "SubIssuesSummary", "completed": len(i.subIssues) - countOpen(i.subIssues), "total": len(i.subIssues)}
		},
	})
}

func countOpen(issues []*issue) int { return len(filterSlice(issues, (*issue).isOpen)) }

func (q *queryExecutor) nullableIssueNode(i *issue) any {
	if i == nil {
		return nil
	}
	return q.issueNode(i)
}

func (q *queryExecutor) commentNode(c *comment) node {
	typeName, _, _ := c.describeType()
	n := mergeFields(q.textNode(&c.editableText), node{
		"__typename": typeName, "id": c.nodeID(), "url": newLazyResolver(q.server.commentURL, c),
		"isMinimized": c.hidden, "minimizedReason": ifElse[any](c.hidden, "off-topic", nil),
	})
	if c.isIssueComment() {
		return n
	}
	return mergeFields(n, q.reviewFieldsNode(c))
}

// eventTypes maps each event kind to its GraphQL type and its itemTypes value.
var eventTypes = map[string][2]string{
	"labeled":          {"LabeledEvent", "LABELED_EVENT"},
	"unlabeled":        {"UnlabeledEvent", "UNLABELED_EVENT"},
	"renamed":          {"RenamedTitleEvent", "RENAMED_TITLE_EVENT"},
	"closed":           {"ClosedEvent", "CLOSED_EVENT"},
	"reopened":         {"ReopenedEvent", "REOPENED_EVENT"},
	"merged":           {"MergedEvent", "MERGED_EVENT"},
	"convert_to_draft": {"ConvertToDraftEvent", "CONVERT_TO_DRAFT_EVENT"},
	"ready_for_review": {"ReadyForReviewEvent", "READY_FOR_REVIEW_EVENT"},
}

// timelineConnection ignores itemTypes in totalCount, as GitHub does.
func (q *queryExecutor) timelineConnection(i *issue, args fieldArguments) node {
	types, total := args.popStrings("itemTypes"), 0
	var items []cursorItem
	add := func(itemType string, item cursorItem) {
		if total++; matchesFilter(types, itemType) {
			items = append(items, item)
		}
	}
	for _, e := range i.events {
		add(eventTypes[e.kind][1], e)
	}
	for _, c := range i.comments {
		add("ISSUE_COMMENT", c)
	}
	for _, r := range q.filterVisibleComments(derefOrZero(i.pull).reviews) {
		add("PULL_REQUEST_REVIEW", r)
	}
	slices.SortFunc(items, compareCursorKeys)
	return mergeFields(buildConnection(ifElse(i.pull == nil, "Issue", "PullRequest")+"TimelineItems", args, items, func(item cursorItem) node {
		if e, isEvent := item.(*timelineEvent); isEvent {
			return q.eventNode(e)
		}
		return q.commentNode(item.(*comment))
	}), node{"totalCount": total, "filteredCount": len(items)})
}

func (q *queryExecutor) eventNode(e *timelineEvent) node {
	n := node{"__typename": eventTypes[e.kind][0], "id": formatNodeID("E", e.id), "actor": q.actorNode(e.actor), "createdAt": formatTimestamp(e.createdAt)}
	switch e.kind {
	case "labeled", "unlabeled":
		n["label"] = q.labelNode(e.label)
	case "renamed":
		n["previousTitle"], n["currentTitle"] = e.from, e.to
	case "closed":
		n["closer"] = newLazyResolver(q.nullableIssueNode, e.closer)
	case "merged":
		n["commit"] = q.commitNode(e.to)
	}
	return n
}

// pullNode returns the fields specific to pull requests.
func (q *queryExecutor) pullNode(i *issue) node {
	p := i.pull
	return node{
		"__typename": "PullRequest", "isDraft": p.draft, "isCrossRepository": p.fromFork,
		"merged": p.isMerged(), "mergedAt": i.mergedAt(), "mergedBy": ifElse(p.isMerged(), q.actorNode(i.closedBy), nil),
		"mergeCommit": newLazyResolver(q.objectNode, p.mergeCommit), "mergeable": newLazyResolver(q.server.computeMergeability, i),
		"headRefName": p.branch, "headRefOid": newLazyResolver(q.server.resolvePullHead, i), "headRef": newLazyResolver(q.refNode, ifElse(p.fromFork, "", p.branch)),
		"baseRefName": p.base, "baseRefOid": p.initialBaseCommit, "baseRef": newLazyResolver(q.refNode, p.base),
		"headRepositoryOwner": q.ownerNode(q.server.headOwner(i)),
		"headRepository":      newLazyResolver(q.externalRepositoryNode, q.server.headOwner(i)+"/"+q.server.name),
		"statusCheckRollup":   func(fieldArguments) any { return q.rollupNode(q.server.resolvePullHead(i)) },
		"commits":             func(args fieldArguments) any { return q.pullCommitsConnection(i, args) },
		"reviews": func(args fieldArguments) any {
			states := args.popStrings("states")
			reviews := filterSlice(q.filterVisibleComments(p.reviews), func(r *comment) bool { return matchesFilter(states, r.state) })
			return buildConnection("PullRequestReview", args, reviews, q.commentNode)
		},
		"reviewThreads": func(args fieldArguments) any {
			threads := filterSlice(p.threads, func(t *reviewThread) bool { return len(q.filterVisibleComments(t.comments)) > 0 })
			return buildConnection("PullRequestReviewThread", args, threads, q.threadNode)
		},
		"reviewRequests": newConnectionResolver("ReviewRequest", p.reviewers, func(a *account) node {
			return node{"__typename": "ReviewRequest", "requestedReviewer": q.actorNode(a)}
		}),
		"closingIssuesReferences": func(args fieldArguments) any {
			fixed := ifElse(p.base == q.server.config.DefaultBranch, appendUnique(nil, q.server.findClosingReferences(i.body)), nil)
			return buildConnection("Issue", args, fixed, q.issueNode)
		},
	}
}

func (q *queryExecutor) pullCommitsConnection(i *issue, args fieldArguments) node {
	base := q.server.BranchTip(i.pull.base)
	if !i.isOpen() || base == "" {
		base = ifElse(i.pull.isMerged(), i.pull.mergeCommit+"^", i.pull.initialBaseCommit)
	}
	out, _ := q.server.git.runGitCached("rev-list", "--reverse", "--topo-order", base+".."+q.server.resolvePullHead(i))
	list := strings.Fields(out)
	commits := make([]keyedNode, len(list))
	for n, sha := range list {
		commits[n] = keyedNode{int64(n), node{"__typename": "PullRequestCommit", "commit": newLazyResolver(q.commitNode, sha)}}
	}
	return buildConnection("PullRequestCommit", args, commits, unwrapKeyedNode)
}

// filterVisibleComments omits other users' pending comments.
func (q *queryExecutor) filterVisibleComments(comments []*comment) []*comment {
	return filterSlice(comments, func(c *comment) bool { return !c.isPending() || c.author == q.exchange.token.account })
}

// reviewFieldsNode returns the fields specific to a review or an inline comment.
func (q *queryExecutor) reviewFieldsNode(c *comment) node {
	n := node{"commit": newLazyResolver(q.commitNode, c.commit), "pullRequest": newLazyResolver(q.issueNode, c.issue)}
	t := c.thread
	if t == nil {
		return mergeFields(n, node{
			"state": c.state, "submittedAt": ifElse(c.isPending(), nil, formatTimestamp(c.createdAt)),
			"comments": func(args fieldArguments) any {
				reviewComments := filterSlice(c.issue.pull.listSubmittedInlineComments(), func(inline *comment) bool { return inline.review == c })
				return buildConnection("PullRequestReviewComment", args, reviewComments, q.commentNode)
			},
		})
	}
	return mergeFields(mergeFields(n, q.threadLocationNode(t)), node{
		"state": ifElse(c.isPending(), "PENDING", "SUBMITTED"), "diffHunk": t.diffHunk, "outdated": newLazyResolver(q.server.isThreadOutdated, t),
		"originalCommit": n["commit"], "pullRequestReview": newLazyResolver(q.commentNode, c.review),
		"replyTo": ifElse[any](c == t.comments[0], nil, newLazyResolver(q.commentNode, t.comments[0])),
	})
}

func (q *queryExecutor) threadLocationNode(t *reviewThread) node {
	return node{
		"path": t.path, "subjectType": ifElse(t.line == 0, "FILE", "LINE"),
		"originalStartLine": nullIfZero(t.startLine),
		"startLine":         func(fieldArguments) any { return ifElse(q.server.isThreadOutdated(t), nil, nullIfZero(t.startLine)) },
		"originalLine":      nullIfZero(t.line),
		"line":              func(fieldArguments) any { return ifElse(q.server.isThreadOutdated(t), nil, nullIfZero(t.line)) },
	}
}

func (q *queryExecutor) threadNode(t *reviewThread) node {
	return mergeFields(q.threadLocationNode(t), node{
		"__typename": "PullRequestReviewThread", "id": t.nodeID(), "diffSide": "RIGHT", "pullRequest": newLazyResolver(q.issueNode, t.issue),
		"isResolved": t.resolvedBy != nil, "isOutdated": newLazyResolver(q.server.isThreadOutdated, t),
		"comments": newConnectionResolver("PullRequestReviewComment", q.filterVisibleComments(t.comments), q.commentNode),
	})
}

func (q *queryExecutor) mutationNode() node {
	return node{
		"__typename":                      "Mutation",
		"markPullRequestReadyForReview":   newMutationResolver(q, "MarkPullRequestReadyForReview", "pullRequestId", q.newDraftMutation(false)),
		"convertPullRequestToDraft":       newMutationResolver(q, "ConvertPullRequestToDraft", "pullRequestId", q.newDraftMutation(true)),
		"resolveReviewThread":             newMutationResolver(q, "ResolveReviewThread", "threadId", q.newResolveThreadMutation(q.exchange.token.account)),
		"unresolveReviewThread":           newMutationResolver(q, "UnresolveReviewThread", "threadId", q.newResolveThreadMutation(nil)),
		"addPullRequestReviewThreadReply": newMutationResolver(q, "AddPullRequestReviewThreadReply", "pullRequestReviewThreadId", q.addThreadReply),
	}
}

// newMutationResolver looks up the entity whose ID is in idField and calls change, which returns the payload's fields or an error.
func newMutationResolver[T any](q *queryExecutor, name, idField string, change func(T, fieldArguments) any) resolver {
	return func(args fieldArguments) any {
		in := args.popInputObject("input")
		id := in.popString(idField)
		entity, exists := q.findEntityByNodeID(id).(T)
		if !exists {
			return newNodeNotFoundError(id)
		}
		if !q.server.hasPermission(q.exchange.token, "pull-requests", true) {
			return graphQLError{Type: "FORBIDDEN", Message: formatAccessError(q.exchange.token)}
		}
		result := change(entity, in)
		if payload, changed := result.(node); changed {
			mergeFields(payload, node{"__typename": name + "Payload", "clientMutationId": in.popValue("clientMutationId")})
		}
		return result
	}
}

func (q *queryExecutor) newDraftMutation(draft bool) func(*issue, fieldArguments) any {
	return func(i *issue, _ fieldArguments) any {
		switch {
		case i.pull == nil:
			return newNodeNotFoundError(i.nodeID())
		case !i.isOpen():
			return graphQLError{Type: "UNPROCESSABLE", Message: "Pull request is closed."}
		case draft && q.server.settings.DisableDrafts:
			return graphQLError{Type: "UNPROCESSABLE", Message: draftsUnsupportedMessage}
		}
		q.server.setDraft(q.exchange.token.account, i, draft)
		return node{"pullRequest": q.issueNode(i)}
	}
}

func (q *queryExecutor) newResolveThreadMutation(actor *account) func(*reviewThread, fieldArguments) any {
	return func(t *reviewThread, _ fieldArguments) any {
		t.resolvedBy = actor
		return node{"thread": q.threadNode(t)}
	}
}

func (q *queryExecutor) addThreadReply(t *reviewThread, in fieldArguments) any {
	body := in.popString("body")
	if strings.TrimSpace(body) == "" || exceedsLength(body, maxBodyLength) {
		return graphQLError{Type: "UNPROCESSABLE", Message: "Body is blank or too long (maximum is 65536 characters)"}
	}
	return node{"comment": q.commentNode(q.server.addInlineReply(q.exchange.token.account, t, body))}
}
