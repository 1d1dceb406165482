package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// rateLimitRetryTimeout exceeds GitHub's usual one-minute rate limit delay. git does not expose Retry-After.
const rateLimitRetryTimeout = 3 * time.Minute

// The conflicts that Save can return.
var (
	// ErrConcurrentWrite means that another job wrote to the task's journal first.
	ErrConcurrentWrite = errors.New("another job has taken the task")
	// ErrBranchMoved means that someone pushed to the work branch first.
	ErrBranchMoved = errors.New("the branch has moved")
)

// Change holds the updates that are pushed atomically with a record.
type Change struct {
	Message string
	// UpdateLedger edits the ledger. If another job updates the ledger first, it is called again and may
	// return an error. If it changes nothing, the push cannot conflict with another task's.
	UpdateLedger func(*task.Ledger) error
	RefUpdates   []git.RefUpdate
	RetryTimeout time.Duration // how long to keep retrying after the first few failures
}

// Save pushes record and change atomically.
func (s *Store) Save(ctx context.Context, record *Record, change Change) error {
	retry := &retryState{backoff: git.NewBackoff(200 * time.Millisecond), timeout: change.RetryTimeout, startedAt: time.Now()}
	var attemptedCommits []string // a push without a response may still be applied later
	defer func() {
		if !slices.Contains(attemptedCommits, record.tip) {
			record.unconfirmedCommits = slices.Concat(record.unconfirmedCommits, attemptedCommits)
		}
	}()
	for {
		startedAt, ledgerBefore := time.Now(), s.ledgerTip
		ledger, journal, err := s.createCommits(ctx, record, change)
		if err != nil {
			return err
		}
		attemptedCommits = append(attemptedCommits, journal)
		updates, updatesLedger := append([]git.RefUpdate{{Ref: buildTaskRef(record.Task), Commit: journal}}, change.RefUpdates...), ledger != ledgerBefore
		if updatesLedger {
			updates = append(updates, git.RefUpdate{Ref: ledgerRef, Commit: ledger})
		}
		err = s.repo.Push(ctx, updates...)
		conflicted := errors.Is(err, git.ErrRefMoved)
		switch {
		case err == nil:
			s.ledgerTip, record.tip, s.conflictBackoff = ledger, journal, 0
			return nil
		case git.IsPermanentError(err):
			return err
		case conflicted:
			s.conflictBackoff.WaitAfterConflict(ctx, time.Since(startedAt))
		default:
			git.WaitForBackoff(ctx, retry.backoff)
		}
		if err := retry.retryFetch(ctx, func() error { return s.Fetch(ctx, record.Task) }); err != nil {
			return err
		}
		switch tip := s.repo.ResolveID(buildTaskRef(record.Task)); {
		case slices.Contains(attemptedCommits, tip): // an earlier push succeeded, but its response was lost
			record.tip = tip
			return nil
		case tip != record.tip && slices.Contains(record.unconfirmedCommits, tip): // a cancelled Save succeeded
			record.tip = tip
		case tip != record.tip:
			return ErrConcurrentWrite
		case conflicted && updatesLedger && s.ledgerTip != ledgerBefore:
		case conflicted && s.hasAnyRefMoved(ctx, change.RefUpdates):
			return ErrBranchMoved
		case retry.recordFailures(err, 1):
			return err
		case conflicted: // a ref that cannot be deleted must not block the record
			change.RefUpdates = slices.DeleteFunc(slices.Clone(change.RefUpdates), git.RefUpdate.IsDeletion)
		}
	}
}

// RetryRead calls read, which has its own retries, again during an outage or a rate limit, as Save would.
func RetryRead(ctx context.Context, timeout time.Duration, read func() error) error {
	return (&retryState{timeout: timeout, startedAt: time.Now()}).retryFetch(ctx, read)
}

// retryState tracks the failures of one Save, excluding push conflicts.
type retryState struct {
	backoff      backoff.BackOff
	timeout      time.Duration
	startedAt    time.Time
	failureCount int
}

// recordFailures adds failures to the count and reports whether to stop retrying.
func (r *retryState) recordFailures(err error, failures int) bool {
	if errors.Is(err, git.ErrRateLimited) {
		r.timeout = max(r.timeout, rateLimitRetryTimeout)
	}
	if r.failureCount += failures; r.failureCount < git.MaxAttempts {
		return false
	}
	r.backoff = backoff.NewConstantBackOff(min(time.Since(r.startedAt)/2, 20*time.Second))
	return time.Since(r.startedAt) >= r.timeout
}

// retryFetch repeats fetch, which has its own retries, until it succeeds or the timeout is exceeded.
func (r *retryState) retryFetch(ctx context.Context, fetch func() error) error {
	for {
		if err := fetch(); err == nil || ctx.Err() != nil || r.recordFailures(err, git.MaxAttempts) {
			return err
		}
		git.WaitForBackoff(ctx, r.backoff)
	}
}

// hasAnyRefMoved reports whether the remote has changed any ref in updates since it was last fetched.
func (s *Store) hasAnyRefMoved(ctx context.Context, updates []git.RefUpdate) bool {
	for _, update := range updates {
		before := s.repo.ResolveID(update.Ref)
		if !update.IsDeletion() && s.repo.Fetch(ctx, git.DefaultFetchDepth, git.OptionalRefPattern(update.Ref)) == nil && s.repo.ResolveID(update.Ref) != before {
			return true
		}
	}
	return false
}

// createCommits commits the record, and the ledger if change modifies it.
func (s *Store) createCommits(ctx context.Context, record *Record, change Change) (ledgerCommit, journalCommit string, err error) {
	ledger, err := s.ReadLedger()
	if err != nil {
		return "", "", err
	}
	before, _ := encodeRecord(ledgerFile, storedLedger{Version, ledger}) // an error here recurs in the next call
	if err := change.UpdateLedger(&ledger); err != nil {
		return "", "", err
	}
	ledgerFiles, ledgerErr := encodeRecord(ledgerFile, storedLedger{Version, ledger})
	journalFiles, journalErr := encodeJournal(record.Journal)
	if err := errors.Join(ledgerErr, journalErr); err != nil {
		return "", "", err
	}
	message := fmt.Sprintf("%s: %s", record.Task, change.Message)
	commits, err := s.repo.CommitEdits(ctx,
		git.StateEdit{Parent: s.ledgerTip, Message: message, Files: ledgerFiles},
		git.StateEdit{Parent: record.tip, Message: message, Files: journalFiles})
	if err != nil {
		return "", "", err
	}
	if bytes.Equal(before[ledgerFile], ledgerFiles[ledgerFile]) {
		return s.ledgerTip, commits[1], nil
	}
	return commits[0], commits[1], nil
}
