package model

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	maxErrorBodyBytes = 64 << 10
	minKeyLength      = 8 // a shorter key is a placeholder; redacting it would corrupt responses
	redactedKey       = "[key]"
)

var allowedResponseHeaders = []string{
	"content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id",
	"anthropic-ratelimit-*", "x-ratelimit-*", "x-codex-*", "x-reasoning-included", "openai-model",
}

// relayResponse streams the provider's response to the agent.
func (h *modelHandler) relayResponse(w http.ResponseWriter, r *http.Request, response *http.Response, recorder *usageRecorder) {
	body, err := decompressBody(response)
	if err != nil {
		recorder.finalizeUsage()
		h.writeNonRetryableError(w, recorder.meter, &providerError{"cannot decode the model response: " + err.Error(), "Check the gateway at `model-url`.", true, true})
		return
	}
	if response.StatusCode/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(body, maxErrorBodyBytes))
		if f := h.classifyResponse(response, text); f != nil && f.stopsAgent {
			h.writeNonRetryableError(w, recorder.meter, f)
			return
		} else if f != nil {
			recorder.meter.recordFailure(f)
		}
		_ = h.writeResponse(w, response, bytes.NewReader(text))
		return
	}
	err = h.writeResponse(w, response, io.TeeReader(body, recorder))
	recorder.finalizeUsage()
	switch {
	case recorder.hasError:
	case err == nil, recorder.hasFinalUsage:
		recorder.meter.recordSuccess()
	case r.Context().Err() == nil:
		recorder.meter.recordFailure(newOutageError("closed the connection before the response was complete"))
	}
	if err != nil {
		panic(http.ErrAbortHandler) // abort the connection so that the agent detects the truncation
	}
}

func (h *modelHandler) writeNonRetryableError(w http.ResponseWriter, meter *Meter, e *providerError) {
	meter.recordFailure(e)
	writeAPIError(w, h.Provider.API.nonRetryableStatus, e.Error())
}

// decompressBody handles gateways that compress despite Accept-Encoding: identity.
func decompressBody(response *http.Response) (io.Reader, error) {
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return response.Body, nil
	case "gzip":
		return gzip.NewReader(response.Body)
	case "deflate":
		return zlib.NewReader(response.Body)
	default:
		return nil, fmt.Errorf("unsupported Content-Encoding %.20q", encoding)
	}
}

func (h *modelHandler) writeResponse(w http.ResponseWriter, response *http.Response, body io.Reader) error {
	copyHeaders(w.Header(), response.Header, allowedResponseHeaders)
	out := &keyRedactor{dst: w}
	if key := h.Key; len(key) >= minKeyLength {
		out.key = []byte(key)
		for _, values := range w.Header() {
			for i := range values {
				values[i] = strings.ReplaceAll(values[i], key, redactedKey)
			}
		}
	}
	w.WriteHeader(response.StatusCode)
	_ = http.NewResponseController(w).Flush()
	if _, err := io.Copy(out, body); err != nil {
		return err
	}
	_, err := w.Write(out.pending)
	return err
}

// A keyRedactor removes the key from a stream. It buffers only a suffix that
// could start the key, so it never delays a complete event.
type keyRedactor struct {
	dst          http.ResponseWriter
	key, pending []byte
}

func (r *keyRedactor) Write(p []byte) (int, error) {
	text := p
	if len(r.key) > 0 {
		text = bytes.ReplaceAll(append(r.pending, p...), r.key, []byte(redactedKey))
	}
	splitIndex := max(len(text)-len(r.key), 0)
	for !bytes.HasPrefix(r.key, text[splitIndex:]) {
		splitIndex++
	}
	r.pending = append(r.pending[:0], text[splitIndex:]...)
	_, err := r.dst.Write(text[:splitIndex])
	return len(p), cmp.Or(err, http.NewResponseController(r.dst).Flush())
}
