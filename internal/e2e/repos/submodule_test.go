package repos_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func formatGitmodulesEntry(path, url string) string {
	return fmt.Sprintf("[submodule %q]\n\tpath = %[1]s\n\turl = %s\n", path, url)
}

// newSubmoduleHarness serves a private project whose submodule vendor/lib has a nested submodule and an LFS file.
// The fake GitHub holds one repository, so the submodules are its former names, with their commits on other branches.
func newSubmoduleHarness(t *testing.T) *harness.Harness {
	h := harness.New(t, ghtest.Config{Private: true}, nil)
	for _, name := range []string{"lib", "deep", "widgets"} {
		h.GitHub.RenameRepository("acme", name)
	}
	server, _ := url.Parse(h.GitHub.URL)
	deep := h.Maintainer.CommitFiles("deep", "Start", fileMap{"deep.txt": "deep\n"})
	h.Maintainer.CommitFiles("lib", "Start", fileMap{"lib.txt": "old\n"})
	lib := h.Maintainer.CommitFiles("lib", "Go on", fileMap{
		"lib.txt": "lib\n", ".gitattributes": lfsAttributes, "data.bin": h.GitHub.AddLFSObject("data\n"),
		".gitmodules": formatGitmodulesEntry("deep one", "git@"+server.Hostname()+":acme/deep.git"), "deep one": ghtest.SubmodulePrefix + deep,
	})
	h.Maintainer.CommitFiles("lib", "Move past what the project uses", fileMap{"lib.txt": "newer\n"})
	h.Maintainer.CommitFiles("main", "Start", buildProject(fileMap{
		".gitmodules": formatGitmodulesEntry("vendor/lib", "../lib"), "vendor/lib": ghtest.SubmodulePrefix + lib,
		"tests/lib_test.sh": "cd vendor/lib && grep -qx lib lib.txt && grep -qx data data.bin && grep -qx deep 'deep one/deep.txt'\n",
	}))
	h.CreateIssue()
	return h
}

func TestSubmodulesAreAvailableToAgentAndChecks(t *testing.T) {
	t.Parallel()
	h := newSubmoduleHarness(t)
	setAgentScript(h, `sh tests/lib_test.sh; test "$(git submodule status --recursive | grep -c '^ ')" = 2; rm -rf vendor/lib/.git`)
	h.SetEnv("AFK_SETUP=git submodule update --init --recursive && echo built >vendor/lib/built.o")

	run := h.Run().RequireStatus("pr")

	harness.AssertNotContains(t, run.Stdout, "Skipping the submodule")
	assertChangedFiles(t, h)
	assertSingleCredential(t, h)
	for _, name := range []string{"lib", "deep"} {
		if fetches := h.GitHub.Requests(ghtest.MatchEndpoint("GET", "/acme/"+name+".git/info/refs")); len(fetches) != 1 {
			t.Errorf("%s was fetched %d times; expected 1", name, len(fetches))
		}
	}
}

func TestSubmoduleEditsAreReported(t *testing.T) {
	t.Parallel()
	h := newSubmoduleHarness(t)
	thirdPartyURL, listRequests := startThirdPartyServer(t, h)
	setAgentScript(h, `echo mine >'vendor/lib/deep one/new.txt'; (cd vendor/lib; echo mine >>lib.txt; git commit -qm Mine lib.txt; truncate -s 1G huge.bin)
		git config -f .gitmodules submodule.vendor/lib.url `+thirdPartyURL+`/lib.git`)

	h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, h.LastCommentBody(1), "vendor/lib/lib.txt", "vendor/lib/huge.bin", "vendor/lib/deep one/new.txt", "another repository", ".gitmodules")
	if assertChangedFiles(t, h); len(listRequests()) > 0 {
		t.Error("the agent redirected a fetch")
	}
}

func TestMovedSubmoduleIsReturnedForRemediation(t *testing.T) {
	t.Parallel()
	h := newSubmoduleHarness(t)
	setAgentScript(h, `if grep 'publish gate rejected.*vendor/lib'; then git reset -q vendor/lib
		else git update-index --cacheinfo 160000,`+h.GitHub.BranchTip("lib")+`,vendor/lib; fi`)

	h.Run("--max-remediations=1").RequireStatus("pr")

	harness.AssertContains(t, h.LastCommentBody(1), "moved to another commit")
	assertChangedFiles(t, h)
}

func TestFilesUnderUnregisteredGitlinkAreReported(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, buildProject(fileMap{"vendor/lib": ghtest.SubmodulePrefix + strings.Repeat("1", 40)}))
	h.CreateIssue()
	setAgentScript(h, "echo mine >vendor/lib/mine.txt")

	h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, h.LastCommentBody(1), "vendor/lib/mine.txt")
	assertChangedFiles(t, h)
}

func TestUnreachableSubmodulesAreSkipped(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	thirdPartyURL, listRequests := startThirdPartyServer(t, h)
	extraFiles := fileMap{".gitmodules": formatGitmodulesEntry("unwanted", "../unwanted.git") + "\tupdate = none\n", "unwanted": ghtest.SubmodulePrefix + strings.Repeat("1", 40)}
	for path, address := range map[string]string{
		"password": thirdPartyURL + "/a/b.git", "private": "../private.git", "file": "file://" + h.GitHub.GitDir(), "ext": "ext::false",
	} {
		extraFiles[".gitmodules"] += formatGitmodulesEntry(path, address)
		extraFiles[path] = ghtest.SubmodulePrefix + h.GitHub.BranchTip("main")
	}
	h.Maintainer.CommitFiles("main", "Add submodules", extraFiles)
	h.CreateIssue()
	setAgentScript(h, `test ! -e file/greet.sh; echo mine >private/mine.txt`)

	run := h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, run.Stdout, "the submodule password, which remains empty: afk has no credential for other servers",
		"the submodule private, which remains empty", "set `github-token` to a token that can read it",
		"the submodule file, which remains empty: its URL is not a valid HTTP, SSH or git URL", "the submodule ext, which remains empty")
	harness.AssertNotContains(t, run.Stdout, "unwanted")
	harness.AssertContains(t, h.LastCommentBody(1), "private/mine.txt")
	if assertChangedFiles(t, h); len(listRequests()) == 0 {
		t.Error("the third-party server received no request")
	}
	for _, request := range listRequests() {
		if request.Header.Get("Authorization") != "" {
			t.Errorf("a credential was sent to the third-party server in %s", request.URL)
		}
	}
}
