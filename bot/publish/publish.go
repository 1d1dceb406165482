// Package publish commits an iteration's work and pushes it together with the outcome.
package publish

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
)

var errWithdrawn = errors.New("the task was withdrawn")

// GitHub is the part of the GitHub client that a Publisher uses.
type GitHub interface {
	CreateSignedCommit(ctx context.Context, message, tree string, parents []string) (string, error)
	Now() time.Time
}

// Lease is the part of a task's lease that a Publisher uses.
type Lease interface {
	GitContext() context.Context
	IsRunCancelled() bool
	SaveOutcome(j task.Journal, outcome task.Outcome, updates ...git.RefUpdate) (task.Journal, error)
	SaveProgress(ctx context.Context, j task.Journal, updates ...git.RefUpdate) error
}

// Config configures a Publisher.
type Config struct {
	SignCommits      bool
	CloseIssueOnPull bool     // close the issue when the work is complete, rather than on merge
	Reviewers        []string // empty for the user who approved the task, or "none"
}

// Publisher pushes work branches.
type Publisher struct {
	Config     Config
	GitHub     GitHub
	Repository *repository.Handle
	Snapshots  snapshot.Loader
	Console    *console.Console
}

// Input is an iteration's result.
type Input struct {
	Snapshot     task.Snapshot // its journal ends with the iteration
	Start        workspace.StartPoint
	Change       Change
	Outcome      task.Outcome
	Checkpointer *Checkpointer // of this iteration
	// RunChecks validates the change again after it is reapplied to a moved branch.
	RunChecks func(validation.Target) (task.ValidationResult, error)
}

// pushOperation is the state of one call of PushCandidate. It owns its copy of the input.
type pushOperation struct {
	publisher     *Publisher
	lease         Lease
	repo          *git.Repo
	gitCtx        context.Context
	input         Input
	retryDeadline time.Time // for reading the branches during an outage
	// checkpointCandidate is the change on the original start point; reapplying it replaces the one in input.
	checkpointCandidate gate.Candidate
	isBaseRewritten     bool // the base no longer contains input.Start.MergeBase
}

// PushCandidate pushes the change and the outcome atomically, and returns the task's new state.
// If the branch rejects the change, it saves the change elsewhere and records that in the outcome.
// It returns journal.ErrConcurrentWrite if the lease has expired.
func (p *Publisher) PushCandidate(ctx context.Context, held Lease, input Input) (task.Snapshot, error) {
	p.Console.SetPhase("Publish")
	input.Snapshot.Journal = input.Snapshot.Journal.Clone()
	input.Snapshot.Journal.LatestIteration().Checkpoint = input.Checkpointer.last
	input.Outcome = p.completeOutcome(input)
	op := &pushOperation{publisher: p, lease: held, repo: p.Repository.Git, gitCtx: held.GitContext(), input: input, checkpointCandidate: input.Change.Candidate}
	op.retryDeadline = time.Now().Add(lease.ComputeRetryTimeout(*input.Snapshot.Journal.LatestIteration()))
	err := op.pushOrSave(ctx)
	return op.input.Snapshot, err
}

// completeOutcome adds the fields that tell the report what to do.
func (p *Publisher) completeOutcome(input Input) task.Outcome {
	s, outcome := input.Snapshot, input.Outcome
	outcome.Commit, outcome.RejectedPatch = input.Start.BranchTip, task.UntrustedText(input.Change.Candidate.WorkflowPatch)
	if outcome.Status.IsComplete() && !outcome.AnsweredOnly {
		outcome.Reviewers = selectReviewers(p.Config.Reviewers, s)
		// Close it only once, so that an issue that a user reopens stays open.
		outcome.CloseIssue = p.Config.CloseIssueOnPull && s.Issue != nil && (!s.HasOpenPull() || !s.Journal.IsLastPushComplete())
	}
	return outcome
}

func selectReviewers(configured []string, s task.Snapshot) []string {
	approval, _ := s.FindApproval()
	switch {
	case slices.Equal(configured, []string{"none"}):
		return nil
	case len(configured) > 0 || approval.Approver.IsBot || approval.Approver.Login == "":
		return configured
	}
	return []string{approval.Approver.Login}
}

