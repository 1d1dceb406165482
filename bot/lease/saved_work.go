package lease

import (
	"context"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
)

// ReplaceSavedRef pushes record and replacement, and deletes formerRef, atomically. One push needs no lease,
// so the task's slots are unchanged. It returns journal.ErrConcurrentWrite if a job has taken the task.
func (m *Manager) ReplaceSavedRef(ctx context.Context, record journal.Record, formerRef string, replacement git.RefUpdate) error {
	return m.repository.Journals.Save(ctx, &record, journal.Change{
		Message: "rebase", RefUpdates: []git.RefUpdate{replacement, git.NewDeletion(formerRef)},
		UpdateLedger: func(ledger *task.Ledger) error {
			m.removeExpired(ledger)
			if _, isHeld := ledger.Leases[record.Task]; isHeld {
				return journal.ErrConcurrentWrite
			}
			ledger.UpdateSavedBase(record.Journal)
			return nil
		},
	})
}

// IsRunCancelled reports whether the run has received a termination signal, which leaves it only seconds.
func (l *Lease) IsRunCancelled() bool { return l.runCtx.Err() != nil }
