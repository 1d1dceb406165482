package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/queue"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/worker"
)

const (
	maxMaintenanceSteps = 10 // per task and run
	// maxFailedTasks tasks with one kind of failure and no success between them end the run, because the cause is then probably global.
	maxFailedTasks        = 3
	maxLoggedWaitingTasks = 20
)

var errCancelled = errors.New("the run was cancelled")

// Result is the result of a run.
type Result struct {
	Status         task.Status // of the last iteration
	Err            error
	Iterations     []render.IterationView
	Waiting        []render.WaitingTask
	RemainingCount int
	Finished       bool // no task is left to act on
}

// ExitCode returns the highest exit code of the run's iterations.
func (r Result) ExitCode() (code int) {
	if r.Err != nil {
		return task.StatusError.ExitCode()
	}
	for _, view := range r.Iterations {
		code = max(code, view.LatestIteration().Outcome.Status.ExitCode())
	}
	return code
}

// runLoop is the state of one call of Bot.Run.
type runLoop struct {
	bot               *Bot
	options           options.Options
	console           *console.Console
	startedAt         time.Time
	result            Result
	iterationCount    int
	failedTaskCounts  map[task.FailureKind]int
	maintenanceCounts map[task.Key]int
	failedTasks       map[task.Key]bool
}

// Run performs one iteration or, with the `loop` option, as many as there is work for.
func (b *Bot) Run(ctx context.Context) Result {
	r := &runLoop{
		bot: b, options: b.Config.Options, console: b.Config.Console, startedAt: time.Now(), result: Result{Status: task.StatusIdle},
		maintenanceCounts: map[task.Key]int{}, failedTasks: map[task.Key]bool{}, failedTaskCounts: map[task.FailureKind]int{},
	}
	var err error
	for repeat := true; repeat && err == nil; {
		repeat, err = r.runRound(ctx)
		r.rebaseSavedWork(ctx)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errCancelled
	}
	if err != nil {
		r.result.Status, r.result.Err, r.result.Finished = task.StatusError, err, false
	}
	r.console.SetPhase("")
	return r.result
}

// runRound builds the queue, and performs either the maintenance that it needs or
// one iteration. It reports whether another round should follow.
func (r *runLoop) runRound(ctx context.Context) (repeat bool, err error) {
	q, err := r.bot.queues.Build(ctx, r.checkDeadlines())
	if err != nil {
		return false, err
	}
	for ranMaintenance, countBefore := false, r.iterationCount; r.iterationCount == countBefore; {
		e, err := q.Next(ctx, r.isSkipped)
		switch {
		case err != nil:
		case e != nil && !e.NeedsAgent() && r.options.DryRun:
			r.console.Logf("Would update %s: %s.", e.Key.DisplayName(), e.Step.Describe())
		case e != nil && !e.NeedsAgent():
			ranMaintenance, err = true, r.handleStepError(q, e, r.runMaintenanceStep(ctx, e))
		case ranMaintenance: // it may have freed a pull request slot or closed a blocker
			return true, nil
		case e == nil && r.bot.leases.PollHolders(ctx, q.ListedAt): // a job with a lease has ended since
			return true, nil
		case e == nil:
			return false, r.finishIdleRun(q)
		case r.options.DryRun:
			r.result.RemainingCount = q.CountRemaining() + 1
			return false, r.bot.worker.PrintDryRun(ctx, e.Snapshot, e.Step.(task.Work))
		default:
			view, workErr := r.bot.worker.RunIteration(ctx, e.Record, e.Snapshot, e.Step.(task.Work))
			if view != nil {
				r.iterationCount++
				status := r.recordIteration(*view)
				e.Handled = status.IsComplete() || status.RequiresHuman() || status == task.StatusWithdrawn
			}
			err = r.handleStepError(q, e, workErr)
		}
		if err != nil {
			return false, err
		}
	}
	if r.options.Loop && r.iterationCount != r.options.MaxIterations && ctx.Err() == nil {
		return true, nil
	}
	r.countRemainingTasks(ctx, q)
	return false, nil
}

// rebaseSavedWork follows each round, so that it also covers the round's own pushes. An empty queue has no clone.
func (r *runLoop) rebaseSavedWork(ctx context.Context) {
	if r.options.DryRun || r.bot.Repository.Git == nil || ctx.Err() != nil {
		return
	}
	if err := r.bot.worker.Publisher.RebaseSavedWork(ctx, r.bot.leases); err != nil {
		r.console.Logf("Saved work may still be built on a commit that was removed from the base; the next run checks again: %v", err)
	}
}

