package task

import (
	"fmt"
	"maps"
	"time"
)

// Delays before a failing step is retried. Each further error multiplies the delay by backoffMultiplier.
const (
	initialBackoff    = 10 * time.Minute
	backoffMultiplier = 6
	maxBackoff        = 6 * time.Hour
)

// failureRetention is how long the ledger compares a task's failure with those of other tasks.
const failureRetention = 7 * 24 * time.Hour

// maxSharedErrorCount is how many errors in a row can count as shared, which takes at least two and a half days.
// Without it, two failing tasks in an otherwise idle repository would never ask a maintainer.
const maxSharedErrorCount = 12

// Operation is a group of steps that fail and back off together.
type Operation string

// The operations.
const (
	OperationLoad        Operation = "load"
	OperationWork        Operation = "work"
	OperationReport      Operation = "report" // includes the push of a pending commit
	OperationMaintenance Operation = "maintenance"
)

// Failure describes a task's consecutive errors in one operation. It lasts until the operation succeeds.
type Failure struct {
	Operation Operation   `json:"operation"`
	Kind      FailureKind `json:"kind"`
	At        time.Time   `json:"at"`
	Count     int         `json:"count"`
	IsShared  bool        `json:"shared,omitempty"`    // another task has it too, so it does not count against this one
	Escalated bool        `json:"escalated,omitempty"` // for OperationLoad and OperationMaintenance, which start no iteration
	Cursor    Cursor      `json:"seen,omitzero"`
}

// FailureRecord is the ledger's entry for a failing task.
type FailureRecord struct {
	Kind FailureKind `json:"kind"`
	At   time.Time   `json:"at"`
}

// ComputeRetryTime returns the end of the backoff.
func (f Failure) ComputeRetryTime() time.Time {
	delay := initialBackoff
	for count := 1; count < f.Count && delay < maxBackoff && f.Kind != FailureMergeQueue; count++ {
		delay *= backoffMultiplier
	}
	return f.At.Add(min(delay, maxBackoff))
}

// RecordFailure returns the journal with one more error of kind. If ledger has that kind for
// another task, neither this error nor the preceding ones of its kind count against the task.
func (s Snapshot) RecordFailure(operation Operation, kind FailureKind, at time.Time, ledger Ledger) Journal {
	j, failure := s.Journal.Clone(), Failure{Operation: operation, Kind: kind, At: at, Count: 1, Cursor: *s.FindCursor()}
	previous := j.Failure
	if previous != nil && previous.Operation == operation && previous.Kind != FailureMergeQueue {
		failure.Count, failure.Escalated = previous.Count+1, previous.Escalated
	}
	for key, other := range ledger.Failures {
		failure.IsShared = failure.IsShared || key != j.Task && other.Kind == kind && failure.Count <= maxSharedErrorCount
	}
	if failure.IsShared && failure.Count > 1 && previous.Kind == kind {
		j.discountErrors(operation)
	}
	j.Failure = &failure
	return j
}

func (j Journal) discountErrors(operation Operation) {
	switch operation {
	case OperationReport:
		j.LatestIteration().ReportErrorCount = 0
	case OperationWork:
		for _, it := range j.listIterationsAfter(Iteration.IsConcluded) {
			if it.Outcome != nil {
				it.Outcome.IsTaskError = false
			}
		}
	}
}

// updateFailures records the state of j's task at the end of lease. A concluded iteration
// shows that the model, the agent and GitHub work, so earlier failures were not global.
func (l *Ledger) updateFailures(j Journal, lease LeaseRecord) {
	delete(l.Failures, j.Task)
	switch it := j.LatestIteration(); {
	case j.Failure != nil && j.Failure.Kind != FailureMergeQueue:
		if l.Failures == nil {
			l.Failures = map[Key]FailureRecord{}
		}
		l.Failures[j.Task] = FailureRecord{j.Failure.Kind, j.Failure.At}
	case it != nil && it.ID == lease.ID && it.IsConcluded() && it.Reported && len(it.Attempts) > 0:
		clear(l.Failures)
	}
}

func (l *Ledger) removeExpiredFailures(now time.Time) {
	maps.DeleteFunc(l.Failures, func(_ Key, record FailureRecord) bool { return now.Sub(record.At) > failureRetention })
}

// IsFailing reports whether the task's last step ended in a task error, or more than one of its jobs was killed. Repeated
// global errors count too, because one that only this task has, such as a gateway's 403 for its text, would end every run.
func (j Journal) IsFailing() bool {
	errorCount := countMatches(j.listIterationsAfter(Iteration.IsConcluded), func(it Iteration) bool { return it.Outcome != nil && it.Outcome.Status == StatusError })
	return j.Failure != nil || j.ConsecutiveErrorCount() > 1 || errorCount >= MaxConsecutiveErrors
}

// applyBackoff returns Backoff instead of a step that has failed, until the delay passes or a maintainer acts.
func (s Snapshot) applyBackoff(step Step) Step {
	failure := s.Journal.Failure
	if failure == nil || failure.Operation != getOperation(step) || !s.Now.Before(failure.ComputeRetryTime()) || s.Policy.IsExplicitTask {
		return step
	}
	isDiscarded := failure.Operation == OperationReport && (s.WithdrawalReason() != "" || s.HasUnrecordedResolution())
	if isDiscarded && s.Journal.LatestIteration().Outcome.PendingCommit != "" || failure.Operation != OperationLoad && s.hasMaintainerActedSince(failure.Cursor) {
		return step
	}
	return Backoff{*failure}
}

func getOperation(step Step) Operation {
	switch step.(type) {
	case Work:
		return OperationWork
	case Report:
		return OperationReport
	case RecordLoadFailure:
		return OperationLoad
	case RecordResolution, Notify, ReconcileLabels:
		return OperationMaintenance
	}
	return ""
}

// Backoff means that a step has failed, and is not yet retried.
type Backoff struct{ Failure Failure }

// Describe implements Step.
func (b Backoff) Describe() string {
	until := b.Failure.ComputeRetryTime().UTC().Format("2006-01-02 15:04 UTC")
	switch {
	case b.Failure.Kind == FailureMergeQueue:
		return "its pull request is in the merge queue; afk retries the push after " + until
	case b.Failure.Operation == OperationLoad:
		return "afk could not read it from GitHub; the error counts again after " + until
	}
	return fmt.Sprintf("it is backing off after error %d, until %s; a maintainer's comment or label, or `--issue`, ends the wait", b.Failure.Count, until)
}

// RecordLoadFailure counts an error in reading the task from GitHub.
type RecordLoadFailure struct{ Cause error }

// Describe implements Step.
func (r RecordLoadFailure) Describe() string { return r.Cause.Error() }
