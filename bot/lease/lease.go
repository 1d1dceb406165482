package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
)

const (
	// ReportTimeout is how long a lease outlasts the work, for saving and reporting it.
	ReportTimeout = 10 * time.Minute
	// The runner kills a cancelled job after 7.5 seconds. Reporting stops first, to leave time for the release.
	githubGracePeriod = 5 * time.Second
	gitGracePeriod    = 6500 * time.Millisecond
)

// Lease is this run's exclusive right to act on one task. Its contexts outlive
// the run's, because a cancelled run must still save, report and release the task.
type Lease struct {
	manager     *Manager
	leaseRecord task.LeaseRecord
	runCtx      context.Context

	mu            sync.Mutex     // the model proxy and the checkpoints push concurrently
	journalRecord journal.Record // identifies the journal commit that the next push builds on
	savedRefs     []string       // the task's saved refs that may exist

	gitCtx, githubCtx, reportCtx context.Context
	cancels                      []context.CancelFunc
}

// NewID returns a random ID for a lease and its iteration.
func NewID() string { return strings.ToLower(rand.Text()[:8]) }

// AcquireForMaintenance pushes a lease that reserves nothing, together with record's journal.
// The caller must Close the lease.
func (m *Manager) AcquireForMaintenance(ctx context.Context, id string, record journal.Record) (*Lease, error) {
	return m.acquireLease(ctx, id, record, func(*task.Ledger, *task.LeaseRecord) error { return nil })
}

// AcquireForWork is like AcquireForMaintenance, but the same push also reserves a parallel
// slot, a pull request slot and a budget. It returns a task.LimitError if one is unavailable.
func (m *Manager) AcquireForWork(ctx context.Context, id string, record journal.Record) (*Lease, error) {
	record.Journal = record.Clone()
	record.LatestIteration().Spending = task.NewSpending(0)
	return m.acquireLease(ctx, id, record, func(ledger *task.Ledger, held *task.LeaseRecord) (err error) {
		held.ExpiresAt = held.ExpiresAt.Add(m.config.WorkTimeout)
		held.BudgetUSD, err = ledger.ComputeBudget(record.Task, m.config.Limits.DeductPriorCost(record.Journal))
		ledger.SetPullSlot(record.Task, true)
		return err
	})
}

func (m *Manager) acquireLease(ctx context.Context, id string, record journal.Record, reserve func(*task.Ledger, *task.LeaseRecord) error) (*Lease, error) {
	l := &Lease{manager: m, runCtx: ctx, journalRecord: record, savedRefs: []string{record.FindLiveSavedRef()}}
	l.gitCtx, l.githubCtx = l.withGracePeriod(ctx, gitGracePeriod), l.withGracePeriod(ctx, githubGracePeriod)
	err := l.saveJournal(record.Journal, journal.Change{Message: "claim", UpdateLedger: func(ledger *task.Ledger) error {
		m.removeExpired(ledger)
		if _, held := ledger.Leases[record.Task]; held {
			return journal.ErrConcurrentWrite
		}
		now := journal.Now()
		l.leaseRecord = task.LeaseRecord{ID: id, Run: m.config.Run, AcquiredAt: now, ExpiresAt: now.Add(ReportTimeout)}
		err := reserve(ledger, &l.leaseRecord)
		ledger.Leases[record.Task] = l.leaseRecord
		return err
	}})
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// withGracePeriod returns a context that ends gracePeriod after ctx does.
func (l *Lease) withGracePeriod(ctx context.Context, gracePeriod time.Duration) context.Context {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	l.cancels = append(l.cancels, func() { stop(); cancel() })
	return extended
}

// saveJournal pushes j, and moves reportCtx's deadline to the lease's expiry, which change may have extended.
func (l *Lease) saveJournal(j task.Journal, change journal.Change) error {
	err := l.pushJournal(l.gitCtx, j, change)
	reportCtx, cancel := context.WithDeadline(l.githubCtx, l.leaseRecord.ExpiresAt)
	l.reportCtx, l.cancels = reportCtx, append(l.cancels, cancel)
	return err
}

// pushJournal pushes j, and deletes each saved ref that j no longer needs in the same push.
func (l *Lease) pushJournal(ctx context.Context, j task.Journal, change journal.Change) error {
	liveRef, record := j.FindLiveSavedRef(), l.journalRecord
	for _, ref := range l.savedRefs {
		if ref != "" && ref != liveRef {
			change.RefUpdates = append(slices.Clip(change.RefUpdates), git.NewDeletion(ref))
		}
	}
	record.Journal = j
	err := l.manager.repository.Journals.Save(ctx, &record, change)
	if err == nil {
		l.savedRefs = nil
	} else {
		record.Journal = l.journalRecord.Journal
	}
	if l.journalRecord = record; !git.IsPermanentError(err) && !slices.Contains(l.savedRefs, liveRef) {
		l.savedRefs = append(l.savedRefs, liveRef)
	}
	return err
}

// GitContext returns the context for git operations.
func (l *Lease) GitContext() context.Context { return l.gitCtx }

// ReportContext returns the context for writes to GitHub. It ends when the lease
// expires, because another job may then hold the task.
func (l *Lease) ReportContext() context.Context { return l.reportCtx }

// BudgetUSD returns the model budget that the lease reserves.
func (l *Lease) BudgetUSD() float64 { return l.leaseRecord.BudgetUSD }

// JournalURL returns the web address of the journal as last pushed.
func (l *Lease) JournalURL() string {
	return l.manager.repository.Metadata.URL + l.journalRecord.URLPath()
}

// SaveOutcome returns j with outcome in its latest iteration, redacted, and pushes it atomically with updates.
// A job that has lost its lease pushes nothing and gets journal.ErrConcurrentWrite. The ledger changes
// only if the lease needs extending, so that many jobs cancelled at once can all save their work.
func (l *Lease) SaveOutcome(j task.Journal, outcome task.Outcome, updates ...git.RefUpdate) (task.Journal, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j = j.Clone()
	it := j.LatestIteration()
	outcome.At = cmp.Or(outcome.At, journal.Now())
	if it.Outcome, it.Spending = &outcome, nil; outcome.Pushed || outcome.SavedRef != "" || outcome.Status.IsComplete() {
		it.Checkpoint = nil
	}
	*it = l.manager.console.RedactFields(*it)
	change := journal.Change{Message: string(outcome.Status), RefUpdates: updates, RetryTimeout: ComputeRetryTimeout(*it)}
	change.UpdateLedger = func(ledger *task.Ledger) error {
		if err := l.checkHeld(ledger); err != nil {
			return err
		}
		if time.Until(ledger.Leases[j.Task].ExpiresAt) < ReportTimeout/2 {
			l.leaseRecord.ExpiresAt = journal.Now().Add(ReportTimeout)
			ledger.Leases[j.Task] = l.leaseRecord
		}
		return nil
	}
	l.refreshLedger(l.gitCtx)
	return j, l.saveJournal(j, change)
}

// ComputeRetryTimeout returns how long to retry the push of an iteration's work during an outage: as long as repeating it would take.
func ComputeRetryTimeout(it task.Iteration) time.Duration {
	return min(time.Since(it.StartedAt), ReportTimeout/2)
}

func (l *Lease) checkHeld(ledger *task.Ledger) error {
	if ledger.Leases[l.journalRecord.Task].ID != l.leaseRecord.ID {
		return journal.ErrConcurrentWrite
	}
	return nil
}

// refreshLedger fetches the ledger, unless the run is cancelled and has no time for that.
// Without it, the journal's ref still rejects a job whose task another job has taken.
func (l *Lease) refreshLedger(ctx context.Context) {
	if l.runCtx.Err() == nil {
		_ = l.manager.repository.Journals.Fetch(ctx)
	}
}

// SaveProgress pushes j, whose latest iteration has no outcome yet, atomically with updates. It does not change the ledger.
func (l *Lease) SaveProgress(ctx context.Context, j task.Journal, updates ...git.RefUpdate) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	j = j.Clone()
	it := j.LatestIteration()
	*it = l.manager.console.RedactFields(*it)
	if recorded := l.journalRecord.LatestIteration().Spending; it.Spending == nil || recorded != nil && recorded.MaxUSD > it.Spending.MaxUSD {
		it.Spending = recorded // requests have started under that bound
	}
	l.refreshLedger(ctx)
	return l.pushJournal(ctx, j, journal.Change{Message: "checkpoint", RefUpdates: updates, UpdateLedger: l.checkHeld})
}

