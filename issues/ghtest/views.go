package ghtest

import "slices"

// Issue is a snapshot of an issue. Logins are in REST form.
type Issue struct {
	Number      int
	Title, Body string
	Author      string
	Open        bool
	Labels      []string
	Comments    []Comment
}

// Comment is a snapshot of a comment, an inline comment or a review's body.
type Comment struct {
	ID        int64
	Author    string
	Body      string
	EditCount int
}

// Pull is a snapshot of a pull request.
type Pull struct {
	Issue
	Branch, Base  string
	Head          string
	Draft, Merged bool
	Reviewers     []string // requested reviewers: users, then teams
	Reviews       []Review
	Threads       []Thread
}

// Review is a snapshot of a review.
type Review struct {
	Comment
	State string
}

// Thread is a snapshot of a review thread.
type Thread struct {
	Path     string
	Line     int
	Resolved bool
	Comments []Comment
}

// Label is a snapshot of a repository label.
type Label struct{ Name, Color, Description string }

// RefUpdate is one update of a ref by a push, the API or a User.
type RefUpdate struct {
	Ref         string
	Old, New    string // Old is empty for a creation, New for a deletion
	FastForward bool   // true for a creation, false for a deletion
	Actor       string
}

func snapshotComment(c *comment) Comment {
	return Comment{c.id, c.author.restLogin(), c.body, max(0, len(c.revisions)-1)}
}

func snapshotIssue(i *issue) Issue {
	labels := mapSlice(i.labels, func(l *label) string { return l.name })
	return Issue{i.number, i.title, i.body, i.author.restLogin(), i.isOpen(), labels, mapSlice(i.comments, snapshotComment)}
}

func (s *Server) snapshotPull(i *issue) Pull {
	p := i.pull
	return Pull{
		Issue: snapshotIssue(i), Branch: p.branch, Base: p.base, Head: s.resolvePullHead(i), Draft: p.draft, Merged: p.isMerged(),
		Reviewers: append(mapSlice(p.reviewers, (*account).restLogin), p.teams...),
		Reviews:   mapSlice(p.reviews, func(r *comment) Review { return Review{snapshotComment(r), r.state} }),
		Threads: mapSlice(p.threads, func(t *reviewThread) Thread {
			return Thread{t.path, t.line, t.resolvedBy != nil, mapSlice(t.comments, snapshotComment)}
		}),
	}
}

// Issue returns issue n, or the issue fields of pull request n.
func (s *Server) Issue(n int) Issue {
	defer s.lockState()()
	return snapshotIssue(s.mustGetIssue(n))
}

// FindLabelEventID returns the node ID of the first event that applied label to issue n.
func (s *Server) FindLabelEventID(n int, label string) string {
	defer s.lockState()()
	event := findFirst(s.mustGetIssue(n).events, func(e *timelineEvent) bool { return e.kind == "labeled" && e.label.name == label })
	return formatNodeID("E", event.id)
}

// Issues returns all issues, oldest first, excluding pull requests.
func (s *Server) Issues() []Issue {
	defer s.lockState()()
	return mapSlice(filterSlice(s.issues, func(i *issue) bool { return i.pull == nil }), snapshotIssue)
}

// Pull returns pull request n.
func (s *Server) Pull(n int) Pull {
	defer s.lockState()()
	return s.snapshotPull(s.mustGetPull(n))
}

// Pulls returns all pull requests, oldest first.
func (s *Server) Pulls() []Pull {
	defer s.lockState()()
	return mapSlice(s.pulls, s.snapshotPull)
}

// Labels returns the repository's labels, oldest first.
func (s *Server) Labels() []Label {
	defer s.lockState()()
	return mapSlice(s.labels, func(l *label) Label { return Label{l.name, l.color, l.description} })
}

// BranchTip returns the commit at the tip of branch, or "".
func (s *Server) BranchTip(branch string) string { return s.git.readRef("refs/heads/" + branch) }

// ReadFile reads a file at a revision.
func (s *Server) ReadFile(revision, path string) (string, error) {
	return s.git.readFile(revision, path)
}

// IsVerified reports whether GitHub signed commit.
func (s *Server) IsVerified(commit string) bool {
	defer s.lockState()()
	return s.verifiedCommits[commit]
}

// Requests returns the received requests that satisfy all matches, in order of arrival.
func (s *Server) Requests(matches ...RequestMatcher) []Request {
	s.mu.Lock()
	requests := mapSlice(s.requests, func(r *Request) Request { return *r })
	s.mu.Unlock()
	for _, match := range matches {
		requests = filterSlice(requests, match)
	}
	return requests
}

// GraphQLPoints returns the total cost of the GraphQL requests, by GitHub's documented formula.
func (s *Server) GraphQLPoints() int {
	defer s.lockState()()
	return s.graphQLPoints
}

// RefUpdates returns the updates of all refs except refs/pull/*, in order.
func (s *Server) RefUpdates() []RefUpdate {
	defer s.lockRefs()()
	for ; s.classifiedUpdateCount < len(s.refUpdates); s.classifiedUpdateCount++ { // computed lazily, so that pushes do not wait for it
		u := &s.refUpdates[s.classifiedUpdateCount]
		u.FastForward = u.Old == "" || u.New != "" && s.git.isAncestor(u.Old, u.New)
	}
	return slices.Clone(s.refUpdates)
}

// Violations returns the requests and responses that violate the Spec, and the
// requests for endpoints, fields or arguments that the fake does not implement.
func (s *Server) Violations() []string {
	defer s.lockState()()
	return slices.Clone(s.violations)
}
