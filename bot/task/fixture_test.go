package task_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

var (
	maintainer    = issues.Actor{Login: "maintainer"}
	untrustedUser = issues.Actor{Login: "outsider"}
	reviewBot     = issues.Actor{Login: "reviewer", IsBot: true}
)

// taskFixture simulates one labelled issue, its users and afk, without I/O.
type taskFixture struct {
	task.Snapshot
	lastID int64
}

func newTaskFixture() *taskFixture {
	fx := &taskFixture{
		Policy: task.SelectionPolicy{Label: "afk", MaxBudgetUSD: 20}, IsTrusted: func(a issues.Actor) bool { return a != untrustedUser },
		Journal: task.Journal{Task: "1"}, Issue: &issues.Issue{Number: 1, Title: "Do it", Author: maintainer, Open: true}}
	fx.applyLabel(maintainer)
	return fx
}

// advanceClock adds a minute to Now and returns a new ID.
func (fx *taskFixture) advanceClock() int64 {
	fx.lastID, fx.Now = fx.lastID+1, fx.Now.Add(time.Minute)
	return fx.lastID
}

func (fx *taskFixture) removeLabels(labels ...string) {
	fx.Issue.Labels = slices.DeleteFunc(fx.Issue.Labels, func(l string) bool { return slices.Contains(labels, l) })
}

func (fx *taskFixture) applyLabel(by issues.Actor) {
	fx.removeLabels("afk")
	id := fmt.Sprint(fx.advanceClock())
	fx.Issue.Labels, fx.Issue.LabelEvents = append(fx.Issue.Labels, "afk"), append(fx.Issue.LabelEvents, issues.LabelEvent{ID: id, Label: "afk", Actor: by, CreatedAt: fx.Now})
}

func (fx *taskFixture) addComment(comments *[]issues.Comment, by issues.Actor) {
	id := fx.advanceClock()
	*comments = append(*comments, issues.Comment{ID: id, Author: by, Body: "Change it.", PublishedAt: fx.Now})
}

func (fx *taskFixture) failCI() {
	fx.Pull.Checks = []issues.Check{{Name: "test", State: issues.CheckFailed}}
}

func (fx *taskFixture) passCI() {
	fx.Pull.Checks = []issues.Check{{Name: "test", State: issues.CheckPassed}}
}

func (fx *taskFixture) moveHead() {
	fx.Pull.HeadCommit, fx.Pull.Checks, fx.Pull.HasConflicts = fmt.Sprint(fx.advanceClock()), nil, false
}

func (fx *taskFixture) endPull(state issues.PullState) {
	fx.advanceClock()
	fx.Pull.State, fx.Pull.ClosedAt = state, fx.Now
}

// statusKilled represents an iteration that has no outcome.
const statusKilled task.Status = ""

// applyStep simulates step. Work ends with status and is left unreported.
func (fx *taskFixture) applyStep(step task.Step, status task.Status) {
	switch step := step.(type) {
	case task.Work:
		fx.addIteration(step.Feedback, status)
		fx.Journal.LatestIteration().Attempts = []task.Attempt{{}}
	case task.Escalate:
		fx.addIteration(step.Feedback, task.StatusNeedsHuman)
	case task.Resume:
		fx.addIteration(nil, step.Status)
	case task.Report:
		fx.reportOutcome()
	case task.RecordResolution:
		fx.Journal.RecordResolution(task.PullResolution{PullNumber: fx.Pull.Number, Merged: fx.Pull.State == issues.PullMerged, At: fx.Pull.ClosedAt})
	case task.Notify:
		fx.Journal.PostedNoticeIDs = append(fx.Journal.PostedNoticeIDs, step.ID)
	case task.ReconcileLabels:
		fx.reconcileLabels()
	}
}

func (fx *taskFixture) addIteration(feedback []task.Feedback, status task.Status) {
	approval, _ := fx.FindApproval()
	it := task.Iteration{ID: fmt.Sprint(fx.advanceClock()), ApprovalID: approval.ID, Feedback: feedback, Cursor: fx.FindCursor()}
	if status != statusKilled {
		it.Outcome = &task.Outcome{Status: status, Pushed: status.HasPull(), IsTaskError: status == task.StatusError}
	}
	if status.HasPull() && fx.HasOpenPull() {
		fx.moveHead()
	}
	fx.Journal.Label, fx.Journal.Iterations = "afk", append(fx.Journal.Iterations, it)
	fx.HasPullSlot, fx.Issue.Labels = true, append(fx.Issue.Labels, task.LabelWorking)
}

func (fx *taskFixture) reportOutcome() {
	it := fx.Journal.LatestIteration()
	if it.Outcome.Status.HasPull() && !fx.HasOpenPull() && !fx.HasUnrecordedResolution() {
		fx.Pull = &issues.Pull{Number: int(fx.advanceClock()), State: issues.PullOpen}
		fx.Journal.PullNumber = fx.Pull.Number
		fx.moveHead()
	}
	it.Reported, it.CommentID = true, fx.advanceClock()
	fx.reconcileLabels()
}

func (fx *taskFixture) reconcileLabels() {
	if fx.removeLabels(task.ListStateLabels()...); fx.ExpectedStateLabel() != "" {
		fx.Issue.Labels = append(fx.Issue.Labels, fx.ExpectedStateLabel())
	}
	if fx.HasPullSlot = fx.HasOpenPull(); fx.HasPullSlot {
		fx.Pull.Labels = issues.Labels{task.LabelReview}
	} else if fx.Pull != nil && !fx.HasUnrecordedResolution() {
		fx.Pull.Labels = nil
	}
}

// applyMaintenanceSteps applies the steps that add no iteration.
func (fx *taskFixture) applyMaintenanceSteps() {
	for range 10 {
		switch step := task.SelectNextStep(fx.Snapshot); step.(type) {
		case task.Report, task.RecordResolution, task.ReconcileLabels, task.Notify:
			fx.applyStep(step, "")
		}
	}
}

// runIterations simulates one iteration for each status.
func (fx *taskFixture) runIterations(statuses ...task.Status) {
	for _, status := range statuses {
		fx.applyStep(task.SelectNextStep(fx.Snapshot), status)
		fx.applyMaintenanceSteps()
	}
}
