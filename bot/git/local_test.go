package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// createClone runs script in a clone whose origin has the default branch trunk, with 3 commits and the tag v1.
func createClone(t *testing.T, script string) (root string) {
	t.Helper()
	root = t.TempDir()
	runShell(t, root, `git init -qb trunk origin; cd origin; echo '*.log' >.gitignore; echo a | tee edited deleted staged
		git add .; git commit -qm First; git tag v1; git commit --allow-empty -qm Second; git commit --allow-empty -qm Third
		cd ..; git clone -q origin clone; cd clone; `+script)
	return root
}

func readFiles(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if files[path] = ""; err == nil && entry.Type().IsRegular() {
			files[path] = string(mustSucceed(os.ReadFile(path)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// openClone also asserts, when the test ends, that no file under root has changed.
func openClone(t *testing.T, root, dir string) (*Repo, error) {
	t.Helper()
	before := readFiles(t, root)
	t.Cleanup(func() {
		if diff := cmp.Diff(before, readFiles(t, root)); diff != "" {
			t.Errorf("the clone changed:\n%s", diff)
		}
	})
	r, err := OpenLocal(t.Context(), filepath.Join(t.TempDir(), "git"), filepath.Join(root, dir), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + root, "GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=/none"})
	if err == nil {
		t.Cleanup(r.Close)
	}
	return r, err
}

func checkOutSnapshot(t *testing.T, r *Repo) (string, *WorkTree) {
	t.Helper()
	base := mustSucceed(r.ResolveLocalBase(t.Context(), ""))
	commit := mustSucceed(r.CreateCommit(t.Context(), mustSucceed(r.SnapshotWorkTree(t.Context())), "Snapshot", base.Head))
	return createCheckout(t, r, CheckoutSpec{Branch: "work", Head: commit, BaseBranch: base.BaseBranch, MergeBase: base.MergeBase})
}

func TestSnapshotWorkTree(t *testing.T) {
	t.Parallel()
	const edit = `mkdir sub; echo b | tee edited staged sub/new ignored.log forced.log personal intent; rm deleted
		touch -d yesterday staged forced.log; git add -f staged forced.log; git add -N intent; mkdir -p ../.config/git; echo personal >../.config/git/ignore`
	for name, c := range map[string]struct{ script, dir, expectedHistory string }{
		"subdirectory":    {"", "clone/sub", "false 4 v1"},
		"split index":     {"git config core.splitIndex true; git update-index --split-index;", "clone", "false 4 v1"},
		"linked worktree": {"git worktree add -q ../linked; cd ../linked;", "linked", "false 4 v1"},
		"shallow":         {`git clone -q --depth=2 "file://$PWD/../origin" ../shallow; cd ../shallow;`, "shallow", "true 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, _ := checkOutSnapshot(t, mustSucceed(openClone(t, createClone(t, c.script+edit), c.dir)))
			assertOutput(t, dir, "git diff --no-renames --name-status origin/trunk...HEAD | xargs; cat edited staged forced.log intent | xargs", "D deleted M edited A forced.log A intent M staged A sub/new\nb b b b")
			assertOutput(t, dir, "echo $(git rev-parse --is-shallow-repository; git rev-list --count HEAD; git tag)", c.expectedHistory)
		})
	}
}

func TestResolveLocalBase(t *testing.T) {
	t.Parallel()
	root := createClone(t, `git update-ref refs/remotes/origin/release/1 v1; git branch other $(git commit-tree -m Unrelated HEAD^{tree}); git checkout -qb work HEAD~`)
	r := mustSucceed(openClone(t, root, "clone"))
	ids := strings.Fields(runShell(t, root, "git -C clone rev-list trunk"))
	for revision, expected := range map[string]LocalBase{
		"":          {"origin/trunk", "trunk", ids[0], ids[1], ids[1], "work"},
		"trunk":     {"trunk", "trunk", ids[0], ids[1], ids[1], "work"},
		"release/1": {"origin/release/1", "release/1", ids[2], ids[2], ids[1], "work"},
		"HEAD~":     {"HEAD~", "base", ids[2], ids[2], ids[1], "work"},
	} {
		if got, err := r.ResolveLocalBase(t.Context(), revision); got != expected || err != nil {
			t.Errorf("ResolveLocalBase(%q) = %v, %v; expected %v", revision, got, err, expected)
		}
	}
	if _, err := r.ResolveLocalBase(t.Context(), "other"); !errors.Is(err, ErrUnrelatedHistories) {
		t.Errorf("ResolveLocalBase(other) = %v; expected ErrUnrelatedHistories", err)
	}
	_, err := r.ResolveLocalBase(t.Context(), "--all")
	assertErrorContains(t, err, "no commit named --all")
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), expected) {
		t.Errorf("error = %v; expected one that contains %q", err, expected)
	}
}

func TestOpenLocalRejectsUnsupportedClones(t *testing.T) {
	t.Parallel()
	root := createClone(t, `git commit -qm Edit --allow-empty; cd ../origin; echo b >edited; git commit -qam Edit; git config uploadpack.allowFilter true; cd ..
		git init -q empty; git init -q --bare bare; git init -q --object-format=sha256 sha256; git clone -q --filter=blob:none --no-checkout "file://$PWD/origin" partial`)
	for dir, expected := range map[string]string{"empty": "has no commit", "bare": "not in a git work tree", "sha256": "only sha1", "partial": "partial clone"} {
		_, err := openClone(t, root, dir)
		assertErrorContains(t, err, expected)
	}
}

func TestLocalSubmodules(t *testing.T) {
	t.Parallel()
	const add = `for name in present absent; do git -c protocol.file.allow=always submodule -q add ../origin $name; done; git commit -qm Add; git submodule -q deinit absent; `
	dir, w := checkOutSnapshot(t, mustSucceed(openClone(t, createClone(t, add), "clone")))
	assertOutput(t, dir, "cat present/edited; ls absent", "a")
	assertErrorContains(t, errors.Join(w.FetchErrors...), "absent, which remains empty: the clone does not have its commit")

	_, err := mustSucceed(openClone(t, createClone(t, add+"echo b >present/edited"), "clone")).SnapshotWorkTree(t.Context())
	assertErrorContains(t, err, "present has uncommitted changes")
}

func TestLocalLFS(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("git-lfs is not on PATH")
	}
	root := createClone(t, `git lfs install --local; git lfs track '*.bin'; echo absent >absent.bin; git add .; rm -r .git/lfs/objects; git cat-file blob :absent.bin >absent.bin
		echo old >old.bin; git add .; git commit -qm Add; touch -d yesterday old.bin; git status; echo new >new.bin`)
	dir, w := checkOutSnapshot(t, mustSucceed(openClone(t, root, "clone")))
	assertOutput(t, dir, "cat old.bin new.bin; git cat-file blob HEAD:new.bin | grep size", "old\nnew\nsize 4")
	assertErrorContains(t, errors.Join(w.FetchErrors...), "such as absent.bin")
}
