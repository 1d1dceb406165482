package task

import (
	"fmt"
	"slices"
	"strings"
)

// Limits that guarantee that work on a task terminates.
const (
	MaxConsecutiveErrors = 3 // task errors and killed runs
	MaxContinuations     = 5 // iterations that continue partial work
	MaxFeedbackRounds    = 3 // counted separately for CI failures and bot reviews
)

// SelectNextStep returns the step that the task requires.
func SelectNextStep(s Snapshot) Step { return s.applyBackoff(s.selectStep()) }

// selectStep ignores the backoff. Cases are in priority order.
func (s Snapshot) selectStep() Step {
	switch {
	case s.Lease != nil:
		return s.Lease.ToWaitStep()
	case s.LoadErr != nil && s.Journal.Failure != nil && s.Journal.Failure.Operation == OperationLoad && s.Journal.Failure.Escalated:
		return Wait{s.LoadErr.Error()}
	case s.LoadErr != nil:
		return RecordLoadFailure{s.LoadErr}
	case s.belongsToOtherLabel():
		return Wait{"it was started with the label " + s.Journal.Label}
	case s.Journal.HasUnreportedOutcome():
		return Report{}
	case s.HasUnrecordedResolution():
		return RecordResolution{}
	}
	step := s.selectProgressStep()
	switch step := step.(type) {
	case Work:
		return s.applyWorkLimits(step)
	case Wait:
		if s.needsReconciliation() {
			return ReconcileLabels{}
		}
	}
	return step
}

// applyWorkLimits escalates instead of work if the task has too many errors or has spent its budget.
func (s Snapshot) applyWorkLimits(work Work) Step {
	work.SpentUSD = s.computeSpentUSD()
	switch maxUSD := s.Policy.MaxBudgetUSD; {
	case s.Journal.ConsecutiveErrorCount() >= MaxConsecutiveErrors:
		return Escalate{Reason: ErrorLimitMessage, Detail: s.Journal.findLastErrorReason(), Feedback: work.Feedback}
	case work.SpentUSD > maxUSD*(1-minBudgetFraction):
		return Escalate{Reason: FormatBudgetMessage(work.SpentUSD, maxUSD), Feedback: work.Feedback}
	}
	return work
}

// ErrorLimitMessage is the reason for escalating a task that reached MaxConsecutiveErrors.
const ErrorLimitMessage = "afk's last three runs on this task ended in an error or were killed. Check their job logs, then reply here to retry."

// selectProgressStep returns the step that advances the task itself. Cases are in priority order.
func (s Snapshot) selectProgressStep() Step {
	if reason := s.WithdrawalReason(); reason != "" {
		return Wait{reason}
	}
	approval, err := s.FindApproval()
	if err == nil {
		_, err = s.findApprovedText(approval)
	}
	if err != nil {
		return Wait{err.Error()}
	}
	last, status, feedback := s.Journal.LastConcludedIteration(), s.Journal.Status(), s.listUnhandledFeedback()
	pullEnded := last != nil && last.Resolution != nil && !s.HasOpenPull()
	switch {
	// Start or restart.
	case last == nil:
		return s.selectStartStep("it is new")
	case s.isApprovalRenewed(approval) && !s.HasOpenPull() && (pullEnded || status != StatusNeedsHuman):
		return s.selectStartStep("it was labelled again")
	case pullEnded && !last.Resolution.Merged:
		return Wait{fmt.Sprintf("pull request #%d was closed unmerged; %s to restart", last.Resolution.PullNumber, s.describeReapproval())}
	case pullEnded && status != StatusPartial:
		return Wait{fmt.Sprintf("pull request #%d was merged; %s to restart", last.Resolution.PullNumber, s.describeReapproval())}

		// Human input resumes even a task whose status RequiresHuman.
	case slices.ContainsFunc(feedback, Feedback.IsFromHuman):
		return Work{Reason: describeFeedback(feedback), Feedback: feedback}
	case s.isApprovalRenewed(approval) && (status.RequiresHuman() || s.PlanFile != nil):
		return Work{Reason: "it was approved again", Feedback: feedback}
	case s.Journal.findStatusBeforeCIEscalation() != "" && s.isCIPassing():
		return Resume{s.Journal.findStatusBeforeCIEscalation()}
	case status.RequiresHuman() && s.PlanFile != nil && !s.HasOpenPull():
		return Wait{"maintainer input required; edit the plan file to continue"}
	case status == StatusNeedsHuman:
		return Wait{"it needs a reply from a user with write access"}
	case status == StatusFailed:
		return Wait{"it failed; remove the label and add it again to restart it"}

		// Automatic continuation, within limits.
	case slices.ContainsFunc(feedback, Feedback.isFromCI) && s.Journal.countFeedbackRounds(Feedback.isFromCI) >= MaxFeedbackRounds:
		return newCIEscalation(feedback)
	case s.Journal.countConsecutivePartials() > MaxContinuations:
		return Escalate{Reason: "The work is still unfinished after five more iterations. Reply to continue, or split the issue."}
	case status.IsComplete() && !s.Journal.HasInterruptedWork() && s.isUnreviewedConflict(feedback):
		return s.selectConflictStep(feedback)
	case len(feedback) > 0:
		return Work{Reason: describeFeedback(feedback), Feedback: feedback}
	case status == StatusPartial || s.Journal.HasInterruptedWork():
		return Work{Reason: "its work is unfinished", RestartFromBase: pullEnded && !s.Journal.HasInterruptedWork()}
	case !s.HasOpenPull():
		return Wait{"its pull request was not found; " + s.describeReapproval() + " to restart"}
	}
	if notices := s.listPendingNotices(); len(notices) > 0 {
		return notices[0]
	}
	return Wait{fmt.Sprintf("pull request #%d is in review", s.Pull.Number)}
}

