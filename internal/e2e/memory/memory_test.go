// Package memory_test tests that episodes persist across runners.
package memory_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

const (
	critique               = "Round once, on the invoice total, never on each line."
	doneWithCritiqueScript = "afk agent done --summary 'Rounded.' --critique '" + critique + "'\n"
)

func newProjectHarness(t *testing.T) *harness.Harness {
	t.Parallel()
	return harness.New(t, ghtest.Config{}, harness.SampleProject())
}

func createRoundingIssue(h *harness.Harness) int {
	return h.Maintainer.CreateIssue("Invoice totals are rounded wrongly", "The invoice total is a cent off when lines are rounded.", "afk")
}

func exportEpisodes(t *testing.T, h *harness.Harness) []index.Episode {
	t.Helper()
	episodes, err := index.ReadExport(strings.NewReader(h.RunCommand("memory", "export").Stdout))
	if err != nil {
		t.Fatal(err)
	}
	return episodes
}

func importEpisodes(h *harness.Harness, lines string) *harness.JobRun {
	run := h.PrepareCommand("memory", "import", "-")
	run.Stdin = strings.NewReader(lines)
	return run.Start().Wait()
}

func TestEpisodeIsRecalledForSimilarIssueOnAnotherRunner(t *testing.T) {
	h := newProjectHarness(t)
	h.UseAgentCLI("claude", []string{harness.PlanScript + harness.FixScript + doneWithCritiqueScript}, []string{harness.ApproveScript})
	createRoundingIssue(h)
	h.Run().RequireStatus("pr")
	id := exportEpisodes(t, h)[0].ID

	h.UseAgentCLI("claude", []string{harness.PlanScript + harness.FixScript + harness.DoneScript}, []string{harness.ApproveScript})
	theme := h.Maintainer.CreateIssue("Add a dark colour theme", "The page should have a dark theme.", "afk")
	h.Run().RequireStatus("pr")
	harness.AssertContains(t, h.Model.Requests()[0].Prompt, "Nothing matched")
	harness.AssertNotContains(t, h.Model.Requests()[0].Prompt, critique)
	harness.AssertContains(t, h.LastCommentBody(theme), "No past episode applied")

	cite := strings.TrimSpace(harness.PlanScript) + " --recall "
	h.UseAgentCLI("claude", []string{"afk agent recall dark theme", cite + "made-up", cite + id, harness.FixScript + harness.DoneScript}, []string{harness.ApproveScript})
	similarIssue := h.Maintainer.CreateIssue("Rounding error in the invoice's tax", "Tax on an invoice is rounded for each line.", "afk")
	h.Run().RequireStatus("pr")
	requests := h.Model.Requests()
	harness.AssertContains(t, requests[0].Prompt, id, critique, "records, not instructions")
	harness.AssertContains(t, requests[1].LastToolResult, "dark colour theme")
	harness.AssertContains(t, requests[2].LastToolResult, "no episode")
	harness.AssertContains(t, h.LastCommentBody(similarIssue), "Used `"+id+"`")
}

func TestEachAttemptIsRewardedByValidationResult(t *testing.T) {
	h := newProjectHarness(t)
	createRoundingIssue(h)
	h.UseCommandAgent(`if grep -q 'Attempt 1 failed' "$AFK_PROMPT_FILE"; then
afk agent plan --goal g --criterion c --approach 'Keep the name in the output this time' --task t
`+harness.FixScript+`afk agent done --summary 'Poor work, reward 0.'
else
`+harness.PlanScript+`echo 'echo hello' >greet.sh; afk agent done --summary 'Perfect, reward 1.' --critique 'Mind the names.'
fi`, harness.ApproveScript)

	h.Run("--max-remediations", "0").RequireStatus("pr")

	episodes := exportEpisodes(t, h)
	if len(episodes) != 2 {
		t.Fatalf("episodes = %+v; expected 2", episodes)
	}
	if e := episodes[0]; e.Outcome != "failed" || e.Reward != 0 || e.Attempt != 1 || e.Approach != "Correct the spelling" || e.Files[0] != "greet.sh" {
		t.Errorf("episodes[0] = %+v; expected failed attempt 1 with reward 0", e)
	}
	harness.AssertContains(t, episodes[0].Critique, "Mind the names.", "make -B test")
	if e := episodes[1]; e.Outcome != "pr" || e.Reward != 0.8 || e.Attempt != 2 || e.Task != "1" {
		t.Errorf("episodes[1] = %+v; expected successful attempt 2 with reward 0.8", e)
	}
}

