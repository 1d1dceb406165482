package report

import (
	"context"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
)

// LabelCreator is the part of the GitHub client that CreateLabels uses.
type LabelCreator interface {
	HasLabel(ctx context.Context, label string) (bool, error)
	CreateLabel(ctx context.Context, label, colour, description string) error
}

// CreateLabels creates triggerLabel and the state labels where they are missing, and returns the names of the new ones.
func CreateLabels(ctx context.Context, github LabelCreator, triggerLabel string) (created []string, err error) {
	for _, label := range []struct{ name, colour, description string }{
		{triggerLabel, "5319e7", "A user with write access adds this to assign the issue to afk"},
		{task.LabelWorking, "fbca04", "afk is working on this"},
		{task.LabelReview, "0e8a16", "afk's pull request is waiting for review"},
		{task.LabelNeedsHuman, "d93f0b", "afk is waiting for a maintainer's reply"},
		{task.LabelFailed, "b60205", "afk failed; label the issue again to restart it"},
	} {
		exists, err := github.HasLabel(ctx, label.name)
		if err == nil && !exists {
			if err = github.CreateLabel(ctx, label.name, label.colour, label.description); err == nil {
				created = append(created, label.name)
			}
		}
		if err != nil {
			return created, err
		}
	}
	return created, nil
}

// AddWorkingLabel labels the issue as in progress. An issue that is in review keeps that label too.
func (r *Reporter) AddWorkingLabel(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	labels := []string{task.LabelWorking}
	if s.ExpectedStateLabel() == task.LabelReview {
		labels = append(labels, task.LabelReview)
	}
	return r.updateTask(Input{Snapshot: s}, func(w *taskWriter) error { return w.setStateLabels(ctx, labels...) })
}

// ReconcileLabels corrects the labels of an inactive task. The pull request's
// label changes last, because a listing finds the task as long as it is present.
func (r *Reporter) ReconcileLabels(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	return r.updateTask(Input{Snapshot: s}, func(w *taskWriter) error {
		switch err := w.syncStateLabel(ctx); {
		case err != nil || !s.HasStalePullLabel():
			return err
		case s.HasOpenPull(): // it was reopened
			return r.GitHub.AddLabels(ctx, s.Pull.Number, task.LabelReview)
		}
		return r.GitHub.RemoveLabel(ctx, s.Pull.Number, task.LabelReview)
	})
}

func (w *taskWriter) syncStateLabel(ctx context.Context) error {
	return w.setStateLabels(ctx, w.snapshot.ExpectedStateLabel())
}

// setStateLabels replaces the issue's state labels. It adds before it removes, so that a listing never finds none.
func (w *taskWriter) setStateLabels(ctx context.Context, labels ...string) (err error) {
	for _, label := range labels {
		if err == nil && label != "" {
			err = w.addLabel(ctx, label)
		}
	}
	for _, label := range task.ListStateLabels() {
		if err == nil && !slices.Contains(labels, label) {
			err = w.removeLabel(ctx, label)
		}
	}
	return err
}

func (w *taskWriter) addLabel(ctx context.Context, label string) error {
	issue := w.snapshot.Issue
	if issue == nil || issue.Labels.Has(label) {
		return nil
	}
	err := w.reporter.GitHub.AddLabels(ctx, issue.Number, label)
	if err == nil {
		issue.Labels = append(slices.Clip(issue.Labels), label)
	}
	return err
}

func (w *taskWriter) removeLabel(ctx context.Context, label string) error {
	issue := w.snapshot.Issue
	if issue == nil || !issue.Labels.Has(label) {
		return nil
	}
	err := w.reporter.GitHub.RemoveLabel(ctx, issue.Number, label)
	if err == nil {
		issue.Labels = slices.DeleteFunc(slices.Clone(issue.Labels), func(name string) bool { return strings.EqualFold(name, label) })
	}
	return err
}
