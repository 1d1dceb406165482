package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
)

// maxReapplyCount limits how often the change is reapplied to a moving branch.
const maxReapplyCount = 3

// After these errors, the next iteration continues from the saved work.
var (
	errReapplyConflict = errors.New("the work conflicts with new commits on the branch")
	errPushRetryLimit  = errors.New("the push retry limit was reached")
)

var errRemovedCommit = errors.New("the work branch contains a commit that was removed from the base")

// pushWithRetry pushes the change, and reapplies it whenever a branch has moved.
func (op *pushOperation) pushWithRetry(ctx context.Context) error {
	baseMerged := false
	for reapplyCount := 0; ; reapplyCount++ {
		err := op.pushChange()
		// GitHub treats a branch with older workflows than the base as a change to them.
		needsBaseMerge := errors.Is(err, git.ErrWorkflowPermission) && !baseMerged
		switch {
		case !needsBaseMerge && !errors.Is(err, journal.ErrBranchMoved):
			return err
		case reapplyCount == maxReapplyCount:
			return fmt.Errorf("%w: branch %s moved %d times", errPushRetryLimit, op.input.Snapshot.Journal.Branch, reapplyCount+1)
		}
		baseMerged = baseMerged || needsBaseMerge
		switch reapplyErr := op.reapplyChange(needsBaseMerge); {
		case op.checkWithdrawn(ctx): // the checks can take long
			return errWithdrawn
		case reapplyErr != nil && needsBaseMerge && !op.isBaseRewritten && op.input.Start.BranchTip != "": // the next iteration's push would fail the same way
			return err
		case reapplyErr != nil:
			return reapplyErr
		}
	}
}

// reapplyChange applies the change to the branch's current tip, as the next iteration would, and validates it there.
func (op *pushOperation) reapplyChange(mergeBaseBranch bool) error {
	input, j := &op.input, op.input.Snapshot.Journal
	target, err := op.commitChange(input.Outcome.Status.IsComplete())
	if err != nil {
		return err
	}
	start, err := op.publisher.findRebasedStart(op.gitCtx, j, input.Start, target.Commit, mergeBaseBranch)
	if err != nil {
		return err
	}
	if op.isBaseRewritten = op.isBaseRewritten || start.IsRebased; op.isBaseRewritten {
		input.Outcome.RejectedPatch = "" // its context lines are the former base's
	}
	switch {
	case start.RemovedCommit != "":
		input.Start = start
		return errRemovedCommit
	case len(start.Conflicts) > 0:
		return errReapplyConflict
	}
	input.Start, input.Change.Candidate.Tree, input.Change.commit = start, start.Tree, ""
	attempts := j.LatestIteration().Attempts
	attempt := &attempts[len(attempts)-1]
	if attempt.Tree = start.Tree; attempt.Validation != nil {
		attempt.Validation = new(op.rerunChecks(*attempt.Validation))
		if input.Outcome.Status == task.StatusReady && !attempt.Validation.IsVerified() {
			input.Outcome.Status = task.StatusDraft
		}
	}
	attempt.Files, attempt.OmittedFileCount, err = ListChangedFiles(op.gitCtx, op.repo, start.MergeBase, start.Tree)
	return err
}

// rerunChecks returns result with the check results of the reapplied change.
func (op *pushOperation) rerunChecks(result task.ValidationResult) task.ValidationResult {
	op.publisher.Console.Logf("The branch has new commits, so the checks run again on top of them.")
	var rerun task.ValidationResult
	target, err := op.commitChange(op.input.Outcome.Status.IsComplete())
	if err == nil {
		rerun, err = op.input.RunChecks(target)
	}
	if err != nil {
		rerun.UnverifiedReasons = append(rerun.UnverifiedReasons, "The branch has new commits, and the checks did not finish on top of them.")
	}
	result.Checks, result.DeferredSteps = rerun.Checks, rerun.DeferredSteps
	for _, reason := range rerun.UnverifiedReasons {
		if !slices.Contains(result.UnverifiedReasons, reason) {
			result.UnverifiedReasons = append(slices.Clip(result.UnverifiedReasons), reason)
		}
	}
	return result
}
