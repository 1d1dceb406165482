package bench_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
)

// BenchmarkAction times a release through the steps of action.yml. The results exclude
// runner overhead: startup, downloading the Action and work between steps.
func BenchmarkAction(b *testing.B) {
	release := release.NewRelease(b, os.Environ()...)
	toolCache := createTempDir(b)
	for _, r := range []struct {
		name         string
		newRunnerEnv func(*testing.B) []string // returns a job's environment variables
	}{
		{"cached", func(*testing.B) []string {
			return []string{"RUNNER_ENVIRONMENT=self-hosted", "RUNNER_TOOL_CACHE=" + toolCache}
		}},
		{"download", newHostedRunnerEnv},
	} {
		b.Run(r.name+"/idle", func(b *testing.B) { benchmarkIdleAction(b, release, r.newRunnerEnv) })
		b.Run(r.name+"/issue", func(b *testing.B) { benchmarkIssueAction(b, release, r.newRunnerEnv, sampleCount) })
	}
	b.Run("download-and-agent/issue", func(b *testing.B) {
		benchmarkIssueAction(b, release, func(b *testing.B) []string { return append(newHostedRunnerEnv(b), "XDG_CACHE_HOME=") }, 3)
	})
	for _, agent := range []string{"claude", "codex"} {
		b.Run("install/"+agent, func(b *testing.B) { benchmarkAgentInstall(b, agent) })
	}
}

