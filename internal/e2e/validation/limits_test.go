package validation_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afk/afk/internal/harness"
)

// runUntilTimeout runs an agent whose script includes hang, until the timeout expires in that command.
// If the timeout expires earlier on a slow machine, it retries with a longer one.
func runUntilTimeout(t *testing.T, agentScript func(hang string) string, env ...string) (*harness.Harness, *harness.JobRun) {
	t.Parallel()
	for timeout := 3 * time.Second; timeout < 2*time.Minute; timeout *= 3 {
		var reached atomic.Bool
		option, call := startAllowedServer(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
		h := newIssueHarness(t, newShellProject(), agentScript(call+"; sleep 1h"), append(env, option, "AFK_CHECK_TIMEOUT=1h")...)
		if run := h.Run("--timeout", timeout.String()); reached.Load() {
			return h, run
		}
	}
	t.Fatal("the agent never reached the hanging command")
	return nil, nil
}

func TestTimeoutDuringChecksYieldsPartial(t *testing.T) {
	h, run := runUntilTimeout(t, func(hang string) string {
		return harness.PlanScript + harness.FixScript + fileMap{"tests/slow_test.sh": hang + "\n"}.buildWriteScript() + harness.DoneScript
	})

	run.RequireStatus("partial")
	harness.AssertContains(t, getDraftPullBody(t, h), "Progress on #1", "was exceeded", "`make -B test` did not finish")
	harness.AssertNotContains(t, readTipMessage(h)+getDraftPullBody(t, h), "Fixes #1", "✅")

	h.UseCommandAgent(branchOnPrompt("`make -B test` did not finish", "rm tests/slow_test.sh\n"+harness.DoneScript, "true"), harness.ApproveScript)
	h.Run().RequireStatus("pr")
}

func TestTimeoutBeforeAnyChangeYieldsFailed(t *testing.T) {
	h, run := runUntilTimeout(t, buildRetryScript, "AFK_MAX_REMEDIATIONS=0")

	run.RequireStatus("failed")
	assertNoPull(t, h)
	assertFileContains(t, h, "JUNK", "junk")
	harness.AssertContains(t, h.LastCommentBody(1), "**Attempt 2:** `timeout` (", "`timeout`")
}

func TestLargeAgentReportFitsGitHubLimits(t *testing.T) {
	h := newParallelHarness(t, newShellProject(), `big=$(yes '<é>' | head -c 30000)
for i in $(seq 12); do criteria+=(--criterion "$i ${big:0:3000}"); evidence+=(--evidence "${big:0:3000}"); done
afk agent plan --goal "$big" "${criteria[@]}" --approach "$big" --task "$big"
for i in $(seq 8); do afk agent decide --question "$i $big" --decision "$big" --rationale "$big" --assumption "$big" --confidence low; done
`+harness.FixScript+`afk agent done --summary "$big" "${evidence[@]}"`)

	h.Run().RequireStatus("pr") // the fake GitHub rejects an oversized body

	harness.AssertContains(t, getReadyPullBody(t, h), "Fixes #1", "<!-- afk:end -->", "✅ passed", "full text")
	if comment := h.LastCommentBody(1); !strings.HasPrefix(comment, "<!-- afk:") || !strings.Contains(comment, "Total Decisions") {
		t.Errorf("the comment lacks its marker or its counts: %.300s", comment)
	}
}
