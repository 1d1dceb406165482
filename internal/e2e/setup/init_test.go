// Package setup_test tests afk init, afk doctor, the help text and terminal output.
package setup_test

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

type localClone struct {
	*harness.Harness
	t   *testing.T
	dir string
}

func newLocalClone(t *testing.T, files map[string]string) *localClone {
	c := &localClone{harness.New(t, ghtest.Config{}, files), t, t.TempDir()}
	c.SetEnv("GITHUB_ACTIONS=", "AFK_AGENT=", "AFK_AGENT_COMMAND=")
	c.runCommand("git", "clone", "-q", c.GitHub.GitDir(), ".")
	return c
}

func (c *localClone) runCommand(name string, args ...string) {
	c.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = c.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

func (c *localClone) runInit(exitCode int, flags ...string) *harness.JobRun {
	c.t.Helper()
	run := c.PrepareCommand(append([]string{"init"}, flags...)...)
	run.Dir = c.dir
	if run.Start().Wait().ExitCode != exitCode {
		c.t.Fatalf("exit code = %d; expected %d", run.ExitCode, exitCode)
	}
	return run
}

func (c *localClone) readWorkflow() string {
	content, _ := os.ReadFile(filepath.Join(c.dir, workflow.Path)) // a missing file reads as empty
	return string(content)
}

func (c *localClone) writeWorkflow(content string) {
	requireNoError(c.t, os.WriteFile(filepath.Join(c.dir, workflow.Path), []byte(content), 0o644))
}

type workflowStep struct {
	Uses, Run string
	Dir       string `yaml:"working-directory"`
	With      map[string]string
}

type parsedWorkflow struct {
	On struct {
		CI struct{ Workflows, Branches []string } `yaml:"workflow_run"`
	}
	Jobs struct {
		Afk struct{ Steps []workflowStep }
	}
}

// lintAndParseWorkflow runs actionlint on the workflow, and returns it with each step's version pin removed.
func (c *localClone) lintAndParseWorkflow() (w parsedWorkflow) {
	c.t.Helper()
	c.runCommand(filepath.Join(testenv.ModuleRoot(), ".tools", "bin", "actionlint"), workflow.Path)
	requireNoError(c.t, yaml.Unmarshal([]byte(c.readWorkflow()), &w))
	for i, s := range w.Jobs.Afk.Steps {
		name, pin, _ := strings.Cut(s.Uses, "@")
		if strings.HasPrefix(name, "actions/") && !regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(pin) {
			c.t.Errorf("%s is not pinned by commit", s.Uses)
		}
		w.Jobs.Afk.Steps[i].Uses = name
	}
	return w
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, got, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Errorf("-expected +got:\n%s", diff)
	}
}

type fileMap = map[string]string

func buildProject(extraFiles fileMap) fileMap {
	all := harness.SampleProject()
	maps.Copy(all, extraFiles)
	return all
}

var afkStep = workflowStep{Uses: "afk/afk", With: fileMap{"anthropic-api-key": "${{ secrets.ANTHROPIC_API_KEY }}", "loop": "true"}}

func TestInitIsIdempotent(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, harness.SampleProject())
	rootDir := c.dir
	c.dir = filepath.Join(rootDir, "tests")

	first := c.runInit(0)

	c.dir = rootDir
	harness.AssertContains(t, first.Stdout, "Wrote .github/workflows/afk.yml", "gh secret set ANTHROPIC_API_KEY", "Allow GitHub Actions to create and approve pull requests", "afk doctor")
	assertEqual(t, c.lintAndParseWorkflow().Jobs.Afk.Steps, []workflowStep{afkStep})
	harness.AssertContains(t, c.readWorkflow(), "afk@main\n")
	harness.AssertContains(t, first.Stdout, "not a release", "@main")
	harness.AssertNotContains(t, c.readWorkflow(), "workflow_run:")
	var names []string
	for _, label := range c.GitHub.Labels() {
		if names = append(names, label.Name); label.Description == "" || len(label.Color) != 6 {
			t.Errorf("label %+v lacks a description or color", label)
		}
	}
	assertEqual(t, names, []string{"afk", "afk:working", "afk:review", "afk:needs-human", "afk:failed"})

	saved, writes := strings.ReplaceAll(c.readWorkflow(), "\n", "\r\n"), len(c.GitHub.Requests(ghtest.IsWrite))
	c.writeWorkflow(saved) // as git checks it out on Windows
	harness.AssertContains(t, c.runInit(0).Stdout, "is up to date", "The labels already exist")
	assertEqual(t, c.readWorkflow(), saved)
	assertEqual(t, len(c.GitHub.Requests(ghtest.IsWrite)), writes)
}

