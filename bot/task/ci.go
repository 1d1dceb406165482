package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/issues"
)

// listCIAndConflictFeedback returns the unhandled CI failures and merge conflict.
func (s Snapshot) listCIAndConflictFeedback() (feedback []Feedback) {
	handled := s.Journal.collectHandledFeedbackIDs()
	add := func(f Feedback) {
		if !handled[f.ID] { // a job that ran for both the push and the pull request is one failure
			feedback, handled[f.ID] = append(feedback, f), true
		}
	}
	for _, check := range s.filterChecks(s.Pull.Checks, issues.CheckFailed) {
		if !s.failsOnBase(check) {
			add(Feedback{
				ID: "ci-" + computeShortHash(s.Pull.HeadCommit+check.Workflow+check.Name), Kind: FeedbackCIFailure,
				Subject: UntrustedText(check.Name), Text: UntrustedText(check.Summary), URL: check.URL, JobID: check.JobID,
			})
		}
	}
	if s.Pull.HasConflicts {
		add(Feedback{ID: "conflict-" + computeShortHash(s.Pull.HeadCommit+s.Pull.BaseCommit), Kind: FeedbackMergeConflict})
	}
	return feedback
}

// filterChecks returns the checks in any of states, or in any state if none is given.
// It excludes afk's own job, which is listed when a review triggers it.
func (s Snapshot) filterChecks(all []issues.Check, states ...issues.CheckState) []issues.Check {
	return slices.DeleteFunc(slices.Clone(all), func(check issues.Check) bool {
		return s.isOwnJob(check) || len(states) > 0 && !slices.Contains(states, check.State)
	})
}

func (s Snapshot) isOwnJob(check issues.Check) bool {
	if check.Workflow != "" && (check.Workflow == s.Policy.WorkflowName || check.Workflow == "afk") {
		return true
	}
	if s.Policy.WorkflowName == "" && check.Event == "pull_request_review" { // outside Actions, the workflow name is unknown
		return true
	}
	return check.RunID != 0 && slices.ContainsFunc(s.Journal.Iterations, func(it Iteration) bool { return it.Run.ID == check.RunID })
}

func (s Snapshot) failsOnBase(check issues.Check) bool {
	return slices.ContainsFunc(s.filterChecks(s.Pull.BaseChecks, issues.CheckFailed), func(onBase issues.Check) bool {
		return onBase.Name == check.Name && onBase.Workflow == check.Workflow
	})
}

func newCIEscalation(feedback []Feedback) Escalate {
	var names []string
	for _, f := range feedback {
		if f.isFromCI() {
			names = append(names, string(f.Subject))
		}
	}
	return Escalate{
		Reason:   fmt.Sprintf("CI still fails after %d rounds of fixes. Reply with instructions, or push a fix to the branch.", MaxFeedbackRounds),
		Detail:   UntrustedText(strings.Join(names, "\n")),
		Feedback: feedback,
	}
}

// findStatusBeforeCIEscalation returns the previous status if the latest iteration escalated a CI failure, or "".
func (j Journal) findStatusBeforeCIEscalation() Status {
	if len(j.Iterations) < 2 {
		return ""
	}
	latest, previous := j.LatestIteration(), j.Iterations[len(j.Iterations)-2]
	isCIEscalation := latest.IsConcluded() && len(latest.Attempts) == 0 &&
		slices.ContainsFunc(latest.Feedback, Feedback.isFromCI) && !slices.ContainsFunc(latest.Feedback, Feedback.IsFromHuman)
	if !isCIEscalation || latest.Outcome.Cancelled || !previous.IsConcluded() || !previous.Outcome.Status.HasPull() {
		return ""
	}
	return previous.Outcome.Status
}

// isCIPassing reports whether CI has run on the open pull request and passed, ignoring checks that fail on the base branch.
func (s Snapshot) isCIPassing() bool {
	return s.HasOpenPull() && len(s.filterChecks(s.Pull.Checks, issues.CheckPassed)) > 0 &&
		!slices.ContainsFunc(s.filterChecks(s.Pull.Checks), func(check issues.Check) bool {
			return check.State != issues.CheckPassed && !s.failsOnBase(check)
		})
}
