package issues

import "time"

// PullState is the state of a pull request.
type PullState string

// The states of a pull request.
const (
	PullOpen   PullState = "open"
	PullMerged PullState = "merged"
	PullClosed PullState = "closed"
)

// Pull is a fully loaded pull request. Its lists are complete and sorted oldest first.
type Pull struct {
	Number       int
	NodeID       string
	URL          string
	Title, Body  string
	State        PullState
	ClosedAt     time.Time
	FetchedAt    time.Time // by GitHub's clock
	Draft        bool
	BaseBranch   string
	HeadCommit   string
	BaseCommit   string // the base branch's current tip
	HasConflicts bool   // false while GitHub is still computing it
	Labels       Labels
	Comments     []Comment
	Reviews      []Review // submitted reviews only
	Threads      []ReviewThread
	Checks       []Check // the latest run of each check on HeadCommit; only the first 100 unless the pull request is open
	BaseChecks   []Check // on BaseCommit; only the first 100 unless one of Checks failed
	// ChecksHiddenReason is the cause and remedy if the token cannot read all checks.
	ChecksHiddenReason string
}

// Review is a submitted review. Its inline comments are in the pull request's threads.
type Review struct {
	Comment
	State string // APPROVED, CHANGES_REQUESTED, COMMENTED or DISMISSED
}

// ReviewThread is a conversation on a line of a pull request.
type ReviewThread struct {
	Path      string
	Line      int // the original line if the thread is outdated; 0 for a file-level thread
	StartLine int // set for a multi-line thread
	DiffHunk  string
	Resolved  bool
	Comments  []Comment // submitted comments only; replies target the first
}

// CheckState is the state of a check run or a commit status.
type CheckState string

// The states of a check.
const (
	CheckPassed           CheckState = "passed" // neutral and skipped too
	CheckFailed           CheckState = "failed" // timed out and errored too
	CheckRunning          CheckState = "running"
	CheckCancelled        CheckState = "stopped"  // cancelled or stale
	CheckAwaitingApproval CheckState = "awaiting" // a user must approve the run
)

// Check is a check run, a commit status, or a workflow run that awaits approval.
type Check struct {
	Name     string
	State    CheckState
	URL      string
	Summary  string // the description that a check outside Actions provides
	Workflow string // empty outside Actions, where RunID and JobID are zero
	Event    string // the workflow's trigger, such as "pull_request"
	RunID    int64
	JobID    int64
}

// PullOptions describes a pull request to open.
type PullOptions struct {
	Title, Body  string
	Branch, Base string
	Draft        bool
}
