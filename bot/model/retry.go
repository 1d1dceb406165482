package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// DefaultRetryTimeout is how long a provider may fail before the iteration ends.
const DefaultRetryTimeout = 10 * time.Minute

// errRetriesExhausted means that the meter has the provider error that ended the retries.
var errRetriesExhausted = errors.New("the retries are exhausted")

// sendWithRetry sends a request until its result is not a transient failure, and meanwhile sends nothing to the agent.
// All requests share the meter's start of the outage, so that an agent's own retries do not extend RetryTimeout.
func (h *modelHandler) sendWithRetry(r *http.Request, endpoint string, body []byte, meter *Meter) (*http.Response, error) {
	delays := backoff.ExponentialBackOff{InitialInterval: time.Second, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 30 * time.Second}
	for meter.getTerminalError() == nil {
		response, err := h.Transport.RoundTrip(h.buildUpstreamRequest(r, endpoint, bytes.NewReader(body)))
		if h.RetryTimeout == 0 || meter != h.Meter || r.Context().Err() != nil {
			return response, err
		}
		failure, retryAfter := h.findTransientFailure(response, err)
		if failure == nil {
			return response, err
		}
		remaining := h.RetryTimeout - meter.recordFailure(failure)
		if remaining <= retryAfter {
			meter.recordTerminalError(failure)
			break
		}
		delay := max(min(delays.NextBackOff(), remaining), retryAfter)
		if h.Log != nil {
			h.Log(fmt.Sprintf("Retrying in %s: %s.", delay.Round(time.Second), failure.cause))
		}
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
			return nil, errRetriesExhausted
		}
	}
	return nil, errRetriesExhausted
}

// findTransientFailure classifies the result of a request. It returns nil, and leaves the response readable, unless a retry can succeed.
func (h *modelHandler) findTransientFailure(response *http.Response, err error) (failure *providerError, retryAfter time.Duration) {
	if err != nil {
		if !h.Meter.hasSucceeded() { // a wrong `model-url` must fail quickly
			return nil, 0
		}
		return h.newUnreachableError(err), 0
	}
	if !isTransientStatus(response.StatusCode) {
		return nil, 0
	}
	raw, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // on a read error, the status code is enough
	response.Body.Close()
	var text []byte
	response.Body = io.NopCloser(bytes.NewReader(raw))
	if decoded, err := decompressBody(response); err == nil {
		text, _ = io.ReadAll(io.LimitReader(decoded, maxErrorBodyBytes))
	}
	response.Body = io.NopCloser(bytes.NewReader(raw))
	if failure = h.classifyResponse(response, text); failure == nil || failure.isFinal {
		return nil, 0
	}
	return failure, parseRetryAfter(response.Header)
}

func isTransientStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= 500 && !slices.Contains([]int{http.StatusNotImplemented, http.StatusHTTPVersionNotSupported}, status)
}

// parseRetryAfter returns the delay that a response asks for, or 0.
func parseRetryAfter(header http.Header) time.Duration {
	for _, field := range []struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if count, err := strconv.ParseFloat(header.Get(field.name), 64); err == nil && count >= 0 {
			return time.Duration(min(count, 1e9) * float64(field.unit))
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

func (h *modelHandler) newUnreachableError(err error) *providerError {
	return newOutageError("is unreachable " + h.formatErrorDetail(h.baseURL.Host, apiError{Message: err.Error()}))
}
