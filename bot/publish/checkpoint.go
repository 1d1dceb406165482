package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

const checkpointMessage = "Checkpoint of unpublished work\n"

// Checkpointer pushes one iteration's unpublished work under refs/afk/saved/. Each checkpoint has a
// new ref, because no push is forced; the lease deletes the previous one. It is not safe for concurrent use.
type Checkpointer struct {
	publisher   *Publisher
	lease       Lease
	start       workspace.StartPoint
	getSpentUSD func() float64

	refCount      int
	last          *task.Checkpoint // nil before the first push
	lastCandidate gate.Candidate
	lastBaseTip   string
}

// NewCheckpointer returns a Checkpointer for work on start.
func (p *Publisher) NewCheckpointer(held Lease, start workspace.StartPoint, getSpentUSD func() float64) *Checkpointer {
	return &Checkpointer{publisher: p, lease: held, start: start, getSpentUSD: getSpentUSD}
}

// Save pushes candidate, together with the latest iteration of s, whose last attempt produced it.
func (c *Checkpointer) Save(ctx context.Context, s task.Snapshot, candidate gate.Candidate) error {
	remote, err := c.publisher.readBranches(ctx, s, c.start.MergeBase, 0)
	if err != nil {
		return err
	}
	return c.pushAndRecheck(ctx, s, candidate, remote)
}

// SaveIfChanged is like Save for the result of capture, unless the last checkpoint is current. It reads
// the branches during capture, because a cancelled job has only seconds. The candidate is valid even with an error.
func (c *Checkpointer) SaveIfChanged(ctx context.Context, s task.Snapshot, capture func() (gate.Candidate, error)) (gate.Candidate, error) {
	var remote remoteBranches
	var reading errgroup.Group
	reading.Go(func() (err error) {
		remote, err = c.publisher.readBranches(ctx, s, c.start.MergeBase, 0)
		return err
	})
	candidate, err := capture()
	if err = cmp.Or(err, reading.Wait()); err != nil {
		return candidate, err
	}
	isStale := c.start.IsRebased && c.last == nil || remote.isBaseRewritten && remote.baseTip != c.lastBaseTip && (c.last != nil || c.start.SavedTree != "")
	if !isStale && candidate.GetWorkTree() == cmp.Or(c.lastCandidate.GetWorkTree(), c.start.Tree) {
		return candidate, nil
	}
	return candidate, c.pushAndRecheck(ctx, s, candidate, remote)
}

// pushAndRecheck pushes a checkpoint, and replaces it if the base was force-pushed since remote was read.
func (c *Checkpointer) pushAndRecheck(ctx context.Context, s task.Snapshot, candidate gate.Candidate, remote remoteBranches) error {
	if err := c.pushCheckpoint(ctx, s.Journal, candidate, remote); err != nil || c.lease.IsRunCancelled() {
		return err
	}
	// After a read error the checkpoint is still saved, and the next push reads the base again.
	if remote, _ = c.publisher.readBranches(ctx, s, c.last.Base.Commit, 0); !remote.isBaseRewritten {
		return nil
	}
	return c.pushCheckpoint(ctx, s.Journal, candidate, remote)
}

func (c *Checkpointer) pushCheckpoint(ctx context.Context, j task.Journal, candidate gate.Candidate, remote remoteBranches) error {
	j, update, err := c.commitCheckpoint(ctx, j, candidate, remote)
	if err != nil {
		return err
	}
	j.LatestIteration().Spending = task.NewSpending(c.getSpentUSD())
	if err = c.lease.SaveProgress(ctx, j, update); err == nil {
		c.last, c.lastCandidate, c.lastBaseTip = j.LatestIteration().Checkpoint, candidate, remote.baseTip
	}
	return err
}

// commitCheckpoint commits candidate on the start point or, after a force-push, on the new base. It returns j with that checkpoint.
func (c *Checkpointer) commitCheckpoint(ctx context.Context, j task.Journal, candidate gate.Candidate, remote remoteBranches) (task.Journal, git.RefUpdate, error) {
	repo, start, conflicts := c.publisher.Repository.Git, c.start, candidate.UnresolvedPaths
	j = j.Clone()
	j.BaseBranch = remote.baseBranch
	it, tree := j.LatestIteration(), candidate.GetWorkTree()
	if !it.LastAttempt().CalledDone() { // a conflict without markers is resolved only by an edit or by `done`
		conflicts = slices.Concat(conflicts, slices.DeleteFunc(slices.Clone(start.Conflicts), func(path string) bool {
			return repo.ResolveID(tree+":"+path) != repo.ResolveID(start.Tree+":"+path)
		}))
	}
	commit, err := repo.CreateCommit(ctx, tree, checkpointMessage, start.Parents...)
	if err == nil && remote.isBaseRewritten {
		if start, err = c.publisher.findRebasedStart(ctx, j, start, commit, false); err == nil {
			tree, conflicts = start.Tree, slices.Concat(conflicts, start.Conflicts)
			commit, err = repo.CreateCommit(ctx, tree, checkpointMessage, start.Parents...)
		}
	}
	if len(it.Attempts) > 0 && it.LastAttempt().Tree == candidate.GetWorkTree() && remote.isBaseRewritten {
		attempt := &it.Attempts[len(it.Attempts)-1]
		attempt.Tree, attempt.Validation = tree, nil
	}
	c.refCount++
	it.Checkpoint = &task.Checkpoint{
		Ref: fmt.Sprintf("%s%s/%s-%d", git.SavedRefPrefix, j.Task, it.ID, c.refCount), Base: task.BaseCommit{Branch: j.BaseBranch, Commit: start.MergeBase},
		Conflicts: slices.Compact(slices.Sorted(slices.Values(conflicts))),
	}
	return j, git.RefUpdate{Ref: it.Checkpoint.Ref, Commit: commit}, err
}

// selectFinalCandidate returns the work to save with an outcome that publishes nothing, and whether there is any.
func (c *Checkpointer) selectFinalCandidate(latest gate.Candidate) (gate.Candidate, bool) {
	if latest.GetWorkTree() == "" {
		latest = c.lastCandidate
	}
	if latest.GetWorkTree() == "" {
		latest = gate.Candidate{Tree: c.start.Tree}
	}
	// The last checkpoint has replaced any earlier iteration's, so it must be replaced even by unchanged files.
	return latest, latest.GetWorkTree() != c.start.Tree || c.last != nil || c.start.IsRebased
}

// saveWithCheckpoint saves an outcome that adds nothing to the work branch, and any work as a checkpoint.
// If that push fails, the last checkpoint remains.
func (op *pushOperation) saveWithCheckpoint(outcome task.Outcome) error {
	checkpointer, s := op.input.Checkpointer, op.input.Snapshot
	candidate, hasWork := checkpointer.selectFinalCandidate(op.checkpointCandidate)
	if !hasWork || outcome.Status.IsComplete() {
		return op.saveOutcome(outcome)
	}
	remote, err := op.publisher.readBranches(op.gitCtx, s, checkpointer.start.MergeBase, time.Until(op.retryDeadline))
	if err == nil {
		var update git.RefUpdate
		if remote.isBaseRewritten {
			outcome.RejectedPatch = "" // its context lines are the former base's
		}
		if s.Journal, update, err = checkpointer.commitCheckpoint(op.gitCtx, s.Journal, candidate, remote); err == nil {
			s.Journal, err = op.lease.SaveOutcome(s.Journal, outcome, update)
		}
	}
	if err != nil {
		op.publisher.Console.Logf("The last checkpoint was not saved: %v", err)
		return op.saveOutcome(outcome)
	}
	op.input.Snapshot = s
	return nil
}
