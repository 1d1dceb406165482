package backlog_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func isAPIWrite(r ghtest.Request) bool { return r.IsWrite && r.IsAPI() }

func matchFirstTry(match ghtest.RequestMatcher) ghtest.RequestMatcher {
	var mu sync.Mutex
	failed := map[string]bool{}
	return func(r ghtest.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		key := fmt.Sprint(r, r.Query, r.Refs, r.Body)
		failed[key] = !failed[key]
		return match(r) && failed[key]
	}
}

func TestRunRecoversFromFaultAtEveryWrite(t *testing.T) {
	t.Parallel()
	badGateway := ghtest.RESTError(http.StatusBadGateway, "Server Error")
	for name, inject := range map[string]func(*ghtest.Server){
		"response lost": func(s *ghtest.Server) {
			s.DropResponses(ghtest.IsPush, ghtest.Unlimited)
			s.DropResponses(matchFirstTry(isAPIWrite), ghtest.Unlimited)
		},
		"502 before the write": func(s *ghtest.Server) { s.FailRequests(matchFirstTry(ghtest.IsWrite), ghtest.Unlimited, badGateway) },
		"502 after the write": func(s *ghtest.Server) {
			match := matchFirstTry(ghtest.IsWrite)
			s.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
				if !match(r) {
					serve(w)
					return
				}
				serve(discardResponseWriter{http.Header{}})
				w.WriteHeader(http.StatusBadGateway)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			inject(b.GitHub)
			b.runIssueLifecycle(func() {
				if run := b.Run(); run.ExitCode != 0 {
					t.Errorf("exit code = %d; expected 0", run.ExitCode)
				}
			})
			b.assertTurnIssues(1, 1, 1)
			b.assertNoLeases()
		})
	}
}

func (b *backlogFixture) runOnceDuringTurn(f func()) {
	f = sync.OnceFunc(f)
	b.setAgentScriptFunc(func(int) string { f(); return doneScript })
}

func TestRunRetriesAfterRateLimit(t *testing.T) {
	t.Parallel()
	for name, throttle := range map[string]func(*ghtest.Server){
		"403 with Retry-After": func(s *ghtest.Server) { s.FailRequests(isAPIWrite, 2, ghtest.SecondaryRateLimit(403, time.Second)) },
		"429 for more pushes than the outage retry limit": func(s *ghtest.Server) {
			s.FailRequests(ghtest.IsPush, 7, ghtest.SecondaryRateLimit(429, time.Second))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			n := b.createIssue("")
			b.runOnceDuringTurn(func() { throttle(b.GitHub) })

			b.Run().RequireStatus("pr")

			b.assertPullReady(n)
			b.assertTurnIssues(n)
		})
	}
}

func TestRunResumesReportAfterOutage(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]ghtest.FaultResponse{
		"a rate limit of an hour": ghtest.SecondaryRateLimit(403, time.Hour),
		"503":                     ghtest.RESTError(http.StatusServiceUnavailable, "Unavailable"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			n := b.createIssue("")
			removeFault := b.GitHub.FailRequests(ghtest.MatchEndpoint("POST", "/pulls"), ghtest.Unlimited, reply)
			b.Run().RequireStatus("error")
			b.assertWorkPushed(n)
			b.AssertLabels(n, "afk")
			b.assertNoLeases()

			removeFault()
			b.expireBackoff(n)
			b.Run().RequireStatus("pr")

			b.assertPullReady(n)
			b.assertTurnIssues(n)
			harness.AssertContains(t, b.listMarkedComments(n, "error")[0].Body, "It did not recur in a later run")
		})
	}
}

func TestRunRetriesLabelingOfNewPull(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	b.GitHub.FailRequests(ghtest.MatchEndpoint("POST", "/issues/2/labels"), 1, ghtest.RESTError(http.StatusUnprocessableEntity, "Validation Failed"))

	b.Run().RequireStatus("pr")

	b.assertPullReady(n)
}

