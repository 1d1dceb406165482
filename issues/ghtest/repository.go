package ghtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// bareRepository is the served git repository. Its objects are never pruned.
type bareRepository struct {
	dir         string
	outputCache *sync.Map
}

const gitConfig = `[uploadpack]
	allowAnySHA1InWant = true
	allowFilter = true
[receive]
	autogc = false
	fsckObjects = true
	denyDeleteCurrent = ignore
	hideRefs = refs/pull
[gc]
	auto = 0
[core]
	fsync = none
`

func initRepository(dir, defaultBranch string) (bareRepository, error) {
	dir, err := filepath.Abs(filepath.Join(dir, "repository.git"))
	if err != nil {
		return bareRepository{}, err
	}
	r := bareRepository{dir, &sync.Map{}}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return r, err
	}
	if _, err := r.runGit("", "init", "--bare", "--template=", "--initial-branch="+defaultBranch); err != nil {
		return r, err
	}
	config, err := os.ReadFile(filepath.Join(dir, "config"))
	if err != nil {
		return r, err
	}
	return r, os.WriteFile(filepath.Join(dir, "config"), append(config, gitConfig...), 0o644)
}

func (r bareRepository) newCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.dir
	cmd.Env = []string{"GIT_DIR=" + r.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	return cmd
}

// runGit returns git's output without the final newline.
func (r bareRepository) runGit(input string, args ...string) (string, error) {
	out, err := runWithInput(r.newCommand(context.Background(), args...), input)
	return strings.TrimSuffix(out, "\n"), err
}

// runGitCached memoizes runGit. args must name objects by hash, never by ref.
func (r bareRepository) runGitCached(args ...string) (string, error) {
	cached, _ := r.outputCache.LoadOrStore(strings.Join(args, "\x00"), sync.OnceValues(func() (string, error) { return r.runGit("", args...) }))
	return cached.(func() (string, error))()
}

func runWithInput(cmd *exec.Cmd, input string) (string, error) {
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

// readRef returns the target of a ref, or "". Queries call it often, so it reads loose refs without starting git.
func (r bareRepository) readRef(name string) string {
	if !strings.HasPrefix(name, "refs/") || strings.Contains(name, "..") {
		return ""
	}
	if loose, err := os.ReadFile(filepath.Join(r.dir, name)); err == nil {
		return strings.TrimSpace(string(loose))
	}
	if _, err := os.Stat(filepath.Join(r.dir, "packed-refs")); err != nil {
		return ""
	}
	packed, _ := r.runGit("", "show-ref", "--verify", "--hash", name)
	return packed
}

// resolveRevision returns the commit that revision names.
func (r bareRepository) resolveRevision(revision string) (string, error) {
	if tip := r.readRef("refs/heads/" + revision); tip != "" {
		return tip, nil
	}
	return r.runGit("", "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
}

func (r bareRepository) readFile(commit, path string) (string, error) {
	return runWithInput(r.newCommand(context.Background(), "cat-file", "blob", commit+":"+path), "")
}

func (r bareRepository) isAncestor(older, newer string) bool {
	_, err := r.runGit("", "merge-base", "--is-ancestor", older, newer)
	return err == nil
}

type gitIdentity struct {
	Name, Email string
	Date        time.Time
}

func (s *Server) gitIdentityOf(a *account) gitIdentity {
	return gitIdentity{a.restLogin(), a.noreplyEmail(), s.Now()}
}

func (s *Server) githubIdentity() gitIdentity {
	return gitIdentity{"GitHub", "noreply@github.com", s.Now()}
}

func (r bareRepository) createCommit(tree string, parents []string, message string, author, committer gitIdentity) (string, error) {
	args := []string{"commit-tree"}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	cmd := r.newCommand(context.Background(), append(args, "--end-of-options", tree)...)
	for role, identity := range map[string]gitIdentity{"GIT_AUTHOR": author, "GIT_COMMITTER": committer} {
		cmd.Env = append(cmd.Env, role+"_NAME="+identity.Name, role+"_EMAIL="+identity.Email, role+"_DATE="+identity.Date.Format(time.RFC3339))
	}
	out, err := runWithInput(cmd, message)
	return strings.TrimSpace(out), err
}

type gitCommit struct {
	sha, tree, message string
	parents            []string
	author, committer  gitIdentity
}

func (r bareRepository) readCommit(sha string) (gitCommit, error) {
	out, err := r.runGit("", "log", "-1", "--format=%H%n%T%n%P%n%an%n%ae%n%aI%n%cn%n%ce%n%cI%n%B", "--end-of-options", sha+"^{commit}", "--")
	if err != nil {
		return gitCommit{}, err
	}
	f := strings.SplitN(out, "\n", 10)
	parseIdentity := func(f []string) gitIdentity {
		date, _ := time.Parse(time.RFC3339, f[2])
		return gitIdentity{f[0], f[1], date}
	}
	return gitCommit{f[0], f[1], strings.TrimRight(f[9], "\n"), strings.Fields(f[2]), parseIdentity(f[3:]), parseIdentity(f[6:])}, nil
}
