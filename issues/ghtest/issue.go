package ghtest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// editableText is an authored body with its edit history.
type editableText struct {
	id        int64
	author    *account
	body      string
	createdAt time.Time
	updatedAt time.Time
	revisions []*revision // oldest first; once there is an edit, the first is the original
}

type revision struct {
	id        int64
	body      string
	editor    *account
	editedAt  time.Time
	deletedBy *account
	deletedAt time.Time
}

type issue struct {
	editableText
	externalRepository string // "owner/name"; empty for the served repository
	number             int
	title              string
	closedAt           time.Time
	closedBy           *account
	stateReason        string
	labels             []*label
	events             []*timelineEvent
	comments           []*comment
	blockers           []*issue
	subIssues          []*issue
	parent             *issue
	pull               *pullDetails
}

// comment is an issue comment, a review or an inline comment.
type comment struct {
	editableText
	issue  *issue
	hidden bool
	state  string        // of a review
	commit string        // of a review or an inline comment
	thread *reviewThread // of an inline comment
	review *comment      // of an inline comment
}

type label struct {
	id                       int64
	name, color, description string
}

type timelineEvent struct {
	id        int64
	kind      string // REST event name
	actor     *account
	createdAt time.Time
	label     *label
	from, to  string
	closer    *issue
}

func (i *issue) isOpen() bool { return i.closedAt.IsZero() }

func (i *issue) restState() string { return ifElse(i.isOpen(), "open", "closed") }

// graphQLState returns OPEN, CLOSED or MERGED.
func (i *issue) graphQLState() string {
	return ifElse(i.pull != nil && i.pull.isMerged(), "MERGED", ifElse(i.isOpen(), "OPEN", "CLOSED"))
}

func (i *issue) nodeID() string { return formatNodeID(ifElse(i.pull == nil, "I", "PR"), i.id) }

func (i *issue) hasLabel(name string) bool { return findLabel(i.labels, name) != nil }

func (c *comment) isIssueComment() bool { return c.state == "" && c.thread == nil }

// describeType returns the comment's GraphQL type and the prefixes of its node ID and URL anchor.
func (c *comment) describeType() (typeName, prefix, anchor string) {
	switch {
	case c.isIssueComment():
		return "IssueComment", "IC", "issuecomment-"
	case c.thread != nil:
		return "PullRequestReviewComment", "PRRC", "discussion_r"
	}
	return "PullRequestReview", "PRR", "pullrequestreview-"
}

func (c *comment) nodeID() string {
	_, prefix, _ := c.describeType()
	return formatNodeID(prefix, c.id)
}

func (s *Server) issueURL(i *issue) string {
	return fmt.Sprintf("%s/%s/%s/%d", s.URL, cmp.Or(i.externalRepository, s.fullName()), ifElse(i.pull == nil, "issues", "pull"), i.number)
}

func (s *Server) commentURL(c *comment) string {
	_, _, anchor := c.describeType()
	return fmt.Sprintf("%s#%s%d", s.issueURL(c.issue), anchor, c.id)
}

func findLabel(labels []*label, name string) *label {
	return findFirst(labels, func(l *label) bool { return strings.EqualFold(l.name, name) })
}

func (s *Server) findIssueByNumber(n int) *issue {
	if n < 1 || n > len(s.issues) {
		return nil
	}
	return s.issues[n-1]
}

// bumpUpdatedAt advances i.updatedAt and returns the new value.
func (s *Server) bumpUpdatedAt(i *issue) time.Time {
	earliest := i.updatedAt.Add(ifElse(s.settings.AllowEqualTimestamps, 0, time.Second))
	now := s.Now()
	i.updatedAt = ifElse(now.After(earliest), now, earliest)
	return i.updatedAt
}

func (s *Server) newText(actor *account, body string, at time.Time) editableText {
	return editableText{id: s.newID(), author: actor, body: body, createdAt: at, updatedAt: at}
}

