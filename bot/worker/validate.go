package worker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
)

// validateChange commits the change and runs the checks on that commit. Complete work is also audited and reviewed.
func (r attemptRunner) validateChange(ctx context.Context, j task.Journal, result attemptResult) (attemptResult, error) {
	r.console.SetPhase("Checks")
	attempt := result.attempt
	var validated task.ValidationResult
	change, target, err := publish.CommitChange(ctx, r.repository.Git, j, r.input.Start, result.change, attempt.IsComplete())
	target.TaskText = formatTaskText(r.input.Prompt)
	switch {
	case err != nil:
	case attempt.IsComplete():
		validated, err = r.env.validator.ValidateCommit(ctx, target, func(ctx context.Context, target validation.Target, observed task.ValidationResult) (task.ValidationResult, error) {
			attempt.Validation, result.reachedReview = &observed, true
			return r.reviewChange(ctx, j, target, attempt)
		})
	default:
		validated, err = r.env.validator.RunChecks(ctx, target)
	}
	result.change, result.attempt.Validation = change, &validated
	return result, err
}

// formatTaskText returns all that maintainers have asked for.
func formatTaskText(work prompt.Work) string {
	parts := []string{string(work.Text.Title), string(work.Text.Body)}
	for _, comment := range work.Comments {
		parts = append(parts, comment.Body)
	}
	for _, f := range work.Feedback {
		if f.RequiresReply() {
			parts = append(parts, string(f.Text))
		}
	}
	return strings.Join(parts, "\n")
}

// reviewChange has a second agent review target, if reviews are enabled, and adds the worker's own blocking findings.
func (r attemptRunner) reviewChange(ctx context.Context, j task.Journal, target validation.Target, attempt task.Attempt) (review task.ValidationResult, err error) {
	if r.config.Review {
		turn, runErr := r.runReviewer(ctx, j, target, attempt)
		if runErr != nil {
			turn.AgentError = r.console.Redact(runErr.Error())
		}
		if review = evaluateReview(turn, ctx.Err() != nil); !review.Reviewed {
			err = r.checkInterruption(ctx)
		}
	}
	if slices.ContainsFunc(attempt.AgentReport.Findings, func(f task.Finding) bool { return f.Severity.IsBlocking() }) {
		review.UnverifiedReasons = append(review.UnverifiedReasons, "The agent itself reports a serious defect; see the findings.")
	}
	return review, err
}

func evaluateReview(turn agent.TurnResult, interrupted bool) task.ValidationResult {
	review, finalCall := task.ValidationResult{Findings: turn.Report.Findings}, turn.Report.FinalCall
	if finalCall.Kind == task.FinalCallDone && finalCall.RemainingWork == "" && turn.AgentError == "" {
		review.Reviewed, review.ReviewSummary = true, finalCall.Summary
		return review
	}
	suffix := "."
	if reason := cmp.Or(turn.AgentError, string(finalCall.RemainingWork), string(finalCall.Critique)); reason != "" && !interrupted {
		suffix = ": “" + sanitize.EscapeMarkdownLine(text.Truncate(reason, 500)) + "”"
	}
	review.UnverifiedReasons = []string{"The review did not finish" + suffix}
	return review
}

// runReviewer runs a new agent on a checkout that is then discarded.
func (r attemptRunner) runReviewer(ctx context.Context, j task.Journal, target validation.Target, attempt task.Attempt) (turn agent.TurnResult, err error) {
	if err := r.checkInterruption(ctx); err != nil {
		return turn, err
	}
	repo, work := r.repository.Git, r.input.Prompt
	work.ImagePaths = r.env.imageDescriptions
	review := prompt.Review{
		Task: work.Task, RepositoryInstructions: work.RepositoryInstructions, EarlierIterations: work.EarlierIterations, Feedback: work.Feedback,
		Criteria: attempt.AgentReport.Plan.Criteria, Remediations: attempt.Remediations, Base: target.Base, Validation: *attempt.Validation,
	}
	if review.Diff, review.IsDiffComplete, err = repo.FormatPatch(ctx, target.MergeBase, target.Commit, prompt.MaxDiffBytes); err != nil {
		return turn, err
	}
	// With the base's instruction files, a worker cannot instruct its reviewer.
	tree, err := workspace.RevertInstructionFiles(ctx, repo, target.MergeBase, target.Commit, agent.IsInstructionFile)
	if err != nil {
		return turn, err
	}
	runtime, err := r.startAgent(ctx, j, agent.SessionConfig{Role: rpc.RoleReview}, git.CheckoutSpec{Head: target.Commit, Tree: tree})
	if err != nil {
		return turn, err
	}
	defer runtime.Close()
	return runtime.runTurn(ctx, review.String())
}
