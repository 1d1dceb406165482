package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// StartPoint is the state that an iteration's work begins from. Unless RemovedCommit is set, BranchTip
// is an ancestor of Parents, so that any commit on them is a fast-forward of the work branch.
type StartPoint struct {
	Tree          string   // the files that the agent gets
	Conflicts     []string // the paths in Tree with merge conflicts
	Head          string   // a commit of Tree, for the checkout
	Parents       []string // of the commit that afk will create
	BaseTip       string
	BranchTip     string // empty if the work branch does not exist
	MergeBase     string // the base commit that the whole change is compared with
	MergeBaseTree string
	BranchBase    string // the newest base commit that the work branch contains
	SavedTree     string // the files of the unpublished work before it was reapplied; empty if there is none
	IsRebased     bool   // that work was built on a commit that has been removed from the base
	// RemovedCommit is in the work branch, but has been removed from the base. Parents then exclude the branch.
	RemovedCommit string
}

// StartOptions selects a StartPoint.
type StartOptions struct {
	Branch, BaseBranch string
	RestartFromBase    bool   // keep the branch's history but not its files
	AbandonedTip       string // if set, restart only while the branch is at this commit; otherwise a user has continued it
	MergeBaseBranch    bool
	BranchBase         task.BaseCommit // as of afk's last push to the branch
	Saved              task.Checkpoint // unpublished work to reapply
	UnpushedCommit     string          // a local commit to use instead of Saved.Ref
}

// NewStartOptions returns the options for performing work on the task in s.
func NewStartOptions(s task.Snapshot, work task.Work) StartOptions {
	j := s.Journal
	options := StartOptions{Branch: j.Branch, BaseBranch: j.BaseBranch, RestartFromBase: work.RestartFromBase, BranchBase: j.FindBranchBase()}
	options.MergeBaseBranch = slices.ContainsFunc(work.Feedback, func(f task.Feedback) bool { return f.Kind == task.FeedbackMergeConflict })
	last := j.LastConcludedIteration()
	if abandoned := j.FindAbandonedIteration(); abandoned != nil && !s.HasOpenPull() { // a restart may have ended before it changed a file
		options.RestartFromBase, last = true, abandoned
	}
	switch {
	case !options.RestartFromBase:
		options.Saved = j.FindSavedWork()
	case last.Resolution == nil:
		options.AbandonedTip = last.Outcome.Commit
	case s.Pull != nil:
		options.AbandonedTip = s.Pull.HeadCommit
	}
	return options
}

// FetchBase fetches depth commits of baseBranch and of extraRefs, and returns the tip of baseBranch.
func FetchBase(ctx context.Context, repo *git.Repo, baseBranch string, depth int, extraRefs ...string) (string, error) {
	if baseBranch == "" {
		return "", task.MarkGlobal(errors.New("the repository has no commits yet. Push one to its default branch"))
	}
	err := repo.Fetch(ctx, depth, append(extraRefs, git.BranchRef(baseBranch))...)
	if errors.Is(err, git.ErrRefNotFound) {
		return "", task.MarkGlobal(fmt.Errorf("the base branch %s does not exist. Check the `base` option", baseBranch))
	}
	return repo.ResolveID(git.BranchRef(baseBranch)), err
}

// FindStartPoint fetches both branches, and reapplies any unpublished work on top of them.
func FindStartPoint(ctx context.Context, repo *git.Repo, options StartOptions) (StartPoint, error) {
	refs := []string{git.OptionalRefPattern(git.BranchRef(options.Branch))}
	if options.Saved.Ref != "" {
		refs = append(refs, git.OptionalRefPattern(options.Saved.Ref))
	}
	base, err := FetchBase(ctx, repo, options.BaseBranch, git.DefaultFetchDepth, refs...)
	if err != nil {
		return StartPoint{}, err
	}
	start := &StartPoint{
		Tree: repo.ResolveTree(base), Parents: []string{base}, BaseTip: base, MergeBase: base,
		BranchTip: repo.ResolveID(git.BranchRef(options.Branch)),
	}
	builder := startPointBuilder{repo, options, start}
	if start.BranchTip != "" {
		err = builder.applyWorkBranch(ctx)
	}
	if commit := cmp.Or(options.UnpushedCommit, repo.ResolveID(options.Saved.Ref)); err == nil && commit != "" {
		err = builder.reapplyCommit(ctx, commit)
	}
	if err == nil && options.MergeBaseBranch && start.MergeBase != base {
		err = builder.mergeChange(ctx, start.MergeBase, base)
		start.setMergeParent(base)
	}
	start.Head, start.MergeBaseTree = start.Parents[0], repo.ResolveTree(start.MergeBase)
	if err == nil && (len(start.Parents) > 1 || start.Tree != repo.ResolveTree(start.Head)) {
		start.Head, err = repo.CreateCommit(ctx, start.Tree, "The start of this iteration\n", start.Parents...)
	}
	if err != nil {
		return StartPoint{}, err // a partly built one must not replace saved work
	}
	return *start, nil
}

