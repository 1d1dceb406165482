// Package queue lists a repository's tasks, and selects the one to act on next.
// It loads new issues in full only as far as the selection requires.
package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/afk/afk/bot/task"
)

// Queue is the repository's tasks at one moment, in order.
type Queue struct {
	ListedAt   time.Time
	JournalErr error // of the first unreadable journal

	builder      *Builder
	entries      []*Entry
	byKey        map[task.Key]*Entry
	explicitKeys map[task.Key]bool // if not empty, no other task gets work
	deadlineErr  error             // prevents all work
	screening    screeningState
}

// Peek returns the first ready entry that is neither handled nor skipped, or nil. isSkipped may be nil.
func (q *Queue) Peek(ctx context.Context, isSkipped func(*Entry) bool) (*Entry, error) {
	for ctx.Err() == nil {
		// A limit then applies to every task without a pull request slot, and those with one are loaded.
		isLimited := q.FindLimitError() != nil
		i := slices.IndexFunc(q.entries, func(e *Entry) bool {
			return e.IsReady() && !e.Handled && (isSkipped == nil || !isSkipped(e)) && (e.Step != nil || !isLimited)
		})
		switch {
		case i < 0:
			return nil, nil
		case q.entries[i].Step != nil:
			return q.entries[i], nil
		}
		if err := q.loadNextBatch(ctx); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// Next is like Peek, and marks the entry as handled.
func (q *Queue) Next(ctx context.Context, isSkipped func(*Entry) bool) (*Entry, error) {
	e, err := q.Peek(ctx, isSkipped)
	if e != nil {
		e.Handled = true
	}
	return e, err
}

// Requeue returns an entry whose lease could not be acquired, and applies the other jobs' new leases to every entry.
func (q *Queue) Requeue(e *Entry) error {
	ledger, err := q.builder.Leases.ReadLedger()
	e.Handled = false
	if !e.NeedsAgent() || q.checkLimits(ledger, e) == nil {
		e.Step = nil // its journal has changed, so it must be loaded again
	}
	q.applyLedger(ledger)
	return err
}

// applyLedger marks the entries that leases and limits block, and sorts the queue.
func (q *Queue) applyLedger(ledger task.Ledger) {
	for _, e := range q.entries {
		leaseRecord, isLeased := ledger.Leases[e.Key]
		e.LimitErr = nil
		switch {
		case isLeased:
			e.Step = leaseRecord.ToWaitStep()
		case !e.NeedsAgent():
		case len(q.explicitKeys) > 0 && !q.explicitKeys[e.Key]:
			e.Step = task.Wait{Reason: "this run was given other tasks"}
		default:
			e.LimitErr = q.checkLimits(ledger, e)
		}
		if e.LimitErr != nil && e.Snapshot.HasStaleWorkingLabel() {
			e.Step, e.LimitErr = task.ReconcileLabels{}, nil
		}
	}
	q.sortEntries()
}

func (q *Queue) checkLimits(ledger task.Ledger, e *Entry) error {
	return cmp.Or(q.deadlineErr, q.builder.Leases.CheckLimits(ledger, e.Key))
}
