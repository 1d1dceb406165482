package ghtest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

func (q *queryExecutor) queryNode() node {
	return node{
		"__typename": "Query",
		// For an App's token, viewer is a User, and only here does the login include "[bot]".
		"viewer": mergeFields(q.accountNode(q.exchange.token.account), node{"__typename": "User", "login": q.exchange.token.account.restLogin()}),
		"repository": func(args fieldArguments) any {
			name := args.popString("owner") + "/" + args.popString("name")
			args.popValue("followRenames")
			if q.server.matchesRepositoryName(name) && q.server.canSeeRepository(q.exchange.token) {
				return q.repositoryNode()
			}
			if i := findFirst(q.server.externalIssues, func(i *issue) bool { return strings.EqualFold(i.externalRepository, name) }); i != nil {
				return q.externalRepositoryNode(i.externalRepository)
			}
			return newNotFoundError("a Repository with the name '%s'", name)
		},
		"user": func(args fieldArguments) any {
			login := args.popString("login")
			if a := q.server.findAccount(login); a != nil && !a.isBot {
				return q.accountNode(a)
			}
			return newNotFoundError("a User with the login of '%s'", login)
		},
		"node":  func(args fieldArguments) any { return q.resolveNodeID(args.popString("id")) },
		"nodes": func(args fieldArguments) any { return mapSlice(args.popStrings("ids"), q.resolveNodeID) },
		"rateLimit": node{
			"__typename": "RateLimit", "cost": q.cost.computePoints(), "nodeCount": q.cost.nodeCount, "limit": hourlyQuota,
			"used": q.cost.computePoints(), "remaining": hourlyQuota - q.cost.computePoints(), "resetAt": formatTimestamp(q.server.Now().Add(time.Hour)),
		},
	}
}

// findEntityByNodeID returns the issue, pull request, comment, review or thread with this node ID, or nil.
func (q *queryExecutor) findEntityByNodeID(id string) any {
	if !q.server.canSeeRepository(q.exchange.token) {
		return nil
	}
	if i := findFirst(q.server.issues, func(i *issue) bool { return i.id == parseNodeID(id) }); i != nil && i.nodeID() == id {
		return i
	}
	if c := q.server.comments[parseNodeID(id)]; c != nil && c.nodeID() == id {
		return c
	}
	for _, i := range q.server.pulls {
		if t := findFirst(i.pull.threads, func(t *reviewThread) bool { return t.nodeID() == id }); t != nil {
			return t
		}
	}
	return nil
}

func newNodeNotFoundError(id string) graphQLError {
	return newNotFoundError("a node with the global id of '%s'", id)
}

func (q *queryExecutor) resolveNodeID(id string) any {
	switch entity := q.findEntityByNodeID(id).(type) {
	case *issue:
		return q.issueNode(entity)
	case *comment:
		return q.commentNode(entity)
	case *reviewThread:
		return q.threadNode(entity)
	}
	var n any
	if prefix, commit, _ := strings.Cut(id, "_"); prefix == "C" {
		n = q.objectNode(commit)
	} else if prefix == "SCR" {
		n = q.rollupNode(commit)
	}
	return ifElse[any](n == nil || !q.server.canSeeRepository(q.exchange.token), newNodeNotFoundError(id), n)
}

func (q *queryExecutor) accountNode(a *account) node {
	n := node{"__typename": a.typeName(), "id": a.nodeID(), "databaseId": a.id, "login": a.login, "url": q.server.URL + "/" + a.login}
	if !a.isBot {
		n["name"] = nil
	}
	return n
}

func (q *queryExecutor) actorNode(a *account) any {
	if a.isDeleted() {
		return nil
	}
	return q.accountNode(a)
}

func (q *queryExecutor) ownerNode(login string) node {
	return node{"__typename": "Organization", "id": "O_" + login, "login": login, "url": q.server.URL + "/" + login}
}

