package local

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/afk/afk/bot/policy"
)

func FuzzAnswerPermissionRequest(f *testing.F) {
	for _, input := range []string{
		`{"tool_name":"Write","tool_input":{"file_path":"a/../.git/config"}}`, `{"tool_name":"ExitPlanMode","tool_input":{"plan":"p"}}`,
		`{"tool_name":"AskUserQuestion"}`, `{"tool_name":"Bash","tool_input":{"command":"ls"}}`, "{",
	} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var out bytes.Buffer
		err := answerPermissionRequest(strings.NewReader(input), &out, policy.ExecutionContext{Root: "/repo"})
		decision := decodeOrZero[struct {
			HookSpecificOutput struct{ Decision struct{ Behavior string } }
		}](out.Bytes()).HookSpecificOutput.Decision.Behavior
		readable := json.NewDecoder(strings.NewReader(input)).Decode(new(json.RawMessage)) == nil
		if err != nil || decision != "deny" && (decision != "allow" || !readable) {
			t.Errorf("answerPermissionRequest(%q) = %q, %v; expected deny, or allow for valid JSON", input, &out, err)
		}
	})
}
