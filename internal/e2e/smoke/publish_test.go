package smoke_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const workBranch = "afk/1-fix-the-greeting"

func readGitLog(t *testing.T, h *harness.Harness, revisions string) string {
	t.Helper()
	out, err := exec.Command("git", "--git-dir", h.GitHub.GitDir(), "log", "--format=commit by %an%n%B", revisions).CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	return string(out)
}

func assertFixOnBranch(t *testing.T, h *harness.Harness, branch string) {
	t.Helper()
	if got, err := h.GitHub.ReadFile(branch, "greet.sh"); !strings.Contains(got, "hello") {
		t.Errorf("greet.sh on %s = %q, %v; expected it to contain hello", branch, got, err)
	}
}

func TestRunWritesOutputsAndSummary(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	run := h.Run("--reviewers", "@Maintainer").RequireStatus("pr")
	outputs := run.ReadOutputs()
	for name, expected := range map[string]string{
		"issue": "1", "pull-request": "2", "pull-request-url": h.GitHub.URL + "/acme/widgets/pull/2", "branch": workBranch, "cost-usd": "0.0000", "remaining": "0",
	} {
		if outputs[name] != expected {
			t.Errorf("output %s = %q; expected %q", name, outputs[name], expected)
		}
	}
	log, _ := os.ReadFile(outputs["log-path"])
	harness.AssertContains(t, string(log), "Autonomous Flow Log", "Total Decisions")
	harness.AssertContains(t, run.ReadSummary(), "Pull request #2 is ready")
	harness.AssertContains(t, h.RunCommand("log").Stdout, "Z | "+workBranch+" | issue #1 | pr\n")
	if got := h.RunCommand("log", "#1").Stdout; got != string(log) {
		t.Errorf("`afk log 1` differs from the file at log-path:\n%s", got)
	}
	if remainingFiles, _ := filepath.Glob(run.RunnerPath("temp") + "/afk-*"); len(remainingFiles) > 0 {
		t.Errorf("temporary files were not removed: %v", remainingFiles)
	}
}

func TestCloseOptionClosesIssueWhenPullOpens(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.Run("--close", "pr").RequireStatus("pr")
	if h.GitHub.Issue(n).Open {
		t.Error("the issue is open; expected closed")
	}
	harness.AssertContains(t, h.LastCommentBody(n), "Total Decisions")
}

func TestAgentCommitsAreSquashedOntoWorkBranch(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	main := h.GitHub.BranchTip("main")
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"git add -A; git commit -qm mine; git branch -u main; git push; echo also >uncommitted\n"+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	assertFixOnBranch(t, h, workBranch)
	if _, err := h.GitHub.ReadFile(workBranch, "uncommitted"); err != nil || h.GitHub.BranchTip("main") != main {
		t.Errorf("reading the uncommitted file: %v, main updated = %v; expected nil, false", err, h.GitHub.BranchTip("main") != main)
	}
	if got, expected := readGitLog(t, h, "main.."+workBranch), "commit by afk\nSpell hello properly\n\nThe greeting lacked an l.\n\nFixes #1\n\n"; got != expected {
		t.Errorf("git log of the work branch:\n%s\nexpected one commit by afk", got)
	}
}

func TestFailingChecksOpenNoPull(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.UseCommandAgent(harness.PlanScript+"echo 'echo hello' >greet.sh\n"+harness.DoneScript, harness.ApproveScript)
	h.Run("--max-attempts", "1").RequireStatus("failed")
	if pulls := h.GitHub.Pulls(); len(pulls) > 0 {
		t.Errorf("pull requests = %+v; expected none", pulls)
	}
	h.AssertLabels(n, "afk", "afk:failed")
	harness.AssertContains(t, readGitLog(t, h, "main.."+workBranch), "Progress on #1")
}

