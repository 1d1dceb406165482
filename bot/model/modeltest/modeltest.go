// Package modeltest is a scripted model server for the real agent CLIs. It
// implements Anthropic's Messages API and OpenAI's Responses API, on loopback.
package modeltest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// Request is one call to the model.
type Request struct {
	ReceivedAt time.Time
	BodyBytes  int
	Body       string
	Header     http.Header
	Model      string

	Prompt         string // all user and hook text in this conversation
	LastToolResult string // the output of the latest tool call
	TurnIndex      int    // the number of earlier model responses in this conversation
}

// Server is a running scripted model.
type Server struct {
	// URL is the base URL for either API. The /v1 suffix is optional for OpenAI clients.
	URL string

	key      string
	script   func(Request) Step
	server   *httptest.Server
	mu       sync.Mutex
	requests []Request
}

// Start serves script to clients that authenticate with key. script may be called concurrently.
func Start(key string, script func(Request) Step) *Server {
	s := &Server{key: key, script: script}
	s.server = httptest.NewServer(http.HandlerFunc(s.handleRequest))
	s.URL = s.server.URL
	return s
}

// Requests returns the requests so far, including those with an invalid key.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Close stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// A modelAPI is one provider's wire format.
type modelAPI interface {
	parseRequest(body []byte, r *Request) error
	writeResponse(w http.ResponseWriter, id string, r Request, step Step)
}

func (s *Server) handleRequest(w http.ResponseWriter, hr *http.Request) {
	r := Request{ReceivedAt: time.Now(), Header: hr.Header}
	var api modelAPI
	switch {
	case strings.HasSuffix(hr.URL.Path, "/v1/messages"):
		api = &messagesAPI{}
	case strings.HasSuffix(hr.URL.Path, "/responses"):
		api = responsesAPI{}
	default:
		writeError(w, http.StatusNotFound, "the scripted model has no "+hr.URL.Path)
		return
	}
	body, err := io.ReadAll(hr.Body)
	if err == nil {
		r.BodyBytes, r.Body = len(body), string(body)
		err = api.parseRequest(body, &r)
	}
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	id := s.recordRequest(r)
	if hr.Header.Get("X-Api-Key") != s.key && hr.Header.Get("Authorization") != "Bearer "+s.key {
		writeError(w, http.StatusUnauthorized, "invalid API key")
		return
	}
	step := s.script(r)
	if step.Status != 0 {
		if step.RetryAfter != "" {
			w.Header().Set("Retry-After", step.RetryAfter)
		}
		writeError(w, step.Status, step.Text)
		return
	}
	if step.Usage == (Usage{}) {
		step.Usage = Usage{Input: r.BodyBytes / 4, Output: 50}
	}
	api.writeResponse(w, id, r, step)
}

// recordRequest stores r and returns an ID for its response.
func (s *Server) recordRequest(r Request) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	return fmt.Sprintf("%06d", len(s.requests))
}

type jsonObject = map[string]any

// writeError writes an error response that the clients of both APIs can parse.
func writeError(w http.ResponseWriter, status int, message string) {
	kind, known := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
		404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error",
	}[status]
	if !known {
		kind = "api_error"
	}
	writeJSON(w, status, jsonObject{"type": "error", "error": jsonObject{"type": kind, "message": message}})
}

func writeJSON(w http.ResponseWriter, status int, body jsonObject) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encodeJSON(body))
}

func writeEvents(w http.ResponseWriter, events ...jsonObject) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encodeJSON(event))
	}
}

func encodeJSON(v any) string {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("modeltest: a step's input is not JSON: %v", err))
	}
	return string(encoded)
}

// messageContent decodes from a string or a list of blocks, as both APIs allow.
type messageContent []contentBlock

type contentBlock struct {
	Type    string         `json:"type"`
	Text    string         `json:"text"`
	Content messageContent `json:"content"` // of a tool result
}

func (c *messageContent) UnmarshalJSON(data []byte) error {
	var s string
	if json.Unmarshal(data, &s) == nil {
		*c = messageContent{{Type: "text", Text: s}}
		return nil
	}
	return json.Unmarshal(data, (*[]contentBlock)(c))
}

func (c messageContent) joinText() string {
	var all strings.Builder
	for _, b := range c {
		if b.Text != "" {
			all.WriteString(b.Text + "\n")
		}
	}
	return all.String()
}
