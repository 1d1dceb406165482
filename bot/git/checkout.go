package git

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // the scripts
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

//go:embed checkout.sh
var checkoutScript string

// ScriptRunner runs a shell script in a checkout's directory in the sandbox.
// $STATE_DIR names a directory that repository commands cannot access.
type ScriptRunner func(ctx context.Context, script string, env []string, stdin io.Reader, stdout io.Writer) error

// CheckoutSpec specifies the refs and files of a checkout.
type CheckoutSpec struct {
	Branch, Head          string
	Tree                  string // content of the index and work tree; defaults to Head's tree
	BaseBranch, MergeBase string // if set, BaseBranch and origin/BaseBranch are created at the commit MergeBase
	Capturable            bool   // allows CaptureFiles
	DeferHistory          bool   // do not wait for the history fetch; requires WriteGitWrapper
}

// WorkTree is the work tree of the main repository or of a submodule in a checkout.
type WorkTree struct {
	Dir         string  // empty for the main repository
	Tree        string  // as checked out
	FetchErrors []error // submodules and LFS objects that could not be fetched

	repo       *Repo
	runner     ScriptRunner
	gitDirCopy string // name of afk's private copy of .git under $STATE_DIR
	submodules []submodule

	refs           refFiles
	pendingHistory *historyFetch // set only with DeferHistory
}

var scriptEnv = append([]string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_DEFAULT_REF_FORMAT=files", "GIT_DEFAULT_HASH=sha1",
}, identityEnv...)

func (w *WorkTree) runScript(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, env ...string) error {
	return w.runner(ctx, script, slices.Concat(scriptEnv, []string{"DIR=" + w.Dir, "COPY_NAME=" + w.gitDirCopy}, env), stdin, stdout)
}

// CreateWorkTrees populates an empty directory, and returns the main work tree followed
// by those of submodules. They have no network remote, and read r's objects through alternates.
func (r *Repo) CreateWorkTrees(ctx context.Context, runner ScriptRunner, spec CheckoutSpec) ([]*WorkTree, error) {
	if spec.BaseBranch != "" && strings.HasPrefix(spec.Branch, spec.BaseBranch+"/") {
		return nil, ErrBranchNameConflict
	}
	return r.checkOutRecursively(ctx, runner, r, "", spec)
}

func (r *Repo) checkOutRecursively(ctx context.Context, runner ScriptRunner, source *Repo, dir string, spec CheckoutSpec) ([]*WorkTree, error) {
	w := &WorkTree{Dir: dir, Tree: cmp.Or(spec.Tree, r.ResolveTree(spec.Head)), repo: r, runner: runner}
	if spec.Capturable {
		w.gitDirCopy = rand.Text()
	}
	var err error
	if w.refs, err = w.buildRefFiles(ctx, spec); err != nil {
		return nil, err
	}
	if err := w.populateAndListSubmodules(ctx, source, spec); err != nil {
		return nil, err
	}
	all := []*WorkTree{w}
	for _, s := range w.submodules {
		submoduleSpec := CheckoutSpec{Head: s.commit, Capturable: spec.Capturable}
		if s.repo == nil { // not fetched, but files that the agent adds there must still be detected
			s.repo, submoduleSpec.Head, submoduleSpec.Tree = &Repo{}, "", emptyTreeID
		}
		inner, err := r.checkOutRecursively(ctx, runner, s.repo, path.Join(dir, s.path), submoduleSpec)
		if err != nil {
			return nil, fmt.Errorf("submodule %s: %w", s.path, err)
		}
		all = append(all, inner...)
	}
	return all, nil
}

const emptyTreeID = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// populateAndListSubmodules checks out the files and loads the submodules: beforehand if .gitmodules declares any, otherwise concurrently.
func (w *WorkTree) populateAndListSubmodules(ctx context.Context, source *Repo, spec CheckoutSpec) (err error) {
	if config := w.readGitmodules(ctx); len(config) > 0 {
		if w.submodules, err = w.repo.loadSubmodules(ctx, source, w, config); err != nil {
			return err
		}
		return w.populateFiles(ctx, source, spec)
	}
	var undeclared []submodule
	var listing errgroup.Group
	if spec.Capturable { // git ignores files under a submodule path even without .gitmodules
		listing.Go(func() (err error) {
			undeclared, err = w.repo.loadSubmodules(ctx, source, w, nil)
			return err
		})
	}
	err = cmp.Or(w.populateFiles(ctx, source, spec), listing.Wait())
	w.submodules = undeclared
	return err
}

func (w *WorkTree) populateFiles(ctx context.Context, source *Repo, spec CheckoutSpec) error {
	lfs := source.usesLFS.Load()
	if lfs {
		for _, tree := range []string{w.Tree, w.repo.ResolveTree(spec.MergeBase)} {
			if err := w.fetchLFS(ctx, source, tree); err != nil {
				return err
			}
		}
	}
	var stdout strings.Builder
	err := w.runScript(ctx, checkoutScript, strings.NewReader(w.refs.packedRefs), &stdout,
		"HEAD="+w.refs.head, "ORIGIN_HEAD="+w.refs.originHead, "SHALLOW="+w.refs.shallow, "HISTORY_PENDING="+strconv.FormatBool(w.pendingHistory != nil),
		"OBJECTS="+w.repo.getObjectsDir(), "TREE="+w.Tree, "CONFIG="+w.buildGitConfig(), "LFS="+strconv.FormatBool(lfs))
	if err == nil && !lfs && stdout.String() == "lfs\n" {
		source.usesLFS.Store(true)
		return w.populateFiles(ctx, source, spec)
	}
	return err
}

// refFiles is the content of the files in .git that define a checkout's history.
type refFiles struct{ head, originHead, packedRefs, shallow string }

func (w *WorkTree) buildRefFiles(ctx context.Context, spec CheckoutSpec) (refFiles, error) {
	switch {
	case spec.Head == "":
		return refFiles{head: "ref: " + BranchRef("none")}, nil
	case spec.Branch == "":
		return refFiles{head: spec.Head, shallow: spec.Head + "\n"}, nil
	}
	baseBranch, baseCommit := cmp.Or(spec.BaseBranch, spec.Branch), cmp.Or(spec.MergeBase, spec.Head)
	originRef := "refs/remotes/origin/" + baseBranch
	refs := spec.Head + " " + BranchRef(spec.Branch) + "\n" + baseCommit + " " + originRef + "\n"
	if baseBranch != spec.Branch {
		refs += baseCommit + " " + BranchRef(baseBranch) + "\n"
	}
	tags, shallow, err := w.loadHistory(ctx, spec)
	return refFiles{"ref: " + BranchRef(spec.Branch), "ref: " + originRef, refs + tags, shallow}, err
}

// buildGitConfig returns configuration that lets the agent commit and marks the fetched submodules as active.
func (w *WorkTree) buildGitConfig() string {
	var config strings.Builder
	fmt.Fprintf(&config, "[user]\n\tname = %s\n\temail = %s\n[gc]\n\tauto = 0\n", authorName, authorEmail)
	if w.refs.originHead != "" { // `git fetch origin` succeeds without a network, and `git push` fails
		config.WriteString("[remote \"origin\"]\n\turl = .\n\tpushurl = /dev/null\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n")
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, s := range w.submodules {
		if s.repo != nil {
			fmt.Fprintf(&config, "[submodule \"%s\"]\n\tactive = true\n\turl = \"%s\"\n", escape.Replace(s.name), escape.Replace(s.repo.remote.URL))
		}
	}
	return config.String()
}
