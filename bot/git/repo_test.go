package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/issues/ghtest"
)

type fileContents = map[string]string

// newRepoWithServer returns an empty repository whose remote has one commit on main and no branch protection.
func newRepoWithServer(t *testing.T, protectedBranches ...string) (*Repo, *ghtest.Server, ghtest.User) {
	t.Helper()
	server, err := ghtest.Start(ghtest.Config{Private: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	alice := server.User("alice").GrantRole("write")
	alice.CommitFiles("main", "Start", fileContents{"a": "a\n"})
	remote := Remote{URL: server.CloneURL(), ProtectedBranches: protectedBranches, GetToken: func(context.Context) (string, error) { return server.Token, nil }}
	r := mustSucceed(Init(filepath.Join(t.TempDir(), "git"), remote, []string{"PATH=" + os.Getenv("PATH")}))
	t.Cleanup(r.Close)
	return r, server, alice
}

func mustSucceed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func createChildCommit(t *testing.T, r *Repo, branch string) string {
	t.Helper()
	if err := r.Fetch(t.Context(), DefaultFetchDepth, BranchRef(branch)); err != nil {
		t.Fatal(err)
	}
	return mustSucceed(r.CommitEdits(t.Context(), StateEdit{Parent: r.ResolveID(BranchRef(branch)), Message: "More", Files: map[string][]byte{"b": []byte("b\n")}}))[0]
}

func TestPushRejectsRefsOutsideNamespace(t *testing.T) {
	t.Parallel()
	r, server, alice := newRepoWithServer(t, "main", "AFK/base")
	alice.SetBranch("afk/1-a", "main")
	commit, afkRef := createChildCommit(t, r, "main"), "refs/heads/afk/1-a"
	updates := []RefUpdate{{afkRef, ""}, {afkRef, strings.Repeat("0", 40)}, {afkRef, "+" + commit}, {afkRef, "--force"}, {afkRef, commit + ":refs/heads/main"}, {afkRef, commit + "\n"}}
	for _, ref := range []string{
		"refs/heads/main", "main", "HEAD", "", "refs/heads/afk/base", "refs/heads/afk", "refs/heads/afkx/a", "refs/tags/afk/a", "afk/a",
		"refs/heads/afk/../main", "refs/heads/afk/*", "+refs/heads/afk/a", "refs/heads/x/refs/afk/a", "refs/heads/afk/a\n", "refs/heads/afk/a:refs/heads/main",
	} {
		updates = append(updates, RefUpdate{ref, commit})
	}
	for _, update := range updates {
		if err := r.Push(t.Context(), RefUpdate{"refs/afk/fine", commit}, update); !errors.Is(err, ErrPushRejected) {
			t.Errorf("Push(%q) = %v; expected ErrPushRejected", update, err)
		}
	}
	if err := r.Push(t.Context()); err != nil {
		t.Error(err)
	}
	if requests := server.Requests(func(q ghtest.Request) bool { return q.Query.Get("service") == "git-receive-pack" }); len(requests) > 0 {
		t.Errorf("push request count = %d; expected 0", len(requests))
	}
}

func TestPushIsAtomicAndFastForwardOnly(t *testing.T) {
	t.Parallel()
	r, server, alice := newRepoWithServer(t)
	commit, work := createChildCommit(t, r, "main"), BranchRef("afk/1-a")
	remoteTip := alice.CommitFiles("afk/1-a", "Theirs", fileContents{"c": "c\n"})
	next, before := createChildCommit(t, r, "afk/1-a"), len(server.RefUpdates())

	for _, stale := range []string{commit, server.BranchTip("main")} {
		if err := r.Push(t.Context(), RefUpdate{"refs/afk/ledger", commit}, RefUpdate{work, stale}); !errors.Is(err, ErrRefMoved) {
			t.Errorf("Push(non-fast-forward) = %v; expected ErrRefMoved", err)
		}
	}
	if len(server.RefUpdates()) != before || server.BranchTip("afk/1-a") != remoteTip {
		t.Fatalf("ref updates = %v; expected none", server.RefUpdates()[before:])
	}
	if err := r.Push(t.Context(), RefUpdate{work, next}); err != nil || server.BranchTip("afk/1-a") != next {
		t.Errorf("Push(fast-forward) = %v; expected nil and an updated branch", err)
	}
}

func TestPushClassifiesRejections(t *testing.T) {
	t.Parallel()
	r, server, alice := newRepoWithServer(t)
	workflow := mustSucceed(r.CommitEdits(t.Context(), StateEdit{Parent: createChildCommit(t, r, "main"), Files: map[string][]byte{".github/workflows/a.yml": {}}}))[0]
	assertPushError := func(expected error) {
		t.Helper()
		if err := r.Push(t.Context(), RefUpdate{BranchRef("afk/1-a"), workflow}); !errors.Is(err, expected) {
			t.Errorf("Push() = %v; expected %v", err, expected)
		}
	}
	alice.SetBranch("afk", "main")
	assertPushError(ErrBranchNameConflict)
	server.UpdateSettings(func(s *ghtest.Settings) { *s = ghtest.Settings{RejectWorkflowChanges: true} })
	assertPushError(ErrWorkflowPermission)
	server.UpdateSettings(func(s *ghtest.Settings) { *s = ghtest.Settings{Rules: []ghtest.Rule{{Type: "creation"}}} })
	assertPushError(ErrPushRejected)
}

func TestFetchOptionalRef(t *testing.T) {
	t.Parallel()
	r, _, alice := newRepoWithServer(t)
	if err := r.Fetch(t.Context(), 1, BranchRef("afk/1-a")); !errors.Is(err, ErrRefNotFound) {
		t.Errorf("Fetch(missing branch) = %v; expected ErrRefNotFound", err)
	}
	assertFetchedTip := func(tip string) {
		t.Helper()
		if err := r.Fetch(t.Context(), 1, OptionalRefPattern(BranchRef("afk/1-a"))); err != nil || r.ResolveID(BranchRef("afk/1-a")) != tip {
			t.Errorf("tip after Fetch() = %q, %v; expected %q", r.ResolveID(BranchRef("afk/1-a")), err, tip)
		}
	}
	assertFetchedTip("")
	assertFetchedTip(alice.CommitFiles("afk/1-a", "Work", fileContents{"b": "b\n"}))
	alice.DeleteBranch("afk/1-a")
	assertFetchedTip("")
}

// A merged side branch puts an old common ancestor within the initial fetch depth, while the merge base is deeper.
func TestFindMergeBaseDeepensShallowClone(t *testing.T) {
	t.Parallel()
	r, server, alice := newRepoWithServer(t)
	alice.CommitFiles("afk/side", "Side", fileContents{"side": "a\n"})
	mergeBase := alice.CommitFiles("main", "Fork", fileContents{"a": "fork\n"})
	tip := alice.CommitFiles("afk/1-a", "Work", fileContents{"b": "b\n"})
	for i := range DefaultFetchDepth + 1 {
		alice.CommitFiles("main", "Move on", fileContents{"c": fmt.Sprintln(i)})
	}
	if err := alice.MergePull(alice.OpenPull("afk/side", "Side", "")); err != nil {
		t.Fatal(err)
	}
	refs := []string{BranchRef("main"), BranchRef("afk/1-a")}
	if err := r.Fetch(t.Context(), DefaultFetchDepth, refs...); err != nil {
		t.Fatal(err)
	}

	if got, err := r.FindMergeBase(t.Context(), tip, server.BranchTip("main"), refs...); got != mergeBase {
		t.Errorf("FindMergeBase() = %s, %v; expected %s", got, err, mergeBase)
	}
	orphan := mustSucceed(r.CreateCommit(t.Context(), r.ResolveTree(tip), "Unrelated"))
	if _, err := r.FindMergeBase(t.Context(), orphan, tip, refs...); !errors.Is(err, ErrUnrelatedHistories) {
		t.Errorf("FindMergeBase(unrelated commits) = %v; expected ErrUnrelatedHistories", err)
	}
}

func TestRevertAndApplyChangesRoundTrip(t *testing.T) {
	t.Parallel()
	r, _, alice := newRepoWithServer(t)
	from := alice.CommitFiles("main", "Before", fileContents{"dir/a": "a", "file": "a", "new\nline": "a", "-x": "a", "mode": "#!"})
	alice.CommitFiles("main", "Between", fileContents{"dir/a": ghtest.DeletedFile, "file": ghtest.DeletedFile})
	to := alice.CommitFiles("main", "After", fileContents{"dir": "b", "file/a": "b", "new\nline": "b", "-x": ghtest.DeletedFile, "mode": ghtest.SymlinkPrefix + "a", "\xff\t": "b"})
	createChildCommit(t, r, "main")

	changes := mustSucceed(r.DiffTrees(t.Context(), from, to))

	if got := mustSucceed(r.RevertChanges(t.Context(), r.ResolveTree(to), changes)); got != r.ResolveTree(from) {
		t.Errorf("RevertChanges() differs from the old tree: %v", mustSucceed(r.DiffTrees(t.Context(), from, got)))
	}
	if got := mustSucceed(r.ApplyChanges(t.Context(), r.ResolveTree(from), changes)); got != r.ResolveTree(to) {
		t.Errorf("ApplyChanges() differs from the new tree: %v", mustSucceed(r.DiffTrees(t.Context(), to, got)))
	}
	counts := mustSucceed(r.ListDiffStats(t.Context(), from, to))
	if !slices.EqualFunc(counts, changes, func(a DiffStat, b Change) bool { return a.Path == b.Path }) {
		t.Errorf("ListDiffStats() = %v; expected the paths of %v", counts, changes)
	}
}

func TestStoreLFSObjectVerifiesHash(t *testing.T) {
	t.Parallel()
	r, server, _ := newRepoWithServer(t)
	text := server.AddLFSObject("harmless")
	id := mustSucceed(r.WriteBlob(t.Context(), strings.NewReader(text)))
	p, _ := parseLFSPointer([]byte(text))
	for _, step := range [][2]string{{"a secret", text}, {"harmless", "harmless"}} {
		err := r.storeLFSObject(p, strings.NewReader(step[0]))
		if got := string(mustSucceed(r.ReadObject(id))); got != step[1] || err != nil {
			t.Errorf("storeLFSObject(%q) = %v, then ReadObject() = %q; expected nil, %q", step[0], err, got, step[1])
		}
	}
}
