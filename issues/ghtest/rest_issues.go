package ghtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// GitHub's limits, in characters.
const (
	maxTitleLength            = 256
	maxBodyLength             = 65536
	maxLabelLength            = 50
	maxLabelDescriptionLength = 100
)

func exceedsLength(s string, limit int) bool { return utf8.RuneCountInString(s) > limit }

func respondTooLong(resource, field string, limit int) response {
	return respondInvalidField(resource, field, "custom", fmt.Sprintf("%s is too long (maximum is %d characters)", field, limit))
}

// validateTextFields rejects an overlong title or body, an invalid label, or a blank required field.
func (c *restCall) validateTextFields(resource, required string) (rejection response, rejected bool) {
	title, body := derefOrZero(c.input.Title), derefOrZero(c.input.Body)
	switch {
	case required != "" && strings.TrimSpace(ifElse(required == "title", title, body)) == "":
		return respondInvalidField(resource, required, "missing_field", ""), true
	case exceedsLength(title, maxTitleLength):
		return respondTooLong(resource, "title", maxTitleLength), true
	case exceedsLength(body, maxBodyLength):
		return respondTooLong(resource, "body", maxBodyLength), true
	case slices.ContainsFunc(derefOrZero(c.input.Labels), isInvalidLabel):
		return respondInvalidField("Label", "name", "invalid", ""), true
	}
	return response{}, false
}

func isInvalidLabel(name string) bool {
	return strings.TrimSpace(name) == "" || exceedsLength(name, maxLabelLength)
}

func (c *restCall) listLabels() response { return paginateList(c, c.server.labels, c.server.labelJSON) }

func (c *restCall) getLabel() response {
	if l := findLabel(c.server.labels, c.params["name"]); l != nil {
		return respondOK(c.server.labelJSON(l))
	}
	return respondNotFound()
}

func (c *restCall) createLabel() response {
	color := cmp.Or(c.input.Color, "ededed")
	switch {
	case isInvalidLabel(c.input.Name):
		return respondInvalidField("Label", "name", "invalid", "")
	case len(color) != 6 || strings.Trim(color, "0123456789abcdefABCDEF") != "":
		return respondInvalidField("Label", "color", "invalid", "")
	case exceedsLength(c.input.Description, maxLabelDescriptionLength):
		return respondTooLong("Label", "description", maxLabelDescriptionLength)
	case findLabel(c.server.labels, c.input.Name) != nil:
		return respondInvalidField("Label", "name", "already_exists", "")
	}
	l := c.server.ensureLabel(c.input.Name)
	l.color, l.description = color, c.input.Description
	return respondCreated(c.server.labelJSON(l))
}

// sortIssues sorts issues, given in creation order, by sortKey: "created" or "updated".
func sortIssues(issues []*issue, sortKey string, descending bool) []*issue {
	issues = slices.Clone(issues)
	if sortKey == "updated" {
		slices.SortStableFunc(issues, func(a, b *issue) int { return a.updatedAt.Compare(b.updatedAt) })
	}
	if descending {
		slices.Reverse(issues)
	}
	return issues
}

// filterAndSortIssues applies the state, sort and direction parameters.
func (c *restCall) filterAndSortIssues(issues []*issue) []*issue {
	state := cmp.Or(c.exchange.Query.Get("state"), "open")
	issues = filterSlice(issues, func(i *issue) bool { return state == "all" || state == i.restState() })
	return sortIssues(issues, c.exchange.Query.Get("sort"), c.exchange.Query.Get("direction") != "asc")
}

func (c *restCall) parseSinceParam() time.Time {
	since, _ := time.Parse(time.RFC3339, c.exchange.Query.Get("since"))
	return since
}

func (c *restCall) listIssues() response {
	labels, since := strings.FieldsFunc(c.exchange.Query.Get("labels"), func(r rune) bool { return r == ',' }), c.parseSinceParam()
	return paginateList(c, c.filterAndSortIssues(filterSlice(c.server.issues, func(i *issue) bool {
		return !i.updatedAt.Before(since) && !slices.ContainsFunc(labels, func(name string) bool { return !i.hasLabel(name) })
	})), c.issueJSON)
}

func (c *restCall) createIssue() response {
	if rejection, rejected := c.validateTextFields("Issue", "title"); rejected {
		return rejection
	}
	labels := ifElse(c.server.hasPermission(c.exchange.token, "issues", true), derefOrZero(c.input.Labels), nil)
	return respondCreated(c.issueJSON(c.server.addIssue(c.authenticatedAccount(), *c.input.Title, derefOrZero(c.input.Body), labels)))
}

func (c *restCall) getIssue() response { return respondOK(c.issueJSON(c.issue)) }

