package main

import (
	"strings"
	"testing"
)

func TestHookAppliesPolicyRelativeToCheckout(t *testing.T) {
	var stdout, stderr strings.Builder
	stdin := strings.NewReader(`{"cwd":"/repo/src","tool_name":"Read","tool_input":{"file_path":"/repo/secrets/key"}}`)
	p := processContext{stdin: stdin, stdout: &stdout, stderr: &stderr, environ: []string{"AFK_CHECKOUT=/repo"}, dir: "/repo/src"}
	if code := executeCommand(t.Context(), p, []string{"hook", "PreToolUse"}); code != 0 || !strings.Contains(stdout.String(), `"deny"`) {
		t.Errorf("afk hook PreToolUse = exit %d, %q, %q; expected 0 and a denial", code, stdout.String(), stderr.String())
	}
}

func TestStopHookFailureExitsWithOne(t *testing.T) {
	var out strings.Builder
	p := processContext{stdin: strings.NewReader("{}"), stdout: &out, stderr: &out, environ: []string{"AFK_SOCKET=" + t.TempDir() + "/gone"}}
	if code := executeCommand(t.Context(), p, []string{"hook", "Stop"}); code != 1 {
		t.Errorf("afk hook Stop = exit %d, %q; expected 1", code, out.String())
	}
}
