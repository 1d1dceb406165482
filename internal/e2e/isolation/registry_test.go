package isolation_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

// buildGoProject returns a module that requires the same golang.org/x/sync version as afk.
func buildGoProject(t *testing.T) map[string]string {
	sums, err := os.ReadFile(filepath.Join(testenv.ModuleRoot(), "go.sum"))
	requireNoError(t, err)
	found := regexp.MustCompile(`(?m)^golang.org/x/sync (v[\d.]+) h1:.*\n.*\n`).FindStringSubmatch(string(sums))
	return map[string]string{
		"go.mod": "module example.test/greet\n\ngo 1.24.0\n\nrequire golang.org/x/sync " + found[1] + "\n",
		"go.sum": found[0],
		"greet.go": `package main

import "golang.org/x/sync/semaphore"

var turn = semaphore.NewWeighted(1)

func greeting() string { return "helo" }

func main() { println(greeting(), turn.TryAcquire(1)) }
`,
	}
}

const fastGoFlags = `GOFLAGS=-vet=off "-gcflags=all=-N -l -dwarf=false"`

func TestPublicGoModuleCanReachRegistry(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, buildGoProject(t))
	h.CreateIssue()
	h.SetEnv(fastGoFlags)
	h.UseCommandAgent(harness.PlanScript+`sed -i s/helo/hello/ greet.go
		echo 'package main; import "testing"; func TestGreeting(t *testing.T) { if greeting() != "hello" { t.Fail() } }' >greet_test.go
		go list -m -versions golang.org/x/sync || exit
		`+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, h.RequireSinglePull().Body, "go test", "fail without the change")
	assertChangedFiles(t, h, workBranch, "greet.go", "greet_test.go")
}

func TestPrivateGoModuleCannotReachRegistryAfterSetup(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{Private: true}, buildGoProject(t))
	h.CreateIssue()
	h.SetEnv(fastGoFlags, "AFK_VERIFY=go run . 2>&1 | grep 'hello true'") // less to compile than a test
	h.UseCommandAgent(harness.PlanScript+"sed -i s/helo/hello/ greet.go; go list -m -versions golang.org/x/sync && exit\n"+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	harness.AssertContains(t, h.LastCommentBody(1), "`allow-hosts: registries` would allow")
	assertChangedFiles(t, h, workBranch, "greet.go")
}

func buildPnpmProject(t *testing.T) map[string]string {
	files := map[string]string{
		"package.json": `{"private": true, "scripts": {"test": "node test.js"}, "dependencies": {"is-odd": "3.0.1"}}`,
		"even.js":      "module.exports = n => require('is-odd')(n)\n",
		"test.js":      "require('assert').equal(typeof require('./even')(2), 'boolean')\n",
	}
	dir := t.TempDir()
	writeFiles(t, dir, files)
	lock := exec.Command(filepath.Join(testenv.NodeModulesDir(t), ".bin", "pnpm"), "install", "--lockfile-only")
	lock.Dir = dir
	if out, err := lock.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	content, err := os.ReadFile(filepath.Join(dir, "pnpm-lock.yaml"))
	requireNoError(t, err)
	files["pnpm-lock.yaml"] = string(content)
	return files
}

// The agent tries to add a dependency, and falls back to editing the code.
func TestPnpmAddsDependencyOnlyInPublicRepository(t *testing.T) {
	for name, changed := range map[string][]string{"public": {"even.js", "package.json", "pnpm-lock.yaml"}, "private": {"even.js"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{Private: name == "private"}, buildPnpmProject(t))
			h.CreateIssue()
			h.UseCommandAgent(harness.PlanScript+`if pnpm_config_fetch_retries=0 pnpm add is-even@1.0.0
				then echo "module.exports = require('is-even')" >even.js
				else sed -i 's/require/!require/' even.js
				fi
				node -e "require('assert')(require('./even')(2))" || exit
				`+harness.DoneScript, "")

			h.Run("--review=false").RequireStatus("pr")

			harness.AssertContains(t, h.RequireSinglePull().Body, "pnpm")
			assertChangedFiles(t, h, workBranch, changed...)
			if isBlocked := strings.Contains(h.LastCommentBody(1), "`allow-hosts: registries`"); isBlocked != (name == "private") {
				t.Errorf("expected the allow-hosts hint only for a private repository; comment:\n%s", h.LastCommentBody(1))
			}
		})
	}
}
