package task

import "slices"

// The labels that display a task's state. afk's pull requests carry
// LabelReview until their resolution is recorded, so that the queue can find them.
const (
	LabelWorking    = "afk:working"
	LabelReview     = "afk:review"
	LabelNeedsHuman = "afk:needs-human"
	LabelFailed     = "afk:failed"
)

// ListStateLabels returns the labels that display a task's state.
func ListStateLabels() []string {
	return []string{LabelWorking, LabelReview, LabelNeedsHuman, LabelFailed}
}

// stateLabelByStatus gives the label of an idle issue. Other statuses have none.
var stateLabelByStatus = map[Status]string{StatusReady: LabelReview, StatusDraft: LabelReview, StatusNeedsHuman: LabelNeedsHuman, StatusFailed: LabelFailed}

// ExpectedStateLabel returns the label that the issue should have while no job works on it, or "".
func (s Snapshot) ExpectedStateLabel() string {
	last := s.Journal.LastConcludedIteration()
	if last == nil || s.WithdrawalReason() != "" || last.Resolution != nil && !s.HasOpenPull() {
		return ""
	}
	return stateLabelByStatus[last.Outcome.Status]
}

// needsReconciliation reports whether the pull slot or the labels of an idle task are out of date.
func (s Snapshot) needsReconciliation() bool {
	isOutdated := func(label string) bool { return s.Issue.Labels.Has(label) != (label == s.ExpectedStateLabel()) }
	return s.HasPullSlot != s.HasOpenPull() || s.HasStalePullLabel() || s.Journal.Failure != nil && s.Journal.Failure.Operation == OperationLoad ||
		s.Issue != nil && s.Journal.LatestIteration() != nil && slices.ContainsFunc(ListStateLabels(), isOutdated)
}

// HasStaleWorkingLabel reports whether the issue has LabelWorking although no job holds its lease.
func (s Snapshot) HasStaleWorkingLabel() bool {
	return s.Lease == nil && s.Issue != nil && s.Journal.LatestIteration() != nil && s.Issue.Labels.Has(LabelWorking)
}

// HasStalePullLabel reports whether LabelReview is missing from the open pull request or remains on a resolved one.
func (s Snapshot) HasStalePullLabel() bool {
	return s.Pull != nil && !s.HasUnrecordedResolution() && s.Pull.Labels.Has(LabelReview) != s.HasOpenPull()
}
