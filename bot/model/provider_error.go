package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/task"
)

// A providerError is a model request failure that the request's content does not explain.
type providerError struct {
	cause, remedy string
	isFinal       bool // it lasts, and affects every task
	stopsAgent    bool // a retry cannot succeed, so the agent gets a non-retryable status
}

func (e *providerError) Error() string { return e.cause + ". " + e.remedy }

// toScopedError attributes an outage to the task, because a provider can fail on one conversation only.
func (e *providerError) toScopedError() error {
	if e.isFinal {
		return task.GlobalError{Cause: e}
	}
	return task.Error{Kind: task.FailureModel, Cause: e}
}

type apiError struct {
	Type    string
	Code    any
	Message string
}

func (e apiError) containsAny(substrings ...string) bool {
	text := strings.ToLower(fmt.Sprint(e.Type, " ", e.Code, " ", e.Message))
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(text, substring) })
}

func (e apiError) isBillingError() bool {
	return e.containsAny("billing_", "insufficient_quota", "credit balance", "usage limit", "usage_limit", "spend limit", "budget_exceeded")
}

// classifyResponse classifies a non-2xx response. It returns nil if the request
// itself was invalid, such as a prompt that is too long.
func (m *Model) classifyResponse(response *http.Response, body []byte) *providerError {
	var parsed struct{ Error apiError }
	_ = json.Unmarshal(body, &parsed) // A gateway may return HTML; the status code is then enough.
	status := response.StatusCode
	detail := m.formatErrorDetail(strconv.Itoa(status), parsed.Error)
	switch {
	case status == http.StatusPaymentRequired, parsed.Error.isBillingError():
		return newBillingError(detail)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return &providerError{"the model provider rejected the credential " + detail,
			"Check that `" + m.Provider.KeyOption + "` is valid and has access to this model.", true, true}
	case status/100 == 3:
		return &providerError{"the model URL returned a redirect, which afk does not follow because requests carry the API key",
			"Set `model-url` to the redirect target.", true, true}
	case status == http.StatusNotFound:
		return &providerError{"the model or its URL was not found " + detail, "Check `model` and `model-url`.", true, false}
	case status == http.StatusTooManyRequests:
		final := parseRetryAfter(response.Header) >= DefaultRetryTimeout || response.Header.Get("Anthropic-Ratelimit-Unified-Status") == "rejected"
		return &providerError{"the model provider's rate limit was exceeded " + detail,
			"A later run will retry. If this persists, lower `max-parallel` or raise the account's limits.", final, false}
	case status >= 500, status == http.StatusRequestTimeout:
		return newOutageError("is failing " + detail)
	}
	return nil
}

// classifyStreamError classifies an error event in a streamed response.
func (m *Model) classifyStreamError(e apiError) *providerError {
	detail := m.formatErrorDetail("during streaming", e)
	switch {
	case e.isBillingError():
		return newBillingError(detail)
	case e.containsAny("overloaded", "api_error", "server_error", "rate_limit"):
		return newOutageError("is failing " + detail)
	}
	return nil
}

func newBillingError(detail string) *providerError {
	return &providerError{"the model provider account is out of credit or over its quota " + detail,
		"Add credit or raise the limit with the provider, or wait until it resets.", true, true}
}

func newOutageError(description string) *providerError {
	return &providerError{cause: "the model provider " + description,
		remedy: "A later run will retry. If this persists, check `model-url` and the provider's status page."}
}

// formatErrorDetail formats the provider's message as one short line, omitting words that contain part of the key.
func (m *Model) formatErrorDetail(prefix string, e apiError) string {
	words := slices.DeleteFunc(strings.Fields(cmp.Or(e.Message, e.Type)), func(word string) bool {
		return strings.Contains(word, "***") || len(m.Key) >= minKeyLength && strings.Contains(word, m.Key[:minKeyLength])
	})
	if len(words) == 0 {
		return "(" + prefix + ")"
	}
	return fmt.Sprintf("(%s: %.300s)", prefix, strings.Join(words, " "))
}

// writeAPIError writes an error from afk in a format that clients of both APIs parse.
func writeAPIError(w http.ResponseWriter, status int, message string) {
	kind := "invalid_request_error"
	if status >= 500 {
		kind = "api_error"
	} else {
		w.Header().Set("X-Should-Retry", "false")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"type": "error", "error": map[string]string{"type": kind, "message": "afk: " + message}})
}
