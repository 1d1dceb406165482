package bench_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// BenchmarkBacklog times one iteration and `afk queue` with many labelled issues queued.
func BenchmarkBacklog(b *testing.B) {
	for _, issueCount := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(issueCount), func(b *testing.B) {
			s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
			useCommandAgent(s, harness.PlanScript+harness.FixScript+harness.DoneScript)
			for range issueCount {
				createIssue(s)
			}
			for range 3 {
				for name, t := range map[string]timedRun{"iteration": runIteration(b, s), "queue": runTimed(b, s, []string{"queue"})} {
					f.addDuration(name, t.duration)
					f.addSample(name+"-requests", float64(t.requestCount))
					f.addSample(name+"-points", float64(t.graphQLPoints))
				}
			}
			f.reportMedians(b)
		})
	}
}

// BenchmarkAge measures an idle run, `afk queue` and one new issue in a repository with many stuck and blocked issues.
func BenchmarkAge(b *testing.B) {
	for _, scale := range []int{1, 10} {
		b.Run(fmt.Sprintf("%d-stuck-%d-blocked", 600*scale, 200*scale), func(b *testing.B) {
			s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
			useCommandAgent(s, harness.PlanScript+harness.FixScript+harness.DoneScript)
			bottest.SeedOldBacklog(s.GitHub, s.Maintainer, 600*scale, 200*scale)
			var gitBytes atomic.Int64
			s.GitHub.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
				if r.Kind == ghtest.Git {
					w = countingWriter{w, &gitBytes}
				}
				serve(w)
			})
			recordRun := func(name string, t timedRun) (requestCount int) {
				f.addDuration(name, t.duration)
				f.addDuration(name+"-cpu", t.ProcessState.UserTime()+t.ProcessState.SystemTime())
				f.addSample(name+"-requests", float64(t.requestCount))
				f.addSample(name+"-points", float64(t.graphQLPoints))
				f.addSample(name+"-git-KB", float64(gitBytes.Swap(0))/1000)
				return t.requestCount
			}
			idleCount := recordRun("idle", runTimed(b, s, []string{"run"}))
			recordRun("queue", runTimed(b, s, []string{"queue"}))
			createIssue(s)
			if newIssueCount := recordRun("new-issue", runIteration(b, s)); idleCount > 12*scale || newIssueCount > 25*scale {
				b.Errorf("request counts = %d idle, %d for a new issue; expected at most %d and %d", idleCount, newIssueCount, 12*scale, 25*scale)
			}
			f.reportMedians(b)
		})
	}
}

// countingWriter adds the size of a response body to byteCount.
type countingWriter struct {
	http.ResponseWriter
	byteCount *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.byteCount.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// BenchmarkScale times concurrent workers on 64 issues, with an agent that sleeps 30 seconds per issue.
func BenchmarkScale(b *testing.B) {
	const issues = 64
	durations := map[int]time.Duration{}
	for _, workers := range []int{16, 1} {
		b.Run(fmt.Sprint(workers, "-workers"), func(b *testing.B) {
			s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
			useCommandAgent(s, "sleep 30\n"+harness.PlanScript+harness.FixScript+harness.DoneScript)
			for range issues {
				createIssue(s)
			}
			started := time.Now()
			var jobs sync.WaitGroup
			for range workers {
				jobs.Go(func() {
					runTimed(b, s, []string{"run", "--loop", "--max-parallel", "16"})
				})
			}
			jobs.Wait()
			durations[workers] = time.Since(started)
			if pulls := len(s.GitHub.Pulls()); pulls != issues {
				b.Fatalf("pull request count = %d; expected %d", pulls, issues)
			}
			f.addSample("seconds", durations[workers].Seconds())
			f.addSample("pushes", float64(len(s.GitHub.Requests(ghtest.IsPush))))
			f.addSample("API-requests", float64(len(s.GitHub.Requests(ghtest.Request.IsAPI))))
			if len(durations) == 2 {
				f.addSample("x-slower-than-16", durations[1].Seconds()/durations[16].Seconds())
			}
			f.reportMedians(b)
		})
	}
}
