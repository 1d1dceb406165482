// Package validation_test tests that afk marks a pull request ready only after its own validation passes.
package validation_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

const (
	workBranch        = "afk/1-fix-the-greeting"
	breakTestScript   = "echo 'echo hello' >greet.sh\n"
	remediationPrompt = "afk cannot publish your work as it is"
)

type fileMap map[string]string

func (f fileMap) mergeWith(extraFiles fileMap) fileMap {
	all := maps.Clone(f)
	maps.Copy(all, extraFiles)
	return all
}

func (f fileMap) buildWriteScript() string {
	var script strings.Builder
	for path, content := range f {
		fmt.Fprintf(&script, "mkdir -p \"$(dirname %s)\"\ncat >%[1]s <<'END'\n%sEND\n", path, content)
	}
	return script.String()
}

func newParallelHarness(t *testing.T, project fileMap, agentScript string, env ...string) *harness.Harness {
	t.Helper()
	t.Parallel()
	return newIssueHarness(t, project, agentScript, env...)
}

func newIssueHarness(t *testing.T, project fileMap, agentScript string, env ...string) *harness.Harness {
	t.Helper()
	h := harness.New(t, ghtest.Config{}, project)
	h.UseCommandAgent(agentScript, harness.ApproveScript)
	h.SetEnv(env...)
	h.CreateIssue()
	return h
}

func branchOnPrompt(substring, then, otherwise string) string {
	return fmt.Sprintf("if grep -qF '%s' \"$AFK_PROMPT_FILE\"; then\n%s\nelse\n%s\nfi\n", substring, then, otherwise)
}

const printPromptScript = "cat \"$AFK_PROMPT_FILE\"\n"

func buildPlanCommand(approach string) string {
	return fmt.Sprintf("afk agent plan --goal 'Greet properly' --criterion 'It says hello' --approach %q --task 'Edit greet.sh'\n", approach)
}

// startAllowedServer starts a loopback server. It returns the option that lets the sandbox reach it, and a command that calls it.
func startAllowedServer(t testing.TB, handler http.HandlerFunc) (option, call string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, _ := url.Parse(server.URL)
	return "AFK_ALLOW_PORTS=" + address.Port(), "curl -fsS --noproxy '*' " + server.URL
}

func assertFileContains(t *testing.T, h *harness.Harness, path, part string) {
	t.Helper()
	content, err := h.GitHub.ReadFile(workBranch, path)
	if err != nil || !strings.Contains(content, part) {
		t.Errorf("%s on the work branch = %q, %v; expected it to contain %q", path, content, err, part)
	}
}

func assertNoPull(t *testing.T, h *harness.Harness) {
	t.Helper()
	if pulls := h.GitHub.Pulls(); len(pulls) > 0 {
		t.Errorf("unexpected pull request: %s", pulls[0].Body)
	}
}

func getDraftPullBody(t *testing.T, h *harness.Harness) string {
	t.Helper()
	if !h.RequireSinglePull().Draft {
		t.Error("the pull request is ready; expected a draft")
	}
	return h.RequireSinglePull().Body
}

func getReadyPullBody(t *testing.T, h *harness.Harness) string {
	t.Helper()
	if h.RequireSinglePull().Draft {
		t.Error("the pull request is a draft; expected ready")
	}
	return h.RequireSinglePull().Body
}
