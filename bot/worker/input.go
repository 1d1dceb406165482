package worker

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/issues"
)

const recentCommitCount = 5

// AttemptInput is what every attempt of an iteration starts from.
type AttemptInput struct {
	Prompt      prompt.Work
	Start       workspace.StartPoint
	BuildConfig ecosystem.BuildConfig
	Memory      *memory.Store // nil if it is unreadable
	PullNumber  int
}

// getTreeWithoutWork returns the tree with which an iteration has no work to publish, or "" if it starts with saved work.
func (input AttemptInput) getTreeWithoutWork() string {
	if input.Start.SavedTree != "" && len(input.Start.Conflicts) == 0 {
		return ""
	}
	return input.Start.Tree
}

// InputLoader reads an iteration's input. It writes nothing to GitHub.
type InputLoader struct {
	Setup, Verify []string // override the detected commands
	Instructions  InstructionsSource
	GitHub        GitHub
	Repository    *repository.Handle
	Snapshots     snapshot.Loader
	Console       *console.Console
}

// LoadInput fetches the code, comments, CI logs and episodes for work on s. The journal of s must not yet contain the new iteration.
func (l *InputLoader) LoadInput(ctx context.Context, s task.Snapshot, work task.Work) (AttemptInput, error) {
	j := s.Journal
	input := AttemptInput{PullNumber: j.PullNumber, Prompt: prompt.Work{Base: j.BaseBranch, Key: j.Task, Text: s.ApprovedText()}}
	input.Prompt.EarlierIterations = j.ListUnfinishedIterations() // even on a restart, which follows the merge of a partial pull request
	if !work.RestartFromBase {
		input.Prompt.Plan = j.FindActivePlan()
		work.Feedback = append(j.ListUnfinishedFeedback(), work.Feedback...)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.loadCode(ctx, workspace.NewStartOptions(s, work), &input) })
	group.Go(func() (err error) {
		input.Prompt.Comments, err = l.listTrustedComments(ctx, s)
		input.Prompt.Feedback = l.addCILogs(ctx, work.Feedback)
		return err
	})
	group.Go(func() (err error) {
		input.Prompt.Episodes, input.Memory, err = l.searchEpisodes(ctx, s)
		return err
	})
	err := group.Wait()
	return input, err
}

// loadCode reads the instructions and the checks from the base branch, which no agent can have changed.
func (l *InputLoader) loadCode(ctx context.Context, options workspace.StartOptions, input *AttemptInput) (err error) {
	repo, work := l.Repository.Git, &input.Prompt
	if input.Start, err = workspace.FindStartPoint(ctx, repo, options); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		work.RecentCommits, err = repo.ListCommitSummaries(ctx, input.Start.Parents[0], recentCommitCount)
		return err
	})
	if input.BuildConfig, err = l.DetectBuildConfig(ctx, options.BaseBranch, input.Start.BaseTip); err == nil {
		work.RepositoryInstructions, err = l.Instructions.Read(repo, input.Start.BaseTip)
	}
	work.CheckCommands, work.UsesConventionalCommits, work.ConflictedFiles = input.BuildConfig.ListCheckCommands(), input.BuildConfig.ConventionalTitles, input.Start.Conflicts
	return cmp.Or(l.scopeBaseError(options.BaseBranch, err), group.Wait())
}

// scopeBaseError marks an error that depends only on the machine and baseBranch as global, unless the task has a base of its own.
func (l *InputLoader) scopeBaseError(baseBranch string, err error) error {
	if baseBranch != l.Repository.BaseBranch() {
		return err
	}
	return task.MarkGlobal(err)
}

// DetectBuildConfig detects the setup and the checks of a fetched commit.
func (l *InputLoader) DetectBuildConfig(ctx context.Context, baseBranch, commit string) (ecosystem.BuildConfig, error) {
	tree, err := validation.LoadTree(ctx, l.Repository.Git, commit)
	if err != nil {
		return ecosystem.BuildConfig{}, err
	}
	config, _, err := validation.DetectBuildConfig(tree, validation.DetectionOptions{
		Setup: l.Setup, Verify: l.Verify, BaseBranch: baseBranch, Repository: l.Repository.Metadata.FullName(),
	})
	return config, err
}

// LoadInteractivePrompt returns the parts of the prompt for s that an interactive session cannot read from its own work tree.
func (l *InputLoader) LoadInteractivePrompt(ctx context.Context, s task.Snapshot) (*prompt.Work, error) {
	work := &prompt.Work{Base: l.Repository.BaseBranch(), Key: s.Journal.Task, Text: s.ApprovedText()}
	tip, err := workspace.FetchBase(ctx, l.Repository.Git, work.Base, 1)
	if err != nil {
		return nil, err
	}
	buildConfig, err := l.DetectBuildConfig(ctx, work.Base, tip)
	work.CheckCommands, work.UsesConventionalCommits = buildConfig.ListCheckCommands(), buildConfig.ConventionalTitles
	if err == nil {
		work.Episodes, _, err = l.searchEpisodes(ctx, s)
	}
	if err == nil {
		work.Comments, err = l.listTrustedComments(ctx, s)
	}
	return work, err
}

func (l *InputLoader) listTrustedComments(ctx context.Context, s task.Snapshot) ([]issues.Comment, error) {
	if s.Issue == nil {
		return nil, nil
	}
	return l.Snapshots.FilterTrustedComments(ctx, s, s.Issue.Comments)
}

// searchEpisodes returns the episodes most relevant to s. The store is nil if the memory is unreadable.
func (l *InputLoader) searchEpisodes(ctx context.Context, s task.Snapshot) (episodes []index.Episode, store *memory.Store, err error) {
	if store, err = l.Repository.OpenMemory(ctx); err == nil {
		query := memory.BuildQuery(s.Journal.Task, s.ApprovedText())
		query.Now = journal.Now()
		episodes, err = store.Search(query)
	} else if !errors.Is(err, memory.ErrUnreadable) {
		return nil, nil, err
	}
	if err != nil {
		l.Console.Logf("Continuing without the memory: %v", err)
		return nil, nil, nil
	}
	return episodes, store, nil
}