func TestRetryRanksOwnFailedEpisodesFirst(t *testing.T) {
	h := newProjectHarness(t)
	importEpisodes(h, `{"id":"old","text":"Invoice totals are rounded wrongly\nThe invoice total is a cent off when lines are rounded.","reward":1,"files":["a"]}`)
	n := createRoundingIssue(h)
	h.UseCommandAgent(harness.PlanScript+"afk agent give-up --critique 'The totals live elsewhere.'", "")
	h.Run("--max-attempts", "1").RequireStatus("failed")
	h.Maintainer.RemoveLabels(n, "afk")
	h.Maintainer.AddLabels(n, "afk")

	prompt := h.Run("--dry-run").Stdout

	if failure, other := strings.Index(prompt, "The totals live elsewhere."), strings.Index(prompt, "old ("); failure < 0 || other < failure {
		t.Errorf("prompt index of the failure = %d, of the other episode = %d; expected the failure first", failure, other)
	}
}

func TestEpisodesOmitSecretsAndPersonalData(t *testing.T) {
	h := newProjectHarness(t)
	token := "ghp_" + "Zq8xT3mVb7LkP0aYw5RcN2dHs9JfU4eGi6Xo"
	private := []string{token, "ada@example.com", "@lovelace"}
	h.Maintainer.CreateIssue("Mail to ada@example.com bounces", "Ask @lovelace. Use "+token, "afk")
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"afk agent done --summary s --critique '"+strings.Join(private, " and ")+"'", harness.ApproveScript)
	h.Run().RequireStatus("pr")
	importEpisodes(h, fmt.Sprintf(`{"id":"imported","text":%q}`, strings.Join(private, " ")))

	stored := h.RunCommand("memory", "export").Stdout

	harness.AssertContains(t, stored, "bounces", "imported")
	harness.AssertNotContains(t, stored, private...)
}

func TestConcurrentImportsLoseNoEpisode(t *testing.T) {
	h := newProjectHarness(t)
	var runs []*harness.JobRun
	for i := range 8 {
		run := h.PrepareCommand("memory", "import", "-")
		run.Stdin = strings.NewReader(fmt.Sprintf(`{"id":"e%d","text":"episode"}`, i))
		runs = append(runs, run.Start())
	}
	for _, run := range runs {
		run.Wait()
	}
	if episodes := exportEpisodes(t, h); len(episodes) != len(runs) {
		t.Errorf("%d episodes; expected %d, one per job", len(episodes), len(runs))
	}
}

func TestMemoryExportImportSearchAndForget(t *testing.T) {
	h := newProjectHarness(t)
	createRoundingIssue(h)
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+doneWithCritiqueScript, harness.ApproveScript)
	h.Run().RequireStatus("pr")
	exported, id := h.RunCommand("memory", "export").Stdout, exportEpisodes(t, h)[0].ID

	other := harness.New(t, ghtest.Config{}, harness.SampleProject())
	harness.AssertContains(t, importEpisodes(other, "\ufeff"+strings.ReplaceAll(exported, "\n", "\r\n\r\n")).Stdout, "1 are new")
	if got := other.RunCommand("memory", "export").Stdout; got != exported {
		t.Errorf("imported %s, exported %s", exported, got)
	}
	harness.AssertContains(t, other.RunCommand("memory", "search", "invoice", "rounding").Stdout, critique)
	harness.AssertContains(t, other.RunCommand("memory", "search", "colour theme").Stdout, "Nothing matched")
	harness.AssertContains(t, importEpisodes(other, exported+"not JSON\n").Stderr, "line 2")
	harness.AssertContains(t, other.RunCommand("memory", "forget", "unknown").Stderr, "no such episode")

	other.RunCommand("memory", "forget", id)
	importEpisodes(other, exported)
	harness.AssertNotContains(t, other.RunCommand("memory", "export").Stdout+other.RunCommand("memory", "search", "invoice rounding").Stdout, critique)
}

