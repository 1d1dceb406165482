package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
)

const maxPatchBytes = 1 << 20

var errBaseRewritten = fmt.Errorf("%w: the base was force-pushed", journal.ErrBranchMoved)

var errPendingCommitStale = errors.New("the branch or the base changed before the saved commit could be pushed")

// saveUnpushedWork saves a change that the branch rejected with cause: under its own ref, or else as a patch.
// If cause is only an error, the outcome is kept with a pending commit, which must be pushed before the report.
func (op *pushOperation) saveUnpushedWork(cause error) error {
	intended, j := op.input.Outcome, op.input.Snapshot.Journal
	outcome := classifyPushFailure(intended, cause)
	isPending := outcome.Status == task.StatusError
	target, err := op.commitChange(isPending && intended.Status.IsComplete())
	if err != nil {
		return err
	}
	patch, err := op.formatPatch()
	if err != nil {
		return err
	}
	patch += outcome.RejectedPatch
	saved := outcome
	switch {
	case isPending:
		saved = intended
		saved.Commit, saved.PendingCommit = op.input.Start.BranchTip, target.Commit
	case errors.Is(cause, git.ErrWorkflowPermission):
		saved.RejectedPatch = patch
	}
	saved.SavedRef = fmt.Sprintf("%s%s/%s", git.SavedRefPrefix, j.Task, j.LatestIteration().ID)
	saved.Base = task.BaseCommit{Branch: j.BaseBranch, Commit: op.input.Start.MergeBase}
	err = op.saveOutcome(saved, git.RefUpdate{Ref: saved.SavedRef, Commit: target.Commit})
	if err == nil || errors.Is(err, journal.ErrConcurrentWrite) {
		return err
	}

	// Without the ref, no later iteration can continue the work.
	outcome.Status = task.StatusNeedsHuman
	if !errors.Is(err, git.ErrSecretDetected) { // never post what push protection rejected
		outcome.RejectedPatch = patch
	}
	return op.saveOutcome(outcome)
}

func (op *pushOperation) formatPatch() (task.UntrustedText, error) {
	patch, complete, err := op.repo.FormatPatch(op.gitCtx, op.input.Start.Parents[0], op.input.Change.Candidate.Tree, maxPatchBytes)
	if !complete {
		patch += "\n[truncated by afk: the patch exceeds 1 MiB]\n"
	}
	return task.UntrustedText(patch), err
}

// PushPendingCommit pushes the latest outcome's pending commit, if it has one, and returns the updated journal.
func (p *Publisher) PushPendingCommit(ctx context.Context, held Lease, s task.Snapshot) (task.Journal, error) {
	j, outcome := s.Journal, *s.Journal.LatestIteration().Outcome
	if outcome.PendingCommit == "" {
		return j, nil
	}
	err := p.checkPendingCommit(ctx, s, outcome)
	if err == nil {
		pushed := outcome
		pushed.SavedRef, pushed.PendingCommit = "", ""
		j, err = p.pushCommit(held, j, pushed, outcome.PendingCommit)
	}
	switch {
	case err == nil || errors.Is(err, journal.ErrConcurrentWrite):
		return j, err
	case errors.Is(err, journal.ErrBranchMoved), errors.Is(err, git.ErrWorkflowPermission): // the next iteration continues from SavedRef
		stale := classifyPushFailure(outcome, errPendingCommitStale)
		stale.At, stale.SavedRef, stale.Base = outcome.At, outcome.SavedRef, outcome.Base
		if errors.Is(err, errBaseRewritten) {
			stale.RejectedPatch = ""
		}
		return held.SaveOutcome(j, stale)
	}
	return j, task.ExplainedError{Explanation: classifyPushFailure(outcome, err).Reason, Cause: err}
}

// checkPendingCommit fetches the pending commit. It returns journal.ErrBranchMoved if the branch
// has moved since validation, or the base was force-pushed.
func (p *Publisher) checkPendingCommit(ctx context.Context, s task.Snapshot, outcome task.Outcome) error {
	repo, branchRef := p.Repository.Git, git.BranchRef(s.Journal.Branch)
	refs := []string{git.OptionalRefPattern(branchRef), git.OptionalRefPattern(outcome.SavedRef)}
	if err := repo.Fetch(ctx, git.DefaultFetchDepth, refs...); err != nil {
		return err
	}
	if repo.ResolveID(branchRef) != outcome.Commit || repo.ResolveID(outcome.SavedRef) != outcome.PendingCommit {
		return journal.ErrBranchMoved
	}
	if base := outcome.Base.Commit; base != "" && repo.ResolveID(base) == "" {
		if err := repo.Fetch(ctx, 1, base); err != nil {
			return err
		}
	}
	remote, err := p.readBranches(ctx, s, outcome.Base.Commit, 0)
	if remote.isBaseRewritten {
		return errBaseRewritten
	} else if err != nil || outcome.Commit == "" {
		return err
	}
	// git needs the history between the two commits to recognise a fast-forward.
	_, err = repo.FindMergeBase(ctx, outcome.Commit, outcome.PendingCommit, refs...)
	return err
}

// classifyPushFailure returns the outcome that replaces intended when the push fails with cause.
func classifyPushFailure(intended task.Outcome, cause error) task.Outcome {
	outcome := task.Outcome{CostUSD: intended.CostUSD, RejectedPatch: intended.RejectedPatch, Detail: task.UntrustedText(cause.Error())}
	branchMoved := errors.Is(cause, errReapplyConflict) || errors.Is(cause, errPushRetryLimit) || errors.Is(cause, errPendingCommitStale)
	switch {
	case branchMoved && intended.Status.RequiresHuman():
		outcome.Status, outcome.Reason, outcome.Detail, outcome.Cancelled = intended.Status, intended.Reason, intended.Detail, intended.Cancelled
	case branchMoved:
		outcome.Status, outcome.Reason, outcome.Detail = task.StatusPartial, cause.Error()+".", ""
	case errors.Is(cause, git.ErrWorkflowPermission):
		outcome.Status, outcome.Reason = task.StatusNeedsHuman, "GitHub rejected the push because the token may not change workflows, although the agent changed none."
	case errors.Is(cause, git.ErrPushRejected):
		outcome.Status = task.StatusError
		outcome.Reason = "The repository's rules rejected the push. Exempt `afk/**` branches from the rule or, if it requires signatures, set `sign-commits: true`."
	default:
		outcome.Status, outcome.Reason = task.StatusError, "afk could not push to the branch."
	}
	return outcome
}
