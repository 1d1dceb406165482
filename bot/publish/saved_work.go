package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// savedBases maps each task to the base commit of its saved ref.
type savedBases = map[task.Key]task.BaseCommit

// RebaseSavedWork replaces each saved ref that is built on a commit that was removed from its base, unless
// a job holds the task's lease. It makes no API request, and no git request if the ledger lists no saved work.
func (p *Publisher) RebaseSavedWork(ctx context.Context, leases *lease.Manager) error {
	ledger, err := leases.ReadLedger()
	maps.DeleteFunc(ledger.SavedBases, func(key task.Key, _ task.BaseCommit) bool { return ledger.Leases[key].ID != "" })
	if err != nil || len(ledger.SavedBases) == 0 {
		return err
	}
	bases, err := p.selectMovedBases(ctx, ledger.SavedBases)
	if err == nil && len(bases) > 0 {
		bases, err = p.fetchSavedWork(ctx, bases)
	}
	if err != nil {
		return err
	}
	var taskErrors []error
	isContained := map[task.BaseCommit]bool{}
	for _, key := range slices.Sorted(maps.Keys(bases)) {
		base := bases[key]
		if isContained[base] {
			continue
		}
		isRemoved, err := p.isRemovedFromBase(ctx, base)
		if isContained[base] = err == nil && !isRemoved; isRemoved {
			err = p.rebaseSavedRef(ctx, leases, key, base.Branch)
		}
		if err != nil && !errors.Is(err, journal.ErrConcurrentWrite) { // the task's new holder rebases the work
			taskErrors = append(taskErrors, fmt.Errorf("%s: %w", key.DisplayName(), err))
		}
	}
	return errors.Join(taskErrors...)
}

// selectMovedBases returns the bases that are not the tip of their branch, each with the branch's current name.
func (p *Publisher) selectMovedBases(ctx context.Context, bases savedBases) (savedBases, error) {
	branches := []string{p.Repository.BaseBranch()}
	for _, base := range bases {
		branches = append(branches, base.Branch)
	}
	tips, err := p.Repository.Git.ListRemoteBranches(ctx, branches...)
	moved := savedBases{}
	for key, base := range bases {
		if tips[base.Branch] == "" { // it was renamed
			base.Branch = p.Repository.BaseBranch()
		}
		if tip := tips[base.Branch]; tip != "" && tip != base.Commit {
			moved[key] = base
		}
	}
	return moved, err
}

// fetchSavedWork fetches the saved refs and their base branches. It returns bases without the tasks whose ref a user has deleted.
func (p *Publisher) fetchSavedWork(ctx context.Context, bases savedBases) (savedBases, error) {
	repo := p.Repository.Git
	if err := repo.Fetch(ctx, git.DefaultFetchDepth, git.SavedRefPrefix+"*"); err != nil {
		return nil, err
	}
	refs, err := repo.ListRefs(ctx, git.SavedRefPrefix)
	existing, branchRefs := savedBases{}, map[string]bool{}
	for _, ref := range refs {
		key, _, _ := strings.Cut(strings.TrimPrefix(ref, git.SavedRefPrefix), "/")
		if base, isListed := bases[task.Key(key)]; isListed {
			existing[task.Key(key)], branchRefs[git.BranchRef(base.Branch)] = base, true
		}
	}
	if err != nil || len(existing) == 0 {
		return nil, err
	}
	return existing, repo.Fetch(ctx, git.DefaultFetchDepth, slices.Collect(maps.Keys(branchRefs))...)
}

func (p *Publisher) isRemovedFromBase(ctx context.Context, base task.BaseCommit) (bool, error) {
	repo := p.Repository.Git
	if repo.ResolveID(base.Commit) == "" {
		if err := repo.Fetch(ctx, 1, base.Commit); err != nil {
			return false, err
		}
	}
	return workspace.IsRemovedFromBranch(ctx, repo, base.Commit, base.Branch)
}

// rebaseSavedRef replaces the task's saved ref with a checkpoint of the start point that an iteration would get.
func (p *Publisher) rebaseSavedRef(ctx context.Context, leases *lease.Manager, key task.Key, baseBranch string) error {
	repo, journals := p.Repository.Git, p.Repository.Journals
	if err := journals.Fetch(ctx, key); err != nil {
		return err
	}
	record, err := journals.Read(key)
	it := record.FindLiveSavedIteration()
	if err != nil || it == nil {
		return err
	}
	former := it.GetSavedWork()
	start, err := workspace.FindStartPoint(ctx, repo, workspace.StartOptions{
		Branch: record.Branch, BaseBranch: baseBranch, BranchBase: record.FindBranchBase(), Saved: former,
	})
	if err != nil || !start.IsRebased {
		return err
	}
	commit, err := repo.CreateCommit(ctx, start.Tree, checkpointMessage, start.Parents...)
	if err != nil {
		return err
	}
	ref := fmt.Sprintf("%s%s/%s", git.SavedRefPrefix, key, lease.NewID())
	*it = replaceSavedWork(*it, start, task.Checkpoint{Ref: ref, Base: task.BaseCommit{Branch: baseBranch, Commit: start.MergeBase}, Conflicts: start.Conflicts})
	if err = leases.ReplaceSavedRef(ctx, record, former.Ref, git.RefUpdate{Ref: ref, Commit: commit}); err == nil {
		p.Console.Logf("The base was force-pushed, so the saved work on %s was reapplied. It is now at %s.", key.DisplayName(), ref)
	}
	return err
}

// replaceSavedWork returns it with checkpoint, which has start's files, as its only saved work.
func replaceSavedWork(it task.Iteration, start workspace.StartPoint, checkpoint task.Checkpoint) task.Iteration {
	it.Checkpoint, it.Attempts = &checkpoint, slices.Clone(it.Attempts)
	if it.Outcome != nil {
		outcome := *it.Outcome
		if outcome.PendingCommit != "" { // the new commit is not validated
			outcome = classifyPushFailure(outcome, errPendingCommitStale)
		}
		if !it.Reported {
			outcome.RejectedPatch = "" // its context lines are the former base's
		}
		outcome.At, outcome.SavedRef, outcome.PendingCommit = it.Outcome.At, "", ""
		it.Outcome = &outcome
	}
	if it.LastAttempt().Tree == start.SavedTree && (it.Outcome == nil || !it.Outcome.Status.RequiresHuman()) {
		attempt := &it.Attempts[len(it.Attempts)-1] // the next iteration validates it again, without an agent
		attempt.Tree, attempt.Validation = start.Tree, nil
	}
	return it
}
