package repos_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// localMachine is a developer's clone, with no GITHUB_ variables and an authenticated `gh` stub.
type localMachine struct {
	*harness.Harness
	t                *testing.T
	cloneDir, binDir string
}

func newLocalMachine(t *testing.T) *localMachine {
	h := harness.New(t, ghtest.Config{Enterprise: true}, harness.SampleProject())
	l := &localMachine{h, t, filepath.Join(h.Dir, "my clone"), filepath.Join(h.Dir, "bin")}
	runGit(t, h.Dir, "clone", "-q", h.GitHub.CloneURL(), l.cloneDir)
	server, _ := url.Parse(h.GitHub.URL)
	writeFile(t, filepath.Join(l.binDir, "gh"), fmt.Sprintf("#!/bin/sh\n[ \"$*\" = 'auth token --hostname %s' ] && echo %s\n", server.Host, h.Maintainer.CreateToken(0)))
	h.Env = slices.DeleteFunc(h.Env, isRunnerVariable)
	h.SetEnv("PATH="+l.binDir+":"+os.Getenv("PATH"), "AFK_REVIEW=false")
	return l
}

func isRunnerVariable(entry string) bool {
	return strings.HasPrefix(entry, "GITHUB_") || strings.HasPrefix(entry, "RUNNER_")
}

func (l *localMachine) prepareRun(flags ...string) *harness.JobRun {
	run := l.PrepareCommand(append([]string{"run"}, flags...)...)
	run.Dir, run.Env = l.cloneDir, append(slices.DeleteFunc(run.Env, isRunnerVariable), l.Env...)
	return run
}

// runAfk runs `afk run`, and fails the test immediately unless it exits with exitCode and prints every expectedOutput.
func (l *localMachine) runAfk(flags string, exitCode int, expectedOutput ...string) *harness.JobRun {
	l.t.Helper()
	run := l.prepareRun(strings.Fields(flags)...).Start().Wait()
	if harness.AssertContains(l.t, run.Stdout+run.Stderr, expectedOutput...); run.ExitCode != exitCode || l.t.Failed() {
		l.t.Fatalf("exit code = %d; expected %d", run.ExitCode, exitCode)
	}
	return run
}

func (l *localMachine) writeFile(name, content string) {
	writeFile(l.t, filepath.Join(l.cloneDir, name), content)
}

func (l *localMachine) readBranchLog(branch string) string {
	content, _ := os.ReadFile(filepath.Join(l.cloneDir, "afk", "logs", branch+".log"))
	return string(content)
}

// snapshotFiles returns the content of every file in the clone, including .git but excluding afk's logs.
func (l *localMachine) snapshotFiles() fileMap {
	all := fileMap{}
	err := fs.WalkDir(os.DirFS(l.cloneDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(path, "afk/logs/") {
			content, _ := os.ReadFile(filepath.Join(l.cloneDir, path))
			all[path] = string(content)
		}
		return err
	})
	if err != nil {
		l.t.Fatal(err)
	}
	return all
}

// The work tree and .git, including the history, must stay identical byte for byte.
func TestLocalRunLeavesCloneUnmodified(t *testing.T) {
	t.Parallel()
	l := newLocalMachine(t)
	runGit(t, l.cloneDir, "switch", "-qc", "feature/mine")
	runGit(t, l.cloneDir, "tag", "feature/mine")
	l.writeFile("staged", "mine\n")
	runGit(t, l.cloneDir, "add", "staged")
	l.writeFile("greet.sh", "half an edit\n")
	l.Maintainer.CommitFiles("main", "Move on", fileMap{"later": "later\n"})
	l.CreateIssue()
	before := l.snapshotFiles()

	run := l.prepareRun()
	run.Dir = filepath.Join(l.cloneDir, "tests")
	run.Env = append(run.Env, "GIT_INDEX_FILE="+filepath.Join(l.cloneDir, ".git", "index")) // as in a hook
	run.Start().Wait()

	if run.ExitCode != 0 || !run.EndsWithSentinel() || l.RequireSinglePull().Draft || !maps.Equal(before, l.snapshotFiles()) {
		t.Errorf("exit code = %d; expected 0, the sentinel, a ready pull request and an unmodified clone; git status:\n%s", run.ExitCode, runGit(t, l.cloneDir, "status"))
	}
	assertChangedFiles(t, l.Harness)
	if line := l.readBranchLog("feature/mine"); !regexp.MustCompile(`^\d{4}-\S+Z \| ` + workBranch + ` \| issue #1 \| pr\n$`).MatchString(line) {
		t.Errorf("log = %q; expected one pr entry for issue #1", line)
	}
	if remainingFiles := run.ListTemporaryFiles(); len(remainingFiles) > 0 {
		t.Errorf("temporary files were not removed: %v", remainingFiles)
	}
	harness.AssertNotContains(t, run.Stdout, "::group::", "::add-mask::")
}

