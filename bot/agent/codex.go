package agent

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/afk/afk/bot/model"
)

// Codex is OpenAI's CLI. It ignores a repository's own settings.
func init() {
	specs = append(specs, Spec{
		Name: "codex", APIs: []*model.API{model.ResponsesAPI}, packageFile: "codex-package.json",
		instructionFiles: []string{"AGENTS.md", "AGENTS.override.md"}, protectedPaths: []string{"**/.codex/**"},
		getRelease: getCodexRelease, buildCommand: buildCodexCommand, encodePrompt: func(prompt string) string { return prompt }, parseEvent: parseCodexEvent,
	})
}

const codexVersion = "0.182.0"

func getCodexRelease(platform string) pinnedRelease {
	build := map[string]struct{ target, integrity string }{
		"linux-x64":    {"x86_64-unknown-linux-musl", "sha512-Bdk4xc91y0ovWAvvS47i+C6pMGkvbZbSXz0JjIDIltUTUk7K418p0XMM1xDSbwlRf1UrZAk2fuGA5de1+AYPzQ=="},
		"linux-arm64":  {"aarch64-unknown-linux-musl", "sha512-dzL0gOhme0rCf3h62FJLHMMIdxKME8t41hW6Hmu9oHEgfn/UFPiMYj545V5lAmyk3oensWuHLzJDHmooaHNmoQ=="},
		"darwin-x64":   {"x86_64-apple-darwin", "sha512-dGXe2nzrcs97NoYg5eVgUXAZAvN09kjxHxADiu2ElS4+Gf2Phn7N8Fr0lgluyRoOf18sBeY2nrSAyIbooiWgLQ=="},
		"darwin-arm64": {"aarch64-apple-darwin", "sha512-AElAilgcawCGfwPU5v/17oAR3Ox6iPlfZnSTNgI/GjUWv3wrWHKZrupVU4NNf0TpcjHGnxCJll/TkRwVzqDNMg=="},
	}[platform]
	return pinnedRelease{
		name: "codex", version: codexVersion, executable: "vendor/" + build.target + "/bin/codex",
		packageSpec: "@openai/codex@" + codexVersion + "-" + platform, integrity: build.integrity,
	}
}

func buildCodexCommand(c launchConfig) launchCommand {
	args := []string{
		c.executable, "exec", "--json", "--skip-git-repo-check",
		"--dangerously-bypass-approvals-and-sandbox", // its sandbox cannot nest in afk's
		"--dangerously-bypass-hook-trust",            // otherwise it silently skips afk's hooks
		// Codex warns that -c is deprecated, but model_provider has no flag, and older builds have no other.
		"-c", `model_provider="afk"`,
		"-c", fmt.Sprintf(`model_providers.afk={name="afk",base_url=%q,env_key="OPENAI_API_KEY",wire_api="responses",`+
			`request_max_retries=0,stream_max_retries=5}`, c.modelURL+"/v1"),
		"-c", `web_search="disabled"`, // it would allow egress through the provider's servers
	}
	for _, key := range disabledCodexSettings {
		args = append(args, "-c", key+"=false")
	}
	for _, event := range []string{"SessionStart", "PreToolUse", "Stop"} {
		args = append(args, "-c", fmt.Sprintf(`hooks.%s=[{hooks=[{type="command",command=%q}]}]`, event, formatHookCommand(event)))
	}
	if c.agent.Model != "" {
		args = append(args, "--model="+c.agent.Model)
	}
	if c.conversationID != "" {
		args = append(args, "resume", c.conversationID)
	}
	return launchCommand{append(args, "-"), []string{"OPENAI_API_KEY=" + model.PlaceholderKey}}
}

var disabledCodexSettings = []string{
	// These contact other hosts, or retry model requests without limit.
	"analytics.enabled", "features.plugins", "features.apps", "features.unbounded_connection_retries",
	// A login shell resets PATH, which removes afk and the job's toolchains.
	"allow_login_shell", "features.shell_snapshot",
	// These are useless in an unattended run, and enlarge each request.
	"features.goals", "features.sleep_tool", "features.image_generation", "skills.bundled.enabled",
	"tools.experimental_request_user_input.enabled", "include_collaboration_mode_instructions",
	// Codex uses subagents only on request, but describes them in 8 KB of each request.
	"agents.enabled",
	// The model needs a skill's description to select it.
	"features.omit_skill_descriptions",
}

// codexEvent holds the fields that afk reads from a line of `codex exec --json`.
type codexEvent struct {
	Type, Message string
	ThreadID      string `json:"thread_id"`
	Error         struct{ Message string }
	Item          codexItem
}

type codexItem struct {
	Type, Text, Command, Tool string
	ExitCode                  int `json:"exit_code"`
	Changes                   []struct{ Path, Kind string }
}

func parseCodexEvent(line []byte) outputEvent {
	var e codexEvent
	_ = json.Unmarshal(line, &e) // a field of an unexpected type leaves the others intact
	switch e.Type {
	case "thread.started":
		return outputEvent{conversationID: e.ThreadID}
	case "turn.completed":
		return outputEvent{isResult: true}
	case "turn.failed":
		return outputEvent{isResult: true, errorMessage: cmp.Or(e.Error.Message, "unknown error")}
	case "error":
		return outputEvent{progressLines: []string{"! " + e.Message}}
	case "item.started":
		if e.Item.Type == "command_execution" {
			return outputEvent{progressLines: []string{"$ " + e.Item.Command}}
		}
	case "item.completed":
		return e.Item.convertToEvent()
	}
	return outputEvent{}
}

func (item codexItem) convertToEvent() outputEvent {
	var out outputEvent
	switch {
	case item.Type == "agent_message":
		out.progressLines = []string{item.Text}
	case item.ExitCode != 0:
		out.progressLines = []string{fmt.Sprintf("! Exit code %d", item.ExitCode)}
	case item.Tool != "":
		out.progressLines = []string{item.Tool}
	}
	for _, change := range item.Changes {
		out.progressLines = append(out.progressLines, change.Kind+" "+change.Path)
	}
	return out
}
