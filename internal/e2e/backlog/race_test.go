package backlog_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// isPushAttempt matches the first request of each push. Most pushes that lose a race send no second request.
func isPushAttempt(r ghtest.Request) bool { return r.Query.Get("service") == "git-receive-pack" }

func TestSixteenConcurrentJobsLeaseDistinctIssues(t *testing.T) {
	const jobs = 16
	b := newBacklogFixture(t)
	issues := b.createIssues(jobs)
	b.SetEnv("AFK_MAX_PARALLEL=16", "AFK_DAILY_BUDGET_USD=320")

	for _, run := range b.runConcurrently(jobs) {
		run.RequireStatus("pr")
	}

	if worked := slices.Sorted(slices.Values(b.listTurnIssues())); !slices.Equal(worked, issues) || len(b.GitHub.Pulls()) != jobs {
		t.Errorf("%d pull requests, issues by turn = %v; expected one of each per issue", len(b.GitHub.Pulls()), worked)
	}
	b.assertNoLeases()
	// An uncontended job pushes 4 times. Here it makes about 10 attempts, and over 25 without backoff.
	pushCount, requests := len(b.GitHub.Requests(isPushAttempt)), len(b.GitHub.Requests(ghtest.Request.IsAPI))
	t.Logf("%d pushes tried, %d sent, %d API requests", pushCount, len(b.GitHub.Requests(ghtest.IsPush)), requests)
	if pushCount > 18*jobs || requests > 20*jobs {
		t.Errorf("%d push attempts and %d API requests; expected at most 18 and 20 per job", pushCount, requests)
	}
}

func TestLedgerPushConflictSelectsNextIssue(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	first, second := b.createIssue(""), b.createIssue("")
	competingRun := b.PrepareCommand("run")
	b.GitHub.BeforeNextRequest(ghtest.IsPush, func() { competingRun.Start().Wait() })

	b.Run().RequireStatus("pr")

	competingRun.RequireStatus("pr")
	b.assertTurnIssues(first, second)
	b.assertIdle()
}

// raceFiveJobs starts five jobs for five issues and returns the runs that opened no pull request.
// Agents block until every job has started an agent or exited.
func raceFiveJobs(b *backlogFixture, flags ...string) (limited []*harness.JobRun) {
	const jobs = 5
	b.createIssues(jobs)
	var decided, ended sync.WaitGroup
	decided.Add(jobs)
	b.setAgentScriptFunc(func(int) string { decided.Done(); decided.Wait(); return doneScript })
	var runs []*harness.JobRun
	for range jobs {
		run := b.PrepareCommand(append([]string{"run"}, flags...)...).Start()
		runs = append(runs, run)
		ended.Go(func() {
			if run.Wait().ReadOutputs()["issue"] == "" {
				decided.Done()
			}
		})
	}
	ended.Wait()
	b.setAgentScript(doneScript)
	return slices.DeleteFunc(runs, func(run *harness.JobRun) bool { return run.ReadOutputs()["status"] == "pr" })
}

func TestLimitsHoldAcrossConcurrentJobs(t *testing.T) {
	t.Parallel()
	for limit, value := range map[string]string{"max-parallel": "2", "max-open-prs": "2", "daily-budget-usd": "40"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			b.SetEnv("AFK_MAX_PARALLEL=5")

			limited := raceFiveJobs(b, "--"+limit, value)

			if len(limited) != 3 || len(b.listTurnIssues()) != 2 {
				t.Fatalf("%d limited jobs, issues by turn = %v; expected 3 and two issues", len(limited), b.listTurnIssues())
			}
			for _, run := range limited {
				harness.AssertContains(t, run.RequireStatus("limited").ReadSummary(), limit+" is "+value)
				if run.EndsWithSentinel() {
					t.Error("the sentinel was printed although issues are waiting")
				}
			}
			b.AssertLabels(5, "afk")
		})
	}
}

func TestMaxOpenPRsLimitsOnlyNewIssues(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	first, second := b.createIssue(""), b.createIssue("")
	b.SetEnv("AFK_MAX_OPEN_PRS=1")
	b.Run("--loop").RequireStatus("pr")
	harness.AssertContains(t, b.listQueue()[1].Reason, "max-open-prs is 1")

	pull := b.RequireSinglePull().Number
	b.Maintainer.AddComment(pull, "Add one more line.")
	b.Run("--loop").RequireStatus("pr")
	b.assertTurnIssues(first, first)

	if err := b.Maintainer.MergePull(pull); err != nil {
		t.Fatal(err)
	}
	b.Run().RequireStatus("pr")
	b.assertTurnIssues(first, first, second)
}

