package modeltest

import "strings"

// Step is one scripted model response.
type Step struct {
	Text        string         // the response text, alone or before a tool call; or the error message
	Command     string         // a shell command to run, through the CLI's own shell tool
	Tool        string         // the name of another tool to call
	ToolInput   map[string]any // the input for Tool
	Code        string         // JavaScript for Codex's exec tool, the only tool that its default model has
	Status      int            // an HTTP status to fail with
	RetryAfter  string         // the Retry-After header for Status
	RateLimited bool           // fail mid-stream, as OpenAI does at its tokens-per-minute limit
	Usage       Usage          // default: one input token per 4 request bytes, and 50 output tokens
}

// Usage is the token counts that a response reports. Input excludes cached tokens.
type Usage struct{ Input, Output, CacheRead, CacheWrite int }

// ShellStep returns a Step that runs command.
func ShellStep(command string) Step { return Step{Command: command} }

// ToolStep returns a Step that calls the CLI's tool name with input.
func ToolStep(name string, input map[string]any) Step { return Step{Tool: name, ToolInput: input} }

// TextStep returns a Step with only text, which ends the CLI's turn.
func TextStep(text string) Step { return Step{Text: text} }

// ErrorStep returns a Step that responds with an HTTP error.
func ErrorStep(status int, message string) Step { return Step{Status: status, Text: message} }

// NewScript returns a script that responds to each conversation with steps, then with "Finished.".
func NewScript(steps ...Step) func(Request) Step {
	return func(r Request) Step {
		if r.TurnIndex < len(steps) {
			return steps[r.TurnIndex]
		}
		return TextStep("Finished.")
	}
}

// NewRoleScript returns a script with fixed steps for each role. The model cannot read
// $AFK_ROLE, so a conversation is a review if its prompt contains reviewMarker.
func NewRoleScript(reviewMarker string, work, review []Step) func(Request) Step {
	return func(r Request) Step {
		if strings.Contains(r.Prompt, reviewMarker) {
			return NewScript(review...)(r)
		}
		return NewScript(work...)(r)
	}
}
