package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues/gh"
	"github.com/afk/afk/issues/ghtest"
)

// oldBacklog is a fake GitHub with enough waiting issues to be screened, and each test case's expected result.
type oldBacklog struct {
	t                    *testing.T
	server               *ghtest.Server
	maintainer, outsider ghtest.User
	journals             []task.Journal
	expected             map[task.Key]screeningCase
}

type screeningCase struct {
	name, reason string
	isScreened   bool // the issue is not loaded in full
}

func newOldBacklog(t *testing.T, stuckCount int) *oldBacklog {
	t.Parallel()
	f := bottest.New(t)
	bottest.SeedOldBacklog(f.Remote, f.User, stuckCount, batchSize+1)
	return &oldBacklog{t: t, server: f.Remote, maintainer: f.User, outsider: f.Remote.User("outsider"), expected: map[task.Key]screeningCase{}}
}

func (o *oldBacklog) newBuilder(config Config, trustedBots ...string) *Builder {
	client, err := gh.New(gh.Config{Owner: "acme", Name: "widgets", APIURL: o.server.APIURL, GraphQLURL: o.server.GraphQLURL, Token: o.server.Token})
	bottest.RequireNoError(o.t, err)
	repo := repository.New(repository.Config{TempDir: o.t.TempDir(), Environ: bottest.GetEnviron()}, client)
	o.t.Cleanup(repo.Close)
	limits := task.Limits{MaxParallel: 1, MaxOpenPulls: 5, IterationUSD: 10, DailyUSD: 100}
	return &Builder{
		Config: config, GitHub: client, Repository: repo, Snapshots: snapshot.Loader{GitHub: client, TrustedBots: trustedBots},
		Leases: lease.NewManager(lease.Config{Limits: limits, WorkTimeout: time.Hour}, client, repo, bottest.NewConsole()),
	}
}

// addStuckCase adds a stuck issue, and calls change with its number and journal.
func (o *oldBacklog) addStuckCase(c screeningCase, status task.Status, change func(int, *task.Journal)) {
	j := bottest.CreateStuckIssue(o.server, o.maintainer, status)
	change(j.Task.IssueNumber(), &j)
	o.journals, o.expected[j.Task] = append(o.journals, j), c
}

func (o *oldBacklog) addCase(c screeningCase, number int) int {
	o.expected[task.IssueKey(number)] = c
	return number
}

// assertSteps drains the queue as a run does, and compares each step with its case and with a full load.
func (o *oldBacklog) assertSteps(b *Builder) {
	t := o.t
	t.Helper()
	bottest.StoreJournals(o.maintainer, o.journals...)
	o.journals = nil
	q, err := b.Build(t.Context(), nil)
	bottest.RequireNoError(t, err)
	for e := new(Entry); e != nil; {
		e, err = q.Next(t.Context(), nil)
		bottest.RequireNoError(t, err)
	}
	q.markBlockerCycles()
	for key, c := range o.expected {
		e := q.byKey[key]
		bottest.AssertEqual(t, c.name, e.Describe(), c.reason)
		if c.isScreened && e.Snapshot.Issue.Title != "" { // a digest has no title
			t.Errorf("%s: the issue was loaded in full", c.name)
		}
	}
	loaded, err := b.ListAll(t.Context())
	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "screened queue against a full load", describeEntries(q.entries), describeEntries(loaded))
}