func (s Snapshot) describeReapproval() string {
	if s.PlanFile != nil {
		return "edit the plan file"
	}
	return "label the issue again"
}

// MayBeBlocked reports whether Blockers apply to the task. They delay only work that has not started.
func (s Snapshot) MayBeBlocked() bool {
	last := s.Journal.LastConcludedIteration()
	return s.Issue != nil && !s.HasOpenPull() && (last == nil || last.Resolution != nil || last.Outcome.Status == StatusFailed)
}

func (s Snapshot) selectStartStep(reason string) Step {
	if len(s.Blockers) == 0 {
		return Work{Reason: reason, RestartFromBase: s.Journal.LastConcludedIteration() != nil && !s.Journal.HasInterruptedWork()}
	}
	names := make([]string, len(s.Blockers))
	for i, blocker := range s.Blockers {
		names[i] = fmt.Sprintf("%s#%d", blocker.Repository, blocker.Number)
	}
	return Wait{"blocked by " + strings.Join(names, ", ")}
}

func describeFeedback(feedback []Feedback) string {
	switch feedback[0].Kind {
	case FeedbackAnswer:
		return "its question was answered"
	case FeedbackCIFailure:
		return "CI failed on its pull request"
	case FeedbackMergeConflict:
		return "its pull request conflicts with the base"
	}
	return "its pull request was reviewed"
}

// Step is the action that a task requires: Wait, Backoff, Work, Escalate, Resume,
// Report, RecordResolution, RecordLoadFailure, Notify or ReconcileLabels.
type Step interface{ Describe() string }

// Wait means that the task requires no action from this run.
type Wait struct{ Reason string }

// Describe implements Step.
func (w Wait) Describe() string { return w.Reason }

// Work runs the agent.
type Work struct {
	Reason          string
	Feedback        []Feedback
	RestartFromBase bool    // ignore existing commits on the work branch
	IsDeferred      bool    // new work comes first
	SpentUSD        float64 // the part of `max-budget-usd` that earlier iterations have spent
}

// Describe implements Step.
func (w Work) Describe() string { return w.Reason }

// Escalate requests maintainer input without running the agent.
type Escalate struct {
	Reason   string
	Detail   UntrustedText
	Feedback []Feedback // recorded as handled, although unresolved
}

// Describe implements Step.
func (Escalate) Describe() string { return "maintainer input is required" }

// Resume reverses an escalation for failing CI once CI passes.
type Resume struct{ Status Status } // the status before the escalation

// Describe implements Step.
func (Resume) Describe() string { return "CI passes now" }

// Report finishes reporting a recorded outcome to GitHub.
type Report struct{}

// Describe implements Step.
func (Report) Describe() string { return "its outcome is not yet reported" }

// RecordResolution records that the task's pull request was merged or closed.
type RecordResolution struct{}

// Describe implements Step.
func (RecordResolution) Describe() string { return "its pull request was merged or closed" }

// Notify posts a one-time notice on the pull request.
type Notify struct {
	ID, Text   string
	CheckNames []UntrustedText
}

// Describe implements Step.
func (Notify) Describe() string { return "its pull request needs a notice" }

// ReconcileLabels corrects the labels and the pull slot of an idle task.
type ReconcileLabels struct{}

// Describe implements Step.
func (ReconcileLabels) Describe() string { return "its labels are out of date" }
