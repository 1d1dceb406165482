// Package local_test tests interactive mode, where afk runs in a developer's own Claude Code.
package local_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) { harness.RunTests(m) }

const markerPath = ".claude/.autonomous-mode"

// localMachine has a scratch HOME and a clone with afk's settings committed. The clone's origin is a sibling bare repository.
type localMachine struct {
	t             *testing.T
	dir, cloneDir string
	env           []string
}

func newLocalMachine(t *testing.T) *localMachine {
	t.Helper()
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	l := &localMachine{t: t, dir: dir, cloneDir: dir, env: []string{"HOME=" + dir + "/home", "TMPDIR=" + dir + "/tmp", "GIT_CONFIG_NOSYSTEM=1",
		"PATH=" + dir + "/bin:" + os.Getenv("PATH")}}
	l.mustRunShell(`mkdir home tmp bin; ln -s ` + harness.BinaryPath + ` bin/afk
		git config --global user.name Dev; git config --global user.email dev@example.com
		git init -q --bare -b main origin.git; git init -q -b main "my clone"`)
	l.cloneDir = dir + "/my clone"
	l.mustRunShell(`mkdir sub; echo one >sub/file; afk local install; git add -A; git commit -qm 'Start here'
		git remote add origin "$HOME/../origin.git"; git push -qu origin main`)
	return l
}

func newLocalMachineWithGitHub(t *testing.T) (*localMachine, *harness.Harness) {
	t.Helper()
	l, r := newLocalMachine(t), harness.New(t, ghtest.Config{}, harness.SampleProject())
	l.env = slices.Concat(l.env, r.GitHub.Env(), []string{"GITHUB_TOKEN=" + r.GitHub.Token})
	return l, r
}

func (l *localMachine) runShell(script string) (string, error) {
	cmd := exec.CommandContext(l.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = l.cloneDir, l.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (l *localMachine) mustRunShell(script string) string {
	l.t.Helper()
	out, err := l.runShell(script)
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func (l *localMachine) assertShellFails(script string, expectedOutput ...string) {
	l.t.Helper()
	out, err := l.runShell(script)
	if err == nil {
		l.t.Errorf("%s succeeded; expected failure:\n%s", script, out)
	}
	harness.AssertContains(l.t, out, expectedOutput...)
}

func (l *localMachine) hasFile(name string) bool {
	_, err := os.Stat(filepath.Join(l.cloneDir, name))
	return err == nil
}

func (l *localMachine) listOriginRefs() string {
	return l.mustRunShell(`git -C "$HOME/../origin.git" for-each-ref`)
}

func (l *localMachine) runHook(event, input string) string {
	l.t.Helper()
	return l.mustRunShell("echo '" + input + "' | afk hook " + event)
}

var installPinnedClaude = sync.OnceValues(func() (agent.Agent, error) {
	cache := filepath.Join(testenv.ModuleRoot(), ".tools", "cache", "afk")
	return agent.Install(context.Background(), agent.Config{Name: "claude", CacheDir: cache, Environ: fixture.HostEnv(), Log: func(string) {}})
})

// runClaude runs the real Claude Code in manual mode, which denies any tool call that needs approval unless a hook grants it.
func (l *localMachine) runClaude(prompt string, script func(modeltest.Request) modeltest.Step) (requests []modeltest.Request, output string) {
	l.t.Helper()
	claude, err := installPinnedClaude()
	if err != nil {
		l.t.Fatal(err)
	}
	model := modeltest.Start(fixture.ModelKey, script)
	defer model.Close()
	// Project settings apply in full only after the directory is marked as trusted.
	l.mustRunShell(`printf '{"projects":{"%s":{"hasTrustDialogAccepted":true}}}' "$PWD" >~/.claude.json`)
	cmd := exec.CommandContext(l.t.Context(), claude.Executable(), "--print", "--permission-mode=manual", "--max-turns=60", "--output-format=stream-json", "--verbose", "--include-hook-events")
	cmd.Dir, cmd.Stdin = l.cloneDir, strings.NewReader(prompt)
	cmd.Env = append(slices.Clone(l.env), "ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY="+fixture.ModelKey,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("claude: %v\n%s", err, out[max(len(out)-3000, 0):])
	}
	return model.Requests(), string(out)
}

func newShellSteps(commands ...string) func(modeltest.Request) modeltest.Step {
	var steps []modeltest.Step
	for _, command := range commands {
		steps = append(steps, modeltest.ShellStep(command))
	}
	return modeltest.NewScript(steps...)
}
