package sandbox

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	dummySecret     = "planted-secret-0123456789"
	unprivilegedUID = 54321
)

func TestMain(m *testing.M) {
	Init()
	if filepath.Base(os.Args[0]) == "afk" {
		fmt.Println(runNetworkProbe(os.Args[1], os.Args[2:]))
		syscall.Exit(0)
	}
	exit := m.Run()
	if exit == 0 && os.Getuid() == 0 {
		if err := runTestsUnprivileged(); err != nil {
			fmt.Println("FAIL as an unprivileged user:", err)
			exit = 1
		}
	}
	os.Exit(exit)
}

func runTestsUnprivileged() error {
	home, err := os.MkdirTemp("", "afk")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	binary, err := os.Open(getTestExecutable())
	if err != nil {
		return err
	}
	defer binary.Close()
	if err := writeFileWithMode(home+"/test", binary, 0o755); err != nil {
		return err
	}
	if err := os.Chown(home, unprivilegedUID, unprivilegedUID); err != nil {
		return err
	}
	cmd := exec.Command(home+"/test", "-test.skip=TestReal", "-test.timeout=5m")
	for _, name := range []string{"test.run", "test.v"} {
		cmd.Args = append(cmd.Args, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: unprivilegedUID, Gid: unprivilegedUID}}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// runNetworkProbe implements the `afk` command in test instances.
func runNetworkProbe(verb string, args []string) string {
	transport := &http.Transport{}
	request, _ := http.NewRequest(http.MethodGet, args[0], nil)
	switch verb {
	case "dial":
		if _, err := net.Dial("unix", args[0]); err != nil {
			return "unreachable"
		}
		return "connected"
	case "proxied":
		proxyURL, _ := url.Parse(os.Getenv("HTTP_PROXY"))
		transport.Proxy = http.ProxyURL(proxyURL)
	case "post":
		request, _ = http.NewRequest(http.MethodPost, args[0], strings.NewReader("{}"))
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return "unreachable"
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return reply.Status
	}
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

func getTestExecutable() string {
	path, _ := os.Executable()
	return path
}

// applyTestDefaults sets cfg's required fields. The default PATH has no package managers.
func applyTestDefaults(t testing.TB, cfg Config) Config {
	cfg.Dir, cfg.ExecutablePath = filepath.Join(t.TempDir(), "odd, name "+strings.Repeat("x", 100)), getTestExecutable()
	if parseEnviron(cfg.Environ)["PATH"] == "" {
		cfg.Environ = append(cfg.Environ, "PATH="+createToolsDir(t))
	}
	return cfg
}

func createToolsDir(t testing.TB) string {
	dir := createPublicDir(t)
	for name := range strings.FieldsSeq("bwrap setpriv unshare sh bash cat chmod cp env find grep head id ln ls mkdir rm setsid sleep touch tr wc") {
		path, err := exec.LookPath(name)
		requireNoError(t, err)
		requireNoError(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}

func openSandbox(t testing.TB, cfg Config) *Sandbox {
	t.Helper()
	s, err := Open(t.Context(), applyTestDefaults(t, cfg))
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, s.Close()) })
	return s
}

func newInstance(t testing.TB, s *Sandbox, spec InstanceSpec) *Instance {
	t.Helper()
	inst, err := s.NewInstance(spec)
	requireNoError(t, err)
	return inst
}

func newInstanceWithConfig(t testing.TB, cfg Config) *Instance {
	return newInstance(t, openSandbox(t, cfg), InstanceSpec{})
}

func forEachSandboxMode(t *testing.T, test func(t *testing.T, cfg Config)) {
	t.Run("on", func(t *testing.T) { test(t, Config{}) })
	t.Run("off", func(t *testing.T) { test(t, Config{Disabled: true}) })
}

func runScript(t testing.TB, inst *Instance, c Command, script string) (string, Result) {
	t.Helper()
	var out bytes.Buffer
	c.Args, c.Stdout, c.Stderr = []string{"sh", "-c", script}, &out, &out
	result, err := inst.Run(t.Context(), c)
	requireNoError(t, err)
	return strings.TrimSpace(out.String()), result
}

// assertScriptOutput compares script's output with expected, after collapsing whitespace.
func assertScriptOutput(t testing.TB, inst *Instance, c Command, script, expected string) Result {
	t.Helper()
	got, result := runScript(t, inst, c, script)
	if strings.Join(strings.Fields(got), " ") != expected {
		t.Errorf("output of %q = %q; expected %q", script, got, expected)
	}
	return result
}

// createPublicDir returns a world-readable directory whose parent is private.
func createPublicDir(t testing.TB) string {
	dir, err := resolveRealPath(t.TempDir())
	requireNoError(t, err)
	requireNoError(t, os.Chmod(dir, 0o755))
	return dir
}

// writeFiles writes world-readable, executable files to dir. The content "-> target" creates a symlink.
func writeFiles(t testing.TB, dir string, files map[string]string) string {
	defer syscall.Umask(syscall.Umask(0))
	for name, text := range files {
		path := filepath.Join(dir, name)
		requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			requireNoError(t, os.Symlink(target, path))
		} else {
			requireNoError(t, os.WriteFile(path, []byte(text), 0o777))
		}
	}
	return dir
}

func startServer(t testing.TB, h http.HandlerFunc) (url string, port int) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL, server.Listener.Addr().(*net.TCPAddr).Port
}

func handleHello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
