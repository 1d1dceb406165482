package repos_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestUnusualFileNamesAndTypesAreCommitted(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, buildProject(fileMap{
		".gitattributes": "* text=auto\n", "old\nline": "a\n", "caf\xe9": "a\n", "-rf": "a\n", `"quoted" \ *`: "a\n", ":(top)magic": "a\n", "left\talone\r": "a\r\n",
		"was-file": "a\n", "was-dir/a": "a\n", "was-link": ghtest.SymlinkPrefix + "greet.sh", "gains-x": "a\n", "loses-x": "#!/bin/sh\n",
	}))
	h.CreateIssue()
	setAgentScript(h, `for f in old?line caf* ./-rf *quoted* :*; do echo b >>"$f"; done; touch left*
		echo b >"$(printf 'new\nline \377')"; echo b >./--help; mkfifo pipe
		rm -r was-file was-dir was-link; mkdir was-file; echo b | tee was-file/a was-dir was-link
		chmod +x gains-x; chmod -x loses-x
		mkdir locked; echo b | tee locked/a unreadable; chmod 000 locked unreadable`)

	h.Run().RequireStatus("pr")

	assertChangedFiles(t, h, "old\nline", "caf\xe9", "-rf", `"quoted" \ *`, ":(top)magic", "new\nline \xff", "--help",
		"was-file", "was-file/a", "was-dir", "was-dir/a", "was-link", "gains-x", "loses-x", "locked/a", "unreadable")
	harness.AssertContains(t, runGit(t, h.GitHub.GitDir(), "diff", "--summary", "main", workBranch), "100644 => 100755 gains-x", "100755 => 100644 loses-x", "120000 => 100644 was-link")
}

func TestOversizedFileIsExcludedWithoutReading(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, buildProject(fileMap{".gitignore": "*.ignored\n", "grows": "a\n"}))
	h.CreateIssue()
	setAgentScript(h, "mkdir data; truncate -s 100G 'data/é [1].bin' grows big.ignored")

	h.Run("--timeout=30s").RequireStatus("needs-human")

	assertChangedFiles(t, h)
	harness.AssertContains(t, h.LastCommentBody(1), "[1].bin", "grows", "over 128 MiB")
	harness.AssertNotContains(t, h.LastCommentBody(1), "big.ignored")
}

func TestNamedPipeDoesNotHangRun(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	h.CreateIssue()
	setAgentScript(h, "mkfifo .gitignore")

	h.Run("--timeout=8s").RequireStatus("failed")

	harness.AssertContains(t, h.LastCommentBody(1), "could not capture the files", "named pipe")
}

func TestAttributesDoNotChangeUnmodifiedFiles(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, buildProject(fileMap{
		"a/.gitattributes": "*.txt text\n*.bat text eol=crlf\n*.c ident\n*.enc filter=crypt\n*.ps1 working-tree-encoding=UTF-16LE\n",
		"a/crlf.txt":       "committed with\r\nCRLF\r\n", "a/mixed.bat": "one\r\ntwo\n", "a/edited.bat": "one\n",
		"a/id.c": "$Id: expanded elsewhere $\n", "a/key.enc": "cipher\n", "a/run.ps1": "hello\n",
	}))
	h.CreateIssue()
	setAgentScript(h, `test "$(cat a/edited.bat a/run.ps1 | wc -c)" = 17; printf 'two\r\n' >>a/edited.bat; touch -d tomorrow a/*`)

	h.Run().RequireStatus("pr")

	assertChangedFiles(t, h, "a/edited.bat")
	if got, _ := h.GitHub.ReadFile(workBranch, "a/edited.bat"); got != "one\ntwo\n" {
		t.Errorf("edited.bat was committed as %q; expected LF line endings", got)
	}
}

