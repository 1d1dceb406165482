package backlog_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func (b *backlogFixture) assertNoSavedRefs() {
	b.t.Helper()
	if refs := b.resolveRef("refs/afk/saved"); refs != "" {
		b.t.Errorf("saved commits = %q; expected none", refs)
	}
}

// assertFile asserts that path at revision contains every substring.
func (b *backlogFixture) assertFile(revision, path string, substrings ...string) {
	b.t.Helper()
	content, err := b.GitHub.ReadFile(revision, path)
	if err != nil {
		b.t.Errorf("%s is missing from %q: %v", path, revision, err)
	}
	harness.AssertContains(b.t, content, substrings...)
}

func TestKillDuringChecksResumesWithoutWorker(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	killedRun := b.PrepareCommand("run", "--verify", "! test -f work-1.txt || curl -s "+b.scriptURL+"/hold").Start()
	<-b.agentBlocked
	killRun(killedRun)
	killedRun.Wait()

	b.Run().RequireStatus("pr")

	b.assertTurnIssues(n)
	b.assertWorkPushed(n)
	b.assertPullReady(n)
	b.assertNoSavedRefs()
	if charges := b.readLedger().Charges; len(charges) != 1 || charges[0].USD != task.SpendingMarginUSD {
		t.Errorf("charges = %+v; expected only the margin", charges)
	}
}

