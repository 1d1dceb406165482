// Package snapshot loads a task's issue and pull request, and the permissions of their authors.
package snapshot

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// GitHub is the part of the GitHub client that a Loader uses.
type GitHub interface {
	LoadIssuesAndPulls(ctx context.Context, issueNumbers, pullNumbers []int) (map[int]issues.Issue, map[int]issues.Pull, error)
	CheckWriteAccess(ctx context.Context, actors []issues.Actor) (map[issues.Actor]bool, error)
}

// Loader reads the GitHub part of snapshots.
type Loader struct {
	GitHub      GitHub
	TrustedBots []string // lowercase logins
}

// Load sets the Issue and Pull of each snapshot from the numbers in its journal. After an error, none is modified.
func (l Loader) Load(ctx context.Context, snapshots ...*task.Snapshot) error {
	var issueNumbers, pullNumbers []int
	for _, s := range snapshots {
		if number := s.Journal.Task.IssueNumber(); number != 0 {
			issueNumbers = append(issueNumbers, number)
		}
		if number := s.Journal.PullNumber; number != 0 {
			pullNumbers = append(pullNumbers, number)
		}
	}
	loadedIssues, loadedPulls, err := l.GitHub.LoadIssuesAndPulls(ctx, issueNumbers, pullNumbers)
	if err != nil {
		return err
	}
	for _, s := range snapshots {
		s.Now, s.Issue, s.Pull, s.LoadErr = time.Now(), nil, nil, nil
		if issue, ok := loadedIssues[s.Journal.Task.IssueNumber()]; ok {
			s.Issue = &issue
		}
		if pull, ok := loadedPulls[s.Journal.PullNumber]; ok {
			s.Pull = &pull
		}
	}
	return nil
}

// maxInitialFailures requests that fail before any succeeds show that the cause is not one issue.
const maxInitialFailures = 8

// LoadEach is like Load, but bisects a batch that fails, and sets LoadErr in each snapshot that fails alone.
func (l Loader) LoadEach(ctx context.Context, snapshots ...*task.Snapshot) error {
	failureCount, hasSucceeded := 0, false
	for batches := [][]*task.Snapshot{snapshots}; len(batches) > 0; batches = batches[1:] {
		batch := batches[0]
		err := l.Load(ctx, batch...)
		if err == nil {
			hasSucceeded = true
			continue
		}
		switch failureCount++; {
		case len(batch) == 0 || !task.IsTaskError(err) || ctx.Err() != nil || !hasSucceeded && failureCount == maxInitialFailures:
			return err
		case len(batch) == 1:
			batch[0].Now, batch[0].Issue, batch[0].Pull, batch[0].LoadErr = time.Now(), nil, nil, err
		default:
			batches = append(batches, batch[:len(batch)/2], batch[len(batch)/2:])
		}
	}
	return nil
}

// ResolvePermissions calls evaluate repeatedly, until it asks about no actor with unknown
// permission. Only the actors that matter are looked up, in one request per pass.
// After it returns, isTrusted is false for an actor that was never looked up.
func (l Loader) ResolvePermissions(ctx context.Context, evaluate func(isTrusted func(issues.Actor) bool)) error {
	hasWriteAccess, unresolved := map[issues.Actor]bool{}, map[issues.Actor]bool{}
	returned := false
	isTrusted := func(actor issues.Actor) bool {
		if actor.IsBot {
			return slices.Contains(l.TrustedBots, strings.ToLower(actor.Login))
		}
		allowed, known := hasWriteAccess[actor]
		if !known && !returned {
			unresolved[actor] = true
			return true // provisional, so that this pass reaches the remaining actors
		}
		return allowed
	}
	defer func() { returned = true }()
	for evaluate(isTrusted); len(unresolved) > 0; evaluate(isTrusted) {
		found, err := l.GitHub.CheckWriteAccess(ctx, slices.Collect(maps.Keys(unresolved)))
		if err != nil {
			return err
		}
		for actor := range unresolved {
			hasWriteAccess[actor] = found[actor]
		}
		clear(unresolved)
	}
	return nil
}

// FilterTrustedComments returns the comments by trusted bots and users with write access.
func (l Loader) FilterTrustedComments(ctx context.Context, s task.Snapshot, comments []issues.Comment) (trusted []issues.Comment, err error) {
	err = l.ResolvePermissions(ctx, func(isTrusted func(issues.Actor) bool) {
		s.IsTrusted = isTrusted
		trusted = s.FilterTrustedComments(comments)
	})
	if err != nil {
		return nil, err
	}
	return trusted, nil
}
