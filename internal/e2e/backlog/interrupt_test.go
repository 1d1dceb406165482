package backlog_test

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// agentStartTimeout is long enough for an agent to start on a loaded machine.
const agentStartTimeout = 15 * time.Second

// Not parallel: a cancelled run has a grace period of seconds, which CPU contention from other tests would exceed.
func TestSignalSavesWorkAndReleasesLease(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			b := newSandboxedFixture(t)
			n, _ := b.createIssue(""), b.createIssue("")
			run := b.startBlockedRun("--loop")

			_ = run.Process.Signal(signal)

			run.Wait().RequireStatus("needs-human")
			b.assertWorkPushed(n)
			b.assertNoLeases()
			b.AssertLabels(n, "afk", "afk:needs-human")
			harness.AssertContains(t, b.LastCommentBody(n), "cancelled")

			b.Maintainer.AddComment(n, "Go on.")
			b.Run().RequireStatus("pr")
			b.assertTurnIssues(n, n)
			if work, _ := b.GitHub.ReadFile(b.RequireSinglePull().Head, "work-1.txt"); strings.Count(work, "\n") != 2 {
				t.Errorf("work file = %q; expected the saved line and a new one", work)
			}
		})
	}
	t.Run("with continuous ledger push conflicts", func(t *testing.T) {
		b := newSandboxedFixture(t)
		n := b.createIssue("")
		run := b.startBlockedRun()
		removeFault := b.GitHub.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
			if isPushAttempt(r) {
				b.editLedger(func(*task.Ledger) {})
			}
			serve(w)
		})

		_ = run.Process.Signal(syscall.SIGTERM)

		run.Wait()
		b.assertWorkPushed(n)
		removeFault()
		b.Run().RequireStatus("needs-human")
		if ledger := b.readLedger(); len(ledger.Leases)+len(ledger.Charges) > 0 {
			t.Errorf("ledger = %+v; expected no leases or spending", ledger)
		}
	})
	t.Run("while the API hangs", func(t *testing.T) {
		b := newSandboxedFixture(t)
		n := b.createIssue("")
		run := b.startBlockedRun()
		removeFault := b.GitHub.DelayRequests(ghtest.Request.IsAPI, time.Hour)

		_ = run.Process.Signal(syscall.SIGTERM)

		run.Wait().RequireStatus("error")
		b.assertWorkPushed(n)
		b.assertNoLeases()
		removeFault()
		b.Run().RequireStatus("needs-human")
	})
}

func TestWithdrawalStopsRunningAgent(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	unlabelled, closed, named := b.createIssue(""), b.createIssue(""), b.createIssue("")
	runs := []*harness.JobRun{b.startBlockedRun(), b.startBlockedRun(), b.startBlockedRun("--loop", "--issue", fmt.Sprint(named))}

	b.Maintainer.RemoveLabels(unlabelled, "afk")
	b.Maintainer.CloseIssue(closed)
	b.Maintainer.RemoveLabels(named, "afk")

	for _, run := range runs {
		run.Wait().RequireStatus("idle")
	}
	b.assertTurnIssues(unlabelled, closed, named)
	b.assertNothingPublished(unlabelled)
	b.assertNothingPublished(closed, "afk")
	b.assertNothingPublished(named)
	b.assertIdle()
}

func TestWorkFinishedAfterWithdrawalIsNotPublished(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.runOnceDuringTurn(func() { b.Maintainer.RemoveLabels(n, "afk") })

	b.Run().RequireStatus("idle")
	b.assertNothingPublished(n)

	b.Maintainer.AddLabels(n, "afk")
	b.Run().RequireStatus("pr")
	b.assertPullReady(n)
}

func (b *backlogFixture) assertNothingPublished(n int, labels ...string) {
	b.t.Helper()
	if branches := b.resolveRef("refs/heads/afk/"); branches != "" || len(b.GitHub.Pulls())+len(b.GitHub.Issue(n).Comments) > 0 {
		b.t.Errorf("branches = %q, issue = %+v; expected no branch, pull request or comment", branches, b.GitHub.Issue(n))
	}
	b.AssertLabels(n, labels...)
	b.assertNoLeases()
}

func TestTimeoutYieldsPartialOrFailedStatus(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	busy, idle := b.createIssue(""), b.createIssue("")
	b.SetEnv("AFK_TIMEOUT=" + agentStartTimeout.String())
	run := b.startBlockedRun()
	b.setAgentScript(harness.PlanScript + "sleep 600\n")

	b.Run("--issue", fmt.Sprint(idle)).RequireStatus("failed")
	run.Wait().RequireStatus("partial")

	b.assertWorkPushed(busy)
	harness.AssertContains(t, b.RequireSinglePull().Body, "Progress on #1")
	harness.AssertContains(t, b.LastCommentBody(idle), "was exceeded before any file changed")
}

func TestCostIncludesRetriesAndReview(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n, _ := b.createIssue(""), b.createIssue("")
	b.SetEnv("AFK_AGENT=claude", "AFK_AGENT_COMMAND=", "AFK_MODEL=claude-sonnet-4-5", "AFK_REVIEW=true")
	// Each step costs $1.50. Attempt 1 gives up, attempt 2 completes, and its reviewer never terminates.
	attempts := 0
	b.StartModel(func(r modeltest.Request) modeltest.Step {
		step := modeltest.ShellStep("true")
		switch {
		case strings.Contains(r.Prompt, fixture.ReviewPromptMarker):
		case r.TurnIndex > 0:
			return modeltest.Step{Text: "That is all.", Usage: modeltest.Usage{Input: 1}}
		default:
			step.Command = []string{giveUpScript, doneScript}[min(attempts, 1)]
			attempts++
		}
		step.Usage = modeltest.Usage{Output: 100_000}
		return step
	})

	run := b.Run("--loop", "--max-budget-usd", "5", "--daily-budget-usd", "7")

	cost, _ := strconv.ParseFloat(run.ReadOutputs()["cost-usd"], 64)
	if spent := b.readLedger().Charges; math.Abs(cost-6) > 0.01 || len(spent) != 1 || math.Abs(spent[0].USD-cost) > 0.01 {
		t.Errorf("cost = $%v, ledger spending = %+v; expected $6 in both (two attempts and two reviewer calls)", cost, spent)
	}
	b.assertWorkPushed(n)
	if !b.RequireSinglePull().Draft || run.EndsWithSentinel() {
		t.Error("the pull request is ready despite an incomplete review, or the sentinel was printed")
	}
	harness.AssertContains(t, run.ReadSummary(), "budget", "daily-budget-usd is 7, and $6.00 of it is spent")
}

func TestBudgetExhaustionSavesWork(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.SetEnv("AFK_AGENT=claude", "AFK_AGENT_COMMAND=", "AFK_MODEL=claude-sonnet-4-5")
	b.StartModel(func(modeltest.Request) modeltest.Step {
		return modeltest.Step{Command: editScript, Usage: modeltest.Usage{Output: 100_000}}
	})

	b.Run("--max-budget-usd", "2").RequireStatus("needs-human")

	b.assertWorkPushed(n)
	harness.AssertContains(t, b.LastCommentBody(n), "has spent", "max-budget-usd")
	if calls := len(b.Model.Requests()); calls != 2 {
		t.Errorf("%d model calls at $1.50 each; expected 2", calls)
	}
}
