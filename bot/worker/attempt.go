package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// attemptRunner runs the attempts of one iteration. None of its fields change.
type attemptRunner struct {
	config     Config
	repository *repository.Handle
	console    *console.Console
	runCtx     context.Context // ends on a termination signal
	gitCtx     context.Context // outlives the work, so that an interrupted turn's files are captured
	input      AttemptInput
	env        environment

	stopWork     context.CancelCauseFunc
	checkpointer *publish.Checkpointer
}

// iterationResult is what an iteration would publish if it ended now.
type iterationResult struct {
	snapshot task.Snapshot // its journal's latest iteration has the attempts
	change   publish.Change
	outcome  task.Outcome
}

// attemptResult is an attempt as of its latest turn.
type attemptResult struct {
	attempt       task.Attempt
	change        publish.Change
	evaluation    Evaluation
	reachedReview bool // no check failed
}

// runAttempts runs attempts until one does not fail, up to MaxAttempts. The result is valid even with an error.
func (r attemptRunner) runAttempts(ctx context.Context, s task.Snapshot) (iterationResult, error) {
	result := iterationResult{snapshot: s}
	result.snapshot.Journal = s.Journal.Clone()
	if r.input.Start.RemovedCommit != "" {
		result.outcome = publish.NewRemovedCommitOutcome(s.Journal, r.input.Start)
		return result, nil
	}
	it := result.snapshot.Journal.LatestIteration()
	for number := 1; ; number++ {
		r.console.SetPhase(fmt.Sprintf("Attempt %d", number))
		startedAt, costBefore := journal.Now(), r.env.meter.SpentUSD()
		latest, err := r.runTurns(ctx, result.snapshot)
		attempt := latest.attempt
		attempt.StartedAt, attempt.EndedAt, attempt.CostUSD = startedAt, journal.Now(), r.env.meter.SpentUSD()-costBefore
		attempt.FailureReason = latest.evaluation.FailureReason
		it.Attempts, result.outcome = append(it.Attempts, attempt), latest.evaluation.Outcome

		// An earlier attempt's change is published only as the record of a failure, never as work to continue.
		limitErr := r.checkInterruption(ctx)
		failed := result.outcome.Status == task.StatusFailed || err != nil && isLimitExceeded(limitErr)
		if !failed || attempt.Tree != r.input.Start.Tree || result.change.Candidate.GetWorkTree() == "" {
			result.change = latest.change
		}
		if err != nil || result.outcome.Status != task.StatusFailed || number >= r.config.MaxAttempts {
			return result, err
		}
		r.console.Logf("Attempt %d failed: %s", number, attempt.FailureReason)
		if isLimitExceeded(limitErr) {
			return result, limitErr
		}
	}
}

// runTurns gives the task to a new agent on a clean checkout, and returns the work for remediation while there is
// feedback. Work that an earlier run finished needs an agent only for that. The journal of s has the earlier attempts only.
func (r attemptRunner) runTurns(ctx context.Context, s task.Snapshot) (result attemptResult, err error) {
	result, isResumed := findResumedAttempt(s.Journal, r.input)
	if isResumed = isResumed && len(s.Journal.LatestIteration().Attempts) == 0; !isResumed {
		result = attemptResult{attempt: task.Attempt{Tree: r.input.Start.Tree}}
	} else if result, err = r.resumeAttempt(ctx, s, result); err != nil || !r.needsRemediation(result) {
		return result, err
	}
	runtime, err := r.startAgent(ctx, s.Journal, r.buildWorkerSession(s.Journal), git.CheckoutSpec{Head: r.input.Start.Head, Capturable: true, DeferHistory: true})
	if err != nil {
		return result, err
	}
	defer runtime.Close()
	work := r.input.Prompt
	work.ImagePaths, work.SetupFailure, work.FailedAttempts = r.env.imageDescriptions, runtime.setupFailure, s.Journal.LatestIteration().Attempts
	if isResumed {
		result, err = r.runRemediation(ctx, runtime, s, result, work.String()+"\n\n")
	} else {
		result, err = r.runTurn(ctx, runtime, s, result, work.String())
	}
	for err == nil && r.needsRemediation(result) {
		result, err = r.runRemediation(ctx, runtime, s, result, "")
	}
	return result, err
}

