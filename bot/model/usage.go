package model

import (
	"bytes"
	"cmp"
	"encoding/json"
)

const (
	maxEventBytes    = 8 << 20 // a larger event is relayed unparsed, and its cost is estimated
	bytesPerToken    = 3
	maxContextTokens = 1e6
)

// A usageRecorder parses token usage from one streamed response and charges
// the meter for each chunk before the agent receives it.
type usageRecorder struct {
	meter       *Meter
	model       *Model
	request     requestInfo
	pending     []byte // an incomplete line, or the whole body of a non-streaming response
	firstByte   byte   // other than white space; { for a non-streaming response
	isOversized bool

	responseModel string
	tokens        tokenCounts
	outputBytes   int  // response content received so far
	hasFinalUsage bool // the provider reported its final token counts
	hasError      bool
	chargedUSD    float64
}

// A responseEvent is a JSON response or one stream event, in either API.
type responseEvent struct {
	Type     string
	Model    string
	Usage    *reportedUsage
	Error    *apiError
	Message  *responseEvent
	Response *responseEvent
	Delta    json.RawMessage
	Choices  []struct{ Delta json.RawMessage }
}

type reportedUsage struct {
	Input         float64 `json:"input_tokens"`
	Output        float64 `json:"output_tokens"`
	Prompt        float64 `json:"prompt_tokens"`
	Completion    float64 `json:"completion_tokens"`
	CacheRead     float64 `json:"cache_read_input_tokens"`
	CacheWrite    float64 `json:"cache_creation_input_tokens"`
	CacheCreation struct {
		Hour float64 `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`
	InputDetails  cacheDetails `json:"input_tokens_details"`
	PromptDetails cacheDetails `json:"prompt_tokens_details"`
}

// cacheDetails holds cached tokens, which OpenAI includes in the input count. Anthropic reports them separately.
type cacheDetails struct {
	Cached  float64 `json:"cached_tokens"`
	Written float64 `json:"cache_write_tokens"`
}

func (r *usageRecorder) Write(p []byte) (int, error) {
	if start := bytes.TrimSpace(p); r.firstByte == 0 && len(start) > 0 {
		r.firstByte = start[0]
	}
	for line := range bytes.Lines(p) {
		r.isOversized = r.isOversized || len(r.pending)+len(line) > maxEventBytes
		if r.isOversized {
			r.outputBytes += len(r.pending) + len(line)
			r.pending = nil
		} else {
			r.pending = append(r.pending, line...)
		}
		if r.firstByte != '{' && line[len(line)-1] == '\n' {
			r.parsePending()
		}
	}
	return len(p), nil
}

func (r *usageRecorder) parsePending() {
	data, isData := bytes.CutPrefix(r.pending, []byte("data:"))
	r.pending, r.isOversized = r.pending[:0], false
	if !isData && r.firstByte != '{' {
		return
	}
	var e responseEvent
	// Unmarshal still fills the other fields if one has an unexpected type.
	if json.Unmarshal(data, &e) != nil && r.firstByte == '{' {
		r.outputBytes += len(data)
	}
	r.outputBytes += len(e.Delta)
	for _, choice := range e.Choices {
		r.outputBytes += len(choice.Delta)
	}
	part := cmp.Or(e.Response, e.Message, &e)
	r.responseModel = cmp.Or(part.Model, r.responseModel)
	if e.Type == "error" && e.Error == nil {
		_ = json.Unmarshal(data, &e.Error) // OpenAI puts the error fields at the top level of the event.
	}
	if cause := cmp.Or(part.Error, e.Error); cause != nil {
		r.hasError = true
		if f := r.model.classifyStreamError(*cause); f != nil {
			r.meter.recordFailure(f)
		}
	}
	if part.Usage != nil {
		r.mergeUsage(*part.Usage)
		r.hasFinalUsage = e.Type != "message_start"
		r.chargeMeter()
	}
}

// mergeUsage keeps the maximum of each count: counts are cumulative, and later events may omit fields.
func (r *usageRecorder) mergeUsage(u reportedUsage) {
	cached := max(u.InputDetails.Cached, u.PromptDetails.Cached, 0)
	cacheWritten := max(u.InputDetails.Written, u.PromptDetails.Written, 0)
	t := &r.tokens
	t.input = max(t.input, max(u.Input, u.Prompt)-cached-cacheWritten)
	t.cacheRead = max(t.cacheRead, u.CacheRead, cached)
	t.cacheWriteHour = max(t.cacheWriteHour, u.CacheCreation.Hour)
	t.cacheWrite = max(t.cacheWrite, u.CacheWrite-t.cacheWriteHour, cacheWritten)
	t.output = max(t.output, u.Output, u.Completion)
}

func (r *usageRecorder) chargeMeter() {
	total := lookUpPrice(r.tokens, r.responseModel, r.request.model).computeCostUSD(r.tokens) * max(r.request.priceMultiplier, 1)
	r.meter.addCost(total - r.chargedUSD)
	r.chargedUSD = total
}

// finalizeUsage estimates unreported usage, so that a client that disconnects early is still charged.
func (r *usageRecorder) finalizeUsage() {
	r.parsePending()
	if r.hasFinalUsage || r.hasError && r.outputBytes == 0 {
		return
	}
	if r.tokens == (tokenCounts{}) {
		r.tokens.input = min(float64(r.request.sizeBytes)/bytesPerToken, maxContextTokens)
	}
	r.tokens.output = max(r.tokens.output, float64(r.outputBytes)/bytesPerToken)
	r.chargeMeter()
}
