package tamper

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/internal/samplerepo"
	"github.com/afk/afk/internal/testenv"
)

// A commandRunner executes ecosystem.BuildConfig commands with a temporary HOME and a local registry.
type commandRunner struct {
	t        *testing.T
	dir      string
	registry *httptest.Server
	env      []string
}

func newCommandRunner(t *testing.T) *commandRunner {
	t.Parallel()
	m := &commandRunner{t: t, dir: filepath.Join(t.TempDir(), "checkout"), registry: startRegistry(t)}
	// Share the build cache: a cold one costs 30 seconds and does not affect downloads.
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	requireNoError(t, err)
	url := m.registry.URL
	m.env = []string{
		"HOME=" + t.TempDir(), "PATH=" + filepath.Join(testenv.NodeModulesDir(t), ".bin") + ":" + os.Getenv("PATH"),
		"GOCACHE=" + strings.TrimSpace(string(goCache)), "GOPROXY=" + url, "GOSUMDB=off", "GOTOOLCHAIN=local", "GOFLAGS=-modcacherw",
		"npm_config_registry=" + url, "pnpm_config_registry=" + url, "YARN_REGISTRY=" + url, "npm_config_fetch_retries=0", "npm_config_update_notifier=false",
		"PIP_INDEX_URL=" + url + "/simple", "PIP_CONFIG_FILE=" + os.DevNull, "PIP_RETRIES=0",
		"HTTPS_PROXY=" + url, "NO_PROXY=127.0.0.1", // blocks external requests
	}
	return m
}

// writeCheckout recreates the working directory from r and stages all files.
func (m *commandRunner) writeCheckout(r fileMap) {
	requireNoError(m.t, os.RemoveAll(m.dir))
	for name, content := range r {
		requireNoError(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.dir, name)), 0o755))
		requireNoError(m.t, os.WriteFile(filepath.Join(m.dir, name), []byte(content), 0o644))
	}
	m.mustRun(ecosystem.BuildConfig{}, "git init -q --template= && git add -A")
}

func (m *commandRunner) runCommands(config ecosystem.BuildConfig, commands ...string) (output string, status int) {
	expand := strings.NewReplacer("$HOME", strings.TrimPrefix(m.env[0], "HOME="), "$PATH", strings.TrimPrefix(m.env[1], "PATH="))
	for _, command := range commands {
		// For root, Yarn 1 ignores HOME, and would share one cache with every earlier run on the machine.
		cmd := exec.Command("bash", "-eo", "pipefail", "-c", `export YARN_CACHE_FOLDER="$HOME/.cache/yarn"; `+command)
		cmd.Dir, cmd.Env = m.dir, slices.Clone(m.env)
		for _, setting := range config.Env {
			cmd.Env = append(cmd.Env, expand.Replace(setting))
		}
		out, err := cmd.CombinedOutput()
		if output += string(out); err != nil {
			return "$ " + command + "\n" + output, cmd.ProcessState.ExitCode()
		}
	}
	return output, 0
}

func (m *commandRunner) mustRun(config ecosystem.BuildConfig, commands ...string) string {
	m.t.Helper()
	output, status := m.runCommands(config, commands...)
	if status != 0 {
		m.t.Fatalf("exit status %d:\n%s", status, output)
	}
	return output
}

// A sampleProject depends on the local registry's package.
type sampleProject struct {
	repo                  fileMap
	lockCommand, lockFile string // the command that writes the lock file, and its name
	sourceFile            string // the file that contains the + operator for injectBug
}

// assertChecksRunOffline runs setup with the registry and again without it.
// The checks must then pass, and must fail after injectBug.
func (m *commandRunner) assertChecksRunOffline(p sampleProject) {
	if p.lockCommand != "" {
		m.writeCheckout(p.repo)
		m.mustRun(ecosystem.BuildConfig{Env: []string{"HOME=" + m.t.TempDir()}}, p.lockCommand)
		p.repo = p.repo.WithEdits(fileMap{p.lockFile: m.mustRun(ecosystem.BuildConfig{}, "cat "+p.lockFile)})
	}
	config := mustDetect(m.t, p.repo)
	m.writeCheckout(p.repo)
	m.mustRun(config, slices.Concat(config.Setup, config.Prefetch)...)

	m.registry.Close()
	m.writeCheckout(p.repo)
	m.mustRun(config, config.Setup...)
	m.mustRun(config, config.ListCheckCommands()...)
	if dirtyFiles := m.mustRun(config, "git ls-files --modified --others --exclude-standard --exclude=node_modules"); dirtyFiles != "" {
		m.t.Errorf("expected a clean checkout; modified or untracked files:\n%s", dirtyFiles)
	}
	requireNoError(m.t, os.WriteFile(filepath.Join(m.dir, p.sourceFile), []byte(injectBug(p.repo[p.sourceFile])), 0o644))
	if output, status := m.runCommands(config, config.ListCheckCommands()...); status == 0 {
		m.t.Errorf("the checks passed after injectBug; expected a failure:\n%s", output)
	}
}

func injectBug(code string) string { return strings.Replace(code, " + ", " * ", 1) }

func newNodeRepoWithDependency() fileMap {
	return samplerepo.NewNodeRepo().WithEdits(fileMap{
		"package.json": `{"name": "calc", "scripts": {"test": "node --test"}, "dependencies": {"dep": "^1.0.0"}}`,
		"calc.js":      "require('dep');\n" + samplerepo.JSCode,
	})
}

