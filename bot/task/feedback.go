package task

import (
	"slices"

	"github.com/afk/afk/issues"
)

// Feedback is a comment, failure or conflict that the agent must address.
type Feedback struct {
	ID              string        `json:"id,omitempty"` // set for feedback from GitHub; each ID is handled once
	Kind            FeedbackKind  `json:"kind"`
	Author          issues.Actor  `json:"by,omitzero"`
	Subject         UntrustedText `json:"subject,omitempty"` // a check's name, or a finding's severity
	Text            UntrustedText `json:"text,omitempty"`
	PriorComments   UntrustedText `json:"earlier,omitempty"` // transcript of the conversation before Text
	Path            UntrustedText `json:"path,omitempty"`
	Line            int           `json:"line,omitempty"`
	StartLine       int           `json:"fromLine,omitempty"` // set for a multi-line range
	DiffHunk        UntrustedText `json:"hunk,omitempty"`
	URL             string        `json:"url,omitempty"`
	ThreadCommentID int64         `json:"replyTo,omitempty"` // the thread's first comment
	JobID           int64         `json:"jobID,omitempty"`   // the failed CI job
}

// FeedbackKind is the source of a Feedback.
type FeedbackKind string

// The kinds of feedback: first those from GitHub, then those from afk's own validation.
const (
	FeedbackAnswer        FeedbackKind = "answer"
	FeedbackPullComment   FeedbackKind = "comment"
	FeedbackReviewThread  FeedbackKind = "thread"
	FeedbackCIFailure     FeedbackKind = "ci"
	FeedbackMergeConflict FeedbackKind = "conflict"
	FeedbackCheckFailure  FeedbackKind = "check"
	FeedbackReviewFinding FeedbackKind = "finding"
	FeedbackGateRejection FeedbackKind = "refusal"
)

// IsFromHuman reports whether the author is a user, not a bot or a check.
func (f Feedback) IsFromHuman() bool { return f.Author.Login != "" && !f.Author.IsBot }

// RequiresReply reports whether afk must reply to f on the pull request.
func (f Feedback) RequiresReply() bool {
	return f.Kind == FeedbackPullComment || f.Kind == FeedbackReviewThread
}

func (f Feedback) isFromBot() bool  { return f.Author.IsBot }
func (f Feedback) isConflict() bool { return f.Kind == FeedbackMergeConflict }
func (f Feedback) isFromCI() bool   { return f.Kind == FeedbackCIFailure }

// listAnswers returns the trusted replies to the task's pending question.
func (s Snapshot) listAnswers() []Feedback {
	last := s.Journal.LastConcludedIteration()
	if s.Issue == nil || s.Journal.Status() != StatusNeedsHuman {
		return nil
	}
	var answers []Feedback
	for _, c := range s.Issue.Comments {
		if c.ID > last.CommentID && !c.Author.IsBot && s.isTrustedComment(c) {
			answers = append(answers, newCommentFeedback(FeedbackAnswer, "answer", c))
		}
	}
	return answers
}

func (s Snapshot) listUnhandledFeedback() []Feedback {
	feedback := s.listAnswers()
	if !s.HasOpenPull() {
		return feedback
	}
	feedback = slices.Concat(feedback, s.listReviewFeedback(), s.listCIAndConflictFeedback())
	if s.isBotRoundLimitReached() {
		feedback = slices.DeleteFunc(feedback, Feedback.isFromBot)
	}
	return feedback
}

func (s Snapshot) isBotRoundLimitReached() bool {
	return s.Journal.countFeedbackRounds(Feedback.isFromBot) >= MaxFeedbackRounds
}
