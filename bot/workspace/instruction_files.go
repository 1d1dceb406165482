package workspace

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/text"
)

// maxSymlinkCount is the number of symlinks that Linux follows in one path.
const maxSymlinkCount = 40

// importPattern matches `@path`, with which an instruction file includes another file.
var importPattern = text.NewLazyRegexp("(?:^|[^\\w`])@((?:\\\\ |[^\\s#])+)")

// RevertInstructionFiles returns commit's tree with base's version of every path from which an agent CLI loads
// instructions: those that match isInstructionFile, agent configuration directories, and their symlink targets and imports.
func RevertInstructionFiles(ctx context.Context, repo *git.Repo, base, commit string, isInstructionFile func(path string) bool) (string, error) {
	changes, err := repo.DiffTrees(ctx, base, commit)
	if err != nil {
		return "", err
	}
	entries, err := repo.ListEntries(ctx, base)
	if err != nil {
		return "", err
	}
	isLoaded := func(name string) bool { return isInstructionFile(name) || isAgentConfigPath(name) }
	graph := instructionGraph{repo: repo, entries: entries, traversed: map[string]bool{}, loaded: map[string]bool{}, loadedDirs: map[string]bool{}}
	slices.SortFunc(graph.entries, func(a, b git.TreeEntry) int { return strings.Compare(a.Path, b.Path) })
	for _, entry := range entries {
		if isLoaded(entry.Path) {
			graph.addPath(entry.Path, true)
		}
	}
	changes = slices.DeleteFunc(changes, func(change git.Change) bool { return !isLoaded(change.Path) && !graph.containsPath(change.Path) })
	return repo.RevertChanges(ctx, repo.ResolveTree(commit), changes)
}

// isAgentConfigPath reports whether name is in a directory of rules, skills or subagents.
func isAgentConfigPath(name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool {
		return part == ".claude" || part == ".codex" || part == ".agents"
	})
}

// instructionGraph is the set of paths that are reachable from a tree's instruction files.
// It includes paths that do not exist, because a change could create them.
type instructionGraph struct {
	repo       *git.Repo
	entries    []git.TreeEntry // sorted by path
	traversed  map[string]bool // every component that path resolution visited
	loaded     map[string]bool
	loadedDirs map[string]bool
}

func (g instructionGraph) containsPath(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if g.loadedDirs[dir] {
			return true
		}
	}
	return g.traversed[name]
}

// findEntry returns the index of the first entry whose path is not less than name, and whether it is name.
func (g instructionGraph) findEntry(name string) (int, bool) {
	return slices.BinarySearchFunc(g.entries, name, func(e git.TreeEntry, name string) int { return strings.Compare(e.Path, name) })
}

// addPath adds name and its imports. With includeDir, a directory adds all of its files.
func (g instructionGraph) addPath(name string, includeDir bool) {
	target, ok := g.resolveSymlinks(name)
	if !ok {
		return
	}
	index, isFile := g.findEntry(target)
	switch {
	case isFile && !g.loaded[path.Dir(name)+"\x00"+target]:
		g.loaded[path.Dir(name)+"\x00"+target] = true
		content, _ := g.repo.ReadObject(g.entries[index].ID) // a submodule or an oversized file has no imports
		for _, match := range importPattern().FindAllStringSubmatch(string(content), -1) {
			imported := strings.ReplaceAll(match[1], `\ `, " ")
			for _, candidate := range []string{imported, strings.TrimRight(imported, `.,;:!?)]*_"'`)} {
				// A CLI may resolve an import relative to the symlink or to its target.
				linkDir, _ := g.resolveSymlinks(path.Dir(name))
				g.addImport(path.Join(linkDir, candidate))
				g.addImport(path.Join(path.Dir(target), candidate))
			}
		}
	case !isFile && includeDir && !g.loadedDirs[target]:
		g.loadedDirs[target] = true
		for index, _ = g.findEntry(target + "/"); index < len(g.entries) && strings.HasPrefix(g.entries[index].Path, target+"/"); index++ {
			g.addPath(g.entries[index].Path, true)
		}
	}
}

// addImport resolves the directory of name first, so that a cycle through a linked directory terminates.
func (g instructionGraph) addImport(name string) {
	if dir, ok := g.resolveSymlinks(path.Dir(name)); ok {
		g.addPath(path.Join(dir, path.Base(name)), false)
	}
}

// resolveSymlinks returns the real path of name, or false if it is outside the tree or has a cycle.
func (g instructionGraph) resolveSymlinks(name string) (string, bool) {
	resolved, remaining := ".", name
	for linkCount := 0; remaining != ""; {
		var component string
		component, remaining, _ = strings.Cut(remaining, "/")
		next := path.Join(resolved, component)
		if next == ".." {
			return "", false
		}
		g.traversed[next] = true
		index, exists := g.findEntry(next)
		if !exists || !g.entries[index].IsSymlink() {
			resolved = next
			continue
		}
		target, err := g.repo.ReadObject(g.entries[index].ID)
		if linkCount++; err != nil || linkCount > maxSymlinkCount || path.IsAbs(string(target)) {
			return "", false
		}
		remaining = string(target) + "/" + remaining
	}
	return resolved, true
}
