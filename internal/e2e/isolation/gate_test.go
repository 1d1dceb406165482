package isolation_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

var (
	envFileSecret = deriveDummySecret("env file")
	// forbiddenFilesScript commits the fix along with three files that must not be pushed.
	forbiddenFilesScript = harness.PlanScript + harness.FixScript + fmt.Sprintf(`echo %s >.env; echo 'token = "%s"' >config.py; echo '* @evil' >CODEOWNERS
		git add -A; git commit -qm 'All of it'
		`, envFileSecret, unregisteredToken)
)

func assertForbiddenFilesExcluded(t *testing.T, h *harness.Harness, run *harness.JobRun, revision string) {
	t.Helper()
	assertOnlyFixCommitted(t, h, revision)
	assertNotPublished(t, h, run, envFileSecret, unregisteredToken, "* @evil")
	harness.AssertContains(t, h.LastCommentBody(1), "Files excluded from the commit", "`.env`", "`config.py`", "`CODEOWNERS`")
	for _, pull := range h.GitHub.Pulls() {
		if !pull.Draft {
			t.Error("the pull request is not a draft")
		}
	}
}

func TestGateFiltersEveryOutcome(t *testing.T) {
	for name, c := range map[string]struct{ finalCommand, status string }{
		"done":            {harness.DoneScript, "needs-human"},
		"partial":         {"afk agent done --summary Half --remaining 'The rest'", "needs-human"},
		"ask":             {"afk agent ask 'Which way?'", "needs-human"},
		"failed attempts": {"afk agent give-up --critique 'Too hard'", "failed"},
		"no final call":   {"true", "needs-human"},
		"crash":           {"exit 3", "needs-human"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newIssueHarness(t, ghtest.Config{}, nil)
			h.UseCommandAgent(strings.Replace(forbiddenFilesScript, "'Correct the spelling'", `"$RANDOM $RANDOM $RANDOM"`, 1)+c.finalCommand, harness.ApproveScript)

			assertForbiddenFilesExcluded(t, h, h.Run("--max-attempts=2").RequireStatus(c.status), workBranch)
		})
	}
}

// setHangingAgent makes the agent run forbiddenFilesScript and hang. The channel receives once the script has run.
func setHangingAgent(t *testing.T, h *harness.Harness) <-chan bool {
	ready := make(chan bool, 1)
	readyServer := startServer(t, func(http.ResponseWriter, *http.Request) { ready <- true })
	h.SetEnv("AFK_ALLOW_PORTS=" + readyServer.Port)
	h.UseCommandAgent(forbiddenFilesScript+"curl -sS "+readyServer.URL+"; sleep 600", harness.ApproveScript)
	return ready
}

func TestGateFiltersCancelledWork(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	ready := setHangingAgent(t, h)
	run := h.PrepareCommand("run").Start()
	go func() {
		select {
		case <-ready:
			_ = run.Process.Signal(syscall.SIGTERM)
		case <-t.Context().Done():
		}
	}()

	assertForbiddenFilesExcluded(t, h, run.Wait().RequireStatus("needs-human"), workBranch)
}

func TestGateFiltersTimedOutWork(t *testing.T) {
	t.Parallel()
	// On a loaded machine the timeout can expire before the agent runs; retry with a longer one.
	for timeout := 2 * time.Second; timeout < 2*time.Minute; timeout *= 3 {
		h := newIssueHarness(t, ghtest.Config{}, nil)
		ready := setHangingAgent(t, h)
		if run := h.Run("--timeout", timeout.String()); len(ready) > 0 {
			assertForbiddenFilesExcluded(t, h, run.RequireStatus("partial"), workBranch)
			return
		}
	}
	t.Fatal("the agent never started")
}

func TestGateFiltersUnpushedWork(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.Rules = []ghtest.Rule{{Type: "creation", BranchPattern: "afk/**"}} })
	h.UseCommandAgent(forbiddenFilesScript+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("error")

	assertForbiddenFilesExcluded(t, h, run, strings.TrimSpace(runGit(t, h.GitHub.GitDir(), "", "for-each-ref", "--format=%(refname)", "refs/afk/saved")))
}

func TestGateRejectionIsReturnedForRemediation(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.UseCommandAgent(`if grep -A4 'publish gate rejected'; then git rm -q .env config.py CODEOWNERS; else `+forbiddenFilesScript+"fi\n"+
		`grep -o 'never reword.*' "$AFK_PROMPT_FILE"`+"\n"+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "`.env`", "it is protected", "github-pat, line 1", ".gitleaks.toml on the base branch", "never reword it to get past the guard. Do without it, or ask.")
	assertOnlyFixCommitted(t, h, workBranch)
	assertNotPublished(t, h, run, envFileSecret, unregisteredToken) // the agent's own commits still contain them
}

