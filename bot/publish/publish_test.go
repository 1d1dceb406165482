package publish

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues/ghtest"
)

const workBranch = "afk/1-fix-it"

// pushFixture holds the lease on a task whose verified change sets the file "a" to "agent". The work branch has one commit.
type pushFixture struct {
	*bottest.Fixture
	t           *testing.T
	publisher   *Publisher
	held        *lease.Lease
	input       Input
	rerunStatus task.CheckStatus
	checked     []string // the commits passed to RunChecks
}

func newPushFixture(t *testing.T) *pushFixture {
	t.Helper()
	return newPushFixtureWith(t, func(f *pushFixture) { f.User.CommitFiles(workBranch, "Earlier", bottest.Files{"earlier": "1"}) })
}

// newPushFixtureWith is like newPushFixture, but createCommits sets up the branches.
func newPushFixtureWith(t *testing.T, createCommits func(*pushFixture)) *pushFixture {
	t.Helper()
	t.Parallel()
	f := &pushFixture{Fixture: bottest.New(t), t: t, rerunStatus: task.CheckPassed}
	createCommits(f)
	repo, log, s := f.OpenRepository(), bottest.NewConsole(), bottest.NewSnapshot(f.GitHub.AddIssue("", "afk"))
	f.publisher = &Publisher{GitHub: f.GitHub, Repository: repo, Snapshots: snapshot.Loader{GitHub: f.GitHub}, Console: log}
	verified := &task.ValidationResult{Checks: []task.CheckResult{{Status: task.CheckPassed}}}
	s.Journal.Iterations = []task.Iteration{{ID: "it", StartedAt: time.Now(), Attempts: []task.Attempt{{Validation: verified}}}}
	start, err := workspace.FindStartPoint(t.Context(), repo.Git, workspace.StartOptions{Branch: workBranch, BaseBranch: "main"})
	bottest.RequireNoError(t, err)
	f.held, err = lease.NewManager(lease.Config{}, f.GitHub, repo, log).AcquireForMaintenance(t.Context(), "it", journal.Record{Journal: s.Journal})
	bottest.RequireNoError(t, err)
	t.Cleanup(f.held.Close)
	f.input = Input{Snapshot: s, Start: start, Outcome: task.Outcome{Status: task.StatusReady}, RunChecks: func(target validation.Target) (task.ValidationResult, error) {
		f.checked = append(f.checked, target.Commit)
		return task.ValidationResult{Checks: []task.CheckResult{{Status: f.rerunStatus}}}, nil
	}}
	f.input.Checkpointer = f.publisher.NewCheckpointer(f.held, start, func() float64 { return 0 })
	f.input.Change.Candidate.Tree = bottest.WriteTree(t, repo.Git, start.Tree, bottest.Files{"a": "agent"})
	return f
}

// pushCandidate asserts that PushCandidate records expected and does not modify its input.
func (f *pushFixture) pushCandidate(expected task.Status) (task.Journal, task.Outcome) {
	f.t.Helper()
	before := f.input.Snapshot.Journal.Clone()
	s, err := f.publisher.PushCandidate(f.t.Context(), f.held, f.input)
	bottest.RequireNoError(f.t, err)
	bottest.AssertEqual(f.t, "input journal", f.input.Snapshot.Journal, before)
	bottest.AssertEqual(f.t, "status", s.Journal.LatestIteration().Outcome.Status, expected)
	return s.Journal, *s.Journal.LatestIteration().Outcome
}

func (f *pushFixture) assertBranch(parent string, files bottest.Files) {
	f.t.Helper()
	repo, tip := f.publisher.Repository.Git, f.Remote.BranchTip(workBranch)
	bottest.AssertEqual(f.t, "parent", repo.ResolveID(tip+"^"), parent)
	bottest.AssertEqual(f.t, "files", bottest.ReadTree(f.t, repo, tip), files)
}

func (f *pushFixture) assertBranchTip(expected string) {
	f.t.Helper()
	bottest.AssertEqual(f.t, "branch tip", f.Remote.BranchTip(workBranch), expected)
}

func (f *pushFixture) setBranchRules(rules ...ghtest.Rule) {
	f.Remote.UpdateSettings(func(settings *ghtest.Settings) { settings.Rules = rules })
}

