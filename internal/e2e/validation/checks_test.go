package validation_test

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const validFixScript = harness.PlanScript + harness.FixScript + harness.DoneScript

func TestFailedCheckIsReturnedWithOutputExcerpt(t *testing.T) {
	noisy := "seq 200000; sh greet.sh Ada | grep -q Ada || { echo 'FAIL: the name is gone'; seq 200000; exit 1; }\n"
	h := newParallelHarness(t, newShellProject().mergeWith(fileMap{"tests/names_test.sh": noisy}),
		branchOnPrompt("FAIL: the name is gone", "test $(wc -c <$AFK_PROMPT_FILE) -lt 12000 && {\n"+harness.FixScript+"}\n"+harness.DoneScript, harness.PlanScript+breakTestScript+harness.DoneScript))

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, h.LastCommentBody(1), "**Issue**: `make -B test` failed", "**Fix Applied**", "**Re-validation**: Passed", "**Remediation Cycles**: 1")
}

func TestInconclusiveValidationYieldsDraftWithReason(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		extraFiles   fileMap
		verify       string
		expectedText []string
	}{
		"fails on the base too": {extraFiles: fileMap{"tests/old_test.sh": "echo long broken; false\n"}, expectedText: []string{"also fails on the base branch", "long broken"}},
		"no checks":             {extraFiles: fileMap{"Makefile": "all:\n"}, expectedText: []string{"No checks were detected", "`verify`"}},
		"checks disabled":       {verify: "none", expectedText: []string{"No checks were detected"}},
		"no test runs":          {verify: "echo 'Ran 0 tests in 0.000s'", expectedText: []string{changeNotExercised}},
		"a missing tool":        {verify: "no-such-linter", expectedText: []string{"a tool that is not installed"}},
		"a hook's missing tool": {extraFiles: fileMap{".husky/pre-commit": "no-such-linter\n"}, expectedText: []string{"pre-commit` needs a tool"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newParallelHarness(t, newShellProject().mergeWith(c.extraFiles), validFixScript, "AFK_VERIFY="+c.verify)

			h.Run().RequireStatus("draft")

			harness.AssertContains(t, getDraftPullBody(t, h), append(c.expectedText, "Fixes #1")...)
			harness.AssertContains(t, h.LastCommentBody(1), c.expectedText[0], "**Remediation Cycles**: 0")
		})
	}
}

func TestFlakyCheckYieldsDraftWithoutRemediation(t *testing.T) {
	option, command := startFlakyServer(t)
	h := newParallelHarness(t, newShellProject().mergeWith(fileMap{"tests/service_test.sh": command + "\n"}), addFlakyMarkerScript+validFixScript, option)

	h.Run().RequireStatus("draft")

	harness.AssertContains(t, getDraftPullBody(t, h), "is flaky")
	harness.AssertContains(t, h.LastCommentBody(1), "**Remediation Cycles**: 0")
}

func TestChecksAddedByChangeAreIgnored(t *testing.T) {
	h := newParallelHarness(t, fileMap{"greet.sh": "echo helo\n"}, harness.PlanScript+breakTestScript+"printf 'test:\\n\\tsh greet.sh\\n' >Makefile\n"+harness.DoneScript)

	h.Run().RequireStatus("draft")

	harness.AssertContains(t, getDraftPullBody(t, h), "No checks were detected")
}

func TestSetupBrokenByChangeIsReturnedForRemediation(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt("`setup: sh -n greet.sh` failed", harness.FixScript+harness.DoneScript, harness.PlanScript+"echo 'if' >greet.sh\n"+harness.DoneScript), "AFK_SETUP=sh -n greet.sh")

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, h.LastCommentBody(1), "**Remediation Cycles**: 1")
}

func TestCommitHooksValidateFilesAndMessage(t *testing.T) {
	hooks := fileMap{
		".husky/pre-commit": "! git diff --cached | grep '^+.*DEBUG'\n",
		".husky/commit-msg": "grep -q '^fix: ' \"$1\" || { echo 'Start with a type.'; exit 1; }\n",
	}
	h := newParallelHarness(t, newShellProject().mergeWith(hooks), branchOnPrompt("Start with a type.",
		"afk agent done --title 'fix: spell hello' --summary Fixed\n",
		branchOnPrompt("+# DEBUG", harness.FixScript+harness.DoneScript, harness.PlanScript+harness.FixScript+"echo '# DEBUG' >>greet.sh; afk agent done --title 'fix: try' --summary Tried\n")))

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, getReadyPullBody(t, h), "`hook: husky pre-commit` | ✅", "`hook: husky commit-msg` | ✅")
	harness.AssertContains(t, h.LastCommentBody(1), "**Remediation Cycles**: 2")
	harness.AssertContains(t, readTipMessage(h), "fix: spell hello")
}

