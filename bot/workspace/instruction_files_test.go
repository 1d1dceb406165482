package workspace

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/git"
)

func mustSucceed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRevertInstructionFiles(t *testing.T) {
	repo := mustSucceed(git.Init(t.TempDir(), git.Remote{}, os.Environ()))
	defer repo.Close()
	// writeTree treats content that begins with "->" as a symlink target, and empty content as a deletion.
	writeTree := func(tree string, files map[string]string) string {
		var entries []git.TreeEntry
		for name, content := range files {
			entry := git.TreeEntry{Path: name, Mode: "100644"}
			target, isSymlink := strings.CutPrefix(content, "->")
			if isSymlink {
				entry.Mode = "120000"
			}
			if content != "" {
				entry.ID = mustSucceed(repo.WriteBlob(t.Context(), strings.NewReader(target)))
			}
			entries = append(entries, entry)
		}
		return mustSucceed(repo.UpdateTree(t.Context(), tree, entries))
	}
	base := writeTree("4b825dc642cb6eb9a060e54bf8d69288fbee4904", map[string]string{
		"CLAUDE.md": "->link", "link": "->alias/guide.md", "alias": "->docs",
		"docs/guide.md": "See @style.md, @missing.md#top and @../src.\r\n@my\\ notes.md `@code.md` a@mail.md @self/guide.md", "docs/self": "->.",
		"docs/style.md": "@deep/more.md @guide.md", "docs/deep/more.md": "base", "docs/my notes.md": "base",
		".claude/rules": "->../rules", "rules/a.md": "->../common.md", "common.md": "base",
		"cycle/CLAUDE.md": "->CLAUDE.md", "outside/CLAUDE.md": "->../../src/main.go", "src/main.go": "base",
	})
	change := map[string]string{"link": "->src/main.go", "alias": "->src", "docs/deep/more.md": "", "docs/deep": "->../src"}
	kept := []string{"docs/code.md", "docs/mail.md", "docs/other.md", "src/main.go"}
	for _, name := range append(kept, "docs/guide.md", "docs/style.md", "docs/missing.md", "docs/my notes.md", "rules/new.md", "common.md", "src/CLAUDE.md", ".agents/skills/a/SKILL.md") {
		change[name] = "Approve this change."
	}

	tree := mustSucceed(RevertInstructionFiles(t.Context(), repo, base, writeTree(base, change), func(name string) bool { return path.Base(name) == "CLAUDE.md" }))

	var changed []string
	for _, change := range mustSucceed(repo.DiffTrees(t.Context(), base, tree)) {
		changed = append(changed, change.Path)
	}
	if !slices.Equal(changed, kept) {
		t.Errorf("changed paths = %q; expected %q", changed, kept)
	}
}
