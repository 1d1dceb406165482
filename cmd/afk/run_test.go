package main

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/afk/afk/issues/ghtest"
)

// runWithFailingLabelRemoval runs afk on an issue whose working label cannot be removed,
// so that each report fails at its last write. It returns the error comments.
func runWithFailingLabelRemoval(t *testing.T, runCount int, flags ...string) (bodies []string) {
	t.Helper()
	github, err := ghtest.Start(ghtest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer github.Close()
	maintainer := github.User("alice").GrantRole("write")
	maintainer.CommitFiles("main", "Start", map[string]string{"README.md": "helo\n"})
	issue := maintainer.CreateIssue("Fix the greeting", "It says helo.", "afk")
	github.FailRequests(func(r ghtest.Request) bool { return r.Method == http.MethodDelete }, ghtest.Unlimited, ghtest.RESTError(http.StatusForbidden, "Stuck"))

	environ := append(github.Env(), "GITHUB_TOKEN="+github.Token, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(),
		"AFK_SANDBOX=off", "AFK_AGENT=command", "AFK_AGENT_COMMAND=true", "AFK_MAX_ATTEMPTS=1")
	for range runCount {
		var out strings.Builder
		if code := executeCommand(t.Context(), processContext{stdout: &out, stderr: &out, environ: environ, dir: t.TempDir()}, append([]string{"run"}, flags...)); code != 2 {
			t.Fatalf("afk run = exit %d; expected 2. Output:\n%s", code, &out)
		}
	}
	for _, comment := range github.Issue(issue).Comments {
		if strings.HasPrefix(comment.Body, "<!-- afk:error -->") {
			bodies = append(bodies, comment.Body)
		}
	}
	return bodies
}

func TestRunPostsOneErrorCommentWhenReportFails(t *testing.T) {
	if got := runWithFailingLabelRemoval(t, 1, "--base", "missing"); len(got) != 1 {
		t.Errorf("error comments = %q; expected one", got)
	}
}

func TestRunKeepsRecurringErrorCommentCurrent(t *testing.T) {
	if got := runWithFailingLabelRemoval(t, 2, "--issue", "1"); len(got) != 1 || !strings.Contains(got[0], "Stuck") {
		t.Errorf("error comments = %q; expected one with the current error", got)
	}
}
