package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/issues"
)

const markerPrefix = "<!-- afk:"

// FormatMarker returns the hidden first line that identifies one of afk's comments.
func FormatMarker(name string) string { return markerPrefix + name + " -->" }

// HasMarker reports whether body starts with a marker. It does not check the author.
func HasMarker(body string) bool { return strings.HasPrefix(body, markerPrefix) }

// isOwnComment reports whether afk wrote c. The author is checked because anyone can type a marker.
func (s Snapshot) isOwnComment(c issues.Comment) bool {
	return HasMarker(c.Body) && (c.AuthoredByViewer || s.Journal.hasPostedAs(c.Author))
}

// isTrustedComment reports whether c is visible, is not afk's, and has a trusted author and editor.
func (s Snapshot) isTrustedComment(c issues.Comment) bool {
	return !c.Minimized && !s.isOwnComment(c) && s.IsTrusted(c.Author) && (c.Editor == nil || s.IsTrusted(*c.Editor))
}

// FindOwnComment returns afk's comment that starts with marker.
func (s Snapshot) FindOwnComment(comments []issues.Comment, marker string) (issues.Comment, bool) {
	for _, c := range comments {
		if strings.HasPrefix(c.Body, marker) && s.isOwnComment(c) {
			return c, true
		}
	}
	return issues.Comment{}, false
}

// FilterTrustedComments returns the comments for which isTrustedComment is true.
func (s Snapshot) FilterTrustedComments(comments []issues.Comment) []issues.Comment {
	return slices.DeleteFunc(slices.Clone(comments), func(c issues.Comment) bool { return !s.isTrustedComment(c) })
}

// maxPriorComments limits the earlier pull request comments quoted as context for a new one.
const maxPriorComments = 6

// listReviewFeedback returns the unhandled trusted comments, reviews and threads on the open pull request.
func (s Snapshot) listReviewFeedback() []Feedback {
	handled := s.Journal.collectHandledFeedbackIDs()
	var unanswered []Feedback
	var earlier []issues.Comment
	for _, r := range s.listPullComments() {
		switch {
		case !handled[r.ID] && s.isActionableComment(r.comment):
			if len(unanswered) == 0 {
				r.PriorComments = s.formatTranscript(earlier[max(len(earlier)-maxPriorComments, 0):])
			}
			unanswered = append(unanswered, r.Feedback)
		case handled[r.ID] || s.isOwnComment(r.comment):
			earlier = append(earlier, r.comment)
		}
	}
	for _, thread := range s.Pull.Threads {
		if f, ok := s.findThreadFeedback(thread, handled); ok {
			unanswered = append(unanswered, f)
		}
	}
	return unanswered
}

// pullComment is a review's body or a top-level comment on the pull request.
type pullComment struct {
	Feedback
	comment issues.Comment
}

// listPullComments returns the top-level comments and undismissed reviews, oldest first.
func (s Snapshot) listPullComments() (comments []pullComment) {
	for _, review := range s.Pull.Reviews {
		if review.State != "DISMISSED" {
			comments = append(comments, pullComment{newCommentFeedback(FeedbackPullComment, "review", review.Comment), review.Comment})
		}
	}
	for _, c := range s.Pull.Comments {
		comments = append(comments, pullComment{newCommentFeedback(FeedbackPullComment, "comment", c), c})
	}
	slices.SortStableFunc(comments, func(a, b pullComment) int { return a.comment.PublishedAt.Compare(b.comment.PublishedAt) })
	return comments
}

func (s Snapshot) isActionableComment(c issues.Comment) bool {
	return !isAcknowledgement(c.Body) && s.isTrustedComment(c)
}

// findThreadFeedback returns feedback for the last unhandled actionable comment in thread. It prefers
// a human's comment to a bot's, which is dropped once MaxFeedbackRounds is reached.
func (s Snapshot) findThreadFeedback(thread issues.ReviewThread, handled map[string]bool) (Feedback, bool) {
	if thread.Resolved {
		return Feedback{}, false
	}
	last := -1
	for i, c := range thread.Comments {
		switch {
		case handled[newCommentFeedback(FeedbackReviewThread, "thread", c).ID]:
			last = -1
		case s.isActionableComment(c) && (last < 0 || !c.Author.IsBot || thread.Comments[last].Author.IsBot):
			last = i
		}
	}
	if last < 0 {
		return Feedback{}, false
	}
	f := newCommentFeedback(FeedbackReviewThread, "thread", thread.Comments[last])
	f.Path, f.StartLine, f.Line, f.DiffHunk = UntrustedText(thread.Path), thread.StartLine, thread.Line, UntrustedText(thread.DiffHunk)
	f.PriorComments, f.ThreadCommentID = s.formatTranscript(thread.Comments[:last]), thread.Comments[0].ID
	return f, true
}

// FindConversation returns the comments among which a reply to f belongs.
// found is false if f was deleted or is on an earlier pull request.
func (s Snapshot) FindConversation(f Feedback) (comments []issues.Comment, found bool) {
	for _, thread := range s.Pull.Threads {
		if thread.Comments[0].ID == f.ThreadCommentID {
			return thread.Comments, true
		}
	}
	return s.Pull.Comments, slices.ContainsFunc(s.listPullComments(), func(r pullComment) bool { return r.ID == f.ID })
}

func (s Snapshot) formatTranscript(comments []issues.Comment) UntrustedText {
	var turns []string
	for _, c := range comments {
		switch {
		case s.isOwnComment(c) && (c.Editor == nil || s.IsTrusted(*c.Editor)):
			turns = append(turns, "You replied:\n\n"+c.Body)
		case s.isTrustedComment(c):
			turns = append(turns, c.Author.String()+" wrote:\n\n"+c.Body)
		}
	}
	return UntrustedText(strings.Join(turns, "\n\n"))
}

func newCommentFeedback(kind FeedbackKind, idPrefix string, c issues.Comment) Feedback {
	return Feedback{ID: fmt.Sprintf("%s-%d", idPrefix, c.ID), Kind: kind, Author: c.Author, Text: UntrustedText(c.Body), URL: c.URL}
}

var acknowledgementPattern = text.NewLazyRegexp(`(?i)^(?:[\s.,!👍🎉🚀✅❤️🙏]|:(?:\+1|shipit|tada|rocket):|\+1|lgtm|` +
	`looks (?:good|great)(?: to me| now)?|thanks|thank you|thx|(?:nice|great|good) (?:work|job)|nice|great|perfect|approved?|ship it)*$`)

// isAcknowledgement reports whether body is empty or only expresses approval or thanks.
func isAcknowledgement(body string) bool {
	return len(body) < 100 && acknowledgementPattern().MatchString(body)
}
