package gh

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestTransportWaitsForRateLimit(t *testing.T) {
	for name, c := range map[string]struct {
		reply    func(now time.Time) ghtest.FaultResponse
		expected []time.Duration
	}{
		"403 with Retry-After": {func(time.Time) ghtest.FaultResponse { return ghtest.SecondaryRateLimit(403, 2*time.Minute) }, toMinutes(2, 2)},
		"429 with Retry-After": {func(time.Time) ghtest.FaultResponse { return ghtest.SecondaryRateLimit(429, 2*time.Minute) }, toMinutes(2, 2)},
		"403 without a delay":  {func(time.Time) ghtest.FaultResponse { return ghtest.SecondaryRateLimit(403, 0) }, toMinutes(1, 2)},
		"403 until the reset":  {func(now time.Time) ghtest.FaultResponse { return ghtest.PrimaryRateLimit(403, now.Add(5*time.Minute)) }, toMinutes(5, 5)},
		"429 until the reset":  {func(now time.Time) ghtest.FaultResponse { return ghtest.PrimaryRateLimit(429, now.Add(5*time.Minute)) }, toMinutes(5, 5)},
		"422 too quickly":      {func(time.Time) ghtest.FaultResponse { return ghtest.RESTError(422, "was submitted too quickly") }, toMinutes(1, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			n := h.alice.CreateIssue("Title", "")
			h.ShiftClock(3 * time.Hour) // the reset time is relative to the server's clock
			h.FailRequests(ghtest.IsWrite, 2, c.reply(h.Now()))
			_, err := h.client.CreateComment(h.ctx, n, "Hello", "")
			requireNoError(t, err)
			assertEqual(t, len(h.Issue(n).Comments), 1)
			assertEqual(t, h.listRoundedWaits(), c.expected)
			h.assertRequestCount(3)
			h.assertLogged("rate limit")
		})
	}
	t.Run("GraphQL", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.PrimaryRateLimit(200, h.Now().Add(5*time.Minute)))
		h.listRepository(issues.ListScope{})
		assertEqual(t, h.listRoundedWaits(), toMinutes(5))
	})
	t.Run("a rate-limit error inside an issue body is ignored", func(t *testing.T) {
		h := newHarness(t)
		const body = `{"errors":[{"type":"RATE_LIMITED"}]}`
		assertEqual(t, h.loadIssue(h.alice.CreateIssue("errors", body)).Body, body)
		h.assertRequestCount(1)
	})
	t.Run("zero remaining quota does not fail the next request locally", func(t *testing.T) {
		h := newHarness(t)
		n := h.alice.CreateIssue("Title", "")
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 200, Body: "{}", Header: ghtest.PrimaryRateLimit(403, h.Now().Add(time.Minute)).Header})
		requireNoError(t, h.client.CloseIssue(h.ctx, n))
		requireNoError(t, h.client.CloseIssue(h.ctx, n))
	})
}

func toMinutes(counts ...time.Duration) []time.Duration {
	for i := range counts {
		counts[i] *= time.Minute
	}
	return counts
}

func (h *harness) listRoundedWaits() (waits []time.Duration) {
	for _, wait := range h.waits {
		waits = append(waits, wait.Round(time.Minute))
	}
	return waits
}

func TestTransportBoundsRetryWait(t *testing.T) {
	t.Run("in total", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 20, ghtest.SecondaryRateLimit(429, 8*time.Minute))
		requireError(t, h.client.CloseIssue(h.ctx, 1), nil, "rate limit was reached, and resets at", "again then")
		assertEqual(t, h.waits, toMinutes(8, 8))
	})
	t.Run("by the deadline", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.SecondaryRateLimit(429, 10*time.Minute))
		ctx, cancel := context.WithTimeout(h.ctx, 5*time.Minute)
		defer cancel()
		requireError(t, h.client.CloseIssue(ctx, 1), nil, "rate limit")
		assertEqual(t, len(h.waits), 0)
	})
	t.Run("by an interrupt", func(t *testing.T) {
		h := newHarness(t)
		ctx, cancel := context.WithCancel(h.ctx)
		h.client.sleep, h.client.log = sleepContext, func(string) { cancel() }
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.SecondaryRateLimit(429, 10*time.Minute))
		requireError(t, h.client.CloseIssue(ctx, 1), context.Canceled)
	})
	t.Run("in an outage", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 20, ghtest.RESTError(503, "Unicorn"))
		_, err := h.client.ListRepository(h.ctx, issues.ListScope{})
		requireError(t, err, nil, "503 Unicorn", "status page")
		h.assertRequestCount(maxRetries + 1)
		assertEqual(t, h.waits[maxRetries-1] > 8*h.waits[0], true)
	})
}

