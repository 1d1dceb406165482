package gate

import (
	"bytes"
	"context"
	"slices"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// FindUnresolvedConflicts returns the files of tree that have more conflict markers than
// their versions in parents. merge is the conflicted merge that tree was derived from.
func (g Gate) FindUnresolvedConflicts(ctx context.Context, merge git.MergeResult, tree string, parents []string) ([]task.FileRejection, error) {
	if len(merge.Conflicts) == 0 {
		return nil, nil
	}
	changes, err := g.repo.DiffTrees(ctx, merge.Tree, tree)
	paths := slices.Clone(merge.Conflicts)
	for _, change := range changes {
		paths = append(paths, change.Path) // a conflicted file may have been renamed
	}
	slices.Sort(paths)
	var rejections []task.FileRejection
	for _, path := range slices.Compact(paths) {
		markers := []string{"<<<<<<< ", ">>>>>>> "}
		if slices.Contains(merge.Conflicts, path) {
			markers = append(markers, "=======\n", "=======\r") // in other files this can be a heading underline
		}
		extra := g.countLinesWithPrefix(tree, path, markers)
		for _, parent := range parents {
			extra -= g.countLinesWithPrefix(parent, path, markers)
		}
		if extra > 0 {
			rejections = append(rejections, task.FileRejection{Path: path, Reason: "it still has conflict markers. Resolve each conflict and remove its markers"})
		}
	}
	return rejections, err
}

func (g Gate) countLinesWithPrefix(tree, path string, prefixes []string) (n int) {
	content, _ := g.repo.ReadObject(tree + ":" + path) // a missing file has no markers
	for line := range bytes.Lines(content) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) }) {
			n++
		}
	}
	return n
}
