package queue

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// SelectInteractiveTask returns the first task that no job holds, that has no pull request, and for
// which getSkipReason returns "". The entry is nil if there is none. The Action's limits do not apply.
func (q *Queue) SelectInteractiveTask(ctx context.Context, getSkipReason func(local.TaskCandidate) string) (*Entry, local.TaskCandidate, error) {
	candidates := map[task.Key]local.TaskCandidate{}
	for {
		err := q.builder.Snapshots.ResolvePermissions(ctx, func(isTrusted func(issues.Actor) bool) {
			for _, e := range q.entries {
				if e.Snapshot.IsTrusted = isTrusted; e.NeedsAgent() {
					candidates[e.Key] = buildTaskCandidate(e.Snapshot)
				}
			}
		})
		if err != nil {
			return nil, local.TaskCandidate{}, err
		}
		for _, e := range q.entries {
			e.applyInteractiveRules(getSkipReason(candidates[e.Key]))
		}
		q.sortEntries()
		i := slices.IndexFunc(q.entries, func(e *Entry) bool { return e.Step == nil || e.NeedsAgent() })
		if i < 0 {
			return nil, local.TaskCandidate{}, nil
		} else if e := q.entries[i]; e.Step != nil {
			return e, candidates[e.Key], nil
		}
		if err := q.loadNextBatch(ctx); err != nil {
			return nil, local.TaskCandidate{}, err
		}
	}
}

// applyInteractiveRules makes the entry wait unless an interactive session may take it.
func (e *Entry) applyInteractiveRules(skipReason string) {
	e.LimitErr = nil
	switch {
	case e.Step == nil || !e.IsReady():
	case !e.NeedsAgent() || e.Snapshot.HasOpenPull():
		e.Step = task.Wait{Reason: "`afk run` handles it: " + e.Step.Describe()}
	case skipReason != "":
		e.Step = task.Wait{Reason: skipReason}
	}
}

func buildTaskCandidate(s task.Snapshot) local.TaskCandidate {
	approval, _ := s.FindApproval() // all work has one
	candidate := local.TaskCandidate{Key: s.Journal.Task, ApprovalID: approval.ID}
	if s.Issue != nil {
		for _, comment := range s.FilterTrustedComments(s.Issue.Comments) {
			candidate.LastTrustedCommentAt = comment.PublishedAt
		}
	}
	return candidate
}
