package task

import (
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

// Snapshot is the state of one task at one time.
type Snapshot struct {
	Now         time.Time
	Policy      SelectionPolicy
	IsTrusted   func(issues.Actor) bool // true for users with write access and trusted bots
	Journal     Journal                 // has the task's key even if nothing is recorded
	Issue       *issues.Issue           // nil for a plan file or a missing issue
	PlanFile    *PlanFile               // as passed to this run, or else as recorded
	Pull        *issues.Pull            // the one that Journal.PullNumber identifies
	Blockers    []issues.Ref            // open blocking issues
	Lease       *LeaseRecord            // nil unless a job holds an unexpired lease
	LoadErr     error                   // why Issue and Pull could not be read
	HasPullSlot bool                    // the ledger counts the task against max-open-prs
}

// SelectionPolicy holds the options that determine which issues are tasks.
type SelectionPolicy struct {
	Label            string
	IncludeUnlabeled bool    // issues by users with write access need no label
	IsExplicitTask   bool    // the run was invoked for this specific task
	WorkflowName     string  // the workflow that afk runs in
	MaxBudgetUSD     float64 // per task, since a maintainer last acted on it
}

// HasOpenPull reports whether the task has an open pull request.
func (s Snapshot) HasOpenPull() bool { return s.Pull != nil && s.Pull.State == issues.PullOpen }

// HasUnrecordedResolution reports whether the pull request was merged or closed and the journal does not record it.
func (s Snapshot) HasUnrecordedResolution() bool {
	return s.Pull != nil && !s.HasOpenPull() && s.Journal.LastConcludedIteration() != nil && !slices.ContainsFunc(s.Journal.Iterations, func(it Iteration) bool {
		return it.Resolution != nil && it.Resolution.PullNumber == s.Pull.Number && it.Resolution.At.Equal(s.Pull.ClosedAt)
	})
}

// WithdrawalReason returns why the task was withdrawn, or "" if it is active.
func (s Snapshot) WithdrawalReason() string {
	switch {
	case s.PlanFile != nil:
		return ""
	case s.Issue == nil:
		return "there is no such issue, or it has more than 3,000 comments, edits or events"
	case !s.Issue.Open && !s.isClosedByAfk():
		return "the issue is closed"
	case !s.Issue.Labels.Has(s.Policy.Label) && s.findLatestLabeling() != nil && !s.Policy.IsExplicitTask:
		return "the label was removed"
	}
	return ""
}

// isClosedByAfk reports whether `close: pr` closed the issue and its pull request is still open.
func (s Snapshot) isClosedByAfk() bool {
	return s.HasOpenPull() && s.Journal.hasPostedAs(s.Issue.ClosedBy) &&
		slices.ContainsFunc(s.Journal.Iterations, func(it Iteration) bool { return it.Outcome != nil && it.Outcome.CloseIssue })
}

// belongsToOtherLabel reports whether the task belongs to a workflow that uses another label.
func (s Snapshot) belongsToOtherLabel() bool {
	return s.Journal.Label != "" && !strings.EqualFold(s.Journal.Label, s.Policy.Label) &&
		(s.Issue == nil || !s.Issue.Labels.Has(s.Policy.Label))
}

// IsWithdrawnSince reports whether the task was withdrawn, or its pull request ended, since the snapshot before.
func (s Snapshot) IsWithdrawnSince(before Snapshot) bool {
	hasLabel := func(s Snapshot) bool { return s.Issue != nil && s.Issue.Labels.Has(s.Policy.Label) }
	return s.WithdrawalReason() != "" || hasLabel(before) && !hasLabel(s) || before.HasOpenPull() && !s.HasOpenPull()
}
