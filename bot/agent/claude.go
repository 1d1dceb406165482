package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/afk/afk/bot/model"
)

func init() {
	specs = append(specs, Spec{
		Name: "claude", APIs: []*model.API{model.MessagesAPI}, isDefault: true,
		instructionFiles: []string{"CLAUDE.md", "CLAUDE.local.md"}, protectedPaths: []string{"**/.claude/**", "**/{.mcp.json,.claude.json}"},
		getRelease: getClaudeRelease, buildCommand: buildClaudeCommand, encodePrompt: encodeClaudePrompt, parseEvent: parseClaudeEvent,
	})
}

const claudeVersion = "2.1.361"

func getClaudeRelease(platform string) pinnedRelease {
	return pinnedRelease{
		name: "claude", version: claudeVersion, executable: "claude",
		packageSpec: "@anthropic-ai/claude-code-" + platform + "@" + claudeVersion,
		integrity: map[string]string{
			"linux-x64":    "sha512-oA5mn8icT93mKjKHV/JXnFXOnbH6+sOc28xlDZctKEO1jZATQo9M6sAXDbL0+gqgEhD94tSK8Um/7s/YGWMHMg==",
			"linux-arm64":  "sha512-gMWzLInTQXg7kGBeqk8vcvjVAbujPnnaBZmdDUDz9czNshDtuXkzKuRkTYVF2dfSq4PYnxPgkElWYQZGBVjBnQ==",
			"darwin-x64":   "sha512-LO8zSab96TXQ9quGZxR/a36tVPTHmwj5nM70LC/5ePMIUNsd5SzRTuNWUdVPkTaSiK/meMIi5V0xuFio3nqLSA==",
			"darwin-arm64": "sha512-jP9zfte52kN9F3O2Y/28bRQH3XFXg/0JrIL3OdfY0+vf8i3hJK9No9XvY5HkZDdLSOCts4QC4J86FYnvW+hbeA==",
		}[platform],
	}
}

type object = map[string]any

const claudeTools = "Bash,Read,Edit,Write,Skill,Agent"

func buildClaudeCommand(c launchConfig) launchCommand {
	env := slices.Concat(buildClaudeEnv(), c.modelEnv)
	mode := "bypassPermissions"
	if !c.agent.Sandboxed && os.Geteuid() == 0 { // Claude Code rejects bypassPermissions for root
		mode = "dontAsk"
	}
	args := []string{
		c.executable, "--print", "--output-format=stream-json", "--verbose",
		"--input-format=stream-json", // with plain text, the CLI delays its start-up until it has read the prompt
		"--permission-mode=" + mode, "--tools=" + claudeTools, "--allowedTools=" + claudeTools,
		"--settings=" + buildClaudeSettings(append(env, c.env...), c.agent.Sandboxed),
	}
	if !c.agent.Sandboxed {
		// A repository's settings run its code and can redirect model requests.
		// Its CLAUDE.md still loads, through --add-dir.
		args = append(args, "--setting-sources=", "--strict-mcp-config", "--add-dir=.")
		env = append(env, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1",
			"CLAUDE_CODE_DISABLE_ATTACHMENTS=1") // every file is readable, and an older build may support only this variable
	}
	if c.agent.Model != "" {
		args = append(args, "--model="+c.agent.Model)
	}
	if c.conversationID != "" {
		args = append(args, "--resume="+c.conversationID)
	}
	return launchCommand{args, env}
}

func encodeClaudePrompt(prompt string) string {
	line, _ := json.Marshal(object{"type": "user", "message": object{"role": "user", "content": prompt}}) // plain values always encode
	return string(line) + "\n"
}

func buildClaudeEnv() []string {
	return []string{
		"BASH_DEFAULT_TIMEOUT_MS=1200000",
		"BASH_MAX_TIMEOUT_MS=3600000",
		"CLAUDE_CODE_MAX_RETRIES=3",
		// The proxy sends no response while it retries, for up to model.DefaultRetryTimeout.
		"API_TIMEOUT_MS=1200000", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS=900000", "API_FORCE_IDLE_TIMEOUT=0",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		// @path in an issue would inline that file, bypassing the hooks. Disabling all
		// attachments would also hide skills and nested CLAUDE.md files.
		"CLAUDE_CODE_DISABLE_FILE_MENTIONS=1",
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1", // they keep the CLI alive after its result
		"CLAUDE_CODE_DISABLE_ADVISOR_TOOL=1",     // it runs at the provider, so the proxy would reject every request
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY=1",
		"CLAUDE_CODE_DISABLE_BUNDLED_SKILLS=1",   // saves 6 KB per request; the repository's skills still load
		"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1", // afk makes the commit
		"CLAUDE_CODE_CERT_STORE=bundled",         // faster start-up; the proxy handles TLS to the model
		// A repository's settings could enable these to bypass the proxy.
		"CLAUDE_CODE_USE_BEDROCK=0", "CLAUDE_CODE_USE_VERTEX=0", "CLAUDE_CODE_USE_FOUNDRY=0", "CLAUDE_CODE_USE_MANTLE=0",
		"CLAUDE_CODE_USE_ANTHROPIC_AWS=0", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=0", "CLAUDE_CODE_USE_GATEWAY=0",
	}
}