// checkDeadlines returns a LimitError if another iteration could exceed
// JobTimeout or the GitHub token expires within 2*worker.TokenMargin.
func (r *runLoop) checkDeadlines() error {
	switch timeout, expiry := r.options.Timeout, r.bot.Config.GitHub.TokenExpiry(); {
	case r.iterationCount == 0:
	case time.Since(r.startedAt)+timeout+min(timeout/6, lease.ReportTimeout) > r.options.JobTimeout:
		return task.LimitError("another iteration could exceed job-timeout")
	case !expiry.IsZero() && time.Until(expiry) < 2*worker.TokenMargin:
		return task.LimitError("the GitHub token is about to expire")
	}
	return nil
}

// isSkipped reports whether e is left for a later run.
func (r *runLoop) isSkipped(e *queue.Entry) bool {
	wasWithdrawn := slices.ContainsFunc(r.result.Iterations, func(view render.IterationView) bool {
		return view.Task == e.Key && view.LatestIteration().Outcome.Status == task.StatusWithdrawn
	})
	return r.failedTasks[e.Key] || r.maintenanceCounts[e.Key] >= maxMaintenanceSteps || e.NeedsAgent() && wasWithdrawn // even an explicit task
}

func (r *runLoop) runMaintenanceStep(ctx context.Context, e *queue.Entry) error {
	r.maintenanceCounts[e.Key]++
	view, err := r.bot.worker.ApplyMaintenanceStep(ctx, e.Record, e.Snapshot, e.Step)
	// An earlier run's error that is reported now does not fail this run.
	if view != nil && (err != nil || view.LatestIteration().Outcome.Status != task.StatusError) {
		r.recordIteration(*view)
	}
	return err
}

// recordIteration logs an iteration, adds it to the result and returns its status.
func (r *runLoop) recordIteration(view render.IterationView) task.Status {
	status := view.LatestIteration().Outcome.Status
	r.result.Iterations, r.result.Status = append(r.result.Iterations, view), status
	if status == task.StatusWithdrawn {
		r.result.Status = task.StatusIdle
	}
	r.console.SetPhase("")
	r.console.Log(render.FormatLogLine(view.Journal, *view.LatestIteration()))
	r.bot.Config.OnIteration(view)
	return status
}

// handleStepError records the error of e's step, and returns it only if it must end the run.
func (r *runLoop) handleStepError(q *queue.Queue, e *queue.Entry, err error) error {
	switch {
	case err == nil:
		clear(r.failedTaskCounts)
	case errors.Is(err, git.ErrInMergeQueue):
		r.failedTasks[e.Key], e.Handled = true, false
	case errors.As(err, new(task.LimitError)), errors.Is(err, journal.ErrConcurrentWrite):
		return q.Requeue(e)
	case !task.IsTaskError(err):
		return err
	default:
		r.result.Status, r.result.Err, r.failedTasks[e.Key] = task.StatusError, fmt.Errorf("%s: %w", e.Key.DisplayName(), err), true
		e.Handled = false // it remains, even if no iteration started
		if !e.NeedsAgent() && e.Snapshot.Journal.IsFailing() {
			break // such retries come first in every run, and must not keep other tasks from starting
		}
		kind := task.ClassifyFailure(err)
		if r.failedTaskCounts[kind]++; r.failedTaskCounts[kind] == maxFailedTasks {
			return r.result.Err
		}
	}
	return nil
}

// countRemainingTasks completes the result after the last permitted iteration.
// q predates that iteration, so only a new queue can show that no task is left.
func (r *runLoop) countRemainingTasks(ctx context.Context, q *queue.Queue) {
	r.result.Waiting, r.result.RemainingCount = q.ListWaiting(), q.CountRemaining()
	if q.HasLoadedWork() {
		return
	}
	q, err := r.bot.queues.Build(ctx, nil)
	if err == nil {
		_, err = q.Peek(ctx, nil)
	}
	if err == nil { // an error here does not fail the iteration; the next run reports it
		r.result.Waiting, r.result.RemainingCount = q.ListWaiting(), q.CountRemaining()
		r.result.Finished = r.result.RemainingCount == 0 && q.JournalErr == nil
	}
}

// finishIdleRun completes the result when q has no task that this run may take.
func (r *runLoop) finishIdleRun(q *queue.Queue) error {
	result := &r.result
	result.Waiting, result.RemainingCount = q.ListWaiting(), q.CountRemaining()
	result.Finished = result.RemainingCount == 0 && !r.options.DryRun
	for _, waiting := range result.Waiting[:min(len(result.Waiting), maxLoggedWaitingTasks)] {
		r.console.Logf("%s is waiting: %s.", waiting.Task.DisplayName(), waiting.Reason)
	}
	if omittedCount := len(result.Waiting) - maxLoggedWaitingTasks; omittedCount > 0 {
		r.console.Logf("…and %d more; `afk queue` lists them all.", omittedCount)
	}
	switch {
	case len(result.Iterations) > 0 || cmp.Or(result.Err, q.JournalErr) != nil:
	case q.HasDelayedTask():
		result.Status = task.StatusLimited
	case result.Finished:
		r.console.Logf("Nothing to do.")
	}
	return q.JournalErr
}
