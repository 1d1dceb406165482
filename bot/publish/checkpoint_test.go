package publish

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues/ghtest"
)

const customerRows = "ada\nalan\ngrace\n"

func (f *pushFixture) runRemoteGit(args ...string) string {
	f.t.Helper()
	out, err := exec.Command("git", append([]string{"--git-dir", f.Remote.GitDir()}, args...)...).Output()
	bottest.RequireNoError(f.t, err)
	return string(out)
}

func (f *pushFixture) listSavedRefs() []string {
	return strings.Fields(f.runRemoteGit("for-each-ref", "--format=%(refname)", "refs/afk/saved"))
}

func (f *pushFixture) setChange(files bottest.Files) {
	f.input.Change.Candidate.Tree = bottest.WriteTree(f.t, f.publisher.Repository.Git, f.input.Start.Tree, files)
}

func (f *pushFixture) saveIfChanged(tree string) {
	f.t.Helper()
	_, err := f.input.Checkpointer.SaveIfChanged(f.t.Context(), f.input.Snapshot, func() (gate.Candidate, error) { return gate.Candidate{Tree: tree}, nil })
	bottest.RequireNoError(f.t, err)
}

// findNextStart returns the start point and files that another job gets from the remote's journal.
func (f *pushFixture) findNextStart() (workspace.StartPoint, bottest.Files) {
	f.t.Helper()
	repo := f.OpenRepository()
	bottest.RequireNoError(f.t, repo.Journals.Fetch(f.t.Context(), "1"))
	record, err := repo.Journals.Read("1")
	bottest.RequireNoError(f.t, err)
	start, err := workspace.FindStartPoint(f.t.Context(), repo.Git, workspace.NewStartOptions(task.Snapshot{Journal: record.Journal}, task.Work{}))
	bottest.RequireNoError(f.t, err)
	return start, bottest.ReadTree(f.t, repo.Git, start.Tree)
}

func TestCheckpointIsSupersededThenDeletedOnPublish(t *testing.T) {
	f := newPushFixture(t)
	f.saveIfChanged(f.input.Start.Tree)
	bottest.AssertEqual(t, "refs without a change", f.listSavedRefs(), nil)

	f.saveIfChanged(f.input.Change.Candidate.Tree)
	f.setChange(bottest.Files{"a": "second"})
	f.saveIfChanged(f.input.Change.Candidate.Tree)
	f.saveIfChanged(f.input.Change.Candidate.Tree)

	bottest.AssertEqual(t, "refs", f.listSavedRefs(), []string{"refs/afk/saved/1/it-2"})
	bottest.AssertEqual(t, "parents", f.runRemoteGit("rev-parse", "refs/afk/saved/1/it-2^@"), f.input.Start.BranchTip+"\n")
	_, files := f.findNextStart()
	bottest.AssertEqual(t, "files after a kill", files, bottest.Files{"a": "second", "earlier": "1"})

	f.pushCandidate(task.StatusReady)
	bottest.AssertEqual(t, "refs after publishing", f.listSavedRefs(), nil)
}

func TestCheckpointSurvivesOutcomeWithoutFiles(t *testing.T) {
	f := newPushFixture(t)
	f.saveIfChanged(f.input.Change.Candidate.Tree)
	f.input.Change, f.input.Outcome = Change{}, task.Outcome{Status: task.StatusError}

	f.pushCandidate(task.StatusError)

	_, files := f.findNextStart()
	bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "earlier": "1"})
	bottest.AssertEqual(t, "ref count", len(f.listSavedRefs()), 1)
}

func TestCheckpointIsDeletedWhenPullEnds(t *testing.T) {
	f := newPushFixture(t)
	j := &f.input.Snapshot.Journal
	j.Iterations = slices.Insert(j.Iterations, 0, task.Iteration{Outcome: &task.Outcome{Status: task.StatusReady}})
	f.GitHub.Issues[1].Open = false
	saved, _ := f.pushCandidate(task.StatusWithdrawn)
	bottest.AssertEqual(t, "ref count", len(f.listSavedRefs()), 1)

	saved.RecordResolution(task.PullResolution{})
	bottest.RequireNoError(t, f.held.Release(task.Snapshot{Journal: saved}))

	bottest.AssertEqual(t, "refs", f.listSavedRefs(), nil)
}

// forcePushFixture is a task that started while main had a commit with customer data.
type forcePushFixture struct {
	*pushFixture
	root, removed string
}

