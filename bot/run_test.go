package bot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/queue"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

// fakeGitHub panics in the methods that only an agent's iteration and `afk doctor` call.
type fakeGitHub struct {
	*bottest.GitHub
	unimplementedMethods
}

type unimplementedMethods struct{ GitHub }

func newBot(t *testing.T, github *bottest.GitHub, environ ...string) (*Bot, *strings.Builder) {
	t.Helper()
	parsed, err := agent.BuildCatalog().Parse(nil, environ)
	bottest.RequireNoError(t, err)
	log := &strings.Builder{}
	b := New(Config{
		Options: parsed, GitHub: fakeGitHub{GitHub: github}, Console: console.New(log, console.Style{}),
		Environ: bottest.GetEnviron(), TempDir: t.TempDir(), OnIteration: func(render.IterationView) {},
	})
	t.Cleanup(b.Close)
	return b, log
}

// addUnreportedIssue adds an issue whose journal ends with an outcome that no run has reported.
func addUnreportedIssue(t *testing.T, f *bottest.Fixture, status task.Status) *issues.Issue {
	t.Helper()
	issue := f.GitHub.AddIssue("", "afk", task.LabelWorking)
	record := journal.Record{Journal: bottest.NewSnapshot(issue).Journal}
	record.Iterations = []task.Iteration{{ID: "it", ApprovalID: "labeling-afk", Outcome: &task.Outcome{Status: status, Reason: "The reason."}}}
	change := journal.Change{UpdateLedger: func(*task.Ledger) error { return nil }}
	bottest.RequireNoError(t, f.OpenRepository().Journals.Save(t.Context(), &record, change))
	return issue
}

func TestIdleRunCreatesNoClone(t *testing.T) {
	b, _ := newBot(t, bottest.NewGitHub())

	result := b.Run(t.Context())

	bottest.AssertEqual(t, "result", result, Result{Status: task.StatusIdle, Finished: true})
	bottest.AssertEqual(t, "has a clone", b.Repository.Git != nil, false)
}

func TestCancelledRunIsAnError(t *testing.T) {
	b, _ := newBot(t, bottest.NewGitHub())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	if result := b.Run(ctx); !errors.Is(result.Err, errCancelled) || result.Finished || result.ExitCode() != 2 {
		t.Errorf("result = %+v; expected errCancelled and exit code 2", result)
	}
}

func TestRunCompletesUnfinishedReports(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	failed, asked := addUnreportedIssue(t, f, task.StatusFailed), addUnreportedIssue(t, f, task.StatusNeedsHuman)
	b, _ := newBot(t, f.GitHub)

	result := b.Run(t.Context())

	if len(result.Iterations) != 2 || len(result.Waiting) != 2 || !result.Finished || result.ExitCode() != 1 {
		t.Errorf("result = %+v; expected two reported and waiting tasks, and exit code 1", result)
	}
	bottest.AssertEqual(t, "labels", []issues.Labels{failed.Labels, asked.Labels}, []issues.Labels{{"afk", task.LabelFailed}, {"afk", task.LabelNeedsHuman}})
}

func TestEarlierRunsErrorDoesNotFailRun(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	issue := addUnreportedIssue(t, f, task.StatusError)
	issue.Body = fmt.Sprint("Blocked by #", f.GitHub.AddIssue("").Number) // so that no agent starts
	b, _ := newBot(t, f.GitHub)

	result := b.Run(t.Context())

	bottest.AssertEqual(t, "exit code", result.ExitCode(), 0)
	bottest.AssertContains(t, fmt.Sprint(issue.Comments), "The reason.")
}

func TestTaskWhoseLeaseFailedRemains(t *testing.T) {
	r := &runLoop{failedTasks: map[task.Key]bool{}, failedTaskCounts: map[task.FailureKind]int{}}
	e := &queue.Entry{Key: task.IssueKey(1), Step: task.Work{}, Handled: true} // as Queue.Next returns it

	bottest.RequireNoError(t, r.handleStepError(nil, e, errors.New("git push failed")))

	bottest.AssertEqual(t, "handled, skipped", []bool{e.Handled, r.isSkipped(e)}, []bool{false, true})
}

func TestDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	unreported := addUnreportedIssue(t, f, task.StatusFailed)
	f.GitHub.AddIssue("The issue body.", "afk")
	updateCount := len(f.Remote.RefUpdates())
	b, log := newBot(t, f.GitHub, "AFK_DRY_RUN=true")

	result := b.Run(t.Context())

	bottest.AssertEqual(t, "result", result, Result{Status: task.StatusIdle, RemainingCount: 1})
	bottest.AssertContains(t, log.String(), "Would update #1", "would pick #2", "The issue body.")
	bottest.AssertEqual(t, "new ref updates and comments", len(f.Remote.RefUpdates())-updateCount+len(unreported.Comments), 0)
}

func TestCheckDeadlines(t *testing.T) {
	for name, c := range map[string]struct {
		iterationCount         int
		elapsed, tokenLifetime time.Duration
		expected               string
	}{
		"first iteration":      {0, 3 * time.Hour, time.Second, "<nil>"},
		"exactly enough time":  {1, 50 * time.Minute, time.Hour, "<nil>"},
		"no time for a report": {1, 51 * time.Minute, time.Hour, "job-timeout"},
		"expiring token":       {1, 0, 3 * time.Minute, "token"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				github := bottest.NewGitHub()
				github.Expiry = time.Now().Add(c.tokenLifetime)
				b, _ := newBot(t, github, "AFK_TIMEOUT=1h", "AFK_JOB_TIMEOUT=2h")
				r := &runLoop{bot: b, options: b.Config.Options, startedAt: time.Now().Add(-c.elapsed), iterationCount: c.iterationCount}

				bottest.AssertContains(t, fmt.Sprint(r.checkDeadlines()), c.expected)
			})
		})
	}
}

func TestRunEndsAfterGlobalErrorOrConsecutiveTaskErrors(t *testing.T) {
	taskErr := errors.New("crash")
	for name, stepErrors := range map[string][]error{
		"global error":             {issues.ErrAccessDenied},
		"three of one kind":        {taskErr, issues.ErrInvalidRequest, taskErr, issues.ErrNotFound, taskErr},
		"success resets the count": {taskErr, taskErr, nil, taskErr, taskErr, taskErr},
	} {
		r := &runLoop{failedTasks: map[task.Key]bool{}, failedTaskCounts: map[task.FailureKind]int{}}
		for i, stepErr := range stepErrors {
			e := &queue.Entry{Key: task.IssueKey(i + 1)}
			bottest.AssertEqual(t, fmt.Sprint(name, ": run ends at index ", i), r.handleStepError(nil, e, stepErr) != nil, i == len(stepErrors)-1)
			bottest.AssertEqual(t, fmt.Sprint(name, ": task is skipped at index ", i), r.isSkipped(e), task.IsTaskError(stepErr))
		}
	}
}