func (r attemptRunner) needsRemediation(result attemptResult) bool {
	return len(result.evaluation.Feedback) > 0 && len(result.attempt.Remediations) < r.config.MaxRemediations
}

// runRemediation returns the feedback of previous to the agent, after preamble.
func (r attemptRunner) runRemediation(ctx context.Context, runtime *agentRuntime, s task.Snapshot, previous attemptResult, preamble string) (attemptResult, error) {
	feedback, index := previous.evaluation.Feedback, len(previous.attempt.Remediations)
	r.console.SetPhase(fmt.Sprintf("Remediation %d", index+1))
	previous.attempt.Remediations = append(slices.Clip(previous.attempt.Remediations), task.Remediation{At: journal.Now(), Failures: summarizeFeedback(feedback)})
	result, err := r.runTurn(ctx, runtime, s, previous, preamble+prompt.BuildRemediation(feedback))
	attempt := &result.attempt
	attempt.Remediations[index].FixSummary = attempt.AgentReport.FinalCall.Summary
	attempt.Remediations[index].Passed = err == nil && attempt.Validation != nil && len(attempt.Validation.BlockingFailures()) == 0
	return result, err
}

// resumeAttempt evaluates an attempt that an earlier run's agent finished.
func (r attemptRunner) resumeAttempt(ctx context.Context, s task.Snapshot, result attemptResult) (_ attemptResult, err error) {
	r.console.Logf("Resuming the finished work of an earlier run.")
	attempt := &result.attempt
	if attempt.Files, attempt.OmittedFileCount, err = publish.ListChangedFiles(r.gitCtx, r.repository.Git, r.input.Start.MergeBase, attempt.Tree); err != nil {
		return result, err
	}
	return r.evaluateAttempt(ctx, s, result, nil)
}

func (r attemptRunner) buildWorkerSession(j task.Journal) agent.SessionConfig {
	failedAttempts := listFailedAttempts(j)
	config := agent.SessionConfig{Role: rpc.RoleWork, CheckPlan: func(plan task.Plan) error { return checkPlan(plan, failedAttempts, r.input.Memory) }}
	if len(j.LatestIteration().Attempts) == 0 { // a failed attempt invalidates the earlier plan
		config.AcceptedPlan = r.input.Prompt.Plan
	}
	for _, f := range r.input.Prompt.Feedback {
		if f.RequiresReply() {
			config.FeedbackIDs = append(config.FeedbackIDs, f.ID)
		}
	}
	return config
}

// runTurn runs the agent once, captures its files even if it was interrupted, and evaluates them.
func (r attemptRunner) runTurn(ctx context.Context, runtime *agentRuntime, s task.Snapshot, previous attemptResult, message string) (attemptResult, error) {
	stopCheckpoints := startPeriodicCalls(ctx, checkpointInterval, func(ctx context.Context) { r.checkpointEdits(ctx, runtime, s, previous.attempt) })
	turn, runErr := runtime.runTurn(ctx, message)
	stopCheckpoints()
	result, err := r.captureChange(runtime, s, recordTurn(previous.attempt, turn, r.input.Prompt.Plan), previous.change)
	if err != nil {
		return result, err
	}
	// A turn that made its final call counts even if it used the last of the budget.
	if err := r.checkInterruption(ctx); err != nil && (ctx.Err() != nil || turn.Report.FinalCall.Kind == task.FinalCallNone) {
		return result, err
	}
	if runErr != nil {
		return result, runErr
	}
	return r.evaluateAttempt(ctx, s, result, previous.attempt.RejectedFiles)
}

