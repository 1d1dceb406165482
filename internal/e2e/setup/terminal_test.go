package setup_test

import (
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func runOffline(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(harness.BinaryPath, args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("afk %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestEachCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	overview := runOffline(t, "--help")
	harness.AssertContains(t, overview, "Examples:")
	for _, command := range []string{"run", "queue", "init", "doctor", "check", "log", "report", "memory", "local"} {
		harness.AssertContains(t, overview, "\n  "+command+" ")
		_, examples, _ := strings.Cut(runOffline(t, command, "--help"), "Examples:")
		harness.AssertContains(t, examples, "afk "+command)
	}
	harness.AssertContains(t, runOffline(t, "help", "run"), "--max-attempts")
	harness.AssertNotContains(t, runOffline(t, "run", "--help"), "--github-token", "--anthropic-api-key")
}

func TestVersionFlagPrintsVersion(t *testing.T) {
	t.Parallel()
	if out := runOffline(t, "--version"); !regexp.MustCompile(`^afk version \S+\n$`).MatchString(out) {
		t.Errorf("--version printed %q", out)
	}
}

func TestShellCompletionListsCommandsAndFlags(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish"} {
		harness.AssertContains(t, runOffline(t, "completion", shell), "__complete")
	}
	requireNoError(t, exec.Command("bash", "-n", "-c", runOffline(t, "completion", "bash")).Run())
	harness.AssertContains(t, runOffline(t, "__complete", "do"), "doctor\t")
	harness.AssertContains(t, runOffline(t, "__complete", "run", "--max-b"), "--max-budget-usd\t")
	harness.AssertContains(t, runOffline(t, "__complete", "init", "--agent", ""), "claude\ncodex\ncommand\n")
}

// runOnTerminal runs `afk run` on a pseudo-terminal, and calls onOutput with the accumulated output after each read.
func runOnTerminal(t *testing.T, h *harness.Harness, onOutput func(output string)) string {
	run := h.PrepareCommand("run")
	run.Cmd.Stdout, run.Cmd.Stderr = nil, nil
	terminal, err := pty.StartWithSize(run.Cmd, &pty.Winsize{Rows: 24, Cols: 80})
	requireNoError(t, err)
	defer terminal.Close()
	var output strings.Builder
	for buffer, err := make([]byte, 4096), error(nil); err == nil; {
		var n int
		n, err = terminal.Read(buffer)
		output.Write(buffer[:n])
		onOutput(output.String())
	}
	t.Logf("%q", output.String())
	run.Wait().RequireStatus("pr")
	return output.String()
}

func TestStatusLineShowsPhaseElapsedTimeAndCost(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	h.UseAgentCLI("claude", nil, nil)
	// The model blocks until the status line is redrawn with a later elapsed time and no other output.
	redrawn := make(chan struct{})
	release := sync.OnceFunc(func() { close(redrawn) })
	defer release()
	steps := modeltest.NewScript(modeltest.Step{Command: harness.PlanScript, Usage: modeltest.Usage{Output: 20000}}, modeltest.ShellStep(harness.FixScript+harness.DoneScript))
	h.StartModel(func(request modeltest.Request) modeltest.Step {
		if request.TurnIndex == 1 {
			<-redrawn
		}
		return steps(request)
	})
	h.SetEnv("GITHUB_ACTIONS=", "TERM=xterm", "AFK_REVIEW=false", "AFK_TIMEOUT=2m")
	h.CreateIssue()
	const status = `\w[^\r\n]* · ([\dm]+s) · \$\d\.[1-9]\d`
	twice := regexp.MustCompile(status + "\r\x1b\\[K" + status)

	output := runOnTerminal(t, h, func(output string) {
		for _, times := range twice.FindAllStringSubmatch(output, -1) {
			if times[1] != times[2] {
				release()
			}
		}
	})

	harness.AssertContains(t, output, "\x1b[1m== Checks\x1b[0m", "Checks · ")
	if !strings.HasSuffix(output, "\n<promise>NO MORE TASKS</promise>\r\n") {
		t.Error("the status line was left on the screen")
	}
}

func TestColorAndStatusLineFollowTerminalSettings(t *testing.T) {
	t.Parallel()
	colorPattern := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for setting, hasStatus := range map[string]bool{"NO_COLOR=1": true, "TERM=dumb": false, "a pipe": false} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, harness.SampleProject())
			h.SetEnv("GITHUB_ACTIONS=", "TERM=xterm")
			h.CreateIssue()
			var output string
			if setting == "a pipe" {
				output = h.Run().RequireStatus("pr").Stdout
			} else {
				h.SetEnv(setting)
				output = runOnTerminal(t, h, func(string) {})
			}
			harness.AssertContains(t, output, "== Checks")
			if colorPattern.MatchString(output) || strings.Contains(output, "\x1b") != hasStatus || strings.Contains(output, "Checks · ") != hasStatus {
				t.Errorf("expected no color, and status line present = %v", hasStatus)
			}
		})
	}
}
