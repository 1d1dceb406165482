package modeltest

import (
	"encoding/json"
	"net/http"
	"strings"
)

// responsesAPI implements OpenAI's Responses API.
type responsesAPI struct{}

// commandYieldMillis is the longest that Codex waits for a command before it reports
// it as still running.
const commandYieldMillis = 30_000

func (responsesAPI) parseRequest(body []byte, r *Request) error {
	var request struct {
		Model string
		Input []struct {
			Type, Role      string
			Content, Output messageContent
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	r.Model = request.Model
	inResponse := false // a message and the tool call after it count as one response
	for _, item := range request.Input {
		fromModel := item.Role == "assistant" || strings.HasSuffix(item.Type, "_call")
		switch {
		case fromModel && !inResponse:
			r.TurnIndex++
		case item.Role == "user":
			r.Prompt += item.Content.joinText()
		case strings.HasSuffix(item.Type, "_call_output"):
			r.LastToolResult = strings.TrimSpace(item.Output.joinText())
		}
		inResponse = fromModel
	}
	return nil
}

func (responsesAPI) writeResponse(w http.ResponseWriter, id string, r Request, step Step) {
	if step.RateLimited {
		cause := jsonObject{"code": "rate_limit_exceeded", "message": "Rate limit reached. Please try again in 10ms."}
		writeEvents(w, jsonObject{"type": "response.failed", "response": jsonObject{"id": "resp_" + id, "error": cause}})
		return
	}
	if step.Command != "" {
		step.Tool, step.ToolInput = "exec_command", jsonObject{"cmd": step.Command, "yield_time_ms": commandYieldMillis}
	}
	var events []jsonObject
	add := func(item jsonObject) {
		events = append(events, jsonObject{"type": "response.output_item.done", "item": item})
	}
	if step.Text != "" {
		add(jsonObject{"type": "message", "role": "assistant", "content": []jsonObject{{"type": "output_text", "text": step.Text}}})
	}
	if step.Tool != "" {
		add(jsonObject{"type": "function_call", "call_id": "call_" + id, "name": step.Tool, "arguments": encodeJSON(step.ToolInput)})
	}
	if step.Code != "" {
		add(jsonObject{"type": "custom_tool_call", "call_id": "call_" + id, "name": "exec", "input": step.Code})
	}
	input := step.Usage.Input + step.Usage.CacheRead + step.Usage.CacheWrite
	writeEvents(w, append(events, jsonObject{"type": "response.completed", "response": jsonObject{
		"id": "resp_" + id, "model": r.Model, "usage": jsonObject{
			"input_tokens": input, "input_tokens_details": jsonObject{"cached_tokens": step.Usage.CacheRead},
			"output_tokens": step.Usage.Output, "total_tokens": input + step.Usage.Output,
		},
	}})...)
}
