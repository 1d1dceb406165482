// Package local implements autonomous mode in a developer's own Claude Code. It has
// no sandbox and no long-running afk process: hooks guide the agent, a git hook
// checks its pushes, and its reports are stored in files.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/actions"
)

// Paths relative to the root of a work tree.
const (
	MarkerFile = ".claude/.autonomous-mode"
	StateDir   = ".claude/afk" // logs and state; ignored by git
)

// Clone is one work tree of a developer's clone.
type Clone struct {
	Root         string
	gitCommonDir string // shared by all work trees
	environ      []string
}

var errUntrustedClone = errors.New("git does not trust this clone, since another user owns it. Run `git status` to see how to allow it")

// Open returns the work tree that contains dir.
func Open(dir string, environ []string) (Clone, error) {
	c := Clone{Root: dir, environ: environ}
	found, err := c.runGit("rev-parse", "--show-toplevel", "--path-format=absolute", "--git-common-dir")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return c, errors.New("git is not on PATH. Install git 2.38 or later")
	case errors.Is(err, errUntrustedClone):
		return c, err
	case err != nil:
		return c, errors.New("this is not a git repository. Run afk in a clone of the repository")
	}
	c.Root, c.gitCommonDir, _ = strings.Cut(found, "\n")
	return c, nil
}

// FindMarkerWorkTree returns the work tree whose marker applies to a session started in c: c or the main work tree.
func (c Clone) FindMarkerWorkTree() Clone {
	if !c.hasMarker() {
		if main := c.listWorkTrees()[0]; main.hasMarker() {
			return main
		}
	}
	return c
}

// FindFlowWorkTree returns the work tree that stores the flow for a command run in c.
// The agent may have moved to another work tree or into a submodule.
func (c Clone) FindFlowWorkTree() Clone {
	if current := c.FindMarkerWorkTree(); current.hasMarker() || current.hasOpenTask() {
		return current
	}
	trees := c.listWorkTrees()
	if superproject, _ := c.runGit("rev-parse", "--show-superproject-working-tree"); superproject != "" {
		if super, err := Open(superproject, c.environ); err == nil {
			trees = append(trees, super.FindFlowWorkTree())
		}
	}
	for _, matches := range []func(Clone) bool{Clone.hasMarker, Clone.hasOpenTask} {
		if i := slices.IndexFunc(trees, matches); i >= 0 {
			return trees[i]
		}
	}
	return c
}

// listWorkTrees returns the clone's work trees, the main one first.
func (c Clone) listWorkTrees() (trees []Clone) {
	list, _ := c.runGit("worktree", "list", "--porcelain") // on failure, only c is returned
	for line := range strings.SplitSeq(list, "\n") {
		if root, ok := strings.CutPrefix(line, "worktree "); ok {
			trees = append(trees, Clone{root, c.gitCommonDir, c.environ})
		}
	}
	return append(trees, c)
}

// getCurrentBranch returns "HEAD" if HEAD is detached.
func (c Clone) getCurrentBranch() string {
	branch, _ := c.runGit("branch", "--show-current")
	return cmp.Or(branch, "HEAD")
}

// AppendBranchLog appends line to the current branch's log.
func (c Clone) AppendBranchLog(line string) error {
	path := c.joinPath("afk", "logs", c.getCurrentBranch()+".log")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return actions.AppendToFile(path, line+"\n")
}

// getDefaultBranch returns origin's default branch as recorded locally. The guard queries the remote instead.
func (c Clone) getDefaultBranch() string {
	ref, _ := c.runGit("symbolic-ref", "refs/remotes/origin/HEAD")
	return cmp.Or(strings.TrimPrefix(ref, "refs/remotes/origin/"), "main")
}

func (c Clone) listRecentCommits(n int) []string {
	log, _ := c.runGit("log", "--no-show-signature", "--format=%h %as %s", fmt.Sprint("-", n)) // fails if there are no commits
	return strings.Split(log, "\n")
}

func (c Clone) runGit(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = c.Root, c.environ, &stderr
	out, err := cmd.Output()
	if err != nil && strings.Contains(stderr.String(), "safe.directory") {
		return "", errUntrustedClone
	} else if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

func (c Clone) joinPath(names ...string) string {
	return filepath.Join(c.Root, filepath.Join(names...))
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

const maxFileBytes = 4 << 20

func (c Clone) readFile(name string) ([]byte, error) {
	file, err := os.Open(c.joinPath(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	return content, err
}

func (c Clone) readIfPresent(name string) ([]byte, error) {
	content, err := c.readFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func writeIfChanged(path, content string) (changed bool, err error) {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return false, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return false, err
	}
	return true, os.WriteFile(path, []byte(content), 0o644)
}
