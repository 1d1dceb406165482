package repos_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const assertHistoryScript = `test "$(git describe --tags --abbrev=0) $(git rev-parse --is-shallow-repository) $(git rev-list --count origin/HEAD)" = 'v1 false 7'`

// TestAgentStartsBeforeHistoryFetchEnds blocks the history fetch until the agent's first model request.
func TestAgentStartsBeforeHistoryFetchEnds(t *testing.T) {
	t.Parallel()
	r := harness.New(t, ghtest.Config{}, buildProject(fileMap{
		".gitignore": "*.log\n", "CLAUDE.md": ghtest.SymlinkPrefix + "guide.md", "guide.md": "BASE-GUIDE\n",
		".claude/settings.json": `{"permissions": {"ask": ["Bash"]}}`,
	}))
	runGit(t, r.GitHub.GitDir(), "tag", "v1", "main")
	for i := range 6 {
		r.Maintainer.CommitFiles("main", "Change", fileMap{"counter": fmt.Sprintln(i)})
	}
	r.CreateIssue()
	realGit, _ := exec.LookPath("git")
	bin := t.TempDir()
	released := filepath.Join(bin, "released")
	writeFile(t, filepath.Join(bin, "git"), fmt.Sprintf("#!/bin/sh\ncase $GIT_DIR in */history) until [ -f %s ]; do sleep 0.05; done; touch %s/fetched; esac\nexec %s \"$@\"\n", released, bin, realGit))
	r.UseAgentCLI("claude", nil, nil)
	script := modeltest.NewRoleScript(fixture.ReviewPromptMarker,
		[]modeltest.Step{modeltest.ShellStep(assertHistoryScript + " && echo a >sample.log && git add -f sample.log && echo WORKER-GUIDE >guide.md\n" + harness.PlanScript + harness.FixScript + harness.DoneScript)},
		[]modeltest.Step{modeltest.ShellStep("grep -q BASE-GUIDE CLAUDE.md && " + harness.ApproveScript)})
	r.StartModel(func(request modeltest.Request) modeltest.Step {
		_ = os.WriteFile(released, nil, 0o644) // on failure, the run times out
		return script(request)
	})
	r.SetEnv("PATH="+bin+":"+os.Getenv("PATH"), "AFK_VERIFY=make test && "+assertHistoryScript+" && git diff --stat origin/main...HEAD")

	r.Run("--timeout=2m").RequireStatus("pr")

	assertChangedFiles(t, r, "guide.md", "sample.log")
	if _, err := os.Stat(filepath.Join(bin, "fetched")); err != nil {
		t.Errorf("the history fetch was not intercepted: %v", err)
	}
}