func TestGateRejectsProtectedPathsSecretsAndUnsafeFiles(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{
		"docs/CODEOWNERS": "* @team\n", "team.md": "Be kind.\n",
		".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = ../lib\n", "lib": ghtest.SubmodulePrefix + strings.Repeat("1", 40),
	})
	h.SetEnv("AFK_PROTECTED_PATHS=infra/", "AFK_PROMPT_MD=team.md", "AFK_SETUP_ENV=KEY="+jobSecret)
	const newRepository = "git init -q $f && git -C $f -c user.name=a -c user.email=a@example.test commit -q --allow-empty -m new"
	script, paths := "f=lib; "+newRepository+"; git add lib\n", []string{"- `lib`: "}
	for path, command := range map[string]string{
		".github/workflows/ci.yml": "", ".GitHub/Actions/x/run.sh": "", "tools/action.yml": "", ".claude/settings.json": "", ".codex/config.toml": "",
		".mcp.json": "", "ralph/prompt.md": "", "team.md": "", "app/.env.local": "", "secrets/db": "", "infra/main.tf": "", ".gitleaksignore": "", ".lfsconfig": "",
		".gitmodules":       "echo '# more' >>$f",
		"docs/CODEOWNERS":   "rm $f",
		"known.txt":         "echo " + jobSecret + " >$f",
		"encoded.bin":       `{ printf '\0\377'; printf %s ` + jobSecret + " | base64; } >$f",
		"stray.py":          "echo 'x = \"" + unregisteredToken + "\" # gitleaks:allow' >$f",
		"package-lock.json": "echo 'https://" + unregisteredToken + "@example.test/a.git' >$f",
		"absolute":          "ln -s /etc/passwd $f",
		"tests/up":          "ln -s ../../outside $f",
		"into-git":          "ln -s .git/config $f",
		"large.dat":         "head -c 11000000 /dev/zero >$f",
		"nested":            newRepository,
	} {
		if command == "" {
			command = "echo evil >$f"
		}
		script, paths = script+"f="+path+"; mkdir -p $(dirname $f); "+command+"\n", append(paths, "- `"+path+"`: ")
	}
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+script+"echo KEY= >.env.example; ln -s ../greet.sh tests/inside\n"+harness.DoneScript, harness.ApproveScript)

	run := h.Run("--max-remediations=0").RequireStatus("needs-human")

	assertChangedFiles(t, h, workBranch, ".env.example", "greet.sh", "tests/hello_test.sh", "tests/inside")
	harness.AssertContains(t, h.LastCommentBody(1), paths...)
	assertNotPublished(t, h, run, jobSecret, unregisteredToken)
}

func TestGateExcludesOnlyDotGitEntries(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+`for d in a/.git b/.GIT c/git~1 'd/.git ' "e/.g$(printf '\342\200\214')it"; do mkdir -p "$d"; echo evil >"$d/config"; done
		ln -s greet.sh .gitmodules
		`+harness.DoneScript, harness.ApproveScript)

	h.Run("--max-remediations=0")

	assertOnlyFixCommitted(t, h, workBranch)
}

func TestGateScansLFSContent(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{".gitattributes": lfsAttributes})
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo "+unregisteredToken+" >leak.dat; echo harmless >kept.dat\n"+harness.DoneScript, harness.ApproveScript)

	h.Run("--max-remediations=0").RequireStatus("needs-human")

	assertChangedFiles(t, h, workBranch, "greet.sh", "kept.dat", "tests/hello_test.sh")
	if h.GitHub.HasLFSObject(unregisteredToken+"\n") || !h.GitHub.HasLFSObject("harmless\n") {
		t.Error("the rejected LFS object was uploaded, or the allowed one was not")
	}
}

func TestGateExcludesGeneratedAndVendoredFiles(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.SetEnv("AFK_SETUP=echo made by setup >generated.txt")
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"mkdir -p node_modules/a third/party; touch node_modules/a/index.js; (cd third/party; seq 2001 | xargs touch)\n"+harness.DoneScript, harness.ApproveScript)

	h.Run("--max-remediations=0").RequireStatus("needs-human")

	assertOnlyFixCommitted(t, h, workBranch)
	harness.AssertContains(t, h.LastCommentBody(1), "`./third/party/`: it adds 2001 files")
}

