package task

import (
	"slices"
	"time"

	"github.com/afk/afk/issues"
)

// Journal is the persistent history of one task. Its JSON is a stored format.
type Journal struct {
	Task            Key           `json:"task"`
	Title           UntrustedText `json:"title,omitempty"`
	PlanFile        *PlanFile     `json:"plan,omitempty"`
	Label           string        `json:"label,omitempty"` // Policy.Label when the task was started
	Branch          string        `json:"branch,omitempty"`
	BaseBranch      string        `json:"base,omitempty"`
	PullNumber      int           `json:"pull,omitempty"` // the latest pull request
	Iterations      []Iteration   `json:"iterations,omitempty"`
	PostedNoticeIDs []string      `json:"notices,omitempty"`
	Failure         *Failure      `json:"failure,omitempty"` // is replaced, never modified
}

// Iteration is one run's work on a task. Outcome is nil while it runs, or if it was killed.
type Iteration struct {
	ID             string       `json:"id"`
	Run            WorkflowRun  `json:"run"`
	PostedAs       issues.Actor `json:"voice"`
	ApprovalID     string       `json:"approval"`
	StartedAt      time.Time    `json:"started"`
	Feedback       []Feedback   `json:"feedback,omitempty"`
	DetectionNotes []string     `json:"detected,omitempty"` // how the setup and check commands were chosen
	Attempts       []Attempt    `json:"attempts,omitempty"`
	Outcome        *Outcome     `json:"outcome,omitempty"`

	Cursor       *Cursor `json:"seen,omitempty"`         // at the start; nil in older journals
	PriorCostUSD float64 `json:"priorCostUSD,omitempty"` // the part of `max-budget-usd` that was spent at the start

	InputDigest string      `json:"inputDigest,omitempty"` // of the task text and feedback that the agent was given
	Checkpoint  *Checkpoint `json:"checkpoint,omitempty"`  // nil once the outcome has the work
	Spending    *Spending   `json:"spending,omitempty"`    // nil once there is an outcome

	Reported         bool            `json:"reported,omitempty"`
	ReportErrorCount int             `json:"reportErrors,omitempty"`
	CommentID        int64           `json:"commentID,omitempty"`
	Resolution       *PullResolution `json:"fate,omitempty"`
}

// WorkflowRun identifies a GitHub Actions run. Outside Actions it is zero.
type WorkflowRun struct {
	ID      int64  `json:"id,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	URL     string `json:"url,omitempty"`
}

// Outcome is the result of an iteration. Every write to GitHub is derived from it,
// so any later run can finish the report.
type Outcome struct {
	Status  Status        `json:"status"`
	At      time.Time     `json:"at"`
	Reason  string        `json:"why,omitempty"`    // written by afk: the cause and the next step
	Detail  UntrustedText `json:"detail,omitempty"` // output or an error that shows the cause
	CostUSD float64       `json:"costUSD"`

	Commit        string        `json:"commit,omitempty"`  // the branch tip after this iteration
	Pushed        bool          `json:"pushed,omitempty"`  // this iteration created Commit
	PushedAt      time.Time     `json:"pushedAt,omitzero"` // by GitHub's clock
	SavedRef      string        `json:"saved,omitempty"`   // holds work that could not be pushed to the branch
	PendingCommit string        `json:"held,omitempty"`    // the commit at SavedRef, if its push can be retried
	Base          BaseCommit    `json:"base,omitzero"`     // of the commit that was pushed or saved
	RejectedPatch UntrustedText `json:"patch,omitempty"`   // changes that must be applied manually

	IsTaskError  bool     `json:"ownFault,omitempty"`  // the error is specific to this task
	Cancelled    bool     `json:"cancelled,omitempty"` // the job was cancelled, which leaves seconds for the report
	AnsweredOnly bool     `json:"answered,omitempty"`  // the feedback required no code change
	PullEnded    bool     `json:"ended,omitempty"`     // the pull request ended before any iteration continued this work
	CloseIssue   bool     `json:"closeIssue,omitempty"`
	Reviewers    []string `json:"reviewers,omitempty"`
}

// PullResolution records that a pull request was merged or closed.
type PullResolution struct {
	PullNumber     int           `json:"pull"`
	Merged         bool          `json:"merged,omitempty"`
	At             time.Time     `json:"at"`
	ClosingComment UntrustedText `json:"why,omitempty"` // the last trusted comment, if closed unmerged
}

// IsConcluded reports whether the iteration reached a result. The work of one
// that was killed, withdrawn or interrupted by an error is retried.
func (it Iteration) IsConcluded() bool {
	return it.Outcome != nil && (it.Outcome.Status.HasPull() || it.Outcome.Status.RequiresHuman())
}

// LastAttempt returns the iteration's final attempt, or the zero value.
func (it Iteration) LastAttempt() Attempt {
	if len(it.Attempts) == 0 {
		return Attempt{}
	}
	return it.Attempts[len(it.Attempts)-1]
}

func (it Iteration) hasRetainedWork() bool {
	if it.Outcome == nil {
		return it.Checkpoint != nil
	}
	return !it.Outcome.PullEnded && (it.Outcome.Pushed || it.GetSavedRef() != "")
}

// Clone returns a copy whose iterations, attempts and outcomes can be modified without affecting j.
func (j Journal) Clone() Journal {
	j.Iterations, j.PostedNoticeIDs = slices.Clone(j.Iterations), slices.Clone(j.PostedNoticeIDs)
	for i := range j.Iterations {
		it := &j.Iterations[i]
		if it.Attempts = slices.Clone(it.Attempts); it.Outcome != nil {
			it.Outcome = new(*it.Outcome)
		}
	}
	return j
}

// Status is how an iteration or a run ended.
type Status string

// The statuses. StatusWithdrawn appears only in journals; a run reports it as StatusIdle.
const (
	StatusReady      Status = "pr"
	StatusDraft      Status = "draft"
	StatusPartial    Status = "partial"
	StatusNeedsHuman Status = "needs-human"
	StatusFailed     Status = "failed"
	StatusIdle       Status = "idle"
	StatusLimited    Status = "limited"
	StatusError      Status = "error"
	StatusWithdrawn  Status = "withdrawn"
)

// IsComplete reports whether the agent finished the task, even if validation is inconclusive.
func (s Status) IsComplete() bool { return s == StatusReady || s == StatusDraft }

// HasPull reports whether the status comes with a pull request.
func (s Status) HasPull() bool { return s.IsComplete() || s == StatusPartial }

// RequiresHuman reports whether the task cannot continue without maintainer input.
func (s Status) RequiresHuman() bool { return s == StatusNeedsHuman || s == StatusFailed }

// ExitCode returns the process exit code for a run with this status.
func (s Status) ExitCode() int {
	return map[Status]int{StatusFailed: 1, StatusError: 2}[s]
}