func TestTransportRetriesTransientFailures(t *testing.T) {
	h := newHarness(t)
	h.alice.CreateIssue("Title", "")
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 502, Body: "<html>"})
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.GraphQLError("", "Something went wrong while executing your query."))
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 200, Header: http.Header{"Content-Length": {"100"}}, Body: `{"data":`})
	h.DropResponses(ghtest.AnyRequest, 1)
	assertEqual(t, len(h.listRepository(issues.ListScope{}).OpenIssues), 1)
	h.assertRequestCount(5)
}

func TestTransportTimesOutWithoutResponse(t *testing.T) {
	h := newHarness(t)
	h.client.timeout = 10 * time.Millisecond
	h.AddInterceptor(func(http.ResponseWriter, ghtest.Request, func(http.ResponseWriter)) { <-h.ctx.Done() })
	_, err := h.client.ListRepository(h.ctx, issues.ListScope{})
	requireError(t, err, nil, "failed 6 times", "Check the network")
}

func TestTransportRetriesUnsentWrite(t *testing.T) {
	h := newHarness(t)
	h.Close()
	_, err := h.client.CreateComment(h.ctx, 1, "Hello", "")
	requireError(t, err, nil, "failed 6 times")
	assertEqual(t, len(h.waits), maxRetries)
}

func TestTransportFollowsRedirects(t *testing.T) {
	t.Run("keep the method and the body", func(t *testing.T) {
		h := newHarness(t)
		n := h.alice.CreateIssue("Title", "")
		h.FailRequests(ghtest.AnyRequest, 1, newRedirect(301, h.APIURL+"/repos/acme/widgets/issues/1/comments"))
		_, err := h.client.CreateComment(h.ctx, n, "Hello", "")
		requireNoError(t, err)
		assertEqual(t, h.Issue(n).Comments[0].Body, "Hello")
	})
	t.Run("never leave the host", func(t *testing.T) {
		h := newHarness(t)
		otherHostURL, countRequests := startOtherHost(t, []byte("{}"))
		h.FailRequests(ghtest.AnyRequest, 1, newRedirect(307, otherHostURL))
		requireError(t, h.client.CloseIssue(h.ctx, 1), nil, "GITHUB_API_URL")
		assertEqual(t, countRequests(), 0)
	})
	t.Run("stop at maxRedirects", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 20, newRedirect(307, h.APIURL+"/again"))
		requireError(t, h.client.CloseIssue(h.ctx, 1), nil, "307")
		h.assertRequestCount(maxRedirects + 1)
	})
}

func TestRunQuerySplitsOversizedBatch(t *testing.T) {
	for name, reply := range map[string]ghtest.FaultResponse{
		"for GitHub": ghtest.GraphQLError("RESOURCE_LIMITS_EXCEEDED", "Resource limits for this query exceeded."),
		"for afk":    {Status: 200, Body: strings.Repeat(" ", maxResponseBytes+1)},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			numbers := []int{h.alice.CreateIssue("One", ""), h.alice.CreateIssue("Two", ""), h.alice.CreateIssue("Three", "")}
			h.FailRequests(ghtest.AnyRequest, 1, reply)
			found, _, err := h.client.LoadIssuesAndPulls(h.ctx, numbers, nil)
			requireNoError(t, err)
			assertEqual(t, len(found), 3)
			h.assertRequestCount(3)
		})
	}
}