func newForcePushFixture(t *testing.T, hasWorkBranch bool) *forcePushFixture {
	t.Helper()
	f := &forcePushFixture{}
	f.pushFixture = newPushFixtureWith(t, func(p *pushFixture) {
		f.root = p.Remote.BranchTip("main")
		f.removed = p.User.CommitFiles("main", "Leak", bottest.Files{"customers.csv": customerRows, "config": "user=grace\nport=1\n"})
		if hasWorkBranch {
			p.User.CommitFiles(workBranch, "Earlier", bottest.Files{"earlier": "1"})
		}
	})
	return f
}

func (f *forcePushFixture) forcePushBase() string {
	f.User.SetBranch("main", f.root)
	return f.User.CommitFiles("main", "Redo", bottest.Files{"config": "port=1\n"})
}

// assertNothingRestored asserts that the history of the refs that match patterns has none of the removed data.
func (f *forcePushFixture) assertNothingRestored(patterns ...string) {
	f.t.Helper()
	refs := strings.Fields(f.runRemoteGit(append([]string{"for-each-ref", "--format=%(refname)"}, patterns...)...))
	if history := f.runRemoteGit(append([]string{"log", "--patch", "-m", "--format=%H"}, refs...)...); strings.Contains(history, "grace") || strings.Contains(history, f.removed+"\n") {
		f.t.Errorf("the history of %q has removed content:\n%s", refs, history)
	}
}

func TestChangeIsReappliedToForcePushedBase(t *testing.T) {
	f := newForcePushFixture(t, false)
	f.saveIfChanged(f.input.Change.Candidate.Tree)
	base := f.forcePushBase()

	_, outcome := f.pushCandidate(task.StatusReady)

	f.assertBranch(base, bottest.Files{"a": "agent", "config": "port=1\n"})
	bottest.AssertEqual(t, "revalidated commits", f.checked, []string{outcome.Commit})
	f.assertNothingRestored()
}

func TestAdvancedBaseIsNotTreatedAsForcePushed(t *testing.T) {
	f := newForcePushFixture(t, true)
	for i := range 8 { // more than one shallow fetch
		f.User.CommitFiles("main", "More", bottest.Files{"count": strings.Repeat("x", i)})
	}

	f.pushCandidate(task.StatusReady)

	start, _ := f.findNextStart()
	bottest.AssertEqual(t, "revalidated commits", f.checked, nil)
	bottest.AssertEqual(t, "removed commit", start.RemovedCommit, "")
}

func TestEditsOfRemovedContentBecomeConflicts(t *testing.T) {
	for path, content := range map[string]string{"customers.csv": customerRows + "linus\n", "copy.csv": customerRows, "config": "user=grace\nport=2\n"} {
		t.Run(path, func(t *testing.T) {
			f := newForcePushFixture(t, false)
			f.setChange(bottest.Files{"a": "agent", path: content})
			f.forcePushBase()

			f.pushCandidate(task.StatusPartial)

			f.assertNothingRestored()
			start, files := f.findNextStart()
			bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
			bottest.AssertEqual(t, "conflicts", start.Conflicts, []string{path})
		})
	}
}

func TestSavedWorkExcludesRemovedCommit(t *testing.T) {
	for name, save := range map[string]func(*forcePushFixture){
		"checkpoint of unchanged files": func(f *forcePushFixture) { f.saveIfChanged(f.input.Change.Candidate.Tree) },
		"withdrawal": func(f *forcePushFixture) {
			f.GitHub.Issues[1].Open = false
			f.pushCandidate(task.StatusWithdrawn)
		},
		"rejected push": func(f *forcePushFixture) {
			f.setBranchRules(ghtest.Rule{Type: "creation", BranchPattern: "afk/**"})
			f.pushCandidate(task.StatusReady)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForcePushFixture(t, false)
			f.saveIfChanged(f.input.Change.Candidate.Tree)
			f.forcePushBase()

			save(f)

			f.assertNothingRestored()
			files := bottest.ReadTree(t, f.publisher.Repository.Git, strings.TrimSpace(f.runRemoteGit("rev-parse", f.listSavedRefs()[0])))
			bottest.AssertEqual(t, "saved files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
		})
	}
}

func TestPendingCommitIsNotPushedAfterForcePush(t *testing.T) {
	f := newForcePushFixture(t, false)
	f.setBranchRules(ghtest.Rule{Type: "creation", BranchPattern: "afk/**"})
	j, _ := f.pushCandidate(task.StatusReady)
	f.setBranchRules()
	base := f.forcePushBase()

	_, err := f.publisher.PushPendingCommit(t.Context(), f.held, task.Snapshot{Journal: j})

	bottest.RequireNoError(t, err)
	f.assertBranchTip("")
	start, files := f.findNextStart()
	bottest.AssertEqual(t, "parents", start.Parents, []string{base})
	bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n"})
	bottest.AssertEqual(t, "is rebased", start.IsRebased, true)
}

