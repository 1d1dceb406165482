package backlog_test

import (
	"testing"

	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// BenchmarkAge has the full size, whose listing takes three more requests.
func TestRequestCountIsBoundedWithOldBacklog(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	bottest.SeedOldBacklog(b.GitHub, b.Maintainer, 110, 60)

	idle := b.Run().RequireStatus("idle")

	idleCount, writes := len(b.GitHub.Requests(ghtest.Request.IsAPI)), b.GitHub.Requests(ghtest.IsWrite)
	if idleCount > 5 || len(writes) > 0 || !idle.EndsWithSentinel() {
		t.Errorf("request count = %d, writes = %v, finished = %v; expected at most 5, none, true", idleCount, writes, idle.EndsWithSentinel())
	}
	harness.AssertContains(t, idle.Stdout, "#1 is waiting: it needs a reply", "#2 is waiting: it failed")
	b.createIssue("")

	b.Run().RequireStatus("pr")

	if requests := b.GitHub.Requests(ghtest.Request.IsAPI)[idleCount:]; len(requests) > 25-2*3 {
		t.Errorf("requests for a new issue = %v; expected at most 19", requests)
	}
}
