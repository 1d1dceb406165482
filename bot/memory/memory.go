// Package memory stores a repository's episodes under refs/afk/memory.
package memory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/memory/index"
)

const memoryRef = "refs/afk/memory"

// ErrUnreadable wraps an error that prevents both reading and writing the memory.
var ErrUnreadable = errors.New(memoryRef + " was not modified")

// Store is the memory as last fetched or written. It uses a separate git
// repository, so agents cannot read it and other fetches do not block it.
type Store struct {
	episodes   *index.Memory
	repo       *git.Repo
	headCommit string
}

// Open fetches the memory.
func Open(ctx context.Context, repo *git.Repo) (*Store, error) {
	s := &Store{repo: repo}
	return s, s.fetchLatest(ctx)
}

func (s *Store) fetchLatest(ctx context.Context) (err error) {
	if err := s.repo.Fetch(ctx, 1, git.OptionalRefPattern(memoryRef)); err != nil {
		return err
	}
	tree := commitFiles{repo: s.repo, commit: s.repo.ResolveID(memoryRef)}
	if tree.commit != "" {
		if tree.names, err = s.repo.ListPaths(ctx, tree.commit); err != nil {
			return err
		}
	}
	opened, err := index.Open(tree)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	s.episodes, s.headCommit = opened, tree.commit
	return nil
}

type commitFiles struct {
	repo   *git.Repo
	commit string
	names  []string
}

func (f commitFiles) Names() []string { return f.names }
func (f commitFiles) Read(name string) ([]byte, error) {
	return f.repo.ReadObject(f.commit + ":" + name)
}

// Len returns the number of episodes.
func (s *Store) Len() int { return s.episodes.Len() }

// Get returns one episode, or an error that wraps index.ErrEpisodeNotFound.
func (s *Store) Get(id string) (index.Episode, error) { return s.episodes.Get(id) }

// Search returns the episodes that are most relevant to q.
func (s *Store) Search(q index.Query) ([]index.Episode, error) { return s.episodes.Search(q) }

// ForEachEpisode calls visit for each episode in insertion order and stops at the first error.
func (s *Store) ForEachEpisode(visit func(index.Episode) error) error {
	return s.episodes.ForEachEpisode(visit)
}

// Add stores episodes. It is idempotent.
func (s *Store) Add(ctx context.Context, episodes ...index.Episode) error {
	return s.commitWithRetry(ctx, "Record episodes", func() (map[string][]byte, error) { return s.episodes.Put(episodes...) })
}

// Remove permanently forgets the episodes with the given IDs.
func (s *Store) Remove(ctx context.Context, ids ...string) error {
	return s.commitWithRetry(ctx, "Forget episodes", func() (map[string][]byte, error) { return s.episodes.Forget(ids...) })
}

// commitWithRetry commits and pushes the result of applyChange. After a concurrent push it fetches and reapplies.
func (s *Store) commitWithRetry(ctx context.Context, message string, applyChange func() (map[string][]byte, error)) error {
	backoff, race := git.NewBackoff(200*time.Millisecond), git.ContentionBackoff(0)
	for failureCount := 0; ; {
		changed, err := applyChange()
		if err != nil && !errors.Is(err, index.ErrEpisodeNotFound) {
			err = fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		if err != nil || len(changed) == 0 {
			return err
		}
		parent, startTime := s.headCommit, time.Now()
		commits, err := s.repo.CommitEdits(ctx, git.StateEdit{Parent: parent, Message: message, Files: changed})
		if err != nil {
			return err
		}
		if err = s.repo.Push(ctx, git.RefUpdate{Ref: memoryRef, Commit: commits[0]}); err == nil {
			s.headCommit = commits[0]
			return nil
		}
		switch {
		case git.IsPermanentError(err):
			return err
		case errors.Is(err, git.ErrRefMoved):
			race.WaitAfterConflict(ctx, time.Since(startTime))
		default:
			git.WaitForBackoff(ctx, backoff)
		}
		if err := s.fetchLatest(ctx); err != nil {
			return err
		}
		if s.headCommit == parent {
			failureCount++
		}
		if failureCount == git.MaxAttempts {
			return err
		}
	}
}
