package bench_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// scenario is one repository configuration to benchmark.
type scenario struct {
	name              string
	fileCount         int
	sampleCount       int
	prepareRepository func(*testing.B, *fixture.Environment)
	prepareIssue      func(s *fixture.Environment, number int)
}

var scenarios = []scenario{
	{name: "small", sampleCount: sampleCount},
	{name: "50ms-latency", sampleCount: sampleCount, prepareRepository: func(_ *testing.B, s *fixture.Environment) {
		s.GitHub.DelayRequests(ghtest.AnyRequest, 50*time.Millisecond)
	}},
	{name: "5-open-pulls", sampleCount: sampleCount, prepareRepository: func(b *testing.B, s *fixture.Environment) { createOpenPulls(b, s, 5) }, prepareIssue: setLabeledEvent},
	{name: "500-comments", sampleCount: sampleCount, prepareIssue: func(s *fixture.Environment, number int) {
		for i := range 500 {
			s.Maintainer.AddComment(number, fmt.Sprint("Remark ", i, strings.Repeat(" on the greeting", 20)))
		}
	}},
	{name: "10000-episodes", sampleCount: sampleCount, prepareRepository: func(b *testing.B, s *fixture.Environment) { importEpisodes(b, s, 10_000) }},
	{name: "100000-episodes", sampleCount: 3, prepareRepository: func(b *testing.B, s *fixture.Environment) { importEpisodes(b, s, 100_000) }},
	{name: "100000-files", sampleCount: 3, fileCount: 100_000},
	{name: "50000-commits", sampleCount: 5, prepareRepository: func(_ *testing.B, s *fixture.Environment) { generateHistory(s, 50_000) }},
	{name: "real-history", sampleCount: 5, prepareRepository: importRepositoryHistory},
}

// BenchmarkIteration times an issue through to a pull request, with the real Claude Code in the sandbox.
func BenchmarkIteration(b *testing.B) {
	for _, scenario := range scenarios {
		b.Run(scenario.name, func(b *testing.B) {
			s, f := newEnvironment(b, generateProjectFiles(scenario.fileCount)), metricSamples{}
			if repackRepository(s); scenario.prepareRepository != nil {
				scenario.prepareRepository(b, s)
			}
			for i := range scenario.sampleCount + 1 {
				useClaudeAgent(s)
				n := createIssue(s)
				if scenario.prepareIssue != nil {
					scenario.prepareIssue(s, n)
				}
				if i == 0 { // the first run warms the page cache, so it samples memory and is not timed
					var peak peakMemory
					runIteration(b, s, peak.sampleUntilExit)
					peak.recordPeaks(f)
				} else {
					f.addDuration("bare", measureBareCLIStartup(b))
					recordIterationMetrics(f, s, runIteration(b, s))
				}
				// Restore the initial state: no pull request in review.
				s.Maintainer.RemoveLabels(n, "afk", "afk:review")
				s.Maintainer.CloseIssue(n + 1)
				runTimed(b, s, []string{"run"})
			}
			f.addSample("x-bare", f.computeMedian("first-request-ms")/f.computeMedian("bare-ms"))
			f.reportMedians(b)
		})
	}
}

func recordIterationMetrics(m metricSamples, environment *fixture.Environment, t timedRun) {
	first := environment.Model.Requests()[0]
	m.addDuration("first-request", first.ReceivedAt.Sub(t.startedAt))
	m.addSample("first-request-KB", float64(first.BodyBytes)/1000)
	m.addDuration("checks", t.phaseDurations["Checks"])
	m.addDuration("publish", t.phaseDurations["Publish"]+t.phaseDurations["Report"])
	m.addDuration("total", t.duration)
	m.addSample("API-requests", float64(t.requestCount))
}

// BenchmarkIdle times a run with no work available.
func BenchmarkIdle(b *testing.B) {
	for _, open := range []int{0, 20} {
		b.Run(fmt.Sprint(open, "-open-pulls"), func(b *testing.B) {
			s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
			createOpenPulls(b, s, open)
			for range sampleCount {
				f.addDuration("bare", measureBareCLIStartup(b))
				t := runTimed(b, s, []string{"run"})
				f.addDuration("idle", t.duration)
				f.addSample("API-requests", float64(t.requestCount))
			}
			f.addSample("x-bare", f.computeMedian("idle-ms")/f.computeMedian("bare-ms"))
			f.reportMedians(b)
		})
	}
}