// createTempDir returns a directory that the sandbox user can traverse, unlike b.TempDir.
func createTempDir(b *testing.B) string {
	dir := mustSucceed(os.MkdirTemp("", "bench"))
	b.Cleanup(func() { os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o755); err != nil {
		b.Fatal(err)
	}
	return dir
}

// newHostedRunnerEnv simulates a runner with an empty tool cache. The agent remains cached in XDG_CACHE_HOME.
func newHostedRunnerEnv(b *testing.B) []string {
	return []string{"RUNNER_ENVIRONMENT=github-hosted", "RUNNER_TOOL_CACHE=" + createTempDir(b)}
}

func benchmarkIdleAction(b *testing.B, release *release.Release, runnerEnv func(*testing.B) []string) {
	s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
	useClaudeAgent(s)
	runAction(b, s, release, runnerEnv(b), "idle") // fills the tool cache, if persistent
	before := release.DownloadCount.Load()
	for range sampleCount {
		f.addDuration("bare", measureBareCLIStartup(b))
		job := runAction(b, s, release, runnerEnv(b), "idle")
		f.addDuration("binary", job.stepDurations["binary"])
		f.addDuration("idle", job.duration)
	}
	f.addSample("downloads/run", float64(release.DownloadCount.Load()-before)/sampleCount)
	f.addSample("x-bare", f.computeMedian("idle-ms")/f.computeMedian("bare-ms"))
	f.reportMedians(b)
}

func benchmarkIssueAction(b *testing.B, release *release.Release, runnerEnv func(*testing.B) []string, sampleCount int) {
	s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
	repackRepository(s)
	for range sampleCount {
		// This run fills a persistent tool cache and cleans up after the previous pull request.
		useClaudeAgent(s)
		runAction(b, s, release, runnerEnv(b), "idle")
		n := createIssue(s)
		f.addDuration("bare", measureBareCLIStartup(b))
		job := runAction(b, s, release, runnerEnv(b), "pr")
		f.addDuration("first-request", s.Model.Requests()[0].ReceivedAt.Sub(job.startedAt))
		f.addDuration("total", job.duration)
		s.Maintainer.RemoveLabels(n, "afk", "afk:review")
		s.Maintainer.CloseIssue(n + 1)
	}
	f.addSample("x-bare", f.computeMedian("first-request-ms")/f.computeMedian("bare-ms"))
	f.reportMedians(b)
}

// benchmarkAgentInstall times downloading a pinned agent into an empty cache from the host's npm registry.
func benchmarkAgentInstall(b *testing.B, agent string) {
	s, f := newEnvironment(b, nil), metricSamples{}
	for range 3 {
		cache := createTempDir(b)
		s.Env = append(s.Env, "XDG_CACHE_HOME="+cache)
		f.addDuration("install", runTimed(b, s, []string{"install-agent", agent}).duration)
		os.RemoveAll(cache)
	}
	f.reportMedians(b)
}

// actionManifest is the subset of action.yml that the benchmark reads.
type actionManifest struct {
	Inputs map[string]struct{ Default string }
	Runs   struct{ Steps []actionStep }
}

type actionStep struct {
	ID, If, Shell, Run string
	Env                map[string]string
}

// actionJob is one run of the Action.
type actionJob struct {
	b                *testing.B
	expressionValues map[string]string // by name in a ${{ }} expression
	startedAt        time.Time
	duration         time.Duration
	stepDurations    map[string]time.Duration // by step ID
}

// runAction runs the steps as actions/runner's CompositeActionHandler and ScriptHandler do.
func runAction(b *testing.B, environment *fixture.Environment, release *release.Release, runnerEnv []string, expectedStatus string) actionJob {
	var action actionManifest
	if err := yaml.Unmarshal(mustSucceed(os.ReadFile(filepath.Join(release.SourceDir, "action.yml"))), &action); err != nil {
		b.Fatal(err)
	}
	j := actionJob{b: b, stepDurations: map[string]time.Duration{}, expressionValues: map[string]string{
		"github.token": environment.GitHub.Token, "github.event.repository.default_branch": "main",
	}}
	inputs := map[string]string{}
	for name, input := range action.Inputs {
		inputs[name] = j.expandExpressions(input.Default)
	}
	inputs["anthropic-api-key"] = fixture.ModelKey
	j.expressionValues["toJSON(inputs)"] = string(mustSucceed(json.MarshalIndent(inputs, "", "  ")))

	runnerJob := mustSucceed(environment.NewJob(b.Context()))
	defer runnerJob.MarkRunCompleted()
	runnerJob.Env = slices.Concat(runnerJob.Env, runnerEnv, []string{"GITHUB_ACTION_PATH=" + release.SourceDir, "GITHUB_REF=refs/heads/main"})
	j.startedAt = time.Now()
	for _, step := range action.Runs.Steps {
		if j.evaluateCondition(step.If) {
			j.runStep(step, runnerJob)
		}
	}
	j.duration = time.Since(j.startedAt)
	if status := j.expressionValues["steps.run.outputs.status"]; status != expectedStatus {
		b.Fatalf("status = %q; expected %q", status, expectedStatus)
	}
	return j
}

func (j actionJob) runStep(step actionStep, runnerJob *fixture.Job) {
	if step.Shell != "bash" {
		j.b.Fatalf("only bash steps can be timed: %+v", step)
	}
	started, script := time.Now(), filepath.Join(runnerJob.RunnerPath("temp"), "step.sh")
	for path, content := range map[string]string{script: j.expandExpressions(step.Run), runnerJob.RunnerPath("output"): ""} {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			j.b.Fatal(err)
		}
	}
	cmd := exec.CommandContext(j.b.Context(), "bash", "--noprofile", "--norc", "-e", "-o", "pipefail", script)
	cmd.Dir, cmd.Env = runnerJob.Dir, slices.Clone(runnerJob.Env)
	for name, value := range step.Env {
		cmd.Env = append(cmd.Env, name+"="+j.expandExpressions(value))
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		j.b.Fatalf("%s: %v\n%s", step.Run, err, out)
	}
	for name, value := range runnerJob.ReadOutputs() {
		j.expressionValues["steps."+step.ID+".outputs."+name] = value
	}
	j.stepDurations[step.ID] = time.Since(started)
}

var (
	expressionPattern = regexp.MustCompile(`\$\{\{ .*? \}\}`)
	comparisonPattern = regexp.MustCompile(`^(\S+) (==|!=) '([^']*)'$`)
)

func (j actionJob) expandExpressions(text string) string {
	return expressionPattern.ReplaceAllStringFunc(text, func(e string) string { return j.lookupValue(strings.Trim(e, "${} ")) })
}

func (j actionJob) evaluateCondition(condition string) bool {
	if condition == "" {
		return true
	}
	parts := comparisonPattern.FindStringSubmatch(condition)
	if parts == nil {
		j.b.Fatalf("unsupported step condition %q", condition)
	}
	return (j.lookupValue(parts[1]) == parts[3]) == (parts[2] == "==")
}

func (j actionJob) lookupValue(name string) string {
	value, known := j.expressionValues[name]
	if !known && !strings.HasPrefix(name, "steps.") { // an unset output is empty
		j.b.Fatalf("unsupported expression %q", name)
	}
	return value
}