func (s *Server) addIssue(actor *account, title, body string, labels []string) *issue {
	i := &issue{editableText: s.newText(actor, body, s.Now()), number: len(s.issues) + 1, title: title}
	s.issues = append(s.issues, i)
	s.addLabels(actor, i, labels)
	return i
}

func (s *Server) recordEvent(actor *account, i *issue, e timelineEvent) {
	e.id, e.actor, e.createdAt = s.newID(), actor, s.bumpUpdatedAt(i)
	i.events = append(i.events, &e)
}

func (s *Server) ensureLabel(name string) *label {
	l := findLabel(s.labels, name)
	if l == nil {
		l = &label{id: s.newID(), name: name, color: "ededed"}
		s.labels = append(s.labels, l)
	}
	return l
}

func (s *Server) addLabels(actor *account, i *issue, names []string) {
	for _, name := range names {
		if !i.hasLabel(name) {
			l := s.ensureLabel(name)
			i.labels = append(i.labels, l)
			s.recordEvent(actor, i, timelineEvent{kind: "labeled", label: l})
		}
	}
}

func (s *Server) removeLabel(actor *account, i *issue, name string) (removed bool) {
	l := findLabel(i.labels, name)
	if l != nil {
		i.labels = filterSlice(i.labels, func(other *label) bool { return other != l })
		s.recordEvent(actor, i, timelineEvent{kind: "unlabeled", label: l})
	}
	return l != nil
}

func (s *Server) setTitle(actor *account, i *issue, title string) {
	if title != i.title {
		s.recordEvent(actor, i, timelineEvent{kind: "renamed", from: i.title, to: title})
		i.title = title
	}
}

func (s *Server) editText(actor *account, target *issue, t *editableText, body string) {
	if body == t.body {
		return
	}
	if t.revisions == nil {
		t.revisions = []*revision{{id: s.newID(), body: t.body, editor: t.author, editedAt: t.createdAt}}
	}
	t.body, t.updatedAt = body, s.bumpUpdatedAt(target)
	t.revisions = append(t.revisions, &revision{id: s.newID(), body: body, editor: actor, editedAt: t.updatedAt})
}

func (s *Server) closeIssue(actor *account, i *issue, reason string, closer *issue) {
	if !i.isOpen() {
		return
	}
	if i.pull != nil {
		i.pull.head = s.resolvePullHead(i)
	}
	s.recordEvent(actor, i, timelineEvent{kind: "closed", closer: closer})
	i.closedAt, i.closedBy, i.stateReason = i.updatedAt, actor, reason
}

func (s *Server) reopenIssue(actor *account, i *issue) {
	if !i.isOpen() {
		s.recordEvent(actor, i, timelineEvent{kind: "reopened"})
		i.closedAt, i.stateReason = time.Time{}, "reopened"
	}
}

func (s *Server) newComment(actor *account, target *issue, body string) *comment {
	c := &comment{editableText: s.newText(actor, body, s.bumpUpdatedAt(target)), issue: target}
	s.comments[c.id] = c
	return c
}

func (s *Server) addIssueComment(actor *account, target *issue, body string) *comment {
	c := s.newComment(actor, target, body)
	target.comments = append(target.comments, c)
	return c
}

func (s *Server) deleteComment(c *comment) {
	same := func(other *comment) bool { return other == c }
	delete(s.comments, c.id)
	c.issue.comments = slices.DeleteFunc(c.issue.comments, same)
	if t := c.thread; t != nil {
		t.comments = slices.DeleteFunc(t.comments, same)
		c.issue.pull.threads = filterSlice(c.issue.pull.threads, func(t *reviewThread) bool { return len(t.comments) > 0 })
	}
	s.bumpUpdatedAt(c.issue)
}

