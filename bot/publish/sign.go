package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// signCommit has GitHub create a signed copy of commit. The files are sent by git, which accepts every file mode and size.
func (p *Publisher) signCommit(ctx context.Context, key task.Key, commit string) (string, error) {
	repo := p.Repository.Git
	object, err := repo.ReadObject(commit)
	if err != nil {
		return "", err
	}
	unsignedRef := fmt.Sprintf("%s%s/%.12s", git.UnsignedRefPrefix, key, commit)
	if err := repo.Push(ctx, git.RefUpdate{Ref: unsignedRef, Commit: commit}); err != nil {
		return "", err
	}
	defer repo.Push(ctx, git.NewDeletion(unsignedRef)) //nolint:errcheck // a remaining ref does not affect the work
	_, message, _ := strings.Cut(string(object), "\n\n")
	tree, parents := repo.ResolveTree(commit), []string{repo.ResolveID(commit + "^1"), repo.ResolveID(commit + "^2")}
	signed, err := p.GitHub.CreateSignedCommit(ctx, message, tree, slices.DeleteFunc(parents, func(id string) bool { return id == "" }))
	if err == nil {
		err = repo.Fetch(ctx, git.DefaultFetchDepth, signed)
	}
	if err == nil && repo.ResolveTree(signed) != tree {
		err = fmt.Errorf("the signed commit %s does not have the validated tree %s", signed, tree)
	}
	return signed, err
}