// baseRepositoryNode returns the fields shared by the served repository and external ones.
func (q *queryExecutor) baseRepositoryNode(fullName string, findIssue func(int) *issue) node {
	owner, name, _ := strings.Cut(fullName, "/")
	byNumber := func(description string, matches func(*issue) bool) resolver {
		return func(args fieldArguments) any {
			n := args.popInt("number")
			if i := findIssue(n); i != nil && matches(i) {
				return q.issueNode(i)
			}
			return newNotFoundError("%s with the number of %d", description, n)
		}
	}
	return node{
		"__typename": "Repository", "name": name, "nameWithOwner": fullName, "owner": q.ownerNode(owner), "url": q.server.URL + "/" + fullName,
		"issue":              byNumber("an Issue", func(i *issue) bool { return i.pull == nil }),
		"pullRequest":        byNumber("a PullRequest", func(i *issue) bool { return i.pull != nil }),
		"issueOrPullRequest": byNumber("an issue or pull request", func(*issue) bool { return true }),
	}
}

func (q *queryExecutor) externalRepositoryNode(fullName string) node {
	return q.baseRepositoryNode(fullName, func(n int) *issue {
		return findFirst(q.server.externalIssues, func(i *issue) bool { return i.number == n && strings.EqualFold(i.externalRepository, fullName) })
	})
}

func (q *queryExecutor) repositoryNode() node {
	viewer := q.exchange.token.account
	return mergeFields(q.baseRepositoryNode(q.server.fullName(), q.server.findIssueByNumber), node{
		"id": formatNodeID("R", repositoryID), "databaseId": repositoryID,
		"isPrivate": q.server.config.Private, "visibility": strings.ToUpper(q.server.repositoryVisibility()),
		"isArchived": false, "isFork": false, "hasIssuesEnabled": true,
		"isEmpty":          func(fieldArguments) any { return q.server.BranchTip(q.server.config.DefaultBranch) == "" },
		"viewerPermission": ifElse[any](viewer.isBot, nil, strings.ToUpper(q.server.effectiveRole(viewer))),
		"defaultBranchRef": newLazyResolver(q.refNode, q.server.config.DefaultBranch),
		"ref":              func(args fieldArguments) any { return q.refNode(args.popString("qualifiedName")) },
		"object": func(args fieldArguments) any {
			return q.objectNode(args.popString("oid") + args.popString("expression"))
		},
		"issues":        q.resolveIssues,
		"pullRequests":  q.resolvePulls,
		"collaborators": q.resolveCollaborators,
		"labels":        newConnectionResolver("Label", q.server.labels, q.labelNode),
		"label": func(args fieldArguments) any {
			if l := findLabel(q.server.labels, args.popString("name")); l != nil {
				return q.labelNode(l)
			}
			return nil
		},
	})
}

// selectIssues applies predicate and the labels (match any), states and orderBy arguments.
func selectIssues(args fieldArguments, issues []*issue, predicate func(*issue) bool) []*issue {
	labels, states, order := args.popStrings("labels"), args.popStrings("states"), args.popInputObject("orderBy")
	issues = filterSlice(issues, func(i *issue) bool {
		return predicate(i) && matchesFilter(states, i.graphQLState()) && (len(labels) == 0 || slices.ContainsFunc(labels, i.hasLabel))
	})
	return sortIssues(issues, ifElse(order.popString("field") == "UPDATED_AT", "updated", "created"), order.popString("direction") == "DESC")
}

func (q *queryExecutor) resolveIssues(args fieldArguments) any {
	filter := args.popInputObject("filterBy")
	since, _ := time.Parse(time.RFC3339, filter.popString("since"))
	maps.Copy(args, filter) // labels and states are equivalent in filterBy and at the top level
	return buildConnection("Issue", args, selectIssues(args, q.server.issues, func(i *issue) bool {
		return i.pull == nil && !i.updatedAt.Before(since)
	}), q.issueNode)
}

func (q *queryExecutor) resolvePulls(args fieldArguments) any {
	branches, bases := args.popStrings("headRefName"), args.popStrings("baseRefName")
	return buildConnection("PullRequest", args, selectIssues(args, q.server.pulls, func(i *issue) bool {
		return matchesFilter(branches, i.pull.branch) && matchesFilter(bases, i.pull.base)
	}), q.issueNode)
}

func (q *queryExecutor) resolveCollaborators(args fieldArguments) any {
	if !q.exchange.token.canListCollaborators() {
		return graphQLError{Type: "FORBIDDEN", Message: "You do not have permission to view repository collaborators."}
	}
	login, part := args.popString("login"), strings.ToLower(args.popString("query"))
	accounts := filterSlice(q.server.listCollaboratorAccounts(), func(a *account) bool {
		if a.privateMember && q.exchange.token.account.isBot {
			return false
		}
		return (login == "" || strings.EqualFold(a.login, login)) && strings.Contains(strings.ToLower(a.login), part)
	})
	return buildConnection("RepositoryCollaborator", args, accounts, func(a *account) node {
		return mergeFields(q.accountNode(a), node{edgeFieldsKey: node{"permission": strings.ToUpper(a.role)}})
	})
}

