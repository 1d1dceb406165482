package repos_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const lfsAttributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"

// newLFSHarness serves a private project whose checks need an LFS file's content. Its .gitattributes is in a subdirectory.
func newLFSHarness(t *testing.T, extraFiles fileMap) *harness.Harness {
	h := harness.New(t, ghtest.Config{Private: true}, buildProject(extraFiles))
	h.Maintainer.CommitFiles("main", "Add the art", fileMap{
		"art/.gitattributes": lfsAttributes,
		"art/logo.bin":       h.GitHub.AddLFSObject("the logo\n"),
		"art/icon.bin":       h.GitHub.AddLFSObject("the icon\n"),
		"art/early.bin":      "committed before LFS was set up\n",
		"tests/art_test.sh":  "grep -q 'the logo' art/logo.bin\n",
	})
	h.CreateIssue()
	return h
}

// startThirdPartyServer starts a TLS server that answers 401 to every request. requests returns those received.
func startThirdPartyServer(t *testing.T, h *harness.Harness) (url string, requests func() []*http.Request) {
	var (
		mu   sync.Mutex
		seen []*http.Request
	)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, request)
		w.Header().Set("WWW-Authenticate", `Basic realm="stranger"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	certificate := filepath.Join(t.TempDir(), "stranger.pem")
	writeFile(t, certificate, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	h.SetEnv("GIT_SSL_CAINFO=" + certificate)
	return server.URL, func() []*http.Request {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestLFSFilesAreSmudgedInCheckoutAndCommittedAsPointers(t *testing.T) {
	t.Parallel()
	h := newLFSHarness(t, nil)
	thirdPartyURL, listRequests := startThirdPartyServer(t, h)
	setAgentScript(h, `grep -q 'the logo' art/logo.bin; test -z "$(git status --porcelain art/logo.bin art/icon.bin)"
		touch art/*; echo 'a better icon' >art/icon.bin; echo 'a banner' >art/banner.bin
		echo 'grep -q banner art/banner.bin' >tests/banner_test.sh
		git config lfs.url `+thirdPartyURL+`; git add -A; git commit -qm 'My own commit'`)
	h.GitHub.BeforeNextRequest(func(q ghtest.Request) bool { return slices.Contains(q.Refs, "refs/heads/"+workBranch) }, func() {
		if !h.GitHub.HasLFSObject("a banner\n") || !h.GitHub.HasLFSObject("a better icon\n") {
			t.Error("the branch moved before its objects were uploaded")
		}
	})

	run := h.PrepareCommand("run")
	// The sandbox user must be able to read the objects despite this umask.
	run.Path, run.Args = "/bin/sh", append([]string{"sh", "-c", `umask 077; exec "$0" "$@"`}, run.Args...)
	run.Start().Wait().RequireStatus("pr")

	assertChangedFiles(t, h, "art/banner.bin", "art/icon.bin", "tests/banner_test.sh")
	if got, _ := h.GitHub.ReadFile(workBranch, "art/banner.bin"); got != h.GitHub.AddLFSObject("a banner\n") {
		t.Errorf("banner.bin was committed as %q; expected an LFS pointer", got)
	}
	assertSingleCredential(t, h)
	downloads := h.GitHub.Requests(isLFSRequest, func(q ghtest.Request) bool { return q.Method == http.MethodGet })
	if len(downloads) != 2 || len(listRequests()) > 0 {
		t.Errorf("downloads = %v, third-party requests = %d; expected 2 downloads, 0", downloads, len(listRequests()))
	}
}

func TestLFSObjectsAreFilteredBeforeUpload(t *testing.T) {
	t.Parallel()
	h := newLFSHarness(t, nil)
	h.SetEnv("AFK_SETUP_ENV=REGISTRY_PASSWORD=hunter2-hunter2-hunter2")
	setAgentScript(h, `echo hunter2-hunter2-$(echo hunter2) >art/leak.bin; echo fine >art/fine.bin
		head -c 11000000 /dev/zero >art/large.bin; head -c 34000000 /dev/zero >art/huge.bin
		echo nothing | git lfs pointer --file=/dev/stdin >art/hollow.bin`)

	h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, h.LastCommentBody(1), "art/leak.bin", "secret", "art/large.bin", "10 MiB", "art/huge.bin", "32 MiB", "art/hollow.bin", "without its content")
	assertChangedFiles(t, h, "art/fine.bin")
	if uploads := h.GitHub.Requests(isLFSRequest, ghtest.IsWrite); len(uploads) != 1 || !h.GitHub.HasLFSObject("fine\n") {
		t.Errorf("uploads = %v; expected only fine.bin", uploads)
	}
}

func TestLFSFilesForAnotherServerAreLeftOut(t *testing.T) {
	t.Parallel()
	r := newLFSHarness(t, nil)
	thirdPartyURL, listRequests := startThirdPartyServer(t, r)
	r.Maintainer.CommitFiles("main", "Point elsewhere", fileMap{".lfsconfig": "[lfs]\nurl = " + thirdPartyURL + "\npushurl = " + thirdPartyURL + "\n"})
	setAgentScript(r, "echo 'a banner' >art/banner.bin; echo notes >notes.txt")

	r.Run()

	assertChangedFiles(t, r, "notes.txt")
	harness.AssertContains(t, r.LastCommentBody(1), "banner.bin", ".lfsconfig")
	if r.GitHub.HasLFSObject("a banner\n") || len(listRequests()) > 0 {
		t.Errorf("the object was uploaded, or the other server got requests: %v", listRequests())
	}
}

func TestMissingOrExcludedLFSFilesStayPointers(t *testing.T) {
	t.Parallel()
	h := newLFSHarness(t, fileMap{
		".lfsconfig":   "[lfs]\nfetchexclude = art/icon.bin\n",
		"art/lost.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 9\n",
	})
	setAgentScript(h, "grep -q sha256 art/lost.bin; grep -q sha256 art/icon.bin; mv art/lost.bin art/moved.bin")

	run := h.Run().RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "Skipping some Git LFS files", "does not exist on the server")
	assertChangedFiles(t, h, "art/lost.bin", "art/moved.bin")
}

func TestFailedLFSUploadLeavesBranchUnchanged(t *testing.T) {
	t.Parallel()
	h := newLFSHarness(t, nil)
	setAgentScript(h, "echo 'a banner' >art/banner.bin")
	h.GitHub.FailRequests(func(q ghtest.Request) bool { return isLFSRequest(q) && q.IsWrite }, ghtest.Unlimited, ghtest.RESTError(422, "over its data quota"))

	h.Run().RequireStatus("needs-human")

	harness.AssertContains(t, h.LastCommentBody(1), "Git LFS quota")
	if h.GitHub.BranchTip(workBranch) != "" {
		t.Error("the branch points to an object that is not on the server")
	}
}

func TestMissingGitLFSIsReported(t *testing.T) {
	t.Parallel()
	h, bin := newLFSHarness(t, nil), t.TempDir()
	for _, name := range []string{"git", "cat", "mkdir", "rm"} {
		if path, _ := exec.LookPath(name); os.Symlink(path, filepath.Join(bin, name)) != nil {
			t.Fatalf("%s is missing", name)
		}
	}
	h.SetEnv("PATH="+bin, "AFK_SANDBOX=off")

	harness.AssertContains(t, h.Run().RequireStatus("error").Stdout, "git-lfs is not on PATH")
}

// A checkout step's Authorization header is included from every configuration source that git reads.
func TestCheckoutCredentialIsNotSentByGitOrLFS(t *testing.T) {
	t.Parallel()
	h := newLFSHarness(t, nil)
	run := h.PrepareCommand("run")
	header := filepath.Join(run.RunnerPath("temp"), "git-credentials.config")
	setAgentScript(h, "echo new >art/new.bin; if cat "+header+" || git config -l | grep -i extraheader; then exit 1; fi")
	writeFile(t, header, "[http \""+h.GitHub.URL+"/\"]\nextraheader = AUTHORIZATION: basic bGVmdG92ZXI=\n")
	runGit(t, run.Dir, "init", "-q")
	runGit(t, run.Dir, "config", "include.path", header)
	writeFile(t, filepath.Join(run.RunnerPath("home"), ".gitconfig"), "[include]\npath = "+header+"\n")
	run.Env = slices.Concat(run.Env, h.Env, []string{"GIT_CONFIG_SYSTEM=" + header, "GIT_CONFIG_PARAMETERS='include.path=" + header + "'"})

	run.Start().Wait().RequireStatus("pr")

	assertSingleCredential(t, h)
}
