package gate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/secrets"
)

const (
	knownSecret = "q7Lw9xZr2VbN4mKd"
	dummyToken  = "ghp" + "_R8vT3nWq6YcB1xLm5ZkP9dHs2JfG7aUe4NoV"
	deletedFile = "\x00gone"
)

// fileContents maps paths to contents. "-> target" is a symlink, and "submodule ID" a submodule.
type fileContents map[string]string

type gateFixture struct {
	*testing.T
	Gate
	base string
}

func newGateFixture(t *testing.T, base fileContents) gateFixture {
	repo, err := git.Init(filepath.Join(t.TempDir(), "git"), git.Remote{}, os.Environ())
	requireNoError(t, err)
	t.Cleanup(repo.Close)
	f := gateFixture{T: t, repo: repo}
	const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	f.base = f.buildTree(emptyTree, base)
	values := &secrets.Registry{}
	values.Add(knownSecret)
	f.Gate, err = New(repo, f.base, values, nil)
	requireNoError(t, err)
	return f
}

func (f gateFixture) buildTree(tree string, changes fileContents) string {
	var entries []git.TreeEntry
	blobs := map[string]string{deletedFile: ""}
	for path, content := range changes {
		entry := git.TreeEntry{Path: path, Mode: "100644"}
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			entry.Mode, content = "120000", target
		} else if id, ok := strings.CutPrefix(content, "submodule "); ok {
			entry.Mode, blobs[content] = "160000", strings.Repeat(id, 40)
		}
		if _, ok := blobs[content]; !ok {
			id, err := f.repo.WriteBlob(f.Context(), strings.NewReader(content))
			requireNoError(f.T, err)
			blobs[content] = id
		}
		entry.ID = blobs[content]
		entries = append(entries, entry)
	}
	tree, err := f.repo.UpdateTree(f.Context(), tree, entries)
	requireNoError(f.T, err)
	return tree
}