func compareCursorKeys[T cursorItem](a, b T) int { return cmp.Compare(a.cursorKey(), b.cursorKey()) }

func (q *queryExecutor) labelNode(l *label) node {
	newLabeledResolver := func(name string, pulls bool) resolver {
		return func(args fieldArguments) any {
			return buildConnection(name, args, selectIssues(args, q.server.issues, func(i *issue) bool {
				return (i.pull != nil) == pulls && slices.Contains(i.labels, l)
			}), q.issueNode)
		}
	}
	return node{
		"__typename": "Label", "id": formatNodeID("LA", l.id), "name": l.name, "color": l.color, "description": nullIfZero(l.description),
		"issues": newLabeledResolver("Issue", false), "pullRequests": newLabeledResolver("PullRequest", true),
	}
}

func (q *queryExecutor) refNode(name string) any {
	ref := ifElse(strings.HasPrefix(name, "refs/"), name, "refs/heads/"+name)
	tip := q.server.git.readRef(ref)
	if name == "" || tip == "" {
		return nil
	}
	parts := strings.SplitAfterN(ref, "/", 3)
	last := len(parts) - 1
	return node{"__typename": "Ref", "id": "REF_" + ref, "prefix": strings.Join(parts[:last], ""), "name": parts[last], "target": newLazyResolver(q.commitNode, tip)}
}

// objectNode finds a commit, or the blob at "revision:path".
func (q *queryExecutor) objectNode(expression string) any {
	revision, path, isBlob := strings.Cut(expression, ":")
	if revision == "" {
		return nil
	}
	sha, err := q.server.git.resolveRevision(revision)
	if err != nil {
		return nil
	}
	if !isBlob {
		return q.commitNode(sha)
	}
	content, err := q.server.git.readFile(sha, path)
	if err != nil {
		return nil
	}
	binary := strings.Contains(content, "\x00") || !utf8.ValidString(content)
	return node{"__typename": "Blob", "byteSize": len(content), "isBinary": binary, "isTruncated": false, "text": ifElse[any](binary, nil, content)}
}

func (q *queryExecutor) commitNode(sha string) node {
	read := func(part func(gitCommit) any) resolver {
		return func(fieldArguments) any {
			c, err := q.server.git.readCommit(sha)
			if err != nil {
				return newNodeNotFoundError("C_" + sha)
			}
			return part(c)
		}
	}
	return node{
		"__typename": "Commit", "id": "C_" + sha, "oid": sha, "url": q.server.webURL("/commit/%s", sha),
		"message":           read(func(c gitCommit) any { return c.message }),
		"committedDate":     read(func(c gitCommit) any { return formatTimestamp(c.committer.Date) }),
		"statusCheckRollup": newLazyResolver(q.rollupNode, sha),
		"checkSuites": q.requireReadScope("checks", func(args fieldArguments) any {
			return buildConnection("CheckSuite", args, q.listSuiteNodes(sha), unwrapKeyedNode)
		}),
		"status": q.requireReadScope("statuses", func(fieldArguments) any {
			statuses := q.server.listCommitStatuses(sha)
			return ifElse[any](statuses == nil, nil, node{
				"__typename": "Status", "state": strings.ToUpper(combineStates(listStatusStates(statuses))),
				"contexts": mapSlice(statuses, func(st *commitStatus) any { return statusNode(st) }),
			})
		}),
	}
}

// requireReadScope wraps r to return FORBIDDEN unless the token can read scope.
func (q *queryExecutor) requireReadScope(scope string, r resolver) resolver {
	return func(args fieldArguments) any {
		if !q.server.hasPermission(q.exchange.token, scope, false) {
			return graphQLError{Type: "FORBIDDEN", Message: formatAccessError(q.exchange.token)}
		}
		return r(args)
	}
}

