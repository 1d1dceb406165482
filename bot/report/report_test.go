package report_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/report"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

const issueNumber, pullNumber = 1, 2

var errOutage = errors.New("outage")

type reportFixture struct {
	t        *testing.T
	github   *bottest.GitHub
	issue    *issues.Issue
	reporter *report.Reporter
	snapshot task.Snapshot
}

func newReportFixture(t *testing.T) *reportFixture {
	t.Helper()
	t.Parallel()
	f := bottest.New(t)
	issue := f.GitHub.AddIssue("", "afk", task.LabelWorking)
	return &reportFixture{t: t, github: f.GitHub, issue: issue, snapshot: bottest.NewSnapshot(issue), reporter: &report.Reporter{
		GitHub: f.GitHub, Repository: f.OpenRepository(), Snapshots: snapshot.Loader{GitHub: f.GitHub}, Console: bottest.NewConsole(),
	}}
}

func (f *reportFixture) addIteration(status task.Status) *task.Iteration {
	j := &f.snapshot.Journal
	j.Iterations = append(j.Iterations, task.Iteration{
		ID: fmt.Sprint("it", len(j.Iterations)), ApprovalID: "labeling-afk", PostedAs: bottest.Viewer, StartedAt: time.Now(), Attempts: []task.Attempt{{}},
		Outcome: &task.Outcome{Status: status, At: time.Now(), Pushed: status.HasPull(), Commit: fmt.Sprintf("%040d", len(j.Iterations))},
	})
	return j.LatestIteration()
}

// resumeReport reports the latest iteration as a new run would. After an error it keeps the journal, as after a kill.
func (f *reportFixture) resumeReport() error {
	before := f.snapshot.Journal.Clone()
	s, err := f.reporter.ReloadProgress(f.t.Context(), f.snapshot)
	if err == nil {
		s, err = f.reporter.SyncIssue(f.t.Context(), report.Input{Snapshot: s})
	}
	bottest.AssertEqual(f.t, "input journal", f.snapshot.Journal, before)
	bottest.AssertEqual(f.t, "Reported", s.Journal.LatestIteration().Reported, err == nil)
	if err == nil {
		f.snapshot = s
	}
	return err
}

func (f *reportFixture) reportStatus(status task.Status) {
	f.t.Helper()
	f.addIteration(status)
	bottest.RequireNoError(f.t, f.resumeReport())
}

func (f *reportFixture) handleFailure(cause error) (err error) {
	f.snapshot, _, err = f.reporter.HandleFailure(f.t.Context(), report.Input{Snapshot: f.snapshot}, cause)
	return err
}

func (f *reportFixture) reloadSnapshot() {
	f.t.Helper()
	bottest.RequireNoError(f.t, f.reporter.Snapshots.Load(f.t.Context(), &f.snapshot))
}

func TestResumedReportMakesEachWriteOnce(t *testing.T) {
	f := newReportFixture(t)
	f.addIteration(task.StatusReady).Outcome.CloseIssue = true
	for _, method := range []string{"OpenPull", "AddLabels", "CreateComment", "CloseIssue", "RemoveLabel"} {
		f.github.Errors = map[string]error{method: errOutage}
		if err := f.resumeReport(); !errors.Is(err, errOutage) {
			t.Fatalf("error with %s failing = %v; expected the outage", method, err)
		}
	}
	clear(f.github.Errors)

	bottest.RequireNoError(t, f.resumeReport())

	bottest.AssertEqual(t, "pull request count", len(f.github.Pulls), 1)
	bottest.AssertEqual(t, "comment count", len(f.issue.Comments), 1)
	bottest.AssertEqual(t, "issue is open", f.issue.Open, false)
	bottest.AssertEqual(t, "issue labels", f.issue.Labels, issues.Labels{"afk", task.LabelReview})
	bottest.AssertEqual(t, "pull request labels", f.github.Pulls[pullNumber].Labels, issues.Labels{task.LabelReview})
	store, err := f.reporter.Repository.OpenMemory(t.Context())
	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "episode count", store.Len(), 1)
}