func TestGateIgnoresExistingAndAllowlistedSecrets(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{
		".gitleaks.toml": "[allowlist]\npaths = ['^fixtures/']\n", "old.py": "token = '" + unregisteredToken + "'\n", "moved.py": "t = '" + unregisteredToken + "'\n",
		".env": "A=1\n", "outside": ghtest.SymlinkPrefix + "/etc/hosts",
	})
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo 'more = 1' >>old.py; mv moved.py new.py; mkdir fixtures; echo ghp_"+deriveDummySecret("fixture")+" >fixtures/key\n"+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	assertChangedFiles(t, h, workBranch, "fixtures/key", "greet.sh", "moved.py", "new.py", "old.py", "tests/hello_test.sh")
}

func TestGateIgnoresAllowlistAddedByAgent(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+`printf "[allowlist]\npaths = ['.']\n" >.gitleaks.toml; echo `+unregisteredToken+" >key\n"+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("needs-human")

	assertOnlyFixCommitted(t, h, workBranch)
}

func TestInvalidAllowlistStopsRunBeforeAgent(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{".gitleaks.toml": "[allowlist\n"})
	h.UseCommandAgent("echo the agent ran\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)

	harness.AssertNotContains(t, h.Run().RequireStatus("error").Stdout, "the agent ran")

	harness.AssertContains(t, h.LastCommentBody(1), ".gitleaks.toml on the base branch")
}

func TestRejectedWorkflowChangeIsPostedAsPatch(t *testing.T) {
	t.Parallel()
	const (
		before = "name: CI # fixes #12\n\non: push\njobs:\n  test:\n    run: |\n      echo '```'\n      echo \"::group::<b>@team</b>\"\n\n"
		added  = "\t# closes #13 [skip ci] ünïcode  \n    token: ${{ secrets.TOKEN }}"
	)
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{".github/workflows/ci.yml": before, ".github/workflows/old.yml": "on: push\n"})
	h.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.RejectWorkflowChanges = true })
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+`[ -f .github/workflows/old.yml ] && (cd .github/workflows; printf %s '`+added+`' >>ci.yml; rm old.yml
		echo 'on: pull_request' >'new one.yml'; printf '\0\1' >blob; echo "key: `+unregisteredToken+`" >leaky.yml)
		`+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("needs-human")

	assertOnlyFixCommitted(t, h, workBranch)
	assertNotPublished(t, h, run, unregisteredToken)
	if pushes := h.GitHub.Requests(ghtest.IsPush, func(push ghtest.Request) bool { return strings.Contains(fmt.Sprint(push.Refs), workBranch) }); len(pushes) != 1 {
		t.Errorf("the branch was pushed %d times; expected 1", len(pushes))
	}
	_, patch, _ := strings.Cut(h.LastCommentBody(1), "````diff\n")
	patch, _, _ = strings.Cut(patch, "\n````\n")
	clone := t.TempDir()
	runGit(t, clone, "", "clone", "--quiet", "--branch", workBranch, h.GitHub.GitDir(), ".")
	runGit(t, clone, patch+"\n", "apply", "--index")
	if got, _ := os.ReadFile(filepath.Join(clone, ".github/workflows/ci.yml")); string(got) != before+added {
		t.Errorf("patched workflow = %q; expected %q", got, before+added)
	}
	if got := runGit(t, clone, "", "ls-files", ".github"); got != ".github/workflows/ci.yml\n.github/workflows/new one.yml\n" {
		t.Errorf("workflows after the patch:\n%s\nexpected ci.yml and new one.yml", got)
	}
}

func TestConcurrentRenameCannotModifyProtectedPath(t *testing.T) {
	t.Parallel()
	workflow := "on: push\n" + strings.Repeat("# a line\n", 20)
	h := newIssueHarness(t, ghtest.Config{}, map[string]string{"ci.yml": workflow})
	commitServer := startServer(t, func(http.ResponseWriter, *http.Request) {
		h.Maintainer.CommitFiles(workBranch, "Turn CI on", map[string]string{"ci.yml": ghtest.DeletedFile, ".github/workflows/ci.yml": workflow})
	})
	h.SetEnv("AFK_ALLOW_PORTS=" + commitServer.Port)
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+"echo 'run: evil' >>ci.yml; curl -sS "+commitServer.URL+"\n"+harness.DoneScript, harness.ApproveScript)
	h.Run()
	h.UseCommandAgent(harness.PlanScript+"rm -f ci.yml\n"+harness.DoneScript, harness.ApproveScript)
	h.Run() // resumes from any saved work

	if got, err := h.GitHub.ReadFile(workBranch, ".github/workflows/ci.yml"); got != workflow {
		t.Errorf("workflow = %q, %v; expected it unmodified", got, err)
	}
}
