package backlog_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// runIssueLifecycle takes one issue through a question, a pull request, a review and a merge,
// and checks each stage. It calls runAfk whenever afk has pending work.
func (b *backlogFixture) runIssueLifecycle(runAfk func()) {
	b.t.Helper()
	n := b.createIssue("")
	b.setAgentScript(askScript)
	runAfk()
	b.AssertLabels(n, "afk", "afk:needs-human")

	b.Maintainer.AddComment(n, "Say hello.")
	b.setAgentScript(doneScript)
	runAfk()
	pull := b.RequireSinglePull()
	b.AssertLabels(n, "afk", "afk:review")
	b.AssertLabels(pull.Number, "afk:review")

	b.Maintainer.AddReview(pull.Number, "COMMENTED", "Add a line.", ghtest.InlineComment{Path: "work-1.txt", Line: 1, Body: "And here."})
	runAfk()
	if pull = b.RequireSinglePull(); pull.Draft || len(pull.Comments) != 1 || len(pull.Threads[0].Comments) != 2 {
		b.t.Errorf("pull request = %+v; expected it ready, with one reply per feedback item", pull)
	}
	b.AssertLabels(n, "afk", "afk:review")

	if err := b.Maintainer.MergePull(pull.Number); err != nil {
		b.t.Fatal(err)
	}
	runAfk()
	b.AssertLabels(n, "afk")
	b.AssertLabels(pull.Number)

	work, _ := b.GitHub.ReadFile("main", "work-1.txt")
	if logs := len(b.listMarkedComments(n, "log")); logs != 3 || strings.Count(work, "\n") != 2 || b.GitHub.Issue(n).Open {
		b.t.Errorf("%d log comments, work file = %q, issue = %+v; expected 3, two lines, closed", logs, work, b.GitHub.Issue(n))
	}
	b.assertIdle()
}

// isMemoryPush matches the memory push, which is concurrent with other writes and so has no fixed index among them.
func isMemoryPush(r ghtest.Request) bool { return slices.Contains(r.Refs, "refs/afk/memory") }

// killAtWrite starts a run and kills it at the nth matching write. It returns nil if the run made no such write.
func (b *backlogFixture) killAtWrite(match ghtest.RequestMatcher, nth int, after bool) *harness.JobRun {
	var seen atomic.Int64
	run, started := b.PrepareCommand("run"), make(chan struct{})
	remove := b.GitHub.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
		if !r.IsWrite || !match(r) || int(seen.Add(1)) != nth {
			serve(w)
			return
		}
		if after {
			serve(discardResponseWriter{http.Header{}})
		}
		<-started
		killRun(run)
		w.WriteHeader(http.StatusBadGateway) // for git, which may outlive afk
	})
	defer remove()
	run.Start()
	close(started)
	if run.Wait().ExitCode >= 0 {
		return nil
	}
	return run
}

func (b *backlogFixture) countCheckpointPushes() (count int) {
	for _, update := range b.GitHub.RefUpdates() {
		if strings.HasPrefix(update.Ref, "refs/afk/saved/") && update.New != "" {
			count++
		}
	}
	return count
}

type discardResponseWriter struct{ header http.Header }

func (w discardResponseWriter) Header() http.Header       { return w.header }
func (discardResponseWriter) Write(p []byte) (int, error) { return len(p), nil }
func (discardResponseWriter) WriteHeader(int)             {}

func TestRunRecoversFromKillAtEveryWrite(t *testing.T) {
	t.Parallel()
	isOrderedWrite := func(r ghtest.Request) bool { return !isMemoryPush(r) }
	maxWriteCount, b := 0, newBacklogFixture(t)
	b.runIssueLifecycle(func() {
		before := len(b.GitHub.Requests(ghtest.IsWrite, isOrderedWrite))
		b.Run()
		maxWriteCount = max(maxWriteCount, len(b.GitHub.Requests(ghtest.IsWrite, isOrderedWrite))-before)
	})
	episodes := b.countEpisodes()

	runKillCase := func(name string, match ghtest.RequestMatcher, nth int, after bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, kills, unpushed := newBacklogFixture(t), 0, 0
			b.runIssueLifecycle(func() {
				turns, outcomes, checkpoints := len(b.listTurnIssues()), b.countOutcomes(), b.countCheckpointPushes()
				if b.killAtWrite(match, nth, after) != nil {
					if kills++; b.countOutcomes() == outcomes && b.countCheckpointPushes() == checkpoints {
						unpushed += len(b.listTurnIssues()) - turns
					}
					b.Run()
				}
			})
			if kills == 0 || len(b.listTurnIssues()) != 3+unpushed || b.countEpisodes() != episodes || len(b.listMarkedComments(1, "error")) > 0 {
				t.Errorf("%d kills lost %d turns; got %d turns and %d episodes; expected 3 turns plus those lost, and %d episodes", kills, unpushed, len(b.listTurnIssues()), b.countEpisodes(), episodes)
			}
		})
	}
	runKillCase("before memory push", isMemoryPush, 1, false)
	runKillCase("after memory push", isMemoryPush, 1, true)
	// A kill after one ordered write leaves the same remote state as a kill before the next, which loses more work.
	for nth := 1; nth <= maxWriteCount; nth++ {
		runKillCase(fmt.Sprint("before write ", nth), isOrderedWrite, nth, false)
	}
}

// countOutcomes returns the number of iterations of issue 1 whose outcome was pushed.
func (b *backlogFixture) countOutcomes() (n int) {
	if b.resolveRef("refs/afk/tasks/1") != "" {
		for _, it := range readJSON[task.Journal](b, "refs/afk/tasks/1", "journal.json").Iterations {
			if it.Outcome != nil {
				n++
			}
		}
	}
	return n
}

func (b *backlogFixture) countEpisodes() int {
	return strings.Count(b.RunCommand("memory", "export").Stdout, "\n")
}

func TestThirdConsecutiveKillEscalates(t *testing.T) {
	t.Parallel()
	b := newBacklogFixture(t)
	n := b.createIssue("")
	for range 3 {
		killedRun := b.startBlockedRun()
		killRun(killedRun)
		killedRun.Wait()
	}

	b.Run().RequireStatus("needs-human")

	b.assertTurnIssues(n, n, n)
	b.AssertLabels(n, "afk", "afk:needs-human")
	harness.AssertContains(t, b.LastCommentBody(n), "were killed")
}
