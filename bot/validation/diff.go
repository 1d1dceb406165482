package validation

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/validation/tamper"
)

// LoadTree returns a commit's files.
func LoadTree(ctx context.Context, repo *git.Repo, commit string) (ecosystem.Tree, error) {
	paths, err := repo.ListPaths(ctx, commit)
	return ecosystem.Tree{Paths: paths, Read: func(path string) ([]byte, error) { return repo.ReadObject(commit + ":" + path) }}, err
}

// A treeDiff holds the changes from a target's merge base to its commit.
type treeDiff struct {
	base, head ecosystem.Tree
	changes    []tamper.FileChange
	byPath     map[string]git.Change

	changedByLocation      map[string][]string        // source files
	getUnchangedByLocation func() map[string][]string // test files
	sourcesByLocation      map[string]*testSources    // a cache
}

func loadTreeDiff(ctx context.Context, repo *git.Repo, target Target) (*treeDiff, error) {
	base, baseErr := LoadTree(ctx, repo, target.MergeBase)
	head, headErr := LoadTree(ctx, repo, target.Commit)
	changes, err := repo.DiffTrees(ctx, target.MergeBase, target.Commit)
	return newTreeDiff(base, head, changes), cmp.Or(baseErr, headErr, err)
}

func newTreeDiff(base, head ecosystem.Tree, changes []git.Change) *treeDiff {
	d := &treeDiff{base: base, head: head, byPath: map[string]git.Change{}, sourcesByLocation: map[string]*testSources{}}
	for _, change := range changes {
		d.changes = append(d.changes, tamper.FileChange{Path: change.Path, Added: change.Old.ID == "", Deleted: change.New.ID == ""})
		d.byPath[change.Path] = change
	}
	d.changedByLocation = groupByLocation(slices.Sorted(maps.Keys(d.byPath)), tamper.IsSourceFile)
	d.getUnchangedByLocation = sync.OnceValue(func() map[string][]string {
		return groupByLocation(base.Paths, func(file string) bool { return !d.isChanged(file) && ecosystem.IsTestFile(file) })
	})
	return d
}

func (d *treeDiff) isChanged(file string) bool {
	_, isChanged := d.byPath[file]
	return isChanged
}

// mayAffectSuite reports whether the change may edit a suite: a test file, a package, or a whole runner.
func (d *treeDiff) mayAffectSuite(suite string) bool {
	switch {
	case !strings.ContainsAny(suite, "./"): // a runner that stopped, such as `pytest -x`
		return true
	case d == nil:
		return false
	case ecosystem.IsTestFile(suite):
		return d.isChanged(suite)
	}
	for rest, found := suite, true; found; _, rest, found = strings.Cut(rest, "/") {
		if d.changedByLocation[rest+"/"] != nil {
			return true
		}
	}
	return d.changedByLocation["./"] != nil // the root package's name is unknown
}

// countMentions counts, for each changed file, the words of output that are its path or a position in it.
func (d *treeDiff) countMentions(output []byte) map[string]int {
	counts := map[string]int{}
	for _, word := range strings.FieldsFunc(string(output), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(":(", r) }) {
		for rest, found := word[max(0, len(word)-maxNameBytes):], true; found; _, rest, found = strings.Cut(rest, "/") {
			if d.isChanged(rest) {
				counts[rest]++
				break
			}
		}
	}
	return counts
}

// listChangedSources returns the added and modified source files of the product.
func (d *treeDiff) listChangedSources() (files []string) {
	for _, change := range d.changes {
		if !change.Deleted && !d.byPath[change.Path].New.IsSymlink() && tamper.IsSourceFile(change.Path) &&
			!ecosystem.IsTestOrSupportFile(change.Path) && !ecosystem.IsConfigFile(change.Path) {
			files = append(files, change.Path)
		}
	}
	return files
}

// listDeletedTestFiles returns the deleted test files for which none with the same name or content was added.
func (d *treeDiff) listDeletedTestFiles() (files []string) {
	added := map[string]bool{}
	for _, change := range d.changes {
		if change.Added && ecosystem.IsTestFile(change.Path) {
			added[path.Base(change.Path)], added[d.byPath[change.Path].New.ID] = true, true
		}
	}
	for _, change := range d.changes {
		if change.Deleted && ecosystem.IsTestFile(change.Path) && !added[path.Base(change.Path)] && !added[d.byPath[change.Path].Old.ID] {
			files = append(files, change.Path)
		}
	}
	return files
}