type pullDetails struct {
	branch, base      string
	head              string // last known commit; see resolvePullHead
	initialBaseCommit string
	fromFork          bool
	draft             bool
	mergeCommit       string
	reviewers         []*account
	teams             []string
	reviews           []*comment
	threads           []*reviewThread
}

type reviewThread struct {
	id             int64
	issue          *issue
	path, diffHunk string
	startLine      int
	line           int
	resolvedBy     *account
	comments       []*comment
}

func (t *reviewThread) nodeID() string { return formatNodeID("PRRT", t.id) }

func (p *pullDetails) isMerged() bool { return p.mergeCommit != "" }

// resolvePullHead returns the head commit, which tracks the branch while the pull request is open.
func (s *Server) resolvePullHead(i *issue) string {
	if i.isOpen() && !i.pull.fromFork {
		if tip := s.BranchTip(i.pull.branch); tip != "" {
			i.pull.head = tip
		}
	}
	return i.pull.head
}

func (s *Server) findOpenPull(branch, base string) *issue {
	return findFirst(s.pulls, func(i *issue) bool {
		return i.isOpen() && !i.pull.fromFork && i.pull.branch == branch && i.pull.base == base
	})
}

func (s *Server) openPull(actor *account, title, body string, p *pullDetails) *issue {
	i := s.addIssue(actor, title, body, nil)
	i.pull, p.initialBaseCommit = p, s.BranchTip(p.base)
	s.pulls = append(s.pulls, i)
	s.syncPullHeadRef(i)
	return i
}

func (s *Server) syncPullHeadRef(i *issue) {
	mustSucceed(s.git.runGit("", "update-ref", fmt.Sprintf("refs/pull/%d/head", i.number), s.resolvePullHead(i)))
}

// recordRefUpdate records u and updates or closes the affected pull requests.
func (s *Server) recordRefUpdate(actor *account, u RefUpdate) {
	u.Actor = actor.restLogin()
	s.refUpdates = append(s.refUpdates, u)
	for _, i := range s.pulls {
		isHead := !i.pull.fromFork && u.Ref == "refs/heads/"+i.pull.branch
		switch {
		case !i.isOpen():
		case u.New == "" && (isHead || u.Ref == "refs/heads/"+i.pull.base):
			s.closeIssue(actor, i, "", nil)
		case isHead:
			s.bumpUpdatedAt(i)
			s.syncPullHeadRef(i)
		}
	}
}

// moveRef updates ref, or deletes it if to is empty, provided that its current value is from.
func (s *Server) moveRef(actor *account, ref, from, to string) error {
	args := ifElse(to == "", []string{"update-ref", "-d", ref, from}, []string{"update-ref", ref, to, from})
	_, err := s.git.runGit("", args...)
	if err == nil && from != to {
		s.recordRefUpdate(actor, RefUpdate{Ref: ref, Old: from, New: to})
	}
	return err
}

// computeMergeTree returns the merged tree of two commits, or "" if they conflict.
func (s *Server) computeMergeTree(base, head string) (string, error) {
	tree, err := s.git.runGitCached("merge-tree", "--write-tree", "--no-messages", base, head)
	if exitCode(err) == 1 {
		return "", nil
	}
	return tree, err
}

// computeMergeability returns MERGEABLE, CONFLICTING or UNKNOWN.
func (s *Server) computeMergeability(i *issue) string {
	if !i.isOpen() || s.settings.MergeableUnknown {
		return "UNKNOWN"
	}
	tree, err := s.computeMergeTree(s.BranchTip(i.pull.base), s.resolvePullHead(i))
	if err != nil {
		return "UNKNOWN"
	}
	return ifElse(tree == "", "CONFLICTING", "MERGEABLE")
}

