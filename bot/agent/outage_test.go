package agent

import (
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/model/modeltest"
)

var fullOutage = flag.Bool("full-outage", false, "test the CLIs' own timeouts against outages of about ten minutes; use it when a pinned version changes")

// newOutageScript fails with status for duration, counted from the first request, and then completes the task.
func newOutageScript(status int, duration time.Duration) func(modeltest.Request) modeltest.Step {
	getStartTime, script := sync.OnceValue(time.Now), modeltest.NewScript(modeltest.ShellStep(doneCall))
	return func(r modeltest.Request) modeltest.Step {
		if time.Since(getStartTime()) < duration {
			return modeltest.ErrorStep(status, "the outage")
		}
		return script(r)
	}
}

func TestRunTurnOutlastsOutage(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		duration := 500 * time.Millisecond
		if *fullOutage {
			duration = model.DefaultRetryTimeout - 10*time.Second
		}
		r := startHarness(t, scenario{Config: c, script: newOutageScript(529, duration)})
		r.requireSuccessfulTurn("Fix it.")
		requireNoError(t, r.config.Model.Meter.ProviderError())
	})
}

func TestRunTurnEndsAtRetryTimeout(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		retryTimeout := 200 * time.Millisecond
		if *fullOutage {
			retryTimeout = model.DefaultRetryTimeout
		}
		r := startHarness(t, scenario{Config: c, retryTimeout: retryTimeout, script: newOutageScript(500, time.Hour)})
		r.requireAgentError("the outage")
		count, elapsed := len(r.model.Requests()), r.getRequest(-1).ReceivedAt.Sub(r.getRequest(0).ReceivedAt)
		t.Logf("%d requests in %s; log:\n%s", count, elapsed, r.getLog())
		if elapsed < retryTimeout || !*fullOutage && count != 2 {
			t.Errorf("%d requests in %s; expected retries for %s, and none after that", count, elapsed, retryTimeout)
		}
	})
}
