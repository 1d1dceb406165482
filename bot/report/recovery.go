package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// ReloadProgress prepares to resume an unfinished report. It finds a pull request that the
// report has already opened, and changes the outcome if the task was withdrawn since.
func (r *Reporter) ReloadProgress(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	s.Journal = s.Journal.Clone()
	it := s.Journal.LatestIteration()
	if it.Outcome.Status.HasPull() {
		pull, err := r.GitHub.FindPull(ctx, s.Journal.Branch)
		if err == nil && (pull.State == issues.PullOpen || render.BodyDescribesIteration(pull.Body, *it)) {
			s.Journal.PullNumber = pull.Number
		} else if err != nil && !errors.Is(err, issues.ErrNotFound) {
			return s, err
		}
	}
	if err := r.Snapshots.Load(ctx, &s); err != nil {
		return s, err
	}
	switch isWithdrawn := s.WithdrawalReason() != ""; {
	case it.Outcome.PendingCommit != "" && (isWithdrawn || s.HasUnrecordedResolution()):
		it.Outcome = &task.Outcome{Status: task.StatusWithdrawn, At: it.Outcome.At, CostUSD: it.Outcome.CostUSD, SavedRef: it.Outcome.SavedRef, Base: it.Outcome.Base}
	case isWithdrawn && !isPullBodyCurrent(s) || s.Issue == nil && s.PlanFile == nil:
		it.Outcome.Status = task.StatusWithdrawn
	}
	return s, nil
}

// HandleFailure records that a report failed with cause, and posts the error. After task.MaxConsecutiveErrors
// task errors it escalates to a maintainer instead, and returns a nil error if that succeeds.
// The view has the outcome to show to users; the snapshot keeps the one to report later.
func (r *Reporter) HandleFailure(ctx context.Context, input Input, cause error) (task.Snapshot, render.IterationView, error) {
	w := r.newTaskWriter(input)
	w.snapshot.Journal = r.RecordFailure(w.snapshot, task.OperationReport, cause)
	if errors.Is(cause, git.ErrInMergeQueue) {
		return w.snapshot, w.reportMergeQueueDelay(ctx), cause
	}
	it := w.getIteration()
	if task.IsTaskError(cause) && !w.snapshot.Journal.Failure.IsShared {
		if it.ReportErrorCount++; it.ReportErrorCount >= task.MaxConsecutiveErrors {
			cause = w.escalateTask(ctx, cause)
		}
	}
	if it.Reported = cause == nil; it.Reported {
		w.snapshot.Journal.Failure = nil
		return w.snapshot, w.buildView(), nil
	}
	view := w.buildErrorView(cause)
	// GitHub has just failed, so these may fail too; cause is the error to show.
	_ = w.upsertErrorComment(ctx, render.FormatIssueComment(view))
	_ = w.removeLabel(ctx, task.LabelWorking)
	return w.snapshot, view, cause
}

// RecordFailure returns the journal of s with cause as its latest failure, unless cause is global.
func (r *Reporter) RecordFailure(s task.Snapshot, operation task.Operation, cause error) task.Journal {
	if !task.IsTaskError(cause) {
		return s.Journal
	}
	kind := task.ClassifyFailure(cause)
	if errors.Is(cause, git.ErrInMergeQueue) {
		kind = task.FailureMergeQueue
	}
	ledger, _ := r.Repository.Journals.ReadLedger() // an unreadable ledger has no failures, and the release reports the error
	return s.RecordFailure(operation, kind, journal.Now(), ledger)
}

// ReportLoadFailure records that the task cannot be read, and returns that error. After task.MaxConsecutiveErrors
// it asks a maintainer instead. It cannot look for an earlier comment, so the journal records the request.
func (r *Reporter) ReportLoadFailure(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	s.Journal = r.RecordFailure(s, task.OperationLoad, s.LoadErr)
	failure, number := s.Journal.Failure, s.Journal.Task.IssueNumber()
	if failure.IsShared || failure.Count < task.MaxConsecutiveErrors || number == 0 {
		return s, s.LoadErr
	}
	commentErr := r.postFailureNotice(ctx, number, *failure, s.LoadErr,
		"afk repeatedly failed to read this issue or its pull request. It continues once it can; otherwise, open the task as a new issue.")
	labelErr := r.GitHub.AddLabels(ctx, number, task.LabelNeedsHuman)
	if failure.Escalated = commentErr == nil || labelErr == nil; failure.Escalated {
		return s, nil
	}
	return s, s.LoadErr
}

