package model

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	claudeStartEvent = `data: {"type":"message_start","message":{"model":"claude-sonnet-4-5","usage":{"input_tokens":1000000,"output_tokens":1}}}` + "\n"
	claudeEndEvent   = `data: {"type":"message_delta","delta":{},"usage":{"output_tokens":100000}}` + "\n"
)

var costByResponse = map[string]float64{
	"event: message_start\n" + claudeStartEvent + "\n" + claudeEndEvent: 3 + 1.5,
	strings.ReplaceAll(claudeStartEvent+claudeEndEvent, "\n", "\r\n"):   3 + 1.5,
	"\n" + `{"model":"claude-opus-4-5",` + "\n" + `"usage":{"input_tokens":1e6,"output_tokens":1e6,"cache_read_input_tokens":1e6,
		"cache_creation_input_tokens":3e6,"cache_creation":{"ephemeral_1h_input_tokens":1e6}}}`: 5 + 25 + 0.5 + 2*6.25 + 10,
	`data:{"type":"response.completed","response":{"model":"gpt-5.1-codex","error":null,"usage":{"input_tokens":3e6,"input_tokens_details":{"cached_tokens":2e6},"output_tokens":1e6}}}`: 1.25 + 0.25 + 10,
	`{"model":"gpt-4o","usage":{"prompt_tokens":2e6,"prompt_tokens_details":{"cached_tokens":1e6},"completion_tokens":1e6}}`:                                                             2.5 + 1.25 + 10,
	`{"model":"never-heard-of","usage":{"input_tokens":1e6,"output_tokens":1e6}}`:                                                                                                        15 + 75,
}

func approxEqual(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

func TestHandlerMetersResponseCost(t *testing.T) {
	for response, expected := range costByResponse {
		for _, compress := range []bool{false, true} {
			m, calls := &Model{}, new(atomic.Int32)
			got := sendEmptyRequest(t, startModelProxy(t, m, func(w http.ResponseWriter, _ *http.Request) {
				calls.Add(1)
				var out io.Writer = w
				if compress {
					w.Header().Set("Content-Encoding", "gzip")
					zipped := gzip.NewWriter(w)
					defer zipped.Close()
					out = zipped
				}
				fmt.Fprint(out, response)
			}), Anthropic)
			if got.body != response || !approxEqual(m.Meter.SpentUSD(), expected) || calls.Load() != 1 {
				t.Errorf("response %s\nwas relayed as %s\nand cost $%v; expected it unchanged at $%v", response, got.body, m.Meter.SpentUSD(), expected)
			}
		}
	}
}

func computeResponseCost(request requestInfo, parts ...string) float64 {
	recorder := &usageRecorder{meter: NewMeter(1), model: &Model{}, request: request}
	for _, part := range parts {
		fmt.Fprint(recorder, part)
	}
	recorder.finalizeUsage()
	return recorder.meter.SpentUSD()
}

func FuzzUsageRecorder(f *testing.F) {
	for response := range costByResponse {
		f.Add(response, uint(40))
	}
	f.Fuzz(func(t *testing.T, response string, splitIndex uint) {
		splitIndex %= uint(len(response) + 1)
		whole, split := computeResponseCost(requestInfo{}, response), computeResponseCost(requestInfo{}, response[:splitIndex], response[splitIndex:])
		if whole < -1e-9 || math.Abs(whole-split) > 1e-6 {
			t.Errorf("cost = $%v in one write, $%v in two; expected equal, non-negative costs", whole, split)
		}
	})
}

func FuzzInspectRequest(f *testing.F) {
	for _, body := range append(rejectedRequests, acceptedRequests...) {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := inspectRequest(body); err == nil && !json.Valid(body) {
			t.Errorf("inspectRequest(%q) accepted invalid JSON", body)
		}
	})
}

func TestFastModeAppliesPriceMultiplier(t *testing.T) {
	request, _ := inspectRequest([]byte(`{"speed":"fast"}`))
	if got := computeResponseCost(request, claudeStartEvent, claudeEndEvent); !approxEqual(got, 6*4.5) {
		t.Errorf("cost = $%v; expected $27", got)
	}
}

func TestUsageRecorderDoesNotBufferOversizedEvent(t *testing.T) {
	recorder := &usageRecorder{meter: NewMeter(1), model: &Model{}}
	fmt.Fprint(recorder, claudeStartEvent, "data: ")
	for range 3 * maxEventBytes >> 16 {
		_, _ = recorder.Write(make([]byte, 1<<16))
	}
	bufferedBytes := cap(recorder.pending)
	fmt.Fprint(recorder, "\n", claudeEndEvent)
	if bufferedBytes > maxEventBytes || !approxEqual(recorder.meter.SpentUSD(), 4.5) {
		t.Errorf("buffered %d bytes and charged $%v; expected at most maxEventBytes and $4.5", bufferedBytes, recorder.meter.SpentUSD())
	}
}

