package queue

import (
	"cmp"
	"slices"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
)

// Entry is one task in the queue.
type Entry struct {
	Key      task.Key
	Step     task.Step // nil until the task is loaded
	LimitErr error     // the limit that prevents its work
	Handled  bool      // this run has processed the task, so Next skips it
	Snapshot task.Snapshot
	Record   journal.Record

	priority  int
	createdAt int64 // Unix seconds
}

// IsReady reports whether a run would act on the task.
func (e *Entry) IsReady() bool {
	_, isWaiting := e.Step.(task.Wait)
	return !isWaiting && !e.isDelayed()
}

// isDelayed reports whether the task has a step that a later run takes without any user's action.
func (e *Entry) isDelayed() bool {
	_, isBackingOff := e.Step.(task.Backoff)
	return isBackingOff || e.LimitErr != nil
}

// Describe returns why the task is ready or waiting.
func (e *Entry) Describe() string {
	if e.LimitErr != nil {
		return e.LimitErr.Error()
	}
	return e.Step.Describe()
}

// Title returns the task's current title, which is untrusted.
func (e *Entry) Title() string {
	if e.Snapshot.Issue != nil {
		return e.Snapshot.Issue.Title
	}
	return string(e.Snapshot.ApprovedText().Title)
}

// NeedsAgent reports whether the task's step is task.Work.
func (e *Entry) NeedsAgent() bool {
	_, isWork := e.Step.(task.Work)
	return isWork
}

// The ranks, from the head of the queue.
const (
	rankMaintenance = iota
	rankPullFeedback
	rankAnswered
	rankEventIssue
	rankOtherWork
	rankDeferredWork
	rankFailingWork
	rankWaiting
)

// computeRank ranks the entry by its step. An entry that is not loaded ranks as new work.
func (e *Entry) computeRank(eventIssue int) int {
	work, _ := e.Step.(task.Work)
	switch {
	case !e.IsReady():
		return rankWaiting
	case e.Step != nil && !e.NeedsAgent():
		return rankMaintenance
	case e.Snapshot.Journal.IsFailing():
		return rankFailingWork
	case work.IsDeferred:
		return rankDeferredWork
	case slices.ContainsFunc(work.Feedback, func(f task.Feedback) bool { return f.Kind != task.FeedbackAnswer }):
		return rankPullFeedback
	case len(work.Feedback) > 0:
		return rankAnswered
	case eventIssue != 0 && e.Key.IssueNumber() == eventIssue:
		return rankEventIssue
	}
	return rankOtherWork
}

// sortEntries orders the queue by rank, then priority, then age.
func (q *Queue) sortEntries() {
	eventIssue := q.builder.Config.EventIssue
	slices.SortStableFunc(q.entries, func(a, b *Entry) int {
		return cmp.Or(a.computeRank(eventIssue)-b.computeRank(eventIssue), a.priority-b.priority,
			cmp.Compare(a.createdAt, b.createdAt), a.Key.IssueNumber()-b.Key.IssueNumber())
	})
}