func TestInitOverwritesOnlyWithForce(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, harness.SampleProject())
	c.Maintainer.CreateIssue("An issue", "", "AFK")
	existingLabel := c.GitHub.Labels()[0]
	printed := c.runInit(0, "--print").Stdout
	assertEqual(t, c.readWorkflow(), "")
	assertEqual(t, len(c.GitHub.Requests()), 0)

	c.runInit(0)
	assertEqual(t, c.readWorkflow(), printed)
	assertEqual(t, c.GitHub.Labels()[0], existingLabel)
	assertEqual(t, len(c.GitHub.Labels()), 5)

	c.writeWorkflow(printed + "          close: pr\n")
	harness.AssertContains(t, c.runInit(1).Stderr, "left unchanged", "--force")
	harness.AssertContains(t, c.readWorkflow(), "close: pr")
	c.runInit(0, "--force")
	assertEqual(t, c.readWorkflow(), printed)

	c.runCommand("mv", workflow.Path, ".github/workflows/agent.yaml")
	harness.AssertContains(t, c.runInit(1).Stderr, "agent.yaml already runs afk")
	assertEqual(t, c.readWorkflow(), "")

	c.runCommand("ln", "-s", "../../greet.sh", workflow.Path)
	c.runInit(1)
	c.runInit(0, "--force")
	c.runCommand("git", "diff", "--exit-code", "greet.sh")
}

func TestInitWritesWorkflowWhenLabelCreationFails(t *testing.T) {
	t.Parallel()
	for cause, injectFault := range map[string]func(*localClone){
		"no GitHub token": func(c *localClone) { c.SetEnv("GITHUB_TOKEN=") },
		"issues: write": func(c *localClone) {
			c.GitHub.FailRequests(ghtest.IsWrite, ghtest.Unlimited, ghtest.RESTError(http.StatusForbidden, "Resource not accessible by integration"))
		},
	} {
		c := newLocalClone(t, harness.SampleProject())
		injectFault(c)
		harness.AssertContains(t, c.runInit(0).Stdout, "Wrote", "The labels were not created", cause, "`afk init` again")
		assertEqual(t, c.lintAndParseWorkflow().Jobs.Afk.Steps, []workflowStep{afkStep})
	}
}

const workflowWithToolchains = `on: {pull_request: {branches: [main]}}
jobs:
  test:
    runs-on: ubuntu-latest
    strategy: {matrix: {node: [26]}}
    services: {cache: {image: "redis:8"}, database: {image: postgres}}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v2
        with: {node-version: "${{ matrix.node }}", cache: npm, token: "${{ secrets.PAT }}"}
      - run: |
          sudo apt-get update
          sudo apt-get install -y libvips-dev
      - uses: golangci/golangci-lint-action@v9
        with: {version: v2.16}
      - uses: raven-actions/actionlint@v2
      - run: npm test
`

