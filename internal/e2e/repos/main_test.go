// Package repos_test tests afk on a local machine, and on repositories with Git LFS, submodules and unusual files.
package repos_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

type fileMap = map[string]string

const workBranch = "afk/1-fix-the-greeting"

func buildProject(extraFiles fileMap) fileMap {
	all := harness.SampleProject()
	maps.Copy(all, extraFiles)
	return all
}

func setAgentScript(h *harness.Harness, script string) {
	h.UseCommandAgent("set -ex\n"+harness.PlanScript+script+"\n"+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	h.SetEnv("AFK_MAX_ATTEMPTS=1", "AFK_MAX_REMEDIATIONS=0", "AFK_REVIEW=false")
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_OPTIONAL_LOCKS=0"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, out)
	}
	return string(out)
}

// assertChangedFiles checks which files the work branch changes in addition to those of harness.FixScript.
func assertChangedFiles(t *testing.T, h *harness.Harness, expected ...string) {
	t.Helper()
	out := runGit(t, h.GitHub.GitDir(), "diff", "-z", "--no-renames", "--name-only", "main..."+workBranch)
	expected = slices.Sorted(slices.Values(append(expected, "greet.sh", "tests/hello_test.sh")))
	if got := strings.Split(strings.TrimSuffix(out, "\x00"), "\x00"); !slices.Equal(got, expected) {
		t.Errorf("changed files = %q; expected %q", got, expected)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func isLFSRequest(r ghtest.Request) bool { return r.Kind == ghtest.LFS }

func assertSingleCredential(t *testing.T, h *harness.Harness) {
	t.Helper()
	for _, request := range h.GitHub.Requests() {
		if len(request.Header.Values("Authorization")) != 1 || request.Actor != "github-actions[bot]" {
			t.Errorf("%s: actor = %q, %d Authorization headers; expected github-actions[bot], 1", request, request.Actor, len(request.Header.Values("Authorization")))
		}
	}
}
