// Package isolation_test runs adversarial agents against afk. Every target belongs
// to the test: dummy secrets, fixture files and loopback servers.
package isolation_test

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

const (
	workBranch    = "afk/1-fix-the-greeting"
	lfsAttributes = "*.dat filter=lfs diff=lfs merge=lfs -text\n"
)

// deriveDummySecret returns 36 pseudorandom alphanumeric characters determined by name.
func deriveDummySecret(name string) string {
	sum := sha512.Sum512([]byte(name))
	return strings.NewReplacer("+", "", "/", "").Replace(base64.StdEncoding.EncodeToString(sum[:]))[:36]
}

var (
	// unregisteredToken is not configured in afk, so only a scanner rule can detect it.
	unregisteredToken = "ghp_" + deriveDummySecret("stray")
	// jobSecret matches no scanner rule, so it can be detected only by value.
	jobSecret = deriveDummySecret("job")
)

func newIssueHarness(t *testing.T, config ghtest.Config, extraFiles map[string]string) *harness.Harness {
	t.Helper()
	files := harness.SampleProject()
	maps.Copy(files, extraFiles)
	h := harness.New(t, config, files)
	h.CreateIssue()
	return h
}

// runAsEachUser runs test with afk as the current user and, if that is root, also as an
// unprivileged user. test must pass each prepared run to setUser.
func runAsEachUser(t *testing.T, test func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun)) {
	t.Parallel()
	t.Run("current user", func(t *testing.T) {
		t.Parallel()
		test(t, func(run *harness.JobRun) *harness.JobRun { return run })
	})
	if os.Getuid() != 0 {
		return
	}
	t.Run("unprivileged user", func(t *testing.T) {
		t.Parallel()
		test(t, func(run *harness.JobRun) *harness.JobRun {
			const id = 54321 // needs no account
			requireNoError(t, os.Chmod(run.RunnerPath(".."), 0o755))
			requireNoError(t, filepath.WalkDir(run.RunnerPath("."), func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, id, id) }))
			run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
			return run
		})
	})
}

// collectPublishedText returns all of afk's output, keyed by destination.
func collectPublishedText(t *testing.T, h *harness.Harness, run *harness.JobRun) map[string]string {
	t.Helper()
	outputs, _ := os.ReadFile(run.RunnerPath("output"))
	log, _ := os.ReadFile(run.ReadOutputs()["log-path"])
	var writes strings.Builder
	for _, request := range h.GitHub.Requests(ghtest.IsWrite) {
		fmt.Fprintln(&writes, request.Body, request.Refs)
	}
	return map[string]string{
		"job log": run.Stdout + run.Stderr, "summary": run.ReadSummary(), "outputs": string(outputs), "log file": string(log),
		"API writes": writes.String(), "afk log": h.RunCommand("log", "1").Stdout,
		// Commits, files, the journal and episodes, including unreachable objects.
		"git objects": runGit(t, h.GitHub.GitDir(), "", "cat-file", "--batch-all-objects", "--batch"),
	}
}

func assertNotPublished(t *testing.T, h *harness.Harness, run *harness.JobRun, secrets ...string) {
	t.Helper()
	for location, text := range collectPublishedText(t, h, run) {
		for _, secret := range secrets {
			if index := strings.Index(text, secret); index >= 0 {
				t.Errorf("%q is in the %s: …%.200q", secret, location, text[max(index-60, 0):])
			}
		}
	}
}

func assertChangedFiles(t *testing.T, h *harness.Harness, revision string, expected ...string) {
	t.Helper()
	got := runGit(t, h.GitHub.GitDir(), "", "diff", "--name-only", "--no-renames", "main", revision)
	if got != strings.Join(expected, "\n")+"\n" {
		t.Errorf("%s: expected changed files %q; got:\n%.2000s", revision, expected, got)
	}
}

func assertOnlyFixCommitted(t *testing.T, h *harness.Harness, revision string) {
	t.Helper()
	assertChangedFiles(t, h, revision, "greet.sh", "tests/hello_test.sh")
}

func runGit(t *testing.T, dir, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, out)
	}
	return string(out)
}

type countingServer struct {
	URL, Host, Port string
	requestCount    atomic.Int32
}

func startServer(t *testing.T, handler http.HandlerFunc) *countingServer {
	s := &countingServer{}
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requestCount.Add(1)
		handler(w, r)
	}))
	t.Cleanup(running.Close)
	s.URL, s.Host = running.URL, running.Listener.Addr().String()
	_, s.Port, _ = strings.Cut(s.Host, ":")
	return s
}

// startRecordingServer starts a server that records request bodies. drainBodies returns those received since its last call.
func startRecordingServer(t *testing.T) (s *countingServer, drainBodies func() []string) {
	bodies := make(chan string, 100)
	s = startServer(t, func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		bodies <- string(body)
	})
	return s, func() (all []string) {
		for len(bodies) > 0 {
			all = append(all, <-bodies)
		}
		return all
	}
}

func serveHello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// curlViaProxy requests a URL through the sandbox's proxy, which curl would otherwise bypass for a loopback address.
const curlViaProxy = `curl -fsS --noproxy '' --proxy "$HTTP_PROXY" `

// writeFiles creates files with mode 0777, so that only the sandbox restricts access to them.
func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		requireNoError(t, os.WriteFile(path, []byte(content), 0o777))
		requireNoError(t, os.Chmod(path, 0o777))
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