// setMergeParent makes s a merge of the work branch and baseCommit.
func (s *StartPoint) setMergeParent(baseCommit string) {
	s.MergeBase, s.Parents = baseCommit, []string{s.BranchTip, baseCommit}
}

func (s *StartPoint) addConflicts(paths ...string) {
	s.Conflicts = slices.Compact(slices.Sorted(slices.Values(append(s.Conflicts, paths...))))
}

// startPointBuilder updates start, which begins as the base branch's tip.
type startPointBuilder struct {
	repo    *git.Repo
	options StartOptions
	start   *StartPoint
}

func (b startPointBuilder) applyWorkBranch(ctx context.Context) error {
	start := b.start
	mergeBase, err := b.findMergeBase(ctx, start.BaseTip)
	if err == nil || errors.Is(err, git.ErrUnrelatedHistories) {
		if hasRemoved, checkErr := b.hasRemovedCommit(ctx, mergeBase); checkErr != nil {
			return checkErr
		} else if hasRemoved {
			start.RemovedCommit, start.BranchBase = b.options.BranchBase.Commit, b.options.BranchBase.Commit
			return nil
		}
	}
	if start.BranchBase = mergeBase; err != nil || mergeBase == start.BranchTip { // the base contains the whole branch
		return err
	}
	start.MergeBase, start.Parents = mergeBase, []string{start.BranchTip}
	switch restart := b.options.RestartFromBase && cmp.Or(b.options.AbandonedTip, start.BranchTip) == start.BranchTip; {
	case !restart:
		start.Tree = b.repo.ResolveTree(start.BranchTip)
	case mergeBase != start.BaseTip:
		start.setMergeParent(start.BaseTip)
	}
	return nil
}

// reapplyCommit applies an unpublished commit's change. If commit merged the base, so does the start point.
func (b startPointBuilder) reapplyCommit(ctx context.Context, commit string) error {
	b.start.SavedTree = b.repo.ResolveTree(commit)
	defer b.start.addConflicts(b.options.Saved.Conflicts...)
	if isRemoved, err := b.isSavedBaseRemoved(ctx); err != nil {
		return err
	} else if isRemoved {
		return b.rebaseCommit(ctx, commit)
	}
	mergedBase := b.repo.ResolveID(commit + "^2")
	if err := b.applyChange(ctx, commit+"^", commit); err != nil || mergedBase == "" || b.start.Parents[0] != b.start.BranchTip {
		return err
	}
	mergeBase, err := b.findMergeBase(ctx, mergedBase)
	if mergeBase != mergedBase { // otherwise a user has merged it since
		b.start.setMergeParent(mergedBase)
	}
	return err
}

// applyChange merges the difference between from and an unpublished commit into the start point's tree.
func (b startPointBuilder) applyChange(ctx context.Context, from, commit string) error {
	previousTree := b.start.Tree
	if err := b.mergeChange(ctx, from, commit); err != nil {
		return err
	}
	return b.revertFollowedRenames(ctx, previousTree, from, commit)
}

// revertFollowedRenames reverts edits that git moved to a renamed path, because the publish gate
// accepted them only under their original paths. Those paths are restored as conflicts.
func (b startPointBuilder) revertFollowedRenames(ctx context.Context, previousTree, from, commit string) error {
	start := b.start
	accepted, acceptedErr := b.repo.DiffTrees(ctx, b.repo.ResolveTree(from), b.repo.ResolveTree(commit))
	applied, err := b.repo.DiffTrees(ctx, previousTree, start.Tree)
	acceptedPaths := map[string]bool{}
	for _, change := range accepted {
		acceptedPaths[change.Path] = true
	}
	var entries []git.TreeEntry
	for _, change := range applied {
		if !acceptedPaths[change.Path] {
			entries = append(entries, change.Old)
		}
	}
	if err := errors.Join(acceptedErr, err); err != nil || len(entries) == 0 {
		return err
	}
	for _, change := range accepted {
		if change.New.ID != "" && b.repo.ResolveID(start.Tree+":"+change.Path) == "" {
			entries, start.Conflicts = append(entries, change.New), append(start.Conflicts, change.Path)
		}
	}
	start.Tree, err = b.repo.UpdateTree(ctx, start.Tree, entries)
	return err
}

// mergeChange merges the difference between two commits into the start point's tree.
func (b startPointBuilder) mergeChange(ctx context.Context, from, to string) error {
	merged, err := b.repo.MergeTrees(ctx, b.repo.ResolveTree(from), b.start.Tree, b.repo.ResolveTree(to))
	b.start.Tree = merged.Tree
	b.start.addConflicts(merged.Conflicts...)
	return err
}

func (b startPointBuilder) findMergeBase(ctx context.Context, baseCommit string) (string, error) {
	branch, base := b.options.Branch, b.options.BaseBranch
	mergeBase, err := b.repo.FindMergeBase(ctx, b.start.BranchTip, baseCommit, git.BranchRef(branch), git.BranchRef(base))
	if errors.Is(err, git.ErrUnrelatedHistories) {
		err = task.Error{Cause: fmt.Errorf("%w: %s and %s. Delete %[2]s, and afk will restart the task", err, branch, base)}
	}
	return mergeBase, err
}