func (c *restCall) updateIssue() response {
	if rejection, rejected := c.applyIssueUpdate("Issue"); rejected {
		return rejection
	}
	return c.getIssue()
}

// applyIssueUpdate applies the changes common to issues and pull requests.
func (c *restCall) applyIssueUpdate(resource string) (rejection response, rejected bool) {
	i, actor := c.issue, c.authenticatedAccount()
	if rejection, rejected := c.validateTextFields(resource, ifElse(c.input.Title != nil, "title", "")); rejected {
		return rejection, true
	}
	switch state := derefOrZero(c.input.State); {
	case state == "closed":
		c.server.closeIssue(actor, i, cmp.Or(c.input.StateReason, "completed"), nil)
	case state == "open" && i.graphQLState() != "MERGED":
		c.server.reopenIssue(actor, i)
	case state != "":
		return respondInvalidField(resource, "state", "invalid", ""), true
	}
	if c.input.Title != nil {
		c.server.setTitle(actor, i, *c.input.Title)
	}
	if c.input.Body != nil {
		c.server.editText(actor, i, &i.editableText, *c.input.Body)
	}
	if c.input.Labels != nil {
		for _, l := range i.labels {
			if !slices.ContainsFunc(*c.input.Labels, func(name string) bool { return strings.EqualFold(name, l.name) }) {
				c.server.removeLabel(actor, i, l.name)
			}
		}
		c.server.addLabels(actor, i, *c.input.Labels)
	}
	return response{}, false
}

func (c *restCall) listEvents() response { return paginateList(c, c.issue.events, c.eventJSON) }

func (c *restCall) listIssueLabels() response {
	return paginateList(c, c.issue.labels, c.server.labelJSON)
}

func (c *restCall) addIssueLabels() response {
	if rejection, rejected := c.validateTextFields("Label", ""); rejected {
		return rejection
	}
	c.server.addLabels(c.authenticatedAccount(), c.issue, derefOrZero(c.input.Labels))
	return respondOK(mapSlice(c.issue.labels, c.server.labelJSON))
}

func (c *restCall) removeIssueLabel() response {
	if !c.server.removeLabel(c.authenticatedAccount(), c.issue, c.params["name"]) {
		return respondError(http.StatusNotFound, "Label does not exist")
	}
	return respondOK(mapSlice(c.issue.labels, c.server.labelJSON))
}

func (c *restCall) paginateComments(comments []*comment) response {
	since := c.parseSinceParam()
	return paginateList(c, filterSlice(comments, func(m *comment) bool { return !m.updatedAt.Before(since) }), c.commentJSON)
}

func (c *restCall) listComments() response { return c.paginateComments(c.issue.comments) }

func (c *restCall) createComment() response {
	if rejection, rejected := c.validateTextFields("IssueComment", "body"); rejected {
		return rejection
	}
	return respondCreated(c.commentJSON(c.server.addIssueComment(c.authenticatedAccount(), c.issue, *c.input.Body)))
}

// withComment calls handle with the issue comment that the path identifies, or responds 404.
func (c *restCall) withComment(handle func(*comment) response) response {
	if m := c.server.comments[c.parseIDParam("comment_id")]; m != nil && m.isIssueComment() {
		return handle(m)
	}
	return respondNotFound()
}

func (c *restCall) getComment() response {
	return c.withComment(func(m *comment) response { return respondOK(c.commentJSON(m)) })
}

func (c *restCall) updateComment() response {
	return c.withComment(func(m *comment) response {
		if rejection, rejected := c.validateTextFields("IssueComment", "body"); rejected {
			return rejection
		}
		c.server.editText(c.authenticatedAccount(), m.issue, &m.editableText, *c.input.Body)
		return respondOK(c.commentJSON(m))
	})
}

func (c *restCall) removeComment() response {
	return c.withComment(func(m *comment) response {
		c.server.deleteComment(m)
		return response{status: http.StatusNoContent}
	})
}

// listPulls ignores a head parameter without the "owner:" prefix, as GitHub does.
func (c *restCall) listPulls() response {
	owner, branch, byHead := strings.Cut(c.exchange.Query.Get("head"), ":")
	base := c.exchange.Query.Get("base")
	return paginateList(c, c.filterAndSortIssues(filterSlice(c.server.pulls, func(i *issue) bool {
		return (!byHead || strings.EqualFold(owner, c.server.headOwner(i)) && branch == i.pull.branch) && (base == "" || base == i.pull.base)
	})), c.pullJSON)
}