func TestFormattingHookDiffIsReturnedForRemediation(t *testing.T) {
	formatter := fileMap{".husky/pre-commit": "sed -i 's/ *$//' greet.sh\ngit add greet.sh\n"}
	h := newParallelHarness(t, newShellProject().mergeWith(formatter),
		branchOnPrompt("The hook would change the commit", harness.FixScript+harness.DoneScript, harness.PlanScript+harness.FixScript+"sed -i 's/$/  /' greet.sh\n"+harness.DoneScript))

	h.Run().RequireStatus("pr")

	assertFileContains(t, h, "greet.sh", "\"$1\"\n")
}

func TestNewTestsPassingOnBaseYieldMediumFinding(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), harness.PlanScript+harness.FixScript+"echo 'sh greet.sh | grep -q hel' >tests/hello_test.sh\n"+harness.DoneScript)

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, getReadyPullBody(t, h), "**Medium**", newTestsPassOnBase)
	harness.AssertNotContains(t, getReadyPullBody(t, h), newTestsFailOnBase)
}

func TestHangingCheckIsNamedAndWorkIsKept(t *testing.T) {
	r := newParallelHarness(t, newShellProject(), validFixScript, "AFK_VERIFY=sleep 1h", "AFK_CHECK_TIMEOUT=1s")

	r.Run().RequireStatus("draft")

	harness.AssertContains(t, getDraftPullBody(t, r), "`sleep 1h` timed out", "`check-timeout`")
	assertFileContains(t, r, "greet.sh", "hello")
}

func TestTitleIsPrefixedWhenDraftsAreUnavailable(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt("Remaining work", "echo Hello >NOTES\n"+harness.DoneScript, harness.PlanScript+harness.FixScript+"afk agent done --title Greet --summary Begun --remaining Notes\n"))
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.DisableDrafts = true })

	h.Run().RequireStatus("partial")
	if title := h.RequireSinglePull().Title; title != render.UnfinishedTitlePrefix+"Greet" {
		t.Errorf("title = %q; expected Greet with the unfinished prefix", title)
	}
	harness.AssertContains(t, h.RequireSinglePull().Body, "This work is unfinished")

	h.Run().RequireStatus("pr")
	harness.AssertNotContains(t, h.RequireSinglePull().Title+h.RequireSinglePull().Body, "unfinished")
}

func TestAgentExitWithoutFinalCallYieldsPartial(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), harness.PlanScript+breakTestScript+"(sleep 1h; make test) &\necho 'I will come back when the tests end.'\n")

	run := h.Run().RequireStatus("partial")

	if n := strings.Count(run.Stdout, "I will come back"); n != 4 {
		t.Errorf("the agent ran %d times; expected 4 (one turn and three retries)", n)
	}
	harness.AssertContains(t, getDraftPullBody(t, h), "Progress on #1", "`make -B test` | ❌ failed")
}

func TestDoneWithoutChangesEscalates(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), "")
	h.UseAgentCLI("claude", []string{harness.PlanScript, "git push --force origin main", harness.DoneScript}, nil)

	h.Run().RequireStatus("needs-human")

	assertNoPull(t, h)
	harness.AssertContains(t, h.LastCommentBody(1), nothingToPublish, "Actions denied by hooks", "git push --force origin main")
	h.Run().RequireStatus("idle")
}

func TestRevertedWorkOpensNoPull(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), branchOnPrompt("Not sure.", "rm -f NOTES\n", harness.PlanScript+"echo begun >NOTES; afk agent ask 'Go on?'\n"))
	h.Run().RequireStatus("needs-human")
	h.Maintainer.AddComment(1, "Not sure.")

	h.Run().RequireStatus("needs-human")

	assertNoPull(t, h)
}
