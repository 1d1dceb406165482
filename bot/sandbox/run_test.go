package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestRunForwardsStreamsAndExitCode(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		inst := newInstanceWithConfig(t, cfg)
		var stdout, stderr bytes.Buffer
		input := strings.Repeat("0123456789", 500_000)
		result, err := inst.Run(t.Context(), Command{
			Args: []string{"sh", "-c", "cat /dev/stdin; echo oops >/dev/stderr; exit 3"}, Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
		})
		if err != nil || result.ExitCode != 3 || result.Duration <= 0 || stdout.String() != input || stderr.String() != "oops\n" {
			t.Errorf("Run() = %+v, %v, %d stdout bytes, stderr %q; expected exit code 3, all of stdin and oops", result, err, stdout.Len(), &stderr)
		}
		silent, _ := io.Pipe()
		defer silent.Close()
		if result := assertScriptOutput(t, inst, Command{Stdin: silent}, "kill -TERM $$", ""); result.ExitCode != 143 {
			t.Errorf("Run() after SIGTERM = %+v; expected exit code 143", result)
		}
	})
}

func TestAgentCannotStart(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		inst := newInstanceWithConfig(t, cfg)
		for expected, args := range map[string][]string{
			"not on the sandbox's PATH": {"no-such-program"},
			"argument list too long":    {"sh", strings.Repeat("x", 3<<20)},
			"empty":                     nil,
		} {
			if result, err := inst.Run(t.Context(), Command{Args: args}); !strings.Contains(fmt.Sprint(err), expected) || result.ExitCode != -1 {
				t.Errorf("Run() = %+v, %v; expected exit code -1 and an error containing %q", result, err, expected)
			}
		}
	})
}

// newUniqueSleepCommand returns a sleep command whose arguments identify it among all host processes.
func newUniqueSleepCommand() string {
	return fmt.Sprintf("sleep 60.%d%03d", os.Getpid(), sleepCommandCount.Add(1))
}

var sleepCommandCount atomic.Int32

func isProcessRunning(command string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if text, _ := os.ReadFile(path); string(text) == strings.ReplaceAll(command+" ", " ", "\x00") {
			return true
		}
	}
	return false
}

func waitUntil(t *testing.T, condition string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + condition)
		}
	}
}

func startScript(ctx context.Context, t *testing.T, inst *Instance, c Command, script, sleepCommand string) (finish func() (string, Result, error)) {
	r, w := io.Pipe()
	c.Args, c.Stdout = []string{"sh", "-c", script}, w
	var result Result
	var err error
	go func() { result, err = inst.Run(ctx, c); w.Close() }()
	out := bufio.NewReader(r)
	if line, _ := out.ReadString('\n'); line != "ready\n" {
		t.Fatalf("first output line = %q, %v; expected ready", line, err)
	}
	waitUntil(t, "the child runs", func() bool { return isProcessRunning(sleepCommand) })
	return func() (string, Result, error) {
		rest, _ := io.ReadAll(out)
		return string(rest), result, err
	}
}

func TestRunKillsChildProcesses(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		sleepCommand, escape := newUniqueSleepCommand(), "setsid "
		if cfg.Disabled {
			escape = ""
		}
		stdin, release := io.Pipe()
		finish := startScript(t.Context(), t, newInstanceWithConfig(t, cfg), Command{Stdin: stdin}, "("+escape+sleepCommand+" &); echo ready; cat; echo last", sleepCommand)
		release.Close()
		if out, result, err := finish(); out != "last\n" || result.ExitCode != 0 || err != nil || !cfg.Disabled && isProcessRunning(sleepCommand) {
			t.Errorf("Run() = %q, %+v, %v, child running = %v; expected last, exit code 0 and no child", out, result, err, isProcessRunning(sleepCommand))
		}
		waitUntil(t, "the child has exited", func() bool { return !isProcessRunning(sleepCommand) })
	})
}

func TestHangAfterResult(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		inst, cause := newInstanceWithConfig(t, cfg), errors.New("timeout exceeded")
		for _, c := range []struct {
			trap, out string
			grace     time.Duration
			exit      int
		}{{"echo bye; exit 7", "bye\n", time.Hour, 7}, {"", "", 20 * time.Millisecond, 137}} {
			sleepCommand := newUniqueSleepCommand()
			ctx, cancel := context.WithCancelCause(t.Context())
			finish := startScript(ctx, t, inst, Command{GracePeriod: c.grace}, fmt.Sprintf("trap %q INT; echo ready; %s", c.trap, sleepCommand), sleepCommand)
			cancel(cause)
			if out, result, err := finish(); out != c.out || result.ExitCode != c.exit || !errors.Is(err, cause) || !errors.Is(err, context.Canceled) {
				t.Errorf("Run() = %q, %+v, %v; expected %q, exit code %d and the cancellation cause", out, result, err, c.out, c.exit)
			}
			waitUntil(t, "the child has exited", func() bool { return !isProcessRunning(sleepCommand) })
		}
	})
}

func TestCloseKillsRunningCommands(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		inst, sleepCommand := newInstanceWithConfig(t, cfg), newUniqueSleepCommand()
		finish := startScript(t.Context(), t, inst, Command{}, "echo ready; "+sleepCommand, sleepCommand)
		assertScriptOutput(t, inst, Command{}, "echo beside", "beside")
		if inst.Remove() == nil {
			t.Error("Remove() = nil while a command is running; expected an error")
		}
		requireNoError(t, inst.sandbox.Close())
		if _, _, err := finish(); !errors.Is(err, errClosed) || pathExists(inst.sandbox.cfg.Dir) {
			t.Errorf("Run() after Close() = %v, directory exists = %v; expected errClosed, false", err, pathExists(inst.sandbox.cfg.Dir))
		}
	})
}

func TestInitReapsOrphans(t *testing.T) {
	assertScriptOutput(t, newInstanceWithConfig(t, Config{}), Command{},
		`orphan=$(sleep 0.01 & echo $!); n=0; while test -e /proc/$orphan && test $((n+=1)) -lt 500; do sleep 0.01; done; test -e /proc/$orphan || echo reaped`, "reaped")
}

func BenchmarkOpen(b *testing.B) {
	for b.Loop() {
		s, err := Open(b.Context(), applyTestDefaults(b, Config{Environ: os.Environ()}))
		requireNoError(b, err)
		b.StopTimer()
		requireNoError(b, s.Close())
		b.StartTimer()
	}
}

func BenchmarkRun(b *testing.B) {
	s := openSandbox(b, Config{Environ: os.Environ()})
	plain, warm := newInstance(b, s, InstanceSpec{}), newInstance(b, s, InstanceSpec{})
	runScript(b, warm, Command{Network: NetworkAllowlist}, "touch ~/cache")
	for name, instance := range map[string]*Instance{"plain": plain, "overlay": newInstance(b, s, InstanceSpec{HomeFrom: warm})} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				runScript(b, instance, Command{}, ":")
			}
		})
	}
}
