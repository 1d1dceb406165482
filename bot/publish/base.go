package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

var errBranchesUnreadable = errors.New("afk could not check that the base branch was not force-pushed")

// remoteBranches is the state of a task's two branches on GitHub. It is read before every push of project files.
type remoteBranches struct {
	baseBranch, baseTip string // baseBranch differs from the journal's after a rename
	branchTip           string
	isBaseRewritten     bool // the base no longer contains the commit that the work is built on
}

// readBranches reads the branches of s, whose work is built on mergeBase. It retries during an outage for retryTimeout.
func (p *Publisher) readBranches(ctx context.Context, s task.Snapshot, mergeBase string, retryTimeout time.Duration) (remote remoteBranches, err error) {
	err = journal.RetryRead(ctx, retryTimeout, func() (err error) {
		if remote, err = p.listBranches(ctx, s); err != nil || remote.baseTip == "" || mergeBase == "" {
			return err
		}
		repo, ref := p.Repository.Git, git.BranchRef(remote.baseBranch)
		if repo.ResolveID(ref) != remote.baseTip { // with the remote's tip, a push also sends only new objects
			if err := repo.Fetch(ctx, git.DefaultFetchDepth, ref); err != nil {
				return err
			}
		}
		remote.isBaseRewritten, err = workspace.IsRemovedFromBranch(ctx, repo, mergeBase, remote.baseBranch)
		return err
	})
	if err != nil {
		return remoteBranches{}, fmt.Errorf("%w: %w", errBranchesUnreadable, err)
	}
	return remote, nil
}

// listBranches returns the branches' tips. If the base branch is missing, it asks GitHub for its new name.
func (p *Publisher) listBranches(ctx context.Context, s task.Snapshot) (remoteBranches, error) {
	base, branch := s.Journal.BaseBranch, s.Journal.Branch
	tips, err := p.Repository.Git.ListRemoteBranches(ctx, base, branch)
	if err == nil && tips[base] == "" {
		if base, err = p.loadBaseBranch(ctx, s); err == nil {
			tips, err = p.Repository.Git.ListRemoteBranches(ctx, base, branch)
		}
	}
	return remoteBranches{baseBranch: base, baseTip: tips[base], branchTip: tips[branch]}, err
}

func (p *Publisher) loadBaseBranch(ctx context.Context, s task.Snapshot) (string, error) {
	if !s.HasOpenPull() {
		return p.Repository.LoadBaseBranch(ctx)
	}
	if err := p.Snapshots.Load(ctx, &s); err != nil || s.Pull == nil {
		return s.Journal.BaseBranch, err
	}
	return s.Pull.BaseBranch, nil // GitHub retargets pull requests on a rename
}

// FollowBaseRename returns s with the current name of its base branch, for a report that has yet to open the pull request.
func (p *Publisher) FollowBaseRename(ctx context.Context, s task.Snapshot) (task.Snapshot, error) {
	if s.HasOpenPull() || s.Journal.BaseBranch == p.Repository.BaseBranch() {
		return s, nil
	}
	remote, err := p.readBranches(ctx, s, "", 0)
	if err == nil {
		s.Journal.BaseBranch = remote.baseBranch
	}
	return s, err
}

// findRebasedStart returns the current start point with the change of commit, which is built on start.
func (p *Publisher) findRebasedStart(ctx context.Context, j task.Journal, start workspace.StartPoint, commit string, mergeBaseBranch bool) (workspace.StartPoint, error) {
	return workspace.FindStartPoint(ctx, p.Repository.Git, workspace.StartOptions{
		Branch: j.Branch, BaseBranch: j.BaseBranch, MergeBaseBranch: mergeBaseBranch, UnpushedCommit: commit,
		BranchBase: task.BaseCommit{Branch: j.BaseBranch, Commit: start.BranchBase},
		Saved:      task.Checkpoint{Base: task.BaseCommit{Branch: j.BaseBranch, Commit: start.MergeBase}},
	})
}

// NewRemovedCommitOutcome returns the outcome for a start point that has a RemovedCommit.
func NewRemovedCommitOutcome(j task.Journal, start workspace.StartPoint) task.Outcome {
	return task.Outcome{
		Status: task.StatusNeedsHuman,
		Reason: "The base branch was force-pushed, and the work branch still contains a commit that was removed. Do not merge it. " +
			"afk never force-pushes, so it adds nothing to that branch until you rebase or delete it.",
		Detail: task.UntrustedText(fmt.Sprintf("git rebase --onto origin/%s %s %s", j.BaseBranch, start.RemovedCommit, j.Branch)),
	}
}
