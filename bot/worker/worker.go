// Package worker sequences the stages of one step on one task, and holds the task's
// lease throughout. RunIteration lists the stages. Only this package loops over attempts and turns.
package worker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/report"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/issues"
)

// GitHub is the part of the GitHub client that this package uses.
type GitHub interface {
	TokenExpiry() time.Time
	WatchIssue(number int) func(context.Context) (open bool, labels issues.Labels, err error)
	DownloadJobLog(ctx context.Context, jobID int64, w io.Writer) error
	DownloadImages(ctx context.Context, number int, markdown string) ([]issues.Image, error)
}

// Config configures a Worker.
type Config struct {
	Run                          task.WorkflowRun
	Label                        string
	MaxAttempts, MaxRemediations int
	Review                       bool
	Timeout                      time.Duration
	PollInterval                 time.Duration // between checks for withdrawal while the agent works
	ProtectedPaths               []string
}

// Worker performs the steps that task.SelectNextStep selects.
type Worker struct {
	Config     Config
	GitHub     GitHub
	Repository *repository.Handle
	Leases     *lease.Manager
	Inputs     *InputLoader
	Toolset    *Toolset
	Publisher  *publish.Publisher
	Reporter   *report.Reporter
	Console    *console.Console
}

// RunIteration takes a task from its lease to its report. The view is nil if the
// lease was not acquired or the outcome was not saved.
func (w *Worker) RunIteration(ctx context.Context, record journal.Record, s task.Snapshot, work task.Work) (*render.IterationView, error) {
	w.Toolset.Start(ctx)
	workCtx, stopWork := w.newWorkContext(ctx)
	defer stopWork(nil)

	id := lease.NewID()
	record.Journal, s = w.appendIteration(s, id, work.Feedback), w.assignBranch(s)
	record.LatestIteration().PriorCostUSD = work.SpentUSD
	taskLease, err := w.Leases.AcquireForWork(ctx, id, record)
	if err != nil {
		return nil, err
	}
	defer taskLease.Close()
	meter := newMeter(taskLease, stopWork)
	w.Repository.ReserveDiskSpace()
	w.Console.Logf("Working on %s, because %s: %s", s.Journal.Task.DisplayName(), work.Reason, s.Journal.Title)
	w.Console.StartStatusLine(meter.SpentUSD)
	w.watchForWithdrawal(workCtx, stopWork, s)

	var labelled task.Snapshot
	var labelling errgroup.Group
	labelling.Go(func() (err error) {
		labelled, err = w.Reporter.AddWorkingLabel(taskLease.ReportContext(), s)
		return err
	})
	input, workErr := w.Inputs.LoadInput(workCtx, s, work)
	var env environment
	if workErr == nil && input.Start.RemovedCommit == "" {
		env, workErr = w.prepareEnvironment(workCtx, input, meter)
		workErr = w.Inputs.scopeBaseError(s.Journal.BaseBranch, workErr)
	}
	workErr = errors.Join(labelling.Wait(), workErr)

	runner := attemptRunner{
		config: w.Config, repository: w.Repository, console: w.Console, input: input, env: env,
		runCtx: ctx, gitCtx: taskLease.GitContext(), stopWork: stopWork, checkpointer: w.Publisher.NewCheckpointer(taskLease, input.Start, meter.SpentUSD),
	}
	result := newIterationResult(labelled, record.Journal, input)
	if workErr == nil {
		result, workErr = runner.runAttempts(workCtx, result.snapshot)
	}
	if workErr != nil {
		result, workErr = classifyInterruption(result, interruption{
			cause: cmp.Or(runner.checkDiskSpace(), findInterruptionCause(workCtx, meter, workErr)), runCancelled: ctx.Err() != nil,
			budgetReduced: taskLease.BudgetUSD() < s.Policy.MaxBudgetUSD-work.SpentUSD, startTree: input.getTreeWithoutWork(),
			budgetMessage: task.FormatBudgetMessage(work.SpentUSD+meter.SpentUSD(), s.Policy.MaxBudgetUSD),
		})
		result, workErr = w.countTaskError(result, workErr)
	}
	result.outcome.CostUSD = meter.SpentUSD()

	s, err = w.Publisher.PushCandidate(ctx, taskLease, publish.Input{
		Snapshot: result.snapshot, Start: input.Start, Change: result.change, Outcome: result.outcome, Checkpointer: runner.checkpointer,
		RunChecks: func(target validation.Target) (task.ValidationResult, error) {
			target.TaskText = formatTaskText(input.Prompt)
			return env.validator.RunChecks(workCtx, target)
		},
	})
	if errors.Is(err, journal.ErrConcurrentWrite) {
		return w.logExpiredLease(taskLease, s.Journal, meter.SpentUSD()), nil
	} else if err != nil {
		return nil, err
	}

	view, err := w.reportOutcome(taskLease, s, input.Memory, nil)
	return view, cmp.Or(err, workErr)
}

