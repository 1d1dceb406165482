package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/afk/afk/issues"
)

// MaxConflictRounds limits the conflict rounds on an unreviewed pull request, until a maintainer acts.
const MaxConflictRounds = 2

// minBudgetFraction is the part of `max-budget-usd` that must remain for an iteration to start.
const minBudgetFraction = 0.05

// Cursor marks the newest labelling, comment or review that afk had seen at some moment.
// It holds GitHub's timestamps, so that no comparison depends on a runner's clock.
type Cursor struct {
	Issue time.Time `json:"issue,omitzero"`
	Pull  time.Time `json:"pull,omitzero"`
}

// FindCursor returns the cursor that covers all of s.
func (s Snapshot) FindCursor() *Cursor {
	findNewest := func(comments []issues.Comment) (newest time.Time) {
		for _, c := range comments {
			if c.PublishedAt.After(newest) {
				newest = c.PublishedAt
			}
		}
		return newest
	}
	return &Cursor{Issue: findNewest(s.listIssueActivity()), Pull: findNewest(s.listPullActivity())}
}

// listIssueActivity returns the issue's comments, and its latest labelling as a comment without a body.
func (s Snapshot) listIssueActivity() []issues.Comment {
	if s.Issue == nil {
		return nil
	}
	if labeling := s.findLatestLabeling(); labeling != nil {
		return append(slices.Clip(s.Issue.Comments), issues.Comment{Author: labeling.Actor, PublishedAt: labeling.CreatedAt})
	}
	return s.Issue.Comments
}

// listPullActivity returns the pull request's comments and reviews.
func (s Snapshot) listPullActivity() []issues.Comment {
	if s.Pull == nil {
		return nil
	}
	comments := slices.Clone(s.Pull.Comments)
	for _, review := range s.Pull.Reviews {
		if review.Body != "" || review.State != "COMMENTED" { // GitHub wraps each reply, including afk's, in an empty review
			comments = append(comments, review.Comment)
		}
	}
	for _, thread := range s.Pull.Threads {
		comments = append(comments, thread.Comments...)
	}
	return comments
}

// hasMaintainerComment checks every comment after since, so that one request resolves all their permissions.
func (s Snapshot) hasMaintainerComment(comments []issues.Comment, since time.Time) bool {
	return countMatches(comments, func(c issues.Comment) bool {
		return c.PublishedAt.After(since) && !c.Author.IsBot && s.isTrustedComment(c)
	}) > 0
}

// hasMaintainerActedSince reports whether a maintainer labelled, commented on or reviewed the task after cursor.
func (s Snapshot) hasMaintainerActedSince(cursor Cursor) bool {
	return s.hasMaintainerComment(s.listIssueActivity(), cursor.Issue) || s.hasMaintainerComment(s.listPullActivity(), cursor.Pull)
}

// listUnattendedIterations returns the iterations that started after a maintainer last acted on the task.
func (s Snapshot) listUnattendedIterations() []Iteration {
	approval, _ := s.FindApproval()
	return s.Journal.listIterationsAfter(func(it Iteration) bool {
		return it.ApprovalID != approval.ID || s.hasMaintainerActedSince(*cmp.Or(it.Cursor, &Cursor{it.StartedAt, it.StartedAt}))
	})
}

// computeSpentUSD returns the part of `max-budget-usd` that is spent.
func (s Snapshot) computeSpentUSD() (spentUSD float64) {
	for _, it := range s.listUnattendedIterations() {
		if it.Outcome != nil || it.Spending != nil { // earlier releases did not record a killed iteration's spending
			spentUSD += it.ComputeChargeUSD(s.Policy.MaxBudgetUSD - it.PriorCostUSD)
		}
	}
	return spentUSD
}

// FormatBudgetMessage returns the reason for escalating a task whose budget is spent.
func FormatBudgetMessage(spentUSD, maxUSD float64) string {
	return fmt.Sprintf("afk has spent $%.2f on this task since a maintainer last acted on it, and `max-budget-usd` is %g. "+
		"The work so far is kept. A reply renews the budget.", spentUSD, maxUSD)
}

// isUnreviewedConflict reports whether feedback is only a conflict, on a pull request that no maintainer has reviewed or commented on.
func (s Snapshot) isUnreviewedConflict(feedback []Feedback) bool {
	return len(feedback) == 1 && feedback[0].isConflict() && !s.hasMaintainerComment(s.listPullActivity(), time.Time{})
}

func (s Snapshot) countUnattendedConflictRounds() int {
	return countMatches(s.listUnattendedIterations(), func(it Iteration) bool {
		return it.IsConcluded() && slices.ContainsFunc(it.Feedback, Feedback.isConflict)
	})
}

// selectConflictStep returns the step for a conflict on an unreviewed pull request.
func (s Snapshot) selectConflictStep(feedback []Feedback) Step {
	if s.countUnattendedConflictRounds() < MaxConflictRounds {
		return Work{Reason: describeFeedback(feedback), Feedback: feedback, IsDeferred: true}
	}
	id := fmt.Sprintf("%d-conflicts-%s", s.Pull.Number, s.Journal.LastConcludedIteration().ID)
	if slices.Contains(s.Journal.PostedNoticeIDs, id) {
		return Wait{fmt.Sprintf("pull request #%d conflicts again; a review or a comment resumes it", s.Pull.Number)}
	}
	return Notify{ID: id, Text: fmt.Sprintf("This conflicts with its base again. afk has resolved %d rounds of conflicts without a review, "+
		"which is the limit. It resolves this one once a user with write access reviews or comments.", MaxConflictRounds)}
}
