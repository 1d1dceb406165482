package queue

import (
	"slices"
	"strings"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

// FindLimitError returns the first limit that prevents a task's work, or nil.
func (q *Queue) FindLimitError() error {
	for _, e := range q.entries {
		if e.LimitErr != nil {
			return e.LimitErr
		}
	}
	return nil
}

// HasDelayedTask reports whether a limit or a backoff delays any task.
func (q *Queue) HasDelayedTask() bool { return slices.ContainsFunc(q.entries, (*Entry).isDelayed) }

// CountRemaining counts the tasks that are not known to be waiting for a user or another job.
func (q *Queue) CountRemaining() (count int) {
	for _, e := range q.entries {
		if e.isDelayed() || e.IsReady() && !e.Handled {
			count++
		}
	}
	return count
}

// HasLoadedWork reports whether an unhandled task is known to need an agent.
func (q *Queue) HasLoadedWork() bool {
	return slices.ContainsFunc(q.entries, func(e *Entry) bool { return e.NeedsAgent() && !e.Handled })
}

// ListWaiting returns the tasks that are not ready, with the reasons.
func (q *Queue) ListWaiting() (waiting []render.WaitingTask) {
	q.markBlockerCycles()
	limitErr := q.FindLimitError()
	for _, e := range q.entries {
		if !e.IsReady() {
			waiting = append(waiting, render.WaitingTask{Task: e.Key, Reason: e.Describe()})
		} else if e.Step == nil && limitErr != nil {
			waiting = append(waiting, render.WaitingTask{Task: e.Key, Reason: limitErr.Error()})
		}
	}
	return waiting
}

// markBlockerCycles names the cycle in the wait reason of tasks that block each other.
func (q *Queue) markBlockerCycles() {
	blockers := map[int][]int{}
	for _, e := range q.entries {
		for _, ref := range e.Snapshot.Blockers {
			if ref.Repository == "" && !e.NeedsAgent() {
				blockers[e.Key.IssueNumber()] = append(blockers[e.Key.IssueNumber()], ref.Number)
			}
		}
	}
	for issue := range blockers {
		var names []string
		for _, number := range findBlockerCycle(blockers, issue) {
			names = append(names, task.IssueKey(number).DisplayName())
		}
		if names != nil {
			q.byKey[task.IssueKey(issue)].Step = task.Wait{Reason: "blocked in a cycle, " + strings.Join(names, " → ") + "; remove one of these dependencies"}
		}
	}
}

// findBlockerCycle returns a shortest dependency cycle through issue, such as [1 2 1], or nil.
func findBlockerCycle(blockers map[int][]int, issue int) []int {
	predecessor := map[int]int{}
	for queue := []int{issue}; len(queue) > 0; queue = queue[1:] {
		for _, blocker := range blockers[queue[0]] {
			if _, seen := predecessor[blocker]; !seen {
				predecessor[blocker], queue = queue[0], append(queue, blocker)
			}
		}
		if current, found := predecessor[issue]; found {
			cycle := []int{issue}
			for ; current != issue; current = predecessor[current] {
				cycle = append(cycle, current)
			}
			slices.Reverse(cycle)
			return append([]int{issue}, cycle...)
		}
	}
	return nil
}
