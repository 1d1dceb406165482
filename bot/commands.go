package bot

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/check"
	"github.com/afk/afk/bot/doctor"
	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/queue"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/report"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// ListQueue loads every task, and returns them in the order that runs would take them.
func (b *Bot) ListQueue(ctx context.Context) ([]*queue.Entry, error) { return b.queues.ListAll(ctx) }

// CreateLabels creates afk's missing labels, and returns their names.
func (b *Bot) CreateLabels(ctx context.Context) ([]string, error) {
	// This distinguishes a missing repository from a missing label.
	if err := b.Repository.LoadMetadata(ctx); err != nil {
		return nil, err
	}
	return report.CreateLabels(ctx, b.Config.GitHub, b.Config.Options.Label)
}

// Diagnose checks everything that a run needs. githubErr says why Config.GitHub is nil, if it is.
func (b *Bot) Diagnose(ctx context.Context, githubErr error) ([]doctor.Diagnosis, error) {
	c := b.Config
	d := doctor.Doctor{
		Options: c.Options, GitHub: c.GitHub, Repository: b.Repository,
		Inputs: b.worker.Inputs, Toolset: b.worker.Toolset, Console: c.Console,
	}
	return d.Run(ctx, githubErr)
}

// CheckWorkTree validates the working tree of a local clone.
func (b *Bot) CheckWorkTree(ctx context.Context, request check.Request) (render.CheckReport, error) {
	return check.Run(ctx, b.worker, request)
}

// InteractiveTask is the task selected for a developer's own session.
type InteractiveTask struct {
	Candidate local.TaskCandidate
	Prompt    *prompt.Work         // nil if no task is available
	Waiting   []render.WaitingTask // set if Prompt is nil
}

// SelectInteractiveTask selects among all open issues, labelled or not. It acquires no lease and writes nothing to GitHub.
func (b *Bot) SelectInteractiveTask(ctx context.Context, getSkipReason func(local.TaskCandidate) string) (InteractiveTask, error) {
	builder := *b.queues
	builder.Config.IncludeUnlabeled = true
	q, err := builder.Build(ctx, nil)
	if err != nil {
		return InteractiveTask{}, err
	}
	entry, candidate, err := q.SelectInteractiveTask(ctx, getSkipReason)
	if entry == nil {
		return InteractiveTask{Waiting: q.ListWaiting()}, err
	}
	work, err := b.worker.Inputs.LoadInteractivePrompt(ctx, entry.Snapshot)
	return InteractiveTask{Candidate: candidate, Prompt: work}, err
}

// ListIterationViews returns a view of each of a task's iterations that has an outcome.
func (b *Bot) ListIterationViews(ctx context.Context, key task.Key) (views []render.IterationView, err error) {
	repo := b.Repository
	if err := repo.Open(ctx); err != nil {
		return nil, err
	}
	if err := repo.Journals.Fetch(ctx, key); err != nil {
		return nil, err
	}
	record, err := repo.Journals.Read(key)
	for i, it := range record.Iterations {
		if it.Outcome != nil {
			view := render.IterationView{Journal: record.Journal, RepoURL: repo.Metadata.URL}
			view.Iterations = record.Iterations[:i+1]
			views = append(views, view)
		}
	}
	return views, err
}

// BuildHistoryEpisodes returns an episode for each of the base branch's newest commitCount commits, oldest first.
func (b *Bot) BuildHistoryEpisodes(ctx context.Context, commitCount int) (episodes []index.Episode, err error) {
	repo := b.Repository
	if err := repo.Open(ctx); err != nil {
		return nil, err
	}
	tip, err := workspace.FetchBase(ctx, repo.Git, repo.BaseBranch(), commitCount+1)
	if err != nil {
		return nil, err
	}
	commits, err := repo.Git.ListCommitsWithFiles(ctx, tip, commitCount)
	for _, commit := range slices.Backward(commits) {
		episodes = append(episodes, memory.BuildCommitEpisode(commit))
	}
	return episodes, err
}
