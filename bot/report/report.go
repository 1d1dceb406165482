// Package report writes a task's recorded state to GitHub and to the memory.
// Each write is made only if it is missing, so any run can repeat an unfinished report.
package report

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// GitHub is the part of the GitHub client that a Reporter uses.
type GitHub interface {
	CreateComment(ctx context.Context, number int, body, marker string) (issues.Comment, error)
	EditComment(ctx context.Context, id int64, body string) error
	CreateReply(ctx context.Context, pull int, firstCommentID int64, body, marker string) (issues.Comment, error)
	CloseIssue(ctx context.Context, number int) error
	AddLabels(ctx context.Context, number int, labels ...string) error
	RemoveLabel(ctx context.Context, number int, label string) error
	FindPull(ctx context.Context, branch string) (issues.Pull, error)
	OpenPull(ctx context.Context, options issues.PullOptions) (issues.Pull, error)
	EditPull(ctx context.Context, number int, title, body string) error
	SetDraft(ctx context.Context, nodeID string, draft bool) error
	RequestReviews(ctx context.Context, number int, loginsOrTeams []string) error
}

// Reporter makes the writes. Its methods return the task's new state, even with an error, and do not modify their input.
type Reporter struct {
	GitHub     GitHub
	Repository *repository.Handle
	Snapshots  snapshot.Loader
	Console    *console.Console
}

// Input is a task whose latest iteration has an outcome.
type Input struct {
	Snapshot   task.Snapshot
	JournalURL string
	Memory     *memory.Store // nil if it has not been fetched
}

// taskWriter writes to one task's issue and pull request, and applies each write to its own copy of the snapshot.
type taskWriter struct {
	reporter   *Reporter
	snapshot   task.Snapshot
	journalURL string
	memory     *memory.Store
}

func (r *Reporter) newTaskWriter(input Input) *taskWriter {
	s := input.Snapshot
	s.Journal = s.Journal.Clone()
	if s.Issue != nil {
		s.Issue = new(*s.Issue)
	}
	if s.Pull != nil {
		s.Pull = new(*s.Pull)
	}
	return &taskWriter{reporter: r, snapshot: s, journalURL: input.JournalURL, memory: input.Memory}
}

// updateTask calls update with a taskWriter for input, and returns the resulting snapshot.
func (r *Reporter) updateTask(input Input, update func(*taskWriter) error) (task.Snapshot, error) {
	w := r.newTaskWriter(input)
	err := update(w)
	return w.snapshot, err
}

func (w *taskWriter) getIteration() *task.Iteration { return w.snapshot.Journal.LatestIteration() }

func (w *taskWriter) buildView() render.IterationView {
	return render.IterationView{Journal: w.snapshot.Journal, RepoURL: w.reporter.Repository.Metadata.URL, JournalURL: w.journalURL}
}

// SyncIssue makes the writes that the latest outcome requires, and marks it as reported.
func (r *Reporter) SyncIssue(ctx context.Context, input Input) (task.Snapshot, error) {
	return r.updateTask(input, func(w *taskWriter) error {
		err := w.writeOutcome(ctx)
		j, it := &w.snapshot.Journal, w.getIteration()
		it.Reported = err == nil
		if it.Reported && j.Failure != nil && (j.Failure.Operation != task.OperationWork || it.Outcome.Status != task.StatusError) {
			j.Failure = nil
		}
		return err
	})
}

func (w *taskWriter) writeOutcome(ctx context.Context) error {
	switch w.getIteration().Outcome.Status {
	case task.StatusWithdrawn:
		return runSteps(ctx, w.reloadSnapshot, w.syncStateLabel)
	case task.StatusLimited:
		return w.syncStateLabel(ctx)
	case task.StatusError:
		return runSteps(ctx, w.upsertPull, w.postErrorOutcome, w.syncStateLabel)
	}
	episodes := buildIterationEpisodes(w.snapshot)
	var group errgroup.Group
	group.Go(func() error { return w.storeEpisodes(ctx, episodes) })
	err := runSteps(ctx, w.upsertPull, w.postReplies, w.postOutcomeComment, w.closeCompletedIssue, w.syncStateLabel)
	return errors.Join(err, group.Wait())
}

// runSteps runs steps in order until one fails.
func runSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *taskWriter) reloadSnapshot(ctx context.Context) error {
	return w.reporter.Snapshots.Load(ctx, &w.snapshot)
}

func (w *taskWriter) closeCompletedIssue(ctx context.Context) error {
	issue := w.snapshot.Issue
	if !w.getIteration().Outcome.CloseIssue || issue == nil || !issue.Open {
		return nil
	}
	return w.reporter.GitHub.CloseIssue(ctx, issue.Number)
}
