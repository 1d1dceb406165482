package gate

import (
	"context"
	"errors"
	"fmt"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/secrets"
)

// rejectForbidden rejects changes by content and path. The first matching case gives the reason.
func (g Gate) rejectForbidden(ctx context.Context, start, tree string, changes []git.Change) (r rejectionSet, err error) {
	escaping, err := g.findEscapingSymlinks(ctx, tree, changes)
	if err != nil {
		return r, err
	}
	leaks, err := g.findAddedSecrets(changes)
	if err != nil {
		return r, err
	}
	unstorable, err := g.repo.FindUnstorablePaths(ctx, start, listWrittenFiles(changes))
	if err != nil {
		return r, err
	}
	for _, change := range changes {
		switch protected := g.protectedPaths.CheckChange(change.Path); {
		case leaks[change.Path] != nil:
			r.addChange(change, leaks[change.Path].Error())
		case escaping[change.Path] != nil:
			r.addChange(change, escaping[change.Path].Error())
		case unstorable[change.Path] != nil:
			r.addChange(change, unstorable[change.Path].Error())
		case change.Old.IsSubmodule() || change.New.IsSubmodule():
			r.addChange(change, "it adds, moves or removes a submodule, which only a maintainer can do. If it is a nested repository, remove its .git")
		case protected != nil: // only the path is disallowed, not the content
			r.addChange(change, protected.Error())
			if g.isPatchableWorkflow(change) {
				r.workflows = append(r.workflows, change)
			}
		}
	}
	return r, nil
}

// listWrittenFiles returns the paths whose content is new. A rename or a mode change keeps the stored form.
func listWrittenFiles(changes []git.Change) (paths []string) {
	oldIDs := map[string]bool{"": true}
	for _, change := range changes {
		oldIDs[change.Old.ID] = true
	}
	for _, change := range changes {
		if !oldIDs[change.New.ID] && !change.New.IsSymlink() {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

func (g Gate) findEscapingSymlinks(ctx context.Context, tree string, changes []git.Change) (map[string]error, error) {
	var changed []string
	for _, change := range changes {
		if change.New.IsSymlink() {
			changed = append(changed, change.Path)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	entries, err := g.repo.ListEntries(ctx, tree)
	if err != nil {
		return nil, err
	}
	links := map[string]string{}
	for _, entry := range entries {
		if entry.IsSymlink() {
			target, err := g.repo.ReadObject(entry.ID)
			if err != nil {
				return nil, err
			}
			links[entry.Path] = string(target)
		}
	}
	return policy.CheckSymlinks(links, changed), nil
}

func (g Gate) findAddedSecrets(changes []git.Change) (map[string]error, error) {
	moved := map[string]bool{} // blob IDs of deleted files, to detect renames
	for _, change := range changes {
		moved[change.Old.ID] = moved[change.Old.ID] || change.New.ID == ""
	}
	leaks := map[string]error{}
	for _, change := range changes {
		if change.New.ID == "" || change.New.IsSubmodule() {
			continue
		}
		after, err := g.repo.ReadObject(change.New.ID)
		if err != nil {
			return nil, err
		}
		before, _ := g.repo.ReadObject(change.Old.ID) // if absent, the whole file counts as added
		if moved[change.New.ID] {
			before = after
		}
		if change.Old.ID == "" && g.knownSecrets.Redact(change.Path) != change.Path {
			leaks[change.Path] = errors.New("its name contains one of this job's secrets. Rename it")
		} else if found := g.scanner.FindNewLeaks(change.Path, before, after); len(found) > 0 {
			leaks[change.Path] = describeSecretFinding(found[0])
		}
	}
	return leaks, nil
}

func describeSecretFinding(leak secrets.Leak) error {
	const hint = "Remove it. If it is a harmless test fixture, a maintainer can allow it in .gitleaks.toml on the base branch"
	switch {
	case leak.Rule == secrets.KnownSecretRuleID:
		return fmt.Errorf("line %d contains one of this job's secrets, which no allow-list exempts. Remove it", leak.Line)
	case leak.Line == 0:
		return fmt.Errorf("it is a kind of file that contains secrets (%s). %s", leak.Rule, hint)
	}
	return fmt.Errorf("it adds what looks like a secret (%s, line %d). %s", leak.Rule, leak.Line, hint)
}
