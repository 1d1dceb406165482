package report

import (
	"context"
	"errors"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/task"
)

func buildIterationEpisodes(s task.Snapshot) []index.Episode {
	it := s.Journal.LatestIteration()
	if it.Outcome.Cancelled || it.Outcome.AnsweredOnly {
		return nil
	}
	return memory.BuildIterationEpisodes(s.Journal.Task, getTaskText(s), *it)
}

// getTaskText returns the approved text or, if that no longer exists, the recorded title.
func getTaskText(s task.Snapshot) task.IssueText {
	if approved := s.ApprovedText(); approved.Title != "" {
		return approved
	}
	return task.IssueText{Title: s.Journal.Title}
}

// storeEpisodes adds episodes to the memory. A permanent failure is only logged, so that it cannot block the report.
func (w *taskWriter) storeEpisodes(ctx context.Context, episodes []index.Episode) (err error) {
	if len(episodes) == 0 {
		return nil
	}
	store, log := w.memory, w.reporter.Console
	if store == nil {
		store, err = w.reporter.Repository.OpenMemory(ctx)
	}
	if err == nil {
		err = store.Add(ctx, memory.RedactEpisodes(episodes, log.Redact)...)
	}
	if errors.Is(err, memory.ErrUnreadable) || errors.Is(err, git.ErrPushRejected) {
		log.Logf("The episode was not recorded: %v", err)
		return nil
	}
	return err
}