func TestPendingCommitOfWithdrawnTaskIsDiscarded(t *testing.T) {
	for name, withdraw := range map[string]func(*reportFixture){
		"label removed":       func(f *reportFixture) { f.issue.Labels = nil },
		"pull request closed": func(f *reportFixture) { f.github.Pulls[pullNumber].State = issues.PullClosed },
	} {
		t.Run(name, func(t *testing.T) {
			f := newReportFixture(t)
			f.reportStatus(task.StatusReady)
			f.addIteration(task.StatusReady).Outcome.PendingCommit = "pending"
			withdraw(f)

			s, err := f.reporter.ReloadProgress(t.Context(), f.snapshot)

			bottest.RequireNoError(t, err)
			if outcome := s.Journal.LatestIteration().Outcome; outcome.Status != task.StatusWithdrawn || outcome.PendingCommit != "" {
				t.Errorf("outcome = %+v; expected it withdrawn, without a pending commit", outcome)
			}
		})
	}
}

func TestErrorsShareOneCommentThatSuccessClears(t *testing.T) {
	f := newReportFixture(t)
	f.addIteration(task.StatusReady)
	for _, message := range []string{"error 1", "error 2", "error 3", "error 4"} {
		if f.handleFailure(task.MarkGlobal(errors.New(message))) == nil {
			t.Fatal("a global error was escalated")
		}
	}
	bottest.AssertEqual(t, "comment count", len(f.issue.Comments), 1)
	bottest.AssertContains(t, f.issue.Comments[0].Body, "Error 4")
	bottest.AssertEqual(t, "labels", f.issue.Labels, issues.Labels{"afk"})

	bottest.RequireNoError(t, f.resumeReport())

	bottest.AssertEqual(t, "status", f.snapshot.Journal.Status(), task.StatusReady)
	bottest.AssertContains(t, f.issue.Comments[0].Body, "did not recur")
}

func TestLockedIssueEscalatesAfterThirdError(t *testing.T) {
	f := newReportFixture(t)
	f.issue.Comments = []issues.Comment{{ID: 7, Author: bottest.Maintainer, Body: "Not a reply."}}
	f.reloadSnapshot()
	f.addIteration(task.StatusReady)
	f.github.Errors["CreateComment"] = issues.ErrInvalidRequest

	for count := 1; count <= task.MaxConsecutiveErrors; count++ {
		bottest.AssertEqual(t, "escalated", f.handleFailure(issues.ErrInvalidRequest) == nil, count == task.MaxConsecutiveErrors)
	}

	bottest.AssertEqual(t, "labels", f.issue.Labels, issues.Labels{"afk", task.LabelNeedsHuman})
	bottest.AssertEqual(t, "next step", task.SelectNextStep(f.snapshot).Describe(), "it needs a reply from a user with write access")
}

func TestFailingMaintenanceAsksOnceAfterThirdError(t *testing.T) {
	f := newReportFixture(t)
	for _, c := range []struct {
		cause        error
		commentCount int
	}{{errOutage, 0}, {errOutage, 0}, {issues.ErrRateLimited, 0}, {errOutage, 1}, {errOutage, 1}, {nil, 1}} {
		f.snapshot.Journal = f.reporter.RecordMaintenanceResult(t.Context(), f.snapshot, c.cause)

		bottest.AssertEqual(t, "comment count", len(f.issue.Comments), c.commentCount)
		bottest.AssertEqual(t, "has a failure", f.snapshot.Journal.Failure != nil, c.cause != nil)
	}
	bottest.AssertEqual(t, "comment has the cause", strings.Contains(f.issue.Comments[0].Body, errOutage.Error()), true)
}

func TestDraftStateFollowsStatus(t *testing.T) {
	f := newReportFixture(t)
	for _, status := range []task.Status{task.StatusPartial, task.StatusReady, task.StatusDraft, task.StatusReady} {
		f.reportStatus(status)
		bottest.AssertEqual(t, "draft after "+string(status), f.github.Pulls[pullNumber].Draft, status != task.StatusReady)
	}

	f.github.Pulls[pullNumber].Draft = true
	f.reportStatus(task.StatusReady)

	bottest.AssertEqual(t, "draft after a user's conversion", f.github.Pulls[pullNumber].Draft, true)
}

