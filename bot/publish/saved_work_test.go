package publish

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues/ghtest"
)

// newJob returns the publisher and lease manager of another job, which has fetched the ledger.
func (f *pushFixture) newJob() (*Publisher, *lease.Manager) {
	f.t.Helper()
	repo, log := f.OpenRepository(), bottest.NewConsole()
	bottest.RequireNoError(f.t, repo.Journals.Fetch(f.t.Context()))
	return &Publisher{Repository: repo, Console: log}, lease.NewManager(lease.Config{}, f.GitHub, repo, log)
}

// rebaseSavedWork calls RebaseSavedWork in another job, and returns the task's journal.
func (f *pushFixture) rebaseSavedWork() task.Journal {
	f.t.Helper()
	publisher, leases := f.newJob()
	callCount := len(f.GitHub.Calls)
	bottest.RequireNoError(f.t, publisher.RebaseSavedWork(f.t.Context(), leases))
	bottest.AssertEqual(f.t, "API calls", f.GitHub.Calls[callCount:], nil)
	bottest.RequireNoError(f.t, publisher.Repository.Journals.Fetch(f.t.Context(), "1"))
	record, err := publisher.Repository.Journals.Read("1")
	bottest.RequireNoError(f.t, err)
	return record.Journal
}

func (f *pushFixture) withdrawAndRelease() {
	f.t.Helper()
	f.GitHub.Issues[1].Open = false
	j, _ := f.pushCandidate(task.StatusWithdrawn)
	bottest.RequireNoError(f.t, f.held.Release(task.Snapshot{Journal: j}))
}

func TestWaitingTasksCheckpointIsRebased(t *testing.T) {
	f := newForcePushFixture(t, false)
	f.setChange(bottest.Files{"a": "agent", "copy.csv": customerRows})
	f.input.Snapshot.Journal.Iterations[0].Attempts[0].Tree = f.input.Change.Candidate.Tree
	f.withdrawAndRelease()
	f.forcePushBase()

	attempt := f.rebaseSavedWork().LatestIteration().LastAttempt()

	f.assertNothingRestored()
	start, files := f.findNextStart()
	bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
	bottest.AssertEqual(t, "conflicts", start.Conflicts, []string{"copy.csv"})
	bottest.AssertEqual(t, "attempt", attempt, task.Attempt{Tree: start.SavedTree})

	f.User.SetBranch("main", f.root)
	f.rebaseSavedWork()
	bottest.AssertEqual(t, "parents after a second force-push", f.runRemoteGit("rev-parse", f.listSavedRefs()[0]+"^@"), f.root+"\n")
}

func TestPendingCommitIsRebasedAsUnfinishedWork(t *testing.T) {
	f := newForcePushFixture(t, false)
	f.setBranchRules(ghtest.Rule{Type: "creation", BranchPattern: "afk/**"})
	j, _ := f.pushCandidate(task.StatusReady)
	bottest.RequireNoError(t, f.held.Release(task.Snapshot{Journal: j}))
	f.forcePushBase()

	outcome := f.rebaseSavedWork().LatestIteration().Outcome

	f.assertNothingRestored()
	bottest.AssertEqual(t, "status and pending commit", []string{string(outcome.Status), outcome.PendingCommit}, []string{string(task.StatusPartial), ""})
	_, files := f.findNextStart()
	bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
}

func TestSavedWorkOnAdvancedBaseIsUnchanged(t *testing.T) {
	f := newForcePushFixture(t, false)
	f.withdrawAndRelease()
	for i := range git.DefaultFetchDepth + 1 {
		f.User.CommitFiles("main", "More", bottest.Files{"count": strings.Repeat("x", i)})
	}
	updateCount := len(f.Remote.RefUpdates())

	f.rebaseSavedWork()

	bottest.AssertEqual(t, "ref update count", len(f.Remote.RefUpdates()), updateCount)
}

func TestSavedWorkOfLeasedTaskIsNotReplaced(t *testing.T) {
	f := newPushFixture(t)
	f.saveIfChanged(f.input.Change.Candidate.Tree)
	publisher, leases := f.newJob()
	bottest.RequireNoError(t, publisher.Repository.Journals.Fetch(t.Context(), "1"))
	record, err := publisher.Repository.Journals.Read("1")
	bottest.RequireNoError(t, err)

	err = leases.ReplaceSavedRef(t.Context(), record, record.FindLiveSavedRef(), git.RefUpdate{})

	if !errors.Is(err, journal.ErrConcurrentWrite) {
		t.Errorf("error = %v; expected ErrConcurrentWrite", err)
	}
}

func TestPublishedWorkCausesNoRequest(t *testing.T) {
	f := newPushFixture(t)
	f.saveIfChanged(f.input.Change.Candidate.Tree)
	j, _ := f.pushCandidate(task.StatusReady)
	bottest.RequireNoError(t, f.held.Release(task.Snapshot{Journal: j}))
	publisher, leases := f.newJob()
	requestCount := len(f.Remote.Requests())

	bottest.RequireNoError(t, publisher.RebaseSavedWork(t.Context(), leases))

	bottest.AssertEqual(t, "request count", len(f.Remote.Requests()), requestCount)
}

// racingLease calls beforePush before its first checkpoint push.
type racingLease struct {
	Lease
	beforePush  func()
	isCancelled bool
}

func (l *racingLease) IsRunCancelled() bool { return l.isCancelled }

func (l *racingLease) SaveProgress(ctx context.Context, j task.Journal, updates ...git.RefUpdate) error {
	l.beforePush()
	l.beforePush = func() {}
	return l.Lease.SaveProgress(ctx, j, updates...)
}

func TestForcePushDuringCheckpointPush(t *testing.T) {
	for name, isCancelled := range map[string]bool{"is detected after the push": false, "is not checked in a cancelled run": true} {
		t.Run(name, func(t *testing.T) {
			f := newForcePushFixture(t, false)
			f.input.Checkpointer.lease = &racingLease{Lease: f.held, beforePush: func() { f.forcePushBase() }, isCancelled: isCancelled}

			f.saveIfChanged(f.input.Change.Candidate.Tree)

			bottest.AssertEqual(t, "a ref has the removed commit", f.runRemoteGit("for-each-ref", "--contains", f.removed) != "", isCancelled)
			_, files := f.findNextStart()
			bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
		})
	}
}
