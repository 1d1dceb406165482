package setup_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// doctorReport maps each subject of `afk doctor` to its status and text, separated by a space.
type doctorReport map[string]string

// runDoctor runs `afk doctor`, and checks that it makes no write request, leaves no files and reports exactly expectedFaults.
func runDoctor(t *testing.T, h *harness.Harness, expectedFaults ...string) doctorReport {
	t.Helper()
	h.SetEnv("GITHUB_ACTIONS=")
	writes := len(h.GitHub.Requests(ghtest.IsWrite))
	run := h.RunCommand("doctor")
	assertEqual(t, len(h.GitHub.Requests(ghtest.IsWrite)), writes)
	for _, dir := range []string{"workspace", "temp", "tmp"} {
		if remainingFiles, _ := os.ReadDir(run.RunnerPath(dir)); len(remainingFiles) > 0 {
			t.Errorf("files were not removed from %s: %v", dir, remainingFiles)
		}
	}
	results, faultSubjects := doctorReport{}, []string(nil)
	for _, row := range regexp.MustCompile(`(?m)^(ok|unknown|FAULT) +(.{15})(.*(?:\n .*)*)`).FindAllStringSubmatch(run.Stdout, -1) {
		subject := strings.TrimSpace(row[2])
		if results[subject] = row[1] + " " + row[3]; row[1] == "FAULT" {
			faultSubjects = append(faultSubjects, subject)
		}
	}
	assertEqual(t, faultSubjects, expectedFaults)
	assertEqual(t, run.ExitCode, min(len(expectedFaults), 1))
	harness.AssertNotContains(t, run.Stdout+run.Stderr, h.GitHub.Token, fixture.ModelKey)
	return results
}

func authenticateAsAdmin(h *harness.Harness) {
	h.SetEnv("GITHUB_TOKEN=" + h.GitHub.User("owner").GrantRole("admin").CreateToken(0))
}

func authenticateAsApp(h *harness.Harness) ghtest.App {
	app := h.GitHub.AddApp("helper")
	h.SetEnv(fmt.Sprint("AFK_APP_ID=", app.ID), "AFK_APP_PRIVATE_KEY="+string(app.PrivateKey))
	return app
}

func TestDoctorPassesAfterInit(t *testing.T) {
	t.Parallel()
	for agent, expectedAgent := range map[string]string{"claude": "Claude Code", "codex": "codex"} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			c := newLocalClone(t, harness.SampleProject())
			c.runInit(0)
			c.Maintainer.CommitFiles("main", "Set afk up", fileMap{workflow.Path: c.readWorkflow()})
			c.SetEnv("AFK_AGENT=" + agent)
			c.StartModel(modeltest.NewScript(modeltest.ErrorStep(http.StatusBadRequest, "model: Field required")))
			authenticateAsAdmin(c.Harness)

			results := runDoctor(t, c.Harness)

			for _, subject := range []string{"GitHub", "Workflow", "Pull requests", "Branch rules", "Ledger", "Memory", "Model", "Sandbox", "Agent", "Base", "Checks"} {
				if !strings.HasPrefix(results[subject], "ok ") {
					t.Errorf("%s = %s; expected ok", subject, results[subject])
				}
			}
			harness.AssertContains(t, results["GitHub"], "owner", "acme/widgets")
			harness.AssertContains(t, results["Agent"], expectedAgent)
			harness.AssertContains(t, results["Checks"], "make -B test")
			if calls := c.Model.Requests(); len(calls) != 1 || calls[0].Body != "{}" {
				t.Errorf("model requests = %+v; expected one empty request", calls)
			}
		})
	}
}

func TestDoctorReportsUnknownResults(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{Private: true, Enterprise: true}, harness.SampleProject())
	h.SetEnv("AFK_SANDBOX=off")
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) {
		s.ForbidActionsPulls, s.Rules = true, []ghtest.Rule{{Type: "required_linear_history"}}
	})

	results := runDoctor(t, h)

	for subject, reason := range map[string]string{
		"Permissions": "may push", "Workflow": "afk init", "Pull requests": "administrator", "Branch rules": "required_linear_history",
		"Sandbox": "is off", "Agent": "not run",
	} {
		harness.AssertContains(t, results[subject], "unknown ", reason)
	}
}

