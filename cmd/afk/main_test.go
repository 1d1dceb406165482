package main

import (
	"strings"
	"testing"
)

func TestInvalidArgumentsSuggestHelp(t *testing.T) {
	for args, expected := range map[string]string{"log 1 2": "`afk log --help`", "memory serch": "`afk memory --help`", "hook Nothing": ""} {
		var out strings.Builder
		code := executeCommand(t.Context(), processContext{stdout: &out, stderr: &out}, strings.Fields(args))
		if code == 0 || !strings.Contains(out.String(), expected) || strings.Contains(out.String(), "--help") != (expected != "") {
			t.Errorf("afk %s = exit %d, %q; expected a failure with hint %q", args, code, out.String(), expected)
		}
	}
}