func TestInitAddsToolchainSteps(t *testing.T) {
	t.Parallel()
	checkout := workflowStep{Uses: "actions/checkout", With: fileMap{"ref": "${{ github.event.repository.default_branch }}", "persist-credentials": "false"}}
	const manifest = `{"scripts": {"test": "node --test"}}`
	for name, c := range map[string]struct {
		files    fileMap
		expected []workflowStep
	}{
		"go": {fileMap{"go.mod": "module m\r\n\r\ngo 1.25\r\n", "a_test.go": ""},
			[]workflowStep{checkout, {Uses: "actions/setup-go", With: fileMap{"go-version-file": "go.mod", "cache": "false"}}}},
		"node with no pin": {fileMap{"package.json": manifest, "pnpm-lock.yaml": ""}, nil},
		"node in a subdirectory": {fileMap{"web: #1/package.json": manifest, "web: #1/.nvmrc": "22\n"},
			[]workflowStep{checkout, {Uses: "actions/setup-node", With: fileMap{"node-version-file": "web: #1/.nvmrc", "package-manager-cache": "false"}}}},
		"uv": {fileMap{"pyproject.toml": "[project]\nname = 'p'\n", "uv.lock": "", "test_a.py": ""}, []workflowStep{{Run: "pipx install uv"}}},
		"python and pre-commit": {fileMap{"requirements.txt": "", "test_a.py": "", ".python-version": "3.13\n", ".pre-commit-config.yaml": "repos: []\n"},
			[]workflowStep{checkout, {Uses: "actions/setup-python", With: fileMap{"python-version-file": ".python-version"}}, {Run: "pipx install pre-commit"}}},
		"rust": {fileMap{"Cargo.toml": "", "rust-toolchain.toml": ""}, []workflowStep{checkout, {Run: "rustup toolchain install", Dir: "."}}},
		"java": {fileMap{"pom.xml": "", ".tool-versions": "java temurin-21\n"},
			[]workflowStep{checkout, {Uses: "actions/setup-java", With: fileMap{"java-version-file": ".tool-versions", "distribution": "temurin"}}}},
		"steps from CI": {fileMap{"package.json": manifest, ".nvmrc": "22\n", ".github/workflows/ci.yml": workflowWithToolchains}, []workflowStep{
			{Uses: "actions/setup-node", With: fileMap{"node-version": "26", "package-manager-cache": "false"}},
			{Run: "sudo apt-get update\nsudo apt-get install -y libvips-dev\n"},
			{Uses: "golangci/golangci-lint-action", With: fileMap{"version": "v2.16", "install-only": "true", "skip-cache": "true"}},
			{Run: `GOTOOLCHAIN=auto GOBIN="$HOME/.local/bin" go install github.com/rhysd/actionlint/cmd/actionlint@latest`},
			{Run: "command -v redis-server || { sudo apt-get update && sudo apt-get install -y redis-server; }"},
		}},
		"java beside other pins": {fileMap{"pom.xml": "", ".tool-versions": "go 1.24\n"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clone := newLocalClone(t, c.files)
			clone.runInit(0)
			assertEqual(t, clone.lintAndParseWorkflow().Jobs.Afk.Steps, append(c.expected, afkStep))
		})
	}
}

func TestInitTriggersOnWorkflowsThatRunOnWorkBranches(t *testing.T) {
	t.Parallel()
	all := fileMap{}
	for name, content := range (fileMap{
		"a.yml":      "\ufeffname: CI\r\non: [push, pull_request]\r\n",
		"b.yaml":     "on: push\n",
		"c.yml":      "name: 'C++ [x]: \"it''s\" #1'\non: {pull_request: {branches: [main]}}\n",
		"d.yml":      "name: \"${{ secrets.X }}\\njobs: {}\"\non: {push: {branches: ['**']}}\n",
		"e.yml":      "name: 2024\non: {push: {branches-ignore: [main]}}\n",
		"again.yml":  "name: CI\non: pull_request\n",
		"deploy.yml": "name: Deploy\non: {push: {branches: [main]}}\n",
		"tags.yml":   "name: Release\non: {push: {tags: ['v*']}}\n",
		"not.yml":    "name: Not afk's\non: {push: {branches: ['**', '!afk/**']}}\n",
		"night.yml":  "name: Nightly\non: {schedule: [{cron: '0 0 * * *'}]}\n",
		"broken.yml": "name: [\n",
		"old/f.yml":  "name: Old\non: push\n",
	}) {
		all[".github/workflows/"+name] = content
	}
	c := newLocalClone(t, buildProject(all))

	harness.AssertContains(t, c.runInit(0).Stdout, "A workflow is invalid (.github/workflows/broken.yml:")

	ci := c.lintAndParseWorkflow().On.CI
	assertEqual(t, ci.Workflows, []string{"CI", ".github/workflows/b.yaml", `C\+\+ \[x\]: "it's" #1`, "* secrets.X }}*jobs: {}", "2024"})
	assertEqual(t, ci.Branches, []string{"afk/**"})
}

