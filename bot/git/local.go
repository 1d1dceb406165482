package git

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// localClone is a user's clone, which replaces the remote. afk only reads it.
type localClone struct {
	workDir, commonDir, indexPath string
	environ                       []string // selects the user's git configuration
}

// OpenLocal creates a repository in dir with the tags and the history of HEAD from the clone
// that contains cloneDir. It uses no network and does not modify the clone.
func OpenLocal(ctx context.Context, dir, cloneDir string, environ []string) (*Repo, error) {
	r, err := Init(dir, Remote{}, environ)
	if err != nil {
		return nil, err
	}
	// A git hook exports variables such as GIT_DIR, which would override cloneDir.
	environ = slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES"}, name)
	})
	if err := r.attachClone(ctx, cloneDir, environ); err != nil {
		return nil, err
	}
	head := r.resolveInClone(ctx, "HEAD")
	if head == "" {
		return nil, fmt.Errorf("HEAD of %s has no commit. Create one first", r.clone.workDir)
	}
	if err := r.fetchFromClone(ctx, head); err != nil {
		return nil, err
	}
	_, err = r.runGit(ctx, nil, "update-ref", "--no-deref", "HEAD", head)
	return r, err
}

// attachClone makes the clone that contains cloneDir r's remote.
func (r *Repo) attachClone(ctx context.Context, cloneDir string, environ []string) error {
	r.clone = &localClone{workDir: cloneDir, environ: environ}
	out, err := r.runInClone(ctx, invocation{args: []string{
		"rev-parse", "--path-format=absolute", "--show-object-format", "--show-toplevel", "--git-common-dir", "--git-path", "index",
	}})
	lines := strings.Split(out, "\n")
	switch {
	case err != nil:
		return fmt.Errorf("%s is not in a git work tree: %w", cloneDir, err)
	case len(lines) != 4:
		return fmt.Errorf("the path of the clone at %q contains a newline", cloneDir)
	case lines[0] != "sha1":
		return fmt.Errorf("the object format of %s is %s; afk supports only sha1", cloneDir, lines[0])
	}
	r.clone.workDir, r.clone.commonDir, r.clone.indexPath = lines[1], lines[2], lines[3]
	r.remote = Remote{URL: r.clone.commonDir}
	return nil
}

// runInClone runs git with the user's configuration, except for the features that write to the clone.
func (r *Repo) runInClone(ctx context.Context, c invocation) (string, error) {
	c.dir = r.clone.workDir
	c.baseEnv = slices.Concat(r.clone.environ, []string{"GIT_OPTIONAL_LOCKS=0", "GIT_ALLOW_PROTOCOL=", "LC_ALL=C"}, buildConfigEnv(slices.Concat(defaultSettings, []string{
		"core.fsmonitor=false", "core.splitIndex=false", "index.sparse=false", "core.safecrlf=false",
		"core.hooksPath=" + filepath.Join(r.dir, "hooks"), "lfs.storage=" + filepath.Dir(r.getLFSDir()),
	})))
	return r.runInvocation(ctx, c)
}

// resolveInClone returns the commit that revision names in the clone, or "".
func (r *Repo) resolveInClone(ctx context.Context, revision string) string {
	id, _ := r.runInClone(ctx, invocation{args: []string{"rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}"}})
	return id
}

func (r *Repo) fetchFromClone(ctx context.Context, commit string) error {
	err := r.runFetch(ctx, fullDepth, buildHistoryRefspecs(commit))
	if failure := (*CommandError)(nil); errors.As(err, &failure) {
		return fmt.Errorf("cannot read the history of %s. If it is a partial clone, clone it again without --filter. %w", r.clone.workDir, err)
	}
	return err
}

// LocalBase relates a clone's HEAD to a base.
type LocalBase struct {
	Revision   string // as given, or the default, such as origin/main
	BaseBranch string // the base's branch name without a remote, or "base" if Revision is not a branch
	Tip        string
	MergeBase  string
	Head       string
	HeadBranch string // empty if HEAD is detached
}

// ResolveLocalBase resolves revision in the clone, and imports its history.
// The default is origin's default branch, then main, then master.
func (r *Repo) ResolveLocalBase(ctx context.Context, revision string) (LocalBase, error) {
	candidates := []string{revision, "origin/" + revision}
	if revision == "" {
		candidates = []string{"origin/HEAD", "origin/main", "origin/master", "main", "master"}
	}
	base := LocalBase{Head: r.ResolveID("HEAD"), BaseBranch: "base"}
	for _, base.Revision = range candidates {
		if base.Tip = r.resolveInClone(ctx, base.Revision); base.Tip != "" {
			break
		}
	}
	if base.Tip == "" {
		return LocalBase{}, cmp.Or(ctx.Err(), fmt.Errorf("the clone has no commit named %s. Fetch the base branch, or name it with --base", strings.Join(candidates, " or ")))
	}
	ref := r.findFullRefName(ctx, base.Revision)
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		base.BaseBranch = branch
	} else if name, ok := strings.CutPrefix(ref, "refs/remotes/"); ok && strings.Contains(name, "/") {
		_, base.BaseBranch, _ = strings.Cut(name, "/")
		base.Revision = name
	}
	if branch, ok := strings.CutPrefix(r.findFullRefName(ctx, "HEAD"), "refs/heads/"); ok {
		base.HeadBranch = branch
	}
	err := r.fetchFromClone(ctx, base.Tip)
	if err == nil {
		base.MergeBase, err = r.runGit(ctx, nil, "merge-base", base.Head, base.Tip)
		if isExitCode1(err) {
			err = fmt.Errorf("HEAD and %s: %w. If the clone is shallow, run `git fetch --unshallow`", base.Revision, ErrUnrelatedHistories)
		}
	}
	return base, err
}

