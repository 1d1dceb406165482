// Package git manages afk's private bare repository, and contains afk's only push.
// It never runs git on the host in a directory that an agent can write to;
// the checkout and capture scripts run in the sandbox.
package git

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/afk/afk/issues"
)

const commandTimeout = 20 * time.Minute

// Remote is the repository on GitHub.
type Remote struct {
	URL      string
	GetToken func(context.Context) (string, error) // called per command, because tokens expire; nil for a third-party server
	// InvalidateToken, if set, is called with a token that GitHub rejected, so that a retry gets a new one.
	InvalidateToken func(token string)
	// ProtectedBranches are never updated by Push, even if they are under afk/.
	ProtectedBranches []string
}

// Repo is a bare repository that only afk writes to.
type Repo struct {
	dir      string
	storeDir string // parent of the object directories: dir, or the main repository's dir for a submodule
	remote   Remote
	environ  []string
	fetchMu  sync.Mutex // git allows one change to the shallow boundary at a time
	objects  objectReader
	history  historyStore
	clone    *localClone // nil unless the remote is a local clone

	usesLFS           atomic.Bool
	fetchResults      sync.Map // memoized results of submodule and LFS fetches
	pendingLFSUploads sync.Map // LFS objects imported from checkouts, by pointer blob ID
	submoduleRepos    sync.Map // by URL
	submoduleCount    atomic.Int64
}

// Init creates an empty repository in dir. Only the PATH, proxy and TLS variables of environ are passed to git.
func Init(dir string, remote Remote, environ []string) (*Repo, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return nil, errors.New("git is not on PATH; install git 2.38 or later")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	r := &Repo{dir: dir, storeDir: dir, remote: remote, environ: slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return name != "PATH" && !strings.HasSuffix(name, "_PROXY") && !strings.HasPrefix(name, "SSL_CERT_") && !strings.HasPrefix(name, "GIT_SSL_CA")
	})}
	r.history.maxBytes = maxHistoryBytes
	r.history.lifetime, r.history.stop = context.WithCancel(context.Background())
	return r, r.createLayout("objects", "objects/pack", "lfs", "lfs/objects", filepath.Base(r.getHistoryDir()))
}

// createLayout writes the files that gitrepository-layout(5) requires, which is faster than `git init`.
func (r *Repo) createLayout(dirs ...string) error {
	for _, dir := range append([]string{".", "refs"}, dirs...) {
		if err := createReadableDir(filepath.Join(r.dir, dir)); err != nil {
			return err
		}
	}
	return errors.Join(
		os.WriteFile(filepath.Join(r.dir, "HEAD"), []byte("ref: refs/heads/afk/none\n"), 0o644),
		os.WriteFile(filepath.Join(r.dir, "config"), []byte("[core]\n\trepositoryFormatVersion = 0\n\tbare = true\n"), 0o644))
}

// createReadableDir creates a directory that the sandbox user can read, regardless of the umask.
func createReadableDir(dir string) error {
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
}

// Close stops the repository's helper process and history fetches.
func (r *Repo) Close() {
	r.history.stop()
	r.history.running.Wait()
	r.objects.stopProcess()
}

// SharedDirs returns the directories that checkouts read.
func (r *Repo) SharedDirs() []string {
	return []string{r.getObjectsDir(), r.getLFSDir(), r.getHistoryDir()}
}

func (r *Repo) getObjectsDir() string { return filepath.Join(r.storeDir, "objects") }

// fetchOnce memoizes fetch by key, so that all checkouts of a run get the same result.
func (r *Repo) fetchOnce(ctx context.Context, key string, fetch func() error) error {
	done, _ := r.fetchResults.LoadOrStore(key, sync.OnceValue(fetch))
	err := done.(func() error)()
	if ctx.Err() != nil {
		r.fetchResults.Delete(key)
	}
	return err
}

// defaultSettings apply to every git command. Host configuration is ignored, so
// there is exactly one credential, and no prompts or hooks.
var defaultSettings = []string{
	"core.sharedRepository=0644", // the sandbox's user reads the objects
	"core.fsync=none", "gc.auto=0", "maintenance.auto=false",
	"core.quotePath=false", "fetch.unpackLimit=1", "fastimport.unpackLimit=0",
	"http.lowSpeedLimit=1", "http.lowSpeedTime=300",
}