func TestScreeningHidesNoChangeToStuckIssue(t *testing.T) {
	const needsReply, answered, relabelled = "it needs a reply from a user with write access", "its question was answered", "it was labelled again"
	o := newOldBacklog(t, batchSize)
	relabel := func(n int, _ *task.Journal) {
		o.maintainer.RemoveLabels(n, "afk")
		o.maintainer.AddLabels(n, "afk")
	}
	reply := func(n int, _ *task.Journal) { o.maintainer.AddComment(n, "Yes.") }
	commenter := o.server.User("commenter")

	o.addStuckCase(screeningCase{"unchanged", needsReply, true}, task.StatusNeedsHuman, func(int, *task.Journal) {})
	o.addStuckCase(screeningCase{"reply", answered, false}, task.StatusNeedsHuman, reply)
	o.addStuckCase(screeningCase{"relabel", relabelled, false}, task.StatusFailed, relabel)
	o.addStuckCase(screeningCase{"reply before more comments than a digest has", answered, false}, task.StatusNeedsHuman, func(n int, j *task.Journal) {
		reply(n, j)
		for range 20 {
			o.outsider.AddComment(n, "+1")
		}
	})
	o.addStuckCase(screeningCase{"question after more comments than a digest has", needsReply, true}, task.StatusNeedsHuman, func(n int, j *task.Journal) {
		for range 21 {
			j.Iterations[0].CommentID = o.maintainer.AddComment(n, "Earlier.")
		}
	})
	o.addStuckCase(screeningCase{"relabel before more events than a digest has", relabelled, false}, task.StatusFailed, func(n int, j *task.Journal) {
		relabel(n, j)
		for i := range 30 {
			o.maintainer.AddLabels(n, fmt.Sprint("area-", i))
		}
	})
	o.addStuckCase(screeningCase{"wrong state label", task.ReconcileLabels{}.Describe(), false}, task.StatusFailed, func(n int, _ *task.Journal) {
		o.maintainer.AddLabels(n, task.LabelReview)
	})
	o.addStuckCase(screeningCase{"unreported outcome", task.Report{}.Describe(), false}, task.StatusFailed, func(_ int, j *task.Journal) { j.Iterations[0].Reported = false })
	var commentedIssue int
	o.addStuckCase(screeningCase{"comment without write access", needsReply, true}, task.StatusNeedsHuman, func(n int, _ *task.Journal) {
		commenter.AddComment(n, "Yes.")
		commentedIssue = n
	})
	o.assertSteps(o.newBuilder(Config{Label: "afk"}))

	commenter.GrantRole("write") // changes nothing on the issue
	o.addCase(screeningCase{"comment after write access is granted", answered, false}, commentedIssue)
	o.assertSteps(o.newBuilder(Config{Label: "afk"}))
}

func TestScreeningHidesNoChangeToPull(t *testing.T) {
	o := newOldBacklog(t, batchSize)
	openPull := func(j *task.Journal) {
		o.maintainer.CommitFiles(j.Branch, "Work", bottest.Files{"a": j.Branch})
		j.PullNumber = o.maintainer.OpenPull(j.Branch, "Work", "")
	}
	closePull := func(n int, j *task.Journal) {
		openPull(j)
		o.maintainer.CloseIssue(j.PullNumber)
		o.maintainer.RemoveLabels(n, task.LabelFailed)
		_, pulls, err := o.newBuilder(Config{}).GitHub.LoadDigests(t.Context(), nil, []int{j.PullNumber})
		bottest.RequireNoError(t, err)
		j.RecordResolution(task.PullResolution{PullNumber: j.PullNumber, At: pulls[j.PullNumber].ClosedAt})
	}
	const reviewed = "its pull request was reviewed"
	o.addStuckCase(screeningCase{"review", reviewed, false}, task.StatusNeedsHuman, func(_ int, j *task.Journal) {
		openPull(j)
		o.maintainer.AddReview(j.PullNumber, "COMMENTED", "Rename it.")
	})
	o.addStuckCase(screeningCase{"reopened and reviewed", reviewed, false}, task.StatusFailed, func(n int, j *task.Journal) {
		closePull(n, j)
		o.maintainer.ReopenIssue(j.PullNumber)
		o.maintainer.AddReview(j.PullNumber, "COMMENTED", "Rename it.")
	})
	o.addStuckCase(screeningCase{"closed again", task.RecordResolution{}.Describe(), false}, task.StatusFailed, func(n int, j *task.Journal) {
		closePull(n, j)
		o.maintainer.ReopenIssue(j.PullNumber)
		o.maintainer.CloseIssue(j.PullNumber)
	})
	closed := bottest.CreateStuckIssue(o.server, o.maintainer, task.StatusFailed)
	closePull(closed.Task.IssueNumber(), &closed)
	o.journals = append(o.journals, closed)
	o.expected[closed.Task] = screeningCase{"closed", fmt.Sprintf("pull request #%d was closed unmerged; label the issue again to restart", closed.PullNumber), true}

	o.assertSteps(o.newBuilder(Config{Label: "afk"}))
}

