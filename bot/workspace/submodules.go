package workspace

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/sandbox"
)

const submoduleHint = "A submodule is another repository, which afk cannot publish to. " +
	"Revert the change, and work around it or ask a maintainer to change the submodule"

func (c *Checkout) rejectSubmoduleChanges(ctx context.Context) error {
	if len(c.workTrees) == 1 {
		return nil
	}
	for _, w := range c.workTrees[1:] {
		c.rejectSubmoduleEdits(ctx, w)
	}
	// A changed submodule commit may appear only in the agent's index. Reading that applies the agent's git configuration, so this is not an internal command.
	moved, err := c.runBash(ctx, Command{Script: "git diff-index --cached --ignore-submodules=none " + c.workTrees[0].Tree +
		" 2>/dev/null | grep '^:160000 160000 ' | cut -f2"}, sandbox.Command{})
	for dir := range strings.Lines(string(moved.Output)) {
		c.rejectFile(strings.TrimSuffix(dir, "\n"), "this submodule was moved to another commit. "+submoduleHint)
	}
	return err
}

func (c *Checkout) rejectSubmoduleEdits(ctx context.Context, w *git.WorkTree) {
	captured, changes, err := c.captureChanges(ctx, w, git.CaptureAll)
	if err != nil {
		c.rejectFile(w.Dir, "this submodule was removed or cannot be read. "+submoduleHint)
		return
	}
	changes, _ = c.partitionChanges(w, changes)
	var names []string
	for _, change := range changes {
		names = append(names, path.Join(w.Dir, change.Path))
	}
	for _, name := range captured.SkippedPaths {
		if !c.setupChanges[setupChange{dir: w.Dir, skippedPath: name}] {
			names = append(names, path.Join(w.Dir, name))
		}
	}
	if more := len(names) - 5; more > 0 {
		names = append(names[:5], fmt.Sprintf("and %d more", more))
	}
	if len(names) > 0 {
		c.rejectFile(w.Dir, fmt.Sprintf("files in this submodule changed (%s). %s", strings.Join(names, ", "), submoduleHint))
	}
}
