package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/policy"
)

func TestPreToolUseHookDeniesPolicyViolations(t *testing.T) {
	for _, c := range []struct{ input, denial string }{
		{`{"tool_name":"Bash","tool_input":{"command":"go test ./..."}}`, ""},
		{`{"tool_name":"Bash","tool_input":{"command":"git -C . push"}}`, "git -C . push: "},
		{`{"tool_name":"Read","tool_input":{"file_path":"/repo/.env"}}`, "Read /repo/.env: "},
		{`{"tool_name":"Read","tool_input":{"file_path":"/repo/.env.example"}}`, ""},
		{`{"tool_name":"Grep","tool_input":{"path":"secrets/key"}}`, "Grep secrets/key: "},
		{`{"tool_name":"Bash","cwd":"/repo/src","tool_input":{"command":"cat secrets/key.go"}}`, ""},
		{`{"tool_name":"Bash","cwd":"/repo/src","tool_input":{"command":"cat ../secrets/key"}}`, "cat ../secrets/key: "},
		{`{"tool_name":"apply_patch","tool_input":{"command":"git push"}}`, ""},
		{`{"tool_name":"mcp__db__query","tool_input":{"path":[1]}}`, ""},
		{`{"tool_name":"Bash","tool_input":{"command":["git","push"]}}`, "could not read"},
		{`{"tool_name":"Bash","tool_input":{"command":"` + strings.Repeat("x", maxHookInputBytes) + `"}}`, "under 8 MiB"},
	} {
		var denial string
		var out strings.Builder
		send := func(c rpc.Call) (string, error) {
			denial = c.Denial.Subject + ": " + c.Denial.Reason
			return "", errors.New("connection refused")
		}
		if err := HandleHook("PreToolUse", strings.NewReader(c.input), &out, send, policy.ExecutionContext{Root: "/repo", Home: "/home/agent"}); err != nil {
			t.Fatal(err)
		}
		denied := strings.Contains(out.String(), `"permissionDecision":"deny"`)
		if denied != (c.denial != "") || denied != (denial != "") || !strings.Contains(denial, c.denial) {
			t.Errorf("%.100s: printed %q and recorded %q; expected denial %q", c.input, out.String(), denial, c.denial)
		}
	}
}

func TestStopHookBlocksOnlyWithReason(t *testing.T) {
	for reason, expected := range map[string]string{"": "", "go on": `{"decision":"block","reason":"go on"}` + "\n"} {
		var out strings.Builder
		err := HandleHook("Stop", strings.NewReader("{}"), &out, func(rpc.Call) (string, error) { return reason, nil }, policy.ExecutionContext{})
		if err != nil || out.String() != expected {
			t.Errorf("HandleHook(Stop) = %q, %v; expected %q", out.String(), err, expected)
		}
	}
}

func FuzzHandleHookPrintsValidJSON(f *testing.F) {
	for _, input := range []string{`{"tool_name":"Bash","cwd":"x","tool_input":{"command":"git push"}}`, `{"tool_name":"Read","tool_input":{"file_path":"~/.e*"}}`, "null", ""} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var out bytes.Buffer
		err := HandleHook("PreToolUse", strings.NewReader(input), &out, func(rpc.Call) (string, error) { return "", nil }, policy.ExecutionContext{Root: "/repo"})
		if err != nil || out.Len() > 0 && !json.Valid(out.Bytes()) {
			t.Errorf("HandleHook(%q) = %q, %v; expected valid JSON or no output", input, &out, err)
		}
	})
}