// assertFiltered filters a change made of accepted and rejected, and checks that only accepted remains.
func (f gateFixture) assertFiltered(accepted, rejected fileContents, expectedReasons ...string) Candidate {
	f.Helper()
	expected := f.buildTree(f.base, accepted)
	result, err := f.FilterTree(f.Context(), f.base, f.buildTree(expected, rejected))
	requireNoError(f.T, err)
	if result.Tree != expected {
		diff, _ := f.repo.DiffTrees(f.Context(), expected, result.Tree)
		f.Errorf("FilterTree().Tree differs from the expected tree: %.500s", fmt.Sprint(diff))
	}
	for _, part := range expectedReasons {
		if !strings.Contains(fmt.Sprint(result.Rejections), part) {
			f.Errorf("FilterTree().Rejections = %v; expected to contain %q", result.Rejections, part)
		}
	}
	return result
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFilterTreeRejectsSecrets(t *testing.T) {
	f := newGateFixture(t, fileContents{"fixtures/key": dummyToken, "secrets/key": dummyToken + "\n", ".gitleaks.toml": "[allowlist]\npaths = ['^fixtures/']"})
	f.assertFiltered(fileContents{"fixtures/key": deletedFile, "moved": dummyToken}, nil)
	f.assertFiltered(fileContents{"fixtures/more": dummyToken}, fileContents{"copied": dummyToken}, "github-pat, line 1", ".gitleaks.toml on the base branch")
	f.assertFiltered(nil, fileContents{"fixtures/ours": "\n" + knownSecret}, "line 2", "no allow-list exempts")
	f.assertFiltered(nil, fileContents{knownSecret + "/a": "", "link": "-> " + dummyToken, "id.p12": "\x00\xff"}, "its name", "kind of file")
	// Once the deletion is reverted, the rename becomes a copy.
	f.assertFiltered(nil, fileContents{"secrets/key": deletedFile, "notes": dummyToken + "\n"})
}

func TestFilterTreeRejectsPlaintextOfEncryptedFiles(t *testing.T) {
	b := newGateFixture(t, fileContents{"config/.gitattributes": "*.enc filter=git-crypt\r\n*.ipynb filter=nbstripout\r\n", "config/old.enc": "\x00GITCRYPT\x00"})
	b.assertFiltered(fileContents{"top.enc": "a", "config/a.ipynb": "b"}, fileContents{"config/sub/new.enc": "plain", "config/old.enc": "text"}, "published unencrypted")
	b.assertFiltered(fileContents{"config/old.enc": deletedFile, "config/renamed.enc": "\x00GITCRYPT\x00"}, nil)
	// The change's own attributes exempt nothing.
	b.assertFiltered(fileContents{"config/.gitattributes": deletedFile}, fileContents{"config/new.enc": "plain"}, "git-crypt")
}

func TestFilterTreeRechecksSymlinksAfterRevert(t *testing.T) {
	f := newGateFixture(t, fileContents{"secrets": "-> .."})
	f.assertFiltered(fileContents{"near": "-> a/b"}, fileContents{"secrets": "-> a", "through": "-> secrets/b"}, "resolves outside")
}

func TestFilterTreeRejectsSubmoduleChanges(t *testing.T) {
	f := newGateFixture(t, fileContents{"moved": "submodule 1", "removed": "submodule 1", "replaced": "submodule 1"})
	f.assertFiltered(fileContents{"a": ""}, fileContents{"moved": "submodule 2", "removed": deletedFile, "replaced": "a file", "added": "submodule 3"})
}

func TestFilterTreeRejectsReplacedProtectedPath(t *testing.T) {
	f := newGateFixture(t, fileContents{"docs/CODEOWNERS": "* @team", "CODEOWNERS": "* @team"})
	f.assertFiltered(fileContents{"a": ""}, fileContents{"docs/CODEOWNERS": deletedFile, "docs": "now a file"})
	f.assertFiltered(fileContents{"a": ""}, fileContents{"CODEOWNERS": deletedFile, "CODEOWNERS/a": "now a directory"})
}

func TestFilterTreeEnforcesSizeLimits(t *testing.T) {
	full := strings.Repeat("\x00\xff", maxFileGrowthBytes/2)
	f := newGateFixture(t, fileContents{"grows": full})
	f.assertFiltered(fileContents{"grows": full + "x"}, fileContents{"large": full + "x"}, "at most 10 MiB")

	generateFiles := func(dir string, n int, content string) fileContents {
		all := fileContents{}
		for i := range n {
			all[fmt.Sprint(dir, i%7, "/", i)] = content
		}
		return all
	}
	f.assertFiltered(generateFiles("src/", maxNewFiles, ""), nil)
	f.assertFiltered(fileContents{"web/app.js": ""}, generateFiles("web/deps/", maxNewFiles, ""), "./web/deps/ it adds 2000 files")
	f.assertFiltered(fileContents{"a": ""}, generateFiles("data/", 6, full), "./data/ it adds 6 files and 60 MiB")
}

func TestWorkflowPatchIncludesOnlySafeTextFiles(t *testing.T) {
	const dir = ".github/workflows/"
	f := newGateFixture(t, fileContents{"a": ""})
	patch := f.assertFiltered(nil, fileContents{
		dir + "ci.yml": "on: push\n", dir + "leak.yml": dummyToken, dir + ".env": "A=1", dir + "link": "-> /etc", dir + "blob": "\x00", "CODEOWNERS": "* @a",
	}).WorkflowPatch
	if strings.Count(patch, "diff --git") != 1 || !strings.HasSuffix(patch, "+on: push\n") {
		t.Errorf("WorkflowPatch = %q; expected only ci.yml", patch)
	}
	if patch := f.assertFiltered(nil, fileContents{dir + "ci.yml": strings.Repeat("# a\n", maxPatchBytes/4)}).WorkflowPatch; patch != "" {
		t.Errorf("len(WorkflowPatch) = %d for an oversized patch; expected 0", len(patch))
	}
}

func TestFindUnresolvedConflicts(t *testing.T) {
	const conflict = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
	f := newGateFixture(t, fileContents{"a": "a\n", "guide": conflict})
	merge := git.MergeResult{Tree: f.buildTree(f.base, fileContents{"a": conflict}), Conflicts: []string{"a", "guide"}}
	for expected, change := range map[string]fileContents{
		"":      {"a": "ab\n", "new.md": "Title\n=======\n"},
		"a":     {"a": "a\n=======\nb\n"},
		"moved": {"a": deletedFile, "moved": conflict},
	} {
		rejections, err := f.FindUnresolvedConflicts(t.Context(), merge, f.buildTree(merge.Tree, change), []string{f.base})
		requireNoError(t, err)
		got := ""
		for _, rejection := range rejections {
			got += rejection.Path
		}
		if got != expected {
			t.Errorf("FindUnresolvedConflicts(%q) = %q; expected %q", change, got, expected)
		}
	}
}