// RecordMaintenanceResult returns the journal of s after a notice, a label update or a resolution ended with cause, which may be nil.
// After task.MaxConsecutiveErrors it asks a maintainer once. It sets no label, which the step's retry would remove.
func (r *Reporter) RecordMaintenanceResult(ctx context.Context, s task.Snapshot, cause error) task.Journal {
	j := r.RecordFailure(s, task.OperationMaintenance, cause)
	switch failure, number := j.Failure, cmp.Or(j.Task.IssueNumber(), j.PullNumber); {
	case cause == nil:
		j.Failure = nil
	case task.IsTaskError(cause) && !failure.IsShared && !failure.Escalated && failure.Count >= task.MaxConsecutiveErrors && number != 0:
		failure.Escalated = r.postFailureNotice(ctx, number, *failure, cause,
			"afk repeatedly failed to update this task's labels, post a notice or record the end of its pull request. It retries every six hours.") == nil
	}
	return j
}

func (r *Reporter) postFailureNotice(ctx context.Context, number int, failure task.Failure, cause error, description string) error {
	marker := task.FormatMarker(fmt.Sprint("failing-", failure.At.Unix()))
	notice := task.Notify{Text: "Maintainer input required: " + description + " " + sanitize.EscapeMarkdownLine(r.Console.Redact(cause.Error()))}
	_, err := r.GitHub.CreateComment(ctx, number, marker+"\n"+render.FormatNotice(notice), marker)
	return err
}

// reportMergeQueueDelay explains on the pull request why its feedback is not yet addressed.
func (w *taskWriter) reportMergeQueueDelay(ctx context.Context) render.IterationView {
	const reason = "The pull request is in the merge queue, which rejects pushes. afk pushes its change if the pull request leaves the queue unmerged."
	// The next retry repeats these writes if they fail.
	if s := w.snapshot; s.HasOpenPull() {
		notice := task.Notify{Text: reason + " The change is saved at `" + w.getIteration().Outcome.SavedRef +
			"`. If the pull request merges first, afk deletes that ref; dequeue the pull request to include the change."}
		_ = w.postOptionalComment(ctx, s.Pull.Number, "queued-"+w.getIteration().ID, render.FormatNotice(notice))
	}
	_ = w.removeLabel(ctx, task.LabelWorking)
	view := w.buildView()
	view.Journal = view.Clone()
	outcome := view.LatestIteration().Outcome
	outcome.Status, outcome.Reason = task.StatusLimited, reason
	return view
}

// escalateTask asks for a maintainer's input. If GitHub also rejects that comment, as on a locked issue, only the label is set.
func (w *taskWriter) escalateTask(ctx context.Context, cause error) error {
	it := w.getIteration()
	outcome := it.Outcome
	outcome.Status, outcome.Reason, outcome.Detail = task.StatusNeedsHuman, task.ErrorLimitMessage, task.UntrustedText(w.reporter.Console.Redact(cause.Error()))
	outcome.CloseIssue, outcome.AnsweredOnly, outcome.PendingCommit = false, false, ""
	if err := w.writeOutcome(ctx); !task.IsTaskError(err) {
		return err
	}
	_ = w.postOutcomeComment(ctx) // the write that failed may precede it
	if comments := *w.getComments(w.getReportNumber()); it.CommentID == 0 && len(comments) > 0 {
		it.CommentID = comments[len(comments)-1].ID // only later comments are replies
	}
	return w.syncStateLabel(ctx)
}

func (w *taskWriter) buildErrorView(err error) render.IterationView {
	view, redact := w.buildView(), w.reporter.Console.Redact
	view.Journal = view.Clone()
	outcome := view.LatestIteration().Outcome
	outcome.Status, outcome.Reason, outcome.Detail, outcome.AnsweredOnly = task.StatusError, redact(err.Error()), "", false
	if explained, ok := errors.AsType[task.ExplainedError](err); ok {
		outcome.Reason, outcome.Detail = explained.Explanation, task.UntrustedText(redact(explained.Cause.Error()))
	}
	return view
}