// findFullRefName returns the ref that revision names in the clone, or "" for any other revision.
func (r *Repo) findFullRefName(ctx context.Context, revision string) string {
	ref, _ := r.runInClone(ctx, invocation{args: []string{"rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision}})
	return ref
}

// SnapshotWorkTree stores in r the tree that `git add --all && git commit` would create in the clone, and returns its ID.
func (r *Repo) SnapshotWorkTree(ctx context.Context) (string, error) {
	index := filepath.Join(r.dir, "index-"+rand.Text())
	defer os.Remove(index)
	if err := copyIndex(r.clone.indexPath, index); err != nil {
		return "", err
	}
	runGit := func(input string, args ...string) (string, error) {
		return r.runInClone(ctx, invocation{args: args, stdin: strings.NewReader(input), env: []string{"GIT_INDEX_FILE=" + index, "GIT_OBJECT_DIRECTORY=" + r.getObjectsDir()}})
	}
	// Staged blobs exist only in the clone. Rewriting their entries clears the stat data, so that `add` stores the files in r.
	staged, err := runGit("", "diff-index", "--cached", "-z", "--no-renames", "--diff-filter=AMT", r.ResolveID("HEAD"))
	if err != nil {
		return "", err
	}
	var entries strings.Builder
	for _, change := range parseRawDiff(staged) {
		fmt.Fprintf(&entries, "%s %s\t%s\x00", change.New.Mode, change.New.ID, change.Path)
	}
	if _, err := runGit(entries.String(), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	if _, err := runGit("", "add", "--all"); err != nil {
		return "", err
	}
	unstaged, err := runGit("", "diff-files", "-z", "--ignore-submodules=untracked")
	if err != nil {
		return "", err
	}
	for _, change := range parseRawDiff(unstaged) {
		if change.New.IsSubmodule() {
			return "", fmt.Errorf("the submodule %s has uncommitted changes. Commit or stash them there", change.Path)
		}
	}
	return runGit("", "write-tree")
}

// copyIndex preserves the modification time, which git uses to detect files that changed in the same second.
func copyIndex(source, target string) error {
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	content, err := os.ReadFile(source)
	return cmp.Or(err, os.WriteFile(target, content, 0o600), os.Chtimes(target, info.ModTime(), info.ModTime()))
}

// importLocalSubmodule copies commit from the submodule at path in parent's clone into r's object store.
func (r *Repo) importLocalSubmodule(ctx context.Context, parent *localClone, path, commit string) (*Repo, error) {
	workDir := filepath.Join(parent.workDir, path)
	cached, _ := r.submoduleRepos.LoadOrStore(workDir+commit, &Repo{dir: filepath.Join(r.dir, "modules", rand.Text()), storeDir: r.storeDir, environ: r.environ})
	module := cached.(*Repo)
	err := module.fetchOnce(ctx, commit, func() error {
		if _, err := os.Stat(filepath.Join(workDir, ".git")); err != nil {
			return err
		}
		if err := cmp.Or(module.createLayout(), module.attachClone(ctx, workDir, parent.environ)); err != nil {
			return err
		}
		return module.runFetch(ctx, 1, commit+"\n")
	})
	if err != nil {
		return nil, fmt.Errorf("the clone does not have its commit %.12s. Run `git submodule update --init --recursive`. %w", commit, err)
	}
	return module, nil
}

// importLocalLFS copies tree's LFS objects from clone.
func (w *WorkTree) importLocalLFS(ctx context.Context, clone *localClone, tree string) error {
	entries, err := w.repo.ListEntries(ctx, tree)
	var missingPaths []string
	for _, entry := range entries {
		id, size, _ := w.repo.statRawObject(entry.ID) // a submodule has no size
		p, ok := w.repo.readLFSPointer(id, size)
		if !ok || w.repo.hasLFSObject(p) {
			continue
		}
		if file, openErr := os.Open(filepath.Join(clone.commonDir, "lfs", "objects", p.getRelativePath())); openErr == nil {
			err = cmp.Or(err, w.repo.storeLFSObject(p, file), file.Close())
		}
		if !w.repo.hasLFSObject(p) {
			missingPaths = append(missingPaths, filepath.Join(w.Dir, entry.Path))
		}
	}
	if len(missingPaths) > 0 {
		w.FetchErrors = append(w.FetchErrors, fmt.Errorf("%d Git LFS files that the clone does not have, such as %s, which remain pointers. Run `git lfs fetch`", len(missingPaths), missingPaths[0]))
	}
	return err
}
