package report

import (
	"context"
	"errors"
	"strings"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// isPullBodyCurrent reports whether the pull request already describes the latest iteration.
func isPullBodyCurrent(s task.Snapshot) bool {
	return s.Pull != nil && render.BodyDescribesIteration(s.Pull.Body, *s.Journal.LatestIteration())
}

// upsertPull opens or updates the pull request. Any unverified push to an open one makes it a draft.
func (w *taskWriter) upsertPull(ctx context.Context) error {
	s, outcome, github := &w.snapshot, w.getIteration().Outcome, w.reporter.GitHub
	needsPull := outcome.Status.HasPull() && !outcome.AnsweredOnly && w.getIteration().GetSavedRef() == ""
	if needsPull && !s.HasOpenPull() && !isPullBodyCurrent(*s) && !s.HasUnrecordedResolution() {
		if err := w.openPull(ctx); err != nil {
			return err
		}
	}
	if !s.HasOpenPull() || !needsPull && !outcome.Pushed {
		return nil
	}
	if err := w.updatePull(ctx); err != nil {
		return err
	}
	if !s.Pull.Labels.Has(task.LabelReview) {
		if err := github.AddLabels(ctx, s.Pull.Number, task.LabelReview); err != nil {
			return err
		}
	}
	if len(outcome.Reviewers) > 0 {
		if err := github.RequestReviews(ctx, s.Pull.Number, outcome.Reviewers); err != nil {
			w.reporter.Console.Logf("No review was requested: %v", err)
		}
	}
	return nil
}

func (w *taskWriter) openPull(ctx context.Context) error {
	s, it, github := &w.snapshot, w.getIteration(), w.reporter.GitHub
	if s.HasStalePullLabel() { // once the journal names the new pull request, nothing refers to the old one
		if err := github.RemoveLabel(ctx, s.Pull.Number, task.LabelReview); err != nil {
			return err
		}
	}
	options := issues.PullOptions{
		Title: render.FormatTitle(s.Journal, it.LastAttempt().AgentReport.FinalCall), Body: render.FormatPullBody(w.buildView()),
		Branch: s.Journal.Branch, Base: s.Journal.BaseBranch, Draft: it.Outcome.Status != task.StatusReady,
	}
	pull, err := github.OpenPull(ctx, options)
	if errors.Is(err, issues.ErrDraftsUnsupported) {
		options.Draft, options.Title = false, render.UnfinishedTitlePrefix+options.Title
		pull, err = github.OpenPull(ctx, options)
	}
	if err == nil {
		s.Journal.PullNumber, s.Pull = pull.Number, &pull
		w.reporter.Console.Logf("Opened %s", pull.URL)
	}
	return err
}

// updatePull writes the body last, because the body marks the update as done.
func (w *taskWriter) updatePull(ctx context.Context) error {
	if isPullBodyCurrent(w.snapshot) {
		return nil
	}
	pull, it, github, log := w.snapshot.Pull, w.getIteration(), w.reporter.GitHub, w.reporter.Console
	title, isReady := strings.TrimPrefix(pull.Title, render.UnfinishedTitlePrefix), it.Outcome.Status == task.StatusReady
	switch {
	case isReady && pull.Draft && !w.snapshot.Journal.WasPullReady(): // otherwise a user made it a draft
		if err := github.SetDraft(ctx, pull.NodeID, false); err != nil {
			notice := task.Notify{Text: "This is ready for review, but it is still a draft: please mark it ready. " + sanitize.EscapeMarkdownLine(log.Redact(err.Error()))}
			if err := w.postOptionalComment(ctx, pull.Number, "draft-"+it.ID, render.FormatNotice(notice)); err != nil {
				return err
			}
		}
	case !isReady && !pull.Draft:
		if err := github.SetDraft(ctx, pull.NodeID, true); err != nil {
			log.Logf("Marking the title as unfinished, because the pull request cannot become a draft: %v", err)
			title = render.UnfinishedTitlePrefix + title
		}
	}
	return github.EditPull(ctx, pull.Number, title, render.UpdatePullBody(w.buildView(), pull.Body))
}