// AuthorizeSpending must succeed before each model request of a lease from AcquireForWork. Once spentUSD
// reaches the journal's bound it pushes a higher one, so that a killed job is never charged too little.
func (l *Lease) AuthorizeSpending(ctx context.Context, spentUSD float64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if recorded := l.journalRecord.LatestIteration().Spending; recorded != nil && spentUSD < recorded.MaxUSD || spentUSD >= l.leaseRecord.BudgetUSD {
		return nil // the meter rejects a request beyond the budget
	}
	j, err := l.readCurrentJournal(ctx)
	if err != nil {
		return err
	}
	j.LatestIteration().Spending = task.NewSpending(spentUSD)
	l.refreshLedger(ctx)
	return l.pushJournal(ctx, j, journal.Change{Message: "spending", UpdateLedger: l.checkHeld, RetryTimeout: ReportTimeout / 2})
}

// readCurrentJournal returns a copy of the journal that the remote has. A checkpoint
// whose push had no response may have replaced the one in l.stored, and deleted its ref.
func (l *Lease) readCurrentJournal(ctx context.Context) (task.Journal, error) {
	if len(l.savedRefs) < 2 {
		return l.journalRecord.Clone(), nil
	}
	journals := l.manager.repository.Journals
	if err := journal.RetryRead(ctx, ReportTimeout/2, func() error { return journals.Fetch(ctx, l.journalRecord.Task) }); err != nil {
		return task.Journal{}, err
	}
	record, err := journals.Read(l.journalRecord.Task)
	if it := record.LatestIteration(); err == nil && (it == nil || it.ID != l.leaseRecord.ID) {
		err = journal.ErrConcurrentWrite
	}
	return record.Clone(), err
}

// Release pushes s.Journal, charges the iteration's cost and removes the lease from the ledger.
func (l *Lease) Release(s task.Snapshot) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := s.Journal.Task
	err := l.saveJournal(s.Journal, journal.Change{Message: "release", UpdateLedger: func(ledger *task.Ledger) error {
		if ledger.Leases[key].ID == l.leaseRecord.ID {
			ledger.ReleaseLease(journal.Now(), s.Journal)
		}
		ledger.SetPullSlot(key, s.HasOpenPull() || s.Journal.HasUnreportedOutcome() || s.LoadErr != nil && s.HasPullSlot)
		return nil
	}})
	if errors.Is(err, journal.ErrConcurrentWrite) {
		return nil // the task's new holder completes the report
	}
	return err
}

// Close cancels the lease's contexts. It does not change the ledger.
func (l *Lease) Close() {
	for _, cancel := range l.cancels {
		cancel()
	}
}