// savePendingCommit pushes the change while a temporary rule protects the branch.
func (f *pushFixture) savePendingCommit() (task.Journal, task.Outcome) {
	f.t.Helper()
	f.setBranchRules(ghtest.Rule{Type: "update", BranchPattern: "afk/**"})
	defer f.setBranchRules()
	j, outcome := f.pushCandidate(task.StatusReady)
	_, err := f.publisher.PushPendingCommit(f.t.Context(), f.held, task.Snapshot{Journal: j})
	if !errors.Is(err, git.ErrPushRejected) || !errors.As(err, new(task.ExplainedError)) {
		f.t.Errorf("error = %v; expected ErrPushRejected with an explanation", err)
	}
	return j, outcome
}

func TestValidatedCommitIsPushed(t *testing.T) {
	f := newPushFixture(t)
	change, target, err := CommitChange(t.Context(), f.publisher.Repository.Git, f.input.Snapshot.Journal, f.input.Start, f.input.Change, true)
	bottest.RequireNoError(t, err)
	f.input.Change = change

	_, outcome := f.pushCandidate(task.StatusReady)

	f.assertBranchTip(target.Commit)
	bottest.AssertEqual(t, "recorded commit", outcome.Commit, target.Commit)
	bottest.AssertEqual(t, "reviewers", outcome.Reviewers, []string{"maintainer"})
	bottest.AssertEqual(t, "revalidated commits", f.checked, nil)
}

func TestChangeIsReappliedAndRevalidatedOnMovedBranch(t *testing.T) {
	for name, c := range map[string]struct {
		moveBranch  func(*pushFixture)
		files       bottest.Files
		rerunStatus task.CheckStatus
		expected    task.Status
	}{
		"new commit that fails the checks": {
			func(f *pushFixture) { f.User.CommitFiles(workBranch, "User", bottest.Files{"user": "1"}) },
			bottest.Files{"a": "agent", "earlier": "1", "user": "1"}, task.CheckRegressed, task.StatusDraft,
		},
		"rewound": {func(f *pushFixture) { f.User.SetBranch(workBranch, "main") }, bottest.Files{"a": "agent"}, task.CheckPassed, task.StatusReady},
		"force-pushed": {
			func(f *pushFixture) {
				f.User.SetBranch(workBranch, f.User.CommitFiles("other", "Squash", bottest.Files{"user": "1"}))
			},
			bottest.Files{"a": "agent", "user": "1"}, task.CheckPassed, task.StatusReady,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newPushFixture(t)
			c.moveBranch(f)
			parent := f.Remote.BranchTip(workBranch)
			f.rerunStatus = c.rerunStatus

			_, outcome := f.pushCandidate(c.expected)

			f.assertBranch(parent, c.files)
			bottest.AssertEqual(t, "revalidated commits", f.checked, []string{outcome.Commit})
		})
	}
}

func TestConflictingChangeIsSavedUnderOwnRef(t *testing.T) {
	f := newPushFixture(t)
	userCommit := f.User.CommitFiles(workBranch, "User", bottest.Files{"a": "user"})

	_, outcome := f.pushCandidate(task.StatusPartial)

	f.assertBranchTip(userCommit)
	saved, _ := f.Remote.ReadFile(outcome.SavedRef, "a")
	bottest.AssertEqual(t, "saved file", saved, "agent")
}

func TestWithdrawnTaskIsNotPushed(t *testing.T) {
	f := newPushFixture(t)
	f.GitHub.Issues[1].Labels = nil

	f.pushCandidate(task.StatusWithdrawn)

	f.assertBranchTip(f.input.Start.BranchTip)
}

func TestPendingCommitIsPushedUnchanged(t *testing.T) {
	f := newPushFixture(t)
	j, pending := f.savePendingCommit()

	j, err := f.publisher.PushPendingCommit(t.Context(), f.held, task.Snapshot{Journal: j})

	bottest.RequireNoError(t, err)
	f.assertBranchTip(pending.PendingCommit)
	if outcome := j.LatestIteration().Outcome; !outcome.Pushed || outcome.SavedRef+outcome.PendingCommit != "" {
		t.Errorf("outcome = %+v; expected it pushed, with nothing saved", outcome)
	}
}