func (r *Repo) newCommand(ctx context.Context, extraSettings []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	// A separate process group shields git from Ctrl-C, after which afk still needs it to save the work.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) } // git then removes its locks
	cmd.WaitDelay, cmd.Dir = time.Second, r.dir
	cmd.Env = slices.Concat(r.environ, buildConfigEnv(slices.Concat(defaultSettings, extraSettings)), identityEnv, []string{
		"GIT_DIR=" + r.dir, "GIT_OBJECT_DIRECTORY=" + r.getObjectsDir(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_ATTR_NOSYSTEM=1", "HOME=" + r.dir, // with no HOME, curl would still find the user's .netrc
		"GIT_ALLOW_PROTOCOL=https:http", "GIT_TERMINAL_PROMPT=0", "GIT_LITERAL_PATHSPECS=1", "LC_ALL=C",
	})
	return cmd
}

// buildConfigEnv encodes settings as environment variables, which other users cannot read, unlike arguments.
func buildConfigEnv(settings []string) []string {
	env := []string{fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings))}
	for i, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, value))
	}
	return env
}

type invocation struct {
	args           []string
	stdin          io.Reader
	stdout         io.Writer // if nil, the output is returned
	dir            string    // with baseEnv, replaces the directory and environment that select the Repo
	baseEnv, env   []string
	settings       []string
	failureMessage string // stderr text that indicates failure even with exit code 0
}

// CommandError is a failed git command.
type CommandError struct {
	Command  string
	ExitCode int
	Stderr   string
}

func (e *CommandError) Error() string { return fmt.Sprintf("git %s failed: %s", e.Command, e.Stderr) }

// Causes that errors.Is finds in a CommandError.
var (
	ErrRateLimited    = issues.ErrRateLimited
	ErrSecretDetected = errors.New("push protection found a secret")
)

// Is matches the causes that git reports only on standard error.
func (e *CommandError) Is(target error) bool {
	return target == ErrRateLimited && stderrContains(e, "error: 429", "HTTP 429", "rate limit") ||
		target == ErrSecretDetected && strings.Contains(strings.ToLower(e.Stderr), "secret")
}

// isExitCode1 reports whether git exited with 1, which is a negative result, not a failure.
func isExitCode1(err error) bool {
	var failure *CommandError
	return errors.As(err, &failure) && failure.ExitCode == 1
}

func stderrContains(err error, phrases ...string) bool {
	var failure *CommandError
	return errors.As(err, &failure) && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(failure.Stderr, phrase) })
}

func (r *Repo) runInvocation(ctx context.Context, inv invocation) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := r.newCommand(ctx, inv.settings, inv.args...)
	if inv.dir != "" {
		cmd.Dir, cmd.Env = inv.dir, inv.baseEnv
	}
	cmd.Env = append(cmd.Env, inv.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inv.stdin, inv.stdout, &stderr
	if inv.stdout == nil {
		cmd.Stdout = &stdout
	}
	err := cmd.Run()
	var exit *exec.ExitError
	switch {
	case err == nil && inv.failureMessage != "" && strings.Contains(stderr.String(), inv.failureMessage):
		err = &CommandError{inv.args[0], 0, strings.TrimSpace(stderr.String())}
	case err == nil:
	case ctx.Err() != nil:
		err = fmt.Errorf("git %s: %w", inv.args[0], context.Cause(ctx))
	case errors.As(err, &exit):
		err = &CommandError{inv.args[0], exit.ExitCode(), strings.TrimSpace(stderr.String())}
	}
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

func (r *Repo) runGit(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	return r.runInvocation(ctx, invocation{args: args, stdin: stdin})
}

func (r *Repo) runAuthenticated(ctx context.Context, inv invocation) (string, error) {
	if r.clone != nil {
		inv.env = append(inv.env, "GIT_ALLOW_PROTOCOL=file")
	}
	if r.remote.GetToken == nil {
		return r.runInvocation(ctx, inv)
	}
	token, err := r.remote.GetToken(ctx)
	if err != nil {
		return "", err
	}
	credential := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + token))
	inv.settings = append(inv.settings, "http."+r.remote.URL+".extraHeader=Authorization: Basic "+credential)
	out, err := r.runInvocation(ctx, inv)
	if r.remote.InvalidateToken != nil && stderrContains(err, "could not read Username", "Authentication failed") {
		r.remote.InvalidateToken(token)
	}
	return out, err
}

func splitNUL(output string) []string {
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 })
}
