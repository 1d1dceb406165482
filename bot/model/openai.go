package model

import "net/http"

// ResponsesAPI is OpenAI's protocol, including its older chat completions.
var ResponsesAPI = &API{
	URLVariable: "OPENAI_BASE_URL", urlHasVersion: true, endpoints: []string{"/responses", "/responses/compact", "/chat/completions"},
	nonRetryableStatus: http.StatusBadRequest,
}

// OpenAI accepts an API key.
var OpenAI = registerProvider(Provider{
	API: ResponsesAPI, KeyOption: "openai-api-key", KeyVariable: "OPENAI_API_KEY", KeyHelp: "The API key for Codex.",
	defaultURL: "https://api.openai.com", authorize: setBearerToken,
})
