package workspace

import (
	"context"
	"errors"
	"slices"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// IsRemovedFromBranch reports whether branch, as last fetched, does not contain commit.
func IsRemovedFromBranch(ctx context.Context, repo *git.Repo, commit, branch string) (bool, error) {
	ref := git.BranchRef(branch)
	if repo.ResolveID(ref) == commit {
		return false, nil
	}
	mergeBase, err := repo.FindMergeBase(ctx, commit, ref, ref)
	if errors.Is(err, git.ErrUnrelatedHistories) {
		return true, nil
	}
	return err == nil && mergeBase != commit, err
}

// wasRemoved reports whether a force-push removed former, a local commit, from the base branch.
func (b startPointBuilder) wasRemoved(ctx context.Context, former task.BaseCommit) (bool, error) {
	isRemoved, err := IsRemovedFromBranch(ctx, b.repo, former.Commit, b.options.BaseBranch)
	if !isRemoved || former.Branch == b.options.BaseBranch {
		return isRemoved, err
	}
	// If the former base branch still exists, it was not renamed: the work has a different base now.
	tips, err := b.repo.ListRemoteBranches(ctx, former.Branch)
	return err == nil && len(tips) == 0, err
}

// hasRemovedCommit reports whether the work branch is built on a commit that was removed from the base.
// findMergeBase must have fetched the history between the two.
func (b startPointBuilder) hasRemovedCommit(ctx context.Context, mergeBase string) (bool, error) {
	former := b.options.BranchBase
	if former.Commit == mergeBase || b.repo.ResolveID(former.Commit) == "" {
		return false, nil
	}
	commits, err := b.repo.ListCommitsBetween(ctx, b.start.BaseTip, b.start.BranchTip)
	if err != nil || !slices.Contains(commits, former.Commit) {
		return false, err
	}
	return b.wasRemoved(ctx, former)
}

// isSavedBaseRemoved reports whether the unpublished work is built on a commit that was removed from the base.
func (b startPointBuilder) isSavedBaseRemoved(ctx context.Context) (bool, error) {
	former := b.options.Saved.Base
	if former.Commit == "" || former.Commit == b.start.MergeBase {
		return false, nil
	}
	if b.repo.ResolveID(former.Commit) == "" {
		if err := b.repo.Fetch(ctx, 1, former.Commit); err != nil {
			return false, err
		}
	}
	return b.wasRemoved(ctx, former)
}

// rebaseCommit applies the change of an unpublished commit whose base was force-pushed, without any content of the former base.
func (b startPointBuilder) rebaseCommit(ctx context.Context, commit string) error {
	start, formerBase, from := b.start, b.options.Saved.Base.Commit, commit+"^"
	start.IsRebased = true
	switch isMerge := b.repo.ResolveID(commit+"^2") != ""; {
	case start.Parents[0] != start.BranchTip: // the start point has none of the branch's work
		from = formerBase
	case isMerge && b.repo.ResolveID(from) == start.BranchTip: // commit has all of the branch's work
		from, start.Tree = formerBase, b.repo.ResolveTree(start.BaseTip)
		b.setBaseAsMergeParent()
	case isMerge: // the difference from its first parent would include the former base's changes
		from = formerBase
		if err := b.mergeChange(ctx, start.MergeBase, start.BaseTip); err != nil {
			return err
		}
		b.setBaseAsMergeParent()
	}
	previousTree := start.Tree
	if err := b.applyChange(ctx, from, commit); err != nil {
		return err
	}
	return b.revertRemovedContent(ctx, previousTree)
}

func (b startPointBuilder) setBaseAsMergeParent() {
	if b.start.MergeBase != b.start.BaseTip {
		b.start.setMergeParent(b.start.BaseTip)
	}
}

// revertRemovedContent reverts each path through which the former base's content would return: a conflict in
// a file that differs between the bases, or a copy of a file that the base no longer has. They become conflicts.
func (b startPointBuilder) revertRemovedContent(ctx context.Context, previousTree string) error {
	start := b.start
	rewritten, rewrittenErr := b.repo.DiffTrees(ctx, b.repo.ResolveTree(b.options.Saved.Base.Commit), b.repo.ResolveTree(start.BaseTip))
	applied, err := b.repo.DiffTrees(ctx, previousTree, start.Tree)
	if err := errors.Join(rewrittenErr, err); err != nil {
		return err
	}
	rewrittenPaths, removedBlobs, conflicts := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, change := range rewritten {
		_, size, _ := b.repo.StatObject(change.Old.ID) // an absent side has no size
		rewrittenPaths[change.Path], removedBlobs[change.Old.ID] = true, size > 0
	}
	for _, path := range start.Conflicts {
		conflicts[path] = true
	}
	// git puts a renamed or displaced file's conflict at a path that the former base does not have.
	isNewPath := func(path string) bool { return b.repo.ResolveID(b.options.Saved.Base.Commit+":"+path) == "" }
	reverted := slices.DeleteFunc(applied, func(c git.Change) bool {
		return !removedBlobs[c.New.ID] && (!conflicts[c.Path] || !rewrittenPaths[c.Path] && !isNewPath(c.Path))
	})
	for _, change := range reverted {
		start.addConflicts(change.Path)
	}
	start.Tree, err = b.repo.RevertChanges(ctx, start.Tree, reverted)
	return err
}
