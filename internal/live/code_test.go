package live_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues"
)

func checkAtomicPush(t *testing.T, s *scratchRepository) {
	one, two := "refs/afk/"+generateUniqueName(), "refs/afk/"+generateUniqueName()
	push := func(a, b string) error {
		return s.git.Push(t.Context(), git.RefUpdate{Ref: one, Commit: a}, git.RefUpdate{Ref: two, Commit: b})
	}
	start := s.createCommit(t, "", "state")
	requireNoError(t, push(start, start))
	accepted, rejected := s.createCommit(t, start, "state"), s.createCommit(t, start, "state")
	requireNoError(t, push(start, accepted))

	// The git client rejects this non-fast-forward update, after the server advertises atomic pushes.
	err := push(rejected, rejected)
	requireNoError(t, errorUnless(errors.Is(err, git.ErrRefMoved), "Push(non-fast-forward) = %v; expected ErrMoved", err))
	// Only the server can reject this push: a ref cannot be nested under another ref.
	err = s.git.Push(t.Context(), git.RefUpdate{Ref: one, Commit: rejected}, git.RefUpdate{Ref: two + "/below", Commit: rejected})
	requireNoError(t, errorUnless(err != nil, "Push(%s/below) succeeded; expected a ref name conflict", two))

	other := s.initGitRepo(t)
	requireNoError(t, errorUnless(fetchRef(t, other, one) == start && fetchRef(t, other, two) == accepted, "a rejected atomic push updated a ref"))
}

func checkAPICommitIsFetchable(t *testing.T, s *scratchRepository) {
	var created struct {
		SHA          string
		Verification struct{ Verified bool }
	}
	tree := s.git.ResolveTree(s.baseCommit)
	s.callREST(t, "POST", "/git/commits", jsonObject{"message": generateUniqueName(), "tree": tree, "parents": []string{s.baseCommit}}, &created)
	if created.Verification.Verified != s.viewer.IsBot {
		t.Errorf("commit by %s: verified = %v; expected %v", s.viewer, created.Verification.Verified, s.viewer.IsBot)
	}
	other := s.initGitRepo(t)
	requireNoError(t, errorUnless(other.ResolveTree(fetchRef(t, other, created.SHA)) == tree, "unreferenced commit %s does not have tree %s", created.SHA, tree))
}

func checkWorkflowPushRejected(t *testing.T, s *scratchRepository) {
	ref := git.BranchRef("afk/" + generateUniqueName())
	err := s.git.Push(t.Context(), git.RefUpdate{Ref: ref, Commit: s.createCommit(t, s.baseCommit, ".github/workflows/empty.yml")})
	requireNoError(t, errorUnless(errors.Is(err, git.ErrWorkflowPermission), "Push(workflow change) = %v; expected ErrWorkflows", err))
}

func checkDraftPulls(t *testing.T, s *scratchRepository) {
	pull, err := s.openPull(t, true)
	if errors.Is(err, issues.ErrDraftsUnsupported) {
		t.Log("This repository does not support drafts; afk recognised the error.")
		return
	}
	requireNoError(t, errors.Join(err, errorUnless(pull.Draft, "Draft = false; expected true")))
	requireNoError(t, s.SetDraft(t.Context(), pull.NodeID, false))
	waitUntil(t, func() error {
		return errorUnless(!s.loadPull(t, pull.Number).Draft, "Draft = true after SetDraft(false)")
	})
}

// checkCIResultsReadable reads an earlier job of the current workflow run from the base commit's checks.
func checkCIResultsReadable(t *testing.T, s *scratchRepository) {
	run := int64(s.parseEnvNumber(t, "GITHUB_RUN_ID"))
	ended, err := s.HasRunEnded(t.Context(), run, 1)
	requireNoError(t, errors.Join(err, errorUnless(!ended, "attempt 1 of this run has ended; start a new run instead of a re-run")))

	pull, err := s.openPull(t, false)
	requireNoError(t, err)
	pull = s.loadPull(t, pull.Number)
	i := slices.IndexFunc(pull.BaseChecks, func(c issues.Check) bool { return c.RunID == run && c.State == issues.CheckPassed })
	requireNoError(t, errorUnless(pull.ChecksHiddenReason == "" && i >= 0, "base checks = %+v; expected a passed job of this run. %s", pull.BaseChecks, pull.ChecksHiddenReason))
	var log strings.Builder
	requireNoError(t, s.DownloadJobLog(t.Context(), pull.BaseChecks[i].JobID, &log))
	requireNoError(t, errorUnless(log.Len() > 0, "the job log is empty"))
}