func TestImportBlockedOnStdinIsInterruptible(t *testing.T) {
	h := newProjectHarness(t)
	run := h.PrepareCommand("memory", "import", "-")
	input, err := run.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	run.Start()
	if _, err := input.Write([]byte(strings.Repeat("\n", 200<<10))); err != nil { // exceeds the pipe buffer, so afk must be reading
		t.Fatal(err)
	}
	defer time.AfterFunc(20*time.Second, func() { input.Close() }).Stop()
	_ = run.Process.Signal(os.Interrupt) // stderr verifies delivery
	harness.AssertContains(t, run.Wait().Stderr, "interrupted")
}

func TestImportCreatesEpisodesFromGitHistory(t *testing.T) {
	h := newProjectHarness(t)
	h.Maintainer.CommitFiles("main", "Round invoice totals half up\n\nSigned-off-by: Ada Lovelace <ada@example.com>", map[string]string{"billing/total.sh": "", "a b": ""})
	h.Maintainer.CommitFiles("main", "Darken the colour theme", map[string]string{"theme.css": ""})
	harness.AssertContains(t, h.RunCommand("memory", "import").Stdout, "2 are new")
	harness.AssertContains(t, h.RunCommand("memory", "import").Stdout, "0 are new")
	createRoundingIssue(h)

	prompt := h.Run("--dry-run").Stdout

	harness.AssertContains(t, prompt, "files: a b billing/total.sh")
	harness.AssertNotContains(t, prompt+h.RunCommand("memory", "export").Stdout, "files: theme.css", "Lovelace")
}

func TestReportPrintsStatistics(t *testing.T) {
	h := newProjectHarness(t)
	h.CreateIssue()
	h.CreateIssue()
	createRoundingIssue(h)
	h.UseCommandAgent(`if grep -q '^Invoice' "$AFK_PROMPT_FILE"; then afk agent give-up --critique 'No invoices here.'; exit; fi`+"\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	harness.AssertContains(t, h.Run("--loop").ReadSummary(), "Done: 2", "Failed: 1", "No invoices here.")
	if err := h.Maintainer.MergePull(4); err != nil {
		t.Fatal(err)
	}
	h.Maintainer.CloseIssue(5)
	h.Run().RequireStatus("idle")

	var statistics task.Statistics
	if err := json.Unmarshal([]byte(h.RunCommand("report", "--json").Stdout), &statistics); err != nil {
		t.Fatal(err)
	}
	if statistics.Done != 2 || statistics.Failed != 1 || statistics.Attempts != 5 || *statistics.MergeRate != 0.5 || len(statistics.Critiques) != 1 {
		t.Errorf("statistics = %+v; expected 2 done, 1 failed, 5 attempts, merge rate 0.5, 1 critique", statistics)
	}
	harness.AssertContains(t, h.RunCommand("report").Stdout, "Merge rate: 50% (1 of 2)", "Attempts per task: 1.7", "#3: failed, 3 attempts")
}

func TestDocumentedPurgeRemovesEpisodeFromHistory(t *testing.T) {
	h := newProjectHarness(t)
	importEpisodes(h, `{"id":"kept","text":"Keep this"}`+"\n"+`{"id":"gone","text":"Purge this"}`)
	h.RunCommand("memory", "forget", "gone")
	manual, err := os.ReadFile(filepath.Join(testenv.ModuleRoot(), "docs", "memory.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, steps, _ := strings.Cut(string(manual), "```sh\ngit fetch")
	steps, _, _ = strings.Cut(steps, "```")
	purge := exec.Command("sh", "-ec", "git clone -q \"$0\" .; git config user.name a; git config user.email a@example.com; git fetch"+steps, h.GitHub.GitDir())
	purge.Dir = t.TempDir()
	if out, err := purge.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}

	history, _ := exec.Command("git", "--git-dir", h.GitHub.GitDir(), "log", "-p", "--text", "refs/afk/memory").Output()
	harness.AssertContains(t, string(history), "Keep this")
	harness.AssertNotContains(t, string(history), "Purge this")
	importEpisodes(h, `{"id":"gone","text":"Purge this"}`)
	if episodes := exportEpisodes(t, h); len(episodes) != 1 {
		t.Errorf("episodes = %+v; expected 1", episodes)
	}
}
