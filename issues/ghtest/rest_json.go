package ghtest

import (
	"cmp"
	"maps"
	"net/url"
	"strings"
)

// mergeFields copies extra into o and returns o.
func mergeFields[M ~map[string]any](o, extra M) M {
	maps.Copy(o, extra)
	return o
}

// buildURLFields returns placeholders for the name_url fields that GitHub always sends.
func buildURLFields(base string, names ...string) jsonObject {
	o := jsonObject{}
	for _, name := range names {
		o[name+"_url"] = base + "/" + name
	}
	return o
}

func buildHrefFields(base string, names ...string) jsonObject {
	o := jsonObject{}
	for _, name := range names {
		o[name] = jsonObject{"href": base + "/" + name}
	}
	return o
}

func fillFields(value any, names ...string) jsonObject {
	o := jsonObject{}
	for _, name := range names {
		o[name] = value
	}
	return o
}

func (s *Server) accountJSON(a *account) jsonObject {
	self := s.APIURL + "/users/" + url.PathEscape(a.restLogin())
	o := buildURLFields(self, "avatar", "events", "followers", "following", "gists", "organizations", "received_events", "repos", "starred", "subscriptions")
	return mergeFields(o, jsonObject{
		"login": a.restLogin(), "id": a.id, "node_id": a.nodeID(), "type": a.typeName(),
		"url": self, "html_url": s.URL + "/" + a.login, "gravatar_id": "", "site_admin": false,
	})
}

func (s *Server) userJSON(a *account) any {
	if a.isDeleted() {
		return nil
	}
	return s.accountJSON(a)
}

// userOrGhostJSON is for the fields that may not be null.
func (s *Server) userOrGhostJSON(a *account) jsonObject {
	return s.accountJSON(ifElse(a.isDeleted(), &account{id: ghostID, login: "ghost"}, a))
}

func (s *Server) ownerJSON() jsonObject {
	return mergeFields(s.accountJSON(&account{id: ownerID, login: s.owner}), jsonObject{"type": "Organization"})
}

const placeholderTimestamp = "2020-01-01T00:00:00Z"

func (s *Server) repositoryJSON() jsonObject {
	o := buildURLFields(s.restURL(""), strings.Fields(`archive assignees blobs branches collaborators comments commits compare
		contents contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment
		issue_events issues keys labels languages merges milestones notifications pulls releases stargazers statuses
		subscribers subscription tags teams trees git ssh svn`)...)
	mergeFields(o, fillFields(0, "forks", "forks_count", "open_issues", "open_issues_count", "size", "stargazers_count", "watchers", "watchers_count"))
	mergeFields(o, fillFields(false, "fork", "has_downloads", "has_projects", "has_wiki", "has_pages", "has_discussions", "archived", "disabled"))
	mergeFields(o, fillFields(nil, "description", "homepage", "language", "mirror_url", "license"))
	mergeFields(o, fillFields(placeholderTimestamp, "created_at", "updated_at", "pushed_at"))
	return mergeFields(o, jsonObject{
		"id": repositoryID, "node_id": formatNodeID("R", repositoryID), "name": s.name, "full_name": s.fullName(), "owner": s.ownerJSON(),
		"private": s.config.Private, "visibility": s.repositoryVisibility(), "default_branch": s.config.DefaultBranch, "has_issues": true,
		"url": s.restURL(""), "html_url": s.webURL(""), "clone_url": s.webURL(".git"),
	})
}

func (s *Server) repositoryVisibility() string { return ifElse(s.config.Private, "private", "public") }

func (s *Server) appJSON(id int64, slug string) jsonObject {
	return jsonObject{
		"id": id, "node_id": formatNodeID("A", id), "slug": slug, "name": slug, "owner": s.ownerJSON(), "description": "",
		"external_url": s.URL, "html_url": s.URL + "/apps/" + slug, "created_at": placeholderTimestamp, "updated_at": placeholderTimestamp,
		"permissions": jsonObject{}, "events": []string{},
	}
}

func (s *Server) labelJSON(l *label) jsonObject {
	return mergeFields(s.issueLabelJSON(l), fillFields(nil, "archived_at", "archived_by"))
}

func (s *Server) issueLabelJSON(l *label) jsonObject {
	return jsonObject{
		"id": l.id, "node_id": formatNodeID("LA", l.id), "url": s.restURL("/labels/%s", url.PathEscape(l.name)),
		"name": l.name, "color": l.color, "description": l.description, "default": false,
	}
}

func (s *Server) textJSON(t *editableText) jsonObject {
	return jsonObject{
		"id": t.id, "user": s.userJSON(t.author), "author_association": t.author.authorAssociation(),
		"body": t.body, "created_at": formatTimestamp(t.createdAt), "updated_at": formatTimestamp(t.updatedAt),
	}
}

// applyMediaType adds body_html to o if the Accept header requests HTML.
func (c *restCall) applyMediaType(o jsonObject, body string) jsonObject {
	accept := c.exchange.Header.Get("Accept")
	if strings.Contains(accept, ".full") || strings.Contains(accept, ".html") {
		o["body_html"] = c.server.renderMarkdown(body)
	}
	if strings.Contains(accept, ".html") {
		delete(o, "body")
	}
	return o
}

// conversationJSON returns the fields common to issues and pull requests.
func (s *Server) conversationJSON(i *issue) jsonObject {
	return mergeFields(s.textJSON(&i.editableText), jsonObject{
		"node_id": i.nodeID(), "number": i.number, "title": i.title, "body": nullIfZero(i.body),
		"state": i.restState(), "closed_at": formatTimestamp(i.closedAt), "labels": mapSlice(i.labels, s.labelJSON),
		"html_url": s.issueURL(i), "comments_url": s.restURL("/issues/%d/comments", i.number),
		"locked": false, "assignee": nil, "milestone": nil,
	})
}

