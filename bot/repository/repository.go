// Package repository holds one run's local view of the GitHub repository: its
// metadata, afk's private clone, the journals and the memory. Each is created on
// first use, so an idle run does not write to disk.
package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// GitHub is the part of the GitHub client that a Handle uses.
type GitHub interface {
	ListRepository(ctx context.Context, scope issues.ListScope) (issues.RepositoryListing, error)
	GetToken(ctx context.Context) (string, error)
	InvalidateToken(token string)
}

// Config configures a Handle.
type Config struct {
	BaseBranch string // empty for the default branch
	TempDir    string
	Environ    []string
}

// Handle gives access to one repository for one run.
type Handle struct {
	// List sets these.
	Metadata issues.Repository
	Viewer   issues.Actor // the account that afk acts as

	// Open sets these.
	Git      *git.Repo
	Journals *journal.Store

	config     Config
	github     GitHub
	workDir    string
	pathCount  atomic.Int64
	memoryRepo *git.Repo // separate from Git, so that both can fetch at once
}

// New returns a Handle without making a request.
func New(config Config, github GitHub) *Handle { return &Handle{config: config, github: github} }

// Close removes the local clones and every path from NewPath.
func (h *Handle) Close() {
	for _, repo := range []*git.Repo{h.Git, h.memoryRepo} {
		if repo != nil {
			repo.Close()
		}
	}
	if h.workDir != "" {
		os.RemoveAll(h.workDir)
	}
}

// List lists the issues and pull requests in scope, and updates Metadata and Viewer.
func (h *Handle) List(ctx context.Context, scope issues.ListScope) (issues.RepositoryListing, error) {
	listing, err := h.github.ListRepository(ctx, scope)
	if err == nil {
		h.Metadata, h.Viewer = listing.Repository, listing.Viewer
	}
	return listing, err
}

// LoadMetadata updates Metadata and Viewer, and verifies that the token can read issues.
func (h *Handle) LoadMetadata(ctx context.Context) error {
	_, err := h.List(ctx, issues.ListScope{IssueLabels: []string{task.LabelWorking}}) // few issues have this label
	return err
}

// Open creates the private clone, unless it exists.
func (h *Handle) Open(ctx context.Context) (err error) {
	if h.Git != nil {
		return nil
	}
	if h.Metadata.URL == "" {
		if err := h.LoadMetadata(ctx); err != nil {
			return err
		}
	}
	if err := h.CreateWorkDir(); err != nil {
		return err
	}
	if h.Git, err = h.initClone(); err == nil {
		h.Journals = journal.New(h.Git)
	}
	return err
}

// CreateWorkDir creates the temporary directory that NewPath uses, unless it exists.
func (h *Handle) CreateWorkDir() (err error) {
	if h.workDir != "" {
		return nil
	}
	if h.workDir, err = os.MkdirTemp(h.config.TempDir, "afk-"); err != nil {
		return fmt.Errorf("cannot create a temporary directory; check RUNNER_TEMP or TMPDIR: %w", err)
	}
	return nil
}

// NewPath returns an unused path in the temporary directory.
func (h *Handle) NewPath(prefix string) string {
	return filepath.Join(h.workDir, fmt.Sprint(prefix, h.pathCount.Add(1)))
}

func (h *Handle) initClone() (*git.Repo, error) {
	remote := git.Remote{
		URL: h.Metadata.URL + ".git", GetToken: h.github.GetToken, InvalidateToken: h.github.InvalidateToken,
		ProtectedBranches: []string{h.Metadata.DefaultBranch, h.config.BaseBranch},
	}
	return git.Init(h.NewPath("git"), remote, h.config.Environ)
}

// BaseBranch returns the branch that new work starts from.
func (h *Handle) BaseBranch() string { return cmp.Or(h.config.BaseBranch, h.Metadata.DefaultBranch) }

// LoadBaseBranch is like BaseBranch, but asks GitHub for the default branch's current name. It does not update Metadata.
func (h *Handle) LoadBaseBranch(ctx context.Context) (string, error) {
	if h.config.BaseBranch != "" {
		return h.config.BaseBranch, nil
	}
	listing, err := h.github.ListRepository(ctx, issues.ListScope{IssueLabels: []string{task.LabelWorking}})
	return listing.Repository.DefaultBranch, err
}

// OpenMemory fetches the repository's episodes.
func (h *Handle) OpenMemory(ctx context.Context) (*memory.Store, error) {
	err := h.Open(ctx)
	if err == nil && h.memoryRepo == nil {
		h.memoryRepo, err = h.initClone()
	}
	if err != nil {
		return nil, err
	}
	return memory.Open(ctx, h.memoryRepo)
}

// ForEachJournal calls visit with every readable journal. Its error names the unreadable ones.
func (h *Handle) ForEachJournal(ctx context.Context, visit func(task.Journal)) error {
	if err := h.Open(ctx); err != nil {
		return err
	}
	unreadable, err := h.Journals.ForEachJournal(ctx, visit)
	return errors.Join(append(unreadable, err)...)
}