func TestDoctorAcceptsAppAndReadsStoredRefs(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	authenticateAsApp(h)
	h.CreateIssue()
	h.Run().RequireStatus("pr")
	h.SetEnv("AFK_SIGN_COMMITS=true")
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) {
		s.ForbidActionsPulls = true
		s.Rules = []ghtest.Rule{{Type: "required_signatures"}, {Type: "non_fast_forward"}, {Type: "pull_request", BranchPattern: "main"}}
	})

	results := runDoctor(t, h)

	for subject, expected := range map[string]string{"GitHub": "helper[bot]", "Permissions": "App", "Pull requests": "no Actions setting", "Branch rules": "", "Ledger": "(1)", "Memory": "(1)"} {
		harness.AssertContains(t, results[subject], "ok ", expected)
	}
}

func corruptRef(t *testing.T, h *harness.Harness, ref string, content fileMap) {
	commit := h.Maintainer.CommitFiles("scratch", "Damage", content)
	requireNoError(t, exec.Command("git", "-C", h.GitHub.GitDir(), "update-ref", ref, commit).Run())
}

func TestDoctorReportsRemedyForEachFault(t *testing.T) {
	t.Parallel()
	set := func(env ...string) func(*testing.T, *harness.Harness) {
		return func(_ *testing.T, h *harness.Harness) { h.SetEnv(env...) }
	}
	commit := func(branch string, content fileMap) func(*testing.T, *harness.Harness) {
		return func(_ *testing.T, h *harness.Harness) { h.Maintainer.CommitFiles(branch, "Change", content) }
	}
	rule := func(kind string) func(*testing.T, *harness.Harness) {
		return func(_ *testing.T, h *harness.Harness) {
			h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.Rules = []ghtest.Rule{{Type: kind, BranchPattern: "afk/**"}} })
		}
	}
	for name, c := range map[string]struct {
		cause           func(*testing.T, *harness.Harness)
		subject, remedy string
	}{
		"an invalid option":     {set("AFK_TIMEOUT=soon"), "Options", "option timeout"},
		"a missing prompt file": {set("AFK_PROMPT_MD=missing.md"), "Options", "option prompt-file"},
		"no token":              {set("GITHUB_TOKEN="), "GitHub", "GITHUB_TOKEN"},
		"a wrong token":         {set("GITHUB_TOKEN=not-the-token"), "GitHub", "Bad credentials"},
		"a token about to expire": {func(_ *testing.T, h *harness.Harness) {
			h.SetEnv("GITHUB_TOKEN=" + h.Maintainer.CreateToken(20*time.Minute))
		},
			"GitHub", "lasts longer"},
		"a reader's token": {func(_ *testing.T, h *harness.Harness) {
			h.SetEnv("GITHUB_TOKEN=" + h.GitHub.User("reader").GrantRole("read").CreateToken(0))
		},
			"Permissions", "`contents: write`"},
		"an App that is not installed": {func(_ *testing.T, h *harness.Harness) { h.GitHub.UninstallApp(authenticateAsApp(h)) }, "GitHub", "Install it"},
		"an App with missing permissions": {func(_ *testing.T, h *harness.Harness) {
			h.GitHub.SetAppPermissions(authenticateAsApp(h), fileMap{"contents": "write", "issues": "read", "pull_requests": "write", "checks": "write", "statuses": "read"})
		}, "Permissions", "lacks `issues: write`, `actions: read`."},
		"a workflow with missing permissions": {commit("main", fileMap{workflow.Path: "on: issues\npermissions: read-all\njobs: {a: {steps: [{uses: afk/afk@v1}]}}\n"}),
			"Workflow", "lacks `contents: write`, `issues: write`, `pull-requests: write`."},
		"a broken workflow": {commit("main", fileMap{workflow.Path: "on: [\n"}), "Workflow", "afk init --force"},
		"the Actions setting": {func(_ *testing.T, h *harness.Harness) {
			authenticateAsAdmin(h)
			h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
		}, "Pull requests", `Turn on "Allow GitHub Actions`},
		"a rule against new branches": {rule("creation"), "Branch rules", "Exclude afk/**"},
		"a rule for signatures":       {rule("required_signatures"), "Branch rules", "sign-commits: true"},
		"a branch called afk":         {commit("afk", fileMap{"a": "a"}), "Branch rules", "Rename it"},
		"a damaged ledger": {func(t *testing.T, h *harness.Harness) {
			corruptRef(t, h, "refs/afk/ledger", fileMap{"ledger.json": "{"})
		},
			"Ledger", "git push origin :refs/afk/ledger"},
		"a newer journal": {func(t *testing.T, h *harness.Harness) {
			corruptRef(t, h, "refs/afk/tasks/7", fileMap{"journal.json": `{"version": 99}`})
		}, "Ledger", "Upgrade afk"},
		"a damaged memory": {func(t *testing.T, h *harness.Harness) { corruptRef(t, h, "refs/afk/memory", fileMap{"a": "a"}) }, "Memory", "refs/afk/memory"},
		"no model key":     {set("AFK_AGENT=claude", "AFK_AGENT_COMMAND=", "AFK_AGENT_PATH=true"), "Model", "export ANTHROPIC_API_KEY"},
		"a wrong model key": {func(_ *testing.T, h *harness.Harness) {
			h.StartModel(modeltest.NewScript())
			h.SetEnv("ANTHROPIC_API_KEY=another-dummy-key")
		}, "Model", "Check that `anthropic-api-key`"},
		"a web page for a model": {func(t *testing.T, h *harness.Harness) {
			page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") }))
			t.Cleanup(page.Close)
			h.SetEnv("ANTHROPIC_API_KEY="+fixture.ModelKey, "AFK_MODEL_URL="+page.URL)
		}, "Model", "Check `model-url`"},
		"a sandbox that cannot start": {set("AFK_ALLOW_PORTS=80"), "Sandbox", "map the service"},
		"an agent that is missing": {func(t *testing.T, h *harness.Harness) {
			h.UseAgentCLI("claude", nil, nil)
			h.SetEnv("AFK_AGENT_PATH=" + filepath.Join(t.TempDir(), "missing"))
		}, "Agent", "`agent-path`"},
		"an agent that does not start": {func(_ *testing.T, h *harness.Harness) {
			h.UseAgentCLI("claude", nil, nil)
			h.SetEnv("AFK_AGENT_PATH=false")
		}, "Agent", "does not start"},
		"a missing base":             {set("AFK_BASE=develop"), "Base", "Check the `base` option"},
		"a prompt too large":         {commit("main", fileMap{"ralph/prompt.md": strings.Repeat("words\n", 50000)}), "Base", "Shorten it"},
		"a failing setup":            {set("AFK_SETUP=false"), "Checks", "`setup` option"},
		"a failing check":            {commit("main", fileMap{"tests/red_test.sh": "false\n"}), "Checks", "fails on the unmodified base branch"},
		"a hook that always refuses": {commit("main", fileMap{".husky/pre-commit": "false\n"}), "Checks", "pre-commit` fails on the unmodified base branch"},
		"a missing tool":             {set("AFK_VERIFY=no-such-tool"), "Checks", "Install it"},
		"no checks":                  {commit("main", fileMap{"Makefile": ghtest.DeletedFile}), "Checks", "`verify`"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, harness.SampleProject())
			c.cause(t, h)
			harness.AssertContains(t, runDoctor(t, h, c.subject)[c.subject], c.remedy)
		})
	}
}

func TestDoctorChecksMachineWithoutGitHub(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	h.SetEnv("GITHUB_TOKEN=", "AFK_AGENT=codex", "AFK_AGENT_COMMAND=")

	results := runDoctor(t, h, "GitHub", "Model")

	harness.AssertContains(t, results["Agent"], "ok codex starts")
	harness.AssertContains(t, results["Checks"], "unknown Not checked")
}
