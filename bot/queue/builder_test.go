package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

func newBuilder(f *bottest.Fixture, config Config, maxParallel int) *Builder {
	repo, limits := f.OpenRepository(), task.Limits{MaxParallel: maxParallel, MaxOpenPulls: 5, IterationUSD: 10, DailyUSD: 100}
	config.Label = "afk"
	return &Builder{
		Config: config, GitHub: f.GitHub, Repository: repo, Snapshots: snapshot.Loader{GitHub: f.GitHub},
		Leases: lease.NewManager(lease.Config{Run: task.WorkflowRun{ID: 7}, Limits: limits, WorkTimeout: time.Hour}, f.GitHub, repo, bottest.NewConsole()),
	}
}

func describeEntries(entries []*Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, fmt.Sprint(e.Key, ": ", e.Describe()))
	}
	return lines
}

func requireNextEntry(t *testing.T, b *Builder) (*Queue, *Entry) {
	t.Helper()
	q, err := b.Build(t.Context(), nil)
	bottest.RequireNoError(t, err)
	e, err := q.Next(t.Context(), nil)
	if e == nil {
		t.Fatalf("Next returned no entry; error = %v", err)
	}
	return q, e
}

func TestEntriesAreOrderedByRankPriorityAndAge(t *testing.T) {
	newFeedbackStep := func(kind task.FeedbackKind) task.Step { return task.Work{Feedback: []task.Feedback{{Kind: kind}}} }
	expected := []*Entry{
		{Key: "9", Step: task.Report{}, priority: 4},
		{Key: "8", Step: newFeedbackStep(task.FeedbackCIFailure), priority: 4},
		{Key: "7", Step: newFeedbackStep(task.FeedbackAnswer), priority: 3},
		{Key: "6", Step: task.Work{}, priority: 3}, // the event's issue
		{Key: "5", priority: 0, createdAt: 9},
		{Key: "4", Step: task.Work{}, priority: 2, createdAt: 1},
		{Key: "2", priority: 2, createdAt: 2},
		{Key: "10", priority: 2, createdAt: 2},
		{Key: "12", Step: task.Work{Feedback: []task.Feedback{{Kind: task.FeedbackMergeConflict}}, IsDeferred: true}},
		{Key: "11", Step: newFeedbackStep(task.FeedbackCIFailure), Snapshot: task.Snapshot{Journal: task.Journal{Failure: &task.Failure{}}}},
		{Key: "1", Step: task.Backoff{}},
		{Key: "3", Step: task.Work{}, LimitErr: task.LimitError("limit")},
	}
	q := &Queue{builder: &Builder{Config: Config{EventIssue: 6}}}
	for i := range expected {
		q.entries = append(q.entries, expected[len(expected)-1-i])
	}

	q.sortEntries()

	for i, e := range q.entries {
		bottest.AssertEqual(t, fmt.Sprint("key at index ", i), e.Key, expected[i].Key)
	}
}

func TestListAllSelectsTasks(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	f.GitHub.AddIssue("", "afk")
	f.GitHub.AddIssue("")
	f.GitHub.AddIssue("").Author = bottest.Outsider
	for name, c := range map[string]struct {
		config   Config
		expected []string
	}{
		"labelled":  {Config{}, []string{"1: it is new"}},
		"unlabeled": {Config{IncludeUnlabeled: true}, []string{"1: it is new", "2: it is new", "3: no user with write access has labelled it afk"}},
		"explicit":  {Config{Issues: []int{2, 99, 2}}, []string{"2: it is new", "99: " + task.Snapshot{}.WithdrawalReason()}},
	} {
		entries, err := newBuilder(f, c.config, 1).ListAll(t.Context())
		bottest.RequireNoError(t, err)
		bottest.AssertEqual(t, name, describeEntries(entries), c.expected)
	}
}

func TestOnlyOpenBlockersDelayTask(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	f.GitHub.AddIssue("").Open = false
	f.GitHub.AddIssue("Blocked by #1", "afk")
	f.GitHub.AddIssue("Depends on #1, #2", "afk")
	f.GitHub.AddIssue("Blocked by #5", "afk")
	f.GitHub.AddIssue("", "afk").Blockers = []issues.Ref{{Number: 4}}

	entries, err := newBuilder(f, Config{}, 1).ListAll(t.Context())

	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "entries", describeEntries(entries), []string{
		"2: it is new", "3: blocked by #2",
		"4: blocked in a cycle, #4 → #5 → #4; remove one of these dependencies",
		"5: blocked in a cycle, #5 → #4 → #5; remove one of these dependencies",
	})
}

func TestNextLoadsOnlyFirstBatch(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	for range 100 {
		f.GitHub.AddIssue("", "afk")
	}
	f.GitHub.AddIssue("", "afk", "P0")

	q, e := requireNextEntry(t, newBuilder(f, Config{}, 1))

	bottest.AssertEqual(t, "key", e.Key, "101")
	bottest.AssertEqual(t, "unloaded count", len(q.listUnloaded(200)), 101-firstBatchSize)
	bottest.AssertEqual(t, "remaining count", q.CountRemaining(), 100)
}

func TestRequeueAppliesOtherJobsLease(t *testing.T) {
	for maxParallel, expected := range map[int]string{1: "2: max-parallel is 1, and that many tasks are in progress", 2: "2: it is new"} {
		t.Run(fmt.Sprint("max-parallel ", maxParallel), func(t *testing.T) {
			t.Parallel()
			f := bottest.New(t)
			f.GitHub.AddIssue("", "afk")
			f.GitHub.AddIssue("", "afk")
			b := newBuilder(f, Config{}, maxParallel)
			q, e := requireNextEntry(t, b)
			leaseRecord, err := newBuilder(f, Config{}, maxParallel).Leases.AcquireForWork(t.Context(), "other", journal.Record{Task: e.Key, Iterations: []task.Iteration{{ID: "other"}}})
			bottest.RequireNoError(t, err)
			defer leaseRecord.Close()
			bottest.RequireNoError(t, b.Repository.Journals.Fetch(t.Context()))

			bottest.RequireNoError(t, q.Requeue(e))

			bottest.AssertEqual(t, "entries", describeEntries([]*Entry{e, q.byKey["2"]}), []string{"1: run 7 is working on it", expected})
		})
	}
}
