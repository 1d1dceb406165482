// Package followup_test tests afk's pull requests from creation to merge or close.
package followup_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

const (
	issueNumber, pullNumber = 1, 2
	workBranch              = "afk/1-fix-the-greeting"

	// Shell fragments for agent scripts.
	printPromptScript    = "cat \"$AFK_PROMPT_FILE\"\n"
	addExclamationScript = "echo 'echo hello \"$1\"!' >greet.sh\n"
	addNoteScript        = "echo more >>NOTES\n"
	doneScript           = "afk agent done --title 'Follow up' --summary 'It now greets warmly.'\n"
)

type fileMap = map[string]string

// scenario is the lifecycle of one issue in a repository.
type scenario struct {
	*harness.Harness
	t *testing.T
}

func newIssueScenario(t *testing.T, env ...string) scenario {
	t.Helper()
	t.Parallel()
	s := scenario{harness.New(t, ghtest.Config{}, harness.SampleProject()), t}
	s.SetEnv(append(env, "AFK_REVIEW=false", "AFK_SANDBOX=off")...) // the sandbox decides nothing here, and is slow to start
	s.CreateIssue()
	return s
}

func newOpenPullScenario(t *testing.T, env ...string) scenario {
	t.Helper()
	s := newIssueScenario(t, env...)
	s.Run().RequireStatus("pr")
	return s
}

func (s scenario) setAgentScript(script string) {
	s.UseCommandAgent(printPromptScript+harness.PlanScript+script, harness.ApproveScript)
}

func (s scenario) runWithScript(script string) *harness.JobRun {
	s.setAgentScript(script)
	return s.Run()
}

// runWithConcurrentAction runs afk once, and calls action after the agent starts and before it runs script.
func (s scenario) runWithConcurrentAction(action func(), script string) *harness.JobRun {
	s.t.Helper()
	dir := filepath.Join(s.Dir, "signals")
	signal := filepath.Join(dir, "go")
	s.requireNoError(os.MkdirAll(dir, 0o755))
	s.requireNoError(os.RemoveAll(signal))
	s.SetEnv("AFK_ALLOW_PATHS=" + dir)
	s.setAgentScript("echo AGENT-WAITS; until [ -e " + signal + " ]; do sleep 0.05; done\n" + script)
	run := s.PrepareCommand("run")
	run.Cmd.Stdout = io.MultiWriter(run.Cmd.Stdout, &triggerWriter{substring: "AGENT-WAITS", onMatch: sync.OnceFunc(func() {
		action()
		if err := os.WriteFile(signal, nil, 0o644); err != nil {
			s.t.Error(err)
		}
	})})
	return run.Start().Wait()
}

type triggerWriter struct {
	output    []byte
	substring string
	onMatch   func()
}

func (w *triggerWriter) Write(p []byte) (int, error) {
	if w.output = append(w.output, p...); bytes.Contains(w.output, []byte(w.substring)) {
		w.onMatch()
	}
	return len(p), nil
}

func (s scenario) assertIdle() {
	s.t.Helper()
	before := len(s.GitHub.Requests(ghtest.IsWrite))
	run := s.Run().RequireStatus("idle")
	if writes := s.GitHub.Requests(ghtest.IsWrite)[before:]; len(writes) > 0 || !run.EndsWithSentinel() {
		s.t.Errorf("writes = %v, finished = %v; expected none, true", writes, run.EndsWithSentinel())
	}
}

func (s scenario) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s scenario) getPull() ghtest.Pull { return s.GitHub.Pull(pullNumber) }
func (s scenario) getBranchTip() string { return s.GitHub.BranchTip(workBranch) }

func (s scenario) runGit(args ...string) string {
	s.t.Helper()
	out, err := exec.Command("git", append([]string{"--git-dir", s.GitHub.GitDir()}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s scenario) assertParents(parents ...string) {
	s.t.Helper()
	assertEqual(s.t, "the parents of the tip", s.runGit("log", "-1", "--format=%P", workBranch), strings.Join(parents, " "))
}

// assertFiles checks file contents on the work branch. An empty value means that the file must be absent.
func (s scenario) assertFiles(expected fileMap) {
	s.t.Helper()
	for path, content := range expected {
		got, _ := s.GitHub.ReadFile(workBranch, path) // an absent file reads as empty
		assertEqual(s.t, path, strings.TrimSpace(got), content)
	}
}

func (s scenario) findEpisode(outcome string) (found index.Episode) {
	s.t.Helper()
	n := 0
	for line := range strings.Lines(s.RunCommand("memory", "export").Stdout) {
		var e index.Episode
		if s.requireNoError(json.Unmarshal([]byte(line), &e)); e.Outcome == outcome {
			found, n = e, n+1
		}
	}
	assertEqual(s.t, "episodes with outcome "+outcome, n, 1)
	return found
}

func assertEqual[T comparable](t *testing.T, description string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s = %v; expected %v", description, got, expected)
	}
}
