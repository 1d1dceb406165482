// Package lease grants one job at a time exclusive access to a task. Leases are
// entries in the ledger, which also enforces the limits that all jobs share.
package lease

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/task"
)

// livenessInterval limits how often a busy job asks whether another job is still running.
const livenessInterval = 5 * time.Minute

// GitHub is the part of the GitHub client that a Manager uses.
type GitHub interface {
	HasRunEnded(ctx context.Context, runID int64, attempt int) (bool, error)
}

// Config configures a Manager.
type Config struct {
	Run         task.WorkflowRun // zero outside Actions
	Limits      task.Limits
	WorkTimeout time.Duration
}

// Manager acquires this run's leases and tracks those of other runs.
type Manager struct {
	config     Config
	github     GitHub
	repository *repository.Handle
	console    *console.Console
	startedAt  time.Time
	endedRuns  map[task.WorkflowRun]bool
	polledAt   map[task.WorkflowRun]time.Time
	// finalLeaseIDs are the ended leases whose journals were fetched after they ended.
	finalLeaseIDs map[string]bool
}

// NewManager returns a Manager without making a request.
func NewManager(config Config, github GitHub, repo *repository.Handle, log *console.Console) *Manager {
	return &Manager{
		config: config, github: github, repository: repo, console: log, startedAt: journal.Now(),
		endedRuns: map[task.WorkflowRun]bool{}, polledAt: map[task.WorkflowRun]time.Time{}, finalLeaseIDs: map[string]bool{},
	}
}

// ReadLedger returns the ledger as last fetched, without its expired leases.
func (m *Manager) ReadLedger() (task.Ledger, error) {
	ledger, err := m.repository.Journals.ReadLedger()
	m.removeExpired(&ledger)
	return ledger, err
}

// CheckLimits returns the task.LimitError that prevents work on key, if any.
func (m *Manager) CheckLimits(ledger task.Ledger, key task.Key) error {
	_, err := ledger.ComputeBudget(key, m.config.Limits)
	return err
}

func (m *Manager) removeExpired(ledger *task.Ledger) {
	ledger.RemoveExpired(journal.Now(), m.endedRuns, func(key task.Key) task.Journal {
		record, _ := m.repository.Journals.Read(key) // an unreadable journal is empty
		if it := record.LatestIteration(); it != nil && !m.finalLeaseIDs[it.ID] {
			it.Spending = nil // it may have spent more since the journal was fetched
		}
		return record.Journal
	})
}

// PollHolders asks GitHub about each run that holds a lease and was last seen
// before cutoff. It reports whether any of them has ended.
func (m *Manager) PollHolders(ctx context.Context, cutoff time.Time) (anyEnded bool) {
	if m.repository.Journals == nil {
		return false
	}
	ledger, _ := m.ReadLedger() // an unreadable ledger has no leases, and the queue reports the error
	for _, record := range ledger.Leases {
		if run := record.Run; run.ID != 0 && run != m.config.Run && record.AcquiredAt.Before(cutoff) && m.polledAt[run].Before(cutoff) {
			// This fails without `actions: read`; the lease then expires by time.
			m.endedRuns[run], _ = m.github.HasRunEnded(ctx, run.ID, run.Attempt)
			m.polledAt[run], anyEnded = journal.Now(), anyEnded || m.endedRuns[run]
		}
	}
	m.fetchFinalJournals(ctx)
	return anyEnded
}

// fetchFinalJournals fetches the journals of ended leases, which record what their jobs spent.
func (m *Manager) fetchFinalJournals(ctx context.Context) {
	ledger, _ := m.repository.Journals.ReadLedger()
	maps.DeleteFunc(ledger.Leases, func(_ task.Key, held task.LeaseRecord) bool {
		return held.BudgetUSD == 0 || m.finalLeaseIDs[held.ID] || !m.endedRuns[held.Run] && !journal.Now().After(held.ExpiresAt)
	})
	if len(ledger.Leases) > 0 && m.repository.Journals.Fetch(ctx, slices.Collect(maps.Keys(ledger.Leases))...) == nil {
		for _, held := range ledger.Leases {
			m.finalLeaseIDs[held.ID] = true
		}
	}
}

// LivenessCutoff returns the cutoff for routine calls of PollHolders. It keeps
// many concurrent jobs from spending the API quota on polling each other.
func (m *Manager) LivenessCutoff() time.Time {
	if cutoff := journal.Now().Add(-livenessInterval); cutoff.After(m.startedAt) {
		return cutoff
	}
	return m.startedAt
}