func (c *restCall) createPull() response {
	if rejection, rejected := c.validateTextFields("PullRequest", "title"); rejected {
		return rejection
	}
	owner, branch, qualified := strings.Cut(c.input.Head, ":")
	if !qualified {
		owner, branch = c.server.owner, c.input.Head
	}
	reject := func(format string, args ...any) response {
		return respondInvalidField("PullRequest", "", "custom", fmt.Sprintf(format, args...))
	}
	switch head, base := c.server.BranchTip(branch), c.server.BranchTip(c.input.Base); {
	case c.exchange.token.isJobToken && c.server.settings.ForbidActionsPulls:
		return respondError(http.StatusForbidden, "GitHub Actions is not permitted to create or approve pull requests.")
	case head == "" || !strings.EqualFold(owner, c.server.owner):
		return respondInvalidField("PullRequest", "head", "invalid", "")
	case base == "":
		return respondInvalidField("PullRequest", "base", "invalid", "")
	case c.server.findOpenPull(branch, c.input.Base) != nil:
		return reject("A pull request already exists for %s:%s.", c.server.owner, branch)
	case c.server.git.isAncestor(head, base):
		return reject("No commits between %s and %s", c.input.Base, branch)
	case c.input.Draft && c.server.settings.DisableDrafts:
		return reject(draftsUnsupportedMessage)
	}
	i := c.server.openPull(c.authenticatedAccount(), *c.input.Title, derefOrZero(c.input.Body), &pullDetails{branch: branch, base: c.input.Base, draft: c.input.Draft})
	return respondCreated(c.pullDetailJSON(i))
}

const draftsUnsupportedMessage = "Draft pull requests are not supported in this repository."

func (c *restCall) getPull() response { return respondOK(c.pullDetailJSON(c.issue)) }

func (c *restCall) updatePull() response {
	if c.input.Base != "" && c.server.BranchTip(c.input.Base) == "" {
		return respondInvalidField("PullRequest", "base", "invalid", "")
	}
	if rejection, rejected := c.applyIssueUpdate("PullRequest"); rejected {
		return rejection
	}
	c.issue.pull.base = cmp.Or(c.input.Base, c.issue.pull.base)
	return c.getPull()
}

// requestReviewers requests all reviewers, or none if one is invalid. Any team name is accepted.
func (c *restCall) requestReviewers() response {
	accounts := mapSlice(c.input.Reviewers, c.server.findAccount)
	for _, a := range accounts {
		if a == c.issue.author {
			return respondUnprocessable("Review cannot be requested from pull request author.")
		}
		if a == nil || a.isBot || !a.hasRole("read") {
			return respondUnprocessable("Reviews may only be requested from collaborators. One or more of the users or teams you specified is not a collaborator of the " + c.server.fullName() + " repository.")
		}
	}
	if c.exchange.token.isJobToken && len(c.input.TeamReviewers) > 0 { // the job's token has no organisation permissions
		return respondUnprocessable("Could not resolve to a node with the global id of 'T_kwDOAAAAAc4AAAAB'.")
	}
	p := c.issue.pull
	p.reviewers, p.teams = appendUnique(p.reviewers, accounts), appendUnique(p.teams, c.input.TeamReviewers)
	c.server.bumpUpdatedAt(c.issue)
	return respondCreated(c.pullJSON(c.issue))
}

// listSubmittedInlineComments returns the oldest first.
func (p *pullDetails) listSubmittedInlineComments() (all []*comment) {
	for _, t := range p.threads {
		all = append(all, filterSlice(t.comments, func(c *comment) bool { return !c.isPending() })...)
	}
	slices.SortFunc(all, func(a, b *comment) int { return cmp.Compare(a.id, b.id) })
	return all
}

func (c *comment) isPending() bool { return cmp.Or(c.review, c).state == "PENDING" }

func (c *restCall) listInlineComments() response {
	return c.paginateComments(c.issue.pull.listSubmittedInlineComments())
}

func (c *restCall) getInlineComment() response {
	if m := c.server.comments[c.parseIDParam("comment_id")]; m != nil && m.thread != nil {
		return respondOK(c.commentJSON(m))
	}
	return respondNotFound()
}

func (c *restCall) createReply() response {
	parent := c.server.comments[c.parseIDParam("comment_id")]
	if parent == nil || parent.thread == nil || parent.issue != c.issue {
		return respondError(http.StatusNotFound, "Parent comment not found")
	}
	if parent != parent.thread.comments[0] {
		return respondInvalidField("PullRequestReviewComment", "in_reply_to", "invalid", "")
	}
	if rejection, rejected := c.validateTextFields("PullRequestReviewComment", "body"); rejected {
		return rejection
	}
	return respondCreated(c.commentJSON(c.server.addInlineReply(c.authenticatedAccount(), parent.thread, *c.input.Body)))
}
