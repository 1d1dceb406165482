// Package gate removes disallowed files from an agent's change before it is pushed.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
)

// Gate filters changes according to the base branch's policy.
type Gate struct {
	repo           *git.Repo
	protectedPaths policy.ProtectedPaths
	knownSecrets   *secrets.Registry
	scanner        *secrets.Scanner
}

// New returns a Gate that uses the secret allow-list of the base commit, and protects globs in addition to the built-in paths.
func New(repo *git.Repo, base string, known *secrets.Registry, globs []string) (Gate, error) {
	protected, err := policy.NewProtectedPaths(globs, agent.ListProtectedPaths())
	if err != nil {
		return Gate{}, fmt.Errorf("option protected-paths: %w", err)
	}
	config, _ := repo.ReadObject(base + ":.gitleaks.toml") // a missing file exempts nothing
	ignore, _ := repo.ReadObject(base + ":.gitleaksignore")
	scanner, err := secrets.NewScanner(known, config, ignore)
	return Gate{repo, protected, known, scanner}, err
}

type rejectionSet struct {
	changes    []git.Change
	rejections []task.FileRejection
	workflows  []git.Change // the subset of changes to include in WorkflowPatch
}

func (r *rejectionSet) addChange(change git.Change, reason string) {
	r.changes = append(r.changes, change)
	r.rejections = append(r.rejections, task.FileRejection{Path: change.Path, Reason: reason})
}

// FilterTree reverts the disallowed changes between start and tree. It does not check unchanged files.
func (g Gate) FilterTree(ctx context.Context, start, tree string) (Candidate, error) {
	result := Candidate{Tree: tree}
	var workflows []git.Change
	// Reverting one symlink can change how another resolves, so repeat until a pass rejects nothing.
	for {
		changes, err := g.repo.DiffTrees(ctx, start, result.Tree)
		if err != nil {
			return Candidate{}, err
		}
		r := g.rejectOversized(changes) // first, so that no oversized file is read
		if len(r.changes) == 0 {
			if r, err = g.rejectForbidden(ctx, start, result.Tree, changes); err != nil {
				return Candidate{}, err
			}
		}
		if len(r.changes) == 0 {
			result.WorkflowPatch, err = g.buildWorkflowPatch(ctx, start, workflows)
			return result, err
		}
		result.Rejections = append(result.Rejections, r.rejections[:min(len(r.rejections), task.MaxFilesListed)]...)
		workflows = append(workflows, r.workflows...)
		before := result.Tree
		if result.Tree, err = g.repo.RevertChanges(ctx, before, r.changes); err != nil {
			return Candidate{}, err
		}
		if result.Tree == before {
			return Candidate{}, fmt.Errorf("%s could not be excluded from the change", r.changes[0].Path)
		}
	}
}

var errCaptureTimeout = errors.New("git timed out reading them. Remove any named pipe, and any file that is too large to publish")

// Checkout is the work tree that an agent modified.
type Checkout interface {
	CaptureTree(ctx context.Context) (string, error)
	RejectedFiles() []task.FileRejection
}

// Candidate is the publishable part of an agent's work.
type Candidate struct {
	Tree          string // empty if nothing can be published
	WorkflowPatch string // the rejected changes to workflows
	Rejections    []task.FileRejection
	CaptureFailed bool // the checkout could not be read, and Rejections says why

	// A partly resolved merge cannot be published, but a checkpoint can hold it.
	UnresolvedTree  string
	UnresolvedPaths []string
}

// GetWorkTree returns the accepted files, whether or not they can be published.
func (c Candidate) GetWorkTree() string { return cmp.Or(c.Tree, c.UnresolvedTree) }

// FilterChanges captures checkout's files within captureTimeout, and removes the changes since start that the gate rejects.
func (g Gate) FilterChanges(ctx context.Context, start workspace.StartPoint, checkout Checkout, captureTimeout time.Duration) (Candidate, error) {
	captureCtx, cancel := context.WithTimeoutCause(ctx, captureTimeout, errCaptureTimeout)
	defer cancel()
	tree, err := checkout.CaptureTree(captureCtx)
	if err != nil && ctx.Err() == nil {
		return Candidate{CaptureFailed: true, Rejections: []task.FileRejection{{Path: ".", Reason: "afk could not capture the files: " + err.Error()}}}, nil
	} else if err != nil {
		return Candidate{}, err
	}
	candidate, err := g.buildCandidate(ctx, start, tree)
	candidate.Rejections = slices.Concat(checkout.RejectedFiles(), candidate.Rejections)
	return candidate, err
}

// FilterEdits is like FilterChanges for workspace.Checkout.CaptureEdits.
func (g Gate) FilterEdits(ctx context.Context, start workspace.StartPoint, checkout *workspace.Checkout) (Candidate, error) {
	tree, err := checkout.CaptureEdits(ctx)
	if err != nil {
		return Candidate{}, err
	}
	return g.buildCandidate(ctx, start, tree)
}

func (g Gate) buildCandidate(ctx context.Context, start workspace.StartPoint, tree string) (Candidate, error) {
	candidate, err := g.FilterTree(ctx, start.Tree, tree)
	if err != nil {
		return Candidate{}, err
	}
	unresolved, err := g.FindUnresolvedConflicts(ctx, git.MergeResult{Tree: start.Tree, Conflicts: start.Conflicts}, candidate.Tree, start.Parents)
	if err != nil {
		return Candidate{}, err
	}
	for _, rejection := range unresolved {
		candidate.Rejections, candidate.UnresolvedPaths = append(candidate.Rejections, rejection), append(candidate.UnresolvedPaths, rejection.Path)
	}
	if len(unresolved) > 0 {
		candidate.Tree, candidate.UnresolvedTree = "", candidate.Tree
	}
	return candidate, nil
}