// newMeter returns a meter for the lease's budget that records the spending in the journal as it grows.
func newMeter(taskLease *lease.Lease, stopWork context.CancelCauseFunc) *model.Meter {
	meter := model.NewMeter(taskLease.BudgetUSD())
	meter.BeforeRequest = func(ctx context.Context) error {
		err := taskLease.AuthorizeSpending(ctx, meter.SpentUSD())
		if errors.Is(err, journal.ErrConcurrentWrite) {
			stopWork(err)
		}
		return err
	}
	return meter
}

// newIterationResult returns the result of an iteration that has made no attempt. j ends with that iteration.
func newIterationResult(s task.Snapshot, j task.Journal, input AttemptInput) iterationResult {
	s.Journal = j.Clone()
	it := s.Journal.LatestIteration()
	it.DetectionNotes, it.InputDigest = input.BuildConfig.DetectionLog, computeInputDigest(input.Prompt)
	return iterationResult{snapshot: s}
}

// assignBranch returns s with the title, label and branches that a new iteration uses.
func (w *Worker) assignBranch(s task.Snapshot) task.Snapshot {
	j := &s.Journal
	j.Title, j.Label, j.PlanFile = w.Console.RedactFields(s.ApprovedText().Title), w.Config.Label, w.Console.RedactFields(s.PlanFile)
	if j.Branch == "" {
		j.Branch = j.Task.BuildBranchName(string(j.Title))
	}
	j.BaseBranch = w.Repository.BaseBranch()
	if s.HasOpenPull() {
		j.BaseBranch = s.Pull.BaseBranch
	}
	return s
}

// appendIteration returns s.Journal with its branch assigned, and with a new iteration that has no outcome.
func (w *Worker) appendIteration(s task.Snapshot, id string, feedback []task.Feedback) task.Journal {
	// task.SelectNextStep has found an approval. Read it first: once the journal has an edited plan file, the edit is undetectable.
	approval, _ := s.FindApproval()
	j := w.assignBranch(s).Journal.Clone()
	j.Iterations = append(j.Iterations, task.Iteration{
		ID: id, Run: w.Config.Run, PostedAs: w.Repository.Viewer, ApprovalID: approval.ID, StartedAt: journal.Now(), Feedback: w.Console.RedactFields(feedback),
		Cursor: s.FindCursor(),
	})
	return j
}

// logExpiredLease returns the view of an iteration whose outcome could not be saved.
func (w *Worker) logExpiredLease(taskLease *lease.Lease, j task.Journal, costUSD float64) *render.IterationView {
	w.Console.Logf("The lease on %s expired before its work was saved, so this job publishes nothing.", j.Task.DisplayName())
	j = j.Clone()
	j.LatestIteration().Outcome = &task.Outcome{Status: task.StatusWithdrawn, At: journal.Now(), Reason: "The lease expired.", CostUSD: costUSD}
	return &render.IterationView{Journal: j, RepoURL: w.Repository.Metadata.URL, JournalURL: taskLease.JournalURL()}
}

// reportOutcome pushes any pending commit, reports the saved outcome and releases the lease.
// If earlierErr is not nil, it reports that failure instead.
func (w *Worker) reportOutcome(taskLease *lease.Lease, s task.Snapshot, store *memory.Store, earlierErr error) (*render.IterationView, error) {
	w.Console.SetPhase("Report")
	err := earlierErr
	if err == nil {
		s.Journal, err = w.Publisher.PushPendingCommit(taskLease.ReportContext(), taskLease, s)
	}
	if err == nil {
		s, err = w.Reporter.SyncIssue(taskLease.ReportContext(), report.Input{Snapshot: s, JournalURL: taskLease.JournalURL(), Memory: store})
	}
	view := render.IterationView{Journal: s.Journal, RepoURL: w.Repository.Metadata.URL, JournalURL: taskLease.JournalURL()}
	if err != nil {
		s, view, err = w.Reporter.HandleFailure(taskLease.ReportContext(), report.Input{Snapshot: s, JournalURL: taskLease.JournalURL(), Memory: store}, err)
	}
	return &view, cmp.Or(err, taskLease.Release(s))
}

// PrintDryRun logs the prompt that an iteration would start with.
func (w *Worker) PrintDryRun(ctx context.Context, s task.Snapshot, work task.Work) error {
	s = w.assignBranch(s)
	input, err := w.Inputs.LoadInput(ctx, s, work)
	if err != nil {
		return err
	}
	w.Console.Logf("Dry run. afk would pick %s, because %s, and work on %s with this prompt:\n", s.Journal.Task.DisplayName(), work.Reason, s.Journal.Branch)
	w.Console.Log(w.Console.Redact(input.Prompt.String()))
	return nil
}
