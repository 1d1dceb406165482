package validation_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// An issueCase is one of several issues that a single job handles, so that they share setup and the run on the base.
type issueCase struct {
	title, body  string
	script       string   // runs between `plan` and `done`
	reviewScript string   // runs before the reviewer approves
	status       string   // pr, draft or failed
	expectedText []string // in the pull request or the issue's comment
}

func runIssueCases(t *testing.T, project fileMap, cases []issueCase, env ...string) *harness.JobRun {
	t.Helper()
	r := harness.New(t, ghtest.Config{}, project)
	var agentScript, reviewScript string
	for i, c := range cases {
		instruction := fmt.Sprintf("Follow script %d.", i) // titles are ambiguous, because the prompt includes those of recalled episodes
		r.Maintainer.CreateIssue(c.title, instruction+" "+c.body, "afk")
		agentScript += branchOnPrompt(instruction, c.script+"true", "true")
		reviewScript += branchOnPrompt(instruction, c.reviewScript+"true", "true")
	}
	r.UseCommandAgent(harness.PlanScript+agentScript+harness.DoneScript, reviewScript+harness.ApproveScript)
	r.SetEnv(append([]string{"AFK_MAX_ATTEMPTS=1", "AFK_MAX_REMEDIATIONS=0"}, env...)...)

	run := r.Run("--loop")

	pulls := r.GitHub.Pulls()
	for i, c := range cases {
		status, text := "no result", r.LastCommentBody(i+1)
		if slices.Contains(r.GitHub.Issue(i+1).Labels, "afk:failed") {
			status = "failed"
		}
		for _, pull := range pulls {
			if strings.HasPrefix(pull.Body[strings.Index(pull.Body, "\n")+1:], fmt.Sprintf("Fixes #%d\n", i+1)) {
				status, text = map[bool]string{false: "pr", true: "draft"}[pull.Draft], pull.Body+text
			}
		}
		t.Run(c.title, func(t *testing.T) {
			if status != c.status {
				t.Errorf("status = %s; expected %s:\n%s", status, c.status, text)
			}
			harness.AssertContains(t, text, c.expectedText...)
		})
	}
	return run
}

// addFlakyMarkerScript enables the failure of startFlakyServer's command, which therefore passes on the base.
const addFlakyMarkerScript = "touch FLAKY\n"

// startFlakyServer returns an option, and a command that fails the first time that it runs after addFlakyMarkerScript.
func startFlakyServer(t *testing.T) (option, command string) {
	var callCount atomic.Int32
	option, call := startAllowedServer(t, func(w http.ResponseWriter, _ *http.Request) {
		if callCount.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return option, "test ! -e FLAKY || " + call
}
