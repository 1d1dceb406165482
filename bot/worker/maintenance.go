package worker

import (
	"context"
	"errors"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

// ApplyMaintenanceStep performs a step that needs no agent, and so no slot and no budget.
// The view is nil unless the step reports an iteration.
func (w *Worker) ApplyMaintenanceStep(ctx context.Context, record journal.Record, s task.Snapshot, step task.Step) (*render.IterationView, error) {
	id := lease.NewID()
	switch step := step.(type) { // these outcomes are pushed together with the lease
	case task.Escalate:
		outcome := task.Outcome{Status: task.StatusNeedsHuman, Reason: step.Reason, Detail: w.Console.RedactFields(step.Detail)}
		s.Journal = w.appendFinishedIteration(s, id, outcome, step.Feedback)
	case task.Resume:
		outcome := task.Outcome{Status: step.Status, Reason: "CI passes now, so afk no longer needs a reply.", AnsweredOnly: true}
		s.Journal = w.appendFinishedIteration(s, id, outcome, nil)
	}
	record.Journal = s.Journal
	taskLease, err := w.Leases.AcquireForMaintenance(ctx, id, record)
	if err != nil {
		return nil, err
	}
	defer taskLease.Close()
	w.Console.Logf("Updating %s: %s.", s.Journal.Task.DisplayName(), step.Describe())
	switch step := step.(type) {
	case task.Escalate, task.Resume:
		return w.reportOutcome(taskLease, s, nil, nil)
	case task.Report:
		s, err = w.Reporter.ReloadProgress(taskLease.ReportContext(), s)
		if err == nil {
			s, err = w.Publisher.FollowBaseRename(taskLease.ReportContext(), s)
		}
		return w.reportOutcome(taskLease, s, nil, err)
	case task.RecordLoadFailure:
		s, err = w.Reporter.ReportLoadFailure(taskLease.ReportContext(), s)
		return nil, errors.Join(err, taskLease.Release(s))
	case task.RecordResolution:
		s, err = w.Reporter.RecordResolution(taskLease.ReportContext(), s)
	case task.Notify:
		s, err = w.Reporter.PostNotice(taskLease.ReportContext(), s, step)
	case task.ReconcileLabels:
		s, err = w.Reporter.ReconcileLabels(taskLease.ReportContext(), s)
	}
	s.Journal = w.Reporter.RecordMaintenanceResult(taskLease.ReportContext(), s, err)
	return nil, errors.Join(err, taskLease.Release(s))
}

// appendFinishedIteration returns s.Journal with an iteration that reaches outcome without an agent.
func (w *Worker) appendFinishedIteration(s task.Snapshot, id string, outcome task.Outcome, feedback []task.Feedback) task.Journal {
	j := w.appendIteration(s, id, feedback)
	it := j.LatestIteration()
	outcome.At, it.Outcome = it.StartedAt, &outcome
	return j
}
