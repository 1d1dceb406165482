// Package action_test runs the Action under act, from the workflow that `afk init` writes.
package action_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

// actionFixture is a repository configured by `afk init`, with act as its runner.
type actionFixture struct {
	*harness.Harness
	t            *testing.T
	workflowYAML string // tests may edit it
	actionDir    string // substituted for afk/afk@main
	actFlags     []string
}

const ciWorkflow = "name: CI\non: pull_request\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: make test\n"

func newActionFixture(t *testing.T, initFlags ...string) *actionFixture {
	t.Helper()
	files := harness.SampleProject()
	files[".github/workflows/ci.yml"] = ciWorkflow
	f := &actionFixture{Harness: harness.New(t, ghtest.Config{}, files), t: t}
	f.SetEnv("AFK_AGENT=", "AFK_AGENT_COMMAND=")

	run := f.PrepareCommand(append([]string{"init"}, initFlags...)...)
	f.cloneInto(run.Dir)
	run.Start().Wait()
	written, err := os.ReadFile(filepath.Join(run.Dir, workflow.Path))
	requireNoError(t, err)
	f.workflowYAML = string(written)
	f.Maintainer.CommitFiles("main", "Set afk up", map[string]string{workflow.Path: f.workflowYAML})
	// Restrict the job token to the workflow's permissions, which must be sufficient.
	var parsed struct{ Permissions map[string]string }
	requireNoError(t, yaml.Unmarshal(written, &parsed))
	f.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.JobPermissions = parsed.Permissions })
	f.actionDir = filepath.Join(f.Dir, "action")
	copyActionSource(t, f.actionDir)
	return f
}

func (f *actionFixture) cloneInto(dir string) {
	if out, err := exec.Command("git", "clone", "-q", f.GitHub.GitDir(), dir).CombinedOutput(); err != nil {
		f.t.Fatalf("git clone: %v: %s", err, out)
	}
}

// copyActionSource copies only the Action's build inputs; given the whole repository, act would also copy the test tools.
func copyActionSource(t *testing.T, targetDir string) {
	root := os.DirFS(testenv.ModuleRoot())
	for _, top := range []string{"action.yml", "go.mod", "go.sum", "action", "bot", "cmd", "issues"} {
		requireNoError(t, fs.WalkDir(root, top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
				return err
			}
			info, err := entry.Info()
			requireNoError(t, err)
			content, err := fs.ReadFile(root, path)
			writeFile(t, filepath.Join(targetDir, path), string(content), info.Mode())
			return err
		}))
	}
}

// loadGoEnv returns variables that make the Action's build use the host's Go caches and no network.
var loadGoEnv = sync.OnceValues(func() ([]string, error) {
	out, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	cache, modules, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	return []string{"GOCACHE=" + cache, "GOMODCACHE=" + modules, "GOPROXY=off"}, err
})

func (f *actionFixture) addInputs(inputs ...string) {
	for _, input := range inputs {
		f.workflowYAML += "          " + input + "\n"
	}
}

type jobResult struct {
	t               *testing.T
	started, passed bool
	log             string
	outputs         map[string]string // as read by a later step
}

const captureOutputsStep = `        id: afk
      - if: always()
        env: { OUTPUTS: "${{ toJSON(steps.afk.outputs) }}", LOG: "${{ steps.afk.outputs.log-path }}" }
        run: |
          printf %s "$OUTPUTS" >"$KEEP/outputs.json"
          if [ -n "$LOG" ]; then sed 's/^/log-path: /' "$LOG"; fi
`

func (f *actionFixture) sendEvent(e webhookEvent) jobResult {
	f.t.Helper()
	if !e.triggersWorkflow(f.t, f.workflowYAML) {
		return jobResult{t: f.t}
	}
	dir, err := os.MkdirTemp(f.Dir, "act")
	requireNoError(f.t, err)
	payload, err := json.Marshal(e.payload)
	requireNoError(f.t, err)
	writeFile(f.t, filepath.Join(dir, "event.json"), string(payload), 0o644)
	f.cloneInto(filepath.Join(dir, "work"))
	writeFile(f.t, filepath.Join(dir, "work", workflow.Path), f.workflowYAML+captureOutputsStep, 0o644)

	id := f.GitHub.SetRun(ghtest.WorkflowRun{Workflow: "afk", Event: e.name, State: "in_progress"})
	defer f.GitHub.SetRun(ghtest.WorkflowRun{ID: id, State: "success"})
	out, err := f.buildActCommand(dir, e.name, id).CombinedOutput()
	j := jobResult{t: f.t, passed: err == nil, log: string(out)}
	f.t.Logf("%s: %v\n%.12000s", e.name, err, out)
	outputs, readErr := os.ReadFile(filepath.Join(dir, "outputs.json"))
	if j.started = readErr == nil; j.started {
		requireNoError(f.t, json.Unmarshal(outputs, &j.outputs))
	} else if err != nil {
		f.t.Fatal("act failed before the job wrote its outputs")
	}
	return j
}

// buildActCommand returns an act command that listens only on loopback and uses only the fake GitHub.
func (f *actionFixture) buildActCommand(dir, event string, runID int64) *exec.Cmd {
	args := []string{
		event, "-e", filepath.Join(dir, "event.json"), "-P", "ubuntu-latest=-self-hosted",
		"--container-daemon-socket", "-", "--no-cache-server", "--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1",
		"--action-offline-mode", "--github-instance", strings.TrimPrefix(f.GitHub.URL, "http://"),
		"--local-repository", "afk/afk@main=" + f.actionDir, "--action-cache-path", filepath.Join(f.Dir, "runner"),
		"-s", "GITHUB_TOKEN=" + f.GitHub.Token, "-s", "ANTHROPIC_API_KEY=" + fixture.ModelKey,
		"--insecure-secrets", // the secrets are dummies; unmasked, the log shows whether afk prints one
	}
	for _, entry := range append(f.GitHub.Env(), fmt.Sprint("GITHUB_RUN_ID=", runID), "KEEP="+dir) {
		args = append(args, "--env", entry)
	}
	caches, err := loadGoEnv()
	requireNoError(f.t, err)
	cmd := exec.CommandContext(f.t.Context(), filepath.Join(testenv.ModuleRoot(), ".tools", "bin", "act"), append(args, f.actFlags...)...)
	cmd.Dir = filepath.Join(dir, "work")
	cmd.Env = slices.Concat(fixture.HostEnv(), caches, []string{"HOME=" + dir, "TMPDIR=" + dir, "ACT_DISABLE_VERSION_CHECK=1"})
	return cmd
}

func (j jobResult) requireStatus(status string) jobResult {
	j.t.Helper()
	if !j.started || j.outputs["status"] != status || j.passed != (status != "error") {
		j.t.Fatalf("started = %v, passed = %v, outputs = %v; expected status %s", j.started, j.passed, j.outputs, status)
	}
	return j
}

func writeFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	requireNoError(t, os.WriteFile(path, []byte(content), mode))
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