func TestInitAppliesOptions(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, harness.SampleProject())
	c.Maintainer.CommitFiles("1.10", "Use Go", fileMap{"go.mod": "module m\ngo 1.25\n", ".github/workflows/go.yml": "name: Go\non: pull_request\n"})
	harness.AssertContains(t, c.runInit(2, "--base", "1.10").Stderr, "no branch 1.10")
	c.runCommand("git", "fetch", "-q")

	run := c.runInit(0, "--base", "1.10", "--label", "for/bot", "--agent", "Codex", "--app", "--runs-on", "self-hosted")

	w := c.lintAndParseWorkflow()
	steps := w.Jobs.Afk.Steps
	assertEqual(t, w.On.CI.Workflows, []string{"Go"})
	assertEqual(t, steps[0].With, fileMap{"ref": "1.10", "persist-credentials": "false"})
	assertEqual(t, steps[2].With, fileMap{
		"openai-api-key": "${{ secrets.OPENAI_API_KEY }}", "app-id": "${{ vars.AFK_APP_ID }}", "app-private-key": "${{ secrets.AFK_APP_PRIVATE_KEY }}",
		"label": "for/bot", "base": "1.10", "agent": "codex", "loop": "true",
	})
	harness.AssertContains(t, c.readWorkflow(), `base: "1.10"`, "label.name == 'for/bot'", "runs-on: self-hosted")
	harness.AssertContains(t, run.Stdout, "OPENAI_API_KEY", "AFK_APP_PRIVATE_KEY")
	harness.AssertNotContains(t, run.Stdout, "Allow GitHub Actions", "ANTHROPIC")
	assertEqual(t, c.GitHub.Labels()[0].Name, "for/bot")
}

func TestInitEscapesExpressionsInNames(t *testing.T) {
	t.Parallel()
	const name = "${{secrets.X}}'"
	c := newLocalClone(t, fileMap{name + "/go.mod": "module m\ngo 1.25\n"})

	c.runInit(0, "--label", name)

	steps := c.lintAndParseWorkflow().Jobs.Afk.Steps
	assertEqual(t, steps[1].With["go-version-file"], `${{ fromJSON('"$\u007b\u007bsecrets.X\u007d\u007d\u0027/go.mod"') }}`)
	harness.AssertNotContains(t, c.readWorkflow(), "{{secrets")
}

func TestInitReportsInvalidInput(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, fileMap{"package.json": "{"})
	harness.AssertContains(t, c.runInit(2, "--agent", "clod").Stderr, "option agent")
	harness.AssertContains(t, c.runInit(2, "--agent", "command").Stderr, "agent-command")
	harness.AssertContains(t, c.runInit(2, "--verify", "echo 'a").Stderr, "option verify")
	assertEqual(t, c.readWorkflow(), "")
	harness.AssertContains(t, c.runInit(0).Stdout, "package.json is not valid")

	c = newLocalClone(t, nil)
	harness.AssertContains(t, c.runInit(0).Stdout, "found no checks")
	c.lintAndParseWorkflow()

	c.dir = t.TempDir()
	harness.AssertContains(t, c.runInit(2).Stderr, "not a git repository")
}

func TestGettingStartedGuideMatchesInitOutput(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, fileMap{"go.mod": "module m\ngo 1.25\n", ".github/workflows/ci.yml": "name: CI\non: pull_request\n"})
	lines := slices.Collect(strings.Lines(c.runInit(0, "--print").Stdout))
	harness.AssertContains(t, string(readProjectFile(t, "docs/getting-started.md")), strings.Join(lines[2:], ""))
}
