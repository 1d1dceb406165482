package ecosystem

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/internal/samplerepo"
)

// A toolchainRunner runs detected commands with the installed tools, a scratch HOME and a proxy that rejects every request.
type toolchainRunner struct {
	t         *testing.T
	dir, home string
	env       []string
}

func newToolchainRunner(t *testing.T, config BuildConfig) *toolchainRunner {
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(proxy.Close)
	r := &toolchainRunner{t: t, dir: filepath.Join(t.TempDir(), "a checkout"), home: t.TempDir()}
	r.env = []string{"HOME=" + r.home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "https_proxy=" + proxy.URL, "no_proxy=127.0.0.1"}
	for _, setting := range config.Env {
		r.env = append(r.env, strings.NewReplacer("$HOME", r.home, "$PATH", os.Getenv("PATH")).Replace(setting))
	}
	return r
}

func (r *toolchainRunner) writeFiles(files fileMap) {
	for name, content := range files {
		p := filepath.Join(r.dir, name)
		if err := os.MkdirAll(filepath.Dir(p), 0o755); err != nil {
			r.t.Fatal(err)
		}
		if err := os.WriteFile(p, []byte(content), 0o644); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *toolchainRunner) createCheckout(files fileMap) {
	if err := os.RemoveAll(r.dir); err != nil {
		r.t.Fatal(err)
	}
	r.writeFiles(files)
	r.mustRun("git init -q --template= && git add -A")
}

func (r *toolchainRunner) runCommand(command string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), "bash", "-eo", "pipefail", "-c", command)
	cmd.Dir, cmd.Env = r.dir, r.env
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r *toolchainRunner) mustRun(commands ...string) (output string) {
	r.t.Helper()
	for _, command := range commands {
		commandOutput, err := r.runCommand(command)
		if err != nil {
			r.t.Fatalf("%s: %v\n%s", command, err, commandOutput)
		}
		output += commandOutput
	}
	return output
}

// assertChecksDetectBug expects the checks to pass and leave a clean checkout, and the tests to fail once sourceFile multiplies instead of adding.
func (r *toolchainRunner) assertChecksDetectBug(config BuildConfig, repo fileMap, sourceFile string) {
	r.createCheckout(repo)
	r.mustRun(slices.Concat(config.Setup, config.ListCheckCommands())...)
	if dirtyFiles := r.mustRun("git ls-files --modified --others --exclude-standard"); dirtyFiles != "" {
		r.t.Errorf("expected a clean checkout; modified or untracked files:\n%s", dirtyFiles)
	}
	r.writeFiles(fileMap{sourceFile: strings.Replace(repo[sourceFile], " + ", " * ", 1)})
	test := config.Checks[slices.IndexFunc(config.Checks, func(c Check) bool { return c.Kind == KindTest })]
	if output, err := r.runCommand(test.Command); err == nil {
		r.t.Errorf("%s passed with a bug in %s; expected a failure:\n%s", test.Command, sourceFile, output)
	}
}

func TestDetectedChecksWithRealToolchains(t *testing.T) {
	t.Parallel()
	for sourceFile, repo := range map[string]fileMap{
		"calc.c": samplerepo.NewCMakeRepo(), "lib/calc.rb": samplerepo.NewRubyRepo(), "src/calc.php": samplerepo.NewPHPRepo(),
	} {
		t.Run(sourceFile, func(t *testing.T) {
			t.Parallel()
			config := mustDetect(t, repo)
			newToolchainRunner(t, config).assertChecksDetectBug(config, repo, sourceFile)
		})
	}
}
