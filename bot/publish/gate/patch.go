package gate

import (
	"bytes"
	"context"
	"unicode/utf8"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/policy"
)

const maxPatchBytes = 1 << 20

func (g Gate) isPatchableWorkflow(change git.Change) bool {
	isText := func(e git.TreeEntry) bool {
		content, _ := g.repo.ReadObject(e.ID) // an absent side is empty
		return utf8.Valid(content) && bytes.IndexByte(content, 0) < 0
	}
	return policy.IsWorkflow(change.Path) && !policy.IsSecretFile(change.Path) && isText(change.Old) && isText(change.New)
}

func (g Gate) buildWorkflowPatch(ctx context.Context, start string, changes []git.Change) (string, error) {
	if len(changes) == 0 {
		return "", nil
	}
	tree, err := g.repo.ApplyChanges(ctx, start, changes)
	if err != nil {
		return "", err
	}
	patch, complete, err := g.repo.FormatPatch(ctx, start, tree, maxPatchBytes)
	if !complete { // a truncated patch could apply cleanly and appear complete
		return "", err
	}
	return patch, err
}