func TestChangesToGitDirectoryAreIgnored(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"deleted":   "rm -rf .git",
		"corrupted": "for f in HEAD index config packed-refs objects/info/alternates; do echo junk >.git/$f; done",
		"hidden":    "git update-index --skip-worktree greet.sh; mkdir -p .git/info; echo '*' >.git/info/exclude",
		"with hooks and filters": `printf '#!/bin/sh\ntouch %s/sprung\n' "$PWD" >.git/trap; chmod +x .git/trap; mkdir -p .git/hooks .git/info
			for hook in post-index-change pre-commit pre-push reference-transaction; do cp .git/trap .git/hooks/$hook; done
			echo '* filter=trap' >.git/info/attributes
			for where in --local --global; do git config $where core.fsmonitor "$PWD/.git/trap"; git config $where filter.trap.clean "$PWD/.git/trap"; done`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, harness.SampleProject())
			h.CreateIssue()
			setAgentScript(h, script)
			h.Run().RequireStatus("pr")
			assertChangedFiles(t, h)
		})
	}
}

func TestNestedRepositoryIsExcludedAndReported(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	h.CreateIssue()
	setAgentScript(h, `for d in unborn cloned; do git init -q $d; echo a >$d/a; done
		git -C cloned add a; git -C cloned -c user.name=A -c user.email=a@example.com commit -qm A`)

	h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, h.LastCommentBody(1), "unborn/", "cloned", "remove its .git")
	assertChangedFiles(t, h)
}

func TestBranchNamedAfkIsReportedAsRefConflict(t *testing.T) {
	t.Parallel()
	t.Run("as the base branch, it stops afk before the agent runs", func(t *testing.T) {
		t.Parallel()
		h := harness.New(t, ghtest.Config{DefaultBranch: "afk"}, harness.SampleProject())
		h.CreateIssue()
		setAgentScript(h, "echo the agent ran")
		harness.AssertNotContains(t, h.Run().RequireStatus("error").Stdout, "the agent ran")
		harness.AssertContains(t, h.LastCommentBody(1), "Rename that branch")
	})
	t.Run("as another branch, it blocks the push until deleted", func(t *testing.T) {
		t.Parallel()
		h := harness.New(t, ghtest.Config{}, harness.SampleProject())
		h.Maintainer.SetBranch("afk", "main")
		h.CreateIssue()
		setAgentScript(h, "echo kept >kept")
		h.Run().RequireStatus("error")
		harness.AssertContains(t, h.LastCommentBody(1), "Rename that branch")

		h.Maintainer.DeleteBranch("afk")
		setAgentScript(h, "")
		h.Run().RequireStatus("pr")
		assertChangedFiles(t, h, "kept")
	})
}

// TestRunHandlesLargeRepository uses 3,000 files, or AFK_TEST_FILES if that is larger.
func TestRunHandlesLargeRepository(t *testing.T) {
	t.Parallel()
	n, _ := strconv.Atoi(os.Getenv("AFK_TEST_FILES"))
	extraFiles := fileMap{".gitattributes": "* text=auto\n"}
	for i := range max(n, 3000) {
		extraFiles[fmt.Sprintf("services/s%d/part%d/file%d.txt", i/1000, i/10%100, i)] = strings.Repeat(fmt.Sprintln("line of file", i), 50)
	}
	h := harness.New(t, ghtest.Config{}, buildProject(extraFiles))
	h.CreateIssue()
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo more >>services/s2/part0/file2000.txt; rm services/s0/part0/file0.txt\n"+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	assertChangedFiles(t, h, "services/s0/part0/file0.txt", "services/s2/part0/file2000.txt")
}

func TestPlainRepositoryRunsNoLFSOrSubmoduleCommands(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	h.CreateIssue()
	setAgentScript(h, "")
	realGit, _ := exec.LookPath("git")
	bin := t.TempDir()
	writeFile(t, filepath.Join(bin, "git"), "#!/bin/sh\necho \"$1\" >>"+bin+"/calls\nexec "+realGit+" \"$@\"\n")
	writeFile(t, filepath.Join(bin, "git-lfs"), "#!/bin/sh\necho lfs >>"+bin+"/calls\n")
	h.SetEnv("PATH="+bin+":"+os.Getenv("PATH"), "AFK_SANDBOX=off")

	h.Run().RequireStatus("pr")

	calls, _ := os.ReadFile(filepath.Join(bin, "calls"))
	harness.AssertContains(t, string(calls), "fetch\n", "push\n")
	harness.AssertNotContains(t, string(calls), "lfs\n", "config\n", "submodule\n")
}