// evaluateAttempt classifies the attempt's latest turn and, if necessary, validates it.
func (r attemptRunner) evaluateAttempt(ctx context.Context, s task.Snapshot, result attemptResult, previousRejections []task.FileRejection) (attemptResult, error) {
	evaluation, err := ClassifyTurn(result.attempt, TurnContext{Snapshot: s, Start: r.input.Start, PreviousRejections: previousRejections})
	if evaluation != nil {
		result.evaluation = *evaluation
	}
	if evaluation != nil || err != nil {
		return result, err
	}
	if result.attempt.Validation == nil {
		r.checkpointAttempt(s, result)
		if result, err = r.validateChange(ctx, s.Journal, result); err != nil {
			return r.evaluateInterruptedValidation(ctx, result, err)
		}
	}
	if result.evaluation = EvaluateTurn(result.attempt); result.evaluation.FailureReason == "" {
		return result, nil
	}
	if err := r.checkDiskSpace(); err != nil { // the change is not the cause of the failure
		result.evaluation, result.attempt.Validation = Evaluation{}, nil
		return result, err
	}
	if result.attempt.Validation.Reviewed {
		r.checkpointAttempt(s, result)
	}
	return result, nil
}

// evaluateInterruptedValidation makes a draft of work that passed its checks before a limit ended its review. Otherwise it returns err.
func (r attemptRunner) evaluateInterruptedValidation(ctx context.Context, result attemptResult, err error) (attemptResult, error) {
	limitErr := r.checkInterruption(ctx)
	if !result.reachedReview || !isLimitExceeded(limitErr) || len(result.attempt.Validation.BlockingFailures()) > 0 {
		return result, err
	}
	validated := *result.attempt.Validation
	validated.UnverifiedReasons = append(slices.Clip(validated.UnverifiedReasons), "Validation stopped after the checks, because "+limitErr.Error()+".")
	result.attempt.Validation, result.evaluation = &validated, *newEvaluation(task.StatusDraft, "")
	return result, nil
}

// recordTurn returns attempt with the agent's report from turn.
func recordTurn(attempt task.Attempt, turn agent.TurnResult, earlierPlan *task.Plan) task.Attempt {
	attempt.AgentReport, attempt.CrashOutput = turn.Report, task.UntrustedText(turn.AgentError)
	attempt.PlanReused = turn.Report.Plan != nil && earlierPlan != nil && turn.Report.Plan.At.Equal(earlierPlan.At)
	for _, host := range workspace.ConvertBlockedHosts(turn.BlockedHosts) {
		if !slices.Contains(attempt.BlockedHosts, host) {
			attempt.BlockedHosts = append(attempt.BlockedHosts, host)
		}
	}
	return attempt
}

// captureChange passes the checkout's files through the publish gate. If they are unreadable, the previous change remains.
func (r attemptRunner) captureChange(runtime *agentRuntime, s task.Snapshot, attempt task.Attempt, previous publish.Change) (attemptResult, error) {
	result := attemptResult{attempt: attempt, change: previous}
	candidate, isPartial, err := r.captureCandidate(runtime, s, attempt)
	captured := &result.attempt
	if isPartial { // the agent's final call describes files that are missing
		captured.AgentReport.FinalCall = task.FinalCall{}
	}
	if err == nil || !candidate.CaptureFailed {
		captured.RejectedFiles = r.console.RedactFields(candidate.Rejections)
	}
	if tree := candidate.GetWorkTree(); tree != "" {
		var listErr error
		captured.Tree, result.change = tree, publish.Change{Candidate: candidate, FinalCall: captured.AgentReport.FinalCall}
		captured.Files, captured.OmittedFileCount, listErr = publish.ListChangedFiles(r.gitCtx, r.repository.Git, r.input.Start.MergeBase, tree)
		err = cmp.Or(err, listErr)
	} else if err != nil {
		captured.AgentReport.FinalCall = task.FinalCall{}
	}
	// An unchanged tree keeps its failures, so that an agent cannot retry for a more lenient review.
	if captured.Validation != nil && (captured.Tree != attempt.Tree || !captured.Validation.HasTreeFailures()) {
		captured.Validation = nil
	}
	return result, err
}
