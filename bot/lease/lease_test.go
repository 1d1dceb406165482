package lease

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues/ghtest"
)

var defaultLimits = task.Limits{MaxParallel: 5, MaxOpenPulls: 5, IterationUSD: 10, DailyUSD: 100}

// newJob returns a Manager with its own clone, in which the ledger and the journal of task 1 are current.
func newJob(t *testing.T, f *bottest.Fixture, runID int64, limits task.Limits, workTimeout time.Duration) *Manager {
	t.Helper()
	repo := f.OpenRepository()
	bottest.RequireNoError(t, repo.Journals.Fetch(t.Context(), "1"))
	return NewManager(Config{Run: task.WorkflowRun{ID: runID}, Limits: limits, WorkTimeout: workTimeout}, f.GitHub, repo, bottest.NewConsole())
}

func acquireTask(t *testing.T, m *Manager, key task.Key) (*Lease, error) {
	t.Helper()
	record, err := m.repository.Journals.Read(key)
	bottest.RequireNoError(t, err)
	id := NewID()
	record.Branch = key.BuildBranchName("")
	record.Iterations = append(record.Iterations, task.Iteration{ID: id, StartedAt: journal.Now()})
	held, err := m.AcquireForWork(t.Context(), id, record)
	if err == nil {
		t.Cleanup(held.Close)
	}
	return held, err
}

func requireLease(t *testing.T, m *Manager, key task.Key) *Lease {
	t.Helper()
	held, err := acquireTask(t, m, key)
	bottest.RequireNoError(t, err)
	return held
}

func TestOnlyOneJobAcquiresTask(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	stale := newJob(t, f, 2, defaultLimits, time.Hour)
	requireLease(t, newJob(t, f, 1, defaultLimits, time.Hour), "1")

	for name, m := range map[string]*Manager{"stale ledger": stale, "current ledger": newJob(t, f, 3, defaultLimits, time.Hour)} {
		if _, err := acquireTask(t, m, "1"); !errors.Is(err, journal.ErrConcurrentWrite) {
			t.Errorf("%s: error = %v; expected ErrConcurrentWrite", name, err)
		}
	}
	requireLease(t, stale, "2")
}

func TestLimitsApplyToJobWithStaleLedger(t *testing.T) {
	for name, limits := range map[string]task.Limits{
		"max-parallel":     {MaxParallel: 1, MaxOpenPulls: 5, IterationUSD: 10, DailyUSD: 100},
		"max-open-prs":     {MaxParallel: 5, MaxOpenPulls: 1, IterationUSD: 10, DailyUSD: 100},
		"daily-budget-usd": {MaxParallel: 5, MaxOpenPulls: 5, IterationUSD: 10, DailyUSD: 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := bottest.New(t)
			stale := newJob(t, f, 2, limits, time.Hour)
			requireLease(t, newJob(t, f, 1, limits, time.Hour), "1")

			_, err := acquireTask(t, stale, "2")

			limitErr, _ := errors.AsType[task.LimitError](err)
			bottest.AssertContains(t, limitErr, name)
		})
	}
}

func TestJobWithExpiredLeaseCannotSaveOutcome(t *testing.T) {
	for name, workTimeout := range map[string]time.Duration{"by time": -time.Hour, "because its run ended": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := bottest.New(t)
			expired := requireLease(t, newJob(t, f, 1, defaultLimits, workTimeout), "1")
			f.GitHub.EndedRuns[1] = true
			successor := newJob(t, f, 2, defaultLimits, time.Hour)
			bottest.AssertEqual(t, "a holder has ended", successor.PollHolders(t.Context(), time.Now().Add(time.Second)), workTimeout > 0)
			requireLease(t, successor, "2") // removes the expired lease without writing to its journal

			_, err := expired.SaveOutcome(expired.journalRecord.Journal, task.Outcome{Status: task.StatusReady})

			if !errors.Is(err, journal.ErrConcurrentWrite) {
				t.Errorf("error = %v; expected ErrConcurrentWrite", err)
			}
			ledger, _ := successor.ReadLedger()
			if len(ledger.Charges) != 1 || ledger.Charges[0].USD != task.SpendingMarginUSD {
				t.Errorf("charges = %+v; expected only the margin", ledger.Charges)
			}
		})
	}
}

func TestLeaseIsKeptWhenRunStatusIsUnavailable(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	requireLease(t, newJob(t, f, 1, defaultLimits, 30*time.Minute), "1")
	f.GitHub.Errors["HasRunEnded"] = errors.New("forbidden")
	other := newJob(t, f, 2, defaultLimits, time.Hour)
	cutoff := journal.Now()

	other.PollHolders(t.Context(), cutoff)
	other.PollHolders(t.Context(), cutoff)

	ledger, _ := other.ReadLedger()
	bottest.AssertEqual(t, "lease duration", ledger.Leases["1"].ExpiresAt.Sub(ledger.Leases["1"].AcquiredAt), 40*time.Minute)
	bottest.AssertEqual(t, "poll count", f.GitHub.CountCalls("HasRunEnded"), 1)
}

