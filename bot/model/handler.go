package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/afk/afk/bot/text"
)

const (
	maxRequestBytes       = 32 << 20 // Anthropic's limit per request; also afk's limit for all buffered requests
	maxConcurrentRequests = 16       // bounds the budget overrun
)

// NewHandler returns a handler that proxies only the model's API endpoints, with or without the /v1 prefix.
func (m *Model) NewHandler() (http.Handler, error) {
	base, err := url.Parse(cmp.Or(m.URL, m.Provider.defaultURL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("`model-url` is not a valid URL; use a form such as https://gateway.example.com/anthropic")
	}
	if path := strings.TrimRight(base.Path, "/"); path == "" || !m.Provider.API.urlHasVersion && !strings.HasSuffix(path, "/v1") {
		base = base.JoinPath("/v1")
	}
	if strings.ContainsFunc(m.Key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("`%s` contains whitespace, a control character or a non-ASCII character; save the secret again", m.Provider.KeyOption)
	}
	return &modelHandler{m, base, semaphore.NewWeighted(maxConcurrentRequests), semaphore.NewWeighted(maxRequestBytes)}, nil
}

type modelHandler struct {
	*Model
	baseURL                   *url.URL
	requestSlots, bufferBytes *semaphore.Weighted
}

func (h *modelHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	endpoint := strings.TrimPrefix(r.URL.EscapedPath(), "/v1")
	switch {
	case r.Method != http.MethodPost || !slices.Contains(h.Provider.API.endpoints, endpoint):
		writeAPIError(w, http.StatusNotFound, "only POST to /v1"+strings.Join(h.Provider.API.endpoints, ", /v1")+" is forwarded to the model")
		return
	case r.ContentLength > maxRequestBytes:
		writeTooLargeError(w)
		return
	case h.requestSlots.Acquire(r.Context(), 1) != nil:
		return
	}
	defer h.requestSlots.Release(1)
	// Token counting is free, and its result does not indicate whether the model is available.
	meter := h.Meter
	if endpoint == h.Provider.API.unmeteredEndpoint {
		meter = NewMeter(0)
	}
	recorder := &usageRecorder{meter: meter, model: h.Model}
	if response := h.forwardRequest(w, r, endpoint, recorder); response != nil {
		defer response.Body.Close()
		h.relayResponse(w, r, response, recorder)
	}
}

// forwardRequest returns the provider's response, or nil if it has already handled the request.
func (h *modelHandler) forwardRequest(w http.ResponseWriter, r *http.Request, endpoint string, recorder *usageRecorder) *http.Response {
	size := r.ContentLength
	if size < 0 {
		size = maxRequestBytes
	}
	if h.bufferBytes.Acquire(r.Context(), size) != nil {
		return nil
	}
	defer h.bufferBytes.Release(size)
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes)); err != nil {
		writeTooLargeError(w)
		return nil
	}
	var err error
	if recorder.request, err = inspectRequest(body.Bytes()); err != nil {
		writeAPIError(w, http.StatusBadRequest, err.Error())
		return nil
	}
	if authorize := h.Meter.BeforeRequest; authorize != nil && authorize(r.Context()) != nil {
		writeAPIError(w, http.StatusServiceUnavailable, "afk could not record its spending on GitHub")
		return nil
	}
	if h.Meter.IsExhausted() {
		writeAPIError(w, http.StatusPaymentRequired, fmt.Sprintf("budget exhausted ($%.2f spent)", h.Meter.SpentUSD()))
		return nil
	}
	response, err := h.sendWithRetry(r, endpoint, redactRequest(body.Bytes(), h.RedactedValues), recorder.meter)
	switch {
	case err == nil:
		return response
	case errors.Is(err, errRetriesExhausted):
		// Neither CLI retries status 400. After 403, Claude Code would try other models.
		writeAPIError(w, http.StatusBadRequest, fmt.Sprint(h.Meter.ProviderError()))
	case errors.Is(r.Context().Err(), context.Canceled):
		recorder.finalizeUsage()
	default:
		f := h.newUnreachableError(err)
		recorder.meter.recordFailure(f)
		writeAPIError(w, http.StatusBadGateway, f.Error())
	}
	return nil
}

func writeTooLargeError(w http.ResponseWriter) {
	writeAPIError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request body is truncated or larger than %d MiB", maxRequestBytes>>20))
}

// allowedRequestHeaders is an allowlist because gateways route requests by header.
var allowedRequestHeaders = []string{
	"accept", "user-agent", "anthropic-version", "anthropic-beta", "anthropic-dangerous-direct-browser-access",
	"x-app", "x-stainless-*", "x-claude-code-*", "x-client-request-id",
	"openai-beta", "originator", "version", "session_id", "session-id", "thread-id", "x-codex-*", "x-openai-*",
}

func (h *modelHandler) buildUpstreamRequest(r *http.Request, endpoint string, body io.Reader) *http.Request {
	target := h.baseURL.JoinPath(endpoint)
	if r.URL.Query().Get("beta") == "true" {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&beta=true", "&")
	}
	out, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, target.String(), body) // The URL was already validated.
	copyHeaders(out.Header, r.Header, allowedRequestHeaders)
	out.Header.Set("Content-Type", "application/json")
	out.Header.Set("Accept-Encoding", "identity")
	if user := target.User; user != nil {
		password, _ := user.Password()
		out.SetBasicAuth(user.Username(), password)
	}
	if h.Key != "" {
		h.Provider.authorize(out, h.Key)
	}
	return out
}

// copyHeaders copies the headers that match allowed. A trailing * matches any suffix.
func copyHeaders(to, from http.Header, allowed []string) {
	for name, values := range from {
		if text.MatchesAny(strings.ToLower(name), allowed) {
			to[name] = slices.Clone(values)
		}
	}
}

const probeTimeout = 30 * time.Second

// ProbeCredential validates the credential at no cost. It sends an empty request,
// which a provider rejects as invalid only after authentication succeeds.
func (m *Model) ProbeCredential(ctx context.Context) error {
	handler, err := m.NewHandler()
	if err != nil {
		return err
	}
	h := handler.(*modelHandler)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request := (&http.Request{URL: h.baseURL, Header: m.Provider.API.probeHeader}).WithContext(ctx)
	response, err := m.Transport.RoundTrip(h.buildUpstreamRequest(request, m.Provider.API.endpoints[0], strings.NewReader("{}")))
	if err != nil {
		return newOutageError("is unreachable " + m.formatErrorDetail(h.baseURL.Host, apiError{Message: err.Error()}))
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // on a read error, the status code is enough
	if f := m.classifyResponse(response, body); f != nil {
		return f
	}
	if kind := response.Header.Get("Content-Type"); !strings.Contains(kind, "json") && !strings.Contains(kind, "event-stream") {
		return fmt.Errorf("%s did not return a model API response (status %d). Check `model-url`", h.baseURL.Host, response.StatusCode)
	}
	return nil
}
