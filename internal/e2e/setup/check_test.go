package setup_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const workflowWithChecks = `on: {pull_request: {branches: [main]}}
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: make test
      - run: no-such-linter --check
      - run: docker build .
`

// runCheck runs `afk check` in the clone's tests directory, and checks that it makes no request and leaves the clone unchanged.
func (c *localClone) runCheck(exitCode int, flags ...string) *harness.JobRun {
	c.t.Helper()
	c.SetEnv("GITHUB_TOKEN=")
	before := c.readAllFiles()
	run := c.PrepareCommand(append([]string{"check"}, flags...)...)
	run.Dir = filepath.Join(c.dir, "tests")
	assertEqual(c.t, run.Start().Wait().ExitCode, exitCode)
	assertEqual(c.t, c.readAllFiles(), before)
	assertEqual(c.t, len(c.GitHub.Requests()), 0)
	if remainingFiles := run.ListTemporaryFiles(); len(remainingFiles) > 0 {
		c.t.Errorf("temporary files were not removed: %v", remainingFiles)
	}
	return run
}

// readAllFiles includes the files in .git.
func (c *localClone) readAllFiles() fileMap {
	files := fileMap{}
	requireNoError(c.t, filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestCheckValidatesWorkingTree(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, buildProject(fileMap{".github/workflows/ci.yml": workflowWithChecks, ".husky/commit-msg": "false\n"}))
	c.runCommand("sh", "-c", harness.FixScript)

	var report render.CheckReport
	requireNoError(t, json.Unmarshal([]byte(c.runCheck(0, "--json", "--base", "HEAD~0").Stdout), &report))

	assertEqual(t, []any{report.Verdict, report.ChangedFileCount, report.NewTests, len(report.Checks), len(report.LeftToCI)},
		[]any{render.VerdictReady, 2, "fail-without-change", 1, 2})
}

func TestCheckReportsFailuresAndRejectedFiles(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, harness.SampleProject())
	c.runCommand("sh", "-c", `printf '%s\n' 'printf "\033]0;title\007broken\n" >&2' >greet.sh; touch locked.txt`)

	stdout := c.runCheck(1, "--protected-paths", "locked.txt").Stdout

	harness.AssertContains(t, stdout, "2 files changed against origin/main", "broken", "Not ready", "rejects `locked.txt`", "fails with this change")
	harness.AssertNotContains(t, stdout, "\x1b]", "\a")
}

func TestCheckFallsBackAfterInvalidWorkflow(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, buildProject(fileMap{".github/workflows/ci.yml": "on: pull_request\njobs:\n\ttest:\n"}))
	harness.AssertContains(t, c.runCheck(0).Stdout, "no change against origin/main", ".github/workflows/ci.yml:3: ", "make -B test: passed")
}

func TestCheckExitsWith2IfItCannotRun(t *testing.T) {
	t.Parallel()
	c := newLocalClone(t, harness.SampleProject())
	for expected, flags := range map[string][]string{
		"no commit named missing": {"--base", "missing"}, "setup failed": {"--setup", "false"}, "map the service": {"--allow-ports", "80"},
	} {
		run := c.runCheck(2, append(flags, "--json")...)
		harness.AssertContains(t, run.Stderr, expected)
		assertEqual(t, run.Stdout, "")
	}
	c.runCommand("rm", "-rf", ".git")
	harness.AssertContains(t, c.runCheck(2).Stderr, "not in a git work tree")
}

func TestDoctorListsStepsLeftToCI(t *testing.T) {
	t.Parallel()
	r := harness.New(t, ghtest.Config{}, buildProject(fileMap{".github/workflows/ci.yml": workflowWithChecks}))
	harness.AssertContains(t, runDoctor(t, r)["Checks"], "ok ", "- `make test`", "it needs Docker", "not installed. Install it in a step before afk.")
}