func TestBranchWithRemovedCommitGetsNoPush(t *testing.T) {
	f := newForcePushFixture(t, true)
	base := f.forcePushBase()

	_, outcome := f.pushCandidate(task.StatusNeedsHuman)

	f.assertBranchTip(f.input.Start.BranchTip)
	f.assertNothingRestored("refs/afk")
	bottest.AssertContains(t, outcome.Detail, "git rebase --onto origin/main "+f.removed)

	f.User.SetBranch(workBranch, base)
	rebased := f.User.CommitFiles(workBranch, "Earlier", bottest.Files{"earlier": "1"})
	start, files := f.findNextStart()
	bottest.AssertEqual(t, "parents", start.Parents, []string{rebased})
	bottest.AssertEqual(t, "files", files, bottest.Files{"a": "agent", "config": "port=1\n", "earlier": "1"})
}

func TestLaterRoundDetectsRemovedCommit(t *testing.T) {
	for name, forcePush := range map[string]func(*forcePushFixture){
		"rewritten": func(f *forcePushFixture) { f.forcePushBase() },
		"rewound":   func(f *forcePushFixture) { f.User.SetBranch("main", f.root) },
		"new root": func(f *forcePushFixture) {
			f.User.SetBranch("main", strings.TrimSpace(f.runRemoteGit("-c", "user.name=t", "-c", "user.email=t@example.com", "commit-tree", "-m", "Root", f.root+"^{tree}")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForcePushFixture(t, false)
			f.pushCandidate(task.StatusReady)
			forcePush(f)

			start, _ := f.findNextStart()

			bottest.AssertEqual(t, "removed commit", start.RemovedCommit, f.removed)
		})
	}
}

func TestMergeOfRemovedCommitIsRebuiltOnNewBase(t *testing.T) {
	f := &forcePushFixture{}
	f.pushFixture = newPushFixture(t)
	f.root = f.Remote.BranchTip("main")
	f.removed = f.User.CommitFiles("main", "Leak", bottest.Files{"customers.csv": customerRows})
	start, err := workspace.FindStartPoint(t.Context(), f.publisher.Repository.Git, workspace.StartOptions{Branch: workBranch, BaseBranch: "main", MergeBaseBranch: true})
	bottest.RequireNoError(t, err)
	f.input.Start, f.input.Checkpointer.start = start, start
	f.setChange(bottest.Files{"a": "agent"})
	base := f.forcePushBase()

	f.pushCandidate(task.StatusReady)

	f.assertNothingRestored()
	f.assertBranch(start.BranchTip, bottest.Files{"a": "agent", "config": "port=1\n", "earlier": "1"})
	bottest.AssertEqual(t, "second parent", f.runRemoteGit("rev-parse", workBranch+"^2"), base+"\n")
}

func TestPartlyResolvedMergeIsSaved(t *testing.T) {
	f := newPushFixtureWith(t, func(f *pushFixture) {
		f.User.CommitFiles(workBranch, "Ours", bottest.Files{"a": "ours\n", "b": "ours\n"})
		f.User.CommitFiles("main", "Theirs", bottest.Files{"a": "theirs\n", "b": "theirs\n"})
	})
	start, err := workspace.FindStartPoint(t.Context(), f.publisher.Repository.Git, workspace.StartOptions{Branch: workBranch, BaseBranch: "main", MergeBaseBranch: true})
	bottest.RequireNoError(t, err)
	f.input.Start, f.input.Checkpointer.start, f.input.Outcome.Status = start, start, task.StatusPartial
	f.setChange(bottest.Files{"a": "both\n"})
	f.input.Change.Candidate = gate.Candidate{UnresolvedTree: f.input.Change.Candidate.Tree, UnresolvedPaths: []string{"b"}}

	_, outcome := f.pushCandidate(task.StatusPartial)

	f.assertBranchTip(start.BranchTip)
	bottest.AssertEqual(t, "ref that an older afk would resume without its conflicts", outcome.SavedRef, "")
	next, files := f.findNextStart()
	bottest.AssertEqual(t, "paths", slices.Sorted(maps.Keys(files)), []string{"a", "b"})
	bottest.AssertEqual(t, "resolved file", files["a"], "both\n")
	bottest.AssertEqual(t, "conflicts", next.Conflicts, []string{"b"})
	bottest.AssertEqual(t, "parents", next.Parents, start.Parents)
}