// BenchmarkSize measures the binary and the fixed text of the prompt.
func BenchmarkSize(b *testing.B) {
	s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
	f.addSample("binary-MB", float64(mustSucceed(os.Stat(harness.BinaryPath)).Size())/1e6)
	s.Maintainer.CreateIssue(".", "", "afk")
	job := mustSucceed(s.NewJob(b.Context(), "run", "--dry-run"))
	_, prompt, _ := strings.Cut(string(mustSucceed(job.Output())), "\n")
	f.addSample("own-prompt-KB", float64(len(prompt))/1000)
	f.reportMedians(b)
}

func createOpenPulls(b *testing.B, environment *fixture.Environment, n int) {
	env := environment.Env
	useCommandAgent(environment, harness.PlanScript+harness.FixScript+harness.DoneScript)
	for range n {
		createIssue(environment)
		runIteration(b, environment)
	}
	environment.Env = env
	repackRepository(environment)
}

// setLabeledEvent gives later jobs the event payload for labelling issue number.
func setLabeledEvent(environment *fixture.Environment, number int) {
	event := filepath.Join(environment.Dir, "labelled.json")
	mustSucceed(0, os.WriteFile(event, fmt.Appendf(nil, `{"action": "labeled", "issue": {"number": %d}, "label": {"name": "afk"}}`, number), 0o644))
	environment.Env = append(environment.Env, "GITHUB_EVENT_PATH="+event)
}

// importEpisodes imports n episodes of about 700 bytes, with Zipf-distributed words and files.
func importEpisodes(b *testing.B, environment *fixture.Environment, n int) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 5, 20_000)
	words := func(n int) string {
		var text strings.Builder
		for range n {
			for letters := 7919 * (zipf.Uint64() + 100); letters > 0; letters /= 26 {
				text.WriteByte('a' + byte(letters%26))
			}
			text.WriteByte(' ')
		}
		return text.String()
	}
	var lines bytes.Buffer
	for i := range n {
		e := index.Episode{
			ID: fmt.Sprint("e", i), Time: time.Now().Add(time.Duration(i-n) * time.Hour), Text: words(8) + "\n" + words(50),
			Approach: words(12), Critique: words(15), Outcome: "merged", Reward: 1,
		}
		if i%100 == 0 {
			e.Text = "Fix the greeting " + e.Text
		}
		for range 3 {
			e.Files = append(e.Files, fmt.Sprintf("src/module%d/file%d.go", zipf.Uint64()%50, zipf.Uint64()%3000))
		}
		lines.Write(append(mustSucceed(json.Marshal(e)), '\n'))
	}
	job := mustSucceed(environment.NewJob(b.Context(), "memory", "import", "-"))
	job.Stdin = &lines
	mustSucceed(job.Output())
	repackRepository(environment)
}

// repackRepository packs the server's objects as a git host does. Loose objects would be recompressed for each fetch.
func repackRepository(environment *fixture.Environment) {
	mustSucceed(exec.Command("git", "--git-dir", environment.GitHub.GitDir(), "repack", "-adb").Output())
}

// generateHistory appends commitCount commits to main. Each changes one of 500 files, and every 500th has a tag.
func generateHistory(s *fixture.Environment, commitCount int) {
	var stream bytes.Buffer
	fmt.Fprintf(&stream, "reset refs/heads/main\nfrom %s\n", s.GitHub.BranchTip("main"))
	for i := range commitCount {
		content := strings.Repeat(fmt.Sprintln("line of file", i%500), 40) + fmt.Sprintln("revision", i)
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata <<END\nChange %d\nEND\nM 100644 inline src/p%d/file%d.txt\ndata %d\n%s\n",
			1_500_000_000+i*600, i, i%25, i%500, len(content), content)
		if i%500 == 0 {
			fmt.Fprintf(&stream, "reset refs/tags/v1.%d\nfrom refs/heads/main\n", i/500)
		}
	}
	cmd := exec.Command("git", "--git-dir", s.GitHub.GitDir(), "fast-import", "--quiet")
	cmd.Stdin = &stream
	mustSucceed(cmd.Output())
	repackRepository(s)
}

// importRepositoryHistory commits the sample project on top of the history of $BENCH_REPOSITORY (default: this repository).
func importRepositoryHistory(_ *testing.B, environment *fixture.Environment) {
	source := os.Getenv("BENCH_REPOSITORY")
	if source == "" {
		source = "../.."
	}
	mustSucceed(exec.Command("git", "--git-dir", environment.GitHub.GitDir(), "fetch", "--update-shallow", "--update-head-ok", source, "+HEAD:refs/heads/main").Output())
	repackRepository(environment)
	files := harness.SampleProject()
	files[".pre-commit-config.yaml"] = ghtest.DeletedFile // its hooks would add to the measured time
	environment.Maintainer.CommitFiles("main", "Add the greeting", files)
	environment.Env = append(environment.Env, "AFK_SETUP=none", "AFK_VERIFY=make test")
}
