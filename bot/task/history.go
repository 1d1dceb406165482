package task

import (
	"slices"

	"github.com/afk/afk/issues"
)

// LatestIteration returns the newest iteration, or nil.
func (j Journal) LatestIteration() *Iteration {
	if len(j.Iterations) == 0 {
		return nil
	}
	return &j.Iterations[len(j.Iterations)-1]
}

// LastConcludedIteration returns the newest concluded iteration, or nil.
func (j Journal) LastConcludedIteration() *Iteration {
	return findLast(j.Iterations, Iteration.IsConcluded)
}

// Status returns the status of the last concluded iteration, or "".
func (j Journal) Status() Status {
	if last := j.LastConcludedIteration(); last != nil {
		return last.Outcome.Status
	}
	return ""
}

// listIterationsAfter returns the iterations after the newest one that matches.
func (j Journal) listIterationsAfter(matches func(Iteration) bool) []Iteration {
	for i, it := range slices.Backward(j.Iterations) {
		if matches(it) {
			return j.Iterations[i+1:]
		}
	}
	return j.Iterations
}

// ListIterationsForApproval returns the trailing iterations that have approvalID.
func (j Journal) ListIterationsForApproval(approvalID string) []Iteration {
	return j.listIterationsAfter(func(it Iteration) bool { return it.ApprovalID != approvalID })
}

// ListUnfinishedIterations returns the iterations whose work the next iteration continues.
func (j Journal) ListUnfinishedIterations() []Iteration {
	return j.listIterationsAfter(func(it Iteration) bool {
		return it.IsConcluded() && (it.Outcome.Status.IsComplete() || it.Outcome.Status == StatusFailed || it.Resolution != nil && !it.Resolution.Merged)
	})
}

// ListUnfinishedFeedback returns the feedback that the unfinished iterations were addressing.
func (j Journal) ListUnfinishedFeedback() (feedback []Feedback) {
	for _, it := range j.ListUnfinishedIterations() {
		if it.IsConcluded() { // otherwise its feedback is unhandled, and listUnhandledFeedback returns it
			feedback = append(feedback, it.Feedback...)
		}
	}
	return feedback
}

// ListFeedbackAwaitingReply returns the feedback that the latest iteration must reply to, one item per thread.
func (j Journal) ListFeedbackAwaitingReply() []Feedback {
	before := Journal{Iterations: j.Iterations[:len(j.Iterations)-1]}
	var awaiting []Feedback
	for _, f := range slices.Backward(append(before.ListUnfinishedFeedback(), j.LatestIteration().Feedback...)) {
		sameThread := func(later Feedback) bool { return f.ThreadCommentID != 0 && later.ThreadCommentID == f.ThreadCommentID }
		if f.RequiresReply() && !slices.ContainsFunc(awaiting, sameThread) {
			awaiting = append(awaiting, f)
		}
	}
	slices.Reverse(awaiting)
	return awaiting
}

// FindActivePlan returns the plan that the work on the branch follows, or nil.
func (j Journal) FindActivePlan() *Plan {
	for _, it := range slices.Backward(j.Iterations) {
		if attempt := it.LastAttempt(); attempt.AgentReport.Plan != nil && attempt.FailureReason == "" && (it.IsConcluded() || it.hasRetainedWork()) {
			return attempt.AgentReport.Plan
		} else if it.IsConcluded() && it.Outcome.Status == StatusFailed && j.PullNumber == 0 {
			break
		}
	}
	return nil
}

// HasUnreportedOutcome reports whether the latest outcome is not yet fully reported to GitHub.
func (j Journal) HasUnreportedOutcome() bool {
	latest := j.LatestIteration()
	return latest != nil && latest.Outcome != nil && !latest.Reported
}

// ConsecutiveErrorCount counts the task errors and killed runs since the last concluded iteration.
func (j Journal) ConsecutiveErrorCount() int {
	return countMatches(j.listIterationsAfter(Iteration.IsConcluded), func(it Iteration) bool { return it.Outcome == nil || it.Outcome.IsTaskError })
}