func (s *Server) mergePull(actor *account, i *issue) error {
	if !i.isOpen() || i.pull.draft {
		return errors.New("the pull request is closed or a draft")
	}
	base, head := s.BranchTip(i.pull.base), s.resolvePullHead(i)
	tree, err := s.computeMergeTree(base, head)
	if err != nil {
		return err
	}
	if tree == "" {
		return errors.New("the pull request conflicts with its base")
	}
	message := fmt.Sprintf("Merge pull request #%d from %s/%s\n\n%s", i.number, s.owner, i.pull.branch, i.title)
	commit, err := s.git.createCommit(tree, []string{base, head}, message, s.gitIdentityOf(actor), s.githubIdentity())
	if err == nil {
		err = s.moveRef(actor, "refs/heads/"+i.pull.base, base, commit)
	}
	if err != nil {
		return err
	}
	s.verifiedCommits[commit], i.pull.mergeCommit = true, commit
	s.recordEvent(actor, i, timelineEvent{kind: "merged", to: commit})
	s.closeIssue(actor, i, "", nil)
	if i.pull.base == s.config.DefaultBranch {
		messages := mustSucceed(s.git.runGit("", "log", "--format=%B", base+".."+commit))
		for _, fixed := range s.findClosingReferences(i.body + "\n" + messages) {
			s.closeIssue(actor, fixed, "completed", i)
		}
	}
	return nil
}

var (
	closingKeywordPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+(?:([\w.-]+/[\w.-]+)?#|https?://[^/\s]+/([\w.-]+/[\w.-]+)/issues/)(\d+)\b`)
	})
	codeOrCommentPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|<!--.*?-->")
	})
)

func (s *Server) findClosingReferences(text string) (fixed []*issue) {
	for _, m := range closingKeywordPattern().FindAllStringSubmatch(codeOrCommentPattern().ReplaceAllString(text, "\n"), -1) {
		n, _ := strconv.Atoi(m[3])
		repository := m[1] + m[2]
		if i := s.findIssueByNumber(n); i != nil && i.pull == nil && (repository == "" || s.matchesRepositoryName(repository)) {
			fixed = append(fixed, i)
		}
	}
	return fixed
}

func (s *Server) addReview(actor *account, i *issue, state, body string) *comment {
	r := s.newComment(actor, i, body)
	r.state, r.commit = state, s.resolvePullHead(i)
	i.pull.reviews = append(i.pull.reviews, r)
	i.pull.reviewers = filterSlice(i.pull.reviewers, func(a *account) bool { return a != actor })
	return r
}

func (s *Server) addInlineComment(review *comment, t *reviewThread, body string) *comment {
	c := &comment{editableText: s.newText(review.author, body, review.createdAt), issue: t.issue, commit: review.commit, thread: t, review: review}
	s.comments[c.id] = c
	t.comments = append(t.comments, c)
	return c
}

// addInlineReply wraps the reply in a review with an empty body, as GitHub does.
func (s *Server) addInlineReply(actor *account, t *reviewThread, body string) *comment {
	return s.addInlineComment(s.addReview(actor, t.issue, "COMMENTED", ""), t, body)
}

// buildDiffHunk returns up to four lines of path, ending at line.
func (s *Server) buildDiffHunk(commit, path string, line int) string {
	content, _ := s.git.runGitCached("cat-file", "blob", commit+":"+path) // a deleted file has no lines
	lines := strings.Split(content, "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	first := max(1, line-3)
	return fmt.Sprintf("@@ -0,0 +%d,%d @@\n+%s", first, line-first+1, strings.Join(lines[first-1:line], "\n+"))
}

// isThreadOutdated reports whether the thread's lines have changed since its first comment.
func (s *Server) isThreadOutdated(t *reviewThread) bool {
	head := s.resolvePullHead(t.issue)
	return head != t.comments[0].commit && s.buildDiffHunk(head, t.path, t.line) != t.diffHunk
}

func (s *Server) setDraft(actor *account, i *issue, draft bool) {
	if i.pull.draft != draft {
		i.pull.draft = draft
		s.recordEvent(actor, i, timelineEvent{kind: ifElse(draft, "convert_to_draft", "ready_for_review")})
	}
}
