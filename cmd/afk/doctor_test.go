package main

import (
	"strings"
	"testing"
)

func TestDoctorReportsMissingFileWithoutRepository(t *testing.T) {
	var out strings.Builder
	p := processContext{stdout: &out, stderr: &out, dir: t.TempDir(), environ: []string{"GITHUB_REPOSITORY=nameless", "AFK_SANDBOX=off", "AFK_AGENT_PATH=missing"}}
	if code := executeCommand(t.Context(), p, []string{"doctor", "--prompt-file", "missing.md"}); code != 1 || !strings.Contains(out.String(), "option prompt-file") {
		t.Errorf("afk doctor = exit %d; expected 1 and a prompt-file error in:\n%s", code, &out)
	}
}
