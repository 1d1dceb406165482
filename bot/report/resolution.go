package report

import (
	"context"
	"slices"
	"time"

	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/issues"
)

const maxClosingCommentBytes = 2000

// RecordResolution records that the pull request was merged or closed. A later step updates the labels.
func (r *Reporter) RecordResolution(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	return r.updateTask(Input{Snapshot: s}, func(w *taskWriter) (err error) {
		resolution := task.PullResolution{PullNumber: s.Pull.Number, Merged: s.Pull.State == issues.PullMerged, At: s.Pull.ClosedAt}
		if resolution.Merged {
			err = r.closeFixedIssue(ctx, s)
		} else if resolution.ClosingComment, err = r.findLastTrustedComment(ctx, s); err == nil {
			err = w.postPullClosedComment(ctx)
		}
		if err == nil {
			err = w.storeEpisodes(ctx, memory.BuildResolutionEpisodes(s.Journal, getTaskText(s), resolution))
		}
		if err == nil {
			w.snapshot.Journal.RecordResolution(resolution)
		}
		return err
	})
}

// closeFixedIssue closes the issue of a merged fix, which GitHub does only for the default branch. A reopened issue stays open.
func (r *Reporter) closeFixedIssue(ctx context.Context, s task.Snapshot) error {
	mergedAt := s.Pull.ClosedAt.Add(-time.Minute) // GitHub timestamps the merge and the resulting close separately
	if s.Issue == nil || !s.Issue.Open || !s.Journal.IsLastPushComplete() || s.Issue.ClosedAt.After(mergedAt) {
		return nil
	}
	return r.GitHub.CloseIssue(ctx, s.Issue.Number)
}

// postPullClosedComment reports on the issue that no fix is pending, unless the task was withdrawn.
func (w *taskWriter) postPullClosedComment(ctx context.Context) error {
	s := w.snapshot
	s.Pull = new(*s.Pull)
	s.Pull.State = issues.PullOpen // so that an issue closed by `close: pr` does not count as withdrawn
	if s.Issue == nil || s.WithdrawalReason() != "" {
		return nil
	}
	return w.postOptionalComment(ctx, s.Issue.Number, "closed-"+s.Journal.LastConcludedIteration().ID, render.FormatPullClosedComment(s.Journal, s.Issue.Open))
}

// findLastTrustedComment returns a maintainer's last comment or review on the pull request: the likeliest reason for closing it.
func (r *Reporter) findLastTrustedComment(ctx context.Context, s task.Snapshot) (task.UntrustedText, error) {
	comments := slices.Clone(s.Pull.Comments)
	for _, review := range s.Pull.Reviews {
		if review.Body != "" {
			comments = append(comments, review.Comment)
		}
	}
	slices.SortStableFunc(comments, func(a, b issues.Comment) int { return a.PublishedAt.Compare(b.PublishedAt) })
	trusted, err := r.Snapshots.FilterTrustedComments(ctx, s, comments)
	for _, comment := range slices.Backward(trusted) {
		if !comment.Author.IsBot {
			return task.UntrustedText(text.Truncate(r.Console.Redact(comment.Body), maxClosingCommentBytes)), err
		}
	}
	return "", err
}