func (op *pushOperation) pushOrSave(ctx context.Context) error {
	err := errWithdrawn
	switch {
	case op.input.Outcome.Status == task.StatusWithdrawn || op.checkWithdrawn(ctx):
	case !op.needsCommit():
		return op.saveWithCheckpoint(op.input.Outcome)
	default:
		err = op.pushWithRetry(ctx)
	}
	switch {
	case err == nil || errors.Is(err, journal.ErrConcurrentWrite):
		return err
	case errors.Is(err, errWithdrawn):
		return op.saveWithCheckpoint(task.Outcome{Status: task.StatusWithdrawn, CostUSD: op.input.Outcome.CostUSD})
	case op.input.Start.RemovedCommit != "":
		outcome := NewRemovedCommitOutcome(op.input.Snapshot.Journal, op.input.Start)
		outcome.CostUSD, outcome.Cancelled = op.input.Outcome.CostUSD, op.input.Outcome.Cancelled
		return op.saveWithCheckpoint(outcome)
	case op.isBaseRewritten || errors.Is(err, errBranchesUnreadable): // the commit may contain a removed one
		return op.saveWithCheckpoint(classifyPushFailure(op.input.Outcome, err))
	}
	return op.saveUnpushedWork(err)
}

func (op *pushOperation) saveOutcome(outcome task.Outcome, updates ...git.RefUpdate) error {
	saved, err := op.lease.SaveOutcome(op.input.Snapshot.Journal, outcome, updates...)
	op.input.Snapshot.Journal = saved
	return err
}

// checkWithdrawn reloads the task. If GitHub does not respond it returns false, so that the work is not lost.
func (op *pushOperation) checkWithdrawn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	before := op.input.Snapshot
	return op.publisher.Snapshots.Load(ctx, &op.input.Snapshot) == nil && op.input.Snapshot.IsWithdrawnSince(before)
}

func (op *pushOperation) needsCommit() bool {
	tree, start, outcome := op.input.Change.Candidate.Tree, op.input.Start, op.input.Outcome
	switch attempt := op.input.Snapshot.Journal.LatestIteration().LastAttempt(); {
	case tree == "" || start.RemovedCommit != "":
		return false
	case outcome.Status == task.StatusError && attempt.IsComplete():
		return false // the next run validates its checkpoint
	case tree == start.Tree && !outcome.Status.HasPull():
		return false // a merge or reapplied work is pushed only by an iteration that makes progress
	case !slices.Equal(start.Parents, []string{start.BranchTip}) || tree != op.repo.ResolveTree(start.BranchTip):
		return true
	}
	// An empty commit records that earlier work is now complete.
	return outcome.Status.IsComplete() && !outcome.AnsweredOnly && !op.input.Snapshot.Journal.IsLastPushComplete()
}

func (op *pushOperation) commitChange(complete bool) (target validation.Target, err error) {
	input := &op.input
	input.Change, target, err = CommitChange(op.gitCtx, op.repo, input.Snapshot.Journal, input.Start, input.Change, complete)
	return target, err
}

// pushChange commits and pushes the change, unless the branch has moved or the base was force-pushed.
func (op *pushOperation) pushChange() error {
	j, start := &op.input.Snapshot.Journal, op.input.Start
	remote, err := op.publisher.readBranches(op.gitCtx, op.input.Snapshot, start.MergeBase, time.Until(op.retryDeadline))
	if err != nil {
		return err
	}
	j.BaseBranch, op.isBaseRewritten = remote.baseBranch, remote.isBaseRewritten
	op.input.Outcome.Base = task.BaseCommit{Branch: j.BaseBranch, Commit: start.MergeBase}
	// A rewound branch would accept the push, which would restore the commits that a user removed.
	if remote.isBaseRewritten || start.BranchTip != "" && remote.branchTip != start.BranchTip {
		return journal.ErrBranchMoved
	}
	target, err := op.commitChange(op.input.Outcome.Status.IsComplete())
	if err == nil {
		*j, err = op.publisher.pushCommit(op.lease, *j, op.input.Outcome, target.Commit)
	}
	return err
}

// pushCommit moves the work branch to commit, and saves outcome in the same push. After an error it returns j unchanged.
func (p *Publisher) pushCommit(held Lease, j task.Journal, outcome task.Outcome, commit string) (_ task.Journal, err error) {
	if p.Config.SignCommits {
		if commit, err = p.signCommit(held.GitContext(), j.Task, commit); err != nil {
			return j, err
		}
	}
	outcome.Commit, outcome.Pushed, outcome.PushedAt = commit, true, p.GitHub.Now()
	saved, err := held.SaveOutcome(j, outcome, git.RefUpdate{Ref: git.BranchRef(j.Branch), Commit: commit})
	if err != nil {
		return j, err
	}
	return saved, nil
}
