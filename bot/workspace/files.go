package workspace

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// setupChange is a change, or a skipped path, that setup produced in the work tree at dir.
type setupChange struct {
	dir         string
	change      git.Change
	skippedPath string
}

func (c *Checkout) captureChanges(ctx context.Context, w *git.WorkTree, mode git.CaptureMode) (git.CaptureResult, []git.Change, error) {
	captured, err := w.CaptureFiles(ctx, mode)
	if err != nil {
		return captured, nil, err
	}
	changes, err := c.manager.Repo.DiffTrees(ctx, w.Tree, captured.Tree)
	return captured, changes, err
}

// RecordSetupChanges records what setup changed, so that CaptureTree does not attribute it to the agent.
func (c *Checkout) RecordSetupChanges(ctx context.Context) error {
	if len(c.manager.buildConfig.Setup) == 0 {
		return nil
	}
	c.setupChanges = map[setupChange]bool{}
	for _, w := range c.workTrees {
		captured, changes, err := c.captureChanges(ctx, w, git.CaptureAfterSetup)
		if err != nil {
			return err
		}
		for _, change := range changes {
			c.setupChanges[setupChange{dir: w.Dir, change: change}] = true
		}
		for _, name := range captured.SkippedPaths {
			c.setupChanges[setupChange{dir: w.Dir, skippedPath: name}] = true
		}
	}
	return nil
}

func (c *Checkout) partitionChanges(w *git.WorkTree, changes []git.Change) (byAgent, bySetup []git.Change) {
	for _, change := range changes {
		if c.setupChanges[setupChange{dir: w.Dir, change: change}] {
			bySetup = append(bySetup, change)
		} else {
			byAgent = append(byAgent, change)
		}
	}
	return byAgent, bySetup
}

// CaptureEdits is like CaptureTree, but omits large untracked files and directories. It may run while the agent does.
func (c *Checkout) CaptureEdits(ctx context.Context) (string, error) {
	captured, err := c.captureMainTree(ctx, git.CaptureEdits)
	return captured.Tree, err
}

// captureMainTree captures the main work tree, without setup's changes and the LFS files that cannot be published.
func (c *Checkout) captureMainTree(ctx context.Context, mode git.CaptureMode) (git.CaptureResult, error) {
	main := c.workTrees[0]
	captured, changes, err := c.captureChanges(ctx, main, mode)
	if err != nil {
		return captured, err
	}
	changes, reverted := c.partitionChanges(main, changes)
	lfsErrors, err := main.ImportLFSObjects(ctx, changes)
	if err != nil {
		return captured, err
	}
	c.rejectedFiles = nil
	for _, change := range changes {
		if reason := lfsErrors[change]; reason != nil {
			reverted = append(reverted, change)
			c.rejectFile(change.Path, reason.Error())
		}
	}
	if captured.Tree, err = c.removeMirrorAliases(ctx, captured.Tree, changes); err != nil {
		return captured, err
	}
	captured.Tree, err = c.manager.Repo.RevertChanges(ctx, captured.Tree, reverted)
	return captured, err
}

// CaptureTree returns the tree ID of the checkout's current files, without setup's changes. The tree is untrusted.
func (c *Checkout) CaptureTree(ctx context.Context) (string, error) {
	captured, err := c.captureMainTree(ctx, git.CaptureAll)
	if err != nil {
		return "", err
	}
	for _, name := range captured.SkippedPaths {
		if !c.setupChanges[setupChange{skippedPath: name}] {
			c.rejectFile(name, "it is over 128 MiB, or git cannot store it. If it is a nested repository, remove its .git; otherwise rename or remove it")
		}
	}
	return captured.Tree, c.rejectSubmoduleChanges(ctx)
}

// RejectedFiles returns the agent's changes that the last CaptureTree call excluded.
func (c *Checkout) RejectedFiles() []task.FileRejection { return slices.Clone(c.rejectedFiles) }

func (c *Checkout) rejectFile(path, reason string) {
	if len(c.rejectedFiles) < task.MaxFilesListed {
		c.rejectedFiles = append(c.rejectedFiles, task.FileRejection{Path: path, Reason: reason})
	}
}
