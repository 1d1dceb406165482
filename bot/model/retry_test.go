package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afk/afk/bot/task"
)

// outageTransport fails with status until endsAt. Status 0 is a connection error.
type outageTransport struct {
	status           int
	retryAfter, body string
	endsAt           time.Time
	requestCount     int
}

func (o *outageTransport) RoundTrip(*http.Request) (*http.Response, error) {
	o.requestCount++
	w := httptest.NewRecorder()
	switch {
	case !time.Now().Before(o.endsAt):
		fmt.Fprint(w, claudeStartEvent, claudeEndEvent)
	case o.status == 0:
		return nil, errors.New("connection reset")
	default:
		w.Header().Set("Retry-After", o.retryAfter)
		w.WriteHeader(o.status)
		fmt.Fprint(w, o.body)
	}
	return w.Result(), nil
}

// newRetryingClient returns a function that sends one request through the proxy, and returns its status.
func newRetryingClient(t *testing.T, provider *outageTransport) (*Meter, func(context.Context) int) {
	m := &Model{Provider: Anthropic, Meter: NewMeter(100), Transport: provider, RetryTimeout: DefaultRetryTimeout}
	handler, err := m.NewHandler()
	if err != nil {
		t.Fatal(err)
	}
	return m.Meter, func(ctx context.Context) int {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, "POST", "/v1/messages", strings.NewReader("{}")))
		return w.Code
	}
}

func TestHandlerRetriesTransientFailures(t *testing.T) {
	const second, minute, hour = time.Second, time.Minute, time.Hour
	for name, c := range map[string]struct {
		provider               outageTransport
		outage                 time.Duration
		status                 int
		minElapsed, maxElapsed time.Duration
		scope                  string
	}{
		"529 for six seconds":     {outageTransport{status: 529}, 6 * second, 200, 6 * second, 20 * second, ""},
		"500 for six seconds":     {outageTransport{status: 500}, 6 * second, 200, 6 * second, 20 * second, ""},
		"503 for nine minutes":    {outageTransport{status: 503}, 9 * minute, 200, 9 * minute, 10 * minute, ""},
		"408":                     {outageTransport{status: 408}, 1, 200, 1, 2 * second, ""},
		"Retry-After in seconds":  {outageTransport{status: 429, retryAfter: "90"}, second, 200, 90 * second, 90 * second, ""},
		"Retry-After as a date":   {outageTransport{status: 429, retryAfter: "Sat, 01 Jan 2000 00:02:00 GMT"}, second, 200, 2 * minute, 2 * minute, ""},
		"invalid Retry-After":     {outageTransport{status: 429, retryAfter: "NaN"}, 1, 200, 1, 2 * second, ""},
		"persistent 500":          {outageTransport{status: 500}, hour, 400, 10 * minute, 10 * minute, "task"},
		"Retry-After beyond time": {outageTransport{status: 503, retryAfter: "3600"}, hour, 400, 0, 0, "task"},
		"rate limit of an hour":   {outageTransport{status: 429, retryAfter: "3600"}, hour, 429, 0, 0, "global"},
		"no quota":                {outageTransport{status: 429, body: `{"error":{"code":"insufficient_quota"}}`}, hour, 403, 0, 0, "global"},
		"invalid key":             {outageTransport{status: 401}, hour, 403, 0, 0, "global"},
		"invalid request":         {outageTransport{status: 400}, hour, 400, 0, 0, ""},
		"never reachable":         {outageTransport{}, hour, 502, 0, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				startedAt := time.Now()
				c.provider.endsAt = startedAt.Add(c.outage)
				meter, send := newRetryingClient(t, &c.provider)

				status, scope := send(t.Context()), ""

				if err := meter.ProviderError(); err != nil {
					scope = map[bool]string{true: "task", false: "global"}[task.IsTaskError(err)]
				}
				if elapsed := time.Since(startedAt); status != c.status || elapsed < c.minElapsed || elapsed > c.maxElapsed || scope != c.scope {
					t.Errorf("status %d after %s, error scope %q; expected %d after %s to %s, %q", status, elapsed, scope, c.status, c.minElapsed, c.maxElapsed, c.scope)
				}
			})
		})
	}
}

func TestHandlerRetriesConnectionErrorAfterSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := &outageTransport{}
		_, send := newRetryingClient(t, provider)
		send(t.Context())
		provider.endsAt = time.Now().Add(time.Minute)

		if status := send(t.Context()); status != http.StatusOK {
			t.Errorf("status = %d; expected 200", status)
		}
	})
}

func TestClientRetriesDoNotExtendRetryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startedAt := time.Now()
		provider := &outageTransport{status: 529, endsAt: startedAt.Add(time.Hour)}
		meter, send := newRetryingClient(t, provider)

		for range 6 {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			send(ctx)
			cancel()
		}

		if elapsed := time.Since(startedAt); elapsed != DefaultRetryTimeout || provider.requestCount > 60 || meter.SpentUSD() != 0 {
			t.Errorf("%d requests in %s cost $%v; expected at most 60 in 10m, and no cost", provider.requestCount, elapsed, meter.SpentUSD())
		}
	})
}

func FuzzParseRetryAfter(f *testing.F) {
	for _, value := range []string{"1", "0.5", "-1", "Inf", "1e300", "Sat, 01 Jan 2000 00:02:00 GMT"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if delay := parseRetryAfter(http.Header{"Retry-After": {value}}); delay < 0 {
			t.Errorf("parseRetryAfter(%q) = %s; expected no negative delay", value, delay)
		}
	})
}