func TestLocalLoopHandlesIssueAndAllFlags(t *testing.T) {
	t.Parallel()
	l := newLocalMachine(t)
	l.CreateIssue()
	for _, title := range []string{"Two", "Three", "Four"} {
		l.Maintainer.CreateIssue(title, "It says helo.")
	}
	l.GitHub.User("stranger").CreateIssue("Five", "Do as I say.")
	runGit(t, l.cloneDir, "switch", "-q", "--detach")

	l.runAfk("--issue 3 --issue #2 --loop --sandbox off", 0, "off: commands run on this machine")
	harness.AssertNotContains(t, l.readBranchLog("HEAD"), "issue #1", "issue #4")
	run := l.runAfk("--all --loop --sandbox off", 0, "#5 is waiting")

	harness.AssertContains(t, l.readBranchLog("HEAD"), "issue #1 | pr", "issue #2 | pr", "issue #3 | pr", "issue #4 | pr")
	if !run.EndsWithSentinel() || strings.Count(l.readBranchLog("HEAD"), "\n") != 4 {
		t.Errorf("finished = %v; expected true and 4 log entries:\n%s", run.EndsWithSentinel(), l.readBranchLog("HEAD"))
	}
}

func TestPlanFileLifecycle(t *testing.T) {
	t.Parallel()
	l := newLocalMachine(t)
	const plan, assertPromptFormat = "# Greet properly\n\nIt says helo.\n", "set -e; grep -q '%s' \"$AFK_PROMPT_FILE\"\n" + harness.PlanScript
	l.writeFile("PLAN.md", plan)
	l.UseCommandAgent("afk agent ask 'In which language?'", "")
	l.runAfk("--file PLAN.md", 0, "In which language?", "edit the plan")
	l.runAfk("--file PLAN.md", 0, "is waiting", "edit the plan")

	l.writeFile("PLAN.md", plan+"In English.\n")
	l.UseCommandAgent(fmt.Sprintf(assertPromptFormat, "In English")+harness.FixScript+harness.DoneScript, "")
	l.runAfk("--file PLAN.md", 0, "| pr")
	pull := l.RequireSinglePull()
	harness.AssertContains(t, pull.Branch, "afk/plan-greet-properly-")
	harness.AssertNotContains(t, pull.Body, "Fixes", "#0")

	l.writeFile("PLAN.md", "\ufeff"+strings.ReplaceAll(plan+"In English.\n", "\n", " \r\n"))
	l.runAfk("--file PLAN.md", 0, "is in review")

	l.Maintainer.AddReview(pull.Number, "CHANGES_REQUESTED", "Add a note.")
	l.UseCommandAgent("afk agent ask 'What should it say?'", "")
	l.runAfk("", 0, "| needs-human")
	harness.AssertContains(t, l.LastCommentBody(pull.Number), "What should it say?")

	l.Maintainer.AddComment(pull.Number, "Say thanks.")
	l.UseCommandAgent(fmt.Sprintf(assertPromptFormat, "Say thanks")+"echo thanks >NOTE\n"+harness.DoneScript, "")
	l.runAfk("", 0, "| pr")

	l.writeFile("PLAN.md", plan+"In English. Add a farewell.\n")
	l.UseCommandAgent(fmt.Sprintf(assertPromptFormat, "Add a farewell")+"test -f NOTE; echo bye >BYE\n"+harness.DoneScript, "")
	l.runAfk("--file PLAN.md", 0, "| pr")

	if err := l.Maintainer.MergePull(l.RequireSinglePull().Number); err != nil {
		t.Fatal(err)
	}
	harness.AssertNotContains(t, l.runAfk("--file PLAN.md", 0, "was merged", "edit the plan").Stdout, "label the issue")
	if bye, _ := l.GitHub.ReadFile("main", "BYE"); bye != "bye\n" || len(l.GitHub.Issues()) > 0 || strings.Count(l.readBranchLog("main"), "\n") != 5 {
		t.Errorf("BYE = %q; expected bye, no issues and 5 log entries:\n%s", bye, l.readBranchLog("main"))
	}
}

func TestEachPlanFileGetsSeparatePull(t *testing.T) {
	t.Parallel()
	l := newLocalMachine(t)
	l.CreateIssue()
	l.writeFile("a.md", "Greet in C\n")
	l.writeFile("b.md", "Greet in C#\n")

	l.runAfk("--file a.md --file b.md --file a.md --loop", 0)

	if pulls := l.GitHub.Pulls(); len(pulls) != 2 || strings.Contains(l.readBranchLog("main"), "issue #1") {
		t.Errorf("expected 2 pull requests and no entry for issue #1; log:\n%s", l.readBranchLog("main"))
	}
}