// useModelAgent makes the agent's turns call a model server, which reports $1.50 of usage unless isFailing is set.
// It returns the shell command for one call.
func (b *backlogFixture) useModelAgent(isFailing *atomic.Bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if isFailing.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"type":"error","error":{"type":"authentication_error","message":"revoked"}}`)
			return
		}
		fmt.Fprint(w, `{"type":"message","model":"claude-sonnet-4-5","usage":{"input_tokens":0,"output_tokens":100000}}`)
	}))
	b.t.Cleanup(server.Close)
	b.SetEnv("AFK_MODEL_URL="+server.URL, "ANTHROPIC_API_KEY=dummy-model-key")
	return `curl -s "$ANTHROPIC_BASE_URL/v1/messages" -d '{"model":"claude-sonnet-4-5","max_tokens":1,"messages":[]}'` + "\n"
}

func TestKilledJobIsChargedItsSpendingAndMargin(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	b.createIssue("")
	b.setAgentScript(strings.Repeat(b.useModelAgent(new(atomic.Bool)), 3) + "curl -s " + b.scriptURL + "/hold\n")
	killedRun := b.PrepareCommand("run").Start()
	<-b.agentBlocked
	killRun(killedRun)
	killedRun.Wait()
	b.setAgentScript(askScript)

	b.Run().RequireStatus("needs-human")

	if charges := b.readLedger().Charges; len(charges) != 1 || charges[0].USD != 3+task.SpendingMarginUSD {
		t.Errorf("charges = %+v; expected the $3 spent before the last call, and the margin", charges)
	}
}

func TestModelFailureDuringReviewResumesWithoutWorker(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n, isFailing := b.createIssue(""), new(atomic.Bool)
	callModel := b.useModelAgent(isFailing)
	b.SetEnv("AFK_REVIEW=true")
	b.UseCommandAgent(doneScript, callModel+"exit 1")
	isFailing.Store(true)
	b.Run().RequireStatus("error")

	// The resumed review has a finding, so a worker is needed after all, but only for that.
	b.UseCommandAgent(`grep -q 'Add a note' "$AFK_PROMPT_FILE" && echo note >NOTE && afk agent done --summary 'Noted.'`,
		"test -f NOTE || afk agent finding --severity high 'Add a note'\n"+harness.ApproveScript)
	b.Run().RequireStatus("pr")

	b.assertWorkPushed(n)
	b.assertFile(b.RequireSinglePull().Head, "NOTE", "note")
	b.assertNoSavedRefs()
}

func TestBudgetExhaustionDuringReviewYieldsDraft(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.SetEnv("AFK_REVIEW=true", "AFK_MAX_BUDGET_USD=1")
	b.UseCommandAgent(doneScript, b.useModelAgent(new(atomic.Bool))+"exit 1")

	b.Run("--loop").RequireStatus("draft")

	b.assertWorkPushed(n)
	harness.AssertContains(t, b.RequireSinglePull().Body, "The review did not finish", "was exhausted")
	b.assertIdle()
}

// Not parallel: a cancelled run has a grace period of seconds, which CPU contention from other tests would exceed.
func TestSignalSavesEditsFirst(t *testing.T) {
	const createOutput = "mkdir out; head -c 4M /dev/urandom >out/0; for i in $(seq 99); do { echo $i; cat out/0; } >out/$i; done\n"
	for name, c := range map[string]struct {
		script  string
		latency time.Duration
	}{"400 MiB of untracked output": {script: createOutput}, "slow git requests": {latency: 1200 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			b := newSandboxedFixture(t)
			b.createIssue("")
			b.setAgentScript(editScript + harness.FixScript + c.script + "curl -s " + b.scriptURL + "/hold\n")
			run := b.PrepareCommand("run").Start()
			<-b.agentBlocked
			b.GitHub.DelayRequests(func(r ghtest.Request) bool { return !r.IsAPI() }, c.latency)

			_ = run.Process.Signal(syscall.SIGINT)
			defer time.AfterFunc(7500*time.Millisecond, func() { killRun(run) }).Stop() // as the runner does
			run.Wait()

			saved := cmp.Or(b.resolveRef("refs/heads/afk"), b.resolveRef("refs/afk/saved"))
			b.assertFile(saved, "greet.sh", "hello")
			b.assertFile(saved, "work-1.txt")
		})
	}
}

func TestFullDiskIsNamedAndLosesNoEdit(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.Maintainer.CommitFiles("main", "Ignore", map[string]string{".gitignore": "out/\n"})
	b.setAgentScript(editScript + "echo edit >>.gitignore; mkdir out; afk agent done --summary 'It is done.'; head -c 200M /dev/zero >out/fill; true\n")
	run := b.PrepareCommand("run")
	// In a private mount namespace, RUNNER_TEMP is a small file system.
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		t.Fatal(err)
	}
	run.Path, run.Args = bwrap, append([]string{"bwrap", "--dev-bind", "/", "/", "--size", fmt.Sprint(100 << 20), "--tmpfs", run.RunnerPath("temp")}, run.Args...)

	run.Start().Wait().RequireStatus("error")

	harness.AssertContains(t, b.LastCommentBody(n), "disk is full")
	b.Run("--issue", fmt.Sprint(n)).RequireStatus("pr")
	b.assertTurnIssues(n)
	b.assertWorkPushed(n)
	b.assertFile(b.RequireSinglePull().Head, ".gitignore", "edit")
}

func TestTimeoutSavesPartlyResolvedMerge(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	b.createIssue("")
	b.setAgentScript("echo ours | tee one >two\n" + doneScript)
	b.Run().RequireStatus("pr")
	b.Maintainer.CommitFiles("main", "Theirs", map[string]string{"one": "theirs\n", "two": "theirs\n"})
	b.setAgentScript(harness.PlanScript + "echo both >one; sleep 600\n")
	b.Run("--timeout", agentStartTimeout.String()).RequireStatus("partial")

	b.setAgentScript("echo second >two\n" + doneScript)
	b.Run().RequireStatus("pr")

	b.assertFile(b.RequireSinglePull().Head, "one", "both")
	b.assertFile(b.RequireSinglePull().Head, "two", "second")
	b.assertNoSavedRefs()
}

func TestReopenedIssueResumesWithoutWorker(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.runOnceDuringTurn(func() { b.Maintainer.CloseIssue(n) })
	b.Run().RequireStatus("idle")
	b.Maintainer.ReopenIssue(n)

	b.Run().RequireStatus("pr")

	b.assertTurnIssues(n)
	b.assertWorkPushed(n)
	b.assertNoSavedRefs()
}

func TestForcePushedCommitIsNeverRestored(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n, root := b.createIssue(""), b.GitHub.BranchTip("main")
	kept := b.Maintainer.CommitFiles("main", "Notes", map[string]string{"NOTES": "1\n"})
	b.Maintainer.CommitFiles("main", "Leak", map[string]string{"customers.csv": "ada\n"})
	b.runOnceDuringTurn(func() { b.Maintainer.SetBranch("main", kept) })

	b.Run().RequireStatus("pr")

	b.assertWorkPushed(n)
	for _, update := range b.GitHub.RefUpdates() {
		if update.New != "" && strings.HasSuffix(update.Actor, "[bot]") && b.runGit("", "log", update.New, "--", "customers.csv") != "" {
			t.Errorf("%+v restored customers.csv", update)
		}
	}

	pull := b.RequireSinglePull()
	tip := b.GitHub.BranchTip(pull.Head)
	b.Maintainer.SetBranch("main", root)
	b.Maintainer.AddComment(pull.Number, "Add a line.")
	b.Run().RequireStatus("needs-human")

	b.assertTurnIssues(n)
	harness.AssertContains(t, b.LastCommentBody(n), "force-pushed", "git rebase --onto origin/main "+kept)
	if b.GitHub.BranchTip(pull.Head) != tip {
		t.Error("afk pushed to a branch that contains a removed commit")
	}
}

func TestPullOpensAgainstRenamedDefaultBranch(t *testing.T) {
	t.Parallel()
	b := newSandboxedFixture(t)
	n := b.createIssue("")
	b.runOnceDuringTurn(func() { b.Maintainer.RenameDefaultBranch("trunk") })

	b.Run().RequireStatus("pr")

	b.assertPullReady(n)
	if base := b.RequireSinglePull().Base; base != "trunk" {
		t.Errorf("base = %q; expected trunk", base)
	}
}