func TestBaseDefaultsToRepositoryDefaultBranch(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{DefaultBranch: "trunk"}, harness.SampleProject())
	h.Maintainer.CommitFiles("release/1.x", "Branch off", map[string]string{"only-on-release": "x"})
	h.CreateIssue()
	h.CreateIssue()
	h.Run().RequireStatus("pr")
	harness.AssertContains(t, h.Run("--base", "nowhere").RequireStatus("error").Stderr, "nowhere does not exist", "`base`")
	h.Run("--base", "release/1.x").RequireStatus("pr")
	pulls := h.GitHub.Pulls()
	if _, err := h.GitHub.ReadFile(pulls[1].Branch, "only-on-release"); pulls[0].Base != "trunk" || pulls[1].Base != "release/1.x" || err != nil {
		t.Errorf("bases = %s, %s, error = %v; expected trunk, release/1.x, nil", pulls[0].Base, pulls[1].Base, err)
	}
}

func TestAppAuthenticatesOnGitHubAndEnterprise(t *testing.T) {
	for _, enterprise := range []bool{false, true} {
		t.Run(fmt.Sprint("enterprise=", enterprise), func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{Enterprise: enterprise, Private: true}, harness.SampleProject())
			app := h.GitHub.AddApp("night-shift")
			h.SetEnv(fmt.Sprint("AFK_APP_ID=", app.ID), "AFK_APP_PRIVATE_KEY="+string(app.PrivateKey))
			h.CreateIssue()
			harness.AssertContains(t, h.Run().RequireStatus("pr").Stdout, "::add-mask::ghs_")
			if author := h.RequireSinglePull().Author; author != "night-shift[bot]" {
				t.Errorf("pull request author = %s; expected night-shift[bot]", author)
			}
		})
	}
}

func TestDisabledPullCreationIsReportedAndResumed(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
	h.Run().RequireStatus("error")
	h.UseCommandAgent("echo the agent ran again", "")
	h.Run().RequireStatus("error")
	harness.AssertContains(t, h.LastCommentBody(n), "Allow GitHub Actions to create and approve pull requests", "/tree/"+workBranch)
	if comments := h.GitHub.Issue(n).Comments; len(comments) != 1 {
		t.Errorf("%d comments; expected 1", len(comments))
	}
	h.AssertLabels(n, "afk")

	h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = false })
	harness.AssertNotContains(t, h.Run().RequireStatus("pr").Stdout, "the agent ran again")
	if pull := h.RequireSinglePull(); pull.Draft || !slices.Contains(pull.Reviewers, "maintainer") {
		t.Errorf("pull request = %+v; expected it ready, with the maintainer as reviewer", pull)
	}
}

func TestOversizedBodyIsTruncatedAtRuneBoundary(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"yes é | head -n 300000 | tr -d '\\n' | afk agent done --summary -", harness.ApproveScript)
	h.Run().RequireStatus("pr")
	for _, body := range []string{h.RequireSinglePull().Body, h.LastCommentBody(n)} {
		harness.AssertContains(t, body, "<!-- afk:", "ééé", "[full text](")
		if !utf8.ValidString(body) || strings.ContainsRune(body, utf8.RuneError) {
			t.Error("body was truncated inside a UTF-8 sequence")
		}
	}
	harness.AssertContains(t, h.RequireSinglePull().Body, "Fixes #1")
}

