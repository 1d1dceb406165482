package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/afk/afk/issues/ghtest"
)

func newShellCommand(dir, script string, env ...string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, scriptEnv...), env...)
	return cmd
}

func runShell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	out, err := newShellCommand(dir, script, env...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func assertOutput(t *testing.T, dir, script, expected string, env ...string) {
	t.Helper()
	if got := runShell(t, dir, script, env...); got != expected {
		t.Errorf("%s printed %q; expected %q", script, got, expected)
	}
}

// createCheckout runs the checkout scripts without a sandbox.
func createCheckout(t *testing.T, r *Repo, spec CheckoutSpec) (dir string, w *WorkTree) {
	t.Helper()
	dir, stateDir := t.TempDir(), t.TempDir()
	trees, err := r.CreateWorkTrees(t.Context(), func(_ context.Context, script string, env []string, stdin io.Reader, stdout io.Writer) error {
		var stderr strings.Builder
		cmd := newShellCommand(dir, script, append(env, "STATE_DIR="+stateDir)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}, spec)
	if err != nil {
		t.Fatal(err)
	}
	return dir, trees[0]
}

// newRepoWithHistory shallowly fetches main, which has 8 commits and the tag v1 on the first, and a work branch with 6 more.
func newRepoWithHistory(t *testing.T) (*Repo, *ghtest.Server, CheckoutSpec) {
	t.Helper()
	r, server, _ := newRepoWithServer(t)
	runShell(t, server.GitDir(), `git tag -am Release v1 main; commit=$(git rev-parse main)
		for i in $(seq 13); do commit=$(git commit-tree -m "Change $i" -p $commit main^{tree}); done
		git update-ref refs/heads/afk/1-a $commit; git update-ref refs/heads/main $commit~6
		git update-ref refs/afk/memory $(git commit-tree -m Memory main^{tree})`)
	if err := r.Fetch(t.Context(), DefaultFetchDepth, BranchRef("main"), BranchRef("afk/1-a"), "refs/afk/memory"); err != nil {
		t.Fatal(err)
	}
	return r, server, CheckoutSpec{Branch: "afk/1-a", Head: server.BranchTip("afk/1-a"), BaseBranch: "main", MergeBase: server.BranchTip("main")}
}

func TestCheckoutBehavesLikeFullClone(t *testing.T) {
	t.Parallel()
	r, server, spec := newRepoWithHistory(t)
	boundary := mustSucceed(r.readShallowBoundary())

	dir, _ := createCheckout(t, r, spec)

	for script, expected := range map[string]string{
		"git rev-list --count HEAD":                               "14",
		"git describe --abbrev=0":                                 "v1",
		"git rev-parse --is-shallow-repository":                   "false",
		"git blame --porcelain a | grep ^summary":                 "summary Start",
		"git merge-base origin/HEAD HEAD":                         spec.MergeBase,
		"git fetch -q origin main; git diff origin/main...HEAD":   "",
		"git fsck --connectivity-only --no-dangling":              "",
		"git push origin HEAD:new 2>/dev/null || echo failed":     "failed",
		"git for-each-ref --format='%(refname:lstrip=2)' | xargs": "afk/1-a main origin/HEAD origin/main v1",
	} {
		assertOutput(t, dir, script, expected)
	}
	if got := mustSucceed(r.readShallowBoundary()); got != boundary {
		t.Errorf("shallow boundary of the private repository = %q; expected %q", got, boundary)
	}
	requestCount := len(server.Requests())
	if createCheckout(t, r, spec); len(server.Requests()) != requestCount {
		t.Error("the second checkout made a request; expected none")
	}
}

func TestGitWrapperWaitsOnlyForCommandsThatNeedHistory(t *testing.T) {
	t.Parallel()
	r, server, spec := newRepoWithHistory(t)
	blocked, release := make(chan struct{}), make(chan struct{})
	server.BeforeNextRequest(ghtest.AnyRequest, func() {
		close(blocked)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	})
	spec.DeferHistory = true
	dir, w := createCheckout(t, r, spec)
	path := "PATH=" + mustSucceed(w.WriteGitWrapper(dir)) + ":" + os.Getenv("PATH")
	<-blocked

	assertOutput(t, dir, "echo b >b; git -C . add b; git diff HEAD -- a; git rev-parse --abbrev-ref HEAD; git status --short", "afk/1-a\nA  b", path)
	var output strings.Builder
	describe := newShellCommand(dir, "git -c a.b=c describe --abbrev=0; git rev-parse --is-shallow-repository; git rev-list --count HEAD", path)
	describe.Stdout, describe.Stderr = &output, &output
	if err := describe.Start(); err != nil {
		t.Fatal(err)
	}
	// afk's own fetches and pushes do not wait for the history.
	if err := r.Push(t.Context(), RefUpdate{BranchRef("afk/1-a"), createChildCommit(t, r, "afk/1-a")}); err != nil {
		t.Error(err)
	}
	close(release)

	if err := describe.Wait(); err != nil || output.String() != "v1\nfalse\n14\n" {
		t.Errorf("output = %q, %v; expected v1, false and 14", &output, err)
	}
}

func TestOversizedHistoryLeavesCheckoutsShallow(t *testing.T) {
	t.Parallel()
	r, _, spec := newRepoWithHistory(t)
	r.history.maxBytes, spec.DeferHistory = 100, true
	deferredDir, deferred := createCheckout(t, r, spec)
	path := "PATH=" + mustSucceed(deferred.WriteGitWrapper(deferredDir)) + ":" + os.Getenv("PATH")
	spec.DeferHistory = false

	dir, w := createCheckout(t, r, spec)

	if !errors.Is(errors.Join(w.FetchErrors...), errHistoryLimit) {
		t.Errorf("FetchErrors = %v; expected errHistoryLimit", w.FetchErrors)
	}
	const script = "git rev-parse --is-shallow-repository 2>/dev/null; git rev-list --count HEAD"
	assertOutput(t, dir, script, "true\n5")
	assertOutput(t, deferredDir, script, "true\n5", path)
}

func TestCloseCancelsHistoryFetch(t *testing.T) {
	t.Parallel()
	r, server, spec := newRepoWithHistory(t)
	blocked := make(chan struct{})
	server.BeforeNextRequest(ghtest.AnyRequest, func() { close(blocked); <-t.Context().Done() })
	f := mustSucceed(r.startHistoryFetch(t.Context(), spec.Head))
	<-blocked

	r.Close()

	if !f.isDone() || !errors.Is(f.err, context.Canceled) {
		t.Errorf("fetch error = %v; expected context.Canceled", f.err)
	}
}

func TestCaptureIncludesForceAddedFiles(t *testing.T) {
	t.Parallel()
	r, _, alice := newRepoWithServer(t)
	head := alice.CommitFiles("main", "Ignore", fileContents{".gitignore": "*.log\nnode_modules/\n"})
	createChildCommit(t, r, "main")
	dir, w := createCheckout(t, r, CheckoutSpec{Branch: "main", Head: head, Capturable: true})
	for _, step := range []struct{ script, expectedPaths, expectedSkipped string }{
		{`mkdir -p t/node_modules __pycache__; touch a.log 'é "b".log' gone.log big.log other.log t/node_modules/x __pycache__/y scratch
			echo a >big.log; git add -A; git add -f a.log é* gone.log big.log t; rm gone.log; truncate -s 129M big.log`, `.gitignore|a|a.log|scratch|t/node_modules/x|é "b".log`, "big.log"},
		{"git rm -qf --cached a.log big.log scratch; echo scratch >>.gitignore", `.gitignore|a|t/node_modules/x|é "b".log`, ""},
	} {
		runShell(t, dir, step.script)
		captured := mustSucceed(w.CaptureFiles(t.Context(), CaptureAll))
		paths, skipped := strings.Join(mustSucceed(r.ListPaths(t.Context(), captured.Tree)), "|"), strings.Join(captured.SkippedPaths, "|")
		if paths != step.expectedPaths || skipped != step.expectedSkipped {
			t.Errorf("paths = %s, skipped = %s; expected %s, %s", paths, skipped, step.expectedPaths, step.expectedSkipped)
		}
	}
}
