package backlog_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/issues/ghtest"
)

// runRandomJobs runs a step under a random fault. Persistent faults last for up to four steps, so that errors accumulate.
func (s *simulation) runRandomJobs() {
	switch fault := pickRandom(s, "none", "loop", "race", "lost response", "kill at write", "kill at write", "kill at call", "cancel",
		"GitHub outage", "rate limit", "model outage", "refused push", "user action", "force-push"); fault {
	case "none":
		s.runJobs(1)
	case "loop":
		s.runJobs(1, "--loop", "--max-iterations", "3")
	case "race":
		s.runJobs(maxParallel + 1)
	case "lost response":
		nth := 1 + s.rand.IntN(11)
		s.logEvent("fault: the response to write %d is lost", nth)
		defer s.GitHub.DisconnectAfterWrite(nth, func() {})()
		s.runJobs(2)
	case "kill at write":
		s.runUntilKilledAtWrite()
	case "kill at call":
		s.runUntilSignalledAtCall(syscall.SIGKILL)
	case "cancel":
		s.runUntilSignalledAtCall(syscall.SIGINT)
	case "GitHub outage", "rate limit":
		s.runDuringGitHubOutage(fault == "rate limit")
	case "model outage":
		s.repeatStep(s.runDuringModelOutage)
	case "refused push":
		s.runWithRefusedPushes()
	case "user action", "force-push":
		// Only with one job: no job can detect a force-push between its check of the base and its push.
		s.step.onTurn = s.performUserAction
		if fault == "force-push" {
			s.commitLeak()
			s.step.onTurn = s.forcePushBase
		}
		s.logEvent("fault: %s during the turn", fault)
		s.runJobs(1)
	}
}

func (s *simulation) repeatStep(runStep func()) {
	runStep()
	for range pickRandom(s, 0, 0, 1, 3) {
		s.advanceClock(pickRandom(s, 2*time.Minute, 2*time.Hour, 7*time.Hour))
		runStep()
	}
}

// runKillableJob runs one job. If it is killed, GitHub may go on reporting it as in progress, so that its lease must expire.
func (s *simulation) runKillableJob() {
	if job := s.runJobs(1)[0]; job.ExitCode < 0 && s.rand.IntN(2) == 0 {
		s.logEvent("fault: run %d remains in progress", job.RunID)
		s.GitHub.SetRun(ghtest.WorkflowRun{ID: job.RunID, State: "in_progress"})
	}
}

func (s *simulation) runUntilKilledAtWrite() {
	nth, isApplied := 1+s.rand.Int64N(12), s.rand.IntN(2) == 0
	s.logEvent("fault: kill at write %d (applied: %v)", nth, isApplied)
	var writeCount atomic.Int64
	defer s.GitHub.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
		if r.IsWrite && writeCount.Add(1) == nth {
			if isApplied {
				serve(httptest.NewRecorder())
			}
			s.stateMu.Lock()
			defer s.stateMu.Unlock()
			s.signalJobs(syscall.SIGKILL)
		}
		if writeCount.Load() >= nth { // git may outlive afk
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		serve(w)
	})()
	s.runKillableJob()
}

func (s *simulation) signalJobs(signal syscall.Signal) {
	s.step.wasSignalled = true
	for _, job := range s.step.jobs {
		_ = job.Process.Signal(signal) // it may have exited
	}
}

// runUntilSignalledAtCall signals the job during a model call, which is still paid for.
func (s *simulation) runUntilSignalledAtCall(signal syscall.Signal) {
	remainingCount := 1 + s.rand.IntN(3)
	s.logEvent("fault: signal %d at model call %d", signal, remainingCount)
	s.step.onCall = func() (modeltest.Step, bool) {
		if remainingCount--; remainingCount == 0 {
			s.signalJobs(signal)
		}
		return modeltest.Step{}, true
	}
	s.runKillableJob()
}

// runDuringGitHubOutage fails requests from a random write on. The outage is counted in requests, because afk's retries take real time.
func (s *simulation) runDuringGitHubOutage(isRateLimit bool) {
	nth, requestCount, response := 1+s.rand.Int64N(11), pickRandom(s, 1, 4, 10), ghtest.RESTError(http.StatusBadGateway, "Server Error")
	if isRateLimit {
		requestCount, response = ghtest.Unlimited, ghtest.SecondaryRateLimit(http.StatusForbidden, time.Hour)
	}
	s.logEvent("fault: GitHub returns %d from write %d (request count %d)", response.Status, nth, requestCount)
	var writeCount atomic.Int64
	defer s.GitHub.FailRequests(func(r ghtest.Request) bool {
		if r.IsWrite {
			writeCount.Add(1)
		}
		return writeCount.Load() >= nth && (r.IsAPI() || !isRateLimit)
	}, requestCount, response)()
	s.runJobs(1)
}

func (s *simulation) runDuringModelOutage() {
	servedCount := s.rand.IntN(3)
	response := pickRandom(s, modeltest.Step{Status: 529, Text: "Overloaded", RetryAfter: "3600"}, // too long to retry
		modeltest.Step{Status: 500, Text: "Internal error", RetryAfter: "3600"}, modeltest.ErrorStep(http.StatusUnauthorized, "revoked"))
	s.logEvent("fault: the model returns %d after %d calls", response.Status, servedCount)
	s.step.onCall = func() (modeltest.Step, bool) {
		servedCount--
		return response, servedCount >= 0
	}
	s.runJobs(1)
}

func (s *simulation) runWithRefusedPushes() {
	var queuedBranches []string
	var rules []ghtest.Rule
	if pulls := s.listOpenPulls(); len(pulls) > 0 && s.rand.IntN(3) == 0 {
		pull := pickRandom(s, pulls...)
		s.performPullAction(pull, "comment")
		queuedBranches = []string{pull.Branch}
	} else {
		rules = []ghtest.Rule{{Type: "commit_message_pattern", Parameters: map[string]any{"pattern": "#"}}}
	}
	s.logEvent("fault: pushes are refused by rules %v or the merge queue %v", rules, queuedBranches)
	s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.Rules, settings.QueuedBranches = rules, queuedBranches })
	s.repeatStep(func() { s.runJobs(1) })
	s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.Rules, settings.QueuedBranches = nil, nil })
}