func TestHandlerEstimatesCostAfterClientDisconnect(t *testing.T) {
	claude, codex := &Model{}, &Model{Provider: OpenAI}
	disconnectAfterFirstLine(t, claude, "{}", claudeStartEvent)
	disconnectAfterFirstLine(t, codex, `{"model":"gpt-5.1","input":"`+strings.Repeat("a", 30000)+`"}`, `data: {"delta":"`+strings.Repeat("a", 3000)+`"}`+"\n")
	if a, b := claude.Meter.SpentUSD(), codex.Meter.SpentUSD(); math.Abs(a-3) > 0.001 || math.Abs(b-0.0225) > 0.001 || claude.Meter.ProviderError() != nil {
		t.Errorf("costs = $%v and $%v, ProviderError() = %v; expected $3, $0.0225 and nil", a, b, claude.Meter.ProviderError())
	}
}

func TestHandlerRejectsRequestsOverBudget(t *testing.T) {
	m, calls := &Model{Meter: NewMeter(5)}, new(atomic.Int32)
	server := startModelProxy(t, m, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/messages" {
			calls.Add(1)
		}
		fmt.Fprint(w, claudeStartEvent, claudeEndEvent)
	})
	sendRequest(t, "POST", server.URL+"/v1/messages/count_tokens", "{}")
	for _, expected := range []int{200, 200, 402} {
		if got := sendEmptyRequest(t, server, Anthropic); got.status != expected {
			t.Errorf("response = %v; expected status %d", got, expected)
		}
	}
	if !m.Meter.IsExhausted() || calls.Load() != 2 || m.Meter.ProviderError() != nil {
		t.Errorf("%d requests, $%v spent, ProviderError() = %v; expected 2, an exhausted budget and nil", calls.Load(), m.Meter.SpentUSD(), m.Meter.ProviderError())
	}
}

func TestMeterReportsProviderErrors(t *testing.T) {
	for _, c := range []struct {
		name                  string
		provider              *Provider
		status                int
		body, retryAfter      string
		calls, expectedStatus int
		remedy                string
	}{
		{"bad key", Anthropic, 401, "<html>", "", 1, 403, "anthropic-api-key"},
		{"forbidden", OpenAI, 403, "", "", 1, 400, "openai-api-key"},
		{"no credit", Anthropic, 400, `{"error":{"message":"Your credit balance is too low"}}`, "", 1, 403, "Add credit"},
		{"no quota", OpenAI, 429, `{"error":{"code":"insufficient_quota"}}`, "", 1, 400, "Add credit"},
		{"no quota, in a stream", OpenAI, 200, `data: {"type":"error","code":"insufficient_quota","message":"no"}`, "", 1, 200, "Add credit"},
		{"unknown model", Anthropic, 404, "", "", 1, 404, "`model`"},
		{"rate limit with long Retry-After", Anthropic, 429, "", "3600", 1, 429, "max-parallel"},
		{"rate limit", Anthropic, 429, "", "1", outageThreshold, 429, "max-parallel"},
		{"outage", Anthropic, 529, "", "", outageThreshold, 529, "status page"},
		{"outage, in a stream", Anthropic, 200, `data: {"type":"error","error":{"type":"overloaded_error"}}`, "", outageThreshold, 200, "status page"},
		{"prompt too long", Anthropic, 400, `{"error":{"message":"prompt is too long"}}`, "", 5, 400, "<nil>"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var recovered atomic.Bool
			m := &Model{Provider: c.provider}
			server := startModelProxy(t, m, func(w http.ResponseWriter, _ *http.Request) {
				if recovered.Load() {
					fmt.Fprint(w, claudeEndEvent)
					return
				}
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			})
			for i := range c.calls {
				if err := m.Meter.ProviderError(); err != nil {
					t.Errorf("after %d requests, ProviderError() = %v; expected nil", i, err)
				}
				if got := sendEmptyRequest(t, server, c.provider); got.status != c.expectedStatus {
					t.Errorf("response = %v; expected status %d", got, c.expectedStatus)
				}
			}
			if message := fmt.Sprint(m.Meter.ProviderError()); !strings.Contains(message, c.remedy) || m.Meter.SpentUSD() != 0 {
				t.Errorf("cost = $%v, ProviderError() = %s; expected $0 and %q", m.Meter.SpentUSD(), message, c.remedy)
			}
			recovered.Store(true)
			if sendEmptyRequest(t, server, c.provider); m.Meter.ProviderError() != nil {
				t.Errorf("after a success, ProviderError() = %v; expected nil", m.Meter.ProviderError())
			}
		})
	}
}

func TestMeterReportsUnreachableProvider(t *testing.T) {
	m := &Model{}
	server := startModelProxy(t, m, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for range outageThreshold {
		sendEmptyRequest(t, server, Anthropic)
	}
	if message := fmt.Sprint(m.Meter.ProviderError()); !strings.Contains(message, "is unreachable") {
		t.Errorf("ProviderError() = %s; expected an unreachable provider", message)
	}
}

func BenchmarkModelRequest(b *testing.B) {
	server := startModelProxy(b, &Model{Meter: NewMeter(math.Inf(1))}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, claudeStartEvent, claudeEndEvent)
	})
	body := `{"messages":[` + strings.Repeat(`{"role":"user","content":"`+strings.Repeat("word ", 200)+`"},`, 500) + `{}]}`
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		sendRequest(b, "POST", server.URL+"/v1/messages", body)
	}
}
