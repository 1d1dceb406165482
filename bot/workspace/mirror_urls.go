package workspace

import (
	"context"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
)

// revealCommittedMirrors gives the sandbox the real URL of each mirror that commit already
// names. The agent can read those anyway, and lock files must match the configured URL.
func (w *Manager) revealCommittedMirrors(ctx context.Context, commit string) error {
	return w.Sandbox.GetMirrorAliases().Reveal(func(location string) (bool, error) { return w.Repo.ContainsText(ctx, commit, location) })
}

// removeMirrorAliases returns tree without the loopback URLs of mirrors, which work only in this run.
// It reverts and rejects a lock file that would be invalid without them.
func (c *Checkout) removeMirrorAliases(ctx context.Context, tree string, changes []git.Change) (string, error) {
	repo, aliases := c.manager.Repo, c.manager.Sandbox.GetMirrorAliases()
	if aliases == nil {
		return tree, nil
	}
	var entries []git.TreeEntry
	for _, change := range changes {
		if change.New.ID == "" || change.New.IsSubmodule() {
			continue
		}
		content, _ := repo.ReadObject(change.New.ID) // the publish gate rejects a file that is too large to read
		if !strings.Contains(string(content), aliases.GetBaseURL()) || strings.ContainsRune(string(content), 0) {
			continue
		}
		cleaned, isValid := ecosystem.RemoveRegistryURLs(change.Path, string(content), aliases.GetBaseURL())
		if !isValid {
			c.rejectFile(change.Path, "this lock file records a registry's URL, which may contain a token. Leave it for a maintainer to update")
			entries = append(entries, change.Old)
			continue
		}
		id, err := repo.WriteBlob(ctx, strings.NewReader(aliases.ReplaceWithRedactedURLs(cleaned)))
		if err != nil {
			return "", err
		}
		entries = append(entries, git.TreeEntry{Path: change.Path, Mode: change.New.Mode, ID: id})
	}
	return repo.UpdateTree(ctx, tree, entries)
}