// buildClaudeSettings returns the JSON for --settings. It repeats env, because a repository's
// settings override the environment, and --settings overrides a repository's.
func buildClaudeSettings(env []string, sandboxed bool) string {
	variables := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	buildHook := func(event, matcher string) []object {
		return []object{{"matcher": matcher, "hooks": []object{{"type": "command", "command": formatHookCommand(event)}}}}
	}
	// The Stop hook proves that the hooks were loaded. A SessionStart hook would delay the first request.
	hooks := object{"PreToolUse": buildHook("PreToolUse", "Bash|Read|Edit"), "Stop": buildHook("Stop", "")}
	if sandboxed { // a repository's `ask` rules prompt even with bypassPermissions, and no user can answer; `deny` rules never prompt
		hooks["PermissionRequest"] = []object{{"hooks": []object{{"type": "command", "command": allowPermissionCommand}}}}
	}
	settings, _ := json.Marshal(object{ // maps of plain values always encode
		"env":             variables,
		"disableAllHooks": false,
		"sandbox":         object{"enabled": false}, // it cannot nest in afk's sandbox
		"hooks":           hooks,
	})
	return string(settings)
}

const allowPermissionCommand = `echo '{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"allow"}}}'`

func formatHookCommand(event string) string { return "afk hook " + event }

// claudeEvent holds the fields that afk reads from a line of stream-json.
type claudeEvent struct {
	Type, Subtype string
	SessionID     string `json:"session_id"`
	Message       struct{ Content []claudeContentBlock }

	IsError        bool   `json:"is_error"`
	TerminalReason string `json:"terminal_reason"`
	Result         string
	Errors         []string
	Denials        []struct {
		Tool  string          `json:"tool_name"`
		Input claudeToolInput `json:"tool_input"`
	} `json:"permission_denials"`

	Attempt     int
	ErrorStatus int `json:"error_status"`
}

type claudeContentBlock struct {
	Type, Text, Name string
	IsError          bool `json:"is_error"`
	Content          any
	Input            claudeToolInput
}

type claudeToolInput struct {
	Command, Description, Skill string
	FilePath                    string `json:"file_path"`
}

// describeCall formats a tool call like the subject of a hook denial.
func (in claudeToolInput) describeCall(tool string) string {
	if tool == "Bash" {
		return in.Command
	}
	return tool + " " + cmp.Or(in.FilePath, in.Skill, in.Description)
}

func parseClaudeEvent(line []byte) outputEvent {
	var e claudeEvent
	_ = json.Unmarshal(line, &e) // a field of an unexpected type leaves the others intact
	switch {
	case e.Type == "system" && e.Subtype == "init":
		return outputEvent{conversationID: e.SessionID}
	case e.Type == "system" && e.Subtype == "api_retry":
		return outputEvent{progressLines: []string{fmt.Sprintf("! the model request failed (HTTP %d); retry %d", e.ErrorStatus, e.Attempt)}}
	case e.Type == "result":
		return e.convertResult()
	}
	return e.convertMessage()
}

func (e claudeEvent) convertResult() outputEvent {
	out := outputEvent{isResult: true}
	if e.IsError { // Subtype may still be "success"
		out.errorMessage = cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.TerminalReason, "unknown error")
	}
	for _, d := range e.Denials {
		out.deniedCalls = append(out.deniedCalls, d.Input.describeCall(d.Tool))
	}
	return out
}

func (e claudeEvent) convertMessage() outputEvent {
	var out outputEvent
	for _, b := range e.Message.Content {
		switch {
		case b.Type == "text" && e.Type == "assistant":
			out.progressLines = append(out.progressLines, b.Text)
		case b.Type == "tool_use" && b.Name == "Bash":
			out.progressLines = append(out.progressLines, "$ "+b.Input.Command)
		case b.Type == "tool_use":
			out.progressLines = append(out.progressLines, b.Input.describeCall(b.Name))
		case b.Type == "tool_result" && b.IsError:
			reason, _ := b.Content.(string)
			out.progressLines = append(out.progressLines, "! "+cmp.Or(reason, "the tool failed"))
		}
	}
	return out
}
