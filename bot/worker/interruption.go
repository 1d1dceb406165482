package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// TokenMargin is how long before a fixed GitHub token expires the work stops, so that it can still be saved.
const TokenMargin = 2 * time.Minute

var (
	errTokenExpiring = limitExceededError("the GitHub token was about to expire")
	errWithdrawn     = errors.New("the task was withdrawn")
)

// limitExceededError names a time limit that ended the work.
type limitExceededError string

func (e limitExceededError) Error() string { return string(e) }

// budgetExhaustedError is the iteration's budget in US dollars.
type budgetExhaustedError float64

func (e budgetExhaustedError) Error() string {
	return fmt.Sprintf("the budget ($%.2f) was exhausted", float64(e))
}

func isLimitExceeded(err error) bool {
	return errors.As(err, new(limitExceededError)) || errors.As(err, new(budgetExhaustedError))
}

// newWorkContext returns a context that ends after Timeout, or earlier if the GitHub token requires it.
func (w *Worker) newWorkContext(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timeout, cause := w.Config.Timeout, limitExceededError(fmt.Sprintf("`timeout` (%s) was exceeded", w.Config.Timeout))
	if expiry := w.GitHub.TokenExpiry(); !expiry.IsZero() {
		remaining := time.Until(expiry)
		if remaining -= min(remaining/2, TokenMargin); remaining < timeout {
			timeout, cause = remaining, errTokenExpiring
		}
	}
	timer := time.AfterFunc(timeout, func() { cancel(cause) })
	return ctx, func(cause error) { timer.Stop(); cancel(cause) }
}

// watchForWithdrawal calls stop when the issue or its pull request is closed, or the issue loses its label.
func (w *Worker) watchForWithdrawal(ctx context.Context, stop context.CancelCauseFunc, s task.Snapshot) {
	if s.Issue != nil {
		go w.pollIssueState(ctx, stop, s.Issue.Number, s.Issue.Open, s.Issue.Labels.Has(w.Config.Label))
	}
	if s.HasOpenPull() {
		go w.pollIssueState(ctx, stop, s.Pull.Number, true, false)
	}
}

func (w *Worker) pollIssueState(ctx context.Context, stop context.CancelCauseFunc, number int, wasOpen, wasLabelled bool) {
	poll := w.GitHub.WatchIssue(number)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(w.Config.PollInterval):
		}
		if open, labels, err := poll(ctx); err == nil && (wasOpen && !open || wasLabelled && !labels.Has(w.Config.Label)) {
			stop(errWithdrawn)
		}
	}
}

// checkInterruption returns the reason why the work cannot continue, if any.
func (r attemptRunner) checkInterruption(ctx context.Context) error {
	switch meter := r.env.meter; {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case meter.ProviderError() != nil:
		return meter.ProviderError()
	case meter.IsExhausted():
		return budgetExhaustedError(meter.LimitUSD())
	}
	return nil
}

// interruption describes why an iteration ended without an evaluation.
type interruption struct {
	cause         error
	runCancelled  bool
	budgetReduced bool   // by the daily limit
	budgetMessage string // the reason to give if the task's own budget is spent
	startTree     string
}

// findInterruptionCause returns why the work ended with err.
func findInterruptionCause(workCtx context.Context, meter *model.Meter, err error) error {
	switch cause := context.Cause(workCtx); {
	case cause == nil:
		return err
	case isLimitExceeded(cause) && meter.ProviderError() != nil: // the time passed during the proxy's retries
		return meter.ProviderError()
	case errors.Is(cause, errTokenExpiring), isLimitExceeded(cause) && errors.As(err, &task.GlobalError{}):
		return task.MarkGlobal(cause)
	default:
		return cause
	}
}

// countTaskError returns result with err as its task's latest failure. At task.MaxConsecutiveErrors, it asks a maintainer and returns no error.
func (w *Worker) countTaskError(result iterationResult, err error) (iterationResult, error) {
	if !task.IsTaskError(err) {
		return result, err
	}
	j := w.Reporter.RecordFailure(result.snapshot, task.OperationWork, err)
	result.snapshot.Journal, result.outcome.IsTaskError = j, !j.Failure.IsShared
	if j.Failure.IsShared || j.ConsecutiveErrorCount() < task.MaxConsecutiveErrors {
		return result, err
	}
	detail := strings.TrimSpace(err.Error() + "\n" + string(result.outcome.Detail))
	result.outcome = task.Outcome{Status: task.StatusNeedsHuman, Reason: task.ErrorLimitMessage, Detail: task.UntrustedText(detail)}
	return result, nil
}

// classifyInterruption returns result with the outcome for an interruption. The error is nil unless that outcome is task.StatusError.
func classifyInterruption(result iterationResult, i interruption) (iterationResult, error) {
	result.snapshot.Journal = result.snapshot.Journal.Clone()
	j, err := result.snapshot.Journal, i.cause
	it, outcome := j.LatestIteration(), &result.outcome
	setupErr, isSetupErr := errors.AsType[*workspace.SetupError](err)
	switch exceeded, attempted := isLimitExceeded(err), len(it.Attempts) > 0; {
	case errors.Is(err, errWithdrawn):
		*outcome = task.Outcome{Status: task.StatusWithdrawn}
	case i.runCancelled:
		*outcome = task.Outcome{Status: task.StatusNeedsHuman, Reason: "The run was cancelled.", Cancelled: true}
	case errors.As(err, new(budgetExhaustedError)) && !i.budgetReduced:
		*outcome = task.Outcome{Status: task.StatusNeedsHuman, Reason: i.budgetMessage}
	case exceeded && it.LastAttempt().FailureReason != "": // between two attempts
		*outcome = task.Outcome{Status: task.StatusFailed, Reason: err.Error() + " before another attempt."}
	case exceeded && attempted && it.LastAttempt().Tree != i.startTree:
		*outcome = task.Outcome{Status: task.StatusPartial, Reason: err.Error() + "."}
	case errors.As(err, new(budgetExhaustedError)):
		*outcome = task.Outcome{Status: task.StatusLimited, Reason: "The remainder of `daily-budget-usd` was exhausted."}
	case exceeded && attempted && !errors.Is(err, errTokenExpiring):
		it.Attempts[len(it.Attempts)-1].FailureReason = err.Error() + " before any file changed"
		*outcome = task.Outcome{Status: task.StatusFailed, Reason: "Raise `timeout`, or make the task smaller."}
	case exceeded:
		err = fmt.Errorf("%w before the agent could work. Raise `timeout`, or use a token that lasts longer", err)
		*outcome = task.Outcome{Status: task.StatusError, Reason: err.Error()}
	case isSetupErr:
		*outcome = task.Outcome{Status: task.StatusError, Reason: err.Error() + ".", Detail: setupErr.Output}
	default:
		*outcome = task.Outcome{Status: task.StatusError, Reason: err.Error()}
	}
	if outcome.Status != task.StatusError {
		err = nil
	}
	return result, err
}