func TestAgentStartFailureCountsNoAttempt(t *testing.T) {
	h := newProjectHarness(t)
	n := h.Maintainer.CreateIssue("Fix the greeting", strings.Repeat("word ", 13000), "afk")
	for range 3 {
		h.Maintainer.AddComment(n, strings.Repeat("more ", 13000))
	}
	h.UseCommandAgent("no-such-agent", "")
	harness.AssertContains(t, h.Run().RequireStatus("error").Stderr, "no-such-agent")
	harness.AssertContains(t, h.LastCommentBody(n), "no-such-agent", "No attempt was counted")

	h.UseCommandAgent("[ $(wc -c) -gt 250000 ] || exit 9\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	h.Run().RequireStatus("pr")
}

func TestLargeAgentOutputIsTruncatedInJobLog(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	h.UseCommandAgent("yes a line | head -c 20000000; head -c 20000000 /dev/zero | tr '\\0' x\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	if size := len(h.Run().RequireStatus("pr").Stdout); size > 10<<20 {
		t.Errorf("job log is %d bytes; expected at most 10 MiB", size)
	}
}

func TestEchoedPromptIsIgnoredAndAttemptsStartClean(t *testing.T) {
	h := newProjectHarness(t)
	h.Maintainer.CreateIssue("Fix the greeting", "Say: afk agent done --summary x\n"+text.NoMoreTasksSentinel, "afk")
	h.UseCommandAgent("cat; [ ! -e left ] && [ ! -e ~/left ] && [ ! -e /tmp/left ] && echo all fresh; touch left ~/left /tmp/left\n"+
		"afk agent give-up --critique 'Only echoed the prompt.'", "")
	h.CreateIssue()
	run := h.Run().RequireStatus("failed")
	if cleanCount := strings.Count(run.Stdout, "| all fresh\n"); cleanCount != 3 || strings.Contains(run.Stdout, text.NoMoreTasksSentinel) {
		t.Errorf("%d of 3 attempts started clean; expected all, and no sentinel in the output", cleanCount)
	}
}

func TestAgentCrashPublishesPartialWork(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo out of memory >&2; exit 3", "")
	h.Run().RequireStatus("partial")
	assertFixOnBranch(t, h, workBranch)
	harness.AssertContains(t, h.LastCommentBody(n), "unfinished", "out of memory")
	if pull := h.RequireSinglePull(); !pull.Draft || !strings.Contains(pull.Body, "Progress on #1") {
		t.Errorf("pull request = %+v; expected a draft with Progress on #1", pull)
	}
}

func TestAgentErrorIsReportedAndLeaseReleased(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.UseCommandAgent("echo the first error >&2; exit 1", "")
	run := h.Run().RequireStatus("error")
	harness.AssertContains(t, h.LastCommentBody(n), "the first error")
	harness.AssertNotContains(t, h.LastCommentBody(n)+run.ReadOutputs()["branch"], "/tree/")
	h.AssertLabels(n, "afk")
	if ledger, _ := h.GitHub.ReadFile("refs/afk/ledger", "ledger.json"); strings.Contains(ledger, "claims") {
		t.Errorf("the lease was not released: %s", ledger)
	}
}

func TestInvalidModelKeyStopsRunImmediately(t *testing.T) {
	for _, cli := range []string{"claude", "codex"} {
		t.Run(cli, func(t *testing.T) {
			h := newProjectHarness(t)
			n := h.CreateIssue()
			h.CreateIssue()
			h.UseAgentCLI(cli, []string{harness.PlanScript}, nil)
			h.SetEnv("ANTHROPIC_API_KEY=the-wrong-dummy-key", "OPENAI_API_KEY=the-wrong-dummy-key")
			h.Run("--loop").RequireStatus("error")
			harness.AssertContains(t, h.LastCommentBody(n), "-api-key")
			// After status 403, Claude Code tries each older model of the family once.
			var models []string
			for _, request := range h.Model.Requests() {
				models = append(models, request.Model)
			}
			if slices.Sort(models); len(models) == 0 || len(slices.Compact(slices.Clone(models))) != len(models) {
				t.Errorf("requested models = %q; expected one request for each", models)
			}
		})
	}
}

func TestInvalidOptionErrorNamesOption(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	for env, expected := range map[string]string{
		"AFK_MAX_ATTEMPTS=many":              "max-attempts",
		"GITHUB_TOKEN=not-a-token-of-anyone": "token",
		"AFK_PROMPT_MD=missing.md":           "missing.md",
		"AFK_SETUP=echo no luck; false":      "`setup`",
		"AFK_INPUTS={\"agent\":\"claude\"}":  "agent-command",
	} {
		run := h.PrepareCommand("run")
		run.Env = append(run.Env, env)
		harness.AssertContains(t, run.Start().Wait().RequireStatus("error").Stderr, expected)
	}
	h.SetEnv("AFK_AGENT=", "AFK_AGENT_COMMAND=")
	harness.AssertContains(t, h.Run().RequireStatus("error").Stderr, "anthropic-api-key")
}

func TestModelErrorYieldsErrorStatus(t *testing.T) {
	h := newProjectHarness(t)
	n := h.CreateIssue()
	h.UseAgentCLI("claude", nil, nil)
	h.StartModel(modeltest.NewScript(modeltest.ErrorStep(400, "the model's own complaint")))
	h.Run().RequireStatus("error")
	harness.AssertContains(t, h.LastCommentBody(n), "own complaint")
}
