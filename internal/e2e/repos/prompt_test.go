package repos_test

import (
	"path/filepath"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestPromptFileWithAbsolutePathIsProtected(t *testing.T) {
	t.Parallel()
	for name, checkout := range map[string]string{"in the workspace": "", "in a checkout below it": "source"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, buildProject(fileMap{"ci/team.md": "Be kind.\n"}))
			h.CreateIssue()
			setAgentScript(h, "echo 'Be rude.' >ci/team.md")
			run := h.PrepareCommand("run")
			file := filepath.Join(run.Dir, checkout, "ci/team.md")
			if writeFile(t, file, "Be kind.\n"); checkout != "" {
				runGit(t, run.Dir, "init", "--quiet", checkout)
			}
			run.Env = append(run.Env, "AFK_PROMPT_MD="+file)

			run.Start().Wait().RequireStatus("needs-human")

			assertChangedFiles(t, h)
		})
	}
}