func TestPendingCommitIsReappliedAfterUserPush(t *testing.T) {
	f := newPushFixture(t)
	j, _ := f.savePendingCommit()
	userCommit := f.User.CommitFiles(workBranch, "User", bottest.Files{"user": "1"})

	j, err := f.publisher.PushPendingCommit(t.Context(), f.held, task.Snapshot{Journal: j})

	bottest.RequireNoError(t, err)
	f.assertBranchTip(userCommit)
	bottest.AssertEqual(t, "status", j.Status(), task.StatusPartial)
	repo := f.OpenRepository().Git
	start, err := workspace.FindStartPoint(t.Context(), repo, workspace.NewStartOptions(task.Snapshot{Journal: j}, task.Work{}))
	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "files of the next iteration", bottest.ReadTree(t, repo, start.Tree), bottest.Files{"a": "agent", "earlier": "1", "user": "1"})
}

func TestUnsavedChangeBecomesPatchUnlessItHasSecret(t *testing.T) {
	for rule, expectPatch := range map[string]bool{"File path is restricted": true, "Push cannot contain secrets": false} {
		t.Run(rule, func(t *testing.T) {
			f := newPushFixture(t)
			f.Remote.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
				if !slices.Contains(r.Refs, git.BranchRef(workBranch)) && !slices.Contains(r.Refs, "refs/afk/saved/1/it") {
					serve(w)
					return
				}
				encodePacket := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
				report := encodePacket("unpack ok\n")
				for _, ref := range r.Refs {
					report += encodePacket("ng " + ref + " push declined due to repository rule violations\n")
				}
				w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
				fmt.Fprint(w, encodePacket("\x02GH013: "+rule+"\n"), encodePacket("\x01"+report+"0000"), "0000")
			})

			_, outcome := f.pushCandidate(task.StatusNeedsHuman)

			bottest.AssertContains(t, outcome.Detail, rule)
			bottest.AssertEqual(t, "has the patch", strings.Contains(string(outcome.RejectedPatch), "+agent"), expectPatch)
		})
	}
}

func TestSignedCommitWithDifferentTreeIsNotPushed(t *testing.T) {
	f := newPushFixture(t)
	f.publisher.Config.SignCommits, f.GitHub.SignedCommit = true, f.User.CommitFiles(workBranch+"-other", "Other", bottest.Files{"other": "1"})
	j, _ := f.pushCandidate(task.StatusReady)

	_, err := f.publisher.PushPendingCommit(t.Context(), f.held, task.Snapshot{Journal: j})

	bottest.AssertContains(t, fmt.Sprint(err), "does not have the validated tree")
	f.assertBranchTip(f.input.Start.BranchTip)
}

func TestClassifyPushFailure(t *testing.T) {
	for _, c := range []struct {
		cause              error
		intended, expected task.Status
		reason             string
	}{
		{errReapplyConflict, task.StatusReady, task.StatusPartial, "conflicts"},
		{errPushRetryLimit, task.StatusDraft, task.StatusPartial, "retry limit"},
		{errPendingCommitStale, task.StatusReady, task.StatusPartial, "saved commit"},
		{errReapplyConflict, task.StatusNeedsHuman, task.StatusNeedsHuman, "intended"},
		{errReapplyConflict, task.StatusFailed, task.StatusFailed, "intended"},
		{git.ErrWorkflowPermission, task.StatusReady, task.StatusNeedsHuman, "workflows"},
		{git.ErrPushRejected, task.StatusReady, task.StatusError, "sign-commits"},
		{errors.New("outage"), task.StatusFailed, task.StatusError, "could not push"},
	} {
		outcome := classifyPushFailure(task.Outcome{Status: c.intended, Reason: "intended", CostUSD: 2, CloseIssue: true}, fmt.Errorf("wrapped: %w", c.cause))
		if outcome.Status != c.expected || !strings.Contains(outcome.Reason, c.reason) || outcome.CostUSD != 2 || outcome.CloseIssue {
			t.Errorf("%s after %q = %+v; expected %s, a reason with %q, the cost and no CloseIssue", c.intended, c.cause, outcome, c.expected, c.reason)
		}
	}
}