func (c *restCall) issueJSON(i *issue) jsonObject {
	self := c.server.restURL("/issues/%d", i.number)
	o := mergeFields(mergeFields(c.server.conversationJSON(i), buildURLFields(self, "events", "labels")), jsonObject{
		"url": self, "repository_url": c.server.restURL(""), "comments": len(i.comments), "labels": mapSlice(i.labels, c.server.issueLabelJSON),
		"state_reason": nullIfZero(i.stateReason), "closed_by": c.server.userJSON(i.closedBy),
	})
	if i.pull != nil {
		self := c.server.restURL("/pulls/%d", i.number)
		o["pull_request"] = mergeFields(buildURLFields(self, "diff", "patch"), jsonObject{"url": self, "html_url": c.server.issueURL(i), "merged_at": i.mergedAt()})
	}
	return c.applyMediaType(o, i.body)
}

func (i *issue) mergedAt() any { return ifElse(i.pull.isMerged(), formatTimestamp(i.closedAt), nil) }

func (c *restCall) commentJSON(m *comment) jsonObject {
	o := mergeFields(c.server.textJSON(&m.editableText), jsonObject{"node_id": m.nodeID(), "html_url": c.server.commentURL(m)})
	if m.thread == nil {
		mergeFields(o, jsonObject{"url": c.server.restURL("/issues/comments/%d", m.id), "issue_url": c.server.restURL("/issues/%d", m.issue.number)})
		return c.applyMediaType(o, m.body)
	}
	self := c.server.restURL("/pulls/comments/%d", m.id)
	mergeFields(o, jsonObject{
		"url": self, "_links": buildHrefFields(self, "self", "html", "pull_request"), "pull_request_url": c.server.restURL("/pulls/%d", m.issue.number),
		"pull_request_review_id": m.review.id, "commit_id": m.commit, "original_commit_id": m.commit,
		"path": m.thread.path, "diff_hunk": m.thread.diffHunk, "original_line": m.thread.line,
	})
	if first := m.thread.comments[0]; first != m {
		o["in_reply_to_id"] = first.id
	}
	return c.applyMediaType(o, m.body)
}

func (c *restCall) eventJSON(e *timelineEvent) jsonObject {
	o := jsonObject{
		"id": e.id, "node_id": formatNodeID("E", e.id), "url": c.server.restURL("/issues/events/%d", e.id), "event": e.kind,
		"actor": c.server.userOrGhostJSON(e.actor), "created_at": formatTimestamp(e.createdAt),
		"commit_id": nil, "commit_url": nil, "performed_via_github_app": nil,
	}
	if e.label != nil {
		o["label"] = jsonObject{"name": e.label.name, "color": e.label.color}
	}
	if e.kind == "renamed" {
		o["rename"] = jsonObject{"from": e.from, "to": e.to}
	}
	return o
}

// pullJSON returns the list representation of a pull request.
func (c *restCall) pullJSON(i *issue) jsonObject {
	p, self := i.pull, c.server.restURL("/pulls/%d", i.number)
	branchJSON := func(owner, branch, sha string) jsonObject {
		repository := c.server.repositoryJSON()
		if owner != c.server.owner {
			mergeFields(repository, jsonObject{"id": i.author.id, "full_name": owner + "/" + c.server.name, "fork": true})
		}
		return jsonObject{"label": owner + ":" + branch, "ref": branch, "sha": sha, "user": c.server.ownerJSON(), "repo": repository}
	}
	o := mergeFields(c.server.conversationJSON(i), buildURLFields(self, "commits", "diff", "patch", "issue", "review_comment", "review_comments", "statuses"))
	return mergeFields(o, jsonObject{
		"url": self, "_links": buildHrefFields(self, "self", "html", "issue", "comments", "commits", "statuses", "review_comment", "review_comments"),
		"head": branchJSON(c.server.headOwner(i), p.branch, c.server.resolvePullHead(i)), "base": branchJSON(c.server.owner, p.base, p.initialBaseCommit),
		"user":  c.server.userOrGhostJSON(i.author),
		"draft": p.draft, "merged_at": i.mergedAt(), "merge_commit_sha": nullIfZero(p.mergeCommit), "auto_merge": nil,
		"requested_reviewers": mapSlice(p.reviewers, c.server.accountJSON),
	})
}

func (s *Server) headOwner(i *issue) string {
	return ifElse(i.pull.fromFork, i.author.login, s.owner)
}

// pullDetailJSON always reports a diff size of zero.
func (c *restCall) pullDetailJSON(i *issue) jsonObject {
	mergeable := c.server.computeMergeability(i)
	o := mergeFields(c.pullJSON(i), fillFields(0, "additions", "deletions", "changed_files", "commits"))
	return c.applyMediaType(mergeFields(o, jsonObject{
		"comments": len(i.comments), "review_comments": len(i.pull.listSubmittedInlineComments()), "maintainer_can_modify": false,
		"merged": i.pull.isMerged(), "merged_by": ifElse(i.pull.isMerged(), c.server.userJSON(i.closedBy), nil),
		"mergeable":       map[string]any{"MERGEABLE": true, "CONFLICTING": false}[mergeable],
		"mergeable_state": cmp.Or(map[string]string{"MERGEABLE": "clean", "CONFLICTING": "dirty"}[mergeable], "unknown"),
	}), i.body)
}