func checkForbiddenPullError(t *testing.T, s *scratchRepository) {
	_, err := s.openPull(t, false)
	requireNoError(t, errorUnless(errors.Is(err, issues.ErrPullsForbidden), "openPull() = %v; expected ErrPullsForbidden", err))
}

const greetingFile = "greeting.txt"

func checkIssueToPullRequest(t *testing.T, s *scratchRepository) {
	n := s.createIssue(t, "Add a greeting", "Add the file `"+greetingFile+"`, whose one line is `hello`. It needs no test.", "afk")
	waitUntil(t, func() error {
		return errorUnless(len(s.loadIssue(t, n).LabelEvents) > 0, "the issue has no labeled event")
	})

	outputs := s.runAfk(t, "--issue", fmt.Sprint(n), "--max-budget-usd=2", "--timeout=15m", "--trusted-bots=github-actions", "--reviewers=none",
		"--setup=none", "--verify=test ! -e "+greetingFile+" || grep -qx hello "+greetingFile)

	requireNoError(t, errorUnless(outputs["status"] == "pr" || outputs["status"] == "draft", "outputs = %v; expected status pr or draft", outputs))
	branch := git.BranchRef(outputs["branch"])
	content, err := s.git.ReadObject(fetchRef(t, s.git, branch) + ":" + greetingFile)
	requireNoError(t, errors.Join(err, errorUnless(strings.TrimSpace(string(content)) == "hello", "%s = %q; expected hello", greetingFile, content)))
	pull, err := s.FindPull(t.Context(), outputs["branch"])
	requireNoError(t, err)
	s.closeOnCleanup(t, "/pulls/", pull.Number)
	harness.AssertContains(t, s.loadPull(t, pull.Number).Body, fmt.Sprint("Fixes #", n))
	waitUntil(t, func() error {
		got := s.loadIssue(t, n)
		logged := slices.ContainsFunc(got.Comments, func(c issues.Comment) bool { return strings.Contains(c.Body, "Total Decisions") })
		return errorUnless(logged && got.Labels.Has("afk:review"), "labels = %v, comments = %v; expected afk:review and a decision log", got.Labels, got.Comments)
	})
}

// runAfk forwards only the agent settings and model key, so that no variable can point afk at another repository.
func (s *scratchRepository) runAfk(t *testing.T, flags ...string) (outputs map[string]string) {
	home := t.TempDir()
	file := filepath.Join(home, "outputs")
	cmd := exec.CommandContext(t.Context(), harness.BinaryPath, append([]string{"run"}, flags...)...)
	cmd.Dir, cmd.Env = home, append(fixture.HostEnv(), "HOME="+home, "GITHUB_ACTIONS=true", "GITHUB_OUTPUT="+file,
		"GITHUB_REPOSITORY="+s.repository.FullName(), "GITHUB_TOKEN="+s.config.Token,
		"GITHUB_SERVER_URL="+s.config.ServerURL, "GITHUB_API_URL="+s.config.APIURL, "GITHUB_GRAPHQL_URL="+s.config.GraphQLURL)
	for _, name := range []string{
		"AFK_AGENT", "AFK_AGENT_COMMAND", "AFK_MODEL", "AFK_MODEL_URL", "AFK_SANDBOX", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY",
	} {
		cmd.Env = append(cmd.Env, name+"="+s.lookupEnv(name))
	}
	out, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(out)) {
		if !strings.HasPrefix(line, "::add-mask::") { // these lines contain secrets
			t.Log(strings.TrimSpace(line))
		}
	}
	written, _ := os.ReadFile(file) // if it is absent, err has the cause
	requireNoError(t, err)
	outputs = map[string]string{}
	for line := range strings.Lines(string(written)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		outputs[name] = value
	}
	return outputs
}
