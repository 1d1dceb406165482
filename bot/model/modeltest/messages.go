package modeltest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
)

// messagesAPI implements Anthropic's Messages API for one request.
type messagesAPI struct{ stream bool }

func (m *messagesAPI) parseRequest(body []byte, r *Request) error {
	var request struct {
		Model    string
		Stream   bool
		Messages []struct {
			Role    string
			Content messageContent
		}
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	m.stream, r.Model = request.Stream, request.Model
	for _, message := range request.Messages {
		if message.Role == "assistant" {
			r.TurnIndex++
			continue
		}
		if message.Role == "user" {
			r.Prompt += message.Content.joinText()
		}
		for _, b := range message.Content {
			if b.Type == "tool_result" {
				r.LastToolResult = strings.TrimSpace(b.Content.joinText())
			}
		}
	}
	return nil
}

func (m *messagesAPI) writeResponse(w http.ResponseWriter, id string, r Request, step Step) {
	if step.Command != "" {
		step.Tool, step.ToolInput = "Bash", jsonObject{"command": step.Command}
	}
	var blocks []jsonObject
	stop := "end_turn"
	if step.Text != "" {
		blocks = append(blocks, jsonObject{"type": "text", "text": step.Text})
	}
	if step.Tool != "" {
		stop = "tool_use"
		blocks = append(blocks, jsonObject{"type": "tool_use", "id": "toolu_" + id, "name": step.Tool, "input": step.ToolInput})
	}
	usage := jsonObject{
		"input_tokens": step.Usage.Input, "output_tokens": step.Usage.Output,
		"cache_read_input_tokens": step.Usage.CacheRead, "cache_creation_input_tokens": step.Usage.CacheWrite,
	}
	message := jsonObject{
		"id": "msg_" + id, "type": "message", "role": "assistant", "model": r.Model,
		"content": blocks, "stop_reason": stop, "usage": usage,
	}
	if !m.stream {
		writeJSON(w, http.StatusOK, message)
		return
	}

	start := mergeObjects(message, jsonObject{"content": []jsonObject{}, "stop_reason": nil, "usage": mergeObjects(usage, jsonObject{"output_tokens": 0})})
	events := []jsonObject{{"type": "message_start", "message": start}}
	for i, b := range blocks {
		events = append(events, buildBlockEvents(i, b)...)
	}
	writeEvents(w, append(events,
		jsonObject{"type": "message_delta", "delta": jsonObject{"stop_reason": stop}, "usage": jsonObject{"output_tokens": step.Usage.Output}},
		jsonObject{"type": "message_stop"})...)
}

func buildBlockEvents(index int, b jsonObject) []jsonObject {
	empty, delta := jsonObject{"text": ""}, jsonObject{"type": "text_delta", "text": b["text"]}
	if b["type"] == "tool_use" {
		empty, delta = jsonObject{"input": jsonObject{}}, jsonObject{"type": "input_json_delta", "partial_json": encodeJSON(b["input"])}
	}
	return []jsonObject{
		{"type": "content_block_start", "index": index, "content_block": mergeObjects(b, empty)},
		{"type": "content_block_delta", "index": index, "delta": delta},
		{"type": "content_block_stop", "index": index},
	}
}

func mergeObjects(o, overrides jsonObject) jsonObject {
	o = maps.Clone(o)
	maps.Copy(o, overrides)
	return o
}