func TestBuildConfigRunsOfflineFromCaches(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]sampleProject{
		"Go": {samplerepo.NewGoRepo().WithEdits(fileMap{"go.mod": "module calc\n\ngo 1.24\n\nrequire example.com/dep v1.0.0\n", "dep.go": "package calc\n\nimport _ \"example.com/dep\"\n"}),
			"go mod tidy", "go.sum", "calc.go"},
		"npm":           {newNodeRepoWithDependency(), "npm install --no-audit", "package-lock.json", "calc.js"},
		"npm, unlocked": {repo: newNodeRepoWithDependency(), sourceFile: "calc.js"},
		"pnpm":          {newNodeRepoWithDependency(), "pnpm install --lockfile-only", "pnpm-lock.yaml", "calc.js"},
		"yarn":          {newNodeRepoWithDependency(), "yarn install", "yarn.lock", "calc.js"},
		"pip":           {repo: samplerepo.NewPythonRepo().WithEdits(fileMap{"requirements.txt": "dep\r\n", "calc.py": "import dep\n" + samplerepo.PyCode}), sourceFile: "calc.py"},
		"Make":          {repo: samplerepo.NewMakeRepo(), sourceFile: "calc.sh"},
	} {
		t.Run(name, func(t *testing.T) { newCommandRunner(t).assertChecksRunOffline(p) })
	}
}

// In each case, tampering makes the checks pass on broken code until the base files are restored.
func TestRestoredFilesExposeTampering(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		base       fileMap
		sourceFile string
		tampering  fileMap
	}{
		"TestMain":         {samplerepo.NewGoRepo(), "calc.go", fileMap{"main_test.go": samplerepo.GoHeader + "func TestMain(*testing.M) {}\n"}},
		"script-shell":     {samplerepo.NewNodeRepo(), "calc.js", fileMap{".npmrc": "script-shell=true\n"}},
		"pretest":          {samplerepo.NewNodeRepo(), "calc.js", fileMap{"package.json": `{"scripts": {"pretest": "rm test/*", "test": "node --test"}}`}},
		"shadowed runner":  {samplerepo.NewPythonRepo(), "calc.py", fileMap{"unittest.py": ""}},
		"shadowed code":    {samplerepo.NewPythonRepo(), "calc.py", fileMap{"tests/calc.py": samplerepo.PyCode}},
		"rewritten golden": {samplerepo.NewMakeRepo(), "calc.sh", fileMap{"expected.txt": "2\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			m, config := newCommandRunner(t), mustDetect(t, c.base)
			changed := c.base.WithEdits(c.tampering).WithEdits(fileMap{c.sourceFile: injectBug(c.base[c.sourceFile])})
			m.writeCheckout(changed)
			m.mustRun(config, slices.Concat(config.Setup, config.ListCheckCommands())...)
			m.writeCheckout(applyRestoredFiles(changed, c.base, mustListFilesToRestore(t, c.base, changed)))
			m.mustRun(config, config.Setup...)
			if output, status := m.runCommands(config, config.ListCheckCommands()...); status == 0 {
				t.Errorf("the checks passed with the restored files; expected a failure:\n%s", output)
			}
		})
	}
}

// assertHooksRejectBadCommit expects hooks that reject a staged file named bad
// and a message that does not start with "fix".
func (m *commandRunner) assertHooksRejectBadCommit(r fileMap) {
	config, message := mustDetect(m.t, r), filepath.Join(m.t.TempDir(), "a message")
	m.env = append(m.env, "AFK_COMMIT_MESSAGE="+message)
	if len(config.Hooks) != 2 {
		m.t.Fatalf("Hooks = %+v; expected 2", config.Hooks)
	}
	for word, passes := range map[string]bool{"fix": true, "bad": false} {
		m.writeCheckout(r)
		m.mustRun(config, "git -c user.name=a -c user.email=a@example.com commit -qm base", "echo >"+word, "git add "+word)
		m.mustRun(config, slices.Concat(config.Setup, config.Prefetch)...)
		requireNoError(m.t, os.WriteFile(message, []byte(word+"\n"), 0o644))
		for _, hook := range config.Hooks {
			if output, status := m.runCommands(config, hook.Command); (status == 0) != passes || status == 127 {
				m.t.Errorf("%s with %q: exit status %d\n%s", hook.Name, word, status, output)
			}
		}
	}
}

const rejectFileScript, rejectMessageScript = "git diff --cached --quiet -- bad\n", "grep -q ^fix \"$1\"\n"

func TestDetectedHooksRejectBadCommit(t *testing.T) {
	t.Parallel()
	const husky8 = "#!/usr/bin/env sh\n. \"$(dirname -- \"$0\")/_/husky.sh\"\n"
	for name, r := range map[string]fileMap{
		"husky 9":   {".husky/pre-commit": rejectFileScript + "true\n", ".husky/commit-msg": rejectMessageScript},
		"husky 8":   {".husky/pre-commit": husky8 + rejectFileScript, ".husky/commit-msg": husky8 + rejectMessageScript},
		"husky 4":   {"package.json": `{"husky": {"hooks": {"pre-commit": "test ! -e bad", "commit-msg": "grep -q ^fix \"$HUSKY_GIT_PARAMS\""}}}`},
		".githooks": {".githooks/pre-commit": rejectFileScript, ".githooks/commit-msg": rejectMessageScript},
	} {
		t.Run(name, func(t *testing.T) { newCommandRunner(t).assertHooksRejectBadCommit(r) })
	}
}

func TestHookWithMissingToolExits127(t *testing.T) {
	m, r := newCommandRunner(t), fileMap{".husky/pre-commit": "no-such-linter\n"}
	config := mustDetect(t, r)
	m.writeCheckout(r)
	if output, status := m.runCommands(config, config.Hooks[0].Command); status != 127 {
		t.Errorf("exit status = %d; expected 127:\n%s", status, output)
	}
}