// findLastErrorReason returns the cause of the newest error since the last concluded iteration, or "".
func (j Journal) findLastErrorReason() UntrustedText {
	if it := findLast(j.listIterationsAfter(Iteration.IsConcluded), func(it Iteration) bool { return it.Outcome != nil && it.Outcome.IsTaskError }); it != nil {
		return UntrustedText(it.Outcome.Reason)
	}
	return ""
}

// CountHumanInterventions counts the concluded iterations that addressed human feedback.
func (j Journal) CountHumanInterventions() int {
	return countMatches(j.Iterations, func(it Iteration) bool {
		return it.IsConcluded() && slices.ContainsFunc(it.Feedback, Feedback.IsFromHuman)
	})
}

func (j Journal) countConsecutivePartials() int {
	iterations := j.listIterationsAfter(func(it Iteration) bool { return it.IsConcluded() && it.Outcome.Status != StatusPartial })
	return countMatches(iterations, Iteration.IsConcluded)
}

// countFeedbackRounds counts the iterations with matching feedback since the last escalation, failure or resolution.
func (j Journal) countFeedbackRounds(matches func(Feedback) bool) int {
	iterations := j.listIterationsAfter(func(it Iteration) bool {
		return it.Resolution != nil || it.IsConcluded() && it.Outcome.Status.RequiresHuman()
	})
	return countMatches(iterations, func(it Iteration) bool { return it.IsConcluded() && slices.ContainsFunc(it.Feedback, matches) })
}

func (j Journal) collectHandledFeedbackIDs() map[string]bool {
	ids := map[string]bool{}
	for _, it := range j.Iterations {
		for _, f := range it.Feedback {
			ids[f.ID] = ids[f.ID] || it.IsConcluded()
		}
	}
	return ids
}

func (j Journal) hasPostedAs(actor issues.Actor) bool {
	return actor.Login != "" && slices.ContainsFunc(j.Iterations, func(it Iteration) bool { return it.PostedAs == actor })
}

// findLast returns the last item that matches, or nil.
func findLast[T any](items []T, matches func(T) bool) *T {
	for i, item := range slices.Backward(items) {
		if matches(item) {
			return &items[i]
		}
	}
	return nil
}

func countMatches[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

// findLastPushedOutcome returns the outcome of afk's newest commit on the work branch, or the zero value.
func (j Journal) findLastPushedOutcome() Outcome {
	if it := findLast(j.Iterations, func(it Iteration) bool { return it.Outcome != nil && it.Outcome.Pushed }); it != nil {
		return *it.Outcome
	}
	return Outcome{}
}

// IsLastPushComplete reports whether afk's newest commit, and so its pull request, has a "Fixes" reference.
func (j Journal) IsLastPushComplete() bool { return j.findLastPushedOutcome().Status.IsComplete() }

// FindAbandonedIteration returns the last iteration that failed or has a Resolution, or nil if work was retained after it.
func (j Journal) FindAbandonedIteration() *Iteration {
	for i, it := range slices.Backward(j.Iterations) {
		if it.Resolution != nil || it.IsConcluded() && it.Outcome.Status == StatusFailed {
			return &j.Iterations[i]
		} else if it.hasRetainedWork() {
			break
		}
	}
	return nil
}

// RecordResolution records that the pull request was merged or closed, and discards any interrupted work on it.
func (j *Journal) RecordResolution(resolution PullResolution) {
	j.LastConcludedIteration().Resolution = &resolution
	interrupted := j.listIterationsAfter(Iteration.IsConcluded)
	for i := range interrupted {
		it := &interrupted[i]
		if it.Checkpoint = nil; it.hasRetainedWork() {
			it.Outcome.PullEnded = true
		}
	}
}

// WasPullReady reports whether afk had marked the pull request ready before the latest iteration.
func (j Journal) WasPullReady() bool {
	for _, it := range slices.Backward(j.Iterations[:len(j.Iterations)-1]) {
		if it.Outcome != nil && (it.Outcome.Pushed || it.Outcome.Status.IsComplete()) {
			return it.Outcome.Status == StatusReady
		}
	}
	return false
}

// HasInterruptedWork reports whether work was pushed or saved since the last concluded iteration.
func (j Journal) HasInterruptedWork() bool {
	return slices.ContainsFunc(j.listIterationsAfter(Iteration.IsConcluded), Iteration.hasRetainedWork)
}