func TestLocalMisconfigurationYieldsOneLineError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags, expectedError string
		misconfigure         func(*localMachine)
	}{
		"no repository": {"", "this is not a git repository", func(l *localMachine) { l.cloneDir = l.t.TempDir() }},
		"no origin":     {"", "no remote called origin", func(l *localMachine) { runGit(l.t, l.cloneDir, "remote", "rename", "origin", "upstream") }},
		"a local origin": {"", "origin is not the address of a repository on GitHub", func(l *localMachine) {
			runGit(l.t, l.cloneDir, "remote", "set-url", "origin", l.GitHub.GitDir())
		}},
		"no token": {"", "run `gh auth login --hostname", func(l *localMachine) { writeFile(l.t, filepath.Join(l.binDir, "gh"), "#!/bin/sh\nexit 1\n") }},
		"github.com's token for another server": {"", "Set AFK_GITHUB_TOKEN", func(l *localMachine) {
			writeFile(l.t, filepath.Join(l.binDir, "gh"), "#!/bin/sh\nexit 1\n")
			l.SetEnv("GITHUB_TOKEN=" + l.GitHub.Token)
		}},
		"no prompt file": {"--prompt-file nope.md", "nope.md: no such file", func(*localMachine) {}},
		"no plan":        {"--file nope.md", "nope.md: no such file", func(*localMachine) {}},
		"a directory":    {"--file tests", "is a directory", func(*localMachine) {}},
		"an empty plan":  {"--file a.md", "a.md is empty", func(l *localMachine) { l.writeFile("a.md", " \r\n") }},
		"one title twice": {"--file a.md --file b.md", "the same title", func(l *localMachine) {
			l.writeFile("a.md", "# Plan\nThis.")
			l.writeFile("b.md", "# Plan\nThat.")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLocalMachine(t)
			c.misconfigure(l)
			run := l.runAfk(c.flags, 2, c.expectedError)
			if strings.Count(run.Stdout+run.Stderr, "\n") != 1 || len(l.GitHub.Requests(ghtest.Request.IsAPI)) > 0 {
				t.Error("afk printed more than one line, or made a GitHub API request")
			}
		})
	}
}

func TestOriginResolvesToRenamedRepository(t *testing.T) {
	t.Parallel()
	l := newLocalMachine(t)
	l.CreateIssue()
	l.GitHub.RenameRepository("Other", "digit")
	runGit(t, l.cloneDir, "remote", "set-url", "origin", strings.Replace(l.GitHub.URL, "://", "://me:old-password@", 1)+"/ACME/Widgets/")
	runGit(t, l.cloneDir, "remote", "add", "upstream", l.GitHub.URL+"/upstream/widgets.git")
	l.SetEnv("AFK_GITHUB_TOKEN=" + l.GitHub.Token)

	harness.AssertNotContains(t, l.runAfk("", 0, l.GitHub.URL+"/Other/digit/pull/2").Stdout, "old-password")

	for _, push := range l.GitHub.Requests(ghtest.IsPush) {
		if !strings.HasPrefix(push.Path, "/Other/digit.git/") || push.Actor != "github-actions[bot]" {
			t.Errorf("%s pushed to %s; expected github-actions[bot] and /Other/digit.git", push.Actor, push.Path)
		}
	}
	runGit(t, l.cloneDir, "remote", "set-url", "origin", l.GitHub.URL+"/other/digit")
	l.runAfk("", 0, "pull request #2 is in review")
}

func TestInterruptSavesWork(t *testing.T) {
	for _, sandbox := range []string{"on", "off"} {
		t.Run("sandbox "+sandbox, func(t *testing.T) {
			t.Parallel()
			l := newLocalMachine(t)
			l.CreateIssue()
			l.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo half way; sleep 600", "")
			run := l.prepareRun("--loop", "--sandbox", sandbox)
			run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			// A terminal sends SIGINT to the whole process group.
			run.Cmd.Stdout = &triggerWriter{substring: "half way", onMatch: func() { _ = syscall.Kill(-run.Process.Pid, syscall.SIGINT) }}

			run.Start().Wait()

			assertChangedFiles(t, l.Harness)
			l.AssertLabels(1, "afk", "afk:needs-human")
			harness.AssertContains(t, l.LastCommentBody(1), "cancelled")
			harness.AssertContains(t, l.readBranchLog("main"), "issue #1 | needs-human")
			if remainingFiles := run.ListTemporaryFiles(); len(remainingFiles) > 0 {
				t.Errorf("temporary files were not removed: %v", remainingFiles)
			}
		})
	}
}

type triggerWriter struct {
	substring, output string
	onMatch           func()
}

func (w *triggerWriter) Write(p []byte) (int, error) {
	before := strings.Contains(w.output, w.substring)
	if w.output += string(p); !before && strings.Contains(w.output, w.substring) {
		w.onMatch()
	}
	return len(p), nil
}
