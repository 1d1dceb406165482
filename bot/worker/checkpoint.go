package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/task"
)

const (
	checkpointInterval = 5 * time.Minute
	// cancelledCaptureTimeout leaves a cancelled job time to publish and report.
	cancelledCaptureTimeout = 1500 * time.Millisecond
)

// startPeriodicCalls calls f every interval, until the returned function is called. That cancels a running call and waits for it.
func startPeriodicCalls(ctx context.Context, interval time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				f(ctx)
			}
		}
	}()
	return func() { cancel(); <-stopped }
}

// appendAttempt returns s with attempt added to its latest iteration.
func appendAttempt(s task.Snapshot, attempt task.Attempt) task.Snapshot {
	s.Journal = s.Journal.Clone()
	it := s.Journal.LatestIteration()
	it.Attempts = append(it.Attempts, attempt)
	return s
}

// checkpointEdits saves the edits in the checkout as unfinished work. The candidate has no tree if they could not be captured.
func (r attemptRunner) checkpointEdits(ctx context.Context, runtime *agentRuntime, s task.Snapshot, attempt task.Attempt) gate.Candidate {
	attempt.AgentReport, attempt.Validation = r.console.RedactFields(runtime.session.GetReport()), nil
	attempt.AgentReport.FinalCall = task.FinalCall{}
	candidate, err := r.checkpointer.SaveIfChanged(ctx, appendAttempt(s, attempt), func() (gate.Candidate, error) {
		return r.env.gate.FilterEdits(ctx, r.input.Start, runtime.checkout)
	})
	r.handleCheckpointError(ctx, err)
	return candidate
}

// checkpointAttempt saves a finished stage, so that a later run need not repeat it.
func (r attemptRunner) checkpointAttempt(s task.Snapshot, result attemptResult) {
	r.handleCheckpointError(r.gitCtx, r.checkpointer.Save(r.gitCtx, appendAttempt(s, result.attempt), result.change.Candidate))
}

// handleCheckpointError stops the work only if the lease was lost; after another error, a later push may succeed.
func (r attemptRunner) handleCheckpointError(ctx context.Context, err error) {
	if errors.Is(err, journal.ErrConcurrentWrite) {
		r.stopWork(err)
	} else if err != nil && ctx.Err() == nil {
		r.console.Logf("No checkpoint was saved: %v", err)
	}
}

// captureCandidate captures all of the checkout's files after a turn. After a signal or on a full disk it first saves
// the edits, and falls back to them; isPartial reports that. A full disk is returned as an error with the candidate.
func (r attemptRunner) captureCandidate(runtime *agentRuntime, s task.Snapshot, attempt task.Attempt) (candidate gate.Candidate, isPartial bool, err error) {
	// Some files block git indefinitely, and the lease must have time left for saving and reporting.
	timeout := min(r.config.Timeout+10*time.Second, lease.ReportTimeout/2)
	diskErr := r.checkDiskSpace()
	if diskErr == nil && r.runCtx.Err() == nil {
		if candidate, err = r.env.gate.FilterChanges(r.runCtx, r.input.Start, runtime.checkout, timeout); err == nil && !candidate.CaptureFailed {
			return candidate, false, nil
		}
		if diskErr = r.checkDiskSpace(); diskErr == nil && r.runCtx.Err() == nil {
			return candidate, false, err
		}
	}
	edits := r.checkpointEdits(r.gitCtx, runtime, s, attempt)
	if r.runCtx.Err() != nil {
		timeout = cancelledCaptureTimeout
	}
	candidate, err = r.env.gate.FilterChanges(r.gitCtx, r.input.Start, runtime.checkout, timeout)
	if (err != nil || candidate.CaptureFailed) && edits.GetWorkTree() != "" {
		return edits, true, diskErr
	}
	return candidate, false, cmp.Or(diskErr, err)
}

// checkDiskSpace attributes a full disk to the task, whose build filled it.
func (r attemptRunner) checkDiskSpace() error {
	if err := r.repository.CheckDiskSpace(); err != nil {
		return task.Error{Cause: err}
	}
	return nil
}

// computeInputDigest identifies what work asks of the agent, so that finished work is not resumed after the request has changed.
func computeInputDigest(work prompt.Work) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", formatTaskText(work))
	for _, f := range work.Feedback {
		if f.Kind != task.FeedbackMergeConflict { // the start point shows whether a conflict remains
			fmt.Fprintf(hash, "%q", f.ID)
		}
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

// findResumedAttempt returns the finished attempt that an earlier run saved, if this iteration need only validate it.
func findResumedAttempt(j task.Journal, input AttemptInput) (attemptResult, bool) {
	start := input.Start
	saved := j.FindResumableAttempt(computeInputDigest(input.Prompt))
	if saved == nil || saved.Tree != start.SavedTree || len(start.Conflicts) > 0 {
		return attemptResult{}, false
	}
	attempt := *saved
	// Only a review costs money, and it applies only to the same files.
	if attempt.Validation != nil && (!attempt.Validation.Reviewed || attempt.Tree != start.Tree) {
		attempt.Validation = nil
	}
	attempt.Tree, attempt.AgentReport.Decisions = start.Tree, nil // reports take decisions from the iteration that made them
	return attemptResult{attempt: attempt, change: publish.Change{Candidate: gate.Candidate{Tree: start.Tree}, FinalCall: attempt.AgentReport.FinalCall}}, true
}
