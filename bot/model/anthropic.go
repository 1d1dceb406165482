package model

import (
	"net/http"
	"strings"
)

const anthropicURL, oauthBetaFlag = "https://api.anthropic.com", "oauth-2025-04-20"

// MessagesAPI is Anthropic's protocol.
var MessagesAPI = &API{
	URLVariable: "ANTHROPIC_BASE_URL", endpoints: []string{"/messages", "/messages/count_tokens"}, unmeteredEndpoint: "/messages/count_tokens",
	probeHeader: http.Header{"Anthropic-Version": {"2023-06-01"}}, nonRetryableStatus: http.StatusForbidden,
}

// Anthropic accepts an API key.
var Anthropic = registerProvider(Provider{
	API: MessagesAPI, KeyOption: "anthropic-api-key", KeyVariable: "ANTHROPIC_API_KEY", KeyHelp: "The API key for Claude Code.",
	defaultURL: anthropicURL, authorize: func(r *http.Request, key string) { r.Header.Set("X-Api-Key", key) },
})

// ClaudeSubscription accepts an OAuth token. It is registered second, so an API key takes precedence.
var ClaudeSubscription = registerProvider(Provider{
	API: MessagesAPI, KeyOption: "claude-code-oauth-token", KeyVariable: "CLAUDE_CODE_OAUTH_TOKEN",
	KeyHelp: "A subscription token for Claude Code, used if there is no API key.", defaultURL: anthropicURL,
	authorize: func(r *http.Request, key string) {
		setBearerToken(r, key)
		if betas := r.Header.Values("Anthropic-Beta"); !strings.Contains(strings.Join(betas, ","), oauthBetaFlag) {
			r.Header.Set("Anthropic-Beta", strings.Join(append(betas, oauthBetaFlag), ","))
		}
	},
})
