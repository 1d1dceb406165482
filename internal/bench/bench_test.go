// Package bench_test times the afk binary and compares it with the bare agent CLI.
// Each benchmark takes its own samples and reports medians, so run it once: `make bench`.
package bench_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

// sampleCount is the default number of runs per median.
const sampleCount = 10

// metricSamples holds each run's measurements, by unit.
type metricSamples map[string][]float64

func (m metricSamples) addSample(unit string, value float64) { m[unit] = append(m[unit], value) }
func (m metricSamples) addDuration(name string, d time.Duration) {
	m.addSample(name+"-ms", float64(d.Microseconds())/1000)
}

func (m metricSamples) computeMedian(unit string) float64 {
	values := slices.Sorted(slices.Values(m[unit]))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (m metricSamples) reportMedians(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit := range m {
		b.ReportMetric(m.computeMedian(unit), unit)
	}
}

func mustSucceed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newEnvironment disables API spec validation, which would add to the measured time.
func newEnvironment(b *testing.B, files map[string]string) *fixture.Environment {
	dir := mustSucceed(os.MkdirTemp("", "bench"))
	s := mustSucceed(fixture.Start(harness.BinaryPath, dir, ghtest.Config{}, files))
	b.Cleanup(func() { s.Close(); os.RemoveAll(dir) })
	s.Env = append(s.Env, "AFK_MAX_OPEN_PRS=1000", "AFK_DAILY_BUDGET_USD=100000")
	return s
}

func useClaudeAgent(environment *fixture.Environment) {
	environment.StartModel(modeltest.NewRoleScript(fixture.ReviewPromptMarker, []modeltest.Step{modeltest.ShellStep(harness.PlanScript + harness.FixScript + harness.DoneScript)}, []modeltest.Step{modeltest.ShellStep(harness.ApproveScript)}))
}

func useCommandAgent(environment *fixture.Environment, work string) {
	environment.Env = append(environment.Env, "AFK_AGENT=command", "AFK_AGENT_COMMAND=if [ $AFK_ROLE = review ]; then "+harness.ApproveScript+"else "+work+"fi")
}

func createIssue(environment *fixture.Environment) int {
	return environment.Maintainer.CreateIssue("Fix the greeting", "It says helo.", "afk")
}

// timedRun is a completed run of afk with its measurements.
type timedRun struct {
	*fixture.Job
	startedAt      time.Time
	duration       time.Duration
	phaseDurations map[string]time.Duration // by job log group
	requestCount   int
	graphQLPoints  int
}

// runTimed runs afk with args, and calls each observer in a goroutine with afk's pid.
func runTimed(b *testing.B, environment *fixture.Environment, args []string, observers ...func(pid int)) timedRun {
	t := timedRun{Job: mustSucceed(environment.NewJob(b.Context(), args...)), phaseDurations: map[string]time.Duration{}}
	defer t.MarkRunCompleted()
	requests, points := len(environment.GitHub.Requests(ghtest.Request.IsAPI)), environment.GitHub.GraphQLPoints()
	var stderr bytes.Buffer
	t.Stderr = &stderr
	lines := bufio.NewScanner(mustSucceed(t.StdoutPipe()))
	t.startedAt = time.Now()
	if err := t.Start(); err != nil {
		b.Fatal(err)
	}
	for _, f := range observers {
		go f(t.Process.Pid)
	}
	phase, since := "", t.startedAt
	for lines.Scan() {
		if name, ok := strings.CutPrefix(lines.Text(), "::group::"); ok {
			phase, since = name, time.Now()
		} else if lines.Text() == "::endgroup::" {
			t.phaseDurations[phase] += time.Since(since)
		}
	}
	if err := cmp.Or(lines.Err(), t.Wait()); err != nil {
		b.Errorf("afk %s: %v\n%s", args, err, &stderr)
	}
	t.duration = time.Since(t.startedAt)
	t.requestCount, t.graphQLPoints = len(environment.GitHub.Requests(ghtest.Request.IsAPI))-requests, environment.GitHub.GraphQLPoints()-points
	return t
}

// runIteration runs one iteration, which must end with status "pr".
func runIteration(b *testing.B, environment *fixture.Environment, observers ...func(pid int)) timedRun {
	t := runTimed(b, environment, []string{"run"}, observers...)
	if status := t.ReadOutputs()["status"]; status != "pr" {
		b.Fatalf("status = %q; expected pr", status)
	}
	return t
}

// measureBareCLIStartup returns the time from exec of `claude -p` to its first request, with an empty HOME and afk's environment.
func measureBareCLIStartup(b *testing.B) time.Duration {
	claude := mustSucceed(agent.Install(b.Context(), agent.Config{Name: "claude", CacheDir: testenv.AgentCacheDir(b), Environ: fixture.HostEnv(), Log: func(string) {}}))
	model := modeltest.Start(fixture.ModelKey, modeltest.NewScript())
	defer model.Close()
	cmd := exec.Command(claude.Executable(), "-p")
	cmd.Dir, cmd.Stdin = b.TempDir(), strings.NewReader("Fix the greeting.")
	cmd.Env = append(fixture.HostEnv(), "HOME="+b.TempDir(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"ANTHROPIC_API_KEY="+fixture.ModelKey, "ANTHROPIC_BASE_URL="+model.URL)
	started := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatal(err, string(out))
	}
	return model.Requests()[0].ReceivedAt.Sub(started)
}

// generateProjectFiles returns the sample project plus n generated files.
func generateProjectFiles(n int) map[string]string {
	files := harness.SampleProject()
	for i := range n {
		files[fmt.Sprintf("packages/p%d/src/file%d.txt", i/100, i)] = strings.Repeat(fmt.Sprintln("line of file", i), 20)
	}
	return files
}