// rollupNode returns nil if the commit has no checks or statuses. A run that awaits approval has none.
func (q *queryExecutor) rollupNode(sha string) any {
	checks, statuses := filterLatestChecks(q.server.listCommitChecks(sha)), q.server.listCommitStatuses(sha)
	if checks == nil && statuses == nil {
		return nil
	}
	return q.requireReadScope(ifElse(checks == nil, "statuses", "checks"), func(fieldArguments) any {
		contexts := append(
			mapSlice(statuses, func(st *commitStatus) keyedNode { return keyedNode{st.id, statusNode(st)} }),
			mapSlice(checks, q.checkRunNode)...)
		return node{
			"__typename": "StatusCheckRollup", "id": "SCR_" + sha, "contexts": newConnectionResolver("StatusCheckRollupContext", contexts, unwrapKeyedNode),
			"state": strings.ToUpper(combineStates(append(listCheckStates(checks), listStatusStates(statuses)...))),
		}
	})(nil)
}

func statusNode(st *commitStatus) node {
	return node{
		"__typename": "StatusContext", "id": formatNodeID("SC", st.id), "context": st.context, "state": strings.ToUpper(st.state),
		"description": nullIfZero(st.description), "targetUrl": st.targetURL(), "createdAt": formatTimestamp(st.createdAt),
	}
}

func runStateNode(state string) node {
	status, conclusion := splitRunState(state)
	return node{"status": strings.ToUpper(status), "conclusion": nullIfZero(strings.ToUpper(conclusion))}
}

func (q *queryExecutor) checkRunNode(check *checkRun) keyedNode {
	n := runStateNode(check.State)
	return keyedNode{check.id, mergeFields(n, node{
		"__typename": "CheckRun", "id": formatNodeID("CR", check.id), "databaseId": check.id, "name": check.Name,
		"url": q.server.checkRunURL(check), "detailsUrl": q.server.checkRunURL(check), "permalink": q.server.checkRunURL(check),
		"title": nil, "summary": nullIfZero(check.Summary), "text": nil,
		"startedAt": formatTimestamp(check.createdAt), "completedAt": ifElse(n["conclusion"] == nil, nil, formatTimestamp(check.createdAt)),
		"checkSuite": func(fieldArguments) any { return q.suiteNode(check.Commit, check.run).node },
	})}
}

// listSuiteNodes returns one suite for the external App, if it reported a check, and one for each run.
func (q *queryExecutor) listSuiteNodes(sha string) (suites []keyedNode) {
	if findFirst(q.server.listCommitChecks(sha), func(check *checkRun) bool { return check.run == nil }) != nil {
		suites = append(suites, q.suiteNode(sha, nil))
	}
	for _, r := range q.server.runs {
		if r.Commit == sha {
			suites = append(suites, q.suiteNode(sha, r))
		}
	}
	return suites
}

func (q *queryExecutor) suiteNode(sha string, r *storedRun) keyedNode {
	checks := filterSlice(q.server.listCommitChecks(sha), func(check *checkRun) bool { return check.run == r })
	state, sample := computeSuiteState(checks), checkRun{run: r}
	if r != nil {
		state = q.server.computeRunState(r, len(r.attemptStates))
	}
	id := sample.suiteID()
	appID, slug := sample.appIdentity()
	return keyedNode{id, mergeFields(runStateNode(state), node{
		"__typename": "CheckSuite", "id": formatNodeID("CS", id), "databaseId": id, "url": q.server.webURL("/commit/%s/checks?check_suite_id=%d", sha, id),
		"app":         node{"__typename": "App", "databaseId": appID, "slug": slug, "name": ifElse(r == nil, slug, "GitHub Actions")},
		"workflowRun": ifElse[any](r == nil, nil, q.requireReadScope("actions", newLazyResolver(q.runNode, r))),
		"checkRuns": func(args fieldArguments) any {
			filter := args.popInputObject("filterBy")
			selected := ifElse(filter.popString("checkType") == "ALL", checks, filterLatestChecks(checks))
			return buildConnection("CheckRun", mergeFields(args, filter), mapSlice(selected, q.checkRunNode), unwrapKeyedNode)
		},
	})}
}

func (q *queryExecutor) runNode(r *storedRun) node {
	return node{
		"__typename": "WorkflowRun", "id": formatNodeID("WFR", r.ID), "databaseId": r.ID, "url": q.server.webURL("/actions/runs/%d", r.ID),
		"event": r.Event, "runNumber": 1, "createdAt": formatTimestamp(r.createdAt),
		"workflow": node{"__typename": "Workflow", "name": r.Workflow},
		"file":     node{"__typename": "WorkflowRunFile", "path": r.workflowPath()},
	}
}
