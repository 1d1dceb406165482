package report

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// errorMarkerName identifies the single comment with a task's latest error.
const errorMarkerName = "error"

// PostNotice posts notice on the pull request, and records it in the journal.
func (r *Reporter) PostNotice(ctx context.Context, s task.Snapshot, notice task.Notify) (task.Snapshot, error) {
	return r.updateTask(Input{Snapshot: s}, func(w *taskWriter) error {
		err := w.postOptionalComment(ctx, s.Pull.Number, "notice-"+notice.ID, render.FormatNotice(notice))
		if err == nil {
			w.snapshot.Journal.PostedNoticeIDs = append(w.snapshot.Journal.PostedNoticeIDs, notice.ID)
		}
		return err
	})
}

// getReportNumber returns the number of the issue or, for a plan file, of the pull request. It is 0 if neither exists.
func (w *taskWriter) getReportNumber() int {
	switch s := w.snapshot; {
	case s.Issue != nil:
		return s.Issue.Number
	case s.HasOpenPull():
		return s.Pull.Number
	}
	return 0
}

// getComments returns the snapshot's comment list for an issue or pull request number.
func (w *taskWriter) getComments(number int) *[]issues.Comment {
	switch s := w.snapshot; {
	case s.Issue != nil && s.Issue.Number == number:
		return &s.Issue.Comments
	case s.Pull != nil && s.Pull.Number == number:
		return &s.Pull.Comments
	}
	return new([]issues.Comment)
}

// recordComment adds or replaces comment in the snapshot, so that a repeated report finds it.
func (w *taskWriter) recordComment(number int, comment issues.Comment) {
	comments := slices.Clone(*w.getComments(number))
	if i := slices.IndexFunc(comments, func(old issues.Comment) bool { return old.ID == comment.ID }); i >= 0 {
		comments[i] = comment
	} else {
		comments = append(comments, comment)
	}
	*w.getComments(number) = comments
}

func (w *taskWriter) findOwnComment(number int, markerName string) (issues.Comment, bool) {
	return w.snapshot.FindOwnComment(*w.getComments(number), task.FormatMarker(markerName))
}

func (w *taskWriter) postCommentOnce(ctx context.Context, number int, markerName, body string) (issues.Comment, error) {
	if comment, exists := w.findOwnComment(number, markerName); exists || number == 0 {
		return comment, nil
	}
	marker := task.FormatMarker(markerName)
	comment, err := w.reporter.GitHub.CreateComment(ctx, number, marker+"\n"+body, marker)
	if err == nil {
		w.recordComment(number, comment)
	}
	return comment, err
}

// isRejected reports whether a conversation is locked or deleted, so that a retry cannot post in it.
func isRejected(err error) bool {
	return errors.Is(err, issues.ErrInvalidRequest) || errors.Is(err, issues.ErrNotFound)
}

// postOptionalComment is like postCommentOnce, but ignores a rejection, as by a locked conversation.
func (w *taskWriter) postOptionalComment(ctx context.Context, number int, markerName, body string) error {
	_, err := w.postCommentOnce(ctx, number, markerName, body)
	if isRejected(err) {
		w.reporter.Console.Logf("Skipping a comment on #%d: %v", number, err)
		return nil
	}
	return err
}

// postOutcomeComment posts the iteration's comment, and clears an earlier error comment.
func (w *taskWriter) postOutcomeComment(ctx context.Context) error {
	it, number := w.getIteration(), w.getReportNumber()
	comment, err := w.postCommentOnce(ctx, number, "log-"+it.ID, render.FormatIssueComment(w.buildView()))
	it.CommentID = comment.ID
	if _, hadError := w.findOwnComment(number, errorMarkerName); hadError && err == nil {
		return w.upsertErrorComment(ctx, render.ErrorClearedComment)
	}
	return err
}

func (w *taskWriter) postErrorOutcome(ctx context.Context) error {
	return w.upsertErrorComment(ctx, render.FormatIssueComment(w.buildView()))
}

func (w *taskWriter) upsertErrorComment(ctx context.Context, body string) error {
	number := w.getReportNumber()
	comment, exists := w.findOwnComment(number, errorMarkerName)
	switch {
	case !exists:
		return w.postOptionalComment(ctx, number, errorMarkerName, body)
	case strings.Contains(comment.Body, strings.TrimSpace(body)):
		return nil
	}
	comment.Body = task.FormatMarker(errorMarkerName) + "\n" + body
	err := w.reporter.GitHub.EditComment(ctx, comment.ID, comment.Body)
	if err == nil {
		w.recordComment(number, comment)
	}
	return err
}

// postReplies replies in each review thread, and to all other pull request comments in one comment.
func (w *taskWriter) postReplies(ctx context.Context) error {
	it := w.getIteration()
	if !w.snapshot.HasOpenPull() || len(it.Attempts) == 0 || it.Outcome.Cancelled || it.GetSavedRef() != "" {
		return nil
	}
	markerName := "reply-" + it.ID
	var pullComments []task.Feedback
	for _, feedback := range w.snapshot.Journal.ListFeedbackAwaitingReply() {
		switch thread, exists := w.snapshot.FindConversation(feedback); {
		case !exists:
		case feedback.Kind == task.FeedbackPullComment:
			pullComments = append(pullComments, feedback)
		default:
			if err := w.replyInThread(ctx, thread, markerName, feedback); err != nil {
				return err
			}
		}
	}
	if len(pullComments) == 0 {
		return nil
	}
	return w.postOptionalComment(ctx, w.snapshot.Pull.Number, markerName, render.FormatReply(w.buildView(), pullComments))
}

func (w *taskWriter) replyInThread(ctx context.Context, thread []issues.Comment, markerName string, feedback task.Feedback) error {
	marker := task.FormatMarker(markerName)
	if _, posted := w.snapshot.FindOwnComment(thread, marker); posted {
		return nil
	}
	body := marker + "\n" + render.FormatReply(w.buildView(), []task.Feedback{feedback})
	_, err := w.reporter.GitHub.CreateReply(ctx, w.snapshot.Pull.Number, feedback.ThreadCommentID, body, marker)
	if isRejected(err) {
		w.reporter.Console.Logf("Skipping the reply to %s: %v", feedback.URL, err)
		return nil
	}
	return err
}