func TestRunHandlesTokenExpiry(t *testing.T) {
	t.Parallel()
	t.Run("App token is renewed", func(t *testing.T) {
		t.Parallel()
		b := newBacklogFixture(t)
		app, n := b.GitHub.AddApp("afk"), b.createIssue("")
		b.SetEnv(fmt.Sprint("AFK_APP_ID=", app.ID), "AFK_APP_PRIVATE_KEY="+string(app.PrivateKey))
		b.runOnceDuringTurn(b.GitHub.ExpireTokens)
		b.GitHub.BeforeNextRequest(func(r ghtest.Request) bool { return strings.Contains(fmt.Sprint(r.Refs), "refs/heads/") }, b.GitHub.ExpireTokens)
		b.GitHub.BeforeNextRequest(ghtest.MatchEndpoint("POST", "/pulls"), b.GitHub.ExpireTokens)

		b.Run().RequireStatus("pr")

		b.assertPullReady(n)
		b.assertTurnIssues(n)
	})
	t.Run("static token stops the iteration and the loop before it expires", func(t *testing.T) {
		t.Parallel()
		b := newBacklogFixture(t)
		n := b.createIssue("")
		b.SetEnv("GITHUB_TOKEN=" + b.GitHub.User("robot").GrantRole("write").CreateToken(2*agentStartTimeout))

		run := b.startBlockedRun("--loop").Wait().RequireStatus("partial")

		b.assertWorkPushed(n)
		b.assertTurnIssues(n)
		harness.AssertContains(t, run.ReadSummary(), "token was about to expire", "token is about to expire")
	})
}

func TestGlobalErrorStopsLoopAndUpdatesOneComment(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	first, second := b.createIssue(""), b.createIssue("")

	b.Run("--loop", "--base", "missing").RequireStatus("error")
	b.Run("--loop", "--setup", "false").RequireStatus("error")

	if comments := b.GitHub.Issue(first).Comments; len(comments) != 1 || len(b.GitHub.Issue(second).Comments) != 0 {
		t.Fatalf("issues = %+v; expected one comment on the first and none on the second", b.GitHub.Issues())
	}
	harness.AssertNotContains(t, b.LastCommentBody(first), "missing")
	b.AssertLabels(first, "afk")
	b.Run("--loop").RequireStatus("pr")
	b.assertTurnIssues(first, second)
}

func TestUnreadableRecordIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	for name, record := range map[string]struct{ content, expectedMessage string }{
		"newer":   {`{"version": 2, "claims": [], "task": {}}`, "is in format 2, and this afk reads up to format 1. Upgrade afk"},
		"damaged": {`{"version": 1, "claims": {`, "is damaged"},
	} {
		t.Run("a "+name+" ledger stops all work", func(t *testing.T) {
			t.Parallel()
			b := newBacklogFixture(t)
			b.createIssue("")
			b.commitFileToRef(ledgerRef, "ledger.json", record.content)

			run := b.Run().RequireStatus("error")

			harness.AssertContains(t, run.Stderr, ledgerRef+" "+record.expectedMessage)
			if b.countWrites() > 0 || run.EndsWithSentinel() {
				t.Error("afk made a write request or printed the sentinel")
			}
		})
		t.Run("a "+name+" journal stops one task", func(t *testing.T) {
			t.Parallel()
			const ref = "refs/afk/tasks/1"
			b := newBacklogFixture(t)
			b.createIssues(2)
			corruptCommit := b.commitFileToRef(ref, "journal.json", record.content)

			run := b.Run("--loop").RequireStatus("error")

			harness.AssertContains(t, run.Stderr, ref+" "+record.expectedMessage)
			b.assertTurnIssues(2)
			if b.resolveRef(ref) != corruptCommit || run.EndsWithSentinel() {
				t.Error("afk updated the journal ref or printed the sentinel")
			}

			b.runGit("", "update-ref", "-d", ref)
			b.Run().RequireStatus("pr")
		})
	}
}
