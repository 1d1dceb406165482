package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/policy"
)

const maxHookInputBytes = 8 << 20

// HandleHook handles one hook event in the JSON format that Claude Code and Codex share.
// The working directory in execContext is taken from the event.
func HandleHook(event string, stdin io.Reader, stdout io.Writer, send rpc.Sender, execContext policy.ExecutionContext) error {
	switch event {
	case "SessionStart":
		_, err := send(rpc.Call{Started: true})
		return err
	case "PreToolUse":
		subject, violation := CheckToolCall(stdin, execContext)
		if violation == nil {
			return nil
		}
		// The call is denied even if the denial cannot be reported to afk.
		_, _ = send(rpc.Call{Denial: &rpc.Denial{Subject: subject, Reason: violation.Error()}})
		return json.NewEncoder(stdout).Encode(map[string]any{"hookSpecificOutput": map[string]string{
			"hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": violation.Error(),
		}})
	case "Stop":
		reason, err := send(rpc.Call{Stopping: true})
		if err != nil || reason == "" {
			return err
		}
		return json.NewEncoder(stdout).Encode(map[string]string{"decision": "block", "reason": reason})
	}
	return fmt.Errorf("unknown hook event %q; use SessionStart, PreToolUse or Stop", event)
}

// CheckToolCall reads a tool call from stdin, and returns its subject and its policy violation, if any.
func CheckToolCall(stdin io.Reader, execContext policy.ExecutionContext) (subject string, violation error) {
	var event struct {
		Cwd   string          `json:"cwd"`
		Tool  string          `json:"tool_name"`
		Input json.RawMessage `json:"tool_input"` // the schema depends on the tool
	}
	var input struct {
		Command  string `json:"command"`
		FilePath string `json:"file_path"`
		Path     string `json:"path"`
	}
	if err := json.NewDecoder(io.LimitReader(stdin, maxHookInputBytes)).Decode(&event); err != nil {
		return "a tool call", wrapDecodeError(err)
	}
	if !slices.Contains([]string{"Bash", "Read", "Edit", "Grep"}, event.Tool) {
		return "", nil
	}
	if err := json.Unmarshal(event.Input, &input); err != nil {
		return event.Tool, wrapDecodeError(err)
	}
	execContext.Cwd = cmp.Or(event.Cwd, execContext.Root)
	if event.Tool == "Bash" {
		return input.Command, policy.CheckShellCommand(input.Command, execContext)
	}
	path := cmp.Or(input.FilePath, input.Path, ".")
	return event.Tool + " " + path, policy.CheckFileRead(path, execContext)
}

func wrapDecodeError(err error) error {
	return fmt.Errorf("afk could not read this tool call (%w); keep each call under %d MiB", err, maxHookInputBytes>>20)
}
