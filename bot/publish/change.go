package publish

import (
	"context"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
)

// Change is a candidate with the agent's description of it.
type Change struct {
	Candidate gate.Candidate
	FinalCall task.FinalCall // the source of the commit message

	commit, message string // set by CommitChange
}

// CommitChange returns change with a commit on start, and the target that validates it. A change that
// already has a commit with the same message keeps it, so that afk pushes the commit that it validated.
func CommitChange(ctx context.Context, repo *git.Repo, j task.Journal, start workspace.StartPoint, change Change, complete bool) (Change, validation.Target, error) {
	message := render.FormatCommitMessage(j, change.FinalCall, complete)
	if change.commit == "" || change.message != message {
		commit, err := repo.CreateCommit(ctx, change.Candidate.Tree, message, start.Parents...)
		if err != nil {
			return change, validation.Target{}, err
		}
		change.commit, change.message = commit, message
	}
	return change, validation.Target{Branch: j.Branch, Commit: change.commit, Message: message, Base: j.BaseBranch, MergeBase: start.MergeBase}, nil
}

// ListChangedFiles returns the first task.MaxFilesListed files in which tree differs from mergeBase, and the count of the others.
func ListChangedFiles(ctx context.Context, repo *git.Repo, mergeBase, tree string) (files []task.FileChange, omittedCount int, err error) {
	stats, err := repo.ListDiffStats(ctx, mergeBase, tree)
	for _, stat := range stats[:min(len(stats), task.MaxFilesListed)] {
		files = append(files, task.FileChange(stat))
	}
	return files, len(stats) - len(files), err
}
