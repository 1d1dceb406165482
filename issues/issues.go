// Package issues defines value types for GitHub resources, independent of the
// API (REST or GraphQL) that package gh reads them from.
package issues

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// Repository is a repository under its current name.
type Repository struct {
	Owner, Name   string
	URL           string
	DefaultBranch string // empty in a repository with no commits
	Private       bool   // also true for internal repositories
}

// FullName returns "owner/name".
func (r Repository) FullName() string { return r.Owner + "/" + r.Name }

// Actor is a user or a bot. The zero Actor is a deleted account.
type Actor struct {
	Login string `json:"login"` // never ends in "[bot]"; REST and GraphQL disagree on that
	IsBot bool   `json:"bot,omitempty"`
}

// String formats the actor as GitHub's web interface does.
func (a Actor) String() string {
	switch {
	case a.Login == "":
		return "ghost"
	case a.IsBot:
		return a.Login + "[bot]"
	}
	return a.Login
}

// Labels are label names. GitHub ignores their letter case.
type Labels []string

// Has reports whether name is among the labels.
func (l Labels) Has(name string) bool {
	return slices.ContainsFunc(l, func(label string) bool { return strings.EqualFold(label, name) })
}

// RepositoryListing is the low-cost summary of a repository that is used to order the queue.
type RepositoryListing struct {
	Repository         Repository
	Viewer             Actor          // the account that the token authenticates as
	OpenIssues         []IssueSummary // open issues, oldest first
	ClosedIssueNumbers []int
	PullBranches       []string // head branches in this repository
}

// IssueSummary is an issue's entry in a RepositoryListing.
type IssueSummary struct {
	Number    int
	CreatedAt time.Time
	Labels    Labels
	Digest    *IssueDigest // with comments, but no body or blockers; see ListScope.DigestLabels
}

// IssueDigest is the part of an issue that can show that its task is waiting. Issue has only the
// most recent label events and comments. It has no title, labels, or text of comments and revisions.
type IssueDigest struct {
	Issue             Issue
	HasAllLabelEvents bool
	HasAllComments    bool
}

// Issue is a fully loaded issue. Its lists are complete and sorted oldest first.
type Issue struct {
	Number        int
	Title         string
	Body          string
	Author        Actor
	CreatedAt     time.Time
	Open          bool
	ClosedBy      Actor // of the latest close, even if it has been reopened since
	ClosedAt      time.Time
	Labels        Labels
	LabelEvents   []LabelEvent
	RenameEvents  []RenameEvent
	BodyRevisions []BodyRevision // empty if the body was never edited; else the first is the original
	Comments      []Comment
	Blockers      []Ref // open issues that block it by GitHub's dependencies, and open sub-issues
}

// LabelEvent records that a label was applied.
type LabelEvent struct {
	ID        string
	Label     string
	Actor     Actor
	CreatedAt time.Time
}

// RenameEvent records a change of an issue's title.
type RenameEvent struct {
	PreviousTitle string
	Actor         Actor
	CreatedAt     time.Time
}

// BodyRevision is an issue's body after one edit.
type BodyRevision struct {
	Body     string
	Deleted  bool // the text was deleted from the edit history
	Editor   Actor
	EditedAt time.Time
}

// Comment is a comment on an issue or pull request, an inline comment or a review's text.
type Comment struct {
	ID               int64 // increases over time within one kind of comment
	URL              string
	Author           Actor
	Editor           *Actor // the last editor; nil if never edited
	AuthoredByViewer bool   // posted with this token's identity
	Minimized        bool   // hidden by a maintainer
	Body             string
	PublishedAt      time.Time
}

// Ref identifies an issue or pull request, in this repository if Repository is empty.
type Ref struct {
	Repository string // "owner/name"
	Number     int
}

// Image is an image attached to an issue or a comment.
type Image struct {
	URL      string // as written in the Markdown
	FileName string // sanitized, with an extension that matches Data
	Data     []byte
}

// ListScope selects what ListRepository returns. Labels match case-insensitively.
type ListScope struct {
	IssueLabels    []string // open issues with any of these; nil for all open issues
	ClosedLabels   []string // closed issues with any of these; nil for none
	PullLabel      string   // pull requests in any state with this; empty for none
	DigestLabels   []string // listed open issues with any of these get a Digest, unless that query times out
	MinDigestCount int      // no issue gets a Digest if fewer have one of DigestLabels
}

// MaxScannedBytes limits the Markdown that is scanned for images.
const MaxScannedBytes = 1 << 20

// The API errors that callers handle. Package gh wraps them with the cause and the remedy.
var (
	// ErrNotFound means that the resource does not exist or the token cannot access it.
	ErrNotFound = errors.New("not found")
	// ErrInvalidRequest means that GitHub rejected one request's content; other tasks are unaffected.
	ErrInvalidRequest = errors.New("invalid request")
	// ErrPullsForbidden means that the Actions settings forbid opening pull requests.
	ErrPullsForbidden = errors.New("pull requests are forbidden to Actions")
	// ErrDraftsUnsupported means that the repository does not support draft pull requests.
	ErrDraftsUnsupported = errors.New("drafts are unavailable")
	// ErrAccessDenied means that the credentials are invalid or lack a permission, which affects every task.
	ErrAccessDenied = errors.New("GitHub refused the credentials")
	// ErrRateLimited means that GitHub rejected a request because of a rate limit.
	ErrRateLimited = errors.New("GitHub's rate limit was reached")
)