func expireLeases(ledger *task.Ledger) {
	for key, lease := range ledger.Leases {
		lease.ExpiresAt = time.Now().Add(-time.Second)
		ledger.Leases[key] = lease
	}
}

func TestLeaseExpiresWhenRunEnds(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	killedRun := b.startBlockedRun()
	b.AssertLabels(n, "afk", "afk:working")
	killRun(killedRun)
	b.assertIdle()
	harness.AssertContains(t, b.listQueue()[0].Reason, "is working on it")

	killedRun.Wait()
	b.Run().RequireStatus("pr")

	b.assertPullReady(n)
	if spent := b.readLedger().Charges; len(spent) != 1 || spent[0].USD != task.SpendingMarginUSD {
		t.Errorf("spending = %+v; expected only the killed job's margin", spent)
	}
}

func TestLeaseExpiresByTimeWhenRunStatusIsUnavailable(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	isRunStatusRequest := func(r ghtest.Request) bool { return strings.Contains(r.Path, "/actions/runs/") }
	b.GitHub.FailRequests(isRunStatusRequest, ghtest.Unlimited, ghtest.RESTError(403, "Resource not accessible by integration"))
	killedRun := b.startBlockedRun("--timeout", "30m")
	killRun(killedRun)
	killedRun.Wait()
	b.assertIdle()
	if lease := b.readLedger().Leases["1"]; lease.ExpiresAt.Sub(lease.AcquiredAt).Round(time.Minute) != 40*time.Minute {
		t.Errorf("lease = %+v; expected a duration of 40m", lease)
	}

	b.editLedger(expireLeases)
	b.Run().RequireStatus("pr")
	b.assertPullReady(n)
}

func TestLoopTakesOverLeaseOfKilledJob(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	first, second := b.createIssue(""), b.createIssue("")
	killedRun := b.startBlockedRun()
	killOnce := sync.OnceFunc(func() { killRun(killedRun); killedRun.Wait() })
	b.setAgentScriptFunc(func(int) string { killOnce(); return doneScript })

	b.Run("--loop").RequireStatus("pr")

	b.assertTurnIssues(first, second, first)
}

func TestWorkingLabelOfKilledJobIsRemoved(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"limited", "closed"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			n := b.createIssue("")
			killedRun := b.startBlockedRun()
			killRun(killedRun)
			killedRun.Wait()

			if cause == "closed" {
				b.Maintainer.CloseIssue(n)
				b.Run().RequireStatus("idle")
			} else {
				b.Run("--daily-budget-usd", "1").RequireStatus("limited")
			}

			b.AssertLabels(n, "afk")
			if ledger := b.readLedger(); len(ledger.PullSlots)+len(ledger.Leases) > 0 {
				t.Errorf("ledger = %+v; expected no pull slots or leases", ledger)
			}
		})
	}
}

func TestJobWithLostLeasePublishesNothing(t *testing.T) {
	t.Parallel()
	for _, competingIssue := range []string{"1", "2"} {
		t.Run("to a job that takes #"+competingIssue, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			b.createIssues(3)
			slow, competingRun := b.PrepareCommand("run"), b.PrepareCommand("run", "--issue", competingIssue)
			var updates int
			b.setAgentScriptFunc(func(int) string {
				b.setAgentScript(doneScript)
				slow.MarkRunCompleted() // GitHub reports the run as ended although it is still running
				competingRun.Start().Wait()
				updates = len(b.GitHub.RefUpdates())
				return doneScript
			})

			slow.Start().Wait().RequireStatus("idle")

			competingRun.RequireStatus("pr")
			harness.AssertContains(t, slow.Stdout, "publishes nothing")
			if b.RequireSinglePull(); len(b.GitHub.RefUpdates()) != updates || len(b.listTurnIssues()) != 2 {
				t.Errorf("issues by turn = %v, ref updates = %+v; expected two turns and no updates", b.listTurnIssues(), b.GitHub.RefUpdates()[updates:])
			}
		})
	}
}