func TestSaveOutcomeExtendsLeaseAndReleaseChargesCost(t *testing.T) {
	t.Parallel()
	m := newJob(t, bottest.New(t), 1, defaultLimits, time.Minute-ReportTimeout)
	m.console.AddSecrets("dummy-secret-value")
	held := requireLease(t, m, "1")

	j, err := held.SaveOutcome(held.journalRecord.Journal, task.Outcome{Status: task.StatusFailed, CostUSD: 3, Detail: "dummy-secret-value"})

	bottest.RequireNoError(t, err)
	deadline, _ := held.ReportContext().Deadline()
	bottest.AssertEqual(t, "lease is extended", time.Until(deadline) > ReportTimeout/2, true)
	bottest.AssertEqual(t, "detail is redacted", j.LatestIteration().Outcome.Detail != "dummy-secret-value", true)

	j.LatestIteration().Reported = true
	bottest.RequireNoError(t, held.Release(task.Snapshot{Journal: j}))

	if ledger, _ := m.ReadLedger(); len(ledger.Leases)+len(ledger.PullSlots) > 0 || len(ledger.Charges) != 1 || ledger.Charges[0].USD != 3 {
		t.Errorf("ledger = %+v; expected only a charge of $3", ledger)
	}
}

func TestGracePeriodStartsAtCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		startedAt := time.Now()

		<-new(Lease).withGracePeriod(ctx, gitGracePeriod).Done()

		bottest.AssertEqual(t, "duration", time.Since(startedAt), time.Hour+gitGracePeriod)
	})
}

func TestKilledJobIsChargedItsRecordedBound(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	killed := requireLease(t, newJob(t, f, 1, defaultLimits, time.Hour), "1")
	successor := newJob(t, f, 2, defaultLimits, time.Hour) // its copy of the journal becomes stale
	pushCount := len(f.Remote.Requests(ghtest.IsPush))
	for _, spentUSD := range []float64{0, 0.9, 2.5, 3.4} {
		bottest.RequireNoError(t, killed.AuthorizeSpending(t.Context(), spentUSD))
	}
	bottest.AssertEqual(t, "push count", len(f.Remote.Requests(ghtest.IsPush))-pushCount, 1)
	getChargeUSD := func() float64 {
		ledger, err := successor.ReadLedger()
		bottest.RequireNoError(t, err)
		return ledger.Charges[0].USD
	}

	successor.endedRuns[task.WorkflowRun{ID: 1}] = true
	bottest.AssertEqual(t, "charge from a stale journal", getChargeUSD(), 10)
	successor.PollHolders(t.Context(), time.Time{})
	bottest.AssertEqual(t, "charge", getChargeUSD(), 3.5)

	requireLease(t, successor, "2")
	if err := killed.AuthorizeSpending(t.Context(), 3.5); !errors.Is(err, journal.ErrConcurrentWrite) {
		t.Errorf("AuthorizeSpending() after the charge = %v; expected ErrConcurrentWrite", err)
	}
}

// cancelAfterNextPush returns a context that is cancelled once the remote has applied a push, whose response is lost.
func cancelAfterNextPush(t *testing.T, f *bottest.Fixture) context.Context {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	f.Remote.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
		if !ghtest.IsPush(r) || ctx.Err() != nil {
			serve(w)
			return
		}
		serve(httptest.NewRecorder())
		cancel()
		w.WriteHeader(http.StatusBadGateway)
	})
	return ctx
}

func TestOutcomeIsSavedAfterCancelledPushWasApplied(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	held := requireLease(t, newJob(t, f, 1, defaultLimits, time.Hour), "1")
	if err := held.AuthorizeSpending(cancelAfterNextPush(t, f), 2); err == nil {
		t.Fatal("AuthorizeSpending() = nil; expected an error")
	}

	_, err := held.SaveOutcome(held.journalRecord.Journal, task.Outcome{Status: task.StatusReady})

	bottest.RequireNoError(t, err)
}

func TestSpendingKeepsCheckpointWhoseResponseWasLost(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	m := newJob(t, f, 1, defaultLimits, time.Hour)
	bottest.RequireNoError(t, m.repository.Git.Fetch(t.Context(), 1, git.BranchRef("main")))
	held, commit := requireLease(t, m, "1"), m.repository.Git.ResolveID(git.BranchRef("main"))
	saveCheckpoint := func(ctx context.Context, ref string) error {
		j := held.journalRecord.Clone()
		j.LatestIteration().Checkpoint = &task.Checkpoint{Ref: ref, Base: task.BaseCommit{Commit: commit}}
		return held.SaveProgress(ctx, j, git.RefUpdate{Ref: ref, Commit: commit})
	}
	bottest.RequireNoError(t, saveCheckpoint(t.Context(), "refs/afk/saved/1/first"))
	if err := saveCheckpoint(cancelAfterNextPush(t, f), "refs/afk/saved/1/second"); err == nil {
		t.Fatal("SaveProgress() = nil; expected an error")
	}

	bottest.RequireNoError(t, held.AuthorizeSpending(t.Context(), 2))

	successor := newJob(t, f, 2, defaultLimits, time.Hour).repository
	record, err := successor.Journals.Read("1")
	bottest.RequireNoError(t, err)
	bottest.RequireNoError(t, successor.Git.Fetch(t.Context(), 1, record.FindSavedWork().Ref))
}