func TestScreeningHidesNoChangeToBlocker(t *testing.T) {
	const isNew = "it is new"
	o := newOldBacklog(t, batchSize)
	blocker := o.maintainer.CreateIssue("Blocker", "")
	body, reason := fmt.Sprint("Blocked by #", blocker), fmt.Sprint("blocked by #", blocker)
	createIssue := func(c screeningCase, body string) int {
		return o.addCase(c, o.maintainer.CreateIssue("Title", body, "afk"))
	}

	o.maintainer.EditBody(createIssue(screeningCase{"maintainer removed the blocker", isNew, false}, body), "Ready.")
	o.outsider.EditBody(createIssue(screeningCase{"outsider added a blocker", isNew, false}, "Ready."), body)
	o.server.SetExternalIssue("other/repo", 7, true)
	blocked := []int{
		createIssue(screeningCase{"body", reason, true}, body),
		createIssue(screeningCase{"maintainer added a blocker", reason, true}, "Ready."),
		createIssue(screeningCase{"sub-issue", reason, true}, ""),
		createIssue(screeningCase{"external body", "blocked by other/repo#7", true}, "Depends on other/repo#7"),
		createIssue(screeningCase{"external dependency", "blocked by other/repo#7", true}, ""),
	}
	o.maintainer.EditBody(blocked[1], body)
	o.maintainer.AddSubIssue(blocked[2], blocker)
	o.maintainer.AddExternalBlocker(blocked[4], "other/repo", 7)
	o.assertSteps(o.newBuilder(Config{Label: "afk"}))

	o.maintainer.CloseIssue(blocker)
	o.server.SetExternalIssue("other/repo", 7, false)
	for _, number := range blocked {
		o.addCase(screeningCase{"closed blocker", isNew, false}, number)
	}
	o.assertSteps(o.newBuilder(Config{Label: "afk"}))
}

func TestScreeningUsesCurrentOptions(t *testing.T) {
	o := newOldBacklog(t, batchSize)
	byBot := o.server.User("triage[bot]").CreateIssue("Title", "", "afk")
	o.addCase(screeningCase{"untrusted bot", "triage[bot] labelled it without write access; a user with write access must remove the label and add it again", true}, byBot)
	o.assertSteps(o.newBuilder(Config{Label: "afk"}))

	o.addCase(screeningCase{"trusted bot", "it is new", false}, byBot)
	o.addCase(screeningCase{"unlabelled", "it is new", false}, o.maintainer.CreateIssue("Title", ""))
	o.assertSteps(o.newBuilder(Config{Label: "afk", IncludeUnlabeled: true}, "triage"))

	o.expected = map[task.Key]screeningCase{"1": {"other label", "it was started with the label afk", false}}
	o.assertSteps(o.newBuilder(Config{Label: "bot"}))
}

func TestPeekScreensBlockedIssuesAfterFirstBatch(t *testing.T) {
	o := newOldBacklog(t, 0)
	bottest.SeedOldBacklog(o.server, o.maintainer, 0, firstBatchSize)
	ready := o.maintainer.CreateIssue("Title", "", "afk")

	q, e := requireNextEntry(t, o.newBuilder(Config{Label: "afk"}))

	bottest.AssertEqual(t, "key", e.Key, task.IssueKey(ready))
	loaded := slices.DeleteFunc(q.entries, func(e *Entry) bool { return e.Snapshot.Issue.Title == "" })
	bottest.AssertEqual(t, "count of full loads", len(loaded), firstBatchSize+1)
}