func TestDraftMutationErrorDoesNotFailReport(t *testing.T) {
	f := newReportFixture(t)
	f.github.Errors["SetDraft"] = errOutage
	f.reportStatus(task.StatusPartial)
	pull := f.github.Pulls[pullNumber]

	f.reportStatus(task.StatusReady)

	bottest.AssertContains(t, fmt.Sprint(pull.Comments), "still a draft", "outage")
	bottest.AssertContains(t, pull.Body, "Fixes #1")

	pull.Draft = false
	f.reportStatus(task.StatusPartial)

	bottest.AssertContains(t, pull.Title, "[unfinished]")
}

func TestRecordResolution(t *testing.T) {
	closedAt := time.Now()
	for name, c := range map[string]struct {
		status          task.Status
		state           issues.PullState
		editIssue       func(*issues.Issue)
		expectOpen      bool
		expectedComment string
	}{
		"merged":               {task.StatusReady, issues.PullMerged, func(*issues.Issue) {}, false, ""},
		"partial work merged":  {task.StatusPartial, issues.PullMerged, func(*issues.Issue) {}, true, ""},
		"reopened after merge": {task.StatusReady, issues.PullMerged, func(issue *issues.Issue) { issue.ClosedAt = closedAt }, true, ""},
		"closed":               {task.StatusReady, issues.PullClosed, func(*issues.Issue) {}, true, "closed without merging"},
		"closed and withdrawn": {task.StatusReady, issues.PullClosed, func(issue *issues.Issue) { issue.Labels = nil }, true, ""},
		"closed after afk closed the issue": {
			task.StatusReady, issues.PullClosed, func(issue *issues.Issue) { issue.Open, issue.ClosedBy = false, bottest.Viewer }, false, "Reopen this issue",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newReportFixture(t)
			f.reportStatus(c.status)
			c.editIssue(f.issue)
			f.snapshot.Journal.LatestIteration().Outcome.CloseIssue = !f.issue.Open
			pull := f.github.Pulls[pullNumber]
			pull.State, pull.ClosedAt = c.state, closedAt
			pull.Comments = []issues.Comment{{Author: bottest.Maintainer, Body: "Not needed."}, {Author: bottest.Outsider, Body: "Untrusted."}}
			f.reloadSnapshot()

			s, err := f.reporter.RecordResolution(t.Context(), f.snapshot)

			bottest.RequireNoError(t, err)
			expected := &task.PullResolution{PullNumber: pullNumber, Merged: c.state == issues.PullMerged, At: closedAt}
			if !expected.Merged {
				expected.ClosingComment = "Not needed."
			}
			bottest.AssertEqual(t, "resolution", s.Journal.LatestIteration().Resolution, expected)
			bottest.AssertEqual(t, "issue is open", f.github.Issues[issueNumber].Open, c.expectOpen)
			bottest.AssertEqual(t, "has a new comment", len(f.issue.Comments) > 1, c.expectedComment != "")
			bottest.AssertContains(t, fmt.Sprint(f.issue.Comments[1:]), c.expectedComment)
		})
	}
}

func TestReconcileLabelsFollowsCloseAndReopen(t *testing.T) {
	f := newReportFixture(t)
	f.reportStatus(task.StatusReady)
	pull := f.github.Pulls[pullNumber]
	f.snapshot.Journal.RecordResolution(task.PullResolution{PullNumber: pullNumber})
	for _, pull.State = range []issues.PullState{issues.PullClosed, issues.PullOpen} {
		f.reloadSnapshot()

		_, err := f.reporter.ReconcileLabels(t.Context(), f.snapshot)

		bottest.RequireNoError(t, err)
		bottest.AssertEqual(t, "issue is in review", f.issue.Labels.Has(task.LabelReview), pull.State == issues.PullOpen)
		bottest.AssertEqual(t, "pull request is in review", pull.Labels.Has(task.LabelReview), pull.State == issues.PullOpen)
	}
}
